//! A failure's message without what the tools that passed it on have put around it.

use std::borrow::Cow;

/// Without the count of attempts that TestGrid puts first, and without Gomega's dump of an error's fields, which
/// repeats the error's own words amid types and addresses.
pub fn unpacked(message: &str) -> Cow<'_, str> {
    let message = without_attempts(message);
    if !message.lines().any(announces_error) {
        return message.into();
    }
    let (mut kept, mut lines) = (Vec::new(), message.lines());
    while let Some(line) = lines.next() {
        kept.push(line);
        let Some((depth, rest)) = lines.clone().next().filter(|_| announces_error(line)).and_then(after_type) else {
            continue;
        };
        // The error's value ends with the first line that is indented less. A message that was cut has gaps in it.
        let is_inside = |line: &&str| line.trim().is_empty() || indent(line) >= depth || line.contains('…');
        let value: Vec<&str> = [rest].into_iter().chain(lines.clone().skip(1).take_while(is_inside)).collect();
        lines.nth(value.len() - 1);
        let words = without_dump(&value, depth);
        kept.extend(if words.is_empty() { value } else { words });
    }
    kept.join("\n").into()
}

/// The start and the end of a message whose middle TestGrid has cut out. It keeps 70 bytes of each.
pub fn cut_in_two(message: &str) -> Option<(&str, &str)> {
    // White space at either end has been trimmed since.
    let at = (66..=70).rev().find(|at| message.get(*at..at + 3) == Some("..."))?;
    let (start, end) = (&message[..at], &message[at + 3..]);
    (64..=70).contains(&end.len()).then(|| (without_attempts(start), end))
}

fn without_attempts(message: &str) -> &str {
    let is_count =
        |count: &str| count.split_once('/').is_some_and(|(a, b)| [a, b].iter().all(|n| n.parse::<u16>().is_ok()));
    match message.split_once(' ') {
        Some((count, rest)) if is_count(count) => rest.strip_prefix("runs passed: ").unwrap_or(message),
        _ => message,
    }
}

fn announces_error(line: &str) -> bool {
    ["Unexpected error:", "but got an error:", "returned the following error:"]
        .iter()
        .any(|words| line.trim_end().ends_with(words))
}

/// The indentation of `<*url.Error | 0xc000012345>: REST`, and its rest.
fn after_type(line: &str) -> Option<(usize, &str)> {
    let (_, rest) = line.trim_start().strip_prefix('<')?.split_once(">:")?;
    (indent(line) > 0).then_some((indent(line), rest.trim()))
}

/// Gomega prints the dump after the words, and before them up to version 1.27.
fn without_dump<'a>(value: &[&'a str], depth: usize) -> Vec<&'a str> {
    let (mut words, mut in_dump) = (Vec::new(), false);
    for (at, line) in value.iter().enumerate() {
        let (content, is_outermost) = (line.trim(), at == 0 || indent(line) == depth);
        // An error's own words may hold JSON.
        let is_json =
            || value.get(at + 1).is_some_and(|next| next.trim_start().starts_with('"') && next.contains("\":"));
        match content {
            "{" | "[" if is_outermost && !is_json() => in_dump = true,
            "}" | "]" if is_outermost && in_dump => in_dump = false,
            "" | "{}" => {}
            _ if in_dump => {}
            _ => words.push(content),
        }
    }
    words
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

#[cfg(test)]
mod tests {
    use super::unpacked;

    #[test]
    fn an_errors_own_words_are_all_that_is_left_of_it() {
        let dump = "{\n        msg: \"no disk\",\n        stack: [0x45, 0x28],\n    }";
        for value in [format!("\n    no disk\n    {dump}"), format!("{dump}\n    no disk"), "no disk".into()] {
            let message =
                format!("0/2 runs passed: Attaching\nUnexpected error:\n    <*a.B | 0xc0>: {value}\noccurred");
            assert_eq!(unpacked(&message), "Attaching\nUnexpected error:\nno disk\noccurred");
        }
    }

    #[test]
    fn json_a_dump_that_is_all_there_is_and_other_text_stay() {
        let json =
            "Unexpected error:\n    <a.B>: \n    409\n    {\n      \"code\": \"Quota\"\n    }\n    {\n        c: 1,";
        assert_eq!(unpacked(json), "Unexpected error:\n409\n{\n\"code\": \"Quota\"\n}");
        assert!(unpacked("Unexpected error:\n    <a.B>: {\n        msg: \"no disk\",").contains("no disk"));
        for text in ["1/2 of the disk is gone", "Unexpected error:", "Expected\n    <[]int>: [\n        1,\n    ]"] {
            assert_eq!(unpacked(text), text);
        }
    }
}

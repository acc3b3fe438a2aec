//! How flakescope writes numbers and CI text for people, the same in terminals, pages and comments.

use std::borrow::Cow;

pub use crate::message::{cut_in_two, unpacked};

/// "9 of 28 (32%)".
pub fn share(count: usize, total: usize) -> String {
    match total {
        0 => "0 of 0".into(),
        _ => format!("{count} of {total} ({})", percent(count as f64 / total as f64)),
    }
}

/// A rate from 0 to 1. Rounding never turns "rarely" into "never", or "nearly always" into "always".
pub fn percent(rate: f64) -> String {
    match rate * 100.0 {
        p if p > 0.0 && p < 0.05 => "<0.1%".into(),
        p if p > 0.0 && p < 0.95 => format!("{p:.1}%"),
        p if (99.5..100.0).contains(&p) => ">99%".into(),
        p => format!("{p:.0}%"),
    }
}

/// "1.5s", "45s", "20m", "5m30s", "1h30m": also a valid Go duration.
pub fn duration(seconds: f64) -> String {
    if seconds < 9.95 {
        let digits = if seconds < 1.0 { format!("{seconds:.3}") } else { format!("{seconds:.1}") };
        return format!("{}s", digits.trim_end_matches('0').trim_end_matches('.'));
    }
    let whole = seconds.round() as u64;
    [(whole / 3600, 'h'), (whole / 60 % 60, 'm'), (whole % 60, 's')]
        .iter()
        .filter(|(amount, _)| *amount > 0)
        .map(|(amount, unit)| format!("{amount}{unit}"))
        .collect()
}

/// "1 run", "3 runs".
pub fn count(amount: usize, noun: &str) -> String {
    format!("{amount} {noun}{}", if amount == 1 { "" } else { "s" })
}

/// "a", "a and b", "a, b and c".
pub fn list<S: AsRef<str>>(items: impl IntoIterator<Item = S>) -> String {
    let items: Vec<S> = items.into_iter().collect();
    let items: Vec<&str> = items.iter().map(AsRef::as_ref).collect();
    match items.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

/// "a, b, c and 4 more jobs".
pub fn first_few(items: impl IntoIterator<Item = String>, noun: &str) -> String {
    const NAMED: usize = 3;
    let mut items: Vec<String> = items.into_iter().collect();
    if items.len() > NAMED + 1 {
        let more = items.split_off(NAMED).len();
        items.push(count(more, &format!("more {noun}")));
    }
    list(items)
}

/// The full id of a commit, and not the branch name or the version that CI systems also put where one belongs.
pub fn full_commit(text: &str) -> Option<String> {
    (matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())).then(|| text.to_lowercase())
}

/// The first digits of a commit, as Git shows it.
pub fn short_commit(commit: &str) -> &str {
    &commit[..commit.floor_char_boundary(8)]
}

/// At most `max` characters. The middle goes, because long test names and error chains differ at their end.
pub fn elide(text: &str, max: usize) -> Cow<'_, str> {
    let length = text.chars().count();
    if length <= max {
        return text.into();
    }
    let head = max / 3;
    let tail = max.saturating_sub(head + 1);
    text.chars().take(head).chain(['…']).chain(text.chars().skip(length - tail)).collect()
}

/// One line, with nothing that a terminal would act on and nothing that reverses the text's direction.
pub fn one_line(text: &str) -> String {
    let is_plain = text.bytes().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~'));
    if is_plain && !text.contains("  ") {
        return text.trim_ascii().into();
    }
    let hidden = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.split(|c: char| c.is_whitespace() || hidden(c)).filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

/// CI text as inline Markdown that stays text: no markup, link, mention, reference or table break.
pub fn markdown(text: &str) -> String {
    let mut safe = String::new();
    for c in one_line(text).chars() {
        match c {
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' => safe.extend(['\\', c]),
            '<' => safe.push_str("&lt;"),
            '>' => safe.push_str("&gt;"),
            '&' => safe.push_str("&amp;"),
            // GitHub finds mentions and references after rendering, so escaping them is not enough.
            '@' | '#' => safe.extend([c, '\u{200b}']),
            // Prow takes a slash at the start of a line for a command.
            '/' if safe.is_empty() || safe.ends_with(':') => safe.push_str("\u{200b}/"),
            _ => safe.push(c),
        }
    }
    safe
}

/// A regular expression for a test's name, which is stored with its spacing evened and its random parts replaced.
pub fn name_pattern(name: &str) -> String {
    let mut pattern = String::new();
    for (index, part) in name.split("<id>").enumerate() {
        pattern.push_str(if index > 0 { r"\S+" } else { "" });
        for c in part.chars() {
            match c {
                '\\' | '.' | '+' | '*' | '?' | '(' | ')' | '|' | '[' | ']' | '{' | '}' | '^' | '$' => {
                    pattern.extend(['\\', c])
                }
                c if c.is_whitespace() => pattern.push_str(r"\s+"),
                c => pattern.push(c),
            }
        }
    }
    pattern
}

/// A link from CI data, if it is one that is safe to follow and to write into Markdown or HTML.
pub fn web_link(url: &str) -> Option<&str> {
    let plain = !url.contains(|c: char| c.is_whitespace() || c.is_control() || "<>\"'`()\\".contains(c));
    (plain && (url.starts_with("https://") || url.starts_with("http://"))).then_some(url)
}

/// Keeps line breaks and tabs, and takes out everything else that a terminal would act on.
pub fn printable(text: &str) -> String {
    text.chars().filter(|c| !c.is_control() || matches!(c, '\n' | '\t')).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_as_a_person_would_write_them() {
        assert_eq!(share(9, 28), "9 of 28 (32%)");
        assert_eq!([0.0, 0.0001, 0.004, 0.998, 1.0].map(percent), ["0%", "<0.1%", "0.4%", ">99%", "100%"]);
        assert_eq!(
            [0.0, 0.25, 1.5, 10.0, 1200.001, 5430.0].map(duration),
            ["0s", "0.25s", "1.5s", "10s", "20m", "1h30m30s"]
        );
        assert_eq!(list(["a", "b", "c"]), "a, b and c");
    }

    #[test]
    fn eliding_keeps_the_distinguishing_end() {
        assert_eq!(elide("créer un très grand cluster GPU", 12), "crée…ter GPU");
        assert_eq!(elide("short", 12), "short");
    }

    #[test]
    fn hostile_text_stays_text() {
        assert_eq!(one_line("a\x1b[2J\r\nb\u{202e}c"), "a [2J b c");
        assert_eq!(markdown("/close\n@all <b>|`x`"), "\u{200b}/close @\u{200b}all &lt;b&gt;\\|\\`x\\`");
        assert_eq!(web_link("javascript:alert(1)"), None);
        assert_eq!(web_link("https://ci.example/a) [x](y"), None);
        assert_eq!(web_link("https://ci.example/view/1"), Some("https://ci.example/view/1"));
    }
}

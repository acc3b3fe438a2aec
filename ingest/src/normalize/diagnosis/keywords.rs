//! The plain words that a regular expression cannot match without, so that most expressions need not run.

/// A shorter keyword is in every text.
const SHORTEST: usize = 3;

/// Lists of keywords: a match holds at least one from each list. Empty where a simple look cannot tell.
pub(super) fn required(source: &str) -> Vec<Vec<&str>> {
    // Nested classes, flags and escapes with arguments would need a real parser.
    let beyond = ["[[", "[]", "[^]", ":]", r"\x", r"\u", r"\U", r"\p", r"\P"].iter().any(|text| source.contains(text));
    if beyond || !source.is_ascii() || source.replace("(?:", "").replace(r"\(?", "").contains("(?") {
        return Vec::new();
    }
    let mut branches: Vec<Vec<Vec<&str>>> = vec![Vec::new()];
    let (bytes, mut start, mut at) = (source.as_bytes(), 0, 0);
    while at <= bytes.len() {
        let byte = bytes.get(at).copied().unwrap_or(b'$');
        if !br"\.+*?(|[{^$".contains(&byte) {
            at += 1;
            continue;
        }
        let plain = &source[start..if is_optional(&byte) { at.saturating_sub(1).max(start) } else { at }];
        let next = after_item(bytes, at);
        let mut lists = Vec::from_iter((plain.len() >= SHORTEST).then(|| vec![plain]));
        if byte == b'(' && !bytes.get(next).is_some_and(is_optional) {
            lists.extend(required(source.get(at + 1..next - 1).unwrap_or_default().trim_start_matches("?:")));
        }
        branches.last_mut().into_iter().for_each(|branch| branch.append(&mut lists));
        if byte == b'|' {
            branches.push(Vec::new());
        }
        (start, at) = (next, next);
    }
    if branches.len() == 1 {
        return branches.concat();
    }
    let best: Option<Vec<_>> =
        branches.into_iter().map(|lists| lists.into_iter().max_by_key(|list| rarity(list))).collect();
    best.map(|lists| lists.concat()).into_iter().collect()
}

/// A list is as common as its shortest keyword.
pub(super) fn rarity(list: &[&str]) -> usize {
    list.iter().map(|keyword| keyword.len()).min().unwrap_or_default()
}

fn is_optional(quantifier: &u8) -> bool {
    b"*?{".contains(quantifier)
}

/// Where the escape, class, count or group that starts here ends.
fn after_item(bytes: &[u8], start: usize) -> usize {
    let close = match bytes.get(start) {
        Some(b'\\') => return start + 2,
        Some(b'(') => b')',
        Some(b'[') => b']',
        Some(b'{') => b'}',
        _ => return start + 1,
    };
    let mut at = start + 1;
    while let Some(byte) = bytes.get(at).filter(|byte| **byte != close) {
        at = if close == b')' || *byte == b'\\' { after_item(bytes, at) } else { at + 1 };
    }
    at + 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_every_match_holds_is_required() {
        assert_eq!(required("no space left"), [["no space left"]]);
        assert_eq!(required("quotas? (was )?(exceeded|hit)"), [vec!["quota"], vec!["exceeded", "hit"]]);
        assert_eq!(required(r"\berror[ (\]]{1,20}5\d\d"), [["error"]]);
        assert_eq!(required(r"either (this|[)|]those)|or that"), [["either ", "or that"]]);
        for unsure in ["long|a", r"\x41bcdef", "(?x) a b c d"] {
            assert!(required(unsure).is_empty(), "{unsure}");
        }
    }
}

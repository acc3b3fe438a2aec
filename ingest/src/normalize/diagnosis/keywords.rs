//! The plain words that a regular expression cannot match without, so that most expressions need not run.

use regex_syntax::{
    ParserBuilder,
    hir::{Hir, HirKind, Literal},
};

/// A shorter keyword is in every text.
const SHORTEST: usize = 3;

/// Lists of keywords: a match holds at least one from each list. Empty where the expression needs Unicode.
pub(super) fn required(source: &str) -> Vec<Vec<String>> {
    let parsed = ParserBuilder::new().unicode(false).utf8(false).build().parse(source);
    parsed.ok().filter(|_| source.is_ascii()).map(|expression| required_by(&expression)).unwrap_or_default()
}

fn required_by(expression: &Hir) -> Vec<Vec<String>> {
    match expression.kind() {
        HirKind::Literal(Literal(bytes)) if bytes.len() >= SHORTEST && bytes.is_ascii() => {
            vec![vec![String::from_utf8_lossy(bytes).into()]]
        }
        HirKind::Capture(group) => required_by(&group.sub),
        HirKind::Repetition(repeated) if repeated.min > 0 => required_by(&repeated.sub),
        HirKind::Concat(parts) => parts.iter().flat_map(required_by).collect(),
        HirKind::Alternation(branches) => {
            let rarest = |branch| required_by(branch).into_iter().max_by_key(|list| rarity(list));
            let lists: Option<Vec<_>> = branches.iter().map(rarest).collect();
            lists.map(|lists| lists.concat()).into_iter().collect()
        }
        _ => Vec::new(),
    }
}

/// A list is as common as its shortest keyword.
pub(super) fn rarity(list: &[String]) -> usize {
    list.iter().map(String::len).min().unwrap_or_default()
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
        assert_eq!(required(r"(?x) \x41 b c"), [["Abc"]]);
        for unsure in ["long|a", "(long)*", "délai", r"\p{Greek} letter"] {
            assert!(required(unsure).is_empty(), "{unsure}");
        }
    }
}

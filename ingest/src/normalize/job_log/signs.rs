//! How much one line of a log says about a failure.

use std::sync::LazyLock;

use regex::bytes::{RegexSet, RegexSetBuilder};
use serde::Deserialize;

/// It says only that something before it failed.
pub(super) const WRAPPER: i8 = -1;
pub(super) const HARMLESS: i8 = 0;
pub(super) const TROUBLE: i8 = 4;
pub(super) const ERROR: i8 = 7;
pub(super) const FAILURE: i8 = 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Sign {
    weight: i8,
    patterns: Vec<String>,
    #[cfg_attr(not(test), expect(dead_code, reason = "the tests read them"))]
    examples: Vec<String>,
}

static SIGNS: LazyLock<Vec<(RegexSet, Sign)>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct File {
        signs: Vec<Sign>,
    }
    let File { signs } = toml::from_str(include_str!("signs.toml")).expect("the signs are valid");
    signs.into_iter().map(|sign| (compile(&sign.patterns), sign)).collect()
});

/// All that could give a line some weight. Most lines are none of it, and cost only this one search.
static ANY_TROUBLE: LazyLock<RegexSet> = LazyLock::new(|| {
    compile(SIGNS.iter().filter(|(_, sign)| sign.weight > HARMLESS).flat_map(|(_, sign)| &sign.patterns))
});

fn compile<'p>(patterns: impl IntoIterator<Item = &'p String>) -> RegexSet {
    RegexSetBuilder::new(patterns).unicode(false).dfa_size_limit(16 << 20).build().expect("the signs are valid")
}

/// None for a line that no sign knows.
pub(super) fn weight(line: &str) -> Option<i8> {
    SIGNS.iter().find(|(set, _)| set.is_match(line.as_bytes())).map(|(_, sign)| sign.weight)
}

/// As [`weight`] and faster, but it may give none for a harmless line or a wrapper.
pub(super) fn weight_of_trouble(line: &str) -> Option<i8> {
    ANY_TROUBLE.is_match(line.as_bytes()).then(|| weight(line))?
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_example_has_the_weight_of_its_sign() {
        for (_, sign) in super::SIGNS.iter() {
            sign.examples.iter().for_each(|line| assert_eq!(super::weight(line), Some(sign.weight), "{line}"));
        }
    }
}

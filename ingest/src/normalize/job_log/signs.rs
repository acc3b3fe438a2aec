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

static SIGNS: LazyLock<Vec<(Sign, RegexSet)>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct File {
        signs: Vec<Sign>,
    }
    let File { signs } = toml::from_str(include_str!("signs.toml")).expect("the signs are valid");
    let compiled = |sign: Sign| {
        let set = RegexSetBuilder::new(&sign.patterns).unicode(false).dfa_size_limit(8 << 20).build();
        (sign, set.expect("the signs are valid"))
    };
    signs.into_iter().map(compiled).collect()
});

/// None for a line that no sign knows.
pub(super) fn weight(line: &str) -> Option<i8> {
    SIGNS.iter().find(|(_, set)| set.is_match(line.as_bytes())).map(|(sign, _)| sign.weight)
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_example_has_the_weight_of_its_sign() {
        for (sign, _) in super::SIGNS.iter() {
            sign.examples.iter().for_each(|line| assert_eq!(super::weight(line), Some(sign.weight), "{line}"));
        }
    }
}

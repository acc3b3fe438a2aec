//! Tests whose names hold something that is new in every run, so that they never gather a history.

use std::fmt;

use foldhash::{HashMap, HashSet};
use model::text;

use super::TestRow;

/// So many runs must each have brought a name of their own. Fewer may be tests that were added one by one.
const MIN_RUNS: usize = 5;

/// The largest family of such names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnstableNames {
    count: usize,
    examples: [String; 2],
}

impl UnstableNames {
    pub(crate) const ADVICE: &str =
        "A test needs the same name in every run to have a flake rate, so take the part that changes out of its name.";

    pub(crate) fn evidence(&self) -> String {
        let Self { count, examples: [first, second] } = self;
        format!("{count} test names were each seen only once, such as \"{first}\" and \"{second}\".")
    }

    pub fn among<'a>(tests: impl IntoIterator<Item = &'a TestRow, IntoIter: Clone>) -> Option<Self> {
        let (tests, is_single) = (tests.into_iter(), |test: &TestRow| test.passed + test.failed + test.skipped == 1);
        if tests.clone().filter(|test| is_single(test)).count() < MIN_RUNS {
            return None;
        }
        let mut families = HashMap::<_, (Vec<&TestRow>, usize)>::default();
        for test in tests {
            // Names that differ only in their numbers, and in case those are letters, the whole suite.
            for shape in [Some(shape_of(&test.name)), None] {
                let (singles, others) = families.entry((&test.project, &test.suite, shape)).or_default();
                if is_single(test) { singles.push(test) } else { *others += 1 }
            }
        }
        let first_of_each_run = |singles: &[&'a TestRow]| {
            let mut runs = HashSet::default();
            Vec::from_iter(singles.iter().filter(|test| runs.insert(test.last_run)).map(|test| &test.name))
        };
        let unstable = families.into_values().filter(|(singles, others)| singles.len() >= 10 * others);
        let unstable = unstable.map(|(singles, _)| (singles.len(), first_of_each_run(&singles)));
        let (count, names) = unstable.filter(|(_, names)| names.len() >= MIN_RUNS).max()?;
        Some(Self { count, examples: [0, 1].map(|nth| text::elide(&text::one_line(names[nth]), 100).into()) })
    }
}

fn shape_of(name: &str) -> Vec<&str> {
    name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.bytes().any(|byte| byte.is_ascii_digit())).collect()
}

impl fmt::Display for UnstableNames {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.evidence(), Self::ADVICE)
    }
}

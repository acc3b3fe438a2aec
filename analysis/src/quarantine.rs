//! The list of quarantined tests: when an entry ends, and how each test runner is told to skip it.

use model::{Id, Outcome, Time, text::name_pattern};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Analysis, Rate, changes::unseen_runs, judge::MIN_RUNS, views::Index};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = QuarantineEntry)]
pub struct Entry {
    pub id: Id,
    pub project: String,
    pub name: String,
    pub classname: String,
    pub suite: String,
    pub reason: String,
    #[schema(value_type = String, format = DateTime)]
    pub since: Time,
    #[schema(value_type = String, format = DateTime)]
    pub expires: Time,
    /// It is released after this many passes in a row, in any job that still runs it.
    pub passes_to_exit: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema, strum::Display)]
#[schema(as = QuarantineState)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum State {
    Active,
    Released,
    Expired,
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[schema(as = QuarantineRow)]
pub struct Row {
    #[serde(flatten)]
    pub entry: Entry,
    pub state: State,
    /// Its longest run of passes since it was quarantined.
    pub passes: usize,
}

/// So many passes in a row that a test which still flaked at this rate would show them once in twenty times.
pub fn passes_to_exit(flakes: Rate) -> usize {
    (unseen_runs(flakes) + 1).clamp(MIN_RUNS, 300)
}

impl Analysis {
    pub fn quarantine_row(&self, index: &Index, entry: Entry, now: Time) -> Row {
        let results = index.test(entry.id).into_iter().flat_map(|test| self.results_of(index, test));
        let since = results.take_while(|seen| seen.result.run().started >= entry.since);
        let outcomes = since.filter(|seen| seen.result.run().pull.is_none()).map(|seen| seen.outcome);
        let streaks = outcomes.filter(|outcome| *outcome != Outcome::Skipped).scan(0, |streak, outcome| {
            *streak = if outcome == Outcome::Passed { *streak + 1 } else { 0 };
            Some(*streak)
        });
        let passes = streaks.max().unwrap_or(0);
        let state = match () {
            () if passes >= entry.passes_to_exit => State::Released,
            () if now >= entry.expires => State::Expired,
            () => State::Active,
        };
        Row { entry, state, passes }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, ToSchema, strum::EnumString, strum::VariantNames)]
#[schema(as = TestRunner)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Runner {
    /// For `ginkgo --skip`.
    Ginkgo,
    /// For `go test -skip`.
    Go,
    /// Arguments, one on each line, for `pytest @FILE`.
    Pytest,
    /// For `cargo nextest run -E`.
    Nextest,
}

impl Runner {
    /// What makes this runner skip these tests. With none it skips nothing, where an empty pattern would skip all.
    pub fn skipping(self, entries: &[&Entry]) -> String {
        let joined = |each: fn(&Entry) -> String, separator: &str| {
            entries.iter().map(|entry| each(entry)).collect::<Vec<_>>().join(separator)
        };
        match self {
            Self::Ginkgo | Self::Go if entries.is_empty() => r"\b\B".into(),
            Self::Nextest if entries.is_empty() => "all()".into(),
            // Ginkgo matches the suite's description, a space, and the spec's text.
            Self::Ginkgo => joined(
                |entry| {
                    format!(
                        "^{} {}$",
                        if entry.classname.is_empty() { ".*".into() } else { name_pattern(&entry.classname) },
                        name_pattern(&entry.name)
                    )
                },
                "|",
            ),
            // Go splits the pattern at slashes, and matches each part with one level of subtests.
            Self::Go => joined(
                |entry| {
                    entry
                        .name
                        .split('/')
                        .map(|level| format!("^{}$", name_pattern(level)))
                        .collect::<Vec<_>>()
                        .join("/")
                },
                "|",
            ),
            Self::Pytest => {
                joined(|entry| format!("--deselect={}", pytest_node(entry).replace(['\n', '\r'], " ")), "\n")
            }
            Self::Nextest => format!(
                "not ({})",
                joined(
                    |entry| format!("(binary_id(={}) & test(={}))", filterset(&entry.suite), filterset(&entry.name)),
                    " | "
                )
            ),
        }
    }
}

/// pytest reports `tests/test_api.py::TestLogin::test_ok` with the class name `tests.test_api.TestLogin`.
fn pytest_node(entry: &Entry) -> String {
    let parts: Vec<&str> = entry.classname.split('.').collect();
    let (module, classes) = parts.split_at(
        parts.iter().rposition(|part| !part.starts_with(char::is_uppercase)).map_or(parts.len(), |at| at + 1),
    );
    [&[format!("{}.py", module.join("/")).as_str()], classes, &[&entry.name]].concat().join("::")
}

fn filterset(name: &str) -> String {
    name.chars().flat_map(|c| matches!(c, '\\' | ')' | ',' | '/').then_some('\\').into_iter().chain([c])).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(classname: &str, name: &str) -> Entry {
        let (since, expires, reason) = (Time::UNIX_EPOCH, Time::UNIX_EPOCH, String::new());
        Entry {
            id: Id::default(),
            project: String::new(),
            name: name.into(),
            classname: classname.into(),
            suite: classname.into(),
            reason,
            since,
            expires,
            passes_to_exit: 1,
        }
    }

    #[test]
    fn a_ginkgo_pattern_skips_that_spec_and_no_other() {
        let pattern = Runner::Ginkgo.skipping(&[&entry("e2e", "Disks [Slow] (ext4) cost $1.50|more")]);
        let pattern = regex::Regex::new(&pattern).unwrap();
        assert!(pattern.is_match("e2e Disks [Slow]  (ext4) cost $1.50|more"));
        for other in
            ["e2e Disks [Slow] (ext4) cost $1.50|more twice", "e2e Big Disks [Slow] (ext4) cost $1.50|more", "more"]
        {
            assert!(!pattern.is_match(other), "{other}");
        }
    }

    #[test]
    fn each_runner_gets_its_own_form() {
        assert_eq!(
            Runner::Go.skipping(&[&entry("pkg", "TestA/x_(1)"), &entry("pkg", "TestB")]),
            r"^TestA$/^x_\(1\)$|^TestB$"
        );
        assert_eq!(
            Runner::Pytest.skipping(&[&entry("tests.test_api.TestLogin", "test_ok[a b]")]),
            "--deselect=tests/test_api.py::TestLogin::test_ok[a b]"
        );
        assert_eq!(
            Runner::Nextest.skipping(&[&entry("app::it", "f(a,b)")]),
            r"not ((binary_id(=app::it) & test(=f(a\,b\))))"
        );
    }

    #[test]
    fn an_empty_list_skips_nothing() {
        let pattern = regex::Regex::new(&Runner::Ginkgo.skipping(&[])).unwrap();
        assert!(!pattern.is_match("") && !pattern.is_match("any spec"));
        assert_eq!(Runner::Nextest.skipping(&[]), "all()");
    }
}

//! How each test runner is told to skip a list of tests.

use model::text::{name_pattern, printable};
use serde::Deserialize;
use utoipa::ToSchema;

use super::{Entry, Row, State};
use crate::TestRow;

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
    /// The line that makes it skip the active entries.
    pub fn skip_list(self, rows: &[Row]) -> String {
        let active: Vec<_> = rows.iter().filter(|row| row.state == State::Active).map(|row| &row.entry).collect();
        printable(&self.skipping(&active)) + "\n"
    }

    /// What makes this runner skip these tests. With none it skips nothing, where an empty pattern would skip all.
    pub fn skipping(self, entries: &[&Entry]) -> String {
        let joined = |each: fn(&Entry) -> String, separator: &str| {
            entries.iter().map(|entry| each(entry)).collect::<Vec<_>>().join(separator)
        };
        match self {
            Self::Ginkgo | Self::Go if entries.is_empty() => r"\b\B".into(),
            Self::Nextest if entries.is_empty() => "all()".into(),
            Self::Ginkgo => format!("^({}){}$", joined(ginkgo_spec, "|"), ginkgo_labels()),
            Self::Go => joined(go_test, "|"),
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

/// Ginkgo matches the suite's description, a space, and the spec's text, which version 1 starts with `[Top Level]`.
fn ginkgo_spec(entry: &Entry) -> String {
    let suite = if entry.classname.is_empty() { ".*".into() } else { name_pattern(&entry.classname) };
    let gap = if entry.name.ends_with(']') { r"\s*" } else { r"(\s+|$)" };
    format!(r"{suite} (\[Top Level\] )?{}{gap}", name_pattern(&entry.name))
}

/// The labels that a spec's text ends with, which ingestion leaves out of its name. Brackets that hold a parameter
/// make it another test. Go has no look-around, so this spells out what a label may hold.
fn ginkgo_labels() -> String {
    const KEYED: &str = r"(sig-|(Suite|Skipped|Feature|NodeFeature|FeatureGate|Timeout):)[^\[\]]*";
    // No `=`, `(`, `"` or `: `.
    const PLAIN: &str = r#"(:*[^\[\]=(": ]| )*"#;
    // What is not in a number such as `-1.5e3`, `NaN` or `Infinity`, and what else none starts with.
    const NOT_IN_A_NUMBER: &str = r#"[^\[\]=(":0-9.+\-aefinty]"#;
    const NOT_ITS_START: &str = "[aefty]";
    format!(r"(\[({KEYED}|(?i:({NOT_ITS_START}|{PLAIN}{NOT_IN_A_NUMBER}){PLAIN}))\]\s*)*")
}

/// Go splits the pattern at slashes, and matches each part with one level of subtests.
fn go_test(entry: &Entry) -> String {
    entry.name.split('/').map(|level| format!("^{}$", name_pattern(level))).collect::<Vec<_>>().join("/")
}

/// The tests beside this one that a runner may not tell from it. pytest deselects by prefix, and to Ginkgo's pattern a
/// final `[xfs]` is a label.
pub fn also_skipped<'a>(test: &TestRow, all: &'a [TestRow]) -> Vec<&'a TestRow> {
    let is_beside = |other: &TestRow| other.id != test.id && other.classname == test.classname;
    let is_python = test.name.starts_with("test_") || test.classname.split('.').any(|part| part.starts_with("test_"));
    let is_alike = |rest: &str| {
        is_python || (rest.trim_start().starts_with('[') && rest.ends_with(']') && !rest.contains(['=', ':']))
    };
    all.iter().filter(|other| is_beside(other) && other.name.strip_prefix(&test.name).is_some_and(is_alike)).collect()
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
    use model::{Id, Time};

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
        assert!(pattern.is_match("e2e [Top Level] Disks [Slow] (ext4) cost $1.50|more [Serial][Conformance]"));
        for other in
            ["e2e Disks [Slow] (ext4) cost $1.50|more twice", "e2e Big Disks [Slow] (ext4) cost $1.50|more", "more"]
        {
            assert!(!pattern.is_match(other), "{other}");
        }
    }

    #[test]
    fn a_ginkgo_pattern_allows_labels_and_no_parameters() {
        let pattern = Runner::Ginkgo.skipping(&[&entry("e2e", "mounts disk"), &entry("e2e", "grows [fs=xfs]")]);
        let pattern = regex::Regex::new(&pattern).unwrap();
        for label in ["e2e", "fast, disk", "area:disk", "10GB", "Feature: Disks(v2)", "sig-storage", "Timeout:5m"] {
            for spec in [format!("mounts disk [{label}]"), format!("grows [fs=xfs][{label}] [Slow]")] {
                assert!(pattern.is_match(&format!("e2e {spec}")), "{spec}");
            }
        }
        for parameter in ["fs=xfs", "Driver: nfs", "a:: b", "xfs (v5)", "\"xfs\"", "3", "-1.5e3", "NaN", "+Inf"] {
            for spec in [format!("mounts disk [{parameter}]"), format!("mounts disk [Slow] [{parameter}] [Serial]")] {
                assert!(!pattern.is_match(&format!("e2e {spec}")), "{spec}");
            }
        }
        assert!(!pattern.is_match("e2e mounts disk[first]") && !pattern.is_match("e2e grows"));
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

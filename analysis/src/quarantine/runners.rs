//! How each test runner is told to skip a list of tests.

use model::{
    Test, selection,
    text::{name_pattern, printable},
};
use serde::Deserialize;
use utoipa::ToSchema;

use super::{Entry, Row, State};
use crate::TestRow;

const SCRIPTS: [&str; 8] = ["js", "jsx", "cjs", "mjs", "ts", "tsx", "cts", "mts"];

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
        let active = rows.iter().filter(|row| row.state == State::Active).map(|row| &row.entry);
        printable(&self.skipping(&Vec::from_iter(active.filter(|entry| Self::of(&entry.test()) == Some(self))))) + "\n"
    }

    /// No report names its runner to the store, but each writes its tests' paths in a form of its own.
    fn of(test: &Test) -> Option<Self> {
        let (suite, classname, name) = (test.suite(), test.classname(), test.name());
        let is_script = |path: &str| path.rsplit_once('.').is_some_and(|(_, end)| SCRIPTS.contains(&end));
        let is_module = |part: &str| part.starts_with("test_") || part.ends_with("_test");
        let has_no_class = classname.is_empty() || classname == suite;
        let is_in_words = |text: &str| text.contains(char::is_whitespace);
        match () {
            () if has_no_class && selection::is_go_test(name) => Some(Self::Go),
            () if suite == "pytest" || classname.split('.').any(is_module) && !has_no_class => Some(Self::Pytest),
            // Jest repeats the name as the class.
            () if is_script(suite) || is_script(classname) || classname == name => None,
            () if has_no_class && (is_in_words(name) || is_in_words(suite)) => Some(Self::Ginkgo),
            () if is_in_words(classname) => Some(Self::Ginkgo),
            () => has_no_class.then_some(Self::Nextest),
        }
    }

    /// What makes this runner skip these tests. With none it skips nothing, where an empty pattern would skip all.
    pub fn skipping(self, entries: &[&Entry]) -> String {
        let tests = Vec::from_iter(entries.iter().map(|entry| entry.test()));
        let tests = Vec::from_iter(&tests);
        match self {
            Self::Ginkgo | Self::Go if entries.is_empty() => r"\b\B".into(),
            Self::Nextest if entries.is_empty() => "all()".into(),
            Self::Ginkgo => selection::ginkgo(&tests),
            Self::Go => selection::go(&tests),
            Self::Nextest => format!("not ({})", selection::nextest(&tests)),
            Self::Pytest => {
                let deselect =
                    |entry: &&Entry| format!("--deselect={}", pytest_node(&entry.test()).replace(['\n', '\r'], " "));
                Vec::from_iter(entries.iter().map(deselect)).join("\n")
            }
        }
    }
}

impl Entry {
    fn test(&self) -> Test {
        Test::new(&self.suite, &self.classname, &self.name)
    }
}

/// A shell command that runs this one test until it fails, or many times.
pub(crate) fn command_for(test: &Test, seed: Option<&str>) -> Option<String> {
    let quoted = |text: &str| shlex::try_quote(text).map(String::from).ok();
    let again = |once: String| format!("for try in $(seq 50); do {once} || break; done");
    let seed = seed.and_then(|seed| seed.parse::<i64>().ok());
    Some(match Runner::of(test) {
        Some(Runner::Go) => format!("go test ./... -count=50 -run {}", quoted(&selection::go(&[test]))?),
        Some(Runner::Pytest) => again(format!("pytest -- {}", quoted(&pytest_node(test))?)),
        Some(Runner::Nextest) => again(format!("cargo nextest run -E {}", quoted(&selection::nextest(&[test]))?)),
        Some(Runner::Ginkgo) if test.suite().is_empty() && test.classname().is_empty() => return None,
        Some(Runner::Ginkgo) => {
            let order = seed.map_or("--repeat=50".into(), |seed| format!("--seed={seed}"));
            format!("ginkgo {order} --focus={} ./...", quoted(&name_pattern(test.name()))?)
        }
        None if test.variant().is_some() && test.suite().contains('.') => {
            format!("npx playwright test --repeat-each=50 --grep={}", quoted(&selection::playwright(&[test]))?)
        }
        None if test.classname() == test.name() => {
            again(format!("npx jest --testNamePattern={}", quoted(&selection::jest(&[test]))?))
        }
        None if test.classname() == test.suite() => {
            again(format!("npx vitest run --testNamePattern={}", quoted(&selection::jest(&[test]))?))
        }
        None => return None,
    })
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
fn pytest_node(test: &Test) -> String {
    let parts: Vec<&str> = test.classname().split('.').collect();
    let (module, classes) = parts.split_at(
        parts.iter().rposition(|part| !part.starts_with(char::is_uppercase)).map_or(parts.len(), |at| at + 1),
    );
    [&[format!("{}.py", module.join("/")).as_str()], classes, &[test.name()]].concat().join("::")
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
    fn a_list_holds_only_its_runners_tests() {
        for (suite, classname, name, runner) in [
            ("pytest", "tests.api", "test_ok", Some(Runner::Pytest)),
            ("nightly", "tests.test_api.TestLogin", "test_ok[a b]", Some(Runner::Pytest)),
            ("example.org/shop.js", "example.org/shop.js", "TestCart/empty", Some(Runner::Go)),
            ("Shop Suite", "Shop Suite", "pays", Some(Runner::Ginkgo)),
            ("shop::it", "shop::it", "cart::test_adds", Some(Runner::Nextest)),
            ("src/cart.test.ts", "src/cart.test.ts", "Cart > adds", None),
            ("Cart", "Cart adds", "Cart adds", None),
            ("Tests", "shop.CartTest", "testAdds", None),
        ] {
            assert_eq!(Runner::of(&Test::new(suite, classname, name)), runner, "{name}");
        }
    }

    #[test]
    fn an_empty_list_skips_nothing() {
        let pattern = regex::Regex::new(&Runner::Ginkgo.skipping(&[])).unwrap();
        assert!(!pattern.is_match("") && !pattern.is_match("any spec"));
        assert_eq!(Runner::Nextest.skipping(&[]), "all()");
    }
}

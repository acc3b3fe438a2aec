//! How test runners are told of some tests, whether to skip them or to run only them.

use crate::{Test, text::name_pattern};

/// For `ginkgo --focus` and `--skip`.
pub fn ginkgo(tests: &[&Test]) -> String {
    format!("^({}){}$", joined(tests, ginkgo_spec, "|"), ginkgo_labels())
}

/// For `go test -run` and `-skip`.
pub fn go(tests: &[&Test]) -> String {
    joined(tests, go_test, "|")
}

/// For `cargo nextest run -E`.
pub fn nextest(tests: &[&Test]) -> String {
    let one = |test: &Test| format!("(binary_id(={}) & test(={}))", filterset(test.suite()), filterset(test.name()));
    joined(tests, one, " | ")
}

/// For `--testNamePattern`. Vitest's reports have ` > ` where some of its versions match a space.
pub fn jest(tests: &[&Test]) -> String {
    let one = |test: &Test| Vec::from_iter(test.name().split(" > ").map(name_pattern)).join(r"\s+(>\s+)?");
    format!(r"^\s*({})$", joined(tests, one, "|"))
}

/// For `--grep`, which sees the project, the file and the titles, each perhaps followed by tags.
pub fn playwright(tests: &[&Test]) -> String {
    let one = |test: &Test| {
        let parts = test.variant().into_iter().chain([test.suite()]).chain(test.name().split(" › "));
        Vec::from_iter(parts.map(name_pattern)).join(r"(\s+@\S+)*\s+")
    };
    format!(r"(^|\s)({})(\s+@\S+)*$", joined(tests, one, "|"))
}

pub fn is_go_test(name: &str) -> bool {
    ["Test", "Example", "Fuzz"].iter().any(|start| name.starts_with(start)) && !name.contains(char::is_whitespace)
}

fn joined(tests: &[&Test], each: impl Fn(&Test) -> String, separator: &str) -> String {
    Vec::from_iter(tests.iter().map(|test| each(test))).join(separator)
}

/// Ginkgo matches the suite's description, a space, and the spec's text, which version 1 starts with `[Top Level]`.
fn ginkgo_spec(test: &Test) -> String {
    let suite = if test.classname().is_empty() { ".*".into() } else { name_pattern(test.classname()) };
    let gap = if test.name().ends_with(']') { r"\s*" } else { r"(\s+|$)" };
    format!(r"{suite} (\[Top Level\] )?{}{gap}", name_pattern(test.name()))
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
fn go_test(test: &Test) -> String {
    test.name().split('/').map(|level| format!("^{}$", name_pattern(level))).collect::<Vec<_>>().join("/")
}

fn filterset(name: &str) -> String {
    name.chars().flat_map(|c| matches!(c, '\\' | ')' | ',' | '/').then_some('\\').into_iter().chain([c])).collect()
}

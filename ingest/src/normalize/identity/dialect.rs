//! The table of dialects: how each runner writes retries, repeats, hooks, expected failures and suite-level rows.

use std::{borrow::Cow, sync::LazyLock};

use model::{Phase, Test, TestKind};
use serde::Deserialize;

use crate::{CaseDetail, Suite, normalize::pattern::Pattern};

static TABLE: LazyLock<Table> =
    LazyLock::new(|| toml::from_str(include_str!("dialects.toml")).expect("the built-in dialects are valid"));
/// For a report that shows no sign of its runner.
static UNKNOWN: LazyLock<Dialect> = LazyLock::new(Dialect::default);

#[derive(Deserialize)]
struct Table {
    dialects: Vec<Dialect>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(in crate::normalize) struct Dialect {
    pub(super) name: String,
    signs: Vec<Sign>,
    pub(super) naming: Naming,
    pub(in crate::normalize) repeated_case: RepeatedCase,
    retry_mark: Option<Expression>,
    rows: Vec<RowRule>,
    noise: Vec<Noise>,
    expected_failures: Vec<ExpectedFailure>,
    shared_names: Option<Expression>,
    earlier_attempt: Option<Expression>,
}

/// How a runner's formats are brought to one path. `naming.rs` has each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Naming {
    #[default]
    AsReported,
    Pytest,
    Go,
    Jest,
    Vitest,
    Mocha,
    Playwright,
    Framework,
    Innermost,
}

/// What it means that a suite has two cases of one name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::normalize) enum RepeatedCase {
    /// A retry if it is a failure and then a pass, and otherwise two tests.
    #[default]
    PresumedRetry,
    AnotherTest,
    /// Each case but the last is an attempt that failed, though it looks like a pass.
    UnmarkedRetry,
    /// It was run several times on purpose, and one failure fails the run.
    Repeat,
    RetryOrRepeat,
    /// A pass and a failure, in either order, are how it says that a test flaked.
    Flake,
}

/// What a case of a report stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::normalize) enum Meaning {
    /// Of a whole suite, so that its failure is the job's.
    Setup,
    Cleanup,
    /// The outcome of the job, dressed as a test.
    Summary,
    #[serde(untagged)]
    Row(TestKind),
}

impl Meaning {
    pub(in crate::normalize) fn phase(self) -> Phase {
        if self == Self::Cleanup { Phase::Cleanup } else { Phase::Setup }
    }
}

/// Compiled on first use, and checked by a test.
#[derive(Debug, Deserialize)]
#[serde(from = "String")]
struct Expression(Pattern);

impl From<String> for Expression {
    fn from(source: String) -> Self {
        Self(Pattern::trusted(source))
    }
}

fn allows(expression: &Option<Expression>, text: &str) -> bool {
    expression.as_ref().is_none_or(|Expression(pattern)| pattern.is_match(text))
}

fn finds(expression: &Option<Expression>, text: &str) -> bool {
    expression.is_some() && allows(expression, text)
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Sign {
    tool: Option<Expression>,
    suite: Option<Expression>,
    host: Option<Expression>,
    file: Option<Expression>,
    numbered: bool,
    property: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct RowRule {
    suite: Option<Expression>,
    class: Option<Expression>,
    name: Option<Expression>,
    #[serde(default)]
    classless: bool,
    is: Meaning,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Field {
    Suite,
    Class,
    Name,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Noise {
    #[serde(rename = "in")]
    field: Field,
    pattern: Expression,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ExpectedFailure {
    Property(String),
    SkipType(String),
}

impl Dialect {
    pub(super) fn unknown() -> &'static Self {
        &UNKNOWN
    }

    pub(super) fn of(suite: &Suite<'_>) -> &'static Self {
        let is_shown = |sign: &Sign| {
            sign.property.is_none()
                && (suite.is_numbered || !sign.numbered)
                && allows(&sign.tool, suite.tool)
                && allows(&sign.host, suite.host)
                && allows(&sign.file, suite.file)
                && allows(&sign.suite, suite.name)
        };
        TABLE.dialects.iter().find(|dialect| dialect.signs.iter().any(is_shown)).unwrap_or(&UNKNOWN)
    }

    pub(super) fn with_property(key: &str) -> Option<&'static Self> {
        TABLE.dialects.iter().find(|dialect| dialect.signs.iter().any(|sign| sign.property.as_deref() == Some(key)))
    }

    /// Whether a pass shows, by what it printed, that an attempt failed before it.
    pub(in crate::normalize) fn shows_retry(&self, detail: &CaseDetail) -> bool {
        finds(&self.retry_mark, &detail.output) && !is_expected_to_fail(detail)
    }
}

pub(super) fn meaning(test: &Test) -> Meaning {
    let is_classless = test.classname().is_empty() || test.classname() == test.suite();
    let applies = |rule: &&RowRule| {
        (is_classless || !rule.classless)
            && allows(&rule.name, test.name())
            && allows(&rule.class, test.classname())
            && allows(&rule.suite, test.suite())
    };
    let mut rules = TABLE.dialects.iter().flat_map(|dialect| &dialect.rows);
    rules.find(applies).map_or(Meaning::Row(TestKind::Test), |rule| rule.is)
}

/// Without what a runner is known to add for one run.
pub(super) fn without_noise(field: Field, text: &str) -> Cow<'_, str> {
    let mut text = Cow::Borrowed(text);
    for noise in TABLE.dialects.iter().flat_map(|dialect| &dialect.noise).filter(|noise| noise.field == field) {
        let found = noise.pattern.0.groups(&text).next();
        if let Some(range) = found {
            text.to_mut().replace_range(range, "");
        }
    }
    text
}

pub(in crate::normalize) fn is_expected_to_fail(detail: &CaseDetail) -> bool {
    TABLE.dialects.iter().flat_map(|dialect| &dialect.expected_failures).any(|mark| match mark {
        ExpectedFailure::Property(name) => detail.properties.iter().any(|(key, value)| key == name && value.is_empty()),
        ExpectedFailure::SkipType(name) => detail.skip_type.as_ref() == Some(name),
    })
}

/// Whether runners give this name to many tests of one class.
pub(in crate::normalize) fn is_shared_name(name: &str) -> bool {
    TABLE.dialects.iter().any(|dialect| finds(&dialect.shared_names, name))
}

/// Whether the report at this place is of an attempt that was made again.
pub(in crate::normalize) fn is_earlier_attempt(place: &str) -> bool {
    TABLE.dialects.iter().any(|dialect| finds(&dialect.earlier_attempt, place))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_expression_of_the_table_compiles() {
        for dialect in &TABLE.dialects {
            let signs = dialect.signs.iter().flat_map(|sign| [&sign.tool, &sign.suite, &sign.host, &sign.file]);
            let rows = dialect.rows.iter().flat_map(|rule| [&rule.suite, &rule.class, &rule.name]);
            let single = [&dialect.retry_mark, &dialect.shared_names, &dialect.earlier_attempt];
            let all = signs.chain(rows).chain(single).flatten().chain(dialect.noise.iter().map(|noise| &noise.pattern));
            for Expression(pattern) in all {
                assert!(regex::Regex::new(pattern.source()).is_ok(), "{}: {}", dialect.name, pattern.source());
            }
        }
    }
}

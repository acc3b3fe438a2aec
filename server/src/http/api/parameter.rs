//! The parameters that questions take, as they are documented.

use analysis::{quarantine::Runner, views::TestOrder};
use serde_json::{Value, json};
use strum::VariantNames;

use super::answer::MAX_LIMIT;
use crate::http::params::MAX_LENGTH;

#[derive(Clone, Copy)]
pub(crate) struct Parameter {
    pub(crate) name: &'static str,
    pub(crate) is_required: bool,
    about: &'static str,
    kind: Kind,
}

#[derive(Clone, Copy)]
enum Kind {
    Text,
    Id,
    Time,
    Pairs,
    Flag,
    Number(usize, usize),
    Choice(&'static [&'static str]),
    Category,
}

const fn optional(name: &'static str, kind: Kind, about: &'static str) -> Parameter {
    Parameter { name, is_required: false, about, kind }
}

const fn required(name: &'static str, kind: Kind, about: &'static str) -> Parameter {
    Parameter { name, is_required: true, about, kind }
}

const ANY: usize = u32::MAX as usize;
const OF_PROJECT: Parameter = optional("project", Kind::Text, "Only this project.");
const OF_REPOSITORY: Parameter = optional("repository", Kind::Text, "Only this repository, as OWNER/NAME.");
const LIMIT: Parameter = optional("limit", Kind::Number(1, MAX_LIMIT), "At most this many rows.");
const OFFSET: Parameter = optional("offset", Kind::Number(0, ANY), "Skip this many rows.");
const FORM: Parameter =
    optional("format", Kind::Choice(&["json", "csv"]), "A list in CSV has every row, unless `limit` is given.");
const SUITE: Parameter = optional("suite", Kind::Text, "Only this suite.");

pub(super) const PROJECT: &[Parameter] = &[OF_PROJECT];
pub(super) const FILTERS: &[Parameter] = &[
    OF_PROJECT,
    OF_REPOSITORY,
    optional("job", Kind::Text, "Only this job."),
    optional("branch", Kind::Text, "Only this branch, and pull requests into it."),
    optional("region", Kind::Text, "Only results from this region."),
    optional("dim", Kind::Pairs, "Only runs with this value of a dimension, as KEY=VALUE."),
    optional("days", Kind::Number(1, ANY), "The length of the window, which ends at the newest run. 30 by default."),
    optional("since", Kind::Time, "The start of the window, in place of `days` and within its limit."),
    optional("until", Kind::Time, "The end of the window. A date includes that whole day."),
];
pub(super) const LIST: &[Parameter] = &[LIMIT, OFFSET, FORM];
pub(super) const FORMAT: &[Parameter] = &[FORM];
pub(super) const ID: &[Parameter] = &[required("id", Kind::Id, "As the lists give it.")];
pub(super) const PULL: &[Parameter] =
    &[required("number", Kind::Number(0, ANY), "The pull request's number."), OF_REPOSITORY];
pub(super) const TESTS: &[Parameter] = &[
    optional("q", Kind::Text, "Words that must all be in the name, the class name or the suite."),
    optional("status", Kind::Choice(&["broken", "flaky", "unknown", "healthy"]), "Only tests with this status."),
    SUITE,
    optional("sort", Kind::Choice(TestOrder::VARIANTS), "The order; the worst first by default."),
];
pub(super) const RUNS: &[Parameter] = &[
    optional(
        "outcome",
        Kind::Choice(&["passed", "failed", "aborted", "unknown"]),
        "The run's outcome; with `test` or `suite`, theirs, where a retried pass counts as failed.",
    ),
    optional("test", Kind::Id, "Only runs that ran this test."),
    SUITE,
    optional("cluster", Kind::Id, "Only runs with a failure of this cluster."),
    optional("pr", Kind::Number(0, ANY), "Only runs of this pull request."),
];
pub(super) const CLUSTERS: &[Parameter] = &[
    optional("q", Kind::Text, "Words that must all be in one failure's message or root cause."),
    optional("category", Kind::Category, "Only this category."),
];
pub(super) const BY: &[Parameter] =
    &[optional("by", Kind::Text, "`job` (the default), `branch`, `region`, or another dimension's name.")];
pub(super) const ALL: &[Parameter] = &[optional("all", Kind::Flag, "Also advice that was applied or dismissed.")];
pub(super) const HEALTH: &[Parameter] = &[
    required("branch", Kind::Text, "The branch to judge."),
    optional("at", Kind::Time, "Judge it as it was at this time, and not now."),
];
pub(super) const COMPARE: &[Parameter] =
    &[required("branch", Kind::Text, "One branch."), required("against", Kind::Text, "The other.")];
pub(super) const RUNNER: &[Parameter] = &[optional(
    "for",
    Kind::Choice(Runner::VARIANTS),
    "Give, as plain text, what makes this runner skip the active entries.",
)];

impl Parameter {
    /// As JSON Schema.
    pub(crate) fn schema(self) -> Value {
        let mut schema = match self.kind {
            Kind::Text => {
                json!({"type": "string", "maxLength": MAX_LENGTH, "minLength": usize::from(self.name != SUITE.name)})
            }
            Kind::Id => json!({"type": "string", "pattern": "^[0-9a-fA-F]{16}$"}),
            Kind::Time => json!({"type": "string", "anyOf": [{"format": "date"}, {"format": "date-time"}]}),
            Kind::Pairs => json!({"type": "array", "items": {"type": "string", "pattern": "^[^=]+="}}),
            Kind::Flag => json!({"type": "boolean"}),
            Kind::Number(least, most) => json!({"type": "integer", "minimum": least, "maximum": most}),
            Kind::Choice(names) => json!({"type": "string", "enum": names}),
            Kind::Category => {
                json!({"type": "string", "enum": <model::Category as strum::IntoEnumIterator>::iter().collect::<Vec<_>>()})
            }
        };
        schema["description"] = self.about.into();
        schema
    }
}

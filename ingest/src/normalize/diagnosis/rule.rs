//! The one format of built-in rules and of a team's own.

use model::{Category, Provider};
use serde::Deserialize;

pub(super) const BUILT_IN: [&str; 10] = [
    include_str!("../rules/azure.toml"),
    include_str!("../rules/aws.toml"),
    include_str!("../rules/gcp.toml"),
    include_str!("../rules/kubernetes.toml"),
    include_str!("../rules/ci.toml"),
    include_str!("../rules/lint.toml"),
    include_str!("../rules/browsers.toml"),
    include_str!("../rules/programs.toml"),
    include_str!("../rules/general.toml"),
    include_str!("../rules/timeouts.toml"),
];

/// Says which category a text belongs to.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Rule {
    pub(super) name: String,
    pub(super) category: Category,
    pub(super) provider: Option<Provider>,
    /// Its category in a text that shows a cloud provider.
    pub(super) of_cloud: Option<Category>,
    /// The highest wins, so that a cause beats its wrappers. Every built-in rule is below the default.
    #[serde(default = "above_built_in_rules")]
    pub(super) priority: u8,
    /// Error codes: whole words, in their exact case.
    #[serde(default)]
    pub(super) codes: Vec<String>,
    /// Regular expressions, in any case. Each run of white space in the text is one space.
    #[serde(default)]
    pub(super) patterns: Vec<String>,
    /// Regular expressions that void a match when they are found near it.
    #[serde(default)]
    pub(super) unless: Vec<String>,
    /// The rule only narrows this category, and is also tried on the step that failed.
    pub(super) refines: Option<Category>,
    /// The limit that ran out is that of the whole suite or job.
    #[serde(default)]
    pub(super) cuts_off: bool,
    /// Texts that the rule must match.
    #[serde(default)]
    pub(super) examples: Vec<String>,
}

fn above_built_in_rules() -> u8 {
    100
}

impl Rule {
    pub(super) fn built_in() -> Vec<Self> {
        #[derive(Deserialize)]
        struct File {
            rules: Vec<Rule>,
        }
        BUILT_IN.iter().flat_map(|text| toml::from_str::<File>(text).expect("built-in rules are valid").rules).collect()
    }
}

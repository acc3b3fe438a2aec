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
    /// `classify --explain` shows it. A built-in rule's name replaces that rule. Required.
    pub(super) name: String,
    /// What a match means. Required.
    pub(super) category: Category,
    /// The cloud that a match points to: `"azure"`, `"aws"` or `"gcp"`.
    pub(super) provider: Option<Provider>,
    /// The category that it gives instead where the text shows a cloud provider.
    pub(super) of_cloud: Option<Category>,
    /// From 0 to 255. The highest match wins, so that a cause beats its wrappers. The default, 100, beats every
    /// built-in rule. Below 30, a rule finds no root causes.
    #[serde(default = "above_built_in_rules")]
    pub(super) priority: u8,
    /// Error codes, which match as whole words and in their exact case.
    #[serde(default)]
    pub(super) codes: Vec<String>,
    /// Regular expressions, which match in any case. The text is unescaped and on one line, with single spaces.
    #[serde(default)]
    pub(super) patterns: Vec<String>,
    /// Regular expressions that void a match when they are found within 100 bytes of it.
    #[serde(default)]
    pub(super) unless: Vec<String>,
    /// A category, usually `"timeout"`. The rule only narrows that category, and is also tried on the step that failed.
    pub(super) refines: Option<Category>,
    /// `true` where the limit that ran out is the whole suite's or job's, and not that of the test that was running.
    #[serde(default)]
    pub(super) cuts_off: bool,
    /// Texts that the rule must match. They are tried whenever the config is read.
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

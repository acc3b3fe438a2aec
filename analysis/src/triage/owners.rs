//! Whose cause it is, until someone says otherwise.

use std::{collections::BTreeMap, path::PathBuf};

use serde::Deserialize;

use super::CodeOwners;
use crate::{Advice, most_common};

/// `[owners]` in the config.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Ownership {
    /// The first that matches decides.
    pub rules: Vec<OwnerRule>,
    /// A `[label]` in a test's name that starts with one of these names its owner. The default is `["sig-", "team-",
    /// "team:"]`.
    pub labels: Vec<String>,
    /// The path of each project's CODEOWNERS file, as in `{ shop = "../shop/.github/CODEOWNERS" }`. By default it is
    /// looked for beside the config.
    pub codeowners: BTreeMap<String, PathBuf>,
    /// Each team's people and groups, for a team that the sign-in does not know by that name, as in `{ sig-storage =
    /// ["acme/storage"] }`.
    pub teams: BTreeMap<String, Vec<String>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OwnerRule {
    /// Part of the name of a test, of its file or of a job. The first rule that matches decides. Required.
    pub contains: String,
    /// Who owns those causes. Required.
    pub owners: Vec<String>,
    /// The project that it applies to. By default it applies to all.
    pub project: Option<String>,
}

impl Default for Ownership {
    fn default() -> Self {
        let labels = ["sig-", "team-", "team:"].map(Into::into).into();
        Self { rules: Vec::new(), labels, codeowners: BTreeMap::new(), teams: BTreeMap::new() }
    }
}

impl Ownership {
    /// Whether an owner is one of these people or groups, or a team that has one of them.
    pub fn is_among(&self, owner: &str, names: &[String]) -> bool {
        let is_named = |name: &str| names.iter().any(|own| is_same_name(own, name));
        let mut members = self.teams.iter().filter(|(team, _)| is_same_name(team, owner)).flat_map(|(_, all)| all);
        is_named(owner) || members.any(|member| is_named(member))
    }
}

/// CODEOWNERS writes `@acme/Storage` for what a sign-in calls `acme/storage`.
pub fn is_same_name(a: &str, b: &str) -> bool {
    a.trim_start_matches('@').eq_ignore_ascii_case(b.trim_start_matches('@'))
}

pub struct Owners<'a> {
    pub config: &'a Ownership,
    /// By project.
    pub files: BTreeMap<String, CodeOwners>,
}

impl Owners<'_> {
    /// With where they come from. A label goes before CODEOWNERS, since a failure's file is often a shared helper.
    pub(super) fn of(&self, advice: &Advice) -> Option<(Vec<String>, String)> {
        let applies = |rule: &&OwnerRule| {
            let mut names = advice.tests.iter().chain(&advice.files).chain(&advice.jobs);
            rule.project.as_ref().is_none_or(|own| *own == advice.project)
                && names.any(|name| name.contains(&rule.contains))
        };
        let of_rule =
            self.config.rules.iter().find(applies).map(|rule| (rule.owners.clone(), "from the config".into()));
        let of_label = || {
            let label = most_common(advice.tests.iter().filter_map(|name| self.label_in(name)))?;
            Some((vec![label.into()], "from a label of its tests".into()))
        };
        let of_file = || {
            let (rules, file) = (self.files.get(&advice.project)?, advice.files.first()?);
            Some((rules.of(file).to_vec(), format!("from CODEOWNERS, for {file}"))).filter(|(all, _)| !all.is_empty())
        };
        of_rule.or_else(of_label).or_else(of_file)
    }

    fn label_in<'n>(&self, name: &'n str) -> Option<&'n str> {
        let mut labels = name.split('[').skip(1).filter_map(|rest| Some(rest.split_once(']')?.0));
        labels.find(|label| self.config.labels.iter().any(|start| label.starts_with(start)))
    }
}

//! A known issue ties failures to a ticket. It only links: no verdict and no gate ever reads it.

use std::{cmp::Reverse, collections::BTreeSet};

use model::{Category, Failure, Id, Time, text};
use regex::RegexBuilder;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Analysis, group_by};

/// A pattern with fewer letters and digits says too little, whatever it matches today.
const LEAST_LETTERS: usize = 12;
const MOST_CLUSTERS: usize = 5;
const LISTED: usize = 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KnownIssue {
    pub matcher: Matcher,
    pub ticket: String,
    pub expires: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Matcher {
    Cluster(Id),
    /// Text that a failure's own must contain, in any case and spacing. `*` stands for any text within a line.
    Pattern(String),
}

/// What a known issue would match among the stored failures.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = KnownIssuePreview)]
pub struct Preview {
    pub failures: usize,
    pub tests: usize,
    /// The 20 with the most matches.
    pub clusters: Vec<MatchedCluster>,
    /// Why it cannot be saved. Null where it can.
    pub refusal: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct MatchedCluster {
    pub project: String,
    pub cluster: Id,
    pub category: Category,
    pub count: usize,
    pub example: String,
}

impl Matcher {
    /// Tells by a failure's cluster and text whether it matches.
    pub(super) fn compile(&self) -> impl Fn(Id, &str) -> bool {
        let pattern = match self {
            Self::Cluster(_) => None,
            Self::Pattern(pattern) => {
                let words: Vec<_> = pattern.split_whitespace().map(regex::escape).collect();
                RegexBuilder::new(&words.join(r"\s+").replace(r"\*", ".*")).case_insensitive(true).build().ok()
            }
        };
        move |cluster, text| *self == Self::Cluster(cluster) || pattern.as_ref().is_some_and(|own| own.is_match(text))
    }
}

impl Analysis {
    /// A pattern sees a failure's text without its step and place, so that text by itself must not be vague.
    pub fn preview(&self, matcher: &Matcher, is_vague: fn(&str) -> bool) -> Preview {
        let matches = matcher.compile();
        let found: Vec<_> =
            self.occurrences().filter(|each| matches(each.failure.cluster_id(), each.failure.text())).collect();
        let groups = group_by(&found, |each| (&self.history.runs[each.run].run.key.project, each.failure.cluster_id()));
        let matched = groups.into_iter().filter_map(|((project, cluster), all)| {
            let (newest, project) = (all.last()?.failure, project.clone());
            Some(MatchedCluster {
                project,
                cluster,
                category: newest.category(),
                count: all.len(),
                example: newest.example(300),
            })
        });
        let mut clusters: Vec<_> = matched.collect();
        clusters.sort_by_key(|each| Reverse(each.count));
        let categories: BTreeSet<_> = clusters.iter().map(|each| each.category.to_string()).collect();
        let letters = |pattern: &str| pattern.chars().filter(|c| c.is_alphanumeric()).count();
        let is_plain = |failure: &Failure| match matcher {
            Matcher::Cluster(_) => !failure.is_specific(),
            Matcher::Pattern(_) => is_vague(failure.text()),
        };
        let refusal = match matcher {
            Matcher::Pattern(pattern) if letters(pattern) < LEAST_LETTERS => Some(format!(
                "The pattern says too little: give at least {LEAST_LETTERS} letters or digits of the error."
            )),
            _ if found.is_empty() => Some("It matches no failure in this window.".into()),
            _ if clusters.len() > MOST_CLUSTERS => Some(format!(
                "It matches {} different errors, and a known issue may match {MOST_CLUSTERS}: add words that only yours has.",
                clusters.len()
            )),
            _ if categories.len() > 1 => Some(format!(
                "It matches errors of different kinds ({}): add words that only yours has.",
                text::list(categories)
            )),
            _ if found.iter().any(|each| is_plain(each.failure)) => {
                Some("It matches a message so plain that any bug could print it.".into())
            }
            _ => None,
        };
        clusters.truncate(LISTED);
        let tests: BTreeSet<_> = found.iter().filter_map(|each| Some(each.result?.test())).collect();
        Preview { failures: found.len(), tests: tests.len(), clusters, refusal }
    }
}

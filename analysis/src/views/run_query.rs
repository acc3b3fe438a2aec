//! The runs behind a number.

use std::sync::Arc;

use foldhash::HashSet;
use model::{Failure, Id, Outcome, RunOutcome};
use serde::Deserialize;
use utoipa::ToSchema;

use super::Index;
use crate::{Analysis, FailureKind, RunRow, judge::Role};

#[derive(Clone, Debug, Default)]
pub struct RunQuery {
    /// With a test or a suite, it is that test's or suite's outcome.
    pub outcome: Option<RunOutcome>,
    pub test: Option<Id>,
    pub suite: Option<String>,
    pub cluster: Option<Id>,
    pub pr: Option<u64>,
    pub leg: Option<String>,
    pub among: Option<Among>,
    /// Of `test`.
    pub result: Option<TestResultKind>,
    /// A dimension and its value, of `test`'s result. Unlike a filter, it does not change how failures are judged.
    pub having: Option<(String, String)>,
    /// Only these.
    pub ids: Option<Arc<[Id]>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Among {
    /// The runs of branches themselves. Where there are none, those of `rated`.
    Branches,
    /// Pull requests and experiments.
    Unmerged,
    Incidents,
    /// Those that count in rates. A run is `failed` there when a test failed in it, or it failed with none.
    Rated,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum TestResultKind {
    /// At once, or when it was retried.
    Passed,
    Failed,
    Retried,
    /// What its flake rate counts.
    Flaked,
    /// It failed or was retried, and not in an outage, for another row, or by a pull request's doing.
    AtFault,
}

impl Analysis {
    /// `rows` is what [`Self::runs`] gave.
    pub fn select_runs<'a>(&self, index: &Index, rows: &'a [RunRow], query: &RunQuery) -> Vec<&'a RunRow> {
        let (is_in_trend, ids) = (self.is_in_trend(), query.ids.as_deref().map(HashSet::from_iter));
        let is_among = |at: usize| match (query.among, self.groups.role_of_run(at)) {
            (None, _) => true,
            (Some(Among::Branches), _) => is_in_trend(at),
            (Some(Among::Unmerged), role) => !matches!(role, Role::Branch | Role::Incident),
            (Some(Among::Incidents), role) => role == Role::Incident,
            (Some(Among::Rated), _) => self.groups.is_heard(at),
        };
        let is_rated = query.among == Some(Among::Rated) && query.test.is_none();
        let rated = is_rated.then(|| self.rated_runs(query.suite.as_deref()));
        let outcome_of = |at: usize, row: &RunRow| {
            let failed = match (&rated, query.test, &query.suite) {
                (Some(rated), ..) => *rated.get(&at)?,
                (_, Some(test), _) => self.test_failed(index, at, test, query)?,
                (_, _, Some(suite)) if self.has_suite(index, at, suite) => self.history.runs[at]
                    .test_failures()
                    .any(|(result, _)| self.history.test(result.test()).test.suite() == suite),
                (_, _, Some(_)) => return None,
                (_, _, None) => return Some(row.outcome),
            };
            Some(if failed { RunOutcome::Failed } else { RunOutcome::Passed })
        };
        let is_wanted = |(row, at): &(&RunRow, usize)| {
            (query.pr.is_none() || query.pr == row.pr)
                && (query.leg.is_none() || query.leg == row.leg)
                && ids.as_ref().is_none_or(|ids| ids.contains(&row.id))
                && is_among(*at)
                && outcome_of(*at, row).is_some_and(|outcome| query.outcome.is_none_or(|wanted| wanted == outcome))
                && query.cluster.is_none_or(|cluster| self.has_cluster(index, *at, cluster, query.test))
        };
        rows.iter().zip((0..self.history.runs.len()).rev()).filter(is_wanted).map(|(row, _)| row).collect()
    }

    /// A retried pass counts as failed. None where it did not run, or its result is not one that the query wants.
    fn test_failed(&self, index: &Index, at: usize, test: Id, query: &RunQuery) -> Option<bool> {
        let test = index.test(test)?;
        let seen = self.result_in(index, at, test)?;
        let mark = self.mark(index, seen);
        let has = |(name, value): &(String, String)| seen.dimensions().any(|own| own == (name, value));
        let is_wanted = match query.result {
            None => mark.outcome != Outcome::Skipped,
            Some(TestResultKind::Passed) => matches!(mark.outcome, Outcome::Passed | Outcome::Retried),
            Some(TestResultKind::Failed) => mark.outcome == Outcome::Failed,
            Some(TestResultKind::Retried) => mark.outcome == Outcome::Retried,
            Some(TestResultKind::Flaked) => {
                let rated = self.rated(self.history_of(test)?);
                rated.iter().filter_map(|series| series.at(at)).any(|observation| observation.is_flake())
            }
            Some(TestResultKind::AtFault) => {
                mark.kind.is_some_and(|kind| !kind.is_set_aside() && kind != FailureKind::PullRequest)
            }
        };
        (is_wanted && query.having.as_ref().is_none_or(has)).then_some(mark.outcome != Outcome::Passed)
    }

    fn has_cluster(&self, index: &Index, at: usize, cluster: Id, test: Option<Id>) -> bool {
        let (stored, is_it) = (&self.history.runs[at], |failure: &Failure| failure.cluster_id() == cluster);
        match test.map(|test| index.test(test)) {
            Some(test) => stored.test_failures().any(|(result, own)| Some(result.test()) == test && is_it(own)),
            None => stored.failures.iter().chain(stored.test_failures().map(|(_, failure)| failure)).any(is_it),
        }
    }
}

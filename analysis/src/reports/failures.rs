use std::collections::BTreeSet;

use model::{Category, Failure, Id, Outcome, Provider, StoredResult, Time};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Analysis, Cost, FailureKind, RunLink, group_by};

const EXAMPLE_LENGTH: usize = 1000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FailureRow {
    pub project: String,
    /// In a row for a cluster, that of its example.
    pub signature: Id,
    pub cluster: Id,
    pub category: Category,
    pub provider: Option<Provider>,
    pub code: Option<String>,
    /// Failed attempts of tests that then passed are counted too.
    pub count: usize,
    /// Empty where only jobs failed with it, and no test.
    pub tests: Vec<String>,
    pub jobs: Vec<String>,
    pub regions: Vec<String>,
    pub skus: Vec<String>,
    /// The newest: the root cause where one was found, and otherwise the message.
    pub example: String,
    pub example_run: RunLink,
    #[schema(value_type = String, format = DateTime)]
    pub first_seen: Time,
    #[schema(value_type = String, format = DateTime)]
    pub last_seen: Time,
    #[serde(flatten)]
    pub cost: Cost,
}

/// A failure with the run, and the result, that it happened in.
#[derive(Clone, Copy)]
pub(crate) struct Occurrence<'a> {
    pub(crate) run: usize,
    pub(crate) result: Option<StoredResult<'a>>,
    pub(crate) failure: &'a Failure,
    /// The one that the failure names, or else its result's or its run's.
    pub(crate) region: Option<&'a str>,
}

impl Analysis {
    /// A row for each signature, the costliest first.
    pub fn failure_rows(&self) -> Vec<FailureRow> {
        self.failures_by(Failure::signature)
    }

    /// A row for each cluster of near-duplicate signatures.
    pub fn cluster_rows(&self) -> Vec<FailureRow> {
        self.failures_by(Failure::cluster_id)
    }

    /// Every failure of a job or a test, oldest first.
    pub(crate) fn occurrences(&self) -> impl Iterator<Item = Occurrence<'_>> {
        self.history.runs.iter().enumerate().flat_map(|(run, stored)| {
            let of_job = stored.failures.iter().map(|failure| (None, failure));
            let all = of_job.chain(stored.test_failures().map(|(result, failure)| (Some(result), failure)));
            all.map(move |(result, failure)| {
                let known = result.map_or(stored.run.region.as_ref(), StoredResult::region);
                let region = failure.diagnosis().region.as_ref().or(known.map(|region| &region.value));
                Occurrence { run, result, failure, region: region.map(String::as_str) }
            })
        })
    }

    fn failures_by(&self, key: fn(&Failure) -> Id) -> Vec<FailureRow> {
        let groups =
            group_by(self.occurrences(), |each| (key(each.failure), &self.history.runs[each.run].run.key.project));
        let mut rows: Vec<_> = groups.values().filter_map(|group| self.failure_row(group)).collect();
        rows.sort_by(|a, b| {
            b.cost.weight().total_cmp(&a.cost.weight()).then(b.count.cmp(&a.count)).then(a.signature.cmp(&b.signature))
        });
        rows
    }

    fn failure_row<'a>(&'a self, group: &[Occurrence<'a>]) -> Option<FailureRow> {
        let run_of = |each: &Occurrence<'_>| &self.history.runs[each.run].run;
        let distinct = |of: &dyn Fn(&Occurrence<'a>) -> Option<&'a str>| -> Vec<String> {
            group.iter().filter_map(of).collect::<BTreeSet<_>>().into_iter().map(Into::into).collect()
        };
        let is_costly = |each: &&Occurrence<'_>| match each.result {
            Some(result) => {
                result.outcome() == Outcome::Failed
                    && !matches!(
                        self.kind(result.test(), each.run),
                        Some(FailureKind::PullRequest | FailureKind::Secondary)
                    )
            }
            None => !self.has_failed_test(each.run),
        };
        let share = |each: &Occurrence<'_>| self.equal_share(each.run, each.result.map(StoredResult::test));
        let (first, newest) = (group.first()?, group.last()?);
        let diagnosis = newest.failure.diagnosis();
        Some(FailureRow {
            project: run_of(newest).key.project.clone(),
            signature: diagnosis.signature,
            cluster: newest.failure.cluster_id(),
            category: diagnosis.category,
            provider: diagnosis.provider,
            code: diagnosis.code.clone(),
            count: group.len(),
            tests: distinct(&|each| Some(self.history.test(each.result?.test()).test.name())),
            jobs: distinct(&|each| Some(&run_of(each).key.job)),
            regions: distinct(&|each| each.region),
            skus: distinct(&|each| each.failure.diagnosis().sku.as_deref()),
            example: newest.failure.example(EXAMPLE_LENGTH),
            example_run: run_of(newest).into(),
            first_seen: run_of(first).started,
            last_seen: run_of(newest).started,
            cost: self.cost_of_shares(group.iter().filter(is_costly).map(share)),
        })
    }
}

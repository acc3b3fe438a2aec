use std::collections::BTreeMap;

use model::{Category, Id, Origin, Outcome, Reports, RunOutcome, StoredRun, Time, Trigger};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Analysis, judge::Role, links};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RunRow {
    pub id: Id,
    pub project: String,
    pub repository: Option<String>,
    pub job: String,
    /// Such as `os=linux`, where the legs of a matrix share the job's name.
    pub leg: Option<String>,
    pub build: String,
    pub attempt: u32,
    pub branch: Option<String>,
    pub commit: Option<String>,
    pub pr: Option<u64>,
    /// The run's own, or else the one that most of its results have.
    pub region: Option<String>,
    pub dimensions: BTreeMap<String, String>,
    #[schema(value_type = String, format = DateTime)]
    pub started: Time,
    pub duration_s: Option<f64>,
    pub outcome: RunOutcome,
    pub passed: usize,
    pub failed: usize,
    pub skipped: usize,
    pub retried: usize,
    /// Its most frequent cause of failure.
    pub category: Option<Category>,
    /// Most of its tests failed together.
    pub outage: bool,
    pub reports: Reports,
    /// How many shards or uploads it came in.
    pub parts: usize,
    /// How many of its shards have not reported.
    pub missing_shards: usize,
    /// It only sums other jobs up, and is red because one of them did not pass.
    pub secondary: bool,
    pub origin: Origin,
    pub trigger: Trigger,
    pub url: Option<String>,
    /// A declared incident has taken it out of the rates.
    pub incident: bool,
}

impl Analysis {
    /// Newest first.
    pub fn runs(&self) -> Vec<RunRow> {
        (0..self.history.runs.len()).rev().map(|index| self.run_row(index)).collect()
    }

    pub(crate) fn run_row(&self, index: usize) -> RunRow {
        let stored: &StoredRun = &self.history.runs[index];
        let run = &stored.run;
        let own_regions = stored.details.iter().filter_map(|(_, detail)| Some(&detail.region.as_ref()?.value));
        let failed_tests = stored.test_failures().filter(|(result, _)| result.outcome() == Outcome::Failed);
        let failures = stored.failures.iter().chain(failed_tests.map(|(_, failure)| failure));
        let retried = stored.count(Outcome::Retried);
        RunRow {
            id: run.id(),
            project: run.key.project.clone(),
            repository: run.repository.clone(),
            job: run.key.job.clone(),
            leg: run.leg(),
            build: run.key.build.clone(),
            attempt: run.key.attempt,
            branch: run.branch.clone(),
            commit: run.commit.clone(),
            pr: run.pull.as_ref().map(|pull| pull.number),
            region: run
                .region
                .as_ref()
                .map(|region| &region.value)
                .or_else(|| crate::most_common(own_regions))
                .cloned(),
            dimensions: run.dimensions.iter().map(|(name, found)| (name.clone(), found.value.clone())).collect(),
            started: run.started,
            duration_s: run.duration_s,
            outcome: run.outcome,
            passed: stored.count(Outcome::Passed) + retried,
            failed: stored.count(Outcome::Failed),
            skipped: stored.count(Outcome::Skipped),
            retried,
            category: crate::most_common(failures.map(model::Failure::category)),
            outage: self.outages[index],
            reports: run.reports,
            parts: run.parts.len().max(1),
            missing_shards: run.missing_shards(),
            secondary: run.secondary,
            origin: run.origin,
            trigger: run.trigger,
            url: links::page_of(run),
            incident: self.groups.role_of_run(index) == Role::Incident,
        }
    }
}

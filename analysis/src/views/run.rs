use model::{Failure, Id, Outcome, Part, Problem, Reports, RunOutcome, Step, StoredResult};
use serde::Serialize;
use utoipa::ToSchema;

use super::Index;
use crate::{Analysis, FailureKind, RunRow};

const SLOWEST: usize = 10;

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct RunDetail {
    #[serde(flatten)]
    pub run: RunRow,
    /// The job's own, then those of tests that failed, then those of tests that passed when they were retried.
    pub failures: Vec<RunFailure>,
    /// The job's own steps.
    pub steps: Vec<Step>,
    pub slowest: Vec<SlowTest>,
    /// Empty where it came in one piece.
    pub shards: Vec<Shard>,
    /// What could not be read.
    pub problems: Vec<Problem>,
    pub retry_command: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct RunFailure {
    /// Both null for a failure of the job itself.
    pub test_id: Option<Id>,
    pub test: Option<String>,
    pub variant: Option<String>,
    pub outcome: Outcome,
    /// Each time that it ran, in order. Empty where the report shows one attempt.
    pub attempts: Vec<Outcome>,
    pub kind: Option<FailureKind>,
    pub region: Option<String>,
    pub duration_s: Option<f64>,
    pub failure: Failure,
    pub steps: Vec<Step>,
}

/// One shard or upload of a run.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Shard {
    /// Null where it has no index.
    pub name: Option<String>,
    pub outcome: RunOutcome,
    pub reports: Reports,
    pub duration_s: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct SlowTest {
    pub id: Id,
    pub name: String,
    pub duration_s: f64,
}

impl Analysis {
    pub fn run_detail(&self, index: &Index, id: Id) -> Option<RunDetail> {
        let at = *index.runs.get(&id)?;
        let stored = &self.history.runs[at];
        let of_job = stored.failures.iter().map(|failure| RunFailure {
            test_id: None,
            test: None,
            variant: None,
            outcome: Outcome::Failed,
            attempts: Vec::new(),
            kind: None,
            region: stored.run.region.as_ref().map(|region| region.value.clone()),
            duration_s: None,
            failure: failure.clone(),
            steps: Vec::new(),
        });
        let troubled = stored.results().filter(|result| matches!(result.outcome(), Outcome::Failed | Outcome::Retried));
        let of_tests = troubled.map(|result| RunFailure {
            test_id: Some(self.history.test(result.test()).id),
            test: Some(self.history.test(result.test()).test.name().into()),
            variant: self.history.test(result.test()).test.variant().map(Into::into),
            outcome: result.outcome(),
            attempts: result.detail().map(|detail| detail.attempts.clone()).unwrap_or_default(),
            kind: self.kind(result.test(), at),
            region: result.region().map(|region| region.value.clone()),
            duration_s: result.duration_s(),
            failure: result.failure().cloned().unwrap_or_default(),
            steps: result.steps().to_vec(),
        });
        let mut failures: Vec<_> = of_job.chain(of_tests).collect();
        failures.sort_by_key(|failure| failure.outcome != Outcome::Failed);

        let mut timed: Vec<(usize, f32)> = stored.durations_s.iter().copied().enumerate().collect();
        timed.retain(|(_, seconds)| *seconds > 0.0);
        let slower = |a: &(usize, f32), b: &(usize, f32)| b.1.total_cmp(&a.1);
        if timed.len() > SLOWEST {
            timed.select_nth_unstable_by(SLOWEST, slower);
            timed.truncate(SLOWEST);
        }
        timed.sort_by(slower);
        let slow = |result: StoredResult<'_>| {
            let test = self.history.test(result.test());
            Some(SlowTest { id: test.id, name: test.test.title(), duration_s: result.duration_s()? })
        };
        let shard = |&Part { ref shard, outcome, reports, duration_s, .. }| Shard {
            name: shard.clone(),
            outcome,
            reports,
            duration_s,
        };
        let parts = &stored.run.parts;
        let mut shards: Vec<_> =
            parts.iter().filter(|part| parts.len() > 1 || part.shard.is_some()).map(shard).collect();
        shards.sort_by_key(|shard| shard.name.clone().map(|name| (name.len(), name)));
        Some(RunDetail {
            shards,
            run: self.run_row(at),
            failures,
            steps: stored.run.steps.clone(),
            slowest: timed.into_iter().filter_map(|(at, _)| slow(stored.result(at))).collect(),
            problems: stored.run.problems.clone(),
            retry_command: stored.run.retry_command.clone(),
        })
    }
}

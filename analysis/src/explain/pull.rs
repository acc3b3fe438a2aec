//! What the explanation of a pull request's newest runs comes to.

use model::{Id, Run, RunOutcome};
use serde::{Deserialize, Serialize};

use super::{Explanation, FailureVerdict};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PullVerdict {
    /// At least one failure may be the change's doing.
    New,
    /// Nothing is new so far, but some job has no result.
    Waiting,
    Excused,
    Green,
}

impl Explanation {
    /// A job that stayed green, as it does when a failing test is quarantined, asks nothing of the contributor.
    pub fn drop_excused_of_green(&mut self, runs: &[Run]) {
        let is_green = |id: Id| runs.iter().any(|run| run.id() == id && run.outcome == RunOutcome::Passed);
        self.failures.retain(|failure| failure.verdict == FailureVerdict::New || !is_green(failure.run_id));
    }

    pub fn verdict(&self, awaits_jobs: bool) -> PullVerdict {
        match () {
            () if self.has_new() => PullVerdict::New,
            () if awaits_jobs => PullVerdict::Waiting,
            () if self.failures.is_empty() => PullVerdict::Green,
            () => PullVerdict::Excused,
        }
    }
}

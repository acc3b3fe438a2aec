use model::{Outcome, RunOutcome, RunRecord, TestResult};
use serde::Serialize;

use crate::Cleanup;

/// How an execution came to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The command ran to its end, and the results say how it went.
    Completed,
    SetupFailed,
    /// The shell could not find the command, or could not execute it.
    NotStarted,
    TimedOut,
    Interrupted,
}

#[derive(Debug)]
pub struct Finished {
    pub ending: Ending,
    /// One, or one for each job of a workflow.
    pub records: Vec<RunRecord>,
    /// A file here, or a page of the CI service.
    pub log: String,
    pub cleanup: Option<Cleanup>,
}

/// Its ending and its results, in one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Conclusion {
    #[strum(to_string = "passed")]
    Passed,
    #[strum(to_string = "failed")]
    Failed,
    #[strum(to_string = "setup failed")]
    SetupFailed,
    #[strum(to_string = "not started")]
    NotStarted,
    #[strum(to_string = "timed out")]
    TimedOut,
    #[strum(to_string = "interrupted")]
    Interrupted,
    #[strum(to_string = "no report")]
    NoReport,
    #[strum(to_string = "all skipped")]
    AllSkipped,
}

impl Finished {
    pub fn results(&self) -> impl Iterator<Item = &TestResult> {
        self.records.iter().flat_map(|record| &record.results)
    }

    pub fn has_run_that(&self, outcome: RunOutcome) -> bool {
        self.records.iter().any(|record| record.run.outcome == outcome)
    }

    pub fn conclusion(&self) -> Conclusion {
        let all_skipped =
            self.results().next().is_some() && self.results().all(|result| result.outcome == Outcome::Skipped);
        match self.ending {
            Ending::SetupFailed => Conclusion::SetupFailed,
            Ending::NotStarted => Conclusion::NotStarted,
            Ending::TimedOut => Conclusion::TimedOut,
            Ending::Interrupted => Conclusion::Interrupted,
            Ending::Completed if self.has_run_that(RunOutcome::Failed) => Conclusion::Failed,
            Ending::Completed if self.has_run_that(RunOutcome::Aborted) => Conclusion::Interrupted,
            Ending::Completed if self.has_run_that(RunOutcome::Unknown) || self.records.is_empty() => {
                Conclusion::NoReport
            }
            Ending::Completed if all_skipped => Conclusion::AllSkipped,
            Ending::Completed => Conclusion::Passed,
        }
    }
}

//! Was it my change? A failure is excused only on evidence from code that is not the change.

mod awaited;
mod figures;
mod newest;
mod pull;
mod ruling;

use chrono::TimeDelta;
use model::{
    Category, Evidence, Failure, Id, Location, Origin, Outcome, Reports, Run, RunOutcome, StoredRun, StoredTest, Time,
    Window,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub(crate) use self::figures::figures;
use self::ruling::{Examined, Ruling, Sightings};
pub use self::{awaited::awaited_jobs, newest::newest_runs_of_pull, pull::PullVerdict};
use crate::{
    Analysis, FailureKind, RunLink, RunRow,
    judge::{name_of_leg, reruns::pipeline},
};

/// How far from a run an outage or an error of the cloud still says something about it.
const NEARBY: TimeDelta = TimeDelta::days(1);
const LINKED_RUNS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FailureVerdict {
    /// The change may have caused it.
    New,
    BrokenOnBase,
    KnownFlake,
    Infrastructure,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ExplainedFailure {
    /// The test's name; for a failure of the job itself, the job's.
    pub test: String,
    /// The browser or the framework that ran it, where the report names one.
    pub variant: Option<String>,
    /// Null for a failure of the job itself.
    pub test_id: Option<Id>,
    pub verdict: FailureVerdict,
    pub category: Category,
    /// The evidence for the verdict.
    pub summary: String,
    pub run_id: Id,
    pub job: String,
    /// The root cause where one was found, and otherwise the symptom.
    pub message: String,
    pub step: Option<String>,
    pub location: Option<Location>,
    /// What a fix needs beyond the message.
    pub details: Option<Evidence>,
    /// The runs that the verdict rests on.
    pub evidence: Vec<RunLink>,
    /// What a sentence calls it.
    pub title: String,
    pub cluster: Id,
    /// The ticket of a known issue that it matches. That changes no verdict.
    pub ticket: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Explanation {
    /// New ones first.
    pub failures: Vec<ExplainedFailure>,
    pub runs: Vec<RunRow>,
}

impl Explanation {
    /// The history that an explanation of runs which started between these times should be given.
    pub fn window(first: Time, last: Time) -> Window {
        let until = last.checked_add_signed(NEARBY * 3).unwrap_or(last);
        Window { since: Window::ending(first, Window::DEFAULT_DAYS).since, until }
    }

    /// The workflow run that a run was one job of, where its build names one.
    pub fn workflow_run(run: &Run) -> Option<u64> {
        pipeline(run).split('-').next().filter(|_| matches!(run.origin, Origin::GitHub | Origin::Files))?.parse().ok()
    }

    pub fn has_new(&self) -> bool {
        self.failures.iter().any(|failure| failure.verdict == FailureVerdict::New)
    }

    /// Running it again helps only where every failure is a matter of luck.
    pub fn is_worth_retrying(&self) -> bool {
        let is_luck = |verdict| matches!(verdict, FailureVerdict::KnownFlake | FailureVerdict::Infrastructure);
        self.failures.iter().all(|failure| is_luck(failure.verdict))
    }

    /// The runs that clear nothing: they neither passed nor failed, or some of their shards have not reported.
    pub fn unfinished(&self) -> impl Iterator<Item = &RunRow> {
        self.runs
            .iter()
            .filter(|run| run.missing_shards > 0 || matches!(run.outcome, RunOutcome::Unknown | RunOutcome::Aborted))
    }
}

impl Analysis {
    /// Runs that are not in the history are left out.
    pub fn explain(&self, runs: &[Run]) -> Explanation {
        let mut explanation = Explanation::default();
        let (asked, sightings) =
            (foldhash::HashSet::from_iter(runs.iter().map(|run| (&run.key, run.qualifier))), Sightings::default());
        let is_asked = |own: &Run| asked.contains(&(&own.key, own.qualifier));
        for (index, stored) in self.history.runs.iter().enumerate().filter(|(_, stored)| is_asked(&stored.run)) {
            explanation.runs.push(self.run_row(index));
            let is_cause = |run: &Run| {
                !run.secondary && run.outcome != RunOutcome::Passed && pipeline(run) == pipeline(&stored.run)
            };
            if !(stored.run.secondary && runs.iter().any(is_cause)) {
                explanation.failures.extend(self.explain_run(index, stored, &sightings));
            }
        }
        explanation.failures.sort_by_key(|failure| failure.verdict);
        explanation
    }

    fn explain_run(&self, index: usize, stored: &StoredRun, sightings: &Sightings) -> Vec<ExplainedFailure> {
        let (run, blank) = (&stored.run, Failure::default());
        let entry =
            |test: Option<&StoredTest>, failure: &Failure, (verdict, summary, evidence): Ruling<'_>| ExplainedFailure {
                test: test.map_or(run.key.job.as_str(), |stored| stored.test.name()).into(),
                title: test
                    .map_or_else(|| name_of_leg(&run.key.job, run.leg().as_deref()), |stored| stored.test.title()),
                variant: test.and_then(|stored| stored.test.variant()).map(Into::into),
                test_id: test.map(|stored| stored.id),
                verdict,
                category: failure.category(),
                summary,
                run_id: run.id(),
                job: run.key.job.clone(),
                message: failure.text().into(),
                cluster: failure.cluster_id(),
                ticket: None,
                step: failure.step.clone(),
                location: failure.location.clone(),
                details: failure.evidence.as_deref().cloned(),
                evidence: evidence.into_iter().rev().take(LINKED_RUNS).map(Into::into).collect(),
            };
        let mut entries = Vec::new();
        let mut seen = foldhash::HashSet::default();
        for result in stored.results().filter(|result| result.outcome() == Outcome::Failed) {
            let (test, failure) = (self.history.test(result.test()), result.failure().unwrap_or(&blank));
            // The row that it follows from is on trial in its place.
            let is_secondary = self.kind(result.test(), index) == Some(FailureKind::Secondary);
            if !is_secondary && seen.insert((test.id, failure.signature())) {
                let examined =
                    Examined { analysis: self, sightings, index, run, failure, record: self.history_of(result.test()) };
                entries.push(entry(Some(test), failure, examined.rule()));
            }
        }
        if run.outcome == RunOutcome::Passed {
            return entries;
        }
        for failure in &stored.failures {
            let examined = Examined { analysis: self, sightings, index, run, failure, record: self.job_history(index) };
            entries.push(entry(None, failure, examined.rule()));
        }
        let unexplained = match (run.outcome, run.reports) {
            (RunOutcome::Aborted, _) => None,
            (RunOutcome::Unknown, _) if run.provisional || run.missing_shards() > 0 => None,
            _ if run.secondary => Some("It only sums up other jobs, and one of those did not pass."),
            // A job that was killed accounts for its own half-written report.
            (_, Reports::Partial) if !stored.failures.iter().any(was_killed) => {
                Some("A report could not be read whole, so there may be failures that are not shown.")
            }
            _ if entries.is_empty() => Some("The job did not pass, and left nothing that says why."),
            _ => None,
        };
        entries
            .extend(unexplained.map(|summary| entry(None, &blank, (FailureVerdict::New, summary.into(), Vec::new()))));
        entries
    }
}

fn was_killed(failure: &Failure) -> bool {
    matches!(failure.symptom.category, Category::RunnerLost | Category::Timeout)
}

//! The verdict on one job of a branch.

use chrono::TimeDelta;
use model::{Outcome, Reports, RunOutcome, StoredRun, Time, text};
use serde::Serialize;
use utoipa::ToSchema;

use super::{BranchVerdict, NAMED_TESTS, Policy};
use crate::{
    Analysis, Commits, Rate, RunLink,
    judge::{Lane, Track, legs},
    stats::{MIN_SEGMENT, median},
};

/// The chance of a green run is judged on this many of the newest.
const RECENT_RUNS: usize = 20;
/// Below this share of green runs, a job is flaky.
const HEALTHY_GREEN: f64 = 0.9;
/// A green run with less than this share of the usual tests has lost some.
const FULL_RUN: f64 = 0.7;

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct JobHealth {
    pub job: String,
    /// Such as `os=linux`, where the legs of a matrix share the job's name.
    pub leg: Option<String>,
    pub verdict: BranchVerdict,
    /// Of its newest finished runs.
    pub green: Rate,
    pub newest_run: Option<RunLink>,
    pub broken_tests: Vec<String>,
    /// Where the oldest of its breakages began.
    pub commits: Option<Commits>,
    pub reasons: Vec<String>,
}

/// Whether a job that never has test results is in doubt for that.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reporting {
    Required,
    Optional,
}

/// What all of a branch's jobs are judged by.
pub(super) struct Gate<'a> {
    pub(super) at: Time,
    pub(super) policy: &'a Policy,
    pub(super) reporting: Reporting,
    /// The tests and jobs that may be broken.
    pub(super) suspects: Vec<&'a Track>,
}

impl Analysis {
    /// Of the lane with this index.
    pub(super) fn job_health(&self, index: usize, gate: &Gate<'_>) -> JobHealth {
        let (lane, &Gate { at, policy, reporting, .. }) = (&self.lanes.all[index], gate);
        let is_green = |stored: &StoredRun| stored.run.outcome == RunOutcome::Passed;
        let finished: Vec<_> = self
            .runs_in(lane)
            .rev()
            .filter(|stored| is_green(stored) || stored.run.outcome == RunOutcome::Failed)
            .collect();
        let green: Rate = finished.iter().take(RECENT_RUNS).map(|stored| is_green(stored)).collect();
        let mut health = JobHealth {
            green,
            newest_run: finished.first().map(|stored| (&stored.run).into()),
            leg: lane.leg.clone(),
            ..JobHealth::new(&lane.job)
        };
        let Some(newest) = finished.first() else {
            return health.with(BranchVerdict::Unknown, "has no run that finished".into());
        };
        if at - newest.run.started >= TimeDelta::from_std(policy.max_age).unwrap_or(TimeDelta::MAX) {
            let age = text::count((at - newest.run.started).num_days() as usize, "day");
            return health.with(
                BranchVerdict::Stale,
                format!("last finished a run on {}, {age} before", newest.run.started.date_naive()),
            );
        }

        // A test that fails every time and leaves its job green blocks nothing.
        for track in gate.suspects.iter().filter(|_| !is_green(newest)) {
            let broken = track
                .series
                .iter()
                .filter(|series| series.lane == index && series.breakage().is_some() && self.is_still_run(series));
            for change in broken.filter_map(|series| self.outcome_changes(track.test(), series).pop()) {
                let what =
                    change.test.as_ref().map_or("its setup".into(), |name| format!("\"{}\"", text::elide(name, 120)));
                let blame =
                    change.commits.as_ref().map_or(String::new(), |commits| format!("; it broke {}", commits.blame()));
                if health.broken_tests.len() < NAMED_TESTS {
                    health = health.with(
                        BranchVerdict::Broken,
                        format!("is broken: {what} has failed since {}{blame}", change.began.started.date_naive()),
                    );
                }
                health.broken_tests.extend(change.test);
                health.commits = health.commits.or(change.commits);
            }
        }
        if health.broken_tests.len() > NAMED_TESTS {
            health.reasons.push(format!("has {} broken tests in all", health.broken_tests.len()));
        }

        if finished.len() < policy.min_runs {
            health = health.with(
                BranchVerdict::Unknown,
                format!(
                    "has {}, and the policy asks for {}",
                    text::count(finished.len(), "finished run"),
                    policy.min_runs
                ),
            );
        }
        if let Some(gap) = self.missing_results(lane, &finished, reporting) {
            health = health.with(BranchVerdict::Unknown, gap);
        }
        match health.verdict {
            BranchVerdict::Broken => health,
            _ if green.or_zero() < HEALTHY_GREEN => {
                health.with(BranchVerdict::Flaky, format!("was green in {green} of its newest runs"))
            }
            _ if !is_green(newest) => {
                health.with(BranchVerdict::Flaky, format!("failed in its newest run, and was green in {green}"))
            }
            _ => health.with(BranchVerdict::Healthy, format!("was green in {green} of its newest runs")),
        }
    }

    /// Why the job's green runs cannot be believed, if they cannot. `finished` is newest first.
    fn missing_results(&self, lane: &Lane, finished: &[&StoredRun], reporting: Reporting) -> Option<String> {
        let ran = |stored: &StoredRun| stored.outcomes.len() - stored.count(Outcome::Skipped);
        let ended =
            || self.runs_in(lane).rev().filter(|stored| !stored.run.provisional).map(|stored| stored.run.outcome);
        if ended().find(|outcome| *outcome != RunOutcome::Aborted) == Some(RunOutcome::Unknown) {
            return Some("has no outcome for its newest run".into());
        }
        // A newer push aborts a run now and then. Several in a row leave the newest code untested.
        if ended().take_while(|outcome| *outcome == RunOutcome::Aborted).count() >= MIN_SEGMENT {
            return Some("was aborted in its newest runs".into());
        }
        if finished.iter().all(|stored| ran(stored) == 0) {
            if finished.iter().any(|stored| !stored.outcomes.is_empty()) {
                return Some("has skipped every test".into());
            }
            return (reporting == Reporting::Required).then(|| "has no test reports".into());
        }
        // A red run may have stopped early, so only green ones are expected to be whole.
        let mut green = finished.iter().filter(|stored| stored.run.outcome == RunOutcome::Passed);
        let newest = green.next()?;
        let usual = median(green.map(|stored| ran(stored) as f64));
        match ran(newest) {
            0 => Some("passed with no test results".into()),
            _ if newest.run.reports == Reports::Partial => {
                Some("passed with a report that could not be read whole".into())
            }
            count if (count as f64) < FULL_RUN * usual => {
                Some(format!("ran {}, where it usually runs {usual:.0}", text::count(count, "test")))
            }
            _ => None,
        }
    }
}

impl JobHealth {
    /// The job, with its leg where it has one.
    pub fn name(&self) -> String {
        legs::name(&self.job, self.leg.as_deref())
    }

    /// A required job of which nothing is stored.
    pub(super) fn missing(job: &str) -> Self {
        Self::new(job).with(BranchVerdict::Unknown, "has no runs in this window".into())
    }

    fn new(job: &str) -> Self {
        let verdict = BranchVerdict::Healthy;
        Self {
            job: job.into(),
            leg: None,
            verdict,
            green: Rate::default(),
            newest_run: None,
            broken_tests: Vec::new(),
            commits: None,
            reasons: Vec::new(),
        }
    }

    /// The worst verdict stands.
    fn with(mut self, verdict: BranchVerdict, reason: String) -> Self {
        // Next to a doubt, "it was green" would read as reassurance.
        if verdict != BranchVerdict::Healthy || self.verdict == BranchVerdict::Healthy {
            self.reasons.push(reason);
        }
        self.verdict = self.verdict.min(verdict);
        self
    }

    pub(super) fn green_chance(&self) -> Option<f64> {
        match self.verdict {
            BranchVerdict::Broken => Some(0.0),
            BranchVerdict::Stale | BranchVerdict::Unknown => None,
            _ => self.green.value(),
        }
    }
}

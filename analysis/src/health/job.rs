//! The verdict on one job of a branch.

use chrono::TimeDelta;
use model::{Outcome, Reports, RunOutcome, StoredRun, Time, text};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{BranchVerdict, GatedJob, NAMED_TESTS, Policy};
use crate::{
    Analysis, Commits, Rate, RunLink,
    judge::{MIN_RUNS, TestHistory, name_of_leg},
    stats::{MIN_SEGMENT, chance_of_none, median},
};

/// The chance of a green run is judged on this many of the newest.
const RECENT_RUNS: usize = 20;
/// Below this share of green runs, a job is flaky.
const HEALTHY_GREEN: f64 = 0.9;
/// The chance of so many red runs in a row, below which the job is no longer what it was.
const TOO_UNLUCKY: f64 = 0.001;
/// A green run with less than this share of the usual tests has lost some.
const FULL_RUN: f64 = 0.7;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct JobHealth {
    pub job: String,
    /// Null unless the jobs of several repositories are judged together.
    pub repository: Option<String>,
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

/// What all of a branch's jobs are judged by.
pub(super) struct Gate<'a> {
    pub(super) at: Time,
    pub(super) policy: &'a Policy,
    pub(super) names_repository: bool,
    /// The tests and jobs that may be broken.
    pub(super) suspects: Vec<&'a TestHistory>,
}

impl Analysis {
    pub(super) fn job_health(&self, job: &GatedJob<'_>, gate: &Gate<'_>) -> JobHealth {
        let (group, &Gate { at, policy, .. }) = (job.group, gate);
        let is_green = |stored: &StoredRun| stored.run.outcome == RunOutcome::Passed;
        let has_finished = |stored: &&StoredRun| is_green(stored) || stored.run.outcome == RunOutcome::Failed;
        let finished: Vec<_> = job.runs.iter().copied().filter(has_finished).collect();
        let green: Rate = finished.iter().take(RECENT_RUNS).map(|stored| is_green(stored)).collect();
        let mut health = JobHealth {
            green,
            newest_run: finished.first().map(|stored| (&stored.run).into()),
            repository: job
                .runs
                .first()
                .and_then(|stored| stored.run.repository.clone())
                .filter(|_| gate.names_repository),
            leg: group.leg.clone(),
            ..JobHealth::new(&group.job)
        };
        let Some(newest) = finished.first() else {
            return health.with(BranchVerdict::Unknown, "has no run that finished".into());
        };
        let is_old = at - newest.run.started >= TimeDelta::from_std(policy.max_age).unwrap_or(TimeDelta::MAX);
        if is_old && !job.is_chore {
            let age = text::count((at - newest.run.started).num_days() as usize, "day");
            return health.with(
                BranchVerdict::Stale,
                format!("last finished a run on {}, {age} before", newest.run.started.date_naive()),
            );
        }

        // A test that fails every time and leaves its job green blocks nothing.
        if !is_green(newest) {
            health = self.with_breakages(health, job, gate);
        }
        if health.verdict != BranchVerdict::Broken {
            let outcomes: Vec<bool> = finished.iter().map(|stored| is_green(stored)).collect();
            if let Some((verdict, reason)) = red_streak(&outcomes, policy.min_runs) {
                health = health.with(verdict, reason);
            }
            if let Some(reason) = self.new_failures(job, gate).filter(|_| !is_green(newest)) {
                health = health.with(BranchVerdict::Unknown, reason);
            }
        }

        if finished.len() < policy.min_runs && !(job.is_chore && (is_old || is_green(newest))) {
            health = health.with(
                BranchVerdict::Unknown,
                format!(
                    "has {}, and the policy asks for {}",
                    text::count(finished.len(), "finished run"),
                    policy.min_runs
                ),
            );
        }
        if let Some(gap) = missing_results(job, &finished) {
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

    fn with_breakages(&self, mut health: JobHealth, job: &GatedJob<'_>, gate: &Gate<'_>) -> JobHealth {
        for record in &gate.suspects {
            let own = record.series.iter().filter(|series| series.group == job.index && series.is_still_run);
            let broken = own.filter(|series| series.breakage().is_some());
            for change in broken.filter_map(|series| self.outcome_changes(record.test(), series).pop()) {
                let what = change.test.as_deref().map_or("the job itself".into(), quoted);
                let blame =
                    change.commits.as_ref().map_or(String::new(), |commits| format!("; it broke {}", commits.blame()));
                if health.broken_tests.len() < NAMED_TESTS {
                    let since = change.began.started.date_naive();
                    health = health
                        .with(BranchVerdict::Broken, format!("is broken: {what} has failed since {since}{blame}"));
                }
                health.broken_tests.extend(change.test);
                health.commits = health.commits.or(change.commits);
            }
        }
        if health.broken_tests.len() > NAMED_TESTS {
            health.reasons.push(format!("has {} broken tests in all", health.broken_tests.len()));
        }
        health
    }

    /// What has failed in a new way, and then again.
    fn new_failures(&self, job: &GatedJob<'_>, gate: &Gate<'_>) -> Option<String> {
        let repeats = |record: &&'_ TestHistory| {
            let series = record.series.iter().find(|series| series.group == job.index && series.is_still_run)?;
            let what =
                record.test().map_or("the job itself".into(), |test| quoted(&self.history.test(test).test.title()));
            (series.new_failures > 1).then_some((what, series.new_failures))
        };
        let (names, runs): (Vec<String>, Vec<usize>) = gate.suspects.iter().filter_map(repeats).unzip();
        let (runs, names) = (runs.into_iter().min()?, text::first_few(names, "test"));
        Some(format!("may be broken: {names} failed in a new way, in the newest {runs} runs"))
    }
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", text::elide(name, 120))
}

/// A job can be broken as a whole, whichever of its tests fail. `green` is by finished run, newest first.
fn red_streak(green: &[bool], min_runs: usize) -> Option<(BranchVerdict, String)> {
    let red = green.iter().take_while(|green| !**green).count();
    let before: Rate = green[red..].iter().take(RECENT_RUNS).copied().collect();
    match before.total {
        0 => (red >= min_runs.max(MIN_SEGMENT))
            .then(|| (BranchVerdict::Broken, format!("is broken: it was red in all of its {red} runs"))),
        _ if chance_of_none(before, red) >= TOO_UNLUCKY => None,
        _ => {
            let (verdict, is) =
                if red >= MIN_RUNS { (BranchVerdict::Broken, "is") } else { (BranchVerdict::Unknown, "may be") };
            Some((verdict, format!("{is} broken: it was red in its newest {red} runs, and green in {before} before")))
        }
    }
}

/// Why the job's green runs cannot be believed, if they cannot. `finished` is newest first.
fn missing_results(job: &GatedJob<'_>, finished: &[&StoredRun]) -> Option<String> {
    let ran = |stored: &StoredRun| stored.outcomes.len() - stored.count(Outcome::Skipped);
    let ended = || job.runs.iter().map(|stored| &stored.run).filter(|run| !run.provisional);
    if let Some(open) =
        ended().find(|run| run.outcome != RunOutcome::Aborted).filter(|run| run.outcome == RunOutcome::Unknown)
    {
        return Some(match open.missing_shards() {
            0 => "has no outcome for its newest run".into(),
            count => format!("has not heard from {} of its newest run", text::count(count, "shard")),
        });
    }
    // A newer push aborts a run now and then. Several in a row leave the newest code untested.
    if ended().take_while(|run| run.outcome == RunOutcome::Aborted).count() >= MIN_SEGMENT {
        return Some("was aborted in its newest runs".into());
    }
    // The CI system saw these pass, and no report was due or it has since expired.
    let needs_no_results = |stored: &StoredRun| matches!(stored.run.reports, Reports::FailuresOnly | Reports::Lost);
    if finished.iter().all(|stored| ran(stored) == 0 && !needs_no_results(stored)) {
        if finished.iter().any(|stored| !stored.outcomes.is_empty()) {
            return Some("has skipped every test".into());
        }
        return (!job.is_chore).then(|| "has no test reports".into());
    }
    // A red run may have stopped early, so only green ones are expected to be whole.
    let mut green = finished.iter().filter(|stored| stored.run.outcome == RunOutcome::Passed);
    let newest = green.next().filter(|newest| !needs_no_results(newest))?;
    let usual = median(green.filter(|stored| !needs_no_results(stored)).map(|stored| ran(stored) as f64));
    let repeats_some_shards =
        newest.run.key.attempt > 1 && finished.iter().any(|other| other.run.parts.len() > newest.run.parts.len());
    match ran(newest) {
        0 => Some("passed with no test results".into()),
        _ if newest.run.reports == Reports::Partial => Some("passed with a report that could not be read whole".into()),
        count if (count as f64) < FULL_RUN * usual && !repeats_some_shards => {
            Some(format!("ran {}, where it usually runs {usual:.0}", text::count(count, "test")))
        }
        _ => None,
    }
}

impl JobHealth {
    /// The job, with its leg and its repository where those tell it from another.
    pub fn name(&self) -> String {
        let name = name_of_leg(&self.job, self.leg.as_deref());
        self.repository.as_ref().map(|repository| format!("{name} of {repository}")).unwrap_or(name)
    }

    pub(super) fn sentence(&self, reason: &str) -> String {
        format!("{} {reason}.", self.name())
    }

    /// A required job of which nothing is stored.
    pub(super) fn missing(job: &str) -> Self {
        Self::new(job).with(BranchVerdict::Unknown, "has no runs in this window".into())
    }

    fn new(job: &str) -> Self {
        let verdict = BranchVerdict::Healthy;
        Self {
            job: job.into(),
            repository: None,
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

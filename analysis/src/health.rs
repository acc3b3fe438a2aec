//! The release gate: is a branch healthy? Missing data never is.

use std::time::Duration;

use chrono::TimeDelta;
use foldhash::HashMap;
use model::{Outcome, Reports, RunOutcome, StoredRun, Time, text};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Analysis, Commits, Rate, RunLink,
    judge::{Lane, Role},
    links::day,
    stats::{MIN_SEGMENT, median},
};

/// The chance of a green run is judged on this many of the newest.
const RECENT_RUNS: usize = 20;
/// Below this share of green runs, a job is flaky.
const HEALTHY_GREEN: f64 = 0.9;
/// A green run with less than this share of the usual tests has lost some.
const FULL_RUN: f64 = 0.7;
const NAMED_TESTS: usize = 5;

/// `[health]` in the config.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// With none, every job that ran on the branch within the window is required.
    pub required_jobs: Vec<String>,
    /// The fewest finished runs that a job is judged on.
    pub min_runs: usize,
    /// A job whose newest finished run is this old is stale.
    #[serde(with = "humantime_serde")]
    pub max_age: Duration,
    /// With one, a flaky branch closes the gate where a job's share of red runs is higher.
    pub max_flake_rate: Option<f64>,
    /// The branch that regressions are measured against. By default, the release branch before this one.
    pub against: Option<String>,
    /// What differs for single branches, by their names.
    pub branches: std::collections::BTreeMap<String, BranchPolicy>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BranchPolicy {
    pub required_jobs: Option<Vec<String>>,
    pub against: Option<String>,
}

impl Default for Policy {
    fn default() -> Self {
        let max_age = Duration::from_secs(7 * 86_400);
        Self {
            required_jobs: Vec::new(),
            min_runs: MIN_SEGMENT,
            max_age,
            max_flake_rate: None,
            against: None,
            branches: Default::default(),
        }
    }
}

/// Ordered from the worst to the best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum BranchVerdict {
    Broken,
    Stale,
    Unknown,
    Flaky,
    Healthy,
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Health {
    pub branch: String,
    pub verdict: BranchVerdict,
    /// Whether the policy lets a release through.
    pub passes: bool,
    pub reasons: Vec<String>,
    #[schema(value_type = String, format = DateTime)]
    pub at: Time,
    /// The chance that every required job is green in one round, by their recent runs.
    pub green_chance: Option<f64>,
    /// The newest commit on which every required job passed.
    pub last_green_commit: Option<String>,
    /// The branch that `regressions` were measured against.
    pub against: Option<String>,
    pub regressions: Vec<crate::TestDifference>,
    /// The required jobs, the worst first.
    pub jobs: Vec<JobHealth>,
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct JobHealth {
    pub job: String,
    pub verdict: BranchVerdict,
    /// Of its newest finished runs.
    pub green: Rate,
    pub newest_run: Option<RunLink>,
    pub broken_tests: Vec<String>,
    /// Where the oldest of its breakages began.
    pub commits: Option<Commits>,
    pub reasons: Vec<String>,
}

impl Analysis {
    /// The branches that have runs of their own, the default branch first and then the newest release.
    pub fn branches(&self) -> Vec<&str> {
        let mut names: Vec<&str> = self
            .lanes
            .all
            .iter()
            .filter(|lane| lane.role == Role::Branch)
            .filter_map(|lane| lane.branch.as_deref())
            .collect();
        names.sort_by_key(|name| (std::cmp::Reverse(release_order(name)), *name));
        names.dedup();
        names
    }

    /// The history is of one project and ends at `at`. It holds the other branches too, to compare with.
    pub fn health(&self, branch: &str, at: Time, policy: &Policy) -> Health {
        let own = policy.branches.get(branch);
        let required = own.and_then(|own| own.required_jobs.as_ref()).unwrap_or(&policy.required_jobs);
        let on_branch = self
            .lanes
            .all
            .iter()
            .enumerate()
            .filter(|(_, lane)| lane.role == Role::Branch && lane.branch.as_deref() == Some(branch));
        let lanes: Vec<_> = on_branch.filter(|(_, lane)| required.is_empty() || required.contains(&lane.job)).collect();
        // A build or lint job has no reports, and needs none unless it is named or stands alone.
        let any_reports = lanes.iter().any(|(_, lane)| self.runs_in(lane).any(|stored| !stored.outcomes.is_empty()));
        let must_report = !required.is_empty() || !any_reports;
        let mut jobs: Vec<_> =
            lanes.iter().map(|(index, lane)| self.job_health(*index, lane, at, policy, must_report)).collect();
        let missing = required.iter().filter(|job| lanes.iter().all(|(_, lane)| lane.job != **job));
        jobs.extend(
            missing.map(|job| JobHealth::new(job).with(BranchVerdict::Unknown, "has no runs in this window".into())),
        );
        jobs.sort_by(|a, b| (a.verdict, &a.job).cmp(&(b.verdict, &b.job)));

        let verdict = jobs.first().map_or(BranchVerdict::Unknown, |worst| worst.verdict);
        let mut reasons: Vec<String> =
            jobs.iter().flat_map(|job| job.reasons.iter().map(|reason| format!("{} {reason}.", job.job))).collect();
        if jobs.is_empty() {
            let known = self.branches();
            let hint =
                if known.is_empty() { String::new() } else { format!(" There are runs of {}.", text::list(known)) };
            reasons.push(format!("{branch} has no runs of its own in this window.{hint}"));
        }
        let too_red =
            |job: &&JobHealth| policy.max_flake_rate.is_some_and(|max| 1.0 - job.green.value().unwrap_or(1.0) > max);
        let over_limit: Vec<_> = jobs.iter().filter(too_red).map(|job| &job.job).collect();
        if let (Some(max), false) = (policy.max_flake_rate, over_limit.is_empty()) {
            reasons.push(format!(
                "The policy allows {} of red runs, which {} exceeds.",
                text::percent(max),
                text::list(&over_limit)
            ));
        }
        let named = own
            .and_then(|own| own.against.as_deref())
            .or(policy.against.as_deref())
            .filter(|against| *against != branch);
        let against = named.or_else(|| {
            self.branches()
                .into_iter()
                .find(|other| release_order(other).is_some() && release_order(other) < release_order(branch))
        });
        let mut regressions = against.map(|against| self.compare(branch, against).tests).unwrap_or_default();
        let is_live = |id| {
            self.history
                .find_test(id)
                .and_then(|test| self.track(test))
                .is_some_and(|track| self.status(track) != crate::Status::Healthy)
        };
        regressions.retain(|test| test.gap() > 0.0 && !test.region_mix && is_live(test.id));
        for (test, against) in regressions.iter().take(NAMED_TESTS).zip(against.iter().cycle()) {
            reasons.push(format!(
                "\"{}\" fails in {} runs, against {} on {against}.",
                text::elide(&test.name, 120),
                test.on_branch,
                test.on_against
            ));
        }
        let verdict = if regressions.is_empty() { verdict } else { verdict.min(BranchVerdict::Flaky) };
        Health {
            branch: branch.into(),
            verdict,
            passes: verdict >= BranchVerdict::Flaky && over_limit.is_empty(),
            reasons,
            at,
            green_chance: jobs
                .iter()
                .map(JobHealth::green_chance)
                .product::<Option<f64>>()
                .filter(|_| !jobs.is_empty()),
            last_green_commit: self.last_green_commit(lanes.iter().map(|(_, lane)| *lane), jobs.len()),
            against: against.map(Into::into),
            regressions,
            jobs,
        }
    }

    fn runs_in<'a>(&'a self, lane: &'a Lane) -> impl DoubleEndedIterator<Item = &'a StoredRun> {
        lane.runs.iter().map(|run| &*self.history.runs[*run])
    }

    fn job_health(&self, index: usize, lane: &Lane, at: Time, policy: &Policy, must_report: bool) -> JobHealth {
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
            ..JobHealth::new(&lane.job)
        };
        let Some(newest) = finished.first() else {
            return health.with(BranchVerdict::Unknown, "has no run that finished".into());
        };
        if at - newest.run.started >= TimeDelta::from_std(policy.max_age).unwrap_or(TimeDelta::MAX) {
            let age = text::count((at - newest.run.started).num_days() as usize, "day");
            return health.with(
                BranchVerdict::Stale,
                format!("last finished a run on {}, {age} before", day(newest.run.started)),
            );
        }

        // A test that fails every time and leaves its job green blocks nothing.
        for track in self.tracks().filter(|_| !is_green(newest)) {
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
                        format!("is broken: {what} has failed since {}{blame}", day(change.began.started)),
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
        if let Some(gap) = self.missing_results(lane, &finished, must_report) {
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
    fn missing_results(&self, lane: &Lane, finished: &[&StoredRun], must_report: bool) -> Option<String> {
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
            return must_report.then(|| "has no test reports".into());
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

    fn last_green_commit<'a>(&'a self, lanes: impl Iterator<Item = &'a Lane>, required: usize) -> Option<String> {
        let mut passed: HashMap<&str, (foldhash::HashSet<&str>, Time)> = HashMap::default();
        let believable = |lane: &'a Lane| {
            let ran = |stored: &StoredRun| stored.outcomes.iter().any(|outcome| *outcome != Outcome::Skipped);
            let has_tests = self.runs_in(lane).any(ran);
            self.runs_in(lane).filter(move |stored| stored.run.reports != Reports::Partial && ran(stored) == has_tests)
        };
        for run in lanes.flat_map(believable).map(|stored| &stored.run).filter(|run| run.outcome == RunOutcome::Passed)
        {
            let Some(commit) = &run.commit else { continue };
            let (jobs, first_seen) = passed.entry(commit).or_insert_with(|| (Default::default(), run.started));
            jobs.insert(&run.key.job);
            *first_seen = run.started.min(*first_seen);
        }
        passed
            .into_iter()
            .filter(|(_, (jobs, _))| jobs.len() == required)
            .max_by_key(|(_, (_, seen))| *seen)
            .map(|(commit, _)| commit.into())
    }
}

impl Health {
    /// Something outside the history shows that newer runs may be missing from it.
    pub fn mark_stale(&mut self, reason: String) {
        if self.verdict != BranchVerdict::Broken {
            (self.verdict, self.passes, self.green_chance) = (BranchVerdict::Stale, false, None);
        }
        self.reasons.insert(0, reason);
    }
}

impl JobHealth {
    fn new(job: &str) -> Self {
        let verdict = BranchVerdict::Healthy;
        Self {
            job: job.into(),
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

    fn green_chance(&self) -> Option<f64> {
        match self.verdict {
            BranchVerdict::Broken => Some(0.0),
            BranchVerdict::Stale | BranchVerdict::Unknown => None,
            _ => self.green.value(),
        }
    }
}

/// The default branch is ahead of every release, and releases go by the numbers in their names.
fn release_order(branch: &str) -> Option<Vec<u64>> {
    let numbers = branch.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok());
    match branch {
        "main" | "master" | "trunk" => Some(vec![u64::MAX]),
        _ if branch.contains("release") || branch.contains('.') => {
            Some(numbers.collect()).filter(|all: &Vec<u64>| !all.is_empty())
        }
        _ => None,
    }
}

//! The release gate: is a branch healthy? Missing data never is.

mod job;
mod policy;

use foldhash::{HashMap, HashSet};
use model::{Outcome, Reports, RunOutcome, StoredRun, Time, text};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use self::job::{Gate, Reporting};
pub use self::{
    job::JobHealth,
    policy::{BranchPolicy, Policy},
};
use crate::{
    Analysis, Status, TestDifference,
    judge::{Lane, Role, legs::round},
};

const NAMED_TESTS: usize = 5;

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
    pub regressions: Vec<TestDifference>,
    /// The required jobs, the worst first.
    pub jobs: Vec<JobHealth>,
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
        let required = policy.required_on(branch);
        let is_named = |lane: &Lane, name: &String| *name == lane.job || *name == lane.name();
        let is_judged = |lane: &Lane| {
            lane.is_of_branch(branch) && (required.is_empty() || required.iter().any(|name| is_named(lane, name)))
        };
        let lanes: Vec<_> = self.lanes.all.iter().enumerate().filter(|(_, lane)| is_judged(lane)).collect();
        // A build or lint job has no reports, and needs none unless it is named or stands alone.
        let any_reports = lanes.iter().any(|(_, lane)| self.runs_in(lane).any(|stored| !stored.outcomes.is_empty()));
        let reporting = if required.is_empty() && any_reports { Reporting::Optional } else { Reporting::Required };
        let gate = Gate { at, policy, reporting, suspects: self.tracks_that_may_be_broken() };
        let mut jobs: Vec<_> = lanes.iter().map(|(index, _)| self.job_health(*index, &gate)).collect();
        let missing = required.iter().filter(|job| lanes.iter().all(|(_, lane)| !is_named(lane, job)));
        jobs.extend(missing.map(|job| JobHealth::missing(job)));
        jobs.sort_by(|a, b| (a.verdict, &a.job, &a.leg).cmp(&(b.verdict, &b.job, &b.leg)));

        let verdict = jobs.first().map_or(BranchVerdict::Unknown, |worst| worst.verdict);
        let mut reasons: Vec<String> =
            jobs.iter().flat_map(|job| job.reasons.iter().map(|reason| format!("{} {reason}.", job.name()))).collect();
        if jobs.is_empty() {
            let known = self.branches();
            let hint =
                if known.is_empty() { String::new() } else { format!(" There are runs of {}.", text::list(known)) };
            reasons.push(format!("{branch} has no runs of its own in this window.{hint}"));
        }
        let too_red =
            |job: &&JobHealth| policy.max_flake_rate.is_some_and(|max| 1.0 - job.green.value().unwrap_or(1.0) > max);
        let over_limit: Vec<_> = jobs.iter().filter(too_red).map(JobHealth::name).collect();
        if let (Some(max), false) = (policy.max_flake_rate, over_limit.is_empty()) {
            reasons.push(format!(
                "The policy allows {} of red runs, which {} exceeds.",
                text::percent(max),
                text::list(&over_limit)
            ));
        }
        let against = policy.baseline_of(branch).or_else(|| self.previous_release(branch));
        let regressions = against.map(|against| self.regressions(branch, against)).unwrap_or_default();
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

    fn previous_release(&self, branch: &str) -> Option<&str> {
        let is_earlier = |other: &&str| release_order(other).is_some() && release_order(other) < release_order(branch);
        self.branches().into_iter().find(is_earlier)
    }

    /// The tests that fail more on the branch, and still do, for another reason than its regions.
    fn regressions(&self, branch: &str, against: &str) -> Vec<TestDifference> {
        let track = |id| self.track(self.history.find_test(id)?);
        let is_live = |id| track(id).is_some_and(|track| self.status(track) != Status::Healthy);
        let mut tests = self.compare(branch, against).tests;
        tests.retain(|test| test.gap() > 0.0 && !test.region_mix && is_live(test.id));
        tests
    }

    fn runs_in<'a>(&'a self, lane: &'a Lane) -> impl DoubleEndedIterator<Item = &'a StoredRun> {
        lane.runs.iter().map(|run| &*self.history.runs[*run])
    }

    fn last_green_commit<'a>(&'a self, lanes: impl Iterator<Item = &'a Lane>, required: usize) -> Option<String> {
        let mut passed: HashMap<&str, (HashSet<usize>, Time)> = HashMap::default();
        let believable = |lane: &'a Lane| {
            let ran = |stored: &StoredRun| stored.outcomes.iter().any(|outcome| *outcome != Outcome::Skipped);
            let has_tests = self.runs_in(lane).any(ran);
            let red = self.runs_in(lane).filter(|stored| stored.run.outcome == RunOutcome::Failed);
            let red_rounds: HashSet<_> = red.filter_map(|stored| round(&stored.run)).collect();
            self.runs_in(lane).filter(move |stored| {
                let has_red_leg = round(&stored.run).is_some_and(|round| red_rounds.contains(&round));
                stored.run.reports != Reports::Partial && ran(stored) == has_tests && !has_red_leg
            })
        };
        let runs = lanes.enumerate().flat_map(|(nth, lane)| believable(lane).map(move |stored| (nth, &stored.run)));
        for (lane, run) in runs.filter(|(_, run)| run.outcome == RunOutcome::Passed) {
            let Some(commit) = &run.commit else { continue };
            let (jobs, first_seen) = passed.entry(commit).or_insert_with(|| (Default::default(), run.started));
            jobs.insert(lane);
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

//! The release gate: is a branch healthy? Missing data never is.

mod gated;
mod job;
mod policy;
mod waiver;

use foldhash::{HashMap, HashSet};
use model::{Outcome, Reports, RunOutcome, Time, text};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use self::{gated::GatedJob, job::Gate};
pub use self::{
    job::JobHealth,
    policy::{BranchPolicy, Policy},
    waiver::{Waiver, WaiverNote},
};
use crate::{Analysis, Status, TestDifference, judge::Role};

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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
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
    /// Those in force on this branch. They change `passes`, and never the verdict.
    pub waivers: Vec<WaiverNote>,
    /// It passes only because of them.
    pub waived: bool,
}

impl Analysis {
    /// The branches that have runs of their own, the default branch first and then the newest release.
    pub fn branches(&self) -> Vec<&str> {
        let mut names: Vec<&str> = self
            .groups
            .all
            .iter()
            .filter(|group| group.role == Role::Branch)
            .filter_map(|group| group.branch.as_deref())
            .collect();
        names.sort_by_key(|name| (std::cmp::Reverse(release_order(name)), *name));
        names.dedup();
        names
    }

    /// The history is of one project and ends at `at`. It holds the other branches too, to compare with.
    pub fn health(&self, branch: &str, at: Time, policy: &Policy) -> Health {
        let (listed, missing) = self.gated_jobs(branch, policy);
        let repositories = listed.iter().map(|job| job.group.scope()).collect::<HashSet<_>>().len();
        let gate =
            Gate { at, policy, names_repository: repositories > 1, suspects: self.histories_that_may_be_broken() };
        let mut jobs: Vec<_> = listed.iter().map(|job| self.job_health(job, &gate)).collect();
        jobs.extend(missing.iter().map(|job| JobHealth::missing(job)));
        jobs.sort_by(|a, b| (a.verdict, &a.job, &a.leg).cmp(&(b.verdict, &b.job, &b.leg)));

        let verdict = jobs.first().map_or(BranchVerdict::Unknown, |worst| worst.verdict);
        let mut reasons: Vec<String> =
            jobs.iter().flat_map(|job| job.reasons.iter().map(|reason| job.sentence(reason))).collect();
        if jobs.is_empty() {
            let known = self.branches();
            let hint =
                if known.is_empty() { String::new() } else { format!(" There are runs of {}.", text::list(known)) };
            reasons.push(match self.groups.all.iter().any(|group| group.is_of_branch(branch)) {
                true => format!("None of the jobs of {branch} holds the gate."),
                false => format!("{branch} has no runs of its own in this window.{hint}"),
            });
        }
        if repositories > 1 {
            reasons.push(format!("{repositories} repositories have this branch, and the worst of them stands: ask for one with --repository."));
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
            last_green_commit: last_green_commit(&listed).filter(|_| missing.is_empty()),
            against: against.map(Into::into),
            regressions,
            jobs,
            waivers: Vec::new(),
            waived: false,
        }
    }

    fn previous_release(&self, branch: &str) -> Option<&str> {
        let is_earlier = |other: &&str| release_order(other).is_some() && release_order(other) < release_order(branch);
        self.branches().into_iter().find(is_earlier)
    }

    /// The tests that fail more on the branch, and still do, for another reason than its regions.
    fn regressions(&self, branch: &str, against: &str) -> Vec<TestDifference> {
        let record = |id| self.history_of(self.history.find_test(id)?);
        let is_live = |id| record(id).is_some_and(|record| self.status(record) != Status::Healthy);
        let mut tests = self.compare_groups(branch, against, |group| group.is_blocking).tests;
        tests.retain(|test| test.gap() > 0.0 && !test.region_mix && is_live(test.id));
        tests
    }
}

/// A chore need not have run on it, and must not have failed.
fn last_green_commit(jobs: &[GatedJob<'_>]) -> Option<String> {
    let (mut passed, mut failed) = (HashMap::<&str, (HashSet<usize>, Time)>::default(), HashSet::default());
    for job in jobs {
        let mut seen = HashSet::default();
        for (commit, stored) in job.runs.iter().filter_map(|stored| Some((stored.run.commit.as_deref()?, stored))) {
            let has_ran = || stored.outcomes.iter().any(|outcome| *outcome != Outcome::Skipped);
            let is_believed = match stored.run.reports {
                Reports::Whole => has_ran(),
                Reports::FailuresOnly | Reports::Lost => true,
                Reports::Partial => false,
                Reports::None => job.runs.iter().all(|stored| stored.run.reports == Reports::None),
            };
            if job.is_chore {
                failed.extend((seen.insert(commit) && stored.run.outcome == RunOutcome::Failed).then_some(commit));
            } else if is_believed && stored.run.outcome == RunOutcome::Passed {
                let (jobs, first_seen) =
                    passed.entry(commit).or_insert_with(|| (Default::default(), stored.run.started));
                jobs.insert(job.index);
                *first_seen = stored.run.started.min(*first_seen);
            }
        }
    }
    let required = jobs.iter().filter(|job| !job.is_chore).count();
    let green = passed.into_iter().filter(|(commit, (jobs, _))| jobs.len() == required && !failed.contains(commit));
    green.max_by_key(|(_, (_, seen))| *seen).map(|(commit, _)| commit.into())
}

impl Health {
    /// The gate in words, where the verdict alone would mislead about it.
    pub fn caveat(&self) -> Option<&'static str> {
        match (self.waived, self.passes) {
            (true, _) => Some("waived"),
            (false, false) if self.verdict >= BranchVerdict::Flaky => Some("gate closed"),
            _ => None,
        }
    }

    /// The first reason of each of the worst `jobs`, and the reasons that are of no job.
    pub fn main_reasons(&self, jobs: usize) -> Vec<&String> {
        let is_of = |job: &JobHealth, reason: &str| job.reasons.iter().position(|own| job.sentence(own) == reason);
        let is_main = |reason: &&String| {
            let found = self.jobs.iter().enumerate().find_map(|(rank, job)| Some((rank, is_of(job, reason)?)));
            found.is_none_or(|(rank, nth)| rank < jobs && nth == 0)
        };
        self.reasons.iter().filter(is_main).collect()
    }

    /// Something outside the history shows that newer runs may be missing from it.
    pub fn mark_stale(&mut self, reason: String) {
        if self.verdict != BranchVerdict::Broken {
            (self.verdict, self.green_chance) = (BranchVerdict::Stale, None);
        }
        (self.passes, self.waived) = (false, false);
        self.reasons.insert(0, reason);
    }
}

/// The default branch is ahead of every release, and releases go by the numbers in their names.
pub(crate) fn release_order(branch: &str) -> Option<Vec<u64>> {
    let numbers = branch.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok());
    match branch {
        "main" | "master" | "trunk" => Some(vec![u64::MAX]),
        _ if branch.contains("release") || branch.contains('.') => {
            Some(numbers.collect()).filter(|all: &Vec<u64>| !all.is_empty())
        }
        _ => None,
    }
}

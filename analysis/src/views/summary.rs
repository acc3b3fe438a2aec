use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
};

use chrono::NaiveDate;
use model::{History, Id, RunOutcome, Time};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Analysis, health::release_order, judge::Role};

/// The values that the filters can take.
#[derive(Clone, Debug, Default, PartialEq, Serialize, ToSchema)]
pub struct Facets {
    pub projects: Vec<String>,
    pub repositories: Vec<String>,
    pub branches: Vec<String>,
    pub jobs: Vec<String>,
    pub regions: Vec<String>,
    pub dimensions: BTreeMap<String, Vec<String>>,
}

/// The runs that an answer rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Scope {
    pub runs: usize,
    #[schema(value_type = String, format = DateTime)]
    pub first: Time,
    #[schema(value_type = String, format = DateTime)]
    pub last: Time,
}

/// The finished runs of one day, in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
pub struct Day {
    #[schema(value_type = String, format = Date)]
    pub date: NaiveDate,
    pub passed: usize,
    pub failed: usize,
}

impl Analysis {
    /// None where there are no runs.
    pub fn scope_of_runs(&self) -> Option<Scope> {
        let runs = &self.history.runs;
        Some(Scope { runs: runs.len(), first: runs.first()?.run.started, last: runs.last()?.run.started })
    }

    pub fn facets(&self) -> Facets {
        let runs = || self.history.runs.iter().map(|stored| &stored.run);
        let own_regions = self.history.runs.iter().flat_map(|stored| &stored.details).map(|(_, detail)| &detail.region);
        let mut dimensions: BTreeMap<&String, Vec<&String>> = BTreeMap::new();
        for (name, found) in runs().flat_map(|run| &run.dimensions) {
            dimensions.entry(name).or_default().push(&found.value);
        }
        Facets {
            projects: distinct(runs().map(|run| &run.key.project)),
            repositories: distinct(runs().filter_map(|run| run.repository.as_ref())),
            branches: distinct(runs().filter_map(|run| run.branch.as_ref())),
            jobs: distinct(runs().map(|run| &run.key.job)),
            regions: distinct(runs().map(|run| &run.region).chain(own_regions).flatten().map(|found| &found.value)),
            dimensions: dimensions.into_iter().map(|(name, values)| (name.clone(), distinct(values))).collect(),
        }
    }

    /// Every day from the first run to the last. Pull requests count only where no branch has runs of its own.
    pub fn days(&self) -> Vec<Day> {
        let mut days: Vec<Day> = self.dates().map(|date| Day { date, passed: 0, failed: 0 }).collect();
        let is_in_trend = self.is_in_trend();
        for (at, stored) in self.history.runs.iter().enumerate() {
            let Some(day) = self.day_of(at).filter(|_| is_in_trend(at)).and_then(|day| days.get_mut(day)) else {
                continue;
            };
            day.passed += usize::from(stored.run.outcome == RunOutcome::Passed);
            day.failed += usize::from(stored.run.outcome == RunOutcome::Failed);
        }
        days
    }

    /// Tells by its index whether a run counts in [`Self::days`].
    pub(super) fn is_in_trend(&self) -> impl Fn(usize) -> bool {
        let only_branches = self.groups.all.iter().any(|group| group.role == Role::Branch);
        move |at| {
            let speaks =
                if only_branches { self.groups.role_of_run(at) == Role::Branch } else { self.groups.is_heard(at) };
            speaks && !self.history.runs[at].run.secondary
        }
    }

    /// Each project's branches that have runs of their own, in the order of [`branches_of`].
    pub fn branches_by_project(&self) -> Vec<(String, String)> {
        branches_of(&self.history)
    }

    pub(super) fn dates(&self) -> impl Iterator<Item = NaiveDate> {
        let ends = self.history.runs.first().zip(self.history.runs.last());
        ends.into_iter().flat_map(|(first, last)| {
            first.run.started.date_naive().iter_days().take_while(|date| *date <= last.run.started.date_naive())
        })
    }

    /// The run's place among [`Self::dates`].
    pub(super) fn day_of(&self, run: usize) -> Option<usize> {
        let [first, own] = [0, run].map(|at| self.history.runs[at].run.started.date_naive());
        (own - first).num_days().try_into().ok()
    }
}

/// Each branch that has runs of its own, with its project: the default branch, then those with a job whose newest run
/// is red, and then the rest. Among equals the newest release is first.
pub fn branches_of(history: &History) -> Vec<(String, String)> {
    let mut newest: BTreeMap<_, HashMap<_, RunOutcome>> = BTreeMap::new();
    for run in history.runs.iter().map(|stored| &stored.run).filter(|run| run.speaks_for_branch()) {
        let Some(branch) = &run.branch else { continue };
        let jobs = newest.entry((branch, &run.key.project)).or_default();
        if matches!(run.outcome, RunOutcome::Passed | RunOutcome::Failed) {
            jobs.insert((&run.key.job, run.leg()), run.outcome);
        }
    }
    let mut branches = Vec::from_iter(newest);
    branches.sort_by_cached_key(|((branch, _), jobs)| {
        let (order, is_red) = (release_order(branch), jobs.values().any(|outcome| *outcome == RunOutcome::Failed));
        Reverse((order == release_order("main"), is_red, order))
    });
    branches.into_iter().map(|((branch, project), _)| (project.clone(), branch.clone())).collect()
}

/// When each test first failed, and each cluster [within](Id::within) each project was first seen.
pub fn first_failures(history: &History) -> HashMap<Id, Time> {
    let mut first = HashMap::new();
    for stored in history.runs.iter().rev() {
        let (of_tests, project) = (stored.test_failures(), Some(&*stored.run.key.project));
        let (tests, failures): (Vec<_>, Vec<_>) = of_tests.map(|(own, why)| (history.test(own.test()).id, why)).unzip();
        let clusters = failures.into_iter().chain(&stored.failures).map(|why| why.cluster_id().within(project));
        first.extend(tests.into_iter().chain(clusters).map(|id| (id, stored.run.started)));
    }
    first
}

fn distinct<'a>(values: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    values.into_iter().collect::<BTreeSet<_>>().into_iter().cloned().collect()
}

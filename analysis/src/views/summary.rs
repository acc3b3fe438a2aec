use std::collections::{BTreeMap, BTreeSet};

use chrono::NaiveDate;
use model::RunOutcome;
use serde::Serialize;
use utoipa::ToSchema;

use crate::{Analysis, judge::Role};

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

/// The finished runs of one day, in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
pub struct Day {
    #[schema(value_type = String, format = Date)]
    pub date: NaiveDate,
    pub passed: usize,
    pub failed: usize,
}

impl Analysis {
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

    /// Each project's branches that have runs of their own, in the order of [`Self::branches`].
    pub fn branches_by_project(&self) -> Vec<(String, String)> {
        let groups = self.groups.all.iter().filter(|group| group.role == Role::Branch);
        let pairs: BTreeSet<_> = groups.filter_map(|group| Some((&group.project, group.branch.as_ref()?))).collect();
        let (mut pairs, order): (Vec<_>, _) = (pairs.into_iter().collect(), self.branches());
        pairs.sort_by_cached_key(|(project, branch)| (order.iter().position(|name| name == branch), *project));
        pairs.into_iter().map(|(project, branch)| (project.clone(), branch.clone())).collect()
    }

    /// Every day from the first run to the last. Pull requests count only where no branch has runs of its own.
    pub fn days(&self) -> Vec<Day> {
        let mut days: Vec<Day> = self.dates().map(|date| Day { date, passed: 0, failed: 0 }).collect();
        let only_branches = self.groups.all.iter().any(|group| group.role == Role::Branch);
        for (at, stored) in self.history.runs.iter().enumerate() {
            let speaks =
                if only_branches { self.groups.role_of_run(at) == Role::Branch } else { self.groups.is_heard(at) };
            let counts = speaks && !stored.run.secondary;
            let Some(day) = self.day_of(at).filter(|_| counts).and_then(|day| days.get_mut(day)) else { continue };
            day.passed += usize::from(stored.run.outcome == RunOutcome::Passed);
            day.failed += usize::from(stored.run.outcome == RunOutcome::Failed);
        }
        days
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

fn distinct<'a>(values: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    values.into_iter().collect::<BTreeSet<_>>().into_iter().cloned().collect()
}

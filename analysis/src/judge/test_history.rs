use chrono::TimeDelta;
use model::{History, RunOutcome, StoredRun, TestIndex};
use serde::{Deserialize, Serialize};

use super::{Analysis, FailureKind, MIN_RUNS, Observation, Role, RunGroup, RunGroups, Series, silence::got_through};
use crate::stats::{MIN_SEGMENT, Rate};

/// A group that has not run a test for this long, while others have, no longer speaks for it.
const RETIRED_AFTER: TimeDelta = TimeDelta::days(7);

/// Ordered from the worst to the best.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, utoipa::ToSchema, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    /// It now fails every time, in at least one job.
    Broken,
    Flaky,
    /// Too few runs, or it has only just begun to fail.
    Unknown,
    Healthy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Subject {
    Test(TestIndex),
    Job(usize),
}

/// All that one test or job did, group by group.
#[derive(Clone, Debug)]
pub(crate) struct TestHistory {
    pub(crate) subject: Subject,
    /// In the order of their groups.
    pub(crate) series: Vec<Series>,
}

impl TestHistory {
    /// `set_aside` says of a run why a failure in it is not the subject's own, if it is not.
    pub(crate) fn judge(
        subject: Subject,
        mut series: Vec<Series>,
        history: &History,
        groups: &RunGroups,
        set_aside: impl Fn(usize) -> Option<FailureKind>,
    ) -> Self {
        series.retain(|series| groups.all[series.group].is_heard);
        for series in &mut series {
            let group = &groups.all[series.group];
            series.judge(group.role, history, &set_aside);
            series.is_still_run = is_still_run(series, group, history);
        }
        Self { subject, series }
    }

    /// See [`Series::since`].
    pub(super) fn since(&self, first: usize, groups: &RunGroups) -> Self {
        let mut series: Vec<_> = self.series.iter().filter_map(|series| series.since(first, &groups.of_run)).collect();
        series.sort_unstable_by_key(|series| series.group);
        let subject = match (self.subject, series.first()) {
            (Subject::Job(_), Some(own)) => Subject::Job(groups.all[own.group].job_index),
            (subject, _) => subject,
        };
        Self { subject, series }
    }

    pub(crate) fn is_still_run(&self) -> bool {
        self.series.iter().any(|series| series.is_still_run)
    }

    /// The one that holds the run of this index.
    pub(crate) fn series_of(&self, run: usize, groups: &RunGroups) -> Option<&Series> {
        self.series.binary_search_by_key(&groups.of_run[run], |series| series.group).ok().map(|at| &self.series[at])
    }

    pub(crate) fn test(&self) -> Option<TestIndex> {
        match self.subject {
            Subject::Test(test) => Some(test),
            Subject::Job(_) => None,
        }
    }

    pub(crate) fn observations(&self) -> impl Iterator<Item = &Observation> + Clone {
        self.series.iter().flat_map(|series| &series.observations)
    }

    /// Of all groups together, oldest first.
    pub(crate) fn timeline(&self) -> Vec<&Observation> {
        let mut timeline: Vec<_> = self.observations().collect();
        timeline.sort_by_key(|observation| observation.run);
        timeline
    }

    pub(crate) fn count(&self, kind: FailureKind) -> usize {
        self.observations().filter(|observation| observation.kind == Some(kind)).count()
    }
}

fn is_still_run(series: &Series, group: &RunGroup, history: &History) -> bool {
    let Some(last) = series.observations.last().filter(|_| !group.role.is_on_trial()) else { return false };
    let later = group.runs.iter().rev().take_while(|run| **run > last.run).map(|run| &history.runs[*run]);
    let size = last.position.map(|_| history.runs[last.run].outcomes.len());
    let is_whole =
        |stored: &StoredRun| size.map_or(stored.run.outcome == RunOutcome::Passed, |size| got_through(stored, size));
    let is_gone = later.filter(|stored| is_whole(stored)).nth(MIN_SEGMENT - 1).is_some();
    !is_gone && group.newest_alike - history.runs[last.run].run.started <= RETIRED_AFTER * 2
}

/// The flake rate of some observations.
pub(crate) fn flake_rate<'a>(observations: impl IntoIterator<Item = &'a Observation>) -> Rate {
    observations.into_iter().filter(|observation| observation.is_judged()).map(Observation::is_flake).collect()
}

impl Analysis {
    /// The series that the history's rate is made from. Pull requests lose the flakes that nothing proves, which
    /// makes their rate too low, so they are used only where the branches have too little to say.
    pub(crate) fn rated<'a>(&self, record: &'a TestHistory) -> Vec<&'a Series> {
        let (branches, others): (Vec<_>, Vec<_>) =
            record.series.iter().partition(|s| self.group(s).role == Role::Branch);
        let [on_branches, on_others] =
            [&branches, &others].map(|all| flake_rate(all.iter().flat_map(|s| &s.observations)));
        let suffice = on_branches.total >= MIN_RUNS && (on_branches.count > 0 || on_others.count == 0);
        if suffice { branches } else { [branches, others].concat() }
    }

    /// Over the whole window.
    pub(crate) fn flakes(&self, record: &TestHistory) -> Rate {
        flake_rate(self.rated(record).into_iter().flat_map(|series| &series.observations))
    }

    /// The series of the groups that still run it.
    pub(crate) fn live<'a>(&'a self, record: &'a TestHistory) -> impl Iterator<Item = &'a Series> {
        let last_run = |series: &Series| series.observations.last().map(|observation| self.run(observation).started);
        let newest = record.series.iter().filter_map(last_run).max();
        record
            .series
            .iter()
            .filter(move |series| newest.zip(last_run(series)).is_some_and(|(a, b)| a - b <= RETIRED_AFTER))
    }

    pub(crate) fn status(&self, record: &TestHistory) -> Status {
        let broken: Vec<_> = self.live(record).filter(|series| series.breakage().is_some()).collect();
        if !broken.is_empty() {
            // One that was removed or skipped while broken was never seen to recover.
            return if broken.iter().any(|series| series.is_still_run) { Status::Broken } else { Status::Unknown };
        }
        // Pull requests have no change points, so their flakes count only since the branches last changed.
        let changes = record.series.iter().filter(|series| series.present_from > 0);
        let settled = changes.filter_map(|series| Some(series.present().first()?.run)).max().unwrap_or(0);
        let is_flaky = |series: &Series| match self.group(series).role {
            Role::Unmerged | Role::UnmergedExperiment => {
                series.observations.iter().any(|o| o.is_flake() && o.run >= settled)
            }
            Role::Branch | Role::Experiment | Role::Trial | Role::Incident => series.is_flaky(&self.history),
        };
        let in_doubt = |series: &Series| {
            // Until it has passed again, it may have a fault of its own behind what it failed with.
            series.observations.last().is_some_and(Observation::is_set_aside)
                || series.present().iter().any(|o| o.is_flake() || o.kind == Some(FailureKind::Undecided))
        };
        if self.live(record).any(is_flaky) {
            Status::Flaky
        } else if self.flakes(record).total < MIN_RUNS
            || self.live(record).any(|s| !self.group(s).role.is_unmerged() && in_doubt(s))
        {
            Status::Unknown
        } else {
            Status::Healthy
        }
    }
}

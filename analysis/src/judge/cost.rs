use foldhash::HashSet;
use model::RunOutcome;
use serde::Serialize;

use super::{Analysis, FailureKind, Observation};

/// What something costs in a week. A run that several tests failed is shared among them, and a failure that left
/// its job green costs nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, utoipa::ToSchema)]
pub struct Cost {
    pub failed_runs_per_week: f64,
    /// Pull requests that were red through no fault of their own.
    pub blocked_prs_per_week: f64,
    /// Unknown where the runs have no durations.
    pub ci_hours_per_week: Option<f64>,
}

impl Cost {
    /// For ranking. A blocked pull request also costs a person's time, and an hour of CI a fraction of a run.
    pub fn weight(&self) -> f64 {
        self.failed_runs_per_week + self.blocked_prs_per_week + self.ci_hours_per_week.unwrap_or(0.0) / 10.0
    }
}

impl Analysis {
    /// A pull request's own failures are left out: catching those is what the tests are for.
    pub(crate) fn cost<'a>(&self, observations: impl IntoIterator<Item = &'a Observation>) -> Cost {
        let costly = observations.into_iter().filter(|o| o.failed() && o.kind != Some(FailureKind::PullRequest));
        self.cost_of_shares(costly.map(|observation| (observation.run, observation.position.is_some())))
    }

    /// Each item is a run's index, and whether one of its tests is meant rather than the whole job.
    pub(crate) fn cost_of_shares(&self, failures: impl Iterator<Item = (usize, bool)>) -> Cost {
        let (mut runs, mut hours, mut pulls) = (0.0, None, HashSet::default());
        for (index, is_test) in failures {
            let stored = &self.history.runs[index];
            if stored.run.outcome != RunOutcome::Failed {
                continue;
            }

            let share = if is_test { 1.0 / self.failed_tests[index].max(1) as f64 } else { 1.0 };
            runs += share;
            if let Some(seconds) = stored.run.duration_s {
                *hours.get_or_insert(0.0) += share * seconds / 3600.0;
            }
            pulls.extend(stored.run.pull.as_ref().map(|pull| pull.number));
        }
        let weeks = self.weeks();
        Cost {
            failed_runs_per_week: runs / weeks,
            blocked_prs_per_week: pulls.len() as f64 / weeks,
            ci_hours_per_week: hours.or((runs == 0.0).then_some(0.0)).map(|hours| hours / weeks),
        }
    }

    /// At least one, so that a day's data is not multiplied up.
    pub(crate) fn weeks(&self) -> f64 {
        let ends = self.history.runs.first().zip(self.history.runs.last());
        ends.map_or(0.0, |(first, last)| (last.run.started - first.run.started).as_seconds_f64() / 604_800.0).max(1.0)
    }
}

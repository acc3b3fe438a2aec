use foldhash::HashSet;
use model::{RunOutcome, text};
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

/// What failed in the run of this index.
pub(crate) enum Share {
    Job(usize),
    Test(usize),
}

impl Cost {
    /// "2.5 red runs and 12 CI hours a week". None where it is next to nothing.
    pub fn in_words(&self) -> Option<String> {
        let amounts = [
            (self.failed_runs_per_week, "red runs"),
            (self.blocked_prs_per_week, "blocked pull requests"),
            (self.ci_hours_per_week.unwrap_or(0.0), "CI hours"),
        ];
        let felt = amounts.into_iter().filter(|(amount, _)| *amount >= 0.05);
        let list = text::list(felt.map(|(amount, what)| format!("{amount:.0$} {what}", usize::from(amount < 9.95))));
        (!list.is_empty()).then(|| list + " a week")
    }

    /// For ranking. A blocked pull request also costs a person's time, and an hour of CI a fraction of a run.
    pub(crate) fn weight(&self) -> f64 {
        self.failed_runs_per_week + self.blocked_prs_per_week + self.ci_hours_per_week.unwrap_or(0.0) / 10.0
    }
}

impl Analysis {
    /// A pull request's own failures are left out: catching those is what the tests are for.
    pub(crate) fn cost<'a>(&self, observations: impl IntoIterator<Item = &'a Observation>) -> Cost {
        let costly = observations.into_iter().filter(|o| o.failed() && o.kind != Some(FailureKind::PullRequest));
        self.cost_of_shares(costly.map(|o| o.position.map_or(Share::Job(o.run), |_| Share::Test(o.run))))
    }

    pub(crate) fn cost_of_shares(&self, failures: impl Iterator<Item = Share>) -> Cost {
        let (mut runs, mut hours, mut pulls) = (0.0, None, HashSet::default());
        for failure in failures {
            let (index, share) = match failure {
                Share::Job(run) => (run, 1.0),
                Share::Test(run) => (run, 1.0 / self.blames[run].count.max(1) as f64),
            };
            let stored = &self.history.runs[index];
            if stored.run.outcome != RunOutcome::Failed {
                continue;
            }
            runs += share;
            if let Some(seconds) = stored.run.duration_s {
                *hours.get_or_insert(0.0) += share * seconds / 3600.0;
            }
            pulls.extend(stored.run.pull.as_ref().map(|pull| (stored.run.scope(), pull.number)));
        }
        let weeks = self.weeks();
        Cost {
            failed_runs_per_week: runs / weeks,
            blocked_prs_per_week: pulls.len() as f64 / weeks,
            ci_hours_per_week: hours.or((runs == 0.0).then_some(0.0)).map(|hours| hours / weeks),
        }
    }

    /// At least one, so that a day's data is not multiplied up. A later experiment does not thin the others out.
    fn weeks(&self) -> f64 {
        let heard = self.history.runs.iter().enumerate().filter(|(at, _)| self.lanes.is_heard(*at));
        let mut runs = heard.map(|(_, stored)| stored);
        let ends = runs.next().zip(runs.next_back());
        ends.map_or(0.0, |(first, last)| (last.run.started - first.run.started).as_seconds_f64() / 604_800.0).max(1.0)
    }
}

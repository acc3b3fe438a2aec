use foldhash::HashSet;
use model::{RunOutcome, TestIndex, text};
use serde::{Deserialize, Serialize};

use super::{Analysis, FailureKind, MIN_RUNS, Observation};

/// What something costs in a week, at its present rate. A run that was red for several reasons is shared among them. A
/// failure costs nothing where it has ended, left its job green, or is in a job that blocks nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Cost {
    pub failed_runs_per_week: f64,
    /// Pull requests that were red through no fault of their own.
    pub blocked_prs_per_week: f64,
    /// Unknown where the runs have no durations.
    pub ci_hours_per_week: Option<f64>,
}

/// A failure in the run of an index, and how much of that run is put down to it.
#[derive(Clone, Copy)]
pub(crate) struct Share {
    pub(crate) run: usize,
    /// None for a failure of the job.
    pub(crate) test: Option<TestIndex>,
    pub(crate) part: f64,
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

impl std::ops::Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            failed_runs_per_week: self.failed_runs_per_week + other.failed_runs_per_week,
            blocked_prs_per_week: self.blocked_prs_per_week + other.blocked_prs_per_week,
            ci_hours_per_week: [self, other].iter().filter_map(|cost| cost.ci_hours_per_week).reduce(|a, b| a + b),
        }
    }
}

impl Analysis {
    /// A pull request's own failures are left out: catching those is what the tests are for.
    pub(crate) fn cost<'a>(&self, observations: impl IntoIterator<Item = &'a Observation>) -> Cost {
        let costly = observations.into_iter().filter(|o| o.failed() && o.kind != Some(FailureKind::PullRequest));
        self.cost_of_shares(costly.map(|o| self.equal_share(o.run, self.result(o).map(|result| result.test()))))
    }

    /// Where each test that failed in the run takes as much of it as the others.
    pub(crate) fn equal_share(&self, run: usize, test: Option<TestIndex>) -> Share {
        Share { run, test, part: 1.0 / test.map_or(1, |_| self.blames[run].count.max(1)) as f64 }
    }

    pub(crate) fn cost_of_shares(&self, shares: impl IntoIterator<Item = Share>) -> Cost {
        let (mut cost, mut pulls) = (Cost::default(), HashSet::default());
        for Share { run: index, test, part } in shares {
            let run = &self.history.runs[index].run;
            let is_red = run.outcome == RunOutcome::Failed;
            let Some(weekly) = self.judging().weekly(index + self.hidden_runs(), test).filter(|_| is_red) else {
                continue;
            };
            cost.failed_runs_per_week += part * weekly;
            if let Some(seconds) = run.duration_s {
                *cost.ci_hours_per_week.get_or_insert(0.0) += part * weekly * seconds / 3600.0;
            }
            if run.pull.as_ref().is_some_and(|pull| pulls.insert((run.scope(), pull.number))) {
                cost.blocked_prs_per_week += weekly;
            }
        }
        Cost { ci_hours_per_week: cost.ci_hours_per_week.or((cost.failed_runs_per_week == 0.0).then_some(0.0)), ..cost }
    }

    /// How many runs a week fail as the one of this index did, for each time that it has happened. None where it is
    /// no part of the present.
    pub(crate) fn weekly(&self, run: usize, test: Option<TestIndex>) -> Option<f64> {
        let record = test.filter(|_| !self.outages[run]).map_or(self.job_history(run), |test| self.history_of(test))?;
        let series = record.series_of(run, &self.groups).filter(|series| series.is_still_run)?;
        let (group, first, is_broken) =
            (self.group(series), series.present().first()?.run, series.breakage().is_some());
        let recent = &group.runs[group.runs.len() - group.recent_runs..];
        let present = &recent[recent.partition_point(|own| *own < first)..];
        let was_fixed = !is_broken && series.at(run)?.kind == Some(FailureKind::Breakage);
        // A flake in the first runs after a change is not yet a rate.
        let runs = if is_broken { present.len() } else { present.len().max(MIN_RUNS.min(recent.len())) };
        (group.is_blocking && !was_fixed && run >= *present.first()?).then(|| group.runs_per_week / runs as f64)
    }
}

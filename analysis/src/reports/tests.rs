use std::io::{self, BufWriter, Write};

use model::{Category, Id, Outcome, TestIndex, Time};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Analysis, Cost, FailureKind, Rate, Status,
    judge::{MIN_RUNS, Observation, TestHistory, flake_rate},
    stats::design_effect,
};

/// Flakes among the runs that say something about flakiness, with a 95% interval that allows for bursts. Null where
/// there are none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FlakeRate {
    pub flakes: usize,
    /// Leaves out breakages, outages, secondary failures and the failures of pull requests.
    pub judged_runs: usize,
    pub flake_rate: Option<f64>,
    pub flake_low: Option<f64>,
    pub flake_high: Option<f64>,
}

impl FlakeRate {
    pub fn rate(&self) -> Rate {
        Rate::new(self.flakes, self.judged_runs)
    }

    /// Of runs in the order of time.
    pub(super) fn of_series(flaked: &[bool]) -> Self {
        Self::with(flaked.iter().copied().collect(), design_effect(flaked))
    }

    fn with(rate: Rate, design_effect: f64) -> Self {
        let (flake_low, flake_high) = rate.interval_with(design_effect).unzip();
        Self { flakes: rate.count, judged_runs: rate.total, flake_rate: rate.value(), flake_low, flake_high }
    }
}

impl From<Rate> for FlakeRate {
    fn from(rate: Rate) -> Self {
        Self::with(rate, design_effect(&[]))
    }
}

/// Which way the failures went within the window.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Trend {
    #[default]
    Steady,
    Rising,
    Falling,
    /// It was broken or flaky, and has stopped failing.
    Fixed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TestRow {
    pub id: Id,
    pub project: String,
    /// That of the newest run that ran it.
    pub repository: Option<String>,
    pub name: String,
    /// The browser or the framework that runs it, where the report names one.
    pub variant: Option<String>,
    /// The ids that it had before its identity was read better. They still lead to it.
    #[serde(skip)]
    pub former_ids: Vec<Id>,
    pub classname: String,
    pub suite: String,
    pub status: Status,
    /// Counts of stored results. A pass after a failed attempt is in `passed` and in `retried`.
    pub passed: usize,
    pub failed: usize,
    pub skipped: usize,
    pub retried: usize,
    /// Runs that name only their failures, and do not name it. The rates count them as passes.
    pub silent_passes: usize,
    #[serde(flatten)]
    pub flakiness: FlakeRate,
    /// Failures of every kind, among the results that were not skipped and are not of experiments.
    pub failure_rate: Option<f64>,
    /// The failures that are not flakes, by what they are.
    pub breakage_failures: usize,
    pub outage_failures: usize,
    /// Its secondary failures.
    pub echo_failures: usize,
    pub pr_failures: usize,
    pub trend: Trend,
    /// Its most frequent cause of failure.
    pub category: Option<Category>,
    #[serde(flatten)]
    pub cost: Cost,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub last_run: Option<Time>,
    /// What `failure_rate` is made from.
    pub failures: Rate,
}

impl TestRow {
    /// The largest answer that there is. Written here, it is compiled with the optimiser, which the binary's own crate
    /// mostly does without.
    pub fn write_json(rows: &[Self], out: &mut dyn Write) -> io::Result<()> {
        let mut out = BufWriter::with_capacity(1 << 16, out);
        serde_json::to_writer(&mut out, rows)?;
        writeln!(out).and_then(|()| out.flush())
    }

    /// Its name, with its variant where it has one.
    pub fn title(&self) -> String {
        self.variant.as_ref().map_or_else(|| self.name.clone(), |variant| format!("{} ({variant})", self.name))
    }
}

impl Analysis {
    /// Broken tests, then flaky ones, each by what they cost; then the rest.
    pub fn tests(&self) -> Vec<TestRow> {
        let present = self.tallies().par_iter().enumerate().filter(|(_, tally)| tally.is_heard());
        let mut rows: Vec<_> = present.map(|(test, _)| self.test_row(test as TestIndex)).collect();
        rows.par_sort_by(|a, b| {
            let heavier = |of: fn(&TestRow) -> f64| of(b).total_cmp(&of(a));
            // A test with nothing against it is last, however little is known of it.
            let rank = |row: &TestRow| (row.failed + row.retried == 0, row.status);
            (rank(a).cmp(&rank(b)))
                .then_with(|| heavier(|row| row.cost.weight()))
                .then_with(|| heavier(|row| row.failure_rate.unwrap_or(0.0)))
                .then_with(|| heavier(|row| row.flakiness.flake_low.unwrap_or(0.0)))
                .then_with(|| (&a.name, a.id).cmp(&(&b.name, b.id)))
        });
        rows
    }

    pub(crate) fn test_row(&self, index: TestIndex) -> TestRow {
        let (stored, tally, record) =
            (self.history.test(index), &self.tallies()[index as usize], self.history_of(index));
        let (failed, retried) = (tally.count(Outcome::Failed), tally.count(Outcome::Retried));
        let passed = tally.count(Outcome::Passed) + retried;
        let count = |kind| record.map_or(0, |record| record.count(kind));
        let (judging, judged) = (self.judging(), self.judging().history_of(index));
        let unblemished =
            || if judging.clean_runs(index).total >= MIN_RUNS { Status::Healthy } else { Status::Unknown };
        let status = judged.map_or_else(unblemished, |record| judging.status(record));
        let heard = [Outcome::Passed, Outcome::Retried, Outcome::Failed].map(|outcome| tally.heard(outcome));
        let silent_passes =
            record.map_or(tally.silent_passes(), |record| record.observations().filter(|o| o.is_silent).count());
        let failures = Rate::new(tally.heard(Outcome::Failed), heard.iter().sum::<usize>() + silent_passes);
        let newest = tally.newest_run().map(|run| &self.history.runs[run].run);
        TestRow {
            id: stored.id,
            project: stored.project.to_string(),
            repository: newest.and_then(|run| run.repository.clone()),
            name: stored.test.name().into(),
            variant: stored.test.variant().map(Into::into),
            former_ids: stored.former.iter().map(|former| former.id).collect(),
            classname: stored.test.classname().into(),
            suite: stored.test.suite().into(),
            status,
            passed,
            failed,
            skipped: tally.count(Outcome::Skipped),
            retried,
            silent_passes,
            flakiness: record.map_or_else(|| self.clean_runs(index).into(), |record| self.flakiness(record)),
            failure_rate: failures.value(),
            failures,
            breakage_failures: count(FailureKind::Breakage),
            outage_failures: count(FailureKind::Outage),
            echo_failures: count(FailureKind::Secondary),
            pr_failures: count(FailureKind::PullRequest),
            trend: judged.map_or(Trend::Steady, |record| trend(record, status)),
            category: record.and_then(|record| self.main_category(record)),
            cost: judging.cost(judged.into_iter().flat_map(TestHistory::observations).filter(|o| !o.is_set_aside())),
            last_run: newest.map(|run| run.started),
        }
    }

    /// For a test that never failed, by the same choice of runs as [`Self::rated`].
    fn clean_runs(&self, index: TestIndex) -> Rate {
        let (on_branches, elsewhere) = self.tallies()[index as usize].runs();
        Rate::new(0, on_branches + if on_branches >= MIN_RUNS { 0 } else { elsewhere })
    }

    fn flakiness(&self, record: &TestHistory) -> FlakeRate {
        let judged = self.rated(record).into_iter().flat_map(|series| &series.observations).filter(|o| o.is_judged());
        let mut runs: Vec<(usize, bool)> =
            judged.map(|observation| (observation.run, observation.is_flake())).collect();
        runs.sort();
        FlakeRate::of_series(&runs.into_iter().map(|(_, flaked)| flaked).collect::<Vec<_>>())
    }

    fn main_category(&self, record: &TestHistory) -> Option<Category> {
        let own = record.observations().filter(|o| {
            !matches!(o.kind, None | Some(FailureKind::Outage | FailureKind::Secondary | FailureKind::PullRequest))
        });
        crate::most_common(own.filter_map(|observation| Some(self.failure(observation)?.category())))
    }
}

fn trend(record: &TestHistory, status: Status) -> Trend {
    let troubled = |observations: &[Observation]| -> f64 {
        let broken = observations.iter().any(|o| o.kind == Some(FailureKind::Breakage));
        if broken { 1.0 } else { flake_rate(observations).or_zero() }
    };
    let moves = record.series.iter().filter_map(|series| match &series.segments[..] {
        [.., before, now] => Some(troubled(series.during(now)) - troubled(series.during(before))),
        _ => None,
    });
    match moves.max_by(f64::total_cmp) {
        Some(change) if change > 0.0 => Trend::Rising,
        Some(change) if change < 0.0 && status == Status::Healthy => Trend::Fixed,
        Some(change) if change < 0.0 => Trend::Falling,
        _ => Trend::Steady,
    }
}

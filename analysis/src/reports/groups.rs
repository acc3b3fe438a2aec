//! Rates for each suite, region, job, branch or any other dimension.
//!
//! The unit is the run: a group's flake rate is the share of its runs in which something flaked. Its tests are
//! not independent of each other, so pooling their results would claim too much.

use foldhash::HashMap;
use model::{Dimension, Outcome, Reports, RunOutcome, StoredRun};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{FlakeRate, Trend};
use crate::{
    Analysis, FailureKind, Rate,
    stats::{Table, excess_p_value},
};

/// The p-value at which the two halves of the window are said to differ.
const TREND_LEVEL: f64 = 0.01;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GroupRow {
    pub project: String,
    /// What was grouped by: `job`, `branch`, `region` or a dimension's name.
    pub dimension: String,
    /// Null for the runs in which it is not known.
    pub value: Option<String>,
    #[serde(flatten)]
    pub rates: GroupRates,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SuiteRow {
    pub project: String,
    pub suite: String,
    #[serde(flatten)]
    pub rates: GroupRates,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RegionRow {
    pub project: String,
    /// Null for the results whose region is not known.
    pub region: Option<String>,
    pub suite: String,
    #[serde(flatten)]
    pub rates: GroupRates,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GroupRates {
    pub runs: usize,
    /// Runs with a failure of any kind.
    pub failed_runs: usize,
    /// Null where the region is known only from failures, which gives a count and no rate.
    pub failure_rate: Option<f64>,
    #[serde(flatten)]
    pub flakiness: FlakeRate,
    pub outages: usize,
    /// Runs that failed with no failed test. They have no suite, so only a job's or a dimension's row counts them.
    pub setup_failures: usize,
    pub trend: Trend,
}

/// How many of the results that ran have a region that a rate can be made from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RegionCoverage {
    pub with_region: usize,
    pub without_region: usize,
}

/// One run of one group.
#[derive(Clone, Copy, Default)]
struct Trial {
    failed: bool,
    flaked: bool,
    /// It had a failure that is no flake, and that may have kept flakes from showing.
    clouded: bool,
    outage: bool,
    setup_failed: bool,
    /// Its region came from a failure's text.
    count_only: bool,
    /// It is in the second half of the window.
    is_late: bool,
}

#[derive(Clone, Copy)]
enum Grouping<'a> {
    Suite,
    RegionAndSuite,
    Dimension(&'a str),
}

impl<'a> Grouping<'a> {
    fn dimension(self) -> Option<&'a str> {
        match self {
            Self::Suite => None,
            Self::RegionAndSuite => Some("region"),
            Self::Dimension(name) => Some(name),
        }
    }

    fn is_by_suite(self) -> bool {
        !matches!(self, Self::Dimension(_))
    }
}

/// Project, the dimension's value, suite.
type Group = (String, Option<String>, String, GroupRates);
/// The dimension's value, and the suite.
type Key<'a> = (Option<&'a str>, Option<&'a str>);

impl Analysis {
    pub fn suite_rows(&self) -> Vec<SuiteRow> {
        let row = |(project, _, suite, rates)| SuiteRow { project, suite, rates };
        self.grouped(Grouping::Suite).into_iter().map(row).collect()
    }

    pub fn region_rows(&self) -> Vec<RegionRow> {
        let row = |(project, region, suite, rates)| RegionRow { project, region, suite, rates };
        self.grouped(Grouping::RegionAndSuite).into_iter().map(row).collect()
    }

    /// By `job`, `branch`, `region`, or the name of another dimension.
    pub fn rates(&self, dimension: &str) -> Vec<GroupRow> {
        let row = |(project, value, _, rates)| GroupRow { project, dimension: dimension.into(), value, rates };
        self.grouped(Grouping::Dimension(dimension)).into_iter().map(row).collect()
    }

    /// By index, the runs that the rates of a suite or of the jobs count, each with whether it counts as failed.
    pub(crate) fn rated_runs(&self, suite: Option<&str>) -> HashMap<usize, bool> {
        let grouping = if suite.is_some() { Grouping::Suite } else { Grouping::Dimension("job") };
        let own = self.trials(grouping).filter(|(_, (_, own), _)| *own == suite);
        own.map(|(index, _, trial)| (index, trial.failed)).collect()
    }

    pub fn region_coverage(&self) -> RegionCoverage {
        let usable = |region: Option<&Dimension>| region.is_some_and(|region| !region.is_from_failure());
        let mut coverage = RegionCoverage::default();
        for stored in &self.history.runs {
            let (ran, of_run) =
                (stored.outcomes.len() - stored.count(Outcome::Skipped), usable(stored.run.region.as_ref()));
            let detailed = stored.details.iter().map(|(at, _)| stored.result(*at as usize));
            let differing =
                detailed.filter(|r| r.outcome() != Outcome::Skipped && usable(r.region()) != of_run).count();
            let with_region = if of_run { ran - differing } else { differing };
            coverage.with_region += with_region;
            coverage.without_region += ran - with_region;
        }
        coverage
    }

    /// Each with the index of its run, oldest first.
    fn trials<'a>(&'a self, grouping: Grouping<'a>) -> impl Iterator<Item = (usize, Key<'a>, Trial)> {
        let (runs, suite_numbers) = (&self.history.runs, self.suite_numbers(grouping));
        let counted = (0..runs.len()).filter(|index| self.groups.is_heard(*index) && !runs[*index].run.secondary);
        counted.flat_map(move |index| {
            let trials = self.trials_of(index, &runs[index], grouping, &suite_numbers).into_iter();
            trials.map(move |(key, trial)| (index, key, Trial { is_late: 2 * index >= runs.len(), ..trial }))
        })
    }

    fn grouped(&self, grouping: Grouping<'_>) -> Vec<Group> {
        let mut groups = HashMap::<_, Vec<Trial>>::default();
        for (index, key, trial) in self.trials(grouping) {
            groups.entry((&self.history.runs[index].run.key.project, key)).or_default().push(trial);
        }
        let row = |((project, (value, suite)), trials): ((&String, Key<'_>), Vec<Trial>)| -> Group {
            (project.clone(), value.map(Into::into), suite.unwrap_or_default().into(), rates(&trials))
        };
        // By the intervals' lower ends, so that one failure in one run does not lead.
        let with_badness = |row: Group| {
            let failed = row.3.failure_rate.map_or(0.0, |_| Rate::new(row.3.failed_runs, row.3.runs).low());
            (failed.max(row.3.flakiness.flake_low.unwrap_or(0.0)), row)
        };
        let mut rows: Vec<_> = groups.into_iter().map(row).map(with_badness).collect();
        rows.sort_by(|(bad_a, a), (bad_b, b)| {
            let worse = bad_b.total_cmp(bad_a).then(b.3.failed_runs.cmp(&a.3.failed_runs));
            worse.then_with(|| (&a.0, &a.1, &a.2).cmp(&(&b.0, &b.1, &b.2)))
        });
        rows.into_iter().map(|(_, row)| row).collect()
    }

    /// For each test, a number that is equal within a suite, so that a run's suites are found without hashing.
    fn suite_numbers(&self, grouping: Grouping<'_>) -> Vec<usize> {
        let (mut numbers, by_suite) = (HashMap::default(), grouping.is_by_suite());
        let tests = self.history.tests.iter().enumerate();
        tests.map(|(at, stored)| if by_suite { *numbers.entry(stored.test.suite()).or_insert(at) } else { 0 }).collect()
    }

    fn trials_of<'a>(
        &'a self,
        index: usize,
        stored: &'a StoredRun,
        grouping: Grouping<'_>,
        suite_numbers: &[usize],
    ) -> HashMap<Key<'a>, Trial> {
        let (run, by_suite) = (&stored.run, grouping.is_by_suite());
        let value_of = |region: Option<&'a Dimension>| match grouping.dimension() {
            None => (None, false),
            Some("job") => (Some(run.key.job.as_str()), false),
            Some("branch") => (run.branch.as_deref(), false),
            Some(name) => {
                let found = if name == "region" { region } else { run.dimensions.get(name) };
                (found.map(|found| found.value.as_str()), found.is_some_and(Dimension::is_from_failure))
            }
        };
        let mut trials: HashMap<Key<'a>, Trial> = HashMap::default();
        let mut detailed = stored.details.iter().map(|(at, _)| *at as usize).peekable();
        let mut last_plain_suite = None;
        for (at, (test, outcome)) in stored.tests.iter().zip(&stored.outcomes).enumerate() {
            let is_plain = detailed.next_if_eq(&at).is_none() && *outcome == Outcome::Passed;
            let suite_number = Some(suite_numbers[*test as usize]);
            if *outcome == Outcome::Skipped
                || (is_plain && std::mem::replace(&mut last_plain_suite, suite_number) == suite_number)
            {
                continue;
            }
            let (value, count_only) = value_of(stored.result(at).region());
            let suite = by_suite.then(|| self.history.test(*test).test.suite());
            let trial = trials.entry((value, suite)).or_insert(Trial { count_only, ..Trial::default() });
            trial.count_only &= count_only;
            if *outcome != Outcome::Passed {
                let kind = self.kind(*test, index);
                trial.failed |= *outcome == Outcome::Failed;
                trial.flaked |= kind == Some(FailureKind::Flake);
                trial.outage |= kind == Some(FailureKind::Outage);
                trial.clouded |=
                    matches!(kind, Some(FailureKind::Outage | FailureKind::PullRequest | FailureKind::Undecided));
            }
        }
        let (value, count_only) = value_of(run.region.as_ref());
        let (presumed, clean) =
            (self.silence.presumed_in(index, &self.history), Trial { count_only, ..Trial::default() });
        for test in presumed.chunk_by(|a, b| suite_numbers[*a as usize] == suite_numbers[*b as usize]) {
            trials.entry((value, by_suite.then(|| self.history.test(test[0]).test.suite()))).or_insert(clean);
        }
        match run.outcome {
            _ if by_suite => {}
            RunOutcome::Failed if !trials.values().any(|trial| trial.failed) => {
                trials.insert((value, None), Trial { failed: true, clouded: true, setup_failed: true, ..clean });
            }
            // Without its results it is still a green run, but none in which a flake could have been seen.
            RunOutcome::Passed if trials.is_empty() => {
                trials.insert((value, None), Trial { clouded: run.reports != Reports::FailuresOnly, ..clean });
            }
            _ => {}
        }
        trials
    }
}

/// `trials` are in the order of time.
fn rates(trials: &[Trial]) -> GroupRates {
    let count = |is: fn(&Trial) -> bool| trials.iter().filter(|trial| is(trial)).count();
    let rated = || trials.iter().filter(|trial| !trial.count_only);
    let judged = || rated().filter(|trial| trial.flaked || !trial.clouded);
    let [early, late] = [false, true].map(|half| judged().filter(|t| t.is_late == half).map(|t| t.flaked).collect());
    let exceeds = |group, others| excess_p_value([Table { group, others }]) < TREND_LEVEL;
    GroupRates {
        runs: trials.len(),
        failed_runs: count(|trial| trial.failed),
        failure_rate: rated().map(|trial| trial.failed).collect::<Rate>().value(),
        flakiness: FlakeRate::of_series(&judged().map(|trial| trial.flaked).collect::<Vec<_>>()),
        outages: count(|trial| trial.outage),
        setup_failures: count(|trial| trial.setup_failed),
        trend: match (exceeds(late, early), exceeds(early, late)) {
            (true, _) => Trend::Rising,
            (_, true) => Trend::Falling,
            _ => Trend::Steady,
        },
    }
}

//! Decides what each failure was: a flake, part of a breakage, part of an outage, or a pull request's own.
//! Every report and every piece of advice rests on this.

mod cost;
mod echoes;
mod lanes;
mod outages;
mod series;
mod tally;
mod track;

use std::sync::OnceLock;

use foldhash::{HashMap, HashSet};
use model::{Failure, History, Outcome, Run, RunOutcome, StoredResult, TestIndex};
use rayon::prelude::*;

pub use cost::Cost;
pub(crate) use cost::Share;
pub(crate) use echoes::is_job_step;
use echoes::{Blame, Row};
pub(crate) use lanes::{Lane, Lanes, Role};
pub use series::FailureKind;
pub(crate) use series::{Observation, Segment, Series};
pub(crate) use tally::Tally;
pub use track::Status;
pub(crate) use track::{MIN_RUNS, Subject, Track, flake_rate};

/// A history in which every failure has been judged. Ask it for reports and advice.
#[derive(Debug)]
pub struct Analysis {
    pub(crate) history: History,
    pub(crate) lanes: Lanes,
    /// Counted on first use: it is half of the work, and no verdict needs it.
    tallies: OnceLock<Vec<Tally>>,
    /// Only the tests that failed or were retried at least once, in the order of their indexes.
    pub(crate) tests: Vec<Track>,
    /// Each job's own failures: of its setup, and outages.
    pub(crate) jobs: Vec<Track>,
    /// By run index.
    pub(crate) outages: Vec<bool>,
    /// By run index.
    blames: Vec<Blame>,
}

impl Analysis {
    pub fn new(history: History) -> Self {
        let lanes = Lanes::of(&history);
        let blames: Vec<Blame> = history.runs.iter().map(|stored| Blame::of(&history, stored)).collect();
        let runs = history.runs.iter().zip(&blames);
        let mut outages: Vec<bool> =
            runs.map(|(stored, blame)| blame.row != Some(Row::Install) && outages::is_outage(stored)).collect();
        let mut jobs = job_tracks(&history, &lanes, &outages, &blames);
        if outages::withdraw_lasting(&jobs, &mut outages) {
            jobs = job_tracks(&history, &lanes, &outages, &blames);
        }
        let judge = |(test, observed)| {
            let row = Row::of(&history, test);
            let set_aside = |run: usize| match outages[run] {
                true => Some(FailureKind::Outage),
                false => blames[run].is_echoed_by(row).then_some(FailureKind::Echo),
            };
            Track::judge(Subject::Test(test), observed, &history, &lanes, set_aside)
        };
        let tests = observe(&history, &lanes, troubled_tests(&history)).into_par_iter().map(judge).collect();
        Self { history, lanes, tallies: OnceLock::new(), tests, jobs, outages, blames }
    }

    /// By test index.
    pub(crate) fn tallies(&self) -> &[Tally] {
        self.tallies.get_or_init(|| tally::of(&self.history, &self.lanes))
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    pub(crate) fn track(&self, test: TestIndex) -> Option<&Track> {
        self.tests.binary_search_by_key(&Subject::Test(test), |track| track.subject).ok().map(|at| &self.tests[at])
    }

    pub(crate) fn tracks(&self) -> impl Iterator<Item = &Track> {
        self.tests.iter().chain(&self.jobs)
    }

    pub(crate) fn lane(&self, series: &Series) -> &Lane {
        &self.lanes.all[series.lane]
    }

    pub(crate) fn project(&self, track: &Track) -> &str {
        track.series.first().map_or("", |series| &self.lane(series).project)
    }

    pub(crate) fn run(&self, observation: &Observation) -> &Run {
        &self.history.runs[observation.run].run
    }

    /// Absent for an observation of a job.
    pub(crate) fn result(&self, observation: &Observation) -> Option<StoredResult<'_>> {
        Some(self.history.runs[observation.run].result(observation.position? as usize))
    }

    pub(crate) fn failure(&self, observation: &Observation) -> Option<&Failure> {
        let stored = &self.history.runs[observation.run];
        match self.result(observation) {
            _ if observation.outcome == Outcome::Passed => None,
            Some(result) => result.failure(),
            None if self.outages[observation.run] => outages::common_failure(stored).map(|(failure, _)| failure),
            None => stored.failures.first(),
        }
    }

    /// Only a region that would be known had it passed, since no rate can be made from the others.
    pub(crate) fn region(&self, observation: &Observation) -> Option<&str> {
        let region = self.result(observation).map_or(self.run(observation).region.as_ref(), StoredResult::region)?;
        (!region.is_from_failure()).then_some(&region.value)
    }

    /// What a test did in the run of this index, if it failed in any.
    pub(crate) fn observation(&self, test: TestIndex, run: usize) -> Option<&Observation> {
        self.track(test)?.series.iter().find(|series| series.lane == self.lanes.of_run[run])?.at(run)
    }

    /// What a test's failure in the run of this index was judged to be.
    pub(crate) fn kind(&self, test: TestIndex, run: usize) -> Option<FailureKind> {
        self.observation(test, run)?.kind
    }

    pub(crate) fn has_failed_test(&self, run: usize) -> bool {
        self.blames[run].row.is_some()
    }
}

fn troubled_tests(history: &History) -> Vec<TestIndex> {
    let mut troubled = HashSet::default();
    for stored in &history.runs {
        // Nearly every block is clean, and this test of a whole block is vectorised.
        for (outcomes, tests) in stored.outcomes.chunks(64).zip(stored.tests.chunks(64)) {
            let is_trouble = |outcome: &Outcome| matches!(outcome, Outcome::Failed | Outcome::Retried);
            if outcomes.iter().fold(false, |any, outcome| any | is_trouble(outcome)) {
                troubled.extend(
                    tests.iter().zip(outcomes).filter(|(_, outcome)| is_trouble(outcome)).map(|(test, _)| *test),
                );
            }
        }
    }
    let mut troubled: Vec<TestIndex> = troubled.into_iter().collect();
    troubled.sort_unstable();
    troubled
}

/// What each of these tests did in each run that ran it, as series that are still to be judged.
pub(crate) fn observe(history: &History, lanes: &Lanes, tests: Vec<TestIndex>) -> Vec<(TestIndex, Vec<Series>)> {
    let mut slots = vec![None; history.tests.len()];
    for (slot, test) in tests.iter().enumerate() {
        slots[*test as usize] = Some(slot);
    }
    let mut observed: Vec<_> = tests.into_iter().map(|test| (test, Vec::new())).collect();
    let (mut mixed, mut has_twin) = (Vec::new(), vec![false; observed.len()]);
    // Runs share their list of tests, so each list is searched once.
    let mut places: HashMap<*const TestIndex, Vec<(u32, usize)>> = HashMap::default();
    for (run, stored) in history.runs.iter().enumerate() {
        let search =
            || stored.tests.iter().zip(0..).filter_map(|(test, at)| Some((at, slots[*test as usize]?))).collect();
        for &(position, slot) in places.entry(stored.tests.as_ptr()).or_insert_with(search).iter() {
            let outcome = stored.outcomes[position as usize];
            if outcome != Outcome::Skipped {
                let observation = Observation { run, position: Some(position), outcome, kind: None };
                match (Series::in_lane(&mut observed[slot].1, lanes.of_run[run]).observe(observation), outcome) {
                    (None, _) | (Some(Outcome::Failed), Outcome::Failed) => {}
                    (Some(Outcome::Failed), _) | (_, Outcome::Failed) => mixed.push((slot, run)),
                    _ => has_twin[slot] = true,
                }
            }
        }
    }
    // A pass beside a failure is a retry, unless the name is also there twice when all is well: then it is two
    // tests, and one of them failed.
    for (slot, run) in mixed.into_iter().filter(|(slot, _)| !has_twin[*slot]) {
        Series::in_lane(&mut observed[slot].1, lanes.of_run[run]).mark_retried(run);
    }
    observed
}

fn job_tracks(history: &History, lanes: &Lanes, outages: &[bool], blames: &[Blame]) -> Vec<Track> {
    let mut observed: Vec<Vec<Series>> = vec![Vec::new(); lanes.job_count];
    for (run, stored) in history.runs.iter().enumerate() {
        let failed = match stored.run.outcome {
            RunOutcome::Aborted | RunOutcome::Unknown => continue,
            RunOutcome::Passed => false,
            RunOutcome::Failed => outages[run] || blames[run].row.is_none(),
        };
        let outcome = if failed { Outcome::Failed } else { Outcome::Passed };
        let lane = lanes.of_run[run];
        let observation = Observation { run, position: None, outcome, kind: None };
        Series::in_lane(&mut observed[lanes.all[lane].job_index], lane).observe(observation);
    }
    // An outage is a failure of the job, so here it is not set aside.
    let judge = |(job, series)| Track::judge(Subject::Job(job), series, history, lanes, |_| None);
    observed.into_iter().enumerate().filter(|(_, series)| !series.is_empty()).map(judge).collect()
}

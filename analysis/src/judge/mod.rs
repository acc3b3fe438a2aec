//! Decides what each failure was: a flake, part of a breakage, part of an outage, or a pull request's own.
//! Every report and every piece of advice rests on this.

mod blame;
mod cost;
mod groups;
mod outages;
pub(crate) mod reruns;
mod result_index;
mod series;
mod silence;
mod tally;
mod test_history;

use std::sync::OnceLock;

use foldhash::HashSet;
use model::{Failure, History, Outcome, Run, RunOutcome, StoredResult, TestIndex, Time};
use rayon::prelude::*;

use blame::{Blame, Row};
pub use cost::Cost;
pub(crate) use cost::Share;
pub(crate) use groups::{Role, RunGroup, RunGroups, name_of_leg};
use reruns::Reruns;
pub(crate) use result_index::ResultIndex;
pub use series::FailureKind;
use series::Gathered;
pub(crate) use series::{MIN_RUNS, Observation, Segment, Series};
use silence::Silence;
pub(crate) use tally::Tally;
pub use test_history::Status;
pub(crate) use test_history::{Subject, TestHistory, flake_rate};

use crate::Exclusions;

/// A history, with what its failures are judged to be. Ask it for reports and advice.
///
/// A test is judged when a question first needs it, since a verdict needs few and must not lag behind new runs.
#[derive(Debug)]
pub struct Analysis {
    pub(crate) history: History,
    pub(crate) groups: RunGroups,
    pub(crate) reruns: Reruns,
    pub(crate) silence: Silence,
    /// Counted on first use: it is the only pass that must look at each result.
    tallies: OnceLock<Vec<Tally>>,
    /// The tests that failed or were retried at least once, ascending. `result_index` and `histories` are in this order.
    troubled: Vec<TestIndex>,
    result_index: ResultIndex,
    histories: Vec<OnceLock<TestHistory>>,
    /// Each job's own failures: of its setup, and outages. In the order of their subjects.
    pub(crate) jobs: Vec<TestHistory>,
    /// By run index.
    pub(crate) outages: Vec<bool>,
    /// By run index.
    blames: Vec<Blame>,
    /// Of a longer history that ends with this one, where there is one. All judgements are taken from it.
    longer: Option<Box<Self>>,
}

impl Analysis {
    pub fn new(history: History) -> Self {
        Self::showing(history, Time::MIN_UTC, &Exclusions::default())
    }

    /// Judges all of the history, and shows the runs from `since` on.
    pub fn showing(history: History, since: Time, exclusions: &Exclusions) -> Self {
        // To the millisecond, as a window selects.
        let first =
            history.runs.partition_point(|stored| stored.run.started.timestamp_millis() < since.timestamp_millis());
        let shown = (first > 0).then(|| History { tests: history.tests.clone(), runs: history.runs[first..].to_vec() });
        let mut whole = Self::unjudged(history, exclusions);
        whole.judge_jobs();
        let Some(mut shown) = shown.map(|history| Self::unjudged(history, exclusions)) else { return whole };
        shown.outages = whole.outages[first..].to_vec();
        shown.jobs = whole.jobs.iter().map(|record| record.since(first, &shown.groups)).collect();
        shown.jobs.retain(|record| !record.series.is_empty());
        shown.jobs.sort_by_key(|record| record.subject);
        Self { longer: Some(Box::new(whole)), ..shown }
    }

    fn unjudged(history: History, exclusions: &Exclusions) -> Self {
        let (groups, troubled) = (RunGroups::of(&history, exclusions), troubled_tests(&history));
        Self {
            reruns: Reruns::of(&history, &groups),
            silence: Silence::of(&history, &groups),
            blames: history.runs.iter().map(|stored| Blame::of(&history, stored)).collect(),
            result_index: ResultIndex::of(&history, &troubled),
            histories: vec![OnceLock::new(); troubled.len()],
            tallies: OnceLock::new(),
            jobs: Vec::new(),
            outages: Vec::new(),
            longer: None,
            history,
            groups,
            troubled,
        }
    }

    fn judge_jobs(&mut self) {
        let runs = self.history.runs.iter().zip(&self.blames);
        self.outages =
            runs.map(|(stored, blame)| blame.row != Some(Row::Install) && outages::is_outage(stored)).collect();
        self.jobs = self.job_histories();
        // An outage that has not ended cannot be told from a commit that broke everything, and setting it aside would
        // show those tests as healthy. So it counts against them.
        let mut is_lasting = false;
        for series in self.jobs.iter().flat_map(|record| &record.series) {
            for observation in series.breakage().into_iter().flat_map(|segment| series.during(segment)) {
                is_lasting |= std::mem::take(&mut self.outages[observation.run]);
            }
        }
        if is_lasting {
            self.jobs = self.job_histories();
        }
    }

    fn job_histories(&self) -> Vec<TestHistory> {
        let Self { history, groups, .. } = self;
        let mut observed = vec![Gathered::default(); groups.job_count];
        for (run, stored) in history.runs.iter().enumerate() {
            let failed = match stored.run.outcome {
                RunOutcome::Aborted | RunOutcome::Unknown => continue,
                _ if stored.run.secondary => continue,
                RunOutcome::Passed => false,
                RunOutcome::Failed => self.outages[run] || self.blames[run].row.is_none(),
            };
            let outcome = if failed { Outcome::Failed } else { Outcome::Passed };
            let group = groups.of_run[run];
            observed[groups.all[group].job_index].in_group(group).observe(Observation::new(run, outcome));
        }
        let mut observed = Vec::from_iter(observed.into_iter().map(Gathered::finish));
        observed.iter_mut().flatten().for_each(|series| self.reruns.sift(series, history));
        // An outage is a failure of the job, so here it is not set aside.
        let judge = |(job, series)| TestHistory::judge(Subject::Job(job), series, history, groups, |_| None);
        observed.into_iter().enumerate().map(judge).filter(|record| !record.series.is_empty()).collect()
    }

    /// The analysis that statuses and costs come from, which may reach further back than this one shows.
    pub(crate) fn judging(&self) -> &Self {
        self.longer.as_deref().unwrap_or(self)
    }

    /// How many of the runs of [`Self::judging`] come before the first that is shown.
    fn hidden_runs(&self) -> usize {
        self.judging().history.runs.len() - self.history.runs.len()
    }

    /// By test index.
    pub(crate) fn tallies(&self) -> &[Tally] {
        self.tallies.get_or_init(|| tally::of(&self.history, &self.groups, &self.silence))
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    /// Roughly what it takes once every test is judged, without its history.
    pub fn bytes(&self) -> usize {
        // A series grows by doubling.
        let observations =
            (self.result_index.result_count() + self.history.runs.len()) * size_of::<Observation>() * 3 / 2;
        observations + self.history.tests.len() * size_of::<Tally>() + self.longer.as_deref().map_or(0, Self::bytes)
    }

    /// None for a test that never failed, or that only experiments ran.
    pub(crate) fn history_of(&self, test: TestIndex) -> Option<&TestHistory> {
        self.troubled
            .binary_search(&test)
            .ok()
            .map(|nth| self.nth_history(nth))
            .filter(|record| !record.series.is_empty())
    }

    /// Of the job that the run of this index belongs to.
    pub(crate) fn job_history(&self, run: usize) -> Option<&TestHistory> {
        let job = Subject::Job(self.groups.all[self.groups.of_run[run]].job_index);
        self.jobs.binary_search_by_key(&job, |record| record.subject).ok().map(|at| &self.jobs[at])
    }

    /// Nothing in here may use rayon: a worker that waits steals other work, which could ask for this very history.
    fn nth_history(&self, nth: usize) -> &TestHistory {
        self.histories[nth].get_or_init(|| {
            let (test, Self { history, groups, .. }) = (self.troubled[nth], self);
            if let Some(judged) = self.longer.as_ref().and_then(|longer| longer.history_of(test)) {
                return judged.since(self.hidden_runs(), groups);
            }
            let row = Row::of(history, test);
            let set_aside = |run: usize| match self.outages[run] {
                true => Some(FailureKind::Outage),
                false => self.blames[run].accounts_for(row).then_some(FailureKind::Secondary),
            };
            TestHistory::judge(
                Subject::Test(test),
                self.observe(test, self.result_index.results(nth)),
                history,
                groups,
                set_aside,
            )
        })
    }

    /// What a test did in each run that ran it, as series that are still to be judged. `results` are from [`ResultIndex`].
    pub(crate) fn observe(&self, test: TestIndex, results: Vec<(usize, u32)>) -> Vec<Series> {
        let runs = &self.history.runs;
        // In a loop of its own, so that the processor waits for many runs' columns at once.
        let named: Vec<_> = results.iter().map(|&(run, at)| (run, runs[run].outcomes[at as usize])).collect();
        let mut all = Gathered::default();
        for (&(run, position), &(_, outcome)) in
            results.iter().zip(&named).filter(|(_, named)| named.1 != Outcome::Skipped)
        {
            let mut observation = Observation { position: Some(position), ..Observation::new(run, outcome) };
            if outcome == Outcome::Failed {
                let result = runs[run].result(position as usize);
                observation.outcome = result.final_outcome();
                observation.also_passed = result.detail().is_some_and(|own| own.attempts.contains(&Outcome::Passed));
            }
            all.in_group(self.groups.of_run[run]).observe(observation);
        }
        for run in self.silence.passes(test, &named, &self.history) {
            let pass = Observation { is_silent: true, ..Observation::new(run, Outcome::Passed) };
            all.in_group(self.groups.of_run[run]).observations.push(pass);
        }
        let mut all = all.finish();
        for series in &mut all {
            series.observations.sort_by_key(|observation| observation.run);
            self.reruns.sift(series, &self.history);
        }
        let tells_nothing = |o: &Observation| self.silence.is_blind(o.run) && o.outcome == Outcome::Passed;
        all.retain(|series| !series.observations.iter().all(tells_nothing));
        all
    }

    /// Whether the run does not name the test because it passed.
    pub(crate) fn has_passed_silently(&self, test: TestIndex, run: usize) -> bool {
        match self.history_of(test) {
            Some(_) => self.observation(test, run).is_some_and(|observation| observation.is_silent),
            None => self.silence.presumed_in(run, &self.history).binary_search(&test).is_ok(),
        }
    }

    pub(crate) fn test_histories(&self) -> Vec<&TestHistory> {
        (0..self.troubled.len())
            .into_par_iter()
            .map(|nth| self.nth_history(nth))
            .filter(|record| !record.series.is_empty())
            .collect()
    }

    /// Of tests and of jobs.
    pub(crate) fn histories(&self) -> impl Iterator<Item = &TestHistory> {
        self.test_histories().into_iter().chain(&self.jobs)
    }

    /// Among them are all that end in a breakage.
    pub(crate) fn histories_that_may_be_broken(&self) -> Vec<&TestHistory> {
        let has_failed_lately = |nth: &usize| self.result_index.has_failed_lately(*nth, &self.history, &self.groups);
        (0..self.troubled.len()).filter(has_failed_lately).map(|nth| self.nth_history(nth)).chain(&self.jobs).collect()
    }

    pub(crate) fn group(&self, series: &Series) -> &RunGroup {
        &self.groups.all[series.group]
    }

    /// See [`Run::scope`].
    pub(crate) fn scope(&self, record: &TestHistory) -> (&str, Option<&str>) {
        record.series.first().map_or(("", None), |series| self.group(series).scope())
    }

    pub(crate) fn run(&self, observation: &Observation) -> &Run {
        &self.history.runs[observation.run].run
    }

    /// Absent for an observation of a job, and for a silent pass.
    pub(crate) fn result(&self, observation: &Observation) -> Option<StoredResult<'_>> {
        Some(self.history.runs[observation.run].result(observation.position? as usize))
    }

    pub(crate) fn failure(&self, observation: &Observation) -> Option<&Failure> {
        observation.failure(&self.history)
    }

    /// Only a region that would be known had it passed, since no rate can be made from the others.
    pub(crate) fn region(&self, observation: &Observation) -> Option<&str> {
        let region = self.result(observation).map_or(self.run(observation).region.as_ref(), StoredResult::region)?;
        (!region.is_from_failure()).then_some(&region.value)
    }

    /// What a test did in the run of this index, if it failed in any.
    pub(crate) fn observation(&self, test: TestIndex, run: usize) -> Option<&Observation> {
        self.history_of(test)?.series_of(run, &self.groups)?.at(run)
    }

    /// What a test's failure in the run of this index was judged to be.
    pub(crate) fn kind(&self, test: TestIndex, run: usize) -> Option<FailureKind> {
        self.observation(test, run)?.kind
    }

    /// Whether it is a reason that its run is red, and no pull request's own doing.
    pub(crate) fn is_at_fault(&self, observation: &Observation) -> bool {
        matches!(observation.kind, Some(FailureKind::Flake | FailureKind::Breakage | FailureKind::Undecided))
            && observation.failed()
            && self.run(observation).outcome == RunOutcome::Failed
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

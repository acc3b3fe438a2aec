//! What it means that a run does not name a test: that it passed, that it did not run, or nothing.

use std::sync::OnceLock;

use foldhash::HashSet;
use model::{Category, Failure, History, Origin, Outcome, Reports, RunOutcome, StoredRun, TestIndex, TestKind};

use super::RunGroups;
use crate::stats::median;

/// The runs of one leg of one job, on one branch and on the pull requests into it. They run the same tests.
#[derive(Debug, Default)]
struct Family {
    /// Indexes into the history, ascending.
    runs: Vec<usize>,
    /// Those that name only their failures.
    quiet: Vec<usize>,
    is_blind: bool,
    /// The tests that ran in any, ascending.
    tests: OnceLock<Vec<TestIndex>>,
}

#[derive(Debug)]
pub(crate) struct Silence {
    families: Vec<Family>,
    /// By run index. None for experiments, which choose their tests.
    of_run: Vec<Option<usize>>,
}

impl Silence {
    pub(super) fn of(history: &History, groups: &RunGroups) -> Self {
        let of_run: Vec<_> = groups.of_run.iter().map(|group| groups.all[*group].family).collect();
        let mut families: Vec<Family> = (0..groups.family_count).map(|_| Family::default()).collect();
        for (run, family) in of_run.iter().enumerate().filter_map(|(run, family)| Some((run, (*family)?))) {
            families[family].runs.push(run);
            families[family].quiet.extend(is_quiet(&history.runs[run]).then_some(run));
        }
        for family in &mut families {
            // Before the first run with results, green ones have expired just as red ones have.
            let runs =
                family.runs.iter().map(|run| &*history.runs[*run]).skip_while(|stored| stored.outcomes.is_empty());
            let red = runs.filter(|stored| stored.run.outcome == RunOutcome::Failed);
            // A job that failed to build or to lint has no failed test to lose.
            let is_no_test = |failure: &Failure| matches!(failure.category(), Category::Build | Category::Lint);
            let told =
                red.filter(|stored| stored.run.reports != Reports::None && !stored.failures.iter().any(is_no_test));
            let (lost, known): (Vec<_>, Vec<_>) =
                told.partition(|stored| stored.run.reports == Reports::Lost && stored.test_failures().next().is_none());
            family.is_blind = lost.len() > known.len().max(1);
        }
        Self { families, of_run }
    }

    /// Whether its job loses the results of its red runs, so that its passes give no rate.
    pub(super) fn is_blind(&self, run: usize) -> bool {
        self.of_run[run].is_some_and(|family| self.families[family].is_blind)
    }

    /// The tests that passed in this run unless it names them, ascending.
    pub(crate) fn presumed_in(&self, run: usize, history: &History) -> &[TestIndex] {
        let Some(family) = self.of_run[run].filter(|_| is_quiet(&history.runs[run])) else { return &[] };
        let family = &self.families[family];
        family.tests.get_or_init(|| {
            let results = family.runs.iter().flat_map(|run| history.runs[*run].results());
            let ran: HashSet<_> =
                results.filter(|result| result.outcome() != Outcome::Skipped).map(|result| result.test()).collect();
            let mut ran = Vec::from_iter(ran);
            ran.sort_unstable();
            ran
        })
    }

    /// The runs in which a test passed without being named. `named` are the runs and outcomes of its results, ascending.
    pub(super) fn passes(&self, test: TestIndex, named: &[(usize, Outcome)], history: &History) -> Vec<usize> {
        let ran = || named.iter().filter(|(_, outcome)| *outcome != Outcome::Skipped);
        // A grid leaves out a row where it is empty, and a log that was cut short names no passes.
        let hides_passes =
            |stored: &StoredRun| stored.run.reports != Reports::Whole || stored.run.origin == Origin::TestGrid;
        let exists_only_to_fail = ran().all(|(_, outcome)| *outcome == Outcome::Failed)
            && (history.test(test).test.kind() == TestKind::Hook
                || named.iter().all(|(run, _)| hides_passes(&history.runs[*run])));
        if !exists_only_to_fail && self.families.iter().all(|family| family.quiet.is_empty()) {
            return Vec::new();
        }
        let mut passes = Vec::new();
        for family in ran().filter_map(|(run, _)| self.of_run[*run]).collect::<HashSet<_>>() {
            let family = &self.families[family];
            passes.extend(&family.quiet);
            passes.extend(exists_only_to_fail.then(|| family.complete_runs(history)).into_iter().flatten());
        }
        passes.retain(|run| named.binary_search_by_key(run, |(run, _)| *run).is_err());
        passes
    }
}

impl Family {
    fn complete_runs(&self, history: &History) -> Vec<usize> {
        let is_whole =
            |run: &usize| history.runs[*run].run.reports == Reports::Whole && !history.runs[*run].outcomes.is_empty();
        let whole = || self.runs.iter().copied().filter(is_whole);
        let usual = median(whole().map(|run| history.runs[run].outcomes.len() as f64));
        whole().filter(|run| got_through(&history.runs[*run], usual as usize)).collect()
    }
}

fn is_quiet(stored: &StoredRun) -> bool {
    stored.run.reports == Reports::FailuresOnly && matches!(stored.run.outcome, RunOutcome::Passed | RunOutcome::Failed)
}

/// A red run may have ended early, unless it has about as many results as usual.
pub(super) fn got_through(stored: &StoredRun, usual: usize) -> bool {
    match stored.run.outcome {
        RunOutcome::Passed => true,
        RunOutcome::Failed => 10 * stored.outcomes.len() >= 9 * usual,
        RunOutcome::Aborted | RunOutcome::Unknown => false,
    }
}

//! Finds one test's results without walking the runs' columns.

use foldhash::HashMap;
use model::{History, Outcome, TestIndex};

use super::RunGroups;
use crate::stats::MIN_SEGMENT;

/// Runs share their lists of tests, so each list is searched once.
#[derive(Debug)]
pub(crate) struct ResultIndex {
    /// By list: the runs that have it, ascending.
    runs: Vec<Vec<usize>>,
    /// In the order of the tests that it was made for: each list that has the test, and its position there.
    of_tests: Vec<Vec<(u32, u32)>>,
}

impl ResultIndex {
    pub(crate) fn of(history: &History, tests: &[TestIndex]) -> Self {
        let mut slots = vec![None; history.tests.len()];
        for (test, slot) in tests.iter().zip(0u32..) {
            slots[*test as usize] = Some(slot);
        }
        let mut index = Self { runs: Vec::new(), of_tests: vec![Vec::new(); tests.len()] };
        let mut lists = HashMap::default();
        for (run, stored) in history.runs.iter().enumerate() {
            let list = *lists.entry(stored.tests.as_ptr()).or_insert(index.runs.len());
            if list == index.runs.len() {
                index.runs.push(Vec::new());
                let found = stored.tests.iter().zip(0..).filter_map(|(test, at)| Some((slots[*test as usize]?, at)));
                found.for_each(|(slot, position)| index.of_tests[slot as usize].push((list as u32, position)));
            }
            index.runs[list].push(run);
        }
        index
    }

    /// Of all the tests that it was made for.
    pub(super) fn result_count(&self) -> usize {
        self.of_tests.iter().flatten().map(|(list, _)| self.runs[*list as usize].len()).sum()
    }

    /// The run and the position of each result of the n-th test, oldest first.
    pub(crate) fn results(&self, nth: usize) -> Vec<(usize, u32)> {
        let mut results = Vec::new();
        for &(list, position) in &self.of_tests[nth] {
            results.extend(self.runs[list as usize].iter().map(|run| (*run, position)));
        }
        results.sort();
        results
    }

    /// Whether the n-th test has yet to pass [`MIN_SEGMENT`] runs in a row since it failed in some group. So many
    /// passes end any breakage.
    pub(super) fn has_failed_lately(&self, nth: usize, history: &History, groups: &RunGroups) -> bool {
        let mut passes = HashMap::<usize, usize>::default();
        self.results(nth).chunk_by(|a, b| a.0 == b.0).rev().any(|of_run| {
            let passes = passes.entry(groups.of_run[of_run[0].0]).or_default();
            if *passes >= MIN_SEGMENT {
                return false;
            }
            let outcomes = || of_run.iter().map(|(run, at)| history.runs[*run].outcomes[*at as usize]);
            *passes += usize::from(outcomes().any(|outcome| outcome != Outcome::Skipped));
            outcomes().any(|outcome| outcome == Outcome::Failed)
        })
    }
}

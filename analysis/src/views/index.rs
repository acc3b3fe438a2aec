use foldhash::{HashMap, HashSet};
use model::{Dimension, Id, Outcome, Run, StoredResult, TestIndex, Time};
use rayon::prelude::*;
use serde::Serialize;
use utoipa::ToSchema;

use crate::{Analysis, FailureKind};

/// Finds a test's results without walking the runs' columns. It belongs to the analysis that made it.
pub struct Index {
    tests: HashMap<Id, TestIndex>,
    pub(super) runs: HashMap<Id, usize>,
    pub(super) run_ids: Vec<Id>,
    /// By run index: which of `lists` it ran.
    list_of_run: Vec<usize>,
    lists: Vec<TestList>,
}

struct TestList {
    /// Positions in the columns, in the order of their tests.
    positions: Vec<u32>,
    /// One test of each of its suites.
    suites: Vec<TestIndex>,
}

/// What a test did in one run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
pub struct Mark {
    pub run_id: Id,
    #[schema(value_type = String, format = DateTime)]
    pub started: Time,
    pub outcome: Outcome,
    /// What a failure was judged to be.
    pub kind: Option<FailureKind>,
}

/// What stands for a test in one run.
#[derive(Clone, Copy)]
pub(crate) struct Seen<'a> {
    /// The run's index.
    pub(crate) at: usize,
    pub(crate) run: &'a Run,
    /// The worst, where the run has the test twice. None for a silent pass.
    pub(crate) result: Option<StoredResult<'a>>,
}

impl<'a> Seen<'a> {
    pub(crate) fn outcome(&self) -> Outcome {
        self.result.map_or(Outcome::Passed, StoredResult::final_outcome)
    }

    pub(super) fn region(&self) -> Option<&'a Dimension> {
        self.result.map_or(self.run.region.as_ref(), StoredResult::region)
    }

    /// Names and values, with the region and the branch. One that only a failure revealed would skew a rate.
    pub(super) fn dimensions(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let region = self.region().map(|region| ("region", region));
        let found = region.into_iter().chain(self.run.dimensions.iter().map(|(name, found)| (name.as_str(), found)));
        let values = found.filter(|(_, found)| !found.is_from_failure()).map(|(name, found)| (name, &*found.value));
        values.chain(self.run.branch.as_deref().map(|branch| ("branch", branch)))
    }
}

impl Analysis {
    pub fn index(&self) -> Index {
        let (mut distinct, mut numbers) = (Vec::new(), HashMap::default());
        let number = |stored: &std::sync::Arc<model::StoredRun>| {
            *numbers.entry((stored.tests.as_ptr(), stored.tests.len())).or_insert_with(|| {
                distinct.push(stored.tests.clone());
                distinct.len() - 1
            })
        };
        let list_of_run = self.history.runs.iter().map(number).collect();
        let list = |tests: std::sync::Arc<[TestIndex]>| {
            let mut positions: Vec<u32> = (0..tests.len() as u32).collect();
            positions.sort_by_key(|at| tests[*at as usize]);
            let mut seen = HashSet::default();
            let suites = tests.iter().copied().filter(|test| seen.insert(self.history.test(*test).test.suite()));
            TestList { positions, suites: suites.collect() }
        };
        let run_ids: Vec<Id> = self.history.runs.iter().map(|stored| stored.run.id()).collect();
        let present = self.history.tests.iter().zip(0..).filter(|(_, at)| !self.tallies()[*at as usize].is_empty());
        let former = present.clone().flat_map(|(test, at)| test.former.iter().map(move |former| (former.id, at)));
        Index {
            tests: former.chain(present.map(|(test, at)| (test.id, at))).collect(),
            runs: run_ids.iter().copied().zip(0..).collect(),
            run_ids,
            list_of_run,
            lists: distinct.into_par_iter().map(list).collect(),
        }
    }

    /// The test's newest results that were not skipped, oldest first.
    pub fn recent(&self, index: &Index, test: Id, count: usize) -> Vec<Mark> {
        let Some(test) = index.test(test) else { return Vec::new() };
        let ran = self.results_of(index, test).filter(|seen| seen.outcome() != Outcome::Skipped);
        let mut marks: Vec<Mark> = ran.take(count).map(|seen| self.mark(index, seen)).collect();
        marks.reverse();
        marks
    }

    /// Newest first.
    pub(crate) fn results_of<'a>(&'a self, index: &'a Index, test: TestIndex) -> impl Iterator<Item = Seen<'a>> {
        let mut searched: Vec<Option<&[u32]>> = vec![None; index.lists.len()];
        (0..self.history.runs.len()).rev().filter_map(move |run| {
            let positions = searched[index.list_of_run[run]].get_or_insert_with(|| self.positions(index, run, test));
            self.seen_at(run, test, positions)
        })
    }

    pub(super) fn result_in(&self, index: &Index, run: usize, test: TestIndex) -> Option<Seen<'_>> {
        self.seen_at(run, test, self.positions(index, run, test))
    }

    pub(super) fn has_suite(&self, index: &Index, run: usize, suite: &str) -> bool {
        index.lists[index.list_of_run[run]].suites.iter().any(|test| self.history.test(*test).test.suite() == suite)
    }

    pub(super) fn mark(&self, index: &Index, seen: Seen<'_>) -> Mark {
        let troubled = seen.result.filter(|_| matches!(seen.outcome(), Outcome::Failed | Outcome::Retried));
        Mark {
            run_id: index.run_ids[seen.at],
            started: seen.run.started,
            outcome: seen.outcome(),
            kind: troubled.and_then(|result| self.kind(result.test(), seen.at)),
        }
    }

    fn positions<'a>(&self, index: &'a Index, run: usize, test: TestIndex) -> &'a [u32] {
        let (tests, all) = (&self.history.runs[run].tests, &index.lists[index.list_of_run[run]].positions);
        let from = &all[all.partition_point(|at| tests[*at as usize] < test)..];
        &from[..from.iter().take_while(|at| tests[**at as usize] == test).count()]
    }

    fn seen_at(&self, at: usize, test: TestIndex, positions: &[u32]) -> Option<Seen<'_>> {
        let stored = &self.history.runs[at];
        let results = || positions.iter().map(|position| stored.result(*position as usize));
        let with = |outcome| results().find(|result| result.final_outcome() == outcome);
        let result = [Outcome::Failed, Outcome::Retried, Outcome::Passed, Outcome::Skipped].into_iter().find_map(with);
        (result.is_some() || self.has_passed_silently(test, at)).then_some(Seen { at, run: &stored.run, result })
    }
}

impl Index {
    pub(crate) fn test(&self, id: Id) -> Option<TestIndex> {
        self.tests.get(&id).copied()
    }
}

//! Rows that fail because another did, as where a job's steps are reported beside its tests.

use model::{History, Outcome, StoredResult, StoredRun, TestIndex, TestKind};

/// Of the rows that fail in one run, those of the first kind here are to blame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Row {
    /// No test runs after it fails: the other rows only describe the wreck.
    Install,
    Test,
    /// It fails whenever a test does, and also by itself.
    Wrapper,
}

impl Row {
    pub(super) fn of(history: &History, test: TestIndex) -> Self {
        match history.test(test).test.kind() {
            TestKind::InstallStep => Self::Install,
            TestKind::Test | TestKind::Hook | TestKind::Step => Self::Test,
            TestKind::TestStep => Self::Wrapper,
        }
    }
}

/// The rows that are to blame for a run.
#[derive(Clone, Copy, Debug)]
pub(super) struct Blame {
    /// None where no row failed.
    pub(super) row: Option<Row>,
    pub(super) count: usize,
}

impl Blame {
    pub(super) fn of(history: &History, stored: &StoredRun) -> Self {
        // Every failed result has a detail, and there are far fewer of those than results.
        let detailed = stored.details.iter().map(|(at, _)| stored.result(*at as usize));
        let failed = detailed.filter(|result| result.outcome() == Outcome::Failed);
        let (blamed, retried): (Vec<StoredResult<'_>>, _) =
            failed.partition(|result| result.final_outcome() == Outcome::Failed);
        // An attempt that was made good accounts only for a run in which nothing else failed.
        let blamed = if blamed.is_empty() && stored.failures.is_empty() { retried } else { blamed };
        let rows: Vec<Row> = blamed.into_iter().map(|result| Row::of(history, result.test())).collect();
        let row = rows.iter().copied().min();
        Self { row, count: rows.iter().filter(|each| Some(**each) == row).count() }
    }

    pub(super) fn accounts_for(self, row: Row) -> bool {
        self.row.is_some_and(|blamed| blamed < row)
    }
}

//! Rows that fail because another did. OpenShift's ci-operator reports a job's steps beside its tests.

use model::{History, Outcome, StoredRun, TestIndex};

use super::repeats::{has_pass_beside, is_doubled};

/// What a row of a report stands for. Of the rows that fail in one run, those of the first kind here are to blame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Row {
    /// The step that installs the cluster. No test runs after it fails: the other rows only describe the wreck.
    Install,
    Test,
    /// The step that ran the tests, which fails whenever one of them does. It also fails by itself.
    Wrapper,
}

impl Row {
    pub(super) fn of(history: &History, test: TestIndex) -> Self {
        let name = history.test(test).test.name();
        if let Some(step) = name.strip_prefix("Run template ") {
            return match step.rsplit_once(" container ") {
                Some((_, "setup")) => Self::Install,
                Some((_, "test")) => Self::Wrapper,
                _ => Self::Test,
            };
        }
        let Some(step) = name.strip_prefix("Run multi-stage test ") else { return Self::Test };
        let is_one_step = step.contains(" - ") || step.ends_with("pre phase") || step.ends_with("post phase");
        match () {
            () if step.ends_with("-test container test") || !is_one_step => Self::Wrapper,
            () if step.contains("-ipi-install-install") || step.contains("-upi-install-") => Self::Install,
            () => Self::Test,
        }
    }
}

/// Any step of a job that is reported like a test.
pub(crate) fn is_job_step(name: &str) -> bool {
    name.starts_with("Run template ") || name.starts_with("Run multi-stage test ")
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
        let failed =
            stored.details.iter().map(|(at, _)| *at as usize).filter(|at| stored.outcomes[*at] == Outcome::Failed);
        let (retried, mut blamed): (Vec<_>, Vec<_>) = failed.partition(|at| has_pass_beside(stored, *at));
        // An attempt that was made good does not account for a run in which something else failed.
        if !retried.is_empty() && ((blamed.is_empty() && stored.failures.is_empty()) || is_doubled(stored)) {
            blamed.extend(retried);
        }
        let rows: Vec<Row> = blamed.into_iter().map(|at| Row::of(history, stored.tests[at])).collect();
        let row = rows.iter().copied().min();
        Self { row, count: rows.iter().filter(|each| Some(**each) == row).count() }
    }

    pub(super) fn is_echoed_by(self, row: Row) -> bool {
        self.row.is_some_and(|blamed| blamed < row)
    }
}

use model::{Id, Outcome, RunOutcome};
use serde::Serialize;
use utoipa::ToSchema;

use super::Index;
use crate::{Analysis, FailureKind, RunLink, Status, TestRow};

/// Tests by runs.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Grid {
    /// The columns, newest first.
    pub runs: Vec<RunLink>,
    /// In the order of `runs`.
    pub outcomes: Vec<RunOutcome>,
    pub tests: Vec<GridRow>,
    /// In the order of `runs`: false for pull requests and experiments.
    pub speak_for_branch: Vec<bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct GridRow {
    pub id: Id,
    pub name: String,
    pub status: Status,
    /// In the order of the grid's runs.
    pub cells: Vec<GridCell>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, ToSchema)]
pub struct GridCell {
    /// Null where the run does not have the test.
    pub outcome: Option<Outcome>,
    pub kind: Option<FailureKind>,
}

/// One result of a grid, as a row of a table.
#[derive(Serialize)]
pub struct GridResult {
    test_id: Id,
    test: String,
    run_id: Id,
    job: String,
    build: String,
    started: model::Time,
    #[serde(flatten)]
    cell: GridCell,
}

impl Grid {
    pub fn results(&self) -> Vec<GridResult> {
        let cells = self.tests.iter().flat_map(|test| test.cells.iter().zip(&self.runs).map(move |both| (test, both)));
        let result = |(test, (cell, run)): (&GridRow, (&GridCell, &RunLink))| GridResult {
            test_id: test.id,
            test: test.name.clone(),
            run_id: run.id,
            job: run.job.clone(),
            build: run.build.clone(),
            started: run.started,
            cell: *cell,
        };
        cells.filter(|(_, (cell, _))| cell.outcome.is_some()).map(result).collect()
    }
}

impl Analysis {
    /// Over the newest runs of the jobs that run these tests, so that a run which died before its tests shows too.
    pub fn grid(&self, index: &Index, tests: &[&TestRow], columns: usize) -> Grid {
        let known: Vec<_> = tests.iter().filter_map(|row| Some((*row, index.test(row.id)?))).collect();
        // A job that only ever fails in its setup has no tests.
        let has_no_tests = self.history.runs.iter().all(|stored| stored.outcomes.is_empty());
        let mut runs_them = vec![has_no_tests; self.groups.all.len()];
        for (_, test) in &known {
            self.results_of(index, *test).take(columns).for_each(|seen| runs_them[self.groups.of_run[seen.at]] = true);
        }
        let newest_first = (0..self.history.runs.len()).rev();
        let runs: Vec<usize> = newest_first.filter(|run| runs_them[self.groups.of_run[*run]]).take(columns).collect();
        let row = |(row, test): &(&TestRow, _)| {
            let cell = |run: &usize| {
                let mark = self.result_in(index, *run, *test).map(|seen| self.mark(index, seen));
                GridCell { outcome: mark.map(|mark| mark.outcome), kind: mark.and_then(|mark| mark.kind) }
            };
            GridRow { id: row.id, name: row.title(), status: row.status, cells: runs.iter().map(cell).collect() }
        };
        let columns = || runs.iter().map(|run| &self.history.runs[*run].run);
        Grid {
            runs: columns().map(Into::into).collect(),
            outcomes: columns().map(|run| run.outcome).collect(),
            tests: known.iter().map(row).collect(),
            speak_for_branch: columns().map(model::Run::speaks_for_branch).collect(),
        }
    }
}

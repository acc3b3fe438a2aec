use analysis::{
    Change, GroupRow, Status, SuiteRow, TestRow, Trend, UnstableNames,
    views::{DimensionRate, Grid, GroupHistory, Mark, TestDetail},
};

use super::prelude::*;

#[derive(Template)]
#[template(path = "pages/tests.html")]
pub struct Tests<'a> {
    pub ui: &'a Ui,
    /// Those that the search finds, whatever their status.
    pub found: &'a [&'a TestRow],
    pub page: Paged<'a, &'a TestRow>,
    /// In the order of the page's rows.
    pub recent: &'a [Vec<Mark>],
    pub unstable_names: Option<&'a UnstableNames>,
}

impl Tests<'_> {
    /// How many results a row has room for.
    pub const RECENT: usize = Strip::LENGTH;

    fn statuses(&self) -> [(Status, usize); 4] {
        [Status::Broken, Status::Flaky, Status::Unknown, Status::Healthy]
            .map(|status| (status, self.found.iter().filter(|test| test.status == status).count()))
    }
}

#[derive(Template)]
#[template(path = "pages/test.html")]
pub struct Test<'a> {
    pub ui: &'a Ui,
    pub detail: &'a TestDetail,
    /// As far back as advice looks.
    pub first_failure: Option<model::Time>,
    pub activity: &'a [analysis::triage::Activity],
}

impl Test<'_> {
    /// The change that this result was the first to show, or the first to be free of.
    fn change_at(&self, group: &GroupHistory, mark: &Mark) -> Option<String> {
        let mut own = self
            .detail
            .changes
            .iter()
            .filter(|change| (&change.job, &change.leg, &change.branch) == (&group.job, &group.leg, &group.branch));
        own.find_map(|change| match change.began.id == mark.run_id && change.began_in_window {
            true => Some(change.kind.to_string()),
            false => (change.ended == Some(mark.started)).then(|| "recovered".into()),
        })
    }

    fn dimensions(&self) -> Vec<&[DimensionRate]> {
        self.detail.rates.chunk_by(|a, b| a.dimension == b.dimension).collect()
    }

    fn failure_count(&self) -> usize {
        self.detail.causes.iter().map(|cause| cause.count).sum()
    }
}

#[derive(Template)]
#[template(path = "pages/suites.html")]
pub struct Suites<'a> {
    pub ui: &'a Ui,
    /// By the dimension that `by` names; empty while the suites are shown.
    pub groups: Paged<'a, GroupRow>,
    pub suites: Paged<'a, SuiteRow>,
    pub by: &'a str,
}

#[derive(Template)]
#[template(path = "pages/grid.html")]
pub struct GridPage<'a> {
    pub ui: &'a Ui,
    pub grid: &'a Grid,
    pub page: Paged<'a, &'a TestRow>,
}

impl GridPage<'_> {
    /// Its class and its sign.
    fn look_of_run(&self, outcome: &model::RunOutcome) -> (&'static str, &'static str) {
        match outcome {
            model::RunOutcome::Passed => ("pass", ""),
            model::RunOutcome::Failed => ("fail", "×"),
            _ => ("skipped", "?"),
        }
    }

    fn run_links(&self) -> Vec<crate::link::Link<'_>> {
        self.grid.runs.iter().map(|run| self.ui.item("/runs", run.id)).collect()
    }

    /// The day of every fifth run, with the number of columns that it stands over.
    fn days(&self) -> Vec<(String, usize)> {
        self.grid.runs.chunks(5).map(|runs| (runs[0].started.format("%-d %b").to_string(), runs.len())).collect()
    }

    fn look(&self, cell: &analysis::views::GridCell) -> Look {
        Look::of(cell.outcome, cell.kind)
    }
}

#[derive(Template)]
#[template(path = "pages/changes.html")]
pub struct Changes<'a> {
    pub ui: &'a Ui,
    pub page: Paged<'a, Change>,
}

use std::collections::{BTreeSet, HashMap};

use analysis::{
    ExplainedFailure, Explanation, FailureRow, FailureVerdict, GroupRow, RegionCoverage, RegionRow, RunRow,
    views::{ClusterDetail, RunDetail, RunFailure, SkuRow},
};
use model::{Category, Id, Outcome, Reports, RunOutcome, Time};

use super::prelude::*;

#[derive(Template)]
#[template(path = "pages/failures.html")]
pub struct Failures<'a> {
    pub ui: &'a Ui,
    pub page: Paged<'a, &'a ClusterDetail>,
    /// No failure has all the words of the search.
    pub are_nearest: bool,
    /// Those that occur.
    pub categories: &'a [Category],
    /// See [`analysis::views::first_failures`].
    pub first: &'a HashMap<Id, Time>,
}

#[derive(Template)]
#[template(path = "pages/cluster.html")]
pub struct Cluster<'a> {
    pub ui: &'a Ui,
    pub detail: &'a ClusterDetail,
    pub first: &'a HashMap<Id, Time>,
}

/// Also before the window.
fn first_seen(first: &HashMap<Id, Time>, row: &FailureRow) -> Time {
    first.get(&row.cluster.within(Some(&row.project))).copied().unwrap_or(row.first_seen)
}

#[derive(Template)]
#[template(path = "pages/regions.html")]
pub struct Regions<'a> {
    pub ui: &'a Ui,
    pub rows: &'a [RegionRow],
    pub totals: &'a [GroupRow],
    pub skus: Paged<'a, SkuRow>,
    pub coverage: RegionCoverage,
}

impl Regions<'_> {
    fn has_regions(&self) -> bool {
        self.rows.iter().any(|row| row.region.is_some())
    }

    fn suites(&self) -> BTreeSet<&str> {
        self.rows.iter().map(|row| &*row.suite).collect()
    }

    /// The tone and the words for what a size's newest run in a region says.
    fn standing(&self, row: &SkuRow) -> (&'static str, &'static str) {
        match (&row.last_failed, &row.last_worked) {
            (None, _) => ("healthy", "works"),
            (_, None) => ("broken", "never worked"),
            (Some(failed), Some(worked)) if failed.started >= worked.started => ("flaky", "failed last"),
            _ => ("flaky", "comes and goes"),
        }
    }
}

#[derive(Template)]
#[template(path = "pages/runs.html")]
pub struct Runs<'a> {
    pub ui: &'a Ui,
    pub page: Paged<'a, &'a RunRow>,
    /// The test that the list is narrowed to.
    pub test: Option<(Id, &'a str)>,
}

#[derive(Template)]
#[template(path = "pages/run.html")]
pub struct Run<'a> {
    pub ui: &'a Ui,
    pub detail: &'a RunDetail,
    pub page: Paged<'a, RunFailure>,
    /// Absent where nothing failed, or where it is worked out only when asked for.
    pub explanation: Option<&'a Explanation>,
}

impl Run<'_> {
    fn verdict_on(&self, failure: &RunFailure) -> Option<&ExplainedFailure> {
        let is_same =
            |each: &&ExplainedFailure| each.test_id == failure.test_id && each.message == failure.failure.text();
        self.explanation?.failures.iter().find(is_same).filter(|_| failure.outcome == Outcome::Failed)
    }

    /// Verdicts on what the run did not report.
    fn doubts(&self) -> Vec<&ExplainedFailure> {
        let all = self.explanation.into_iter().flat_map(|explanation| &explanation.failures);
        all.filter(|each| each.test_id.is_none() && each.message.is_empty()).collect()
    }

    fn has_new(&self) -> bool {
        self.explanation.is_some_and(Explanation::has_new)
    }

    fn is_worth_retrying(&self) -> bool {
        self.explanation.is_some_and(Explanation::is_worth_retrying)
    }

    fn verdicts(&self) -> Vec<(FailureVerdict, usize)> {
        let all = self.explanation.map_or(&[][..], |explanation| &explanation.failures);
        all.chunk_by(|a, b| a.verdict == b.verdict).map(|same| (same[0].verdict, same.len())).collect()
    }
}

fn root_link(root: &model::RootCause) -> Option<&str> {
    root.url.as_ref()?.web_link()
}

fn log_link(log: &model::LogEvidence) -> Option<&str> {
    log.url.as_ref()?.web_link()
}

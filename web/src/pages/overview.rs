use std::sync::Arc;

use analysis::{
    Change, Comparison, Coverage, GroupRow, Health, Rate, Status, TestRow,
    triage::{Cause, Stage},
    views::{Day, Mark, TestCatalog},
};
use model::{Origin, Problem, Time};

use super::prelude::*;

#[derive(Template)]
#[template(path = "pages/overview.html")]
pub struct Overview<'a> {
    pub ui: &'a Ui,
    /// The first few, each with its project.
    pub branches: Paged<'a, (String, Arc<Health>)>,
    pub jobs: &'a [GroupRow],
    pub days: &'a [Day],
    pub catalog: &'a TestCatalog,
    pub inbox: Inbox<'a>,
    pub open_advice: usize,
    /// Of the inbox's page.
    pub coverage: Coverage,
    pub flakes: &'a [(&'a TestRow, Vec<Mark>)],
    /// All that began in the window's last week.
    pub changes: &'a [&'a Change],
    pub sources: &'a [Source],
}

pub struct Inbox<'a> {
    /// Whoever's they are asked for, in every stage.
    pub all: &'a [&'a Cause],
    pub page: Paged<'a, &'a Cause>,
}

impl Inbox<'_> {
    fn stages(&self) -> [(Stage, usize); 5] {
        [Stage::New, Stage::Taken, Stage::Fixed, Stage::FailedAgain, Stage::Confirmed]
            .map(|stage| (stage, self.all.iter().filter(|cause| cause.stage == stage).count()))
    }

    fn open(&self) -> usize {
        self.all.iter().filter(|cause| cause.stage.is_open()).count()
    }
}

impl Overview<'_> {
    fn green(&self) -> Rate {
        self.days.iter().map(|day| Rate::new(day.passed, day.passed + day.failed)).sum()
    }
}

#[derive(Template)]
#[template(path = "pages/branches.html")]
pub struct Branches<'a> {
    pub ui: &'a Ui,
    pub page: Paged<'a, (String, Arc<Health>)>,
}

#[derive(Template)]
#[template(path = "pages/health.html")]
pub struct HealthPage<'a> {
    pub ui: &'a Ui,
    pub health: &'a Health,
    /// None where no project has the branch.
    pub project: Option<&'a str>,
    /// Those that fail on the branch.
    pub causes: &'a [&'a Cause],
    pub days: &'a [Day],
}

impl HealthPage<'_> {
    fn badge_markdown(&self) -> String {
        let (ui, branch) = (self.ui, &self.health.branch);
        format!(
            "[![Health of {}]({})]({})",
            model::text::markdown(branch),
            ui.absolute(ui.badge(branch)),
            ui.absolute(ui.here())
        )
    }
}

#[derive(Template)]
#[template(path = "pages/compare.html")]
pub struct Compare<'a> {
    pub ui: &'a Ui,
    pub comparison: &'a Comparison,
    pub page: Paged<'a, analysis::TestDifference>,
}

impl Compare<'_> {
    fn sides(&self) -> [&analysis::BranchSummary; 2] {
        [&self.comparison.branch, &self.comparison.against]
    }
}

/// How a configured source is doing.
pub struct Source {
    pub name: String,
    pub project: String,
    pub kind: Origin,
    pub locations: Vec<String>,
    pub state: &'static str,
    /// Whether its stored runs can be taken for the present.
    pub is_current: bool,
    pub last_success: Option<Time>,
    pub newest_run: Option<Time>,
    pub error: Option<String>,
    pub partial_runs: usize,
    pub problem_count: usize,
    pub problems: Vec<Problem>,
    pub jobs_without_tests: Vec<String>,
    pub rate_limit_remaining: Option<u64>,
}

#[derive(Template)]
#[template(path = "pages/sources.html")]
pub struct Sources<'a> {
    pub ui: &'a Ui,
    pub sources: &'a [Source],
}

/// For a database with no runs.
#[derive(Template)]
#[template(path = "pages/welcome.html")]
pub struct Welcome<'a> {
    pub ui: &'a Ui,
    pub sources: &'a [Source],
}

#[derive(Template)]
#[template(path = "pages/trouble.html")]
pub struct Trouble<'a> {
    pub ui: &'a Ui,
    pub title: &'a str,
    pub detail: &'a str,
    /// A filter is wrong, so the filters are shown.
    pub is_of_filters: bool,
}

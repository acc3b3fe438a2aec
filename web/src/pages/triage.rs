use analysis::triage::{Activity, Preview, RenameSuggestion, Week};

use super::prelude::*;

#[derive(Template)]
#[template(path = "pages/decisions.html")]
pub struct Decisions<'a> {
    pub ui: &'a Ui,
    pub waivers: &'a [&'a Activity],
    pub incidents: &'a [&'a Activity],
    pub renames: &'a [RenameSuggestion],
    pub page: Paged<'a, Activity>,
}

#[derive(Template)]
#[template(path = "pages/known_issues.html")]
pub struct KnownIssues<'a> {
    pub ui: &'a Ui,
    pub issues: &'a [Activity],
    /// Of the cluster or the pattern that the page was given.
    pub preview: Option<&'a Preview>,
}

#[derive(Template)]
#[template(path = "pages/summary.html")]
pub struct Summary<'a> {
    pub ui: &'a Ui,
    pub week: &'a Week,
}

impl Summary<'_> {
    fn moved_by(&self, days: i64) -> crate::link::Link<'_> {
        self.ui.here().with("until", (self.week.until + chrono::TimeDelta::days(days)).date_naive())
    }
}

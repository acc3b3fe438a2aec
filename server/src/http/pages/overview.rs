use analysis::{Status, views::TestQuery};
use chrono::TimeDelta;
use service::{
    queries::{Freshness, Snapshot, Views},
    sources::SourceStatus,
};
use web::{
    Ui,
    pages::{Branches, Compare, HealthPage, Overview, Source, Sources, Tests, Welcome},
    render,
};

use super::visit::{Html, ROWS, Visit};
use crate::questions::parameters::{OfBranch, TwoBranches};

pub(in crate::http) const OVERVIEW_BRANCHES: usize = 6;
const OVERVIEW_ROWS: usize = 5;

pub(super) async fn overview(visit: Visit) -> Html {
    let sources = source_states(&visit).await?;
    if visit.ui.facets.projects.is_empty() {
        return Ok(render(&Welcome { ui: &visit.ui, sources: &sources })?);
    }
    let branches = visit.views.branches(&visit.filter, OVERVIEW_BRANCHES).await?;
    let found = visit.views.queries.advice(&visit.snapshot).await?;
    let show = move |_: &Visit, ui: &Ui, snapshot: &Snapshot| {
        let (catalog, jobs) = (snapshot.catalog(), snapshot.rates("job"));
        let flaky = catalog.select(&TestQuery { status: Some(Status::Flaky), ..TestQuery::default() });
        let recent = |test| snapshot.analysis.recent(snapshot.index(), test, Tests::RECENT);
        let week = ui.scope.map(|scope| scope.last - TimeDelta::days(7));
        let began = snapshot.changes().iter().take_while(|change| Some(change.began.started) >= week);
        Ok(render(&Overview {
            ui,
            branches: &branches,
            jobs: &jobs[..jobs.len().min(ROWS)],
            days: snapshot.days(),
            catalog,
            advice: found.open(),
            coverage: found.coverage(found.open().iter().take(Overview::PIECES)),
            flakes: &Vec::from_iter(flaky.into_iter().take(OVERVIEW_ROWS).map(|test| (test, recent(test.id)))),
            changes: &Vec::from_iter(began.filter(|change| change.began_in_window)),
            sources: &sources,
        })?)
    };
    visit.show(show).await
}

pub(super) async fn branches(Visit { views, filter, ui, .. }: Visit) -> Html {
    Ok(render(&Branches { ui: &ui, branches: &views.branches(&filter, Views::MAX_BRANCHES).await? })?)
}

pub(super) async fn health(visit: Visit) -> Html {
    if visit.filter.branch.is_none() {
        return branches(visit).await;
    }
    let OfBranch { branch, at } = visit.params.parse()?;
    let health = visit.views.health(&visit.filter, &branch, at, Freshness::Recent).await?;
    visit.show(move |_, ui, snapshot| Ok(render(&HealthPage { ui, health: &health, days: snapshot.days() })?)).await
}

pub(super) async fn compare(visit: Visit) -> Html {
    let Ok(TwoBranches { branch, against }) = visit.params.parse() else { return branches(visit).await };
    let comparison = visit.views.comparison(&visit.filter, branch, against).await?;
    Ok(render(&Compare { ui: &visit.ui, comparison: &comparison, page: visit.page(&comparison.tests) })?)
}

pub(super) async fn sources(visit: Visit) -> Html {
    Ok(render(&Sources { ui: &visit.ui, sources: &source_states(&visit).await? })?)
}

/// Those that are not current come first.
async fn source_states(visit: &Visit) -> service::Result<Vec<Source>> {
    let shown = |SourceStatus { name, project, kind, locations, state, health, .. }| Source {
        name,
        project,
        kind,
        locations,
        state: state.into(),
        is_current: state.is_current(),
        last_success: health.last_success,
        newest_run: health.newest_run,
        error: health.error,
        partial_runs: health.partial_runs,
        problem_count: health.problem_count,
        problems: health.problems,
        jobs_without_tests: Vec::from_iter(health.jobs_without_tests),
        rate_limit_remaining: health.rate_limit_remaining,
    };
    let mut sources: Vec<_> =
        visit.views.queries.sources.statuses(visit.filter.project.as_deref()).await?.into_iter().map(shown).collect();
    sources.sort_by_key(|source| source.is_current);
    Ok(sources)
}

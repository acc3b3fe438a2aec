use analysis::{Status, triage::Cause, views::TestQuery};
use chrono::TimeDelta;
use model::Id;
use service::{
    queries::{CauseQuery, Freshness, Snapshot},
    sources::SourceStatus,
};
use web::{
    Paged, Ui,
    pages::{Branches, Compare, HealthPage, Inbox, Overview, Source, Sources, Tests, Welcome},
    render,
};

use super::visit::{Html, ROWS, Visit};
use crate::questions::parameters::{Causes, OfBranch, TwoBranches};

pub(in crate::http) const OVERVIEW_BRANCHES: usize = 6;
const OVERVIEW_ROWS: usize = 5;
const INBOX_ROWS: usize = 10;
const BRANCH_CARDS: usize = 24;

pub(super) async fn overview(visit: Visit) -> Html {
    let sources = source_states(&visit).await?;
    if visit.ui.facets.projects.is_empty() {
        return Ok(render(&Welcome { ui: &visit.ui, sources: &sources })?);
    }
    let names = visit.views.branch_names(&visit.filter).await?;
    let branches = visit.views.verdicts(&visit.filter, Paged::new(&names, 0, OVERVIEW_BRANCHES).rows).await?;
    let (causes, query) = (visit.views.causes(&visit.filter).await?, CauseQuery::from(visit.params.parse::<Causes>()?));
    let found = visit.views.queries.advice(&visit.snapshot).await?;
    let show = move |visit: &Visit, ui: &Ui, snapshot: &Snapshot| {
        let select = |query: &CauseQuery| visit.views.queries.select_causes(&causes, query, &visit.views.caller);
        let (all, selected) = (select(&CauseQuery { stage: None, all: true, ..query.clone() }), select(&query));
        let page = Paged::new(&selected, visit.offset, INBOX_ROWS);
        let is_shown = |id: &Id| page.rows.iter().any(|cause| cause.id == *id || cause.merged.contains(id));
        let (catalog, jobs) = (snapshot.catalog(), snapshot.rates("job"));
        let flaky = catalog.select(&TestQuery { status: Some(Status::Flaky), ..TestQuery::default() });
        let recent = |test| snapshot.analysis.recent(snapshot.index(), test, Tests::RECENT);
        let week = ui.scope.map(|scope| scope.last - TimeDelta::days(7));
        let began = snapshot.changes().iter().take_while(|change| Some(change.began.started) >= week);
        Ok(render(&Overview {
            ui,
            branches: Paged::new(&names, 0, OVERVIEW_BRANCHES).of(&branches),
            jobs: &jobs[..jobs.len().min(ROWS)],
            days: snapshot.days(),
            catalog,
            open_advice: found.open().len(),
            coverage: found.coverage(found.advice.iter().filter(|advice| is_shown(&advice.id))),
            inbox: Inbox { all: &all, page },
            flakes: &Vec::from_iter(flaky.into_iter().take(OVERVIEW_ROWS).map(|test| (test, recent(test.id)))),
            changes: &Vec::from_iter(began.filter(|change| change.began_in_window)),
            sources: &sources,
        })?)
    };
    visit.show(show).await
}

pub(super) async fn branches(Visit { views, filter, ui, offset, .. }: Visit) -> Html {
    let names = views.branch_names(&filter).await?;
    let page = Paged::new(&names, offset, BRANCH_CARDS);
    Ok(render(&Branches { ui: &ui, page: page.of(&views.verdicts(&filter, page.rows).await?) })?)
}

pub(super) async fn health(visit: Visit) -> Html {
    if visit.filter.branch.is_none() {
        return branches(visit).await;
    }
    let OfBranch { branch, at } = visit.params.parse()?;
    let health = visit.views.health(&visit.filter, &branch, at, Freshness::Recent).await?;
    let project = visit.views.branch_names(&visit.filter).await?.pop().map(|(project, _)| project);
    let causes = if health.passes { Vec::new() } else { visit.views.causes(&visit.filter).await? };
    let show = move |_: &Visit, ui: &Ui, snapshot: &Snapshot| {
        let fails_here = |cause: &&Cause| cause.has_advice && cause.footprint.is_in(None, Some(&branch));
        let causes = &Vec::from_iter(causes.iter().filter(fails_here));
        Ok(render(&HealthPage { ui, health: &health, project: project.as_deref(), causes, days: snapshot.days() })?)
    };
    visit.show(show).await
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

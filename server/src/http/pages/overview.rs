use analysis::{
    AdviceState, Status,
    views::{TestOrder, TestQuery},
};
use anyhow::Result;
use chrono::TimeDelta;
use web::{
    Paged,
    pages::{Branches, Compare, HealthPage, Overview, Source, Sources, Tests, Welcome},
    render,
};

use super::{ROWS, Visit};
use crate::{
    ask::Freshness,
    http::{Asked, asked::MAX_BRANCHES},
    sources::{SourceStatus, statuses},
};

pub(in crate::http) const OVERVIEW_BRANCHES: usize = 6;
const OVERVIEW_ROWS: usize = 5;

pub(super) async fn overview(visit: Visit) -> Result<String> {
    let sources = source_states(&visit.asked).await?;
    if visit.ui.facets.projects.is_empty() {
        return Ok(render(&Welcome { ui: &visit.ui, sources: &sources })?);
    }
    let branches = visit.asked.branches(OVERVIEW_BRANCHES).await?;
    let found = visit.asked.app().advice(&visit.snapshot).await?;
    visit
        .show(move |ui, snapshot, _| {
            let (catalog, index, changes, jobs) =
                (snapshot.catalog(), snapshot.index(), snapshot.changes(), snapshot.rates_by("job")?);
            let flaky = catalog.select(&TestQuery {
                status: Some(Status::Flaky),
                order: TestOrder::Worst,
                ..TestQuery::default()
            });
            let recent = |test| snapshot.analysis.recent(&index, test, Tests::RECENT);
            let flakes: Vec<_> = flaky.into_iter().take(OVERVIEW_ROWS).map(|test| (test, recent(test.id))).collect();
            let week = ui.scope.map(|scope| scope.last - TimeDelta::days(7));
            let began = changes.iter().take_while(|change| Some(change.began.started) >= week);
            let open = &found.advice[..found.advice.partition_point(|advice| advice.state == AdviceState::Open)];
            Ok(render(&Overview {
                ui,
                branches: &branches,
                jobs: &jobs[..jobs.len().min(ROWS)],
                days: &snapshot.days(),
                catalog: &catalog,
                advice: open,
                coverage: found.coverage(open.iter().take(Overview::PIECES)),
                flakes: &flakes,
                changes: &began.filter(|change| change.began_in_window).collect::<Vec<_>>(),
                sources: &sources,
            })?)
        })
        .await
}

pub(super) async fn branches(visit: Visit) -> Result<String> {
    Ok(render(&Branches { ui: &visit.ui, branches: &visit.asked.branches(MAX_BRANCHES).await? })?)
}

pub(super) async fn health(visit: Visit) -> Result<String> {
    if visit.asked.filter.branch.is_none() {
        return branches(visit).await;
    }
    let health = visit.asked.health(Freshness::Recent).await?;
    visit.show(move |ui, snapshot, _| Ok(render(&HealthPage { ui, health: &health, days: &snapshot.days() })?)).await
}

pub(super) async fn compare(visit: Visit) -> Result<String> {
    if visit.asked.filter.branch.is_none() || visit.asked.params.get("against").is_none() {
        return branches(visit).await;
    }
    let comparison = visit.asked.comparison().await?;
    let page = Paged::new(&comparison.tests, visit.asked.params.offset()?, ROWS);
    Ok(render(&Compare { ui: &visit.ui, comparison: &comparison, page })?)
}

pub(super) async fn sources(visit: Visit) -> Result<String> {
    Ok(render(&Sources { ui: &visit.ui, sources: &source_states(&visit.asked).await? })?)
}

/// Those that are not current come first.
async fn source_states(asked: &Asked) -> Result<Vec<Source>> {
    let shown = |SourceStatus { name, project, kind, locations, state, health, .. }| Source {
        name,
        project,
        kind,
        locations,
        state: state.label(),
        is_current: state.is_current(),
        last_success: health.last_success,
        newest_run: health.newest_run,
        error: health.error,
        partial_runs: health.partial_runs,
        problem_count: health.problem_count,
        problems: health.problems,
        rate_limit_remaining: health.rate_limit_remaining,
    };
    let mut sources: Vec<_> =
        statuses(asked.app(), asked.filter.project.as_deref()).await?.into_iter().map(shown).collect();
    sources.sort_by_key(|source| source.is_current);
    Ok(sources)
}

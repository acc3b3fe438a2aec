use std::collections::BTreeSet;

use model::{Filter, Id, RunOutcome};
use serde::Deserialize;
use service::queries::{Snapshot, not_in_window};
use web::{
    Paged, Ui,
    pages::{Cluster, Failures, Regions, Run, Runs},
    render,
};

use super::visit::{Html, Visit};
use crate::questions::parameters::{self, ById, Clusters};

const FAILURES_OF_A_RUN: usize = 200;

pub(super) fn regions(visit: &Visit, ui: &Ui, snapshot: &Snapshot) -> Html {
    let (totals, skus, coverage) = (snapshot.rates("region"), visit.page(snapshot.skus()), *snapshot.region_coverage());
    Ok(render(&Regions { ui, rows: snapshot.regions(), totals: &totals, skus, coverage })?)
}

pub(super) fn failures(visit: &Visit, ui: &Ui, snapshot: &Snapshot) -> Html {
    let (Clusters { q, category }, clusters) = (visit.params.parse()?, snapshot.clusters());
    let categories: BTreeSet<_> =
        clusters.select("", None).iter().map(|each| each.row.category).chain(category).collect();
    let (found, are_nearest) = clusters.search(&q, category);
    Ok(render(&Failures {
        are_nearest,
        ui,
        page: visit.page(&found),
        categories: &Vec::from_iter(categories),
        first: snapshot.first_failures(),
    })?)
}

pub(super) fn cluster(visit: &Visit, ui: &Ui, snapshot: &Snapshot) -> Html {
    let ById { id } = visit.params.parse()?;
    let detail = snapshot.clusters().get(id).ok_or_else(|| not_in_window("cluster", id))?;
    Ok(render(&Cluster { ui, detail, first: snapshot.first_failures() })?)
}

pub(super) async fn runs(mut visit: Visit) -> Html {
    let query = visit.params.parse::<parameters::Runs>()?.into_query(&visit.views, &visit.filter).await?;
    // A pull request is found however old it is, unless a window was chosen.
    let Filter { project, days, since, until, .. } = &visit.filter;
    if let Some(number) = query.pr.filter(|_| days.is_none() && since.is_none() && until.is_none()) {
        let all = visit.views.queries.runs_of_pull(project.as_deref(), number).await?;
        if let Some((first, last)) =
            all.first().zip(all.last()).filter(|(first, _)| first.started < visit.snapshot.window.since)
        {
            let filter = Filter { since: Some(first.started), until: Some(last.started), ..visit.filter.clone() };
            visit.snapshot = visit.views.snapshot(&filter).await?;
            visit.ui.scope = visit.snapshot.analysis.scope_of_runs();
        }
    }
    let show = move |visit: &Visit, ui: &Ui, snapshot: &Snapshot| {
        let (found, history) =
            (snapshot.analysis.select_runs(snapshot.index(), snapshot.runs(), &query), snapshot.analysis.history());
        let test = query.test.and_then(|id| history.find_test(id)).map(|test| history.test(test));
        let test =
            test.filter(|own| visit.views.admit(Some(&own.project)).is_ok()).map(|own| (own.id, own.test.name()));
        Ok(render(&Runs { ui, page: visit.page(&found), test })?)
    };
    visit.show(show).await
}

pub(super) async fn run(visit: Visit) -> Html {
    #[derive(Deserialize)]
    struct Asked {
        explain: Option<bool>,
        /// Show the page that has its failure.
        test: Option<Id>,
    }
    let (ById { id }, Asked { explain, test }) = (visit.params.parse()?, visit.params.parse()?);
    let (run, detail, is_large) = visit.views.run(visit.filter.project.as_deref(), id).await?;
    // Explaining a run analyses the month before it.
    let is_wanted = explain == Some(true) || !is_large;
    let explanation = match is_wanted && (detail.run.failed > 0 || run.outcome != RunOutcome::Passed) {
        true => Some(visit.views.explain(&[run]).await?),
        false => None,
    };
    let show = move |visit: &Visit, ui: &Ui, _: &Snapshot| {
        let wanted = detail.failures.iter().position(|failure| test.is_some() && failure.test_id == test);
        let offset = wanted
            .filter(|_| visit.params.get("offset").is_none())
            .map_or(visit.offset, |at| at - at % FAILURES_OF_A_RUN);
        let page = Paged::new(&detail.failures, offset, FAILURES_OF_A_RUN);
        Ok(render(&Run { ui, detail: &detail, page, explanation: explanation.as_ref() })?)
    };
    visit.show(show).await
}

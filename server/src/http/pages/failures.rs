use std::collections::BTreeSet;

use model::RunOutcome;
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
    Ok(render(&Failures { are_nearest, ui, page: visit.page(&found), categories: &Vec::from_iter(categories) })?)
}

pub(super) fn cluster(visit: &Visit, ui: &Ui, snapshot: &Snapshot) -> Html {
    let ById { id } = visit.params.parse()?;
    Ok(render(&Cluster { ui, detail: snapshot.clusters().get(id).ok_or_else(|| not_in_window("cluster", id))? })?)
}

pub(super) fn runs(visit: &Visit, ui: &Ui, snapshot: &Snapshot) -> Html {
    let (query, history) = (visit.params.parse::<parameters::Runs>()?.into(), snapshot.analysis.history());
    let found = snapshot.analysis.select_runs(snapshot.index(), snapshot.runs(), &query);
    let test = query.test.and_then(|id| history.find_test(id)).map(|test| history.test(test).test.name());
    Ok(render(&Runs { ui, page: visit.page(&found), test })?)
}

pub(super) async fn run(visit: Visit) -> Html {
    #[derive(Deserialize)]
    struct Asked {
        explain: Option<bool>,
    }
    let (ById { id }, Asked { explain }) = (visit.params.parse()?, visit.params.parse()?);
    let (run, detail, is_large) = visit.views.run(visit.filter.project.as_deref(), id).await?;
    // Explaining a run analyses the month before it.
    let is_wanted = explain == Some(true) || !is_large;
    let explanation = match is_wanted && (detail.run.failed > 0 || run.outcome != RunOutcome::Passed) {
        true => Some(visit.views.explain(&[run]).await?),
        false => None,
    };
    let show = move |visit: &Visit, ui: &Ui, _: &Snapshot| {
        let page = Paged::new(&detail.failures, visit.offset, FAILURES_OF_A_RUN);
        Ok(render(&Run { ui, detail: &detail, page, explanation: explanation.as_ref() })?)
    };
    visit.show(show).await
}

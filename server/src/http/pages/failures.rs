use std::collections::BTreeSet;

use anyhow::Result;
use model::RunOutcome;
use web::{
    Paged,
    pages::{Cluster, Failures, Regions, Run, Runs},
    render,
};

use super::{ROWS, Visit};
use crate::http::asked::not_in_window;

const FAILURES_OF_A_RUN: usize = 200;

pub(super) async fn regions(visit: Visit) -> Result<String> {
    visit
        .show(|ui, snapshot, params| {
            let (rows, totals, skus) = (snapshot.region_rows()?, snapshot.rates_by("region")?, snapshot.skus());
            let skus = Paged::new(&skus, params.offset()?, ROWS);
            Ok(render(&Regions { ui, rows: &rows, totals: &totals, skus, coverage: *snapshot.coverage() })?)
        })
        .await
}

pub(super) async fn failures(visit: Visit) -> Result<String> {
    visit
        .show(|ui, snapshot, params| {
            let (clusters, category) = (snapshot.clusters()?, params.choice("category")?);
            let found = clusters.select(params.get("q").unwrap_or_default(), category);
            let categories: BTreeSet<_> =
                clusters.select("", None).iter().map(|each| each.row.category).chain(category).collect();
            let page = Paged::new(&found, params.offset()?, ROWS);
            Ok(render(&Failures { ui, page, categories: &Vec::from_iter(categories) })?)
        })
        .await
}

pub(super) async fn cluster(visit: Visit) -> Result<String> {
    visit
        .show(|ui, snapshot, params| {
            let (id, clusters) = (params.subject()?, snapshot.clusters()?);
            Ok(render(&Cluster { ui, detail: clusters.get(id).ok_or_else(|| not_in_window("cluster", id))? })?)
        })
        .await
}

pub(super) async fn runs(visit: Visit) -> Result<String> {
    visit
        .show(|ui, snapshot, params| {
            let (rows, query, history) = (snapshot.run_rows(), params.run_query()?, snapshot.analysis.history());
            let found = snapshot.analysis.select_runs(&snapshot.index(), &rows, &query);
            let test = query.test.and_then(|id| history.find_test(id)).map(|test| history.test(test).test.name());
            Ok(render(&Runs { ui, page: Paged::new(&found, params.offset()?, ROWS), test })?)
        })
        .await
}

pub(super) async fn run(visit: Visit) -> Result<String> {
    let (run, detail, snapshot) = visit.asked.run().await?;
    // Explaining a run analyses the month before it.
    let is_wanted = visit.asked.params.flag("explain")? || !snapshot.is_large();
    let explanation = match is_wanted && (detail.run.failed > 0 || run.outcome != RunOutcome::Passed) {
        true => Some(visit.asked.explain(&[run]).await?),
        false => None,
    };
    visit
        .show(move |ui, _, params| {
            let page = Paged::new(&detail.failures, params.offset()?, FAILURES_OF_A_RUN);
            Ok(render(&Run { ui, detail: &detail, page, explanation: explanation.as_ref() })?)
        })
        .await
}

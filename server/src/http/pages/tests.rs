use anyhow::Result;
use web::{
    Paged,
    pages::{Changes, GridPage, Suites, Test, Tests},
    render,
};

use super::{ROWS, Visit};
use crate::http::asked::GRID_COLUMNS;

pub(super) async fn tests(visit: Visit) -> Result<String> {
    visit
        .show(|ui, snapshot, params| {
            let (catalog, index) = (snapshot.catalog(), snapshot.index());
            let found = catalog.select(&params.test_query()?);
            let page = Paged::new(&found, params.offset()?, ROWS);
            let recent: Vec<_> =
                page.rows.iter().map(|test| snapshot.analysis.recent(&index, test.id, Tests::RECENT)).collect();
            Ok(render(&Tests { ui, catalog: &catalog, page, recent: &recent })?)
        })
        .await
}

pub(super) async fn test(visit: Visit) -> Result<String> {
    let detail = visit.asked.test(visit.asked.params.subject()?).await?;
    visit.show(move |ui, _, _| Ok(render(&Test { ui, detail: &detail })?)).await
}

pub(super) async fn suites(visit: Visit) -> Result<String> {
    visit
        .show(|ui, snapshot, params| {
            let (by, offset) = (params.get("by").unwrap_or("job"), params.offset()?);
            let (groups, suites) = match by {
                "suite" => (Default::default(), snapshot.suite_rows()?),
                _ => (snapshot.rates_by(by)?, Default::default()),
            };
            Ok(render(&Suites {
                ui,
                by,
                groups: Paged::new(&groups, offset, ROWS),
                suites: Paged::new(&suites, offset, ROWS),
            })?)
        })
        .await
}

pub(super) async fn grid(visit: Visit) -> Result<String> {
    visit
        .show(|ui, snapshot, params| {
            let catalog = snapshot.catalog();
            let found = catalog.select(&params.test_query()?);
            let page = Paged::new(&found, params.offset()?, ROWS);
            Ok(render(&GridPage {
                ui,
                grid: &snapshot.analysis.grid(&snapshot.index(), page.rows, GRID_COLUMNS),
                page,
            })?)
        })
        .await
}

pub(super) async fn changes(visit: Visit) -> Result<String> {
    visit
        .show(|ui, snapshot, params| {
            Ok(render(&Changes { ui, page: Paged::new(&snapshot.changes(), params.offset()?, ROWS) })?)
        })
        .await
}

use service::queries::{Snapshot, Views};
use web::{
    Ui,
    pages::{Changes, GridPage, Suites, Test, Tests},
    render,
};

use super::visit::{Html, Visit};
use crate::questions::parameters::{self, By, ById};

pub(super) fn tests(visit: &Visit, ui: &Ui, snapshot: &Snapshot) -> Html {
    let found = snapshot.catalog().search(&visit.params.parse::<parameters::Tests>()?.into());
    let page = visit.page(&found);
    let recent = page.rows.iter().map(|test| snapshot.analysis.recent(snapshot.index(), test.id, Tests::RECENT));
    Ok(render(&Tests { ui, catalog: snapshot.catalog(), recent: &Vec::from_iter(recent), page })?)
}

pub(super) async fn test(visit: Visit) -> Html {
    let detail = visit.views.test(&visit.filter, visit.params.parse::<ById>()?.id).await?;
    visit.show(move |_, ui, _| Ok(render(&Test { ui, detail: &detail })?)).await
}

pub(super) fn suites(visit: &Visit, ui: &Ui, snapshot: &Snapshot) -> Html {
    let by: By = visit.params.parse()?;
    let (groups, suites) = match by.dimension() {
        "suite" => (Default::default(), &snapshot.suites()[..]),
        other => (snapshot.rates(other), &[][..]),
    };
    Ok(render(&Suites { ui, by: by.dimension(), groups: visit.page(&groups), suites: visit.page(suites) })?)
}

pub(super) fn grid(visit: &Visit, ui: &Ui, snapshot: &Snapshot) -> Html {
    let found = snapshot.catalog().search(&visit.params.parse::<parameters::Tests>()?.into());
    let page = visit.page(&found);
    Ok(render(&GridPage { ui, grid: &snapshot.analysis.grid(snapshot.index(), page.rows, Views::GRID_COLUMNS), page })?)
}

pub(super) fn changes(visit: &Visit, ui: &Ui, snapshot: &Snapshot) -> Html {
    Ok(render(&Changes { ui, page: visit.page(snapshot.changes()) })?)
}

use analysis::{TestRow, views::TestQuery};
use service::queries::{Snapshot, Views};
use web::{
    Ui,
    pages::{Changes, GridPage, Suites, Test, Tests},
    render,
};

use super::visit::{Html, Visit};
use crate::questions::parameters::{self, By, ById};

pub(super) fn tests(visit: &Visit, ui: &Ui, snapshot: &Snapshot) -> Html {
    let query = TestQuery::from(visit.params.parse::<parameters::Tests>()?);
    let found = snapshot.catalog().search(&TestQuery { status: None, ..query });
    let listed =
        Vec::from_iter(found.iter().copied().filter(|test| query.status.is_none_or(|status| status == test.status)));
    let page = visit.page(&listed);
    let recent = page.rows.iter().map(|test| snapshot.analysis.recent(snapshot.index(), test.id, Tests::RECENT));
    let unstable_names = snapshot.unstable_names().as_ref();
    Ok(render(&Tests { ui, unstable_names, found: &found, recent: &Vec::from_iter(recent), page })?)
}

pub(super) async fn test(visit: Visit) -> Html {
    let detail = visit.views.test(&visit.filter, visit.params.parse::<ById>()?.id).await?;
    let journal = visit.views.queries.database.journal().await?;
    let show = move |_: &Visit, ui: &Ui, snapshot: &Snapshot| {
        let TestRow { id, project, former_ids, .. } = &detail.test;
        let entries = journal.about(project, former_ids.iter().chain([id]).copied());
        let activity = &Vec::from_iter(entries.into_iter().map(|entry| journal.activity(entry)));
        Ok(render(&Test { ui, detail: &detail, first_failure: snapshot.first_failures().get(id).copied(), activity })?)
    };
    visit.show(show).await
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

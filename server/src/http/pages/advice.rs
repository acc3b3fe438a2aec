use service::queries::Snapshot;
use web::{
    pages::{AdviceList, AdvicePage, Quarantine, Verifications},
    render,
};

use super::visit::{Html, Visit};
use crate::questions::parameters::{All, ById};

pub(super) async fn list(visit: Visit) -> Html {
    let (All { all }, found) = (visit.params.parse()?, visit.views.advice(&visit.filter).await?);
    let (page, questions) = (visit.page(if all { &found.advice } else { found.open() }), &found.questions);
    let (open, total, coverage) = (found.open().len(), found.advice.len(), found.coverage(page.rows));
    Ok(render(&AdviceList { ui: &visit.ui, page, open, total, coverage, questions })?)
}

pub(super) async fn one(Visit { views, params, filter, ui, .. }: Visit) -> Html {
    let (advice, patch) = views.advice_with_patch(&filter, params.parse::<ById>()?.id).await?;
    // Advice looks further back than the window, in which the test may not have run.
    let (first, has_run) =
        (advice.test_ids.first().copied(), |own: &Snapshot, id| !own.analysis.recent(own.index(), id, 1).is_empty());
    let test = match views.look(&filter, move |own| Ok(first.filter(|id| has_run(own, *id)))).await? {
        Some(id) => Some(views.test(&filter, id).await?),
        None => None,
    };
    Ok(render(&AdvicePage { ui: &ui, advice: &advice, patch: &patch, test: test.as_ref() })?)
}

pub(super) async fn quarantine(visit: Visit) -> Html {
    let rows = visit.views.quarantine(visit.filter.project.as_deref()).await?;
    Ok(render(&Quarantine { ui: &visit.ui, page: visit.page(&rows) })?)
}

pub(super) async fn verifications(visit: Visit) -> Html {
    let all = visit.views.queries.verifications(visit.filter.project.as_deref()).await?;
    Ok(render(&Verifications { ui: &visit.ui, page: visit.page(&all) })?)
}

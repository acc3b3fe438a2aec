use analysis::triage::Cause;
use model::Filter;
use service::queries::{CauseDetail, Snapshot};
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

pub(super) async fn one(Visit { views, params, filter, ui, snapshot, executions, .. }: Visit) -> Html {
    let CauseDetail { cause, activity, version } = views.cause(&filter, params.parse::<ById>()?.id).await?;
    let standing = views.queries.standing_advice(&snapshot).await?.advice;
    let advice = standing.iter().find(|advice| advice.id == cause.id);
    let patch = views.patch(&filter, advice.iter().map(|advice| advice.id).collect()).await?;
    // Advice looks further back than the window, in which the test may not have run.
    let first = advice.and_then(|advice| advice.test_ids.first().copied());
    let has_run = |own: &Snapshot, id| !own.analysis.recent(own.index(), id, 1).is_empty();
    let test = match views.look(&filter, move |own| Ok(first.filter(|id| has_run(own, *id)))).await? {
        Some(id) => Some(views.test(&filter, id).await?),
        None => None,
    };
    let causes = views.causes(&filter).await?;
    let is_other = |other: &&Cause| other.id != cause.id && other.project == cause.project && other.stage.is_open();
    let others = &Vec::from_iter(causes.iter().filter(|other| is_other(other) || cause.merged.contains(&other.id)));
    let can_be_verified = !executions.suites.is_empty()
        && executions.experiment_for(&Filter::of(Some(&cause.project)), cause.id, None).await.is_ok();
    let can_be_bisected = !executions.suites.is_empty()
        && advice.is_some_and(|advice| advice.culprit.is_none())
        && executions.search_for(&Filter::of(Some(&cause.project)), cause.id, None).await.is_ok();
    let needs_code = advice.is_some_and(|advice| !advice.changes_a_setting());
    let brief = if needs_code { Some(views.brief(&filter, cause.id).await?) } else { None };
    let (ui, cause, activity, patch, test) = (&ui, &cause, &activity[..], &patch, test.as_ref());
    Ok(render(&AdvicePage {
        ui,
        cause,
        activity,
        version,
        others,
        advice,
        patch,
        can_be_verified,
        can_be_bisected,
        brief,
        test,
    })?)
}

pub(super) async fn quarantine(visit: Visit) -> Html {
    let rows = visit.views.quarantine(visit.filter.project.as_deref()).await?;
    Ok(render(&Quarantine { ui: &visit.ui, page: visit.page(&rows) })?)
}

pub(super) async fn verifications(visit: Visit) -> Html {
    let all = visit.views.queries.verifications(visit.filter.project.as_deref()).await?;
    let bisections = &visit.views.queries.bisections(visit.filter.project.as_deref()).await?;
    Ok(render(&Verifications { ui: &visit.ui, bisections, page: visit.page(&all) })?)
}

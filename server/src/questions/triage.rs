//! The questions about what people are doing.

use std::sync::Arc;

use analysis::{
    brief::Brief,
    triage::{Activity, Cause, Preview, RenameSuggestion, Week},
};
use chrono::Utc;
use service::{
    Result, Triage,
    queries::{CauseDetail, Views},
};

use super::{
    answer::{List, One, Paging, one},
    parameters::{ById, Causes, Entries, Matching, OfOwner, OfProject},
};
use crate::filter::FilterArgs;

pub(super) async fn causes(
    views: Arc<Views>,
    query: Causes,
    filter: FilterArgs,
    paging: Paging,
) -> Result<List<Cause>> {
    let all = views.causes(&filter.into()).await?;
    paging.of(&views.queries.select_causes(&all, &query.into(), &views.caller))
}

pub(super) async fn cause(views: Arc<Views>, ById { id }: ById, filter: FilterArgs) -> Result<One<CauseDetail>> {
    one(&views.cause(&filter.into(), id).await?)
}

pub(super) async fn brief(views: Arc<Views>, ById { id }: ById, filter: FilterArgs) -> Result<One<Brief>> {
    one(&views.brief(&filter.into(), id).await?)
}

pub(super) async fn activity(
    views: Arc<Views>,
    asked: Entries,
    of: OfProject,
    paging: Paging,
) -> Result<List<Activity>> {
    let mut all = views.queries.activity(of.project.as_deref()).await?;
    all.retain(|each| {
        asked.action.iter().all(|action| *action == each.action) && (!asked.standing || each.stands(Utc::now()))
    });
    paging.of(&all)
}

pub(super) async fn preview_known_issue(views: Arc<Views>, asked: Matching, of: OfProject) -> Result<One<Preview>> {
    let matcher = Triage::matcher(asked.cluster, asked.pattern)?;
    one(&views.preview(of.project.as_deref(), matcher).await?)
}

pub(super) async fn renames(views: Arc<Views>, filter: FilterArgs, paging: Paging) -> Result<List<RenameSuggestion>> {
    views.look(&filter.into(), move |snapshot| paging.of(snapshot.renames())).await
}

pub(super) async fn summary(views: Arc<Views>, OfOwner { owner }: OfOwner, filter: FilterArgs) -> Result<One<Week>> {
    one(&views.week(&filter.into(), owner.as_slice()).await?)
}

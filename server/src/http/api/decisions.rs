//! Everything that people do about causes and tests.

use actix_web::{
    HttpRequest,
    web::{Data, Json},
};
use analysis::Advice;
use model::Filter;
use serde::Deserialize;
use service::{
    Triage,
    queries::Views,
    triage::{Action, Done, Request},
};

use crate::{
    filter::FilterArgs,
    http::{
        access::{Reader, Writer},
        problem::Problem,
        site::params_of,
    },
    questions::{Params, describe, parameters::ById},
};

/// Do something about a cause or a test, or take something back
///
/// It is added to the project's activity, under the token's name. The filters say where to look for what it names.
#[utoipa::path(
    post,
    path = "/api/v1/actions",
    params(FilterArgs),
    request_body = Request,
    responses(
        (status = OK, description = "What was recorded", body = Done),
        (status = FORBIDDEN, description = "It takes a higher role", body = Problem),
        (status = CONFLICT, description = "Someone else was first", body = Problem),
    ),
)]
pub(super) async fn act(
    _: Writer,
    Reader(views): Reader,
    triage: Data<Triage>,
    request: HttpRequest,
    body: Json<Request>,
) -> Result<Json<Done>, Problem> {
    let params = params_of(&request);
    params.check_names(&describe::<FilterArgs>())?;
    Ok(Json(views.act(&triage, filter_of(&params)?, &body).await?))
}

fn filter_of(params: &Params) -> service::Result<Filter> {
    params.check_text()?;
    Ok(params.parse::<FilterArgs>()?.into())
}

#[derive(Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Dismissal {
    /// Why it is not to be followed.
    #[schema(min_length = 1, max_length = 2000)]
    reason: String,
}

/// Set a piece of advice aside
#[utoipa::path(
    put,
    path = "/api/v1/recommendations/{id}/dismissal",
    params(("id" = String, Path, pattern = "^[0-9a-fA-F]{16}$")),
    request_body = Dismissal,
    responses((status = OK, description = "The advice as it now stands", body = Advice)),
)]
pub(super) async fn dismiss(
    _: Writer,
    Reader(views): Reader,
    triage: Data<Triage>,
    request: HttpRequest,
    body: Json<Dismissal>,
) -> Result<Json<Advice>, Problem> {
    decide(&views, &triage, &request, Some(body.0.reason)).await
}

/// Open a dismissed piece of advice again
#[utoipa::path(
    delete,
    path = "/api/v1/recommendations/{id}/dismissal",
    params(("id" = String, Path, pattern = "^[0-9a-fA-F]{16}$")),
    responses((status = OK, description = "The advice as it now stands", body = Advice)),
)]
pub(super) async fn reopen(
    _: Writer,
    Reader(views): Reader,
    triage: Data<Triage>,
    request: HttpRequest,
) -> Result<Json<Advice>, Problem> {
    decide(&views, &triage, &request, None).await
}

async fn decide(
    views: &Views,
    triage: &Triage,
    request: &HttpRequest,
    reason: Option<String>,
) -> Result<Json<Advice>, Problem> {
    let (ById { id }, filter) = (params_of(request).parse()?, filter_of(&params_of(request))?);
    let find = |project| {
        let filter = Filter { project, ..filter.clone() };
        async move { Ok((views.find_advice(&filter, id).await?, filter)) }
    };
    let (_, filter) = views.in_project(filter.project.as_deref(), true, find).await?;
    let action = if reason.is_some() { Action::Dismiss { cause: id } } else { Action::Reopen { cause: id } };
    views.act(triage, filter.clone(), &Request { action, reason, seen: None }).await?;
    Ok(Json(views.find_advice(&filter, id).await?))
}

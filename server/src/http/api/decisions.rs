//! Setting advice aside, and opening it again.

use actix_web::{
    HttpRequest,
    web::{Data, Json},
};
use analysis::Advice;
use model::{Filter, text};
use serde::Deserialize;
use service::queries::Views;

use crate::{
    filter::FilterArgs,
    http::{auth::Writer, problem::Problem, site::params_of},
    questions::parameters::ById,
};

const MAX_REASON: usize = 2000;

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
    views: Data<Views>,
    request: HttpRequest,
    body: Json<Dismissal>,
) -> Result<Json<Advice>, Problem> {
    if body.reason.chars().count() > MAX_REASON {
        return Err(Problem::bad_request(format!("`reason` may have at most {MAX_REASON} characters.")));
    }
    decide(&views, &request, Some(text::printable(&body.reason))).await
}

/// Open a dismissed piece of advice again
#[utoipa::path(
    delete,
    path = "/api/v1/recommendations/{id}/dismissal",
    params(("id" = String, Path, pattern = "^[0-9a-fA-F]{16}$")),
    responses((status = OK, description = "The advice as it now stands", body = Advice)),
)]
pub(super) async fn reopen(_: Writer, views: Data<Views>, request: HttpRequest) -> Result<Json<Advice>, Problem> {
    decide(&views, &request, None).await
}

async fn decide(views: &Views, request: &HttpRequest, reason: Option<String>) -> Result<Json<Advice>, Problem> {
    let params = params_of(request).or("project", views.project.as_deref());
    params.check_text()?;
    let (ById { id }, filter) = (params.parse()?, Filter::from(params.parse::<FilterArgs>()?));
    views.queries.decisions.dismiss(&views.find_advice(&filter, id).await?, reason).await?;
    Ok(Json(views.find_advice(&filter, id).await?))
}

//! Setting advice aside, and opening it again.

use actix_web::{
    HttpRequest,
    web::{Data, Json},
};
use analysis::Advice;
use serde::Deserialize;

use crate::http::{Asked, Params, Problem, Service, Writer};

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
    service: Data<Service>,
    request: HttpRequest,
    body: Json<Dismissal>,
) -> Result<Json<Advice>, Problem> {
    if body.reason.chars().count() > MAX_REASON {
        return Err(Problem::bad_request(format!("`reason` may have at most {MAX_REASON} characters.")));
    }
    Ok(decide(service, &request, Some(crate::output::printable(&body.reason))).await?)
}

/// Open a dismissed piece of advice again
#[utoipa::path(
    delete,
    path = "/api/v1/recommendations/{id}/dismissal",
    params(("id" = String, Path, pattern = "^[0-9a-fA-F]{16}$")),
    responses((status = OK, description = "The advice as it now stands", body = Advice)),
)]
pub(super) async fn reopen(_: Writer, service: Data<Service>, request: HttpRequest) -> Result<Json<Advice>, Problem> {
    Ok(decide(service, &request, None).await?)
}

async fn decide(service: Data<Service>, request: &HttpRequest, reason: Option<String>) -> anyhow::Result<Json<Advice>> {
    let asked = Asked::new(service.into_inner(), Params::of(request)).await?;
    let (app, id, snapshot) = (asked.app(), asked.params.subject()?, asked.snapshot().await?);
    app.dismiss(&app.find_advice(&snapshot, id).await?, reason).await?;
    Ok(Json(app.find_advice(&snapshot, id).await?))
}

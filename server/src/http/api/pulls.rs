use actix_web::{
    HttpRequest,
    web::{Data, Json},
};
use bots::{Annotation, Bots, FixRequest, Proposal};
use service::access::Role;

use crate::{
    http::{
        access::{Reader, Writer},
        problem::Problem,
        site::params_of,
    },
    questions::{
        describe,
        parameters::{ById, OfProject, OfPull},
    },
};

/// The comment that the bot would post on a pull request, with the JSON of `annotate`
#[utoipa::path(
    get,
    path = "/api/v1/pulls/{number}/comment",
    params(("number" = u32, Path), ("repository" = Option<String>, Query, description = "As OWNER/NAME"), OfProject),
    responses((status = OK, description = "Nothing is posted", body = Object)),
)]
pub(super) async fn comment(
    Reader(views): Reader,
    bots: Data<Bots>,
    request: HttpRequest,
) -> Result<Json<Annotation>, Problem> {
    let params = params_of(&request);
    params.check_names(&[describe::<OfPull>(), describe::<OfProject>()].concat())?;
    params.check_text()?;
    let (OfPull { number, repository }, bots) = (&params.parse()?, &bots);
    let annotate = |project: Option<String>| async move {
        Annotation::of(bots, project.as_ref().unwrap_or(&bots.project), repository.clone(), (*number).into()).await
    };
    Ok(Json(views.in_project(params.get("project"), false, annotate).await?))
}

/// Plan the pull request that fixes a cause, or with `post` open it, with the JSON of `fix`
#[utoipa::path(
    post,
    path = "/api/v1/causes/{id}/pull-request",
    params(ById, OfProject),
    request_body(content = Object, description = "Optionally `post`, `repository` and `base`"),
    responses((status = OK, description = "It is never merged", body = Object)),
)]
pub(super) async fn propose_fix(
    _: Writer,
    Reader(views): Reader,
    bots: Data<Bots>,
    request: HttpRequest,
    body: Json<FixRequest>,
) -> Result<Json<Proposal>, Problem> {
    let params = params_of(&request);
    params.check_names(&[describe::<ById>(), describe::<OfProject>()].concat())?;
    // The server's token may reach repositories that the caller has no business in.
    let role = if body.repository.is_some() { Role::Admin } else { Role::Viewer };
    let (ById { id }, bots, body, caller) = (params.parse()?, &bots, &body, &views.caller);
    let propose = |project: Option<String>| async move {
        caller.need(role, project.as_deref())?;
        bots::propose(bots, caller, project.as_deref(), id, body).await
    };
    Ok(Json(views.in_project(params.get("project"), true, propose).await?))
}

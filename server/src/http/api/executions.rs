use actix_web::{HttpResponse, web};
use service::{
    Executions,
    access::Role,
    executions::{ExecutionRequest, Queued},
};

use crate::http::{access::Writer, body::json_of, problem::Problem};

/// Queue a run or a verification
///
/// A `flakescope worker` executes it. Commands come only from the worker's config.
#[utoipa::path(
    post,
    path = "/api/v1/executions",
    tag = "runner",
    request_body = ExecutionRequest,
    responses(
        (status = ACCEPTED, description = "It is stored in the queue", body = Queued),
        (status = BAD_REQUEST, description = "It asks for what the config does not list", body = Problem),
        (status = UNAUTHORIZED, description = "The write token is missing or wrong", body = Problem),
        (status = FORBIDDEN, description = "Writes are off", body = Problem),
        (status = PAYLOAD_TOO_LARGE, description = "The body is over 64 KiB", body = Problem),
        (status = NOT_FOUND, description = "There is no such suite or advice", body = Problem),
    ),
)]
pub(super) async fn request_execution(
    Writer(caller): Writer,
    executions: web::Data<Executions>,
    body: web::Payload,
) -> Result<HttpResponse, Problem> {
    let mut request: ExecutionRequest = json_of(body, 64 << 10).await?;
    // Advice is looked for in every project unless one is named, so a token for one project names its own.
    let role = if request.recommendation.is_some() { Role::Triager } else { Role::Admin };
    request.project = request.project.or_else(|| caller.projects(role)?.pop_first());
    caller.need(role, request.project.as_deref())?;
    let name = format!("api/{:016x}", rand::random::<u64>());
    Ok(HttpResponse::Accepted().json(executions.enqueue(name, request, None).await?))
}

//! GitHub's `workflow_run` webhook. It only says which workflow run to read, and is queued before it is answered.

use actix_web::{HttpMessage, HttpRequest, HttpResponse, http::StatusCode, web};
use aws_lc_rs::hmac;
use serde_json::Value;
use service::{Ingestion, sources::SourceConfig};

use crate::http::problem::Problem;

/// GitHub's own limit on a payload.
const PAYLOAD_BYTES: usize = 25 << 20;

/// Take a GitHub webhook
///
/// It must be signed with the secret of a configured source. A completed `workflow_run` is queued to be read; other
/// events are ignored.
#[utoipa::path(
    post,
    path = "/api/v1/webhooks/github",
    tag = "sources",
    params(
        ("X-Hub-Signature-256" = String, Header, description = "sha256=HMAC of the body"),
        ("X-GitHub-Event" = String, Header, description = "The event's name"),
    ),
    request_body(content = Object, content_type = "application/json"),
    responses(
        (status = ACCEPTED, description = "It is stored, and the run will be read"),
        (status = NO_CONTENT, description = "It calls for nothing"),
        (status = UNAUTHORIZED, description = "The signature is missing or wrong", body = Problem),
        (status = FORBIDDEN, description = "No source has a webhook secret", body = Problem),
    ),
)]
pub(super) async fn github_webhook(
    ingestion: web::Data<Ingestion>,
    request: HttpRequest,
    body: web::Payload,
) -> Result<HttpResponse, Problem> {
    let body = body.to_bytes_limited(PAYLOAD_BYTES).await;
    let body = body.map_err(|_| Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "A webhook may be at most 25 MiB."))?;
    let body = body.map_err(|_| Problem::bad_request("The body was cut off."))?;
    let header = |name: &str| request.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let sources = signers(&ingestion.sources.entries, header("x-hub-signature-256"), &body)?;

    let form = url::form_urlencoded::parse(&body).find(|(key, _)| key == "payload");
    let form = form.filter(|_| request.content_type() == "application/x-www-form-urlencoded");
    let event: Value = serde_json::from_slice(form.as_ref().map_or(&body, |(_, payload)| payload.as_bytes()))
        .map_err(|error| Problem::bad_request(format!("The body is not JSON: {error}.")))?;
    let is_finished_run = header("x-github-event") == "workflow_run" && event["action"] == "completed";
    let Some(id) = event["workflow_run"]["id"].as_u64().filter(|_| is_finished_run) else {
        return Ok(HttpResponse::NoContent().finish());
    };
    let repository = event["repository"]["full_name"].as_str().unwrap_or_default();
    let mut response = HttpResponse::NoContent();
    let reads_it = |entry: &&SourceConfig| {
        entry.github().is_some_and(|own| own.repository.as_str().eq_ignore_ascii_case(repository))
    };
    for entry in sources.into_iter().filter(reads_it) {
        ingestion.queue_workflow_run(entry, id, event["workflow_run"]["run_attempt"].as_u64().unwrap_or(1)).await?;
        response = HttpResponse::Accepted();
    }
    Ok(response.finish())
}

/// The sources whose secret signed the body. One source's secret says nothing for another.
fn signers<'a>(all: &'a [SourceConfig], signature: &str, body: &[u8]) -> Result<Vec<&'a SourceConfig>, Problem> {
    let with_secret = |entry: &'a SourceConfig| {
        Some((entry, remote::secret(entry.github()?.webhook_secret_env.as_deref().unwrap_or("GITHUB_WEBHOOK_SECRET"))?))
    };
    let mut sources: Vec<_> = all.iter().filter_map(with_secret).collect();
    if sources.is_empty() {
        let why = "Webhooks are off: the server has no GitHub source with a GITHUB_WEBHOOK_SECRET.";
        return Err(Problem::new(StatusCode::FORBIDDEN, why));
    }
    let tag = signature.strip_prefix("sha256=").and_then(|digits| hex::decode(digits).ok()).unwrap_or_default();
    sources.retain(|(_, secret)| {
        hmac::verify(&hmac::Key::new(hmac::HMAC_SHA256, secret.expose().as_bytes()), body, &tag).is_ok()
    });
    if sources.is_empty() {
        return Err(Problem::new(StatusCode::UNAUTHORIZED, "X-Hub-Signature-256 does not match the webhook secret."));
    }
    Ok(sources.into_iter().map(|(source, _)| source).collect())
}

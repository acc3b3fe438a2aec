//! GitHub's `workflow_run` webhook. It only says which workflow run to read, and is queued before it is answered.

use std::time::Duration;

use actix_web::{HttpMessage, HttpRequest, HttpResponse, http::StatusCode, web};
use anyhow::Result;
use aws_lc_rs::hmac;
use chrono::{TimeDelta, Utc};
use ingest::sources::{Feed, github};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use store::{Job, Task};

use super::{Intake, SourceConfig, config::Kind};
use crate::{app::App, config::secret, http::Problem};

/// GitHub's own limit on a payload.
const PAYLOAD_BYTES: usize = 25 << 20;
const IDLE: Duration = Duration::from_secs(1);
const LEASE: TimeDelta = TimeDelta::minutes(5);
/// After that, the next sync is left to find the run.
const ATTEMPTS: i64 = 6;

#[derive(Debug, Serialize, Deserialize)]
struct FinishedRun {
    project: String,
    source: String,
    id: u64,
}

impl Job for FinishedRun {
    const QUEUE: &'static str = "workflow_run";
}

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
    app: web::Data<App>,
    request: HttpRequest,
    body: web::Payload,
) -> Result<HttpResponse, Problem> {
    let body = body.to_bytes_limited(PAYLOAD_BYTES).await;
    let body = body.map_err(|_| Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "A webhook may be at most 25 MiB."))?;
    let body = body.map_err(|_| Problem::bad_request("The body was cut off."))?;
    let header = |name: &str| request.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let sources = signers(&app, header("x-hub-signature-256"), &body)?;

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
    for source in sources.into_iter().filter(|source| source.kind.places()[0].eq_ignore_ascii_case(repository)) {
        let job = FinishedRun { project: source.project(&app).into(), source: source.name.clone(), id };
        let attempt = event["workflow_run"]["run_attempt"].as_u64().unwrap_or(1);
        app.store().await?.enqueue(&format!("{}/{}/{id}/{attempt}", job.project, job.source), &job, Utc::now()).await?;
        response = HttpResponse::Accepted();
    }
    Ok(response.finish())
}

/// The sources whose secret signed the body. One source's secret says nothing for another.
fn signers<'a>(app: &'a App, signature: &str, body: &[u8]) -> Result<Vec<&'a SourceConfig>, Problem> {
    let with_secret = |source: &'a SourceConfig| match &source.kind {
        Kind::GitHub { webhook_secret_env, .. } => Some((source, secret(webhook_secret_env)?)),
        _ => None,
    };
    let mut sources: Vec<_> = app.config.sources.iter().filter_map(with_secret).collect();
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

pub(super) async fn work_off_queue(app: &App) {
    while app.config.sources.iter().any(|source| matches!(source.kind, Kind::GitHub { .. })) {
        match work_once(app).await {
            Ok(true) => continue,
            Ok(false) => {}
            Err(error) => tracing::error!(error = format!("{error:#}"), "the webhook queue could not be read"),
        }
        tokio::time::sleep(IDLE).await;
    }
}

/// False where no task was due.
async fn work_once(app: &App) -> Result<bool> {
    let store = app.store().await?;
    let Some(task) = store.claim::<FinishedRun>(Utc::now(), Utc::now() + LEASE).await? else { return Ok(false) };
    let read = read(app, &task).await;
    match matches!(read, Ok(true)) || task.attempt >= ATTEMPTS {
        true => store.finish(&task, Utc::now()).await?,
        false => store.postpone(&task, Utc::now() + TimeDelta::seconds(1 << (2 * task.attempt))).await?,
    };
    if let Err(error) = read {
        tracing::warn!(
            source = task.job.source,
            run = task.job.id,
            error = format!("{error:#}"),
            "a webhook's run could not be read"
        );
    }
    Ok(true)
}

async fn read(app: &App, Task { job, .. }: &Task<FinishedRun>) -> Result<bool> {
    let source =
        app.config.sources.iter().find(|source| source.name == job.source && source.project(app) == job.project);
    // The source has left the config since.
    let Some(source @ SourceConfig { kind: Kind::GitHub { repository, options, access, .. }, .. }) = source else {
        return Ok(true);
    };
    let client = access.client(repository.clone())?;
    let read = |feed: Feed| async move { github::ingest_run(&feed, &client, options, job.id).await };
    let (summary, is_done) = Intake::new(app, source.labels(app)).run(read).await?;
    tracing::info!(source = source.name, run = job.id, runs_added = summary.runs_added, "read a webhook's run");
    Ok(is_done?)
}

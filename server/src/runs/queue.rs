//! Requests that come through the service. They can choose a configured suite and listed values, and nothing more.

use std::{collections::BTreeMap, sync::Arc};

use actix_web::{HttpResponse, http::StatusCode, web};
use anyhow::Result;
use chrono::Utc;
use model::{Filter, Id, text};
use runner::{Commit, Settings, Suite};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::verification::{Experiment, Progress};
use crate::{
    app::App,
    ask::{Freshness, Refusal},
    http::{Problem, Writer},
};

const BODY_BYTES: usize = 64 << 10;

/// A run of a suite, or the verification of a piece of advice.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ExecutionRequest {
    pub(super) project: Option<String>,
    /// Optional for a verification.
    pub(super) suite: Option<String>,
    /// Keys of the suite's matrix, each with one of its listed values.
    pub(super) set: BTreeMap<String, String>,
    pub(super) recommendation: Option<Id>,
    /// The full id of the commit to run on. Without one, the worker's checkout as it is.
    #[schema(value_type = Option<String>)]
    pub(super) commit: Option<Commit>,
}

/// The pull request to tell how it went.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Thread {
    pub(super) repository: String,
    pub(super) number: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Order {
    pub(super) request: ExecutionRequest,
    pub(super) thread: Option<Thread>,
    /// The one that was stored when this was queued.
    pub(super) verification: Option<Id>,
}

impl store::Job for Order {
    const QUEUE: &'static str = "execution";
}

pub(super) enum Work {
    Run { name: String, suite: Arc<Suite>, settings: Settings },
    Verify(Experiment),
}

#[derive(Serialize, ToSchema)]
pub(super) struct Queued {
    /// What was queued, and what it is likely to cost.
    pub(super) summary: String,
    verification: Option<Id>,
}

impl App {
    /// Checked against the config both when it is queued and by the worker, whose config has the last word.
    pub(super) async fn resolve(self: &Arc<Self>, request: &ExecutionRequest) -> Result<Work> {
        let refuse = |why: String| Err(Refusal::Invalid(why).into());
        let (work, name) = match (request.recommendation, &request.suite) {
            (Some(_), _) if !request.set.is_empty() => {
                return refuse("a verification takes its values from the advice".into());
            }
            (Some(id), suite) => {
                let snapshot = self
                    .snapshot(&Filter { project: request.project.clone(), ..Filter::default() }, Freshness::Exact)
                    .await?;
                let experiment = Experiment {
                    commit: request.commit.clone(),
                    ..self.experiment_for(&snapshot, id, suite.as_deref()).await?
                };
                let name = experiment.suite.clone();
                (Work::Verify(experiment), name)
            }
            (None, Some(name)) => {
                let suite = self.suite(name)?;
                for (key, value) in &request.set {
                    match suite.matrix.get(key) {
                        None => return refuse(format!("{key:?} is not a key of the matrix of {name}")),
                        Some(listed) if !listed.contains(value) => {
                            return refuse(format!("{key} can be {}", text::list(listed).replace(" and ", " or ")));
                        }
                        Some(_) => {}
                    }
                }
                let settings = Settings {
                    matrix: request.set.iter().map(|(key, value)| (key.clone(), vec![value.clone()])).collect(),
                    ..Settings::default()
                };
                if settings.cells(&suite).len() > self.config.runner.max_runs {
                    return refuse(format!(
                        "that is more than the {} runs that one request may cost",
                        self.config.runner.max_runs
                    ));
                }
                (Work::Run { name: name.clone(), suite, settings }, name.clone())
            }
            (None, None) => return refuse("name a suite or a recommendation".into()),
        };
        let suite = self.suite(&name)?;
        if request.commit.is_some() && !suite.is_local() && !suite.passes_on("commit") {
            return refuse(format!("{name} cannot be pinned to a commit: none of its inputs has {{commit}}"));
        }
        Ok(work)
    }

    /// A run is queued once for each `name`, and a verification once for all who ask while it waits or runs.
    pub(super) async fn enqueue(
        self: &Arc<Self>,
        name: String,
        request: ExecutionRequest,
        thread: Option<Thread>,
    ) -> Result<Queued> {
        let (name, summary, verification) = match self.resolve(&request).await? {
            Work::Run { name: suite_name, suite, settings } => {
                (name, format!("Queued {} of {suite_name}.", text::count(settings.cells(&suite).len(), "run")), None)
            }
            Work::Verify(experiment) => {
                let mut progress =
                    Progress::resume_or_start(self, experiment, None, self.config.runner.max_runs).await?;
                // Before the task, so that the worker finds it.
                let name = progress.await_worker(self).await?;
                (name, format!("Queued a verification. {}", progress.outlook()), Some(progress.verification().id))
            }
        };
        let is_new = self.store().await?.enqueue(&name, &Order { request, thread, verification }, Utc::now()).await?;
        Ok(Queued { summary: if is_new { summary } else { "That was queued already.".into() }, verification })
    }
}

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
        (status = BAD_REQUEST, description = "It asks for what the config does not list", body = Problem, content_type = "application/problem+json"),
        (status = UNAUTHORIZED, description = "The write token is missing or wrong", body = Problem, content_type = "application/problem+json"),
        (status = FORBIDDEN, description = "Writes are off", body = Problem, content_type = "application/problem+json"),
        (status = PAYLOAD_TOO_LARGE, description = "The body is over 64 KiB", body = Problem, content_type = "application/problem+json"),
        (status = NOT_FOUND, description = "There is no such suite or advice", body = Problem, content_type = "application/problem+json"),
    ),
)]
pub(super) async fn request_execution(
    _: Writer,
    app: web::Data<App>,
    body: web::Payload,
) -> Result<HttpResponse, Problem> {
    let body = body.to_bytes_limited(BODY_BYTES).await;
    let body = body.map_err(|_| Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "The body may be at most 64 KiB."))?;
    let body = body.map_err(|_| Problem::bad_request("The body was cut off."))?;
    let request = serde_json::from_slice(&body)
        .map_err(|error| Problem::bad_request(format!("The body is no request: {error}.")))?;
    let name = format!("api/{:016x}", rand::random::<u64>());
    Ok(HttpResponse::Accepted().json(app.into_inner().enqueue(name, request, None).await?))
}

//! Executing suites, and proving that a change helps: by hand, or from a queue that workers drain.

mod board;
mod comments;
mod plan;
mod queue;
mod run;
mod session;
mod verification;
mod verify;
mod worker;

use std::{sync::Arc, time::Duration};

use actix_web::web::{self, ServiceConfig};
use anyhow::Result;
use tokio_util::sync::CancellationToken;
use utoipa::OpenApi;

use crate::{app::App, cli::Exit};

/// The dimension that marks a run of a pull request's code, and holds its number.
const PULL_REQUEST: &str = model::PullRequest::DIMENSION;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Execute a suite over its matrix, and store each execution as a run
    #[command(after_help = run::EXAMPLES)]
    Run(run::Args),
    /// Find out by experiment whether a change makes a suite fail less
    #[command(after_help = verify::EXAMPLES)]
    Verify(Box<verify::Args>),
    /// Stop what a crashed flakescope left running, and run the cleanups that are still owed
    #[command(
        after_help = "Examples:\n  flakescope cleanup --config e2e/flakescope.toml\n\nExits 2 where a cleanup fails again."
    )]
    Cleanup,
    /// Execute the runs and verifications that were asked for through the service
    #[command(after_help = worker::EXAMPLES)]
    Worker(worker::Args),
}

/// `[runner]`.
#[derive(Debug, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    /// Take `/flakescope` commands from comments in the repositories of the GitHub sources.
    comments: bool,
    #[serde(with = "humantime_serde")]
    comments_every: Duration,
    /// The most executions that one request through the service may cost.
    max_runs: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self { comments: false, comments_every: Duration::from_secs(30), max_runs: verify::DEFAULT_MAX_RUNS }
    }
}

impl Command {
    pub(crate) async fn run(self, app: &Arc<App>) -> Result<Exit> {
        match self {
            Self::Run(args) => run::command(app, args).await,
            Self::Verify(args) => verify::command(app, *args).await,
            Self::Cleanup => session::cleanup(app).await,
            Self::Worker(args) => worker::command(app, &args).await,
        }
    }
}

/// Below `/api/v1`.
pub(crate) fn routes(config: &mut ServiceConfig) {
    config.service(web::resource("/executions").post(queue::request_execution));
}

pub(crate) fn openapi() -> utoipa::openapi::OpenApi {
    #[derive(OpenApi)]
    #[openapi(paths(queue::request_execution))]
    struct Routes;
    Routes::openapi()
}

/// Runs inside `serve` until `stop`. The server only queues: suites run in `flakescope worker`.
pub(crate) async fn background(app: Arc<App>, stop: CancellationToken) {
    stop.run_until_cancelled(comments::watch(&app)).await;
}

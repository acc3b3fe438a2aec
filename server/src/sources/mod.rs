//! Getting runs in: from files, from CI services, and by push.

mod ci;
mod config;
mod ingest;
mod init;
mod parse;
mod run_args;
mod status;
mod sync;
mod upload;
mod webhook;
mod writer;

use std::sync::Arc;

use actix_web::web::{self, ServiceConfig};
use anyhow::Result;
use tokio_util::sync::CancellationToken;
use utoipa::OpenApi;

pub(crate) use self::{
    config::{GitHubAccess, SourceConfig},
    status::{SourceStatus, State, statuses},
    writer::{Intake, Summary},
};
use crate::{app::App, cli::Exit};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Write a config for a GitHub repository, a Prow job or a TestGrid dashboard
    #[command(after_help = "Examples:
  flakescope init acme/shop
  flakescope init gs://BUCKET/logs/JOB --output -")]
    Init(init::Args),
    /// Store what is new in every source of the config
    #[command(after_help = "Examples:
  flakescope sync
  flakescope sync periodic-e2e --full")]
    Sync(sync::Args),
    /// Show when each source was last read, and what went wrong
    #[command(after_help = "Examples:
  flakescope status
  flakescope status --format json")]
    Status,
    /// Store runs from reports, a Prow bucket, TestGrid or GitHub Actions
    #[command(subcommand)]
    #[command(after_help = "Examples:
  flakescope ingest junit reports/ --job e2e --branch main
  flakescope ingest prow gs://BUCKET/logs/JOB")]
    Ingest(Box<ingest::Command>),
    /// Send one run's reports to a flakescope server
    #[command(after_help = "Examples:
  flakescope upload reports/ --url https://SERVER --region eastus")]
    Upload(Box<upload::Args>),
    /// Print the cases of one report, and store nothing
    #[command(after_help = "Examples:
  flakescope parse junit.xml --all
  flakescope parse - --format json < report.json")]
    Parse(parse::Args),
}

impl Command {
    pub(crate) fn reads_config(&self) -> bool {
        !matches!(self, Self::Init(_) | Self::Parse(_))
    }

    pub(crate) async fn run(self, app: &Arc<App>) -> Result<Exit> {
        match self {
            Self::Init(args) => init::run(app, &args),
            Self::Sync(args) => sync::run(app, &args).await,
            Self::Status => status::run(app).await,
            Self::Ingest(command) => command.run(app).await,
            Self::Upload(args) => upload::run(app, *args).await,
            Self::Parse(args) => parse::run(&args, app.format),
        }
    }
}

/// Below `/api/v1`. Handlers take `web::Data<App>`.
pub(crate) fn routes(config: &mut ServiceConfig) {
    config
        .service(web::resource("/sources").get(status::list_sources).head(status::list_sources))
        .service(web::resource("/uploads").post(upload::upload_run))
        .service(web::resource("/webhooks/github").post(webhook::github_webhook));
}

pub(crate) fn openapi() -> utoipa::openapi::OpenApi {
    #[derive(OpenApi)]
    #[openapi(paths(status::list_sources, upload::upload_run, webhook::github_webhook))]
    struct Routes;
    Routes::openapi()
}

/// Runs inside `serve` until `stop`. Work that is cut short there is taken up again from its cursor or its queue.
pub(crate) async fn background(app: Arc<App>, stop: CancellationToken) {
    stop.run_until_cancelled(async { tokio::join!(sync::on_schedule(&app), webhook::work_off_queue(&app)) }).await;
}

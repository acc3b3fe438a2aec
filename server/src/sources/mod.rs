//! Getting runs in: from files, from CI services, and by push.

mod ci;
mod ingest;
mod parse;
mod run_args;
mod writer;

use std::sync::Arc;

use actix_web::web::ServiceConfig;
use anyhow::Result;
use tokio_util::sync::CancellationToken;

pub(crate) use self::writer::{Intake, Summary};
use crate::{app::App, cli::Exit};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Store runs from reports, a Prow bucket, TestGrid or GitHub Actions
    #[command(subcommand)]
    Ingest(Box<ingest::Command>),
    /// Print the cases of one report, and store nothing
    Parse(parse::Args),
}

/// One `[[sources]]` entry.
#[derive(Debug, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SourceConfig {}

impl Command {
    pub(crate) fn reads_config(&self) -> bool {
        true
    }

    pub(crate) async fn run(self, app: &Arc<App>) -> Result<Exit> {
        match self {
            Self::Ingest(command) => command.run(app).await,
            Self::Parse(args) => parse::run(&args, app.format),
        }
    }
}

/// Below `/api/v1`. Handlers take `web::Data<App>`.
pub(crate) fn routes(_config: &mut ServiceConfig) {}

pub(crate) fn openapi() -> utoipa::openapi::OpenApi {
    Default::default()
}

/// Runs inside `serve` until `stop`.
pub(crate) async fn background(_app: Arc<App>, _stop: CancellationToken) {}

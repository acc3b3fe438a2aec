//! Getting runs in: from files, from CI services, and by push.

use std::sync::Arc;

use actix_web::web::ServiceConfig;
use anyhow::Result;
use tokio_util::sync::CancellationToken;

use crate::{app::App, cli::Exit};

#[derive(clap::Subcommand)]
pub(crate) enum Command {}

/// One `[[sources]]` entry.
#[derive(Debug, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SourceConfig {}

impl Command {
    pub(crate) fn reads_config(&self) -> bool {
        true
    }

    pub(crate) async fn run(self, _app: &Arc<App>) -> Result<Exit> {
        match self {}
    }
}

/// Below `/api/v1`. Handlers take `web::Data<App>`.
pub(crate) fn routes(_config: &mut ServiceConfig) {}

pub(crate) fn openapi() -> utoipa::openapi::OpenApi {
    Default::default()
}

/// Runs inside `serve` until `stop`.
pub(crate) async fn background(_app: Arc<App>, _stop: CancellationToken) {}

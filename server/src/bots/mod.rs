//! What flakescope says unasked: comments on pull requests, tracking issues and notifications.

use std::sync::Arc;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use crate::{app::App, cli::Exit};

#[derive(clap::Subcommand)]
pub(crate) enum Command {}

/// `[bot]`.
#[derive(Debug, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {}

/// One `[[notifications]]` entry.
#[derive(Debug, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct NotificationConfig {}

impl Command {
    pub(crate) async fn run(self, _app: &Arc<App>) -> Result<Exit> {
        match self {}
    }
}

/// Runs inside `serve` until `stop`.
pub(crate) async fn background(_app: Arc<App>, _stop: CancellationToken) {}

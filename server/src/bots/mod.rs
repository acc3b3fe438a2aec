//! What flakescope says unasked: comments on pull requests, tracking issues and notifications.
//!
//! Nothing here reacts to an event. Each part compares what the stored runs call for with what has been said, and
//! mends the difference, so a restart, a repeated webhook or a second replica changes nothing.

mod annotate;
mod config;
mod github;
mod issues;
mod markdown;
mod notifications;
mod pulls;
mod turns;

use std::sync::Arc;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

pub(crate) use self::config::{Config, NotificationConfig};
use crate::{app::App, cli::Exit};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Explain a pull request's failures in a comment, a check run and the job summary
    #[command(after_help = annotate::EXAMPLES)]
    Annotate(annotate::Args),
}

impl Command {
    pub(crate) async fn run(self, app: &Arc<App>) -> Result<Exit> {
        match self {
            Self::Annotate(args) => annotate::run(app, args).await,
        }
    }
}

/// Runs inside `serve` until `stop`.
pub(crate) async fn background(app: Arc<App>, stop: CancellationToken) {
    let all = async { tokio::join!(pulls::watch(&app), issues::watch(&app), notifications::watch(&app)) };
    stop.run_until_cancelled(all).await;
}

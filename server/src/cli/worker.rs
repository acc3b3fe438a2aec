//! `flakescope worker`.

use std::{num::NonZeroUsize, sync::Arc, time::Duration};

use anyhow::Result;
use service::{
    Executions,
    executions::{Done, Worker},
};

use super::{
    board::{Board, stop_on_signals},
    output::Exit,
};

pub(super) const EXAMPLES: &str = "\
Examples:
  flakescope worker --db postgres://flakescope@db/flakescope --parallel 3
  flakescope worker --drain";

const IDLE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Exit when the queue is empty, and do not wait for more
    #[arg(long)]
    drain: bool,
    /// How many executions of one request may run at once
    #[arg(long, value_name = "N", default_value = "1")]
    parallel: NonZeroUsize,
    /// How long after this worker's death another takes over its request
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = humantime::parse_duration)]
    lease: Duration,
}

pub(super) async fn command(executions: &Executions, &Args { drain, parallel, lease }: &Args) -> Result<Exit> {
    let (stop, observer) = (stop_on_signals()?, Arc::new(Board::default()));
    executions.session(&executions.project, None, observer.clone(), stop.clone())?.prepare().await?;
    let worker = Worker { executions, observer, parallel, lease, stop: stop.clone() };
    while !stop.is_cancelled() {
        match worker.work_once().await {
            Ok(Done::Order(reply)) => {
                if let Some((thread, words)) = reply {
                    bots::commands::reply(&executions.queries.sources, &thread, &words).await;
                }
                continue;
            }
            Ok(Done::Nothing) if drain => break,
            Ok(Done::Nothing) => {}
            Err(error) if drain => return Err(error.into()),
            Err(error) => tracing::error!(error = error.in_full(), "the queue cannot be read"),
        }
        stop.run_until_cancelled(tokio::time::sleep(IDLE)).await;
    }
    Ok(Exit::Yes)
}

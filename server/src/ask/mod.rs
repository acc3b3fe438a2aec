//! Questions about the stored runs. The command line, the API, the pages and the bot all ask them here.

mod advice;
mod commands;
mod memory;
mod quarantine;
mod snapshot;
mod verdicts;

pub(crate) use commands::Command;
pub(crate) use memory::{Freshness, Memory};
pub(crate) use quarantine::skip_list;
pub(crate) use snapshot::Snapshot;

/// A question that cannot be answered as it was put. Unlike other errors, its text is for whoever asked.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Invalid(String),
}

/// Runs analysis off the async workers.
pub(crate) async fn compute<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> anyhow::Result<T> {
    Ok(tokio::task::spawn_blocking(work).await?)
}

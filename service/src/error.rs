use std::{error::Error as _, io};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The text of the first six is for whoever asked. That of the others is for whoever runs flakescope.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Forbidden(String),
    /// Someone else was first.
    #[error("{0}")]
    Conflict(String),
    #[error("The server is busy. Try again in a moment.")]
    Busy,
    /// Something that it needs is down, so the same request may work later.
    #[error("{0}")]
    Unavailable(String),
    /// The config, the environment or another process is in the way.
    #[error("{0}")]
    Blocked(String),
    #[error("cannot write {0}")]
    File(String, #[source] io::Error),
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error(transparent)]
    Remote(#[from] remote::Error),
    #[error(transparent)]
    Source(#[from] ingest::sources::Error),
    #[error(transparent)]
    Runner(#[from] runner::Error),
    #[error(transparent)]
    Export(#[from] analysis::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("the work was interrupted")]
    Interrupted(#[from] tokio::task::JoinError),
}

impl Error {
    /// Why a request cannot be met as it was put, if that is what this is.
    pub fn refusal(&self) -> Option<&str> {
        if let Self::NotFound(why) | Self::Invalid(why) = self { Some(why) } else { None }
    }

    /// With all its causes, for a log.
    pub fn in_full(&self) -> String {
        let causes = std::iter::successors(self.source(), |cause| (*cause).source());
        causes.fold(self.to_string(), |text, cause| format!("{text}: {cause}"))
    }
}

/// Runs analysis, or other work that blocks, off the async workers. Work that nobody waits for any more is not begun.
pub async fn compute<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let (done, outcome) = tokio::sync::oneshot::channel();
    let task = tokio::task::spawn_blocking(move || (!done.is_closed()).then(|| drop(done.send(work()))));
    task.await?;
    outcome.await.map_err(|_| Error::Busy)
}

//! The places that runs come from.
//!
//! A source finds runs, asks its [`RunSender`] which are stored already, reads the others and hands them over one by one.

mod digest;
mod file_dates;
pub mod files;
pub mod github;
mod kinds;
mod open_run;
mod pack;
pub mod prow;
mod sender;
mod shard;
mod source;
pub mod testgrid;
mod tree;

use model::Problem;
use rayon::prelude::*;

pub use kinds::from_toml;
pub use pack::pack;
pub use sender::{Cursor, Labels, Message, RunSender};
pub use shard::{is_shard_setting, split_shard};
pub use source::{Pass, Source};

#[expect(deprecated)]
pub use crate::deprecated::Feed;

/// Why a source could not be read at all. What goes wrong with one run is a [`Problem`] instead.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Remote(#[from] remote::Error),
    #[error("{place}: {what}")]
    Location { place: String, what: String },
    #[error("the ingest was stopped")]
    Stopped,
}

impl Error {
    fn at(place: impl ToString, what: impl ToString) -> Self {
        Self::Location { place: place.to_string(), what: what.to_string() }
    }

    pub fn to_problem(&self) -> Problem {
        match self {
            Self::Remote(error) => problem_of(error),
            Self::Location { place, what } => Problem::new(place, what),
            Self::Stopped => Problem::new("flakescope", self),
        }
    }
}

fn problem_of(error: &remote::Error) -> Problem {
    Problem::new(&error.place, error.what())
}

/// Runs parsing and file reading off the async workers.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|error| match error.try_into_panic() {
        Ok(panic) => std::panic::resume_unwind(panic),
        Err(_) => Error::Stopped,
    })
}

/// Reads on every core, in threads of its own. Readers wait for the store, and in rayon's shared pool they would hold
/// up all other work there, which the store itself may be waiting for.
fn read_each<T: Send>(
    items: impl Iterator<Item = T> + Send,
    read: impl Fn(T) -> Result<(), Error> + Send + Sync,
) -> Result<(), Error> {
    let pool = rayon::ThreadPoolBuilder::new()
        .start_handler(|_| give_way())
        .build()
        .map_err(|error| Error::at("flakescope", error))?;
    // Bridged, so that runs are taken in order and reach the store nearly so.
    pool.install(|| items.par_bridge().try_for_each(read))
}

/// A reader takes every idle core, but a server on the same machine goes first. Only Linux has this for one thread.
fn give_way() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::nice(10);
}

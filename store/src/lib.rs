//! Stores runs in SQLite or PostgreSQL. This is the only crate with SQL, and each query serves both engines.

pub mod admin;
pub mod archive;
mod aside;
pub mod clusters;
mod columns;
mod connect;
mod credentials;
mod deprecated;
mod documents;
mod error;
mod find;
mod insert;
mod journal;
mod load;
mod place;
mod revision;
mod selection;
pub mod sources;
mod sql;
mod steps;
mod tasks;
mod test_numbers;
mod upgrade;

use sqlx::{Any, AnyPool, Transaction};

#[cfg(fuzzing)]
pub use columns::read_as_every_column;
pub use connect::{Access, Address, Probe};
pub use documents::Document;
pub use error::Error;
pub use find::Reading;
pub use insert::Inserted;
pub use load::{HistoryLoader, Rename};
pub use selection::{Selection, Volume};
pub use tasks::{Job, Task};

use crate::{sql::Engine, test_numbers::Remembered};

type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug)]
pub struct Store {
    engine: Engine,
    readers: AnyPool,
    /// On SQLite a single connection, so that writers queue here and not on the file's lock.
    writers: AnyPool,
    test_numbers: Remembered,
}

impl Store {
    /// Also folds SQLite's write-ahead log back into the database.
    pub async fn close(&self) {
        self.readers.close().await;
        self.writers.close().await;
    }

    /// For a SQLite file that is about to be moved: it fails where anything would be left behind in the log.
    pub async fn close_as_one_file(self) -> Result<()> {
        self.readers.close().await;
        let folded = sqlx::query_as::<_, (i64, i64, i64)>("PRAGMA wal_checkpoint(TRUNCATE)");
        let (busy, ..) = folded.fetch_one(&self.writers).await?;
        self.writers.close().await;
        if busy == 0 { Ok(()) } else { Err(sqlx::Error::Protocol("another process has it open".into()).into()) }
    }

    async fn begin_write(&self) -> Result<Transaction<'static, Any>> {
        Ok(self.writers.begin_with(self.engine.begin_write()).await?)
    }

    /// Several reads that see one state of the database.
    async fn begin_snapshot(&self) -> Result<Transaction<'static, Any>> {
        Ok(self.readers.begin_with(self.engine.begin_snapshot()).await?)
    }
}

/// Runs compression and parsing off the async workers.
async fn compute<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::Interrupted)?
}

//! Stores runs in SQLite or PostgreSQL. This is the only crate with SQL, and each query serves both engines.

pub mod admin;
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
mod selection;
pub mod sources;
mod sql;
mod tasks;
mod test_numbers;
mod upgrade;

use sqlx::{Any, AnyConnection, AnyPool, Transaction};
use tokio::sync::Mutex;

#[cfg(fuzzing)]
pub use columns::read_as_every_column;
pub use connect::{Access, Address};
pub use documents::Document;
pub use error::Error;
pub use find::Reading;
pub use insert::Inserted;
pub use load::{HistoryLoader, Rename};
pub use selection::Selection;
pub use tasks::{Job, Task};

use crate::{sql::Engine, test_numbers::TestNumbers};

type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug)]
pub struct Store {
    engine: Engine,
    readers: AnyPool,
    /// On SQLite a single connection, so that writers queue here and not on the file's lock.
    writers: AnyPool,
    test_numbers: Mutex<TestNumbers>,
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

    /// Starts a change to the runs, and gives the revision that the changed rows must carry. The revision's row
    /// stays locked until the commit, so such changes happen one after another even across replicas.
    async fn begin_revision(&self) -> Result<(Transaction<'static, Any>, Revision)> {
        let mut tx = self.begin_write().await?;
        let sql = "UPDATE revision SET number = number + 1 RETURNING number, epoch";
        let (number, epoch) = sqlx::query_as(sql).fetch_one(&mut *tx).await?;
        Ok((tx, Revision { number, epoch }))
    }

    /// Changes whenever a run is added, replaced or removed, by any process.
    pub async fn revision(&self) -> Result<i64> {
        Ok(sqlx::query_scalar("SELECT number FROM revision").fetch_one(&self.readers).await?)
    }
}

#[derive(Clone, Copy, Debug)]
struct Revision {
    number: i64,
    epoch: i64,
}

/// Tells every process that the tests which it remembers may have changed.
async fn raise_epoch(db: &mut AnyConnection) -> Result<()> {
    sqlx::query("UPDATE revision SET epoch = epoch + 1").execute(db).await?;
    Ok(())
}

/// Runs compression and parsing off the async workers.
async fn compute<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::Interrupted)?
}

//! What people did, as entries that are only ever added.

use model::Time;
use serde::{Serialize, de::DeserializeOwned};

use crate::{Result, Store, sql};

impl Store {
    /// Differs once an entry was added or removed, by any process.
    pub async fn journal_stamp(&self) -> Result<(i64, i64)> {
        Ok(sqlx::query_as("SELECT count(*), coalesce(max(at_ms), 0) FROM journal").fetch_one(&self.readers).await?)
    }

    /// Each project's in the order of their numbers.
    pub async fn journal<E: DeserializeOwned>(&self) -> Result<Vec<E>> {
        let query = sqlx::query_scalar("SELECT record FROM journal ORDER BY project, number");
        let records: Vec<String> = query.fetch_all(&self.readers).await?;
        records.iter().map(|record| Ok(serde_json::from_str(record)?)).collect()
    }

    /// False where another writer has taken the number. One that `changes_history` raises the revision.
    pub async fn append(
        &self,
        project: &str,
        number: u64,
        at: Time,
        entry: &impl Serialize,
        changes_history: bool,
    ) -> Result<bool> {
        let mut tx = if changes_history {
            self.begin_revision_of(&[project.into()].into()).await?.0
        } else {
            self.begin_write().await?
        };
        let sql = "INSERT INTO journal (project, number, at_ms, record) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
        let query = sqlx::query(sql).bind(sql::text(project)).bind(number.cast_signed()).bind(at.timestamp_millis());
        let is_added = query.bind(serde_json::to_string(entry)?).execute(&mut *tx).await?.rows_affected() == 1;
        if is_added {
            tx.commit().await?
        } else {
            tx.rollback().await?
        }
        Ok(is_added)
    }
}

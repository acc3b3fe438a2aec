//! Sessions and named tokens. The store sees only a digest of each secret.

use model::Time;
use serde::{Serialize, de::DeserializeOwned};

use crate::{Result, Store, sql};

impl Store {
    /// False where a token that has not expired has that name. Those that have expired are removed on the way.
    pub async fn add_credential(
        &self,
        digest: &str,
        name: Option<&str>,
        now: Time,
        expires: Time,
        record: &impl Serialize,
    ) -> Result<bool> {
        let expired = sqlx::query("DELETE FROM credentials WHERE expires_ms <= $1").bind(now.timestamp_millis());
        expired.execute(&self.writers).await?;
        let sql =
            "INSERT INTO credentials (digest, name, expires_ms, record) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
        let query = sqlx::query(sql).bind(digest).bind(name.map(sql::text)).bind(expires.timestamp_millis());
        Ok(query.bind(serde_json::to_string(record)?).execute(&self.writers).await?.rows_affected() == 1)
    }

    /// A token's if `is_token`, and otherwise a session's. None once it has expired.
    pub async fn credential<R: DeserializeOwned>(&self, digest: &str, is_token: bool, now: Time) -> Result<Option<R>> {
        let sql = "SELECT name, record FROM credentials WHERE digest = $1 AND expires_ms > $2";
        let query = sqlx::query_as::<_, (Option<String>, String)>(sql).bind(digest).bind(now.timestamp_millis());
        let found = query.fetch_optional(&self.readers).await?.filter(|(name, _)| name.is_some() == is_token);
        Ok(found.map(|(_, record)| serde_json::from_str(&record)).transpose()?)
    }

    /// False where it is no longer `old`, or is gone.
    pub async fn replace_credential<R: Serialize>(&self, digest: &str, old: &R, new: &R) -> Result<bool> {
        let query = sqlx::query("UPDATE credentials SET record = $1 WHERE digest = $2 AND record = $3");
        let query = query.bind(serde_json::to_string(new)?).bind(digest).bind(serde_json::to_string(old)?);
        Ok(query.execute(&self.writers).await?.rows_affected() == 1)
    }

    pub async fn remove_credential(&self, digest: &str) -> Result<()> {
        sqlx::query("DELETE FROM credentials WHERE digest = $1").bind(digest).execute(&self.writers).await?;
        Ok(())
    }

    /// Those that have not expired, each with its digest.
    pub async fn tokens<R: DeserializeOwned>(&self, now: Time) -> Result<Vec<(String, R)>> {
        let sql = "SELECT digest, record FROM credentials WHERE name IS NOT NULL AND expires_ms > $1";
        let rows: Vec<(String, String)> =
            sqlx::query_as(sql).bind(now.timestamp_millis()).fetch_all(&self.readers).await?;
        rows.into_iter().map(|(digest, record)| Ok((digest, serde_json::from_str(&record)?))).collect()
    }
}

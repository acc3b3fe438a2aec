//! Work that several replicas share without doing any of it twice: durable queues, and named leases.

use model::Time;
use serde::{Serialize, de::DeserializeOwned};

use crate::{Result, Store, sql};

/// The payload of a queue's tasks.
pub trait Job: Serialize + DeserializeOwned {
    /// Stored with each task: never change it.
    const QUEUE: &'static str;
}

/// A claimed task. It comes due again when its lease ends, unless it is finished or postponed first.
#[derive(Clone, Debug)]
pub struct Task<J> {
    pub name: String,
    pub job: J,
    /// Counts from 1. It is also the proof of the claim: a worker whose lease was taken over can change nothing.
    pub attempt: i64,
}

impl Store {
    /// False where a task of that name is queued already, or was finished.
    pub async fn enqueue<J: Job>(&self, name: &str, job: &J, due: Time) -> Result<bool> {
        let sql = "INSERT INTO tasks (queue, name, payload, due_ms, attempts, finished) VALUES ($1, $2, $3, $4, 0, 0)
                   ON CONFLICT DO NOTHING";
        let query = sqlx::query(sql).bind(J::QUEUE).bind(sql::text(name)).bind(serde_json::to_string(job)?);
        Ok(query.bind(due.timestamp_millis()).execute(&self.writers).await?.rows_affected() == 1)
    }

    /// Takes the task that has been due the longest, and holds it until `until`.
    pub async fn claim<J: Job>(&self, now: Time, until: Time) -> Result<Option<Task<J>>> {
        let sql = self.engine.skipping_locked(
            "UPDATE tasks SET due_ms = $3, attempts = attempts + 1 WHERE queue = $1 AND name = (
                 SELECT name FROM tasks WHERE queue = $1 AND finished = 0 AND due_ms <= $2
                 ORDER BY due_ms LIMIT 1 {skip_locked})
             RETURNING name, payload, attempts",
        );
        let query = sqlx::query_as(sql).bind(J::QUEUE).bind(now.timestamp_millis()).bind(until.timestamp_millis());
        let claimed: Option<(String, String, i64)> = query.fetch_all(&self.writers).await?.pop();
        claimed
            .map(|(name, payload, attempt)| Ok(Task { name, job: serde_json::from_str(&payload)?, attempt }))
            .transpose()
    }

    /// Renews the lease, or leaves the task for a later attempt. False where another worker has taken it over.
    pub async fn postpone<J: Job>(&self, task: &Task<J>, until: Time) -> Result<bool> {
        self.settle(task, until, false).await
    }

    /// False where another worker has taken it over.
    pub async fn finish<J: Job>(&self, task: &Task<J>, now: Time) -> Result<bool> {
        self.settle(task, now, true).await
    }

    /// Nobody claims it any more, and a worker that has it finds its lease gone.
    pub async fn cancel<J: Job>(&self, name: &str) -> Result<()> {
        let query = sqlx::query("UPDATE tasks SET finished = 1 WHERE queue = $1 AND name = $2");
        query.bind(J::QUEUE).bind(sql::text(name)).execute(&self.writers).await?;
        Ok(())
    }

    async fn settle<J: Job>(&self, task: &Task<J>, due: Time, finished: bool) -> Result<bool> {
        let sql = "UPDATE tasks SET due_ms = $1, finished = $2 WHERE queue = $3 AND name = $4 AND attempts = $5 AND finished = 0";
        let query = sqlx::query(sql).bind(due.timestamp_millis()).bind(i64::from(finished));
        Ok(query.bind(J::QUEUE).bind(&task.name).bind(task.attempt).execute(&self.writers).await?.rows_affected() == 1)
    }

    /// Takes or renews a lease until `until`. False where someone else holds it.
    pub async fn lease(&self, name: &str, holder: &str, now: Time, until: Time) -> Result<bool> {
        let sql = "INSERT INTO leases (name, holder, expires_ms) VALUES ($1, $2, $3)
                   ON CONFLICT (name) DO UPDATE SET holder = excluded.holder, expires_ms = excluded.expires_ms
                   WHERE leases.holder = excluded.holder OR leases.expires_ms <= $4";
        let query = sqlx::query(sql).bind(sql::text(name)).bind(holder).bind(until.timestamp_millis());
        Ok(query.bind(now.timestamp_millis()).execute(&self.writers).await?.rows_affected() == 1)
    }

    pub async fn is_leased(&self, name: &str, now: Time) -> Result<bool> {
        let query = sqlx::query("SELECT 1 FROM leases WHERE name = $1 AND expires_ms > $2").bind(sql::text(name));
        Ok(query.bind(now.timestamp_millis()).fetch_optional(&self.readers).await?.is_some())
    }

    pub async fn release(&self, name: &str, holder: &str) -> Result<()> {
        let query = sqlx::query("DELETE FROM leases WHERE name = $1 AND holder = $2");
        query.bind(sql::text(name)).bind(holder).execute(&self.writers).await?;
        Ok(())
    }
}

//! The queue of workflow runs that GitHub has said are finished.

use std::time::Duration;

use chrono::{TimeDelta, Utc};
use ingest::sources::{RunSender, github};
use model::Time;
use serde::{Deserialize, Serialize};
use store::Job;

use super::Ingestion;
use crate::{Result, sources::SourceConfig};

const IDLE: Duration = Duration::from_secs(1);
const LEASE: TimeDelta = TimeDelta::minutes(5);
/// After that, the next sync is left to find the run.
const ATTEMPTS: i64 = 6;

#[derive(Debug, Serialize, Deserialize)]
struct FinishedRun {
    project: String,
    source: String,
    id: u64,
}

impl Job for FinishedRun {
    const QUEUE: &'static str = "workflow_run";
}

impl Ingestion {
    pub async fn queue_workflow_run(&self, entry: &SourceConfig, id: u64, attempt: u64) -> Result<()> {
        let job = FinishedRun { project: entry.labels.project.clone(), source: entry.name.clone(), id };
        let name = format!("{}/{}/{id}/{attempt}", job.project, job.source);
        Ok(self.database.store().await?.enqueue(&name, &job, Utc::now()).await.map(drop)?)
    }

    /// Never ends, unless no source is on GitHub.
    pub async fn read_queued_runs(&self) {
        while self.sources.entries.iter().any(|entry| entry.github().is_some()) {
            match self.read_next().await {
                Ok(true) => continue,
                Ok(false) => {}
                Err(error) => tracing::error!(error = error.in_full(), "the webhook queue could not be read"),
            }
            tokio::time::sleep(IDLE).await;
        }
    }

    /// False where no task was due.
    async fn read_next(&self) -> Result<bool> {
        let store = self.database.store().await?;
        let Some(task) = store.claim::<FinishedRun>(Utc::now(), Utc::now() + LEASE).await? else { return Ok(false) };
        let read = self.read_workflow_run(&task.job).await;
        match matches!(read, Ok(true)) || task.attempt >= ATTEMPTS {
            true => store.finish(&task, Utc::now()).await?,
            false => store.postpone(&task, Utc::now() + TimeDelta::seconds(1 << (2 * task.attempt))).await?,
        };
        if let Err(error) = read.map_err(|error| error.in_full()) {
            tracing::warn!(source = task.job.source, run = task.job.id, error, "a webhook's run could not be read");
        }
        Ok(true)
    }

    async fn read_workflow_run(&self, job: &FinishedRun) -> Result<bool> {
        let is_its = |entry: &&SourceConfig| entry.name == job.source && entry.labels.project == job.project;
        let entry = self.sources.entries.iter().find(is_its);
        // The source has left the config since.
        let Some((entry, source)) = entry.zip(entry.and_then(SourceConfig::github)) else { return Ok(true) };
        let client = source.access.client(source.repository.clone())?;
        let read =
            |sender: RunSender| async move { github::ingest_run(&sender, &client, &source.options, job.id).await };
        let (summary, is_done) =
            self.write(self.writer(&|_, _| ()), entry.labels.clone(), Time::UNIX_EPOCH, read).await?;
        tracing::info!(source = job.source, run = job.id, runs_added = summary.runs_added, "read a webhook's run");
        Ok(is_done?)
    }
}

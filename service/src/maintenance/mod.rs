//! Looking after the database: export, copy, backup, deletion and retention.

mod export;

use std::{num::NonZeroU32, path::Path, sync::Arc, time::Duration};

use chrono::Utc;
use model::{Id, Time, Window};
use serde::Deserialize;
use store::{
    Access, Address, Store,
    admin::{Copied, Deleted},
    archive::Progress,
};

use crate::{Archive, Database, Error, Result, queries::Snapshots, staged::Staged};

const EVERY: Duration = Duration::from_secs(6 * 3600);
const LOOK_EVERY: Duration = Duration::from_secs(600);

/// `[retention]`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    /// Runs older than this many days are removed from the database. By default they are kept for ever.
    pub days: Option<NonZeroU32>,
}

impl Retention {
    /// Runs that started earlier are not kept.
    pub fn cutoff(&self) -> Option<Time> {
        self.days.map(|days| Window::ending(Utc::now(), days.get()).since)
    }
}

pub struct Maintenance {
    pub database: Arc<Database>,
    pub snapshots: Arc<Snapshots>,
    pub retention: Retention,
    pub archive: Option<Arc<Archive>>,
    /// Limits deleting and pruning to one project.
    pub project: Option<String>,
}

impl Maintenance {
    /// Into an empty database.
    pub async fn copy(&self, target: &Address) -> Result<Copied> {
        let (source, target) = (self.database.store().await?, Store::open(target, Access::Create).await?);
        let copied = source.copy_to(&target).await;
        target.close().await;
        Ok(copied?)
    }

    /// To a new SQLite file, which appears only once it is whole.
    pub async fn backup(&self, file: &Path) -> Result<Copied> {
        if file.exists() {
            return Err(Error::Invalid("it exists, and a backup replaces nothing: name a new file".into()));
        }
        let (source, staged) = (self.database.store().await?, Staged::beside(file)?);
        let target = Store::open(&Address::Sqlite(staged.path()), Access::Create).await?;
        let copied = source.copy_to(&target).await?;
        target.close_as_one_file().await?;
        staged.finish().map(|()| copied)
    }

    pub async fn delete_run(&self, run: Id) -> Result<Deleted> {
        let deleted = self.database.store().await?.delete_run(self.project.as_deref(), run).await?;
        let missing = format!("there is no run {run}: `flakescope report runs` lists their ids");
        if deleted.runs > 0 { Ok(deleted) } else { Err(Error::NotFound(missing)) }
    }

    pub async fn delete_project(&self, project: &str) -> Result<Deleted> {
        let deleted = self.database.store().await?.delete_project(project).await?;
        let missing = format!("there is no project {project:?}");
        if deleted == Deleted::default() { Err(Error::NotFound(missing)) } else { Ok(deleted) }
    }

    pub async fn archive_progress(&self) -> Result<Progress> {
        Ok(self.database.store().await?.archive_progress().await?)
    }

    /// The database forgets its archive, and with it the runs that only the archive has.
    pub async fn detach_archive(&self) -> Result<()> {
        Ok(self.database.store().await?.reset_archive(None).await?)
    }

    pub async fn count_runs(&self, before: Time) -> Result<u64> {
        Ok(self.database.store().await?.count_runs_before(self.project.as_deref(), before).await?)
    }

    /// Removes the runs that started earlier, and whatever nothing uses any more. An archive is written first.
    pub async fn prune(&self, before: Option<Time>) -> Result<Deleted> {
        if let Some(archive) = self.archive.as_ref().filter(|_| before.is_some()) {
            archive.sync().await?;
        }
        Ok(self.database.store().await?.prune(self.project.as_deref(), before, Utc::now()).await?)
    }

    /// Never ends.
    pub async fn prune_on_schedule(&self) {
        loop {
            match self.prune_if_due().await {
                Ok(Deleted { runs: 0, .. }) => {}
                Ok(Deleted { runs, tests, .. }) => tracing::info!(runs, tests, "pruned"),
                Err(error) => tracing::error!(error = error.in_full(), "cannot prune"),
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    /// The lease is never renewed or released, so its end is the time of the next turn for every replica.
    async fn prune_if_due(&self) -> Result<Deleted> {
        let (store, now) = (self.database.store().await?, Utc::now());
        match store.lease("prune", &format!("{} at {now}", self.database.instance), now, now + EVERY).await? {
            true => self.prune(self.retention.cutoff()).await,
            false => Ok(Deleted::default()),
        }
    }
}

//! How a process knows that runs have changed, and how their writers take turns.
//!
//! A project's revision is the sum of two rows: its own, and the one that all projects share. A writer locks its
//! projects' rows and only reads the shared one, which is locked for a change to the whole database.

use std::collections::BTreeSet;

use foldhash::HashMap;
use sqlx::{Any, AnyConnection, Transaction};

use crate::{
    Result, Store,
    sql::{self, Engine},
};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Revision {
    /// The changed rows must carry it.
    pub(crate) number: i64,
    /// Rises when stored tests have changed or gone, so that what a process remembers of them may be wrong.
    pub(crate) epoch: i64,
}

impl Store {
    /// Starts a change to the runs of some projects. Their rows stay locked until the commit, so the changes of one
    /// project happen one after another even across replicas.
    pub(crate) async fn begin_revision_of<'p>(
        &self,
        projects: &'p BTreeSet<String>,
    ) -> Result<(Transaction<'static, Any>, HashMap<&'p str, Revision>)> {
        let (mut tx, mut revisions) = (self.begin_write().await?, HashMap::default());
        let shared = match self.engine {
            Engine::Sqlite => "SELECT number, epoch FROM revision",
            Engine::Postgres => "SELECT number, epoch FROM revision FOR SHARE",
        };
        let (number, epoch): (i64, i64) = sqlx::query_as(shared).fetch_one(&mut *tx).await?;
        // In one order everywhere, so that two writers cannot wait for each other.
        for project in projects {
            let raise = "INSERT INTO revisions (project, number, epoch) VALUES ($1, 1, 0)
                         ON CONFLICT (project) DO UPDATE SET number = revisions.number + 1 RETURNING number, epoch";
            let own: (i64, i64) = sqlx::query_as(raise).bind(sql::text(project)).fetch_one(&mut *tx).await?;
            revisions.insert(project.as_str(), Revision { number: number + own.0, epoch: epoch + own.1 });
        }
        Ok((tx, revisions))
    }

    /// Starts a change that every project waits for. The number is the shared row's.
    pub(crate) async fn begin_revision(&self) -> Result<(Transaction<'static, Any>, i64)> {
        let mut tx = self.begin_write().await?;
        let raise = sqlx::query_scalar("UPDATE revision SET number = number + 1 RETURNING number");
        let number = raise.fetch_one(&mut *tx).await?;
        Ok((tx, number))
    }

    /// Rises whenever a run is added, replaced or removed, by any process.
    pub async fn revision(&self) -> Result<i64> {
        self.revision_of(None).await
    }

    /// As [`Self::revision`], but other projects raise it only by coming or going.
    pub async fn revision_of(&self, project: Option<&str>) -> Result<i64> {
        let sql = "SELECT number + (SELECT count(*) + CAST(coalesce(sum(number) FILTER (
                       WHERE project = coalesce($1, project)), 0) AS BIGINT) FROM revisions) FROM revision";
        Ok(sqlx::query_scalar(sql).bind(project.map(sql::text)).fetch_one(&self.readers).await?)
    }
}

/// By project, the highest number that any of its runs can carry.
pub(crate) async fn numbers(db: &mut AnyConnection) -> Result<HashMap<String, i64>> {
    let all = sqlx::query_as("SELECT project, revision.number + revisions.number FROM revision, revisions");
    Ok(all.fetch_all(db).await?.into_iter().collect())
}

/// Of one project, or of all.
pub(crate) async fn epoch(db: &mut AnyConnection, project: Option<&str>) -> Result<i64> {
    let sql = "SELECT epoch + (SELECT CAST(coalesce(sum(epoch), 0) AS BIGINT) FROM revisions
                               WHERE project = coalesce($1, project)) FROM revision";
    Ok(sqlx::query_scalar(sql).bind(project.map(sql::text)).fetch_one(db).await?)
}

/// Under the lock of that project, or with none of all.
pub(crate) async fn raise_epoch(db: &mut AnyConnection, project: Option<&str>) -> Result<()> {
    let query = match project {
        Some(project) => {
            sqlx::query("UPDATE revisions SET epoch = epoch + 1 WHERE project = $1").bind(sql::text(project))
        }
        None => sqlx::query("UPDATE revision SET epoch = epoch + 1"),
    };
    Ok(query.execute(db).await.map(drop)?)
}

/// Under the lock of all. The shared row takes over what the project had, so that no sum goes down.
pub(crate) async fn remove_project(db: &mut AnyConnection, project: &str) -> Result<()> {
    let remove = sqlx::query_as("DELETE FROM revisions WHERE project = $1 RETURNING number, epoch").bind(project);
    let (number, epoch): (i64, i64) = remove.fetch_all(&mut *db).await?.pop().unwrap_or_default();
    let take_over = sqlx::query("UPDATE revision SET number = number + $1 + 1, epoch = epoch + $2 + 1");
    Ok(take_over.bind(number).bind(epoch).execute(db).await.map(drop)?)
}

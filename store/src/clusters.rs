//! Clusters of failures, and the reclassification of stored ones.

use std::collections::BTreeSet;

use foldhash::HashMap;
use model::{Failure, Id};
use sqlx::AnyConnection;

use crate::{
    Error, Result, Store,
    aside::Aside,
    sql::{self, ROWS_PER_STATEMENT},
};

/// The cluster that a signature belongs to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Membership {
    pub signature: Id,
    pub cluster: Id,
    /// What later failures are compared with. The store does not look inside.
    pub sketch: Vec<u8>,
}

/// How far the memberships have been read.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bookmark(i64);

/// A stored failure, to be changed and handed to [`Store::update_failures`].
#[derive(Clone, Debug)]
pub struct StoredFailure {
    pub failure: Failure,
    run: i64,
    place: i64,
    /// As it was read, and its row.
    original: Failure,
    record: String,
}

impl Store {
    /// Those stored since the bookmark, oldest first. Moves the bookmark.
    pub async fn memberships(&self, since: &mut Bookmark) -> Result<Vec<Membership>> {
        let sql = "SELECT number, signature, cluster, sketch FROM signatures WHERE number > $1 ORDER BY number";
        let rows: Vec<(i64, i64, i64, Vec<u8>)> = sqlx::query_as(sql).bind(since.0).fetch_all(&self.readers).await?;
        since.0 = rows.last().map_or(since.0, |(number, ..)| *number);
        Ok(rows.into_iter().map(|(_, signature, cluster, sketch)| membership((signature, cluster, sketch))).collect())
    }

    /// Returns them as they are now stored: where another process was first with a signature, its choice stands.
    pub async fn add_memberships(&self, mut new: Vec<Membership>) -> Result<Vec<Membership>> {
        // In one order everywhere, so that two replicas cannot wait for each other's rows.
        new.sort_by_key(|each| each.signature);
        new.dedup_by_key(|each| each.signature);
        let mut stored = Vec::new();
        for chunk in new.chunks(ROWS_PER_STATEMENT) {
            let statement = "INSERT INTO signatures (signature, cluster, sketch) VALUES {values}
                             ON CONFLICT (signature) DO UPDATE SET cluster = signatures.cluster
                             RETURNING signature, cluster, sketch";
            let query =
                chunk.iter().fold(sqlx::query_as(self.engine.values(statement, chunk.len(), 3)), |query, each| {
                    query.bind(each.signature.to_bits()).bind(each.cluster.to_bits()).bind(each.sketch.clone())
                });
            stored.extend(query.fetch_all(&self.writers).await?.into_iter().map(membership));
        }
        Ok(stored)
    }

    /// A page of the failures of a project, or of all: the first, or the one that follows a failure. Empty at the end.
    pub async fn failures_of(&self, project: Option<&str>, last: Option<&StoredFailure>) -> Result<Vec<StoredFailure>> {
        let (run, place) = last.map_or((i64::MIN, i64::MIN), |last| (last.run, last.place));
        let sql = "SELECT run_id, place, record FROM failures WHERE (run_id, place) > ($1, $2)
                   AND ($4 IS NULL OR EXISTS (SELECT 1 FROM runs WHERE id = run_id AND project = $4))
                   ORDER BY run_id, place LIMIT $3";
        let query =
            sqlx::query_as(sql).bind(run).bind(place).bind(ROWS_PER_STATEMENT as i64).bind(project.map(sql::text));
        let mut tx = self.begin_snapshot().await?;
        let rows: Vec<(i64, i64, String)> = query.fetch_all(&mut *tx).await?;
        let mut asides = asides_of(&mut tx, rows.iter().map(|(run, ..)| *run).collect()).await?;
        tx.commit().await?;
        let read = |(run, place, record): (i64, i64, String)| {
            let failure = serde_json::from_str(&record).map_err(|error| damaged(run, error))?;
            let failure = asides.entry(run).or_default().give_back(place, failure);
            Ok(StoredFailure { original: failure.clone(), failure, run, place, record })
        };
        rows.into_iter().map(read).collect()
    }

    /// Writes those that were changed, and says how many. One whose run was replaced meanwhile is left alone.
    pub async fn update_failures(&self, failures: &[StoredFailure]) -> Result<usize> {
        let changed = Vec::from_iter(failures.iter().filter(|each| each.failure != each.original));
        if changed.is_empty() {
            return Ok(0);
        }
        let runs = BTreeSet::from_iter(changed.iter().map(|each| each.run));
        let of_runs = |statement| sql::listing(statement, runs.iter().copied());
        let projects = sqlx::query_scalar(of_runs("SELECT DISTINCT project FROM runs WHERE id IN ({list})"));
        let projects = BTreeSet::from_iter(projects.persistent(false).fetch_all(&self.readers).await?);
        let (mut tx, revisions) = self.begin_revision_of(&projects).await?;
        let (mut asides, mut written) = (asides_of(&mut tx, runs.clone()).await?, 0);
        for StoredFailure { failure, run, place, record, .. } in changed {
            let is_same = sqlx::query("SELECT 1 FROM failures WHERE run_id = $1 AND place = $2 AND record = $3");
            if is_same.bind(run).bind(place).bind(record).fetch_optional(&mut *tx).await?.is_some() {
                let record = asides.entry(*run).or_default().take_from(*place, failure.clone())?;
                let update = sqlx::query("UPDATE failures SET record = $1 WHERE run_id = $2 AND place = $3");
                update.bind(record).bind(run).bind(place).execute(&mut *tx).await?;
                written += 1;
            }
        }
        for (run, aside) in asides {
            let [messages, evidence] = aside.pack().map_err(Error::Compress)?;
            let update = sqlx::query("UPDATE results SET messages = $1, evidence = $2 WHERE run_id = $3");
            update.bind(messages).bind(evidence).bind(run).execute(&mut *tx).await?;
        }
        for (project, revision) in revisions {
            let touch = sqlx::query(of_runs("UPDATE runs SET revision = $1 WHERE project = $2 AND id IN ({list})"));
            touch.persistent(false).bind(revision.number).bind(project).execute(&mut *tx).await?;
        }
        tx.commit().await?;
        Ok(written)
    }
}

async fn asides_of(db: &mut AnyConnection, runs: BTreeSet<i64>) -> Result<HashMap<i64, Aside>> {
    if runs.is_empty() {
        return Ok(HashMap::default());
    }
    let query = sql::listing("SELECT run_id, messages, evidence FROM results WHERE run_id IN ({list})", runs);
    let rows =
        sqlx::query_as::<_, (i64, Option<Vec<u8>>, Option<Vec<u8>>)>(query).persistent(false).fetch_all(db).await?;
    let unpack = |(run, messages, evidence): (i64, Option<Vec<u8>>, Option<Vec<u8>>)| {
        Ok((run, Aside::unpack(messages.as_deref(), evidence.as_deref()).map_err(|error| damaged(run, error))?))
    };
    rows.into_iter().map(unpack).collect()
}

fn damaged(run: i64, what: impl ToString) -> Error {
    Error::Damaged { run: Id::from_bits(run), what: what.to_string() }
}

fn membership((signature, cluster, sketch): (i64, i64, Vec<u8>)) -> Membership {
    Membership { signature: Id::from_bits(signature), cluster: Id::from_bits(cluster), sketch }
}

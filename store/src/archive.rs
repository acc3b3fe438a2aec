//! The record of where each run is in the archive. The files themselves are the service's.
//!
//! A run is given its part before anything is written, and a part's files are always replaced whole. So writing a part
//! can be cut short and done again any number of times, and no run is ever in two.

use chrono::NaiveDate;
use foldhash::{HashMap, HashSet};
use model::{History, Id, Time};
use serde::{Deserialize, Serialize};
use sqlx::AnyConnection;

use crate::{
    Document, HistoryLoader, Result, Selection, Store, documents,
    sql::{self, ROWS_PER_STATEMENT},
};

const DAY_MS: i64 = 86_400_000;
/// A run counts as this many results more than it has, so that a part of runs without any is bounded too.
const RUN_WEIGHT: i64 = 50;

/// That the database has an archive, and which. The archive holds the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub id: Id,
}

impl Document for Identity {
    const KIND: &'static str = "archive";
}

/// One file of each table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Part {
    /// Since 1970, in UTC.
    day: i64,
    pub number: i64,
}

impl Part {
    pub fn day(self) -> NaiveDate {
        Time::from_timestamp_millis(self.day.saturating_mul(DAY_MS)).unwrap_or_default().date_naive()
    }
}

/// What must happen to a part's runs.
#[derive(Debug, Default)]
pub struct Plan {
    /// Their rows stay as they are.
    pub kept: HashSet<Id>,
    /// They are written from the database, oldest first. Each comes with the number of its results.
    pub written: Vec<(Id, usize)>,
    /// They were deleted, or now belong to another day.
    pub dropped: Vec<Id>,
}

/// Runs as they were read for a part.
#[derive(Debug, Default)]
pub struct Versions(Vec<(i64, i64)>);

/// A run that is only in the archive.
#[derive(Clone, Copy, Debug)]
pub struct Pruned {
    pub id: Id,
    pub revision: i64,
    pub started: Time,
    pub results: usize,
}

/// How far the archive has come.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Progress {
    /// In it as they now stand.
    pub archived_runs: i64,
    /// Those of them that the database no longer has.
    pub pruned_runs: i64,
    /// New or changed since they were written.
    pub waiting_runs: i64,
}

impl Store {
    /// Gives each run that has none a part of its day: the last one, until that holds so many results.
    pub async fn assign_parts(&self, most_results: i64) -> Result<()> {
        let new = "SELECT id, runs.started_ms, results.size FROM runs JOIN results ON results.run_id = id
                   WHERE NOT EXISTS (SELECT 1 FROM archived WHERE archived.run_id = id) ORDER BY runs.started_ms, id";
        let new: Vec<(i64, i64, i64)> = sqlx::query_as(new).fetch_all(&self.readers).await?;
        let days = Vec::from_iter(new.chunk_by(|a, b| a.1.div_euclid(DAY_MS) == b.1.div_euclid(DAY_MS)));
        for runs in days {
            let day = runs[0].1.div_euclid(DAY_MS);
            let last = "SELECT part, CAST(sum(size + $2) AS BIGINT) FROM archived WHERE day = $1
                        GROUP BY part ORDER BY part DESC LIMIT 1";
            let last = sqlx::query_as(last).bind(day).bind(RUN_WEIGHT).fetch_optional(&self.readers).await?;
            let ((mut part, mut held), mut parts) = (last.unwrap_or((0, 0)), HashMap::<i64, Vec<i64>>::default());
            for (id, _, size) in runs {
                if held >= most_results {
                    (part, held) = (part + 1, 0);
                }
                held += size + RUN_WEIGHT;
                parts.entry(part).or_default().push(*id);
            }
            let chunks = Vec::from_iter(
                parts.iter().flat_map(|(part, ids)| ids.chunks(ROWS_PER_STATEMENT).map(move |ids| (part, ids))),
            );
            for (part, ids) in chunks {
                let add =
                    "INSERT INTO archived (run_id, project, job, branch, started_ms, size, day, part, revision, pruned)
                           SELECT id, project, job, branch, started_ms, size, $1, $2, -1, 0
                           FROM runs JOIN results ON run_id = id WHERE id IN ({list}) ON CONFLICT DO NOTHING";
                let add = sqlx::query(sql::listing(add, ids.iter().copied())).persistent(false);
                add.bind(day).bind(part).execute(&self.writers).await?;
            }
        }
        Ok(())
    }

    /// Those whose files differ from what the database now says, oldest first.
    pub async fn outdated_parts(&self) -> Result<Vec<Part>> {
        let sql = "SELECT DISTINCT day, part FROM archived LEFT JOIN runs ON id = run_id
                   WHERE pruned = 0 AND (id IS NULL OR runs.revision <> archived.revision) ORDER BY day, part";
        let parts: Vec<(i64, i64)> = sqlx::query_as(sql).fetch_all(&self.readers).await?;
        Ok(parts.into_iter().map(|(day, number)| Part { day, number }).collect())
    }

    pub async fn plan_of(&self, part: Part) -> Result<Plan> {
        let sql = "SELECT run_id, size, pruned, archived.revision, runs.revision, runs.started_ms
                   FROM archived LEFT JOIN runs ON id = run_id WHERE day = $1 AND part = $2
                   ORDER BY archived.project, archived.started_ms, run_id";
        type Row = (i64, i64, i64, i64, Option<i64>, Option<i64>);
        let rows: Vec<Row> = sqlx::query_as(sql).bind(part.day).bind(part.number).fetch_all(&self.readers).await?;
        let mut plan = Plan::default();
        for (id, size, pruned, archived, stored, started) in rows {
            let id = Id::from_bits(id);
            if pruned == 1 || stored == Some(archived) {
                plan.kept.insert(id);
            } else if started.is_some_and(|started| started.div_euclid(DAY_MS) == part.day) {
                plan.written.push((id, size as usize));
            } else {
                plan.dropped.push(id);
            }
        }
        Ok(plan)
    }

    /// Reads runs for a part, under the names that they were stored with, and notes which versions those were.
    pub async fn load_for_part(
        &self,
        loader: &mut HistoryLoader,
        part: Part,
        runs: &[Id],
        versions: &mut Versions,
    ) -> Result<History> {
        let (history, read) = loader.load_each(self, runs).await?;
        // One that has moved since the plan was made is dropped next time.
        let history = history.retaining(|run| run.started.date_naive() == part.day());
        let here = HashSet::from_iter(history.runs.iter().map(|stored| stored.run.id().to_bits()));
        versions.0.extend(read.into_iter().filter(|(id, _)| here.contains(id)));
        Ok(history)
    }

    /// Once all of a part's files are in place.
    pub async fn part_is_written(&self, plan: &Plan, versions: &Versions) -> Result<()> {
        let mut tx = self.begin_write().await?;
        for (id, revision) in &versions.0 {
            let sql =
                "UPDATE archived SET revision = runs.revision, branch = runs.branch, started_ms = runs.started_ms,
                           size = results.size
                       FROM runs JOIN results ON results.run_id = runs.id
                       WHERE archived.run_id = $1 AND runs.id = $1 AND runs.revision = $2";
            sqlx::query(sql).bind(id).bind(revision).execute(&mut *tx).await?;
        }
        for ids in plan.dropped.chunks(ROWS_PER_STATEMENT) {
            let remove =
                sql::listing("DELETE FROM archived WHERE run_id IN ({list})", ids.iter().map(|id| id.to_bits()));
            sqlx::query(remove).persistent(false).execute(&mut *tx).await?;
        }
        Ok(tx.commit().await?)
    }

    /// For a part whose files are lost. False where it had runs that the database cannot give again.
    pub async fn write_part_again(&self, part: Part) -> Result<bool> {
        let sql = "UPDATE archived SET revision = -1 WHERE day = $1 AND part = $2
                   AND NOT EXISTS (SELECT 1 FROM archived WHERE day = $1 AND part = $2 AND pruned = 1)";
        Ok(sqlx::query(sql).bind(part.day).bind(part.number).execute(&self.writers).await?.rows_affected() > 0)
    }

    /// Forgets what was archived, and goes on with a new archive that is still empty, or with none. No file is touched.
    pub async fn reset_archive(&self, identity: Option<Identity>) -> Result<()> {
        let (mut tx, _) = self.begin_revision().await?;
        sqlx::query("DELETE FROM archived").execute(&mut *tx).await?;
        match identity {
            Some(identity) => documents::put(&mut tx, "", "", &identity).await?,
            None => {
                sqlx::query("DELETE FROM documents WHERE kind = $1").bind(Identity::KIND).execute(&mut *tx).await?;
            }
        }
        Ok(tx.commit().await?)
    }

    pub async fn archive_progress(&self) -> Result<Progress> {
        let sql = "SELECT count(*), count(run_id), (SELECT count(*) FROM archived WHERE pruned = 1)
                   FROM runs LEFT JOIN archived ON run_id = id AND archived.revision = runs.revision";
        let (stored, current, pruned_runs): (i64, i64, i64) = sqlx::query_as(sql).fetch_one(&self.readers).await?;
        Ok(Progress { archived_runs: current + pruned_runs, pruned_runs, waiting_runs: stored - current })
    }

    pub async fn has_pruned_runs(&self, selection: &Selection) -> Result<bool> {
        let query = selection.query::<(i64,)>("SELECT run_id FROM archived WHERE pruned = 1 AND {selected} LIMIT 1");
        Ok(query.fetch_optional(&self.readers).await?.is_some())
    }

    /// Oldest first.
    pub async fn pruned_runs(&self, selection: &Selection) -> Result<Vec<Pruned>> {
        let query = selection.query(
            "SELECT run_id, revision, started_ms, size FROM archived WHERE pruned = 1 AND {selected} ORDER BY started_ms",
        );
        let pruned = |(id, revision, started, size): (i64, i64, i64, i64)| Pruned {
            id: Id::from_bits(id),
            revision,
            started: Time::from_timestamp_millis(started).unwrap_or_default(),
            results: size as usize,
        };
        Ok(query.fetch_all(&self.readers).await?.into_iter().map(pruned).collect())
    }
}

pub(crate) async fn is_pruned(db: &mut AnyConnection, run: Id) -> Result<bool> {
    let query = sqlx::query("SELECT 1 FROM archived WHERE run_id = $1 AND pruned = 1").bind(run.to_bits());
    Ok(query.fetch_optional(db).await?.is_some())
}

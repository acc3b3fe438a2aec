use std::collections::BTreeMap;

use chrono::TimeDelta;
use foldhash::HashSet;
use model::{Failure, Id, Run, Time};
use serde::{Deserialize, Serialize};
use sqlx::AnyConnection;

use crate::{
    Document, Error, Result, Store,
    archive::Identity,
    columns, documents,
    revision::{self, raise_epoch},
    sql::{self, ROWS_PER_STATEMENT},
};

/// A finished task keeps its name from being queued again, and GitHub can deliver an event again for weeks.
const FINISHED_TASKS_KEPT: TimeDelta = TimeDelta::days(30);

/// How many rows went.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Deleted {
    pub runs: u64,
    pub tests: u64,
    pub signatures: u64,
    pub documents: u64,
    pub tasks: u64,
    pub leases: u64,
    pub journal: u64,
}

/// The runs that were taken out of a project on purpose, so that a sync does not bring them back.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Removals {
    /// Every run that started earlier was pruned.
    pub before: Option<Time>,
    /// Those that were deleted one by one, with their starts.
    runs: BTreeMap<Id, Time>,
}

impl Document for Removals {
    const KIND: &'static str = "removals";
}

impl Removals {
    pub fn names(&self, run: Id) -> bool {
        self.runs.contains_key(&run)
    }

    pub fn covers(&self, run: &Run) -> bool {
        self.before.is_some_and(|before| run.started < before) || self.names(run.id())
    }

    async fn change(db: &mut AnyConnection, project: &str, change: impl FnOnce(&mut Self)) -> Result<()> {
        let mut removals: Self = documents::get(&mut *db, project, "").await?.unwrap_or_default();
        change(&mut removals);
        let before = removals.before;
        removals.runs.retain(|_, started| Some(*started) >= before);
        documents::put(db, project, "", &removals).await
    }
}

impl Store {
    pub async fn removals(&self, project: &str) -> Result<Removals> {
        Ok(self.get(project, "").await?.unwrap_or_default())
    }

    /// Works on a damaged run too. The names of its tests stay until the next prune that removes a run.
    pub async fn delete_run(&self, project: Option<&str>, id: Id) -> Result<Deleted> {
        let (mut tx, _) = self.begin_revision().await?;
        let mut found: Vec<(String, i64)> = Vec::new();
        for sql in [
            "DELETE FROM runs WHERE id = $1 AND project = coalesce($2, project) RETURNING project, started_ms",
            "UPDATE archived SET pruned = 0 WHERE pruned = 1 AND run_id = $1 AND project = coalesce($2, project)
             RETURNING project, started_ms",
        ] {
            found
                .extend(sqlx::query_as(sql).bind(id.to_bits()).bind(project.map(sql::text)).fetch_all(&mut *tx).await?);
        }
        let Some((project, started)) = found.pop() else { return Ok(Deleted::default()) };
        let started = Time::from_timestamp_millis(started).unwrap_or_default();
        Removals::change(&mut tx, &project, |removals| removals.runs.extend([(id, started)])).await?;
        tx.commit().await?;
        Ok(Deleted { runs: 1, ..Deleted::default() })
    }

    /// Its runs, its tests, and all that was decided about it. Its cursors go too, so a source starts afresh.
    pub async fn delete_project(&self, project: &str) -> Result<Deleted> {
        let (project, mut deleted) = (sql::text(project), Deleted::default());
        let (mut tx, _) = self.begin_revision().await?;
        sqlx::query("DELETE FROM projects WHERE name = $1").bind(&project).execute(&mut *tx).await?;
        for (count, sql) in [
            (&mut deleted.journal, "DELETE FROM journal WHERE project = $1"),
            (&mut deleted.runs, "DELETE FROM runs WHERE project = $1"),
            (&mut deleted.tests, "DELETE FROM tests WHERE project = $1"),
            (&mut deleted.documents, "DELETE FROM documents WHERE project = $1"),
        ] {
            *count = sqlx::query(sql).bind(&project).execute(&mut *tx).await?.rows_affected();
        }
        let archived = sqlx::query("UPDATE archived SET pruned = 0 WHERE pruned = 1 AND project = $1").bind(&project);
        deleted.runs += archived.execute(&mut *tx).await?.rows_affected();
        revision::remove_project(&mut tx, &project).await?;
        if deleted != Deleted::default() {
            tx.commit().await?;
        }
        Ok(deleted)
    }

    /// How many runs [`Self::prune`] would remove.
    pub async fn count_runs_before(&self, project: Option<&str>, before: Time) -> Result<u64> {
        let sql = "SELECT count(*) FROM runs WHERE started_ms < $1 AND project = coalesce($2, project)";
        let query = sqlx::query_scalar::<_, i64>(sql).bind(before.timestamp_millis()).bind(project.map(sql::text));
        Ok(query.fetch_one(&self.readers).await?.cast_unsigned())
    }

    /// Removes the runs that started before a time and what only they used, old finished tasks, and expired leases.
    /// It works in short transactions, so that writers get their turn. No decision or other document is removed,
    /// and where the database has an archive, no run that is not in it as it now stands.
    pub async fn prune(&self, project: Option<&str>, before: Option<Time>, now: Time) -> Result<Deleted> {
        let mut deleted = Deleted::default();
        if let Some(before) = before {
            for each in self.projects().await?.iter().filter(|each| project.is_none_or(|only| only == *each)) {
                while let count @ 1.. = self.prune_some(each, before).await? {
                    deleted.runs += count;
                }
            }
        }
        if deleted.runs > 0 {
            (deleted.tests, deleted.signatures) = self.sweep().await?;
        }
        for (count, sql, time) in [
            (&mut deleted.tasks, "DELETE FROM tasks WHERE finished = 1 AND due_ms < $1", now - FINISHED_TASKS_KEPT),
            (&mut deleted.leases, "DELETE FROM leases WHERE expires_ms < $1", now),
        ] {
            *count = sqlx::query(sql).bind(time.timestamp_millis()).execute(&self.writers).await?.rows_affected();
        }
        Ok(deleted)
    }

    async fn prune_some(&self, project: &str, before: Time) -> Result<u64> {
        let (mut tx, _) = self.begin_revision_of(&[project.into()].into()).await?;
        let sql = match documents::get::<Identity>(&mut tx, "", "").await? {
            Some(_) => {
                "UPDATE archived SET pruned = 1 WHERE run_id IN (
                     SELECT id FROM runs JOIN archived own ON own.run_id = id AND own.revision = runs.revision
                     WHERE runs.project = $1 AND runs.started_ms < $2 LIMIT $3) RETURNING run_id"
            }
            None => "SELECT id FROM runs WHERE project = $1 AND started_ms < $2 LIMIT $3",
        };
        let query =
            sqlx::query_scalar(sql).bind(project).bind(before.timestamp_millis()).bind(ROWS_PER_STATEMENT as i64);
        let runs = HashSet::from_iter(query.fetch_all(&mut *tx).await?);
        let count = delete_listed(&mut tx, "DELETE FROM runs WHERE id IN ({list})", runs).await?;
        if count > 0 {
            Removals::change(&mut tx, project, |removals| removals.before = removals.before.max(Some(before))).await?;
            tx.commit().await?;
        }
        Ok(count)
    }

    /// Removes the tests and the clusters that no run names, and says how many rows of each. The long reading holds
    /// no lock: only the runs that arrive meanwhile are read under it.
    async fn sweep(&self) -> Result<(u64, u64)> {
        let mut snapshot = self.begin_snapshot().await?;
        let seen = revision::numbers(&mut snapshot).await?;
        let mut unused = Unused {
            // A former id may be in a link, a quarantine or a dismissal.
            tests: numbers(&mut snapshot, "SELECT number FROM tests WHERE former_name IS NULL").await?,
            clusters: numbers(&mut snapshot, "SELECT DISTINCT cluster FROM signatures").await?,
        };
        let runs = sqlx::query_scalar("SELECT id FROM runs").fetch_all(&mut *snapshot).await?;
        unused.spare_those_of(&mut snapshot, &runs).await?;
        snapshot.commit().await?;

        let (mut tx, _) = self.begin_revision().await?;
        for (project, number) in revision::numbers(&mut tx).await? {
            // Taking the lock has added one.
            let since = seen.get(&project).copied().unwrap_or(-1);
            if number != since + 1 {
                let query = sqlx::query_scalar("SELECT id FROM runs WHERE project = $1 AND revision > $2");
                let runs = query.bind(project).bind(since).fetch_all(&mut *tx).await?;
                unused.spare_those_of(&mut tx, &runs).await?;
            }
        }
        let tests = delete_listed(&mut tx, "DELETE FROM tests WHERE number IN ({list})", unused.tests).await?;
        let signatures =
            delete_listed(&mut tx, "DELETE FROM signatures WHERE cluster IN ({list})", unused.clusters).await?;
        if tests > 0 {
            raise_epoch(&mut tx, None).await?;
        }
        tx.commit().await?;
        Ok((tests, signatures))
    }
}

struct Unused {
    tests: HashSet<i64>,
    clusters: HashSet<i64>,
}

impl Unused {
    async fn spare_those_of(&mut self, db: &mut AnyConnection, runs: &[i64]) -> Result<()> {
        let damaged = |run, what: String| Error::Damaged { run: Id::from_bits(run), what };
        for runs in runs.chunks(ROWS_PER_STATEMENT) {
            let of_runs = |statement| sql::listing(statement, runs.iter().copied());
            let lists =
                of_runs("SELECT min(run_id), size, tests FROM results WHERE run_id IN ({list}) GROUP BY size, tests");
            let lists: Vec<(i64, i64, Vec<u8>)> = sqlx::query_as(lists).persistent(false).fetch_all(&mut *db).await?;
            for (run, size, column) in lists {
                let tests = columns::unpack_tests(&column, usize::try_from(size).unwrap_or(usize::MAX));
                for number in tests.map_err(|error| damaged(run, error.to_string()))? {
                    self.tests.remove(&i64::from(number));
                }
            }
            let failures = sqlx::query_as(of_runs("SELECT run_id, record FROM failures WHERE run_id IN ({list})"));
            let failures: Vec<(i64, String)> = failures.persistent(false).fetch_all(&mut *db).await?;
            for (run, record) in failures {
                let failure: Failure =
                    serde_json::from_str(&record).map_err(|error| damaged(run, error.to_string()))?;
                self.clusters.remove(&failure.cluster_id().to_bits());
            }
        }
        Ok(())
    }
}

async fn numbers(db: &mut AnyConnection, sql: &'static str) -> Result<HashSet<i64>> {
    Ok(sqlx::query_scalar::<_, i64>(sql).fetch_all(db).await?.into_iter().collect())
}

async fn delete_listed(db: &mut AnyConnection, statement: &'static str, numbers: HashSet<i64>) -> Result<u64> {
    let mut count = 0;
    for chunk in Vec::from_iter(numbers).chunks(10 * ROWS_PER_STATEMENT) {
        let query = sqlx::query(sql::listing(statement, chunk.iter().copied())).persistent(false);
        count += query.execute(&mut *db).await?.rows_affected();
    }
    Ok(count)
}

//! Small questions about runs that need none of their results.

use foldhash::HashMap;
use model::{Id, Origin, Run, Time, Trigger};
use sqlx::{AnyConnection, AssertSqlSafe};

use crate::{
    Result, Store,
    sql::{self, ROWS_PER_STATEMENT},
};

/// How much of a run was seen, from the poorest to the richest. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::FromRepr)]
#[repr(i64)]
pub enum Reading {
    /// A TestGrid column that was still running.
    ProvisionalGrid = 0,
    /// Its artifacts were still being written, or partly out of reach.
    Provisional = 1,
    /// A finished TestGrid column: outcomes, but no times, steps or artifacts.
    Grid = 2,
    Final = 3,
    /// Only the runner knows that it started a run, which a sync would take for one of the branch.
    Experiment = 4,
}

impl Reading {
    pub(crate) fn of(run: &Run) -> Self {
        if run.trigger == Trigger::Experiment {
            return Self::Experiment;
        }
        match (run.origin == Origin::TestGrid, run.provisional) {
            (true, true) => Self::ProvisionalGrid,
            (false, true) => Self::Provisional,
            (true, false) => Self::Grid,
            (false, false) => Self::Final,
        }
    }

    /// Whether a run that was stored from this reading is replaced by the other.
    pub(crate) fn gives_way_to(self, other: Self) -> bool {
        self < other || (self == other && self < Self::Grid)
    }
}

pub(crate) async fn readings(db: &mut AnyConnection, ids: &[Id]) -> Result<HashMap<Id, Reading>> {
    let mut found = HashMap::default();
    for chunk in ids.chunks(ROWS_PER_STATEMENT) {
        // Nothing replaces a run that is only in the archive.
        let statement = "SELECT id, authority FROM runs WHERE id IN ({list})
                         UNION ALL SELECT run_id, 4 FROM archived WHERE pruned = 1 AND run_id IN ({list})";
        let query = sql::listing(statement, chunk.iter().map(|id| id.to_bits()));
        let rows: Vec<(i64, i64)> = sqlx::query_as(query).persistent(false).fetch_all(&mut *db).await?;
        found.extend(
            rows.into_iter().map(|(id, n)| (Id::from_bits(id), Reading::from_repr(n).unwrap_or(Reading::Final))),
        );
    }
    Ok(found)
}

impl Store {
    /// Which of these runs are stored, and how well, so that a source can skip them unread.
    pub async fn readings(&self, ids: &[Id]) -> Result<HashMap<Id, Reading>> {
        readings(&mut *self.readers.acquire().await?, ids).await
    }

    pub async fn run(&self, id: Id) -> Result<Option<Run>> {
        let query = sqlx::query_scalar("SELECT record FROM runs WHERE id = $1").bind(id.to_bits());
        Ok(parse_runs(query.fetch_all(&self.readers).await?)?.pop())
    }

    /// Every run of a pull request, oldest first.
    pub async fn runs_of_pull(&self, project: Option<&str>, number: u64) -> Result<Vec<Run>> {
        let sql =
            "SELECT record FROM runs WHERE pull = $1 AND project = coalesce($2, project) ORDER BY started_ms, attempt";
        let query = sqlx::query_scalar(sql).bind(number.cast_signed()).bind(project.map(sql::text));
        parse_runs(query.fetch_all(&self.readers).await?)
    }

    /// When the newest run of a branch itself started, up to some time.
    pub async fn newest_start_on(&self, project: Option<&str>, branch: &str, until: Time) -> Result<Option<Time>> {
        let sql = "SELECT started_ms FROM runs WHERE {of_project} AND branch = $2 AND pull IS NULL AND started_ms <= $3
                   ORDER BY started_ms DESC LIMIT 1";
        let query = sqlx::query_scalar(AssertSqlSafe(sql::of_project(sql, project)))
            .bind(project.map(sql::text))
            .bind(sql::text(branch));
        let newest = query.bind(until.timestamp_millis()).fetch_optional(&self.readers).await?;
        Ok(newest.and_then(Time::from_timestamp_millis))
    }

    /// When the newest run started, of one project or of all.
    pub async fn newest_start(&self, project: Option<&str>) -> Result<Option<Time>> {
        let sql = "SELECT started_ms FROM runs WHERE {of_project} ORDER BY started_ms DESC LIMIT 1";
        let newest = sqlx::query_scalar(AssertSqlSafe(sql::of_project(sql, project)))
            .bind(project.map(sql::text))
            .fetch_optional(&self.readers)
            .await?;
        Ok(newest.and_then(Time::from_timestamp_millis))
    }

    pub async fn projects(&self) -> Result<Vec<String>> {
        // It jumps through the index from one project to the next, where DISTINCT would read every run.
        let sql = "WITH RECURSIVE projects (name) AS (
                       SELECT min(project) FROM runs
                       UNION ALL
                       SELECT (SELECT min(project) FROM runs WHERE project > name) FROM projects WHERE name IS NOT NULL)
                   SELECT name FROM projects WHERE name IS NOT NULL";
        let mut projects: Vec<String> = sqlx::query_scalar(sql).fetch_all(&self.readers).await?;
        projects.sort();
        Ok(projects)
    }
}

pub(crate) fn parse_runs(records: Vec<String>) -> Result<Vec<Run>> {
    records.iter().map(|record| Ok(serde_json::from_str(record)?)).collect()
}

use model::{Time, Window};
use sqlx::{
    Any, AssertSqlSafe, FromRow,
    any::{AnyArguments, AnyRow},
    query::QueryAs,
};

use crate::{Result, Store, sql};

/// Which runs to load.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selection {
    pub window: Window,
    pub project: Option<String>,
    pub job: Option<String>,
    pub branch: Option<String>,
}

impl From<Window> for Selection {
    fn from(window: Window) -> Self {
        Self { window, project: None, job: None, branch: None }
    }
}

impl Selection {
    /// `statement` with `{selected}` replaced by the condition on `runs`.
    pub(crate) fn query<R: for<'r> FromRow<'r, AnyRow>>(
        &self,
        statement: &'static str,
    ) -> QueryAs<'static, Any, R, AnyArguments> {
        let selected = "{of_project} AND started_ms BETWEEN $2 AND $3
                        AND job = coalesce($4, job) AND (CAST($5 AS TEXT) IS NULL OR branch = $5)";
        let Self { window, project, job, branch } = self;
        let [project, job, branch] = [project, job, branch].map(|name| name.as_deref().map(sql::text));
        let statement = sql::of_project(&statement.replace("{selected}", selected), project.as_deref());
        let query = sqlx::query_as(AssertSqlSafe(statement)).bind(project);
        query.bind(window.since.timestamp_millis()).bind(window.until.timestamp_millis()).bind(job).bind(branch)
    }
}

/// How much a selection would load.
#[derive(Clone, Copy, Debug)]
pub struct Volume {
    pub runs: u64,
    pub results: u64,
    /// Roughly: the size of each job's largest run, added up.
    pub tests: u64,
}

impl Store {
    pub async fn volume(&self, selection: &Selection) -> Result<Volume> {
        let query = selection.query(
            "SELECT count(*), CAST(sum(size) AS BIGINT), max(size) FROM runs JOIN results ON run_id = id
             WHERE {selected} GROUP BY project, job",
        );
        let jobs: Vec<(i64, i64, i64)> = query.fetch_all(&self.readers).await?;
        let sum = |of: fn(&(i64, i64, i64)) -> i64| jobs.iter().map(of).sum::<i64>().unsigned_abs();
        Ok(Volume { runs: sum(|job| job.0), results: sum(|job| job.1), tests: sum(|job| job.2) })
    }

    /// Cuts a selection's window into parts that each hold about so many results, and lie within one day.
    pub async fn slices(&self, selection: &Selection, results: usize) -> Result<Vec<Window>> {
        /// Loading a run costs about as much as this many results, even where it has none.
        const RUN: usize = 250;
        let query = selection.query(
            "SELECT started_ms, size FROM runs JOIN results ON run_id = id WHERE {selected} ORDER BY started_ms",
        );
        let runs: Vec<(i64, i64)> = query.fetch_all(&self.readers).await?;
        let (mut slices, mut held) = (Vec::<Window>::new(), 0);
        for (started, size) in runs.into_iter().filter_map(|(ms, size)| Some((Time::from_timestamp_millis(ms)?, size)))
        {
            match slices.last_mut() {
                Some(last) if last.until == started => {}
                Some(last) if held < results && last.until.date_naive() == started.date_naive() => last.until = started,
                _ => {
                    slices.push(Window { since: started, until: started });
                    held = 0;
                }
            }
            held = held.saturating_add(RUN).saturating_add(size as usize);
        }
        Ok(slices)
    }
}

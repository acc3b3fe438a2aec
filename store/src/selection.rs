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
        let selected = "started_ms BETWEEN $1 AND $2
                        AND ($3 IS NULL OR project = $3) AND ($4 IS NULL OR job = $4) AND ($5 IS NULL OR branch = $5)";
        let Self { window, project, job, branch } = self;
        let query = sqlx::query_as(AssertSqlSafe(statement.replace("{selected}", selected)));
        let query = query.bind(window.since.timestamp_millis()).bind(window.until.timestamp_millis());
        [project, job, branch].into_iter().fold(query, |query, name| query.bind(name.as_deref().map(sql::text)))
    }
}

impl Store {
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

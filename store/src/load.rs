use std::{io, sync::Arc};

use foldhash::{HashMap, HashSet};
use model::{Failure, History, Id, StoredRun, StoredTest, Test, TestIndex, Window};
use rayon::prelude::*;
use serde::Deserialize;
use sqlx::AnyConnection;

use crate::{
    Error, Result, Store, columns, compute,
    sql::{self, ROWS_PER_STATEMENT},
};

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

/// Joins a test's past under its old name to its present.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rename {
    pub from: String,
    pub to: String,
}

/// Loads histories, and remembers the last one: loading again reads only the runs that are new or have changed.
#[derive(Debug, Default)]
pub struct HistoryLoader {
    renames: Vec<Rename>,
    skip_durations: bool,
    epoch: i64,
    tests: Arc<Vec<Arc<StoredTest>>>,
    index_by_number: HashMap<u32, TestIndex>,
    index_by_id: HashMap<Id, TestIndex>,
    /// By their stored column, so that the runs of one suite share one list.
    test_lists: HashMap<Vec<u8>, Arc<[TestIndex]>>,
    /// With the revision that each was stored at.
    runs: HashMap<i64, (i64, Arc<StoredRun>)>,
}

#[derive(sqlx::FromRow)]
struct Row {
    id: i64,
    revision: i64,
    record: String,
    size: i64,
    tests: Vec<u8>,
    outcomes: Vec<u8>,
    details: Vec<u8>,
    #[sqlx(default)]
    durations: Option<Vec<u8>>,
}

impl Row {
    fn size(&self) -> usize {
        usize::try_from(self.size).unwrap_or(usize::MAX)
    }

    fn damaged(&self, what: impl ToString) -> Error {
        Error::Damaged { run: Id::from_bits(self.id), what: what.to_string() }
    }
}

impl HistoryLoader {
    pub fn new(renames: Vec<Rename>) -> Self {
        Self { renames, ..Self::default() }
    }

    /// Durations are most of the stored bytes, and counting outcomes does not need them.
    pub fn without_durations(self) -> Self {
        Self { skip_durations: true, ..self }
    }

    pub async fn load(&mut self, store: &Store, selection: &Selection) -> Result<History> {
        let mut tx = store.begin_snapshot().await?;
        let epoch = sqlx::query_scalar("SELECT epoch FROM revision").fetch_one(&mut *tx).await?;
        if epoch != self.epoch {
            *self = Self { epoch, skip_durations: self.skip_durations, ..Self::new(std::mem::take(&mut self.renames)) };
        }
        let selected = select(&mut tx, selection).await?;
        let current: HashSet<(i64, i64)> = selected.iter().copied().collect();
        self.runs.retain(|id, (revision, _)| current.contains(&(*id, *revision)));
        self.test_lists.retain(|_, list| Arc::strong_count(list) > 1);
        let missing: Vec<i64> = selected.iter().map(|(id, _)| *id).filter(|id| !self.runs.contains_key(id)).collect();
        for ids in missing.chunks(ROWS_PER_STATEMENT) {
            self.load_runs(&mut tx, ids).await?;
        }
        tx.commit().await?;
        Ok(History::new(self.tests.clone(), self.runs.values().map(|(_, run)| run.clone()).collect()))
    }

    async fn load_runs(&mut self, db: &mut AnyConnection, ids: &[i64]) -> Result<()> {
        let of_runs = |statement| sql::listing(statement, ids.iter().copied());
        let statement = if self.skip_durations {
            "SELECT id, revision, record, size, tests, outcomes, details
             FROM runs JOIN results ON run_id = id WHERE id IN ({list})"
        } else {
            "SELECT id, revision, record, size, tests, outcomes, details, durations
             FROM runs JOIN results ON run_id = id WHERE id IN ({list})"
        };
        let rows: Vec<Row> = sqlx::query_as(of_runs(statement)).persistent(false).fetch_all(&mut *db).await?;
        let query = sqlx::query_as(of_runs("SELECT run_id, place, record FROM failures WHERE run_id IN ({list})"));
        let mut failures: HashMap<i64, Vec<(i64, String)>> = HashMap::default();
        for (run, place, record) in query.persistent(false).fetch_all(&mut *db).await? {
            failures.entry(run).or_default().push((place, record));
        }
        let mut parts = Vec::new();
        for row in rows {
            parts.push((self.test_list(db, &row).await?, failures.remove(&row.id).unwrap_or_default(), row));
        }
        let unpack_all = || {
            let each = parts.into_par_iter().map(|(tests, failures, row)| match unpack(&row, tests, failures) {
                Ok(run) => Ok((row.id, (row.revision, Arc::new(run)))),
                Err(error) => Err(row.damaged(error)),
            });
            each.collect::<Result<Vec<_>>>()
        };
        self.runs.extend(compute(unpack_all).await?);
        Ok(())
    }

    async fn test_list(&mut self, db: &mut AnyConnection, row: &Row) -> Result<Arc<[TestIndex]>> {
        if let Some(list) = self.test_lists.get(&row.tests).filter(|list| list.len() == row.size()) {
            return Ok(list.clone());
        }
        let numbers = columns::unpack_tests(&row.tests, row.size()).map_err(|error| row.damaged(error))?;
        let unknown: Vec<i64> =
            numbers.iter().filter(|number| !self.index_by_number.contains_key(number)).map(|n| i64::from(*n)).collect();
        for chunk in unknown.chunks(10 * ROWS_PER_STATEMENT) {
            let statement = "SELECT number, project, suite, classname, name FROM tests WHERE number IN ({list})";
            let query = sqlx::query_as::<_, (i64, String, String, String, String)>(sql::listing(
                statement,
                chunk.iter().copied(),
            ));
            for (number, project, suite, classname, name) in query.persistent(false).fetch_all(&mut *db).await? {
                let test = Test::new(suite, classname, self.present_name(name));
                self.add_test(number as u32, project, test);
            }
        }
        let list: Option<Arc<[TestIndex]>> =
            numbers.iter().map(|number| self.index_by_number.get(number).copied()).collect();
        let list = list.ok_or_else(|| row.damaged("it names a test that is not stored"))?;
        self.test_lists.insert(row.tests.clone(), list.clone());
        Ok(list)
    }

    /// Follows a chain of renames. The bound ends a cycle.
    fn present_name(&self, mut name: String) -> String {
        for _ in 0..self.renames.len() {
            let Some(rename) = self.renames.iter().find(|rename| rename.from == name) else { break };
            name.clone_from(&rename.to);
        }
        name
    }

    fn add_test(&mut self, number: u32, project: String, test: Test) {
        let tests = Arc::make_mut(&mut self.tests);
        let index = *self.index_by_id.entry(test.id_in(&project)).or_insert_with_key(|id| {
            tests.push(Arc::new(StoredTest { id: *id, project: project.into(), test }));
            (tests.len() - 1) as TestIndex
        });
        self.index_by_number.insert(number, index);
    }
}

/// The id and revision of each selected run, oldest first.
async fn select(db: &mut AnyConnection, selection: &Selection) -> Result<Vec<(i64, i64)>> {
    let query = sqlx::query_as(
        "SELECT id, revision FROM runs WHERE started_ms BETWEEN $1 AND $2
         AND ($3 IS NULL OR project = $3) AND ($4 IS NULL OR job = $4) AND ($5 IS NULL OR branch = $5)
         ORDER BY started_ms",
    );
    let query = query.bind(selection.window.since.timestamp_millis()).bind(selection.window.until.timestamp_millis());
    let names = [&selection.project, &selection.job, &selection.branch].map(|name| name.as_deref().map(sql::text));
    Ok(names.into_iter().fold(query, |query, name| query.bind(name)).fetch_all(db).await?)
}

fn unpack(row: &Row, tests: Arc<[TestIndex]>, mut failure_rows: Vec<(i64, String)>) -> io::Result<StoredRun> {
    let mut details = columns::unpack_details(&row.details, row.size())?;
    let mut failures = Vec::new();
    failure_rows.sort_by_key(|(place, _)| std::cmp::Reverse(*place));
    for (place, record) in failure_rows {
        let failure: Failure = serde_json::from_str(&record)?;
        match u32::try_from(place).ok().filter(|_| place < row.size) {
            Some(at) => details.entry(at).or_default().failure = Some(failure),
            None => failures.push(failure),
        }
    }
    let mut details: Vec<_> = details.into_iter().collect();
    details.sort_by_key(|(at, _)| *at);
    let durations = row.durations.as_ref().map(|column| columns::unpack_durations(column, row.size()));
    Ok(StoredRun {
        run: serde_json::from_str(&row.record)?,
        tests,
        outcomes: columns::unpack_outcomes(&row.outcomes, row.size())?,
        durations_s: durations.transpose()?.unwrap_or_default(),
        details,
        failures,
    })
}

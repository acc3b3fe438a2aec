//! Gives each test the small number by which a run's columns name it.

use std::sync::Arc;

use foldhash::HashMap;
use model::{Id, RunRecord, Test};
use sqlx::AnyConnection;

use crate::{
    Result,
    sql::{self, Engine, ROWS_PER_STATEMENT},
};

/// Past this many, the memory starts afresh, so that names that never repeat cannot fill it.
const MAX_REMEMBERED: usize = 1_000_000;

/// The numbers that this process has met, by project and fingerprint.
#[derive(Debug, Default)]
pub(crate) struct TestNumbers {
    epoch: i64,
    by_project: HashMap<String, HashMap<Id, u32>>,
}

impl TestNumbers {
    pub(crate) fn forget_if_outdated(&mut self, epoch: i64) {
        if self.epoch != epoch || self.by_project.values().map(HashMap::len).sum::<usize>() > MAX_REMEMBERED {
            *self = Self { epoch, by_project: HashMap::default() };
        }
    }

    /// The number of each result's test, adding the tests that are new.
    pub(crate) async fn of(&mut self, engine: Engine, db: &mut AnyConnection, record: &RunRecord) -> Result<Vec<u32>> {
        let project = &record.run.key.project;
        let known = self.by_project.entry(project.clone()).or_default();
        let tests = || record.results.iter().map(|result| &result.test);
        let mut numbers: Vec<u32> = tests().map_while(|test| known.get(&test.fingerprint()).copied()).collect();
        if numbers.len() < record.results.len() {
            let mut seen = foldhash::HashSet::default();
            let unknown: Vec<_> =
                tests().filter(|t| !known.contains_key(&t.fingerprint()) && seen.insert(t.fingerprint())).collect();
            for chunk in unknown.chunks(ROWS_PER_STATEMENT) {
                known.extend(find_or_add(engine, db, project, chunk).await?);
            }
            numbers = tests()
                .map(|test| known.get(&test.fingerprint()).copied())
                .collect::<Option<_>>()
                .ok_or(sqlx::Error::RowNotFound)?;
        }
        Ok(numbers)
    }
}

/// Looks first: an insert that conflicts would use up a number on PostgreSQL.
async fn find_or_add(
    engine: Engine,
    db: &mut AnyConnection,
    project: &str,
    tests: &[&Arc<Test>],
) -> Result<Vec<(Id, u32)>> {
    let id_of = |test: &Test| test.id_in(project).to_bits();
    let find = sql::listing("SELECT id, number FROM tests WHERE id IN ({list})", tests.iter().map(|test| id_of(test)));
    let mut numbers: HashMap<i64, i64> =
        sqlx::query_as(find).persistent(false).fetch_all(&mut *db).await?.into_iter().collect();
    let new: Vec<_> = tests.iter().filter(|test| !numbers.contains_key(&id_of(test))).collect();
    if !new.is_empty() {
        let add = "INSERT INTO tests (id, project, suite, classname, name) VALUES {values} RETURNING id, number";
        let mut query = sqlx::query_as::<_, (i64, i64)>(engine.values(add, new.len(), 5));
        for test in new {
            query = query.bind(id_of(test));
            for text in [project, test.suite(), test.classname(), test.name()] {
                query = query.bind(sql::text(text));
            }
        }
        numbers.extend(query.fetch_all(&mut *db).await?);
    }
    let number_of = |test: &Test| u32::try_from(*numbers.get(&id_of(test))?).ok();
    Ok(tests.iter().filter_map(|test| Some((test.fingerprint(), number_of(test)?))).collect())
}

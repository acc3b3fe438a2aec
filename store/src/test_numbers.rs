//! Gives each test the small number by which a run's columns name it.

use std::sync::{Arc, Mutex, PoisonError};

use foldhash::{HashMap, HashSet};
use model::{Id, Outcome, Repetition, RunOutcome, RunRecord, Test, TestResult};
use sqlx::AnyConnection;
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};

use crate::{
    Result,
    revision::raise_epoch,
    sql::{self, Engine, ROWS_PER_STATEMENT},
};

/// Past this many, the memory starts afresh, so that names that never repeat cannot fill it.
const MAX_REMEMBERED: usize = 1_000_000;

/// The numbers that this process has met, by project.
#[derive(Debug, Default)]
pub(crate) struct Remembered(Mutex<HashMap<String, Arc<AsyncMutex<TestNumbers>>>>);

impl Remembered {
    /// A project's writers in this process queue here, and not each on a connection of the pool.
    pub(crate) async fn lock(&self, project: &str) -> OwnedMutexGuard<TestNumbers> {
        let own = {
            let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            if all.values().filter_map(|own| Some(own.try_lock().ok()?.known.len())).sum::<usize>() > MAX_REMEMBERED {
                all.retain(|name, own| name == project || Arc::strong_count(own) > 1);
            }
            all.entry(project.into()).or_default().clone()
        };
        own.lock_owned().await
    }
}

/// Of one project, by fingerprint.
#[derive(Debug, Default)]
pub(crate) struct TestNumbers {
    epoch: i64,
    known: HashMap<Id, u32>,
}

impl TestNumbers {
    pub(crate) fn forget_if_outdated(&mut self, epoch: i64) {
        if self.epoch != epoch || self.known.len() > MAX_REMEMBERED {
            *self = Self { epoch, known: HashMap::default() };
        }
    }

    /// The number of each result's test, adding the tests that are new.
    pub(crate) async fn of(&mut self, engine: Engine, db: &mut AnyConnection, record: &RunRecord) -> Result<Vec<u32>> {
        let (project, known) = (&record.run.key.project, &mut self.known);
        let tests = || record.results.iter().map(|result| &result.test);
        let mut numbers: Vec<u32> = tests().map_while(|test| known.get(&test.fingerprint()).copied()).collect();
        if numbers.len() < record.results.len() {
            let mut seen = HashSet::default();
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

    /// Gives the tests of the earlier format the identity that this run shows them to have, so that their history
    /// goes on. One that stood for several of this run's tests cannot be divided, and stays as it is.
    pub(crate) async fn settle_identities(&self, db: &mut AnyConnection, record: &RunRecord) -> Result<()> {
        let project = &record.run.key.project;
        let mut heirs: HashMap<i64, Option<&Test>> = HashMap::default();
        let tests = || record.results.iter().map(|result| &*result.test);
        if tests().all(|test| self.known.contains_key(&test.fingerprint())) {
            return Ok(());
        }
        for test in tests() {
            let former = test.former_id_in(project).unwrap_or_else(|| test.id_in(project));
            let heir = heirs.entry(former.to_bits()).or_insert(Some(test));
            *heir = heir.filter(|heir| heir.fingerprint() == test.fingerprint());
        }
        let mut has_changed = false;
        for ids in Vec::from_iter(heirs.keys().copied()).chunks(ROWS_PER_STATEMENT) {
            let listing = |statement| sql::listing(statement, ids.iter().copied());
            let find = listing("SELECT DISTINCT unsettled_id FROM tests WHERE unsettled_id IN ({list})");
            let unsettled: Vec<i64> = sqlx::query_scalar(find).persistent(false).fetch_all(&mut *db).await?;
            for id in &unsettled {
                let Some(heir) = heirs[id].filter(|heir| heir.former_id_in(project).is_some()) else { continue };
                rewrite(db, *id, heir).await?;
                has_changed = true;
            }
            if !unsettled.is_empty() {
                let settle = listing("UPDATE tests SET unsettled_id = NULL WHERE unsettled_id IN ({list})");
                sqlx::query(settle).persistent(false).execute(&mut *db).await?;
            }
        }
        if has_changed { raise_epoch(db, Some(project)).await } else { Ok(()) }
    }
}

/// Gives the rows with this `unsettled_id` another identity. Their ids stay, and lead to it.
pub(crate) async fn rewrite(db: &mut AnyConnection, unsettled_id: i64, test: &Test) -> Result<()> {
    let sql = "UPDATE tests SET former_name = coalesce(former_name, name), suite = $1, classname = $2, name = $3,
               variant = $4, kind = $5 WHERE unsettled_id = $6";
    let query = path(test).into_iter().fold(sqlx::query(sql), |query, text| query.bind(text));
    query.bind(test.kind() as i64).bind(unsettled_id).execute(db).await?;
    Ok(())
}

fn path(test: &Test) -> [String; 4] {
    [test.suite(), test.classname(), test.name(), test.variant().unwrap_or_default()].map(sql::text)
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
        let add = "INSERT INTO tests (id, kind, project, suite, classname, name, variant) VALUES {values} RETURNING id, number";
        let mut query = sqlx::query_as::<_, (i64, i64)>(engine.values(add, new.len(), 7));
        for test in new {
            query = query.bind(id_of(test)).bind(test.kind() as i64).bind(sql::text(project));
            query = path(test).into_iter().fold(query, |query, text| query.bind(text));
        }
        numbers.extend(query.fetch_all(&mut *db).await?);
    }
    let number_of = |test: &Test| u32::try_from(*numbers.get(&id_of(test))?).ok();
    Ok(tests.iter().filter_map(|test| Some((test.fingerprint(), number_of(test)?))).collect())
}

/// Remembers the names that this run has for several tests, and takes a presumed retry of any such name for the two
/// tests that it was. `numbers` are those of the results, and stay so.
pub(crate) async fn settle_repetitions(
    db: &mut AnyConnection,
    record: &mut RunRecord,
    numbers: &mut Vec<u32>,
) -> Result<()> {
    let (mut duplicates, mut presumed) = (Vec::new(), Vec::new());
    for (at, detail) in record.results.iter_mut().enumerate().filter_map(|(at, r)| Some((at, r.detail.as_mut()?))) {
        match detail.repetition.take_if(|repetition| *repetition != Repetition::UnjoinedRetry) {
            Some(Repetition::DuplicateName) => duplicates.push(i64::from(numbers[at])),
            Some(_) => presumed.push(at),
            None => {}
        }
    }
    mark_duplicates(db, &duplicates).await?;
    for positions in presumed.chunks(ROWS_PER_STATEMENT) {
        let find = "SELECT number FROM tests WHERE is_duplicate = 1 AND number IN ({list})";
        let find = sqlx::query_scalar(sql::listing(find, positions.iter().map(|at| i64::from(numbers[*at]))));
        let known: Vec<i64> = find.persistent(false).fetch_all(&mut *db).await?;
        for &at in positions {
            if known.contains(&i64::from(numbers[at])) {
                split(record, at);
                numbers.push(numbers[at]);
            }
        }
    }
    Ok(())
}

pub(crate) async fn mark_duplicates(db: &mut AnyConnection, numbers: &[i64]) -> Result<()> {
    for numbers in numbers.chunks(ROWS_PER_STATEMENT) {
        let mark = "UPDATE tests SET is_duplicate = 1 WHERE is_duplicate = 0 AND number IN ({list})";
        sqlx::query(sql::listing(mark, numbers.iter().copied())).persistent(false).execute(&mut *db).await?;
    }
    Ok(())
}

/// No retry is presumed in a run that the CI system called green, so one that has passed did so by its results.
fn split(record: &mut RunRecord, at: usize) {
    let failed = &mut record.results[at];
    failed.outcome = Outcome::Failed;
    failed.detail.iter_mut().for_each(|detail| detail.attempts.clear());
    let passed = TestResult { test: failed.test.clone(), outcome: Outcome::Passed, duration_s: None, detail: None };
    record.results.push(passed);
    let run = &mut record.run;
    for outcome in run.parts.last_mut().map(|part| &mut part.outcome).into_iter().chain([&mut run.outcome]) {
        if *outcome == RunOutcome::Passed {
            *outcome = RunOutcome::Failed;
        }
    }
}

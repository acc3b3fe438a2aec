use std::{io, ops::AddAssign};

use foldhash::HashMap;
use model::{Failure, Id, Run, RunRecord};
use sqlx::AnyConnection;

use crate::{
    Error, Reading, Result, Store, columns, compute,
    sql::{self, ROWS_PER_STATEMENT},
};

/// What an insert did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Inserted {
    /// Runs that were new, or that replaced a poorer reading of themselves.
    pub runs_added: usize,
    pub runs_known: usize,
    pub results_added: usize,
}

impl AddAssign for Inserted {
    fn add_assign(&mut self, other: Self) {
        self.runs_added += other.runs_added;
        self.runs_known += other.runs_known;
        self.results_added += other.results_added;
    }
}

/// A run in the form that its rows take.
struct Packed {
    run: Run,
    record: String,
    size: usize,
    /// Tests, outcomes, details and durations.
    columns: [Vec<u8>; 4],
    failures: Vec<(i64, String)>,
}

impl Store {
    /// Stores the runs in one transaction: all of them, or none. A run that is known is left alone, unless this is
    /// a better [`Reading`] of it.
    pub async fn insert(&self, records: Vec<RunRecord>) -> Result<Inserted> {
        let mut inserted = Inserted::default();
        if records.is_empty() {
            return Ok(inserted);
        }
        // Taken out and put back after the commit: numbers from a transaction that failed must not be remembered.
        let mut remembered = self.test_numbers.lock().await;
        let mut test_numbers = std::mem::take(&mut *remembered);
        let (mut tx, revision) = self.begin_revision().await?;
        test_numbers.forget_if_outdated(revision.epoch);

        let ids: Vec<Id> = records.iter().map(|record| record.run.id()).collect();
        let mut stored = crate::find::readings(&mut tx, &ids).await?;
        let mut wanted: HashMap<Id, (usize, RunRecord)> = HashMap::default();
        for (order, (id, record)) in ids.into_iter().zip(records).enumerate() {
            let (old, new) = (stored.get(&id).copied(), Reading::of(&record.run));
            if old.is_some_and(|old| old >= new) {
                inserted.runs_known += 1;
            } else {
                inserted.runs_added += 1;
                inserted.results_added += record.results.len();
            }
            if old.is_none_or(|old| old.gives_way_to(new)) {
                stored.insert(id, new);
                wanted.insert(id, (order, record));
            }
        }
        if wanted.is_empty() {
            *remembered = test_numbers;
            return Ok(inserted);
        }

        let mut wanted: Vec<_> = wanted.into_values().collect();
        wanted.sort_by_key(|(order, _)| *order);
        let mut numbered = Vec::new();
        for (_, record) in wanted {
            numbered.push((test_numbers.of(self.engine, &mut tx, &record).await?, record));
        }
        let packed = compute(|| {
            numbered.into_iter().map(|(numbers, record)| pack(record, &numbers)).collect::<Result<Vec<_>>>()
        });
        for run in packed.await? {
            self.write(&mut tx, run, revision.number).await?;
        }
        tx.commit().await?;
        *remembered = test_numbers;
        Ok(inserted)
    }

    async fn write(&self, db: &mut AnyConnection, packed: Packed, revision: i64) -> Result<()> {
        let Packed { run, record, size, columns, failures } = packed;
        let id = run.id().to_bits();
        sqlx::query("DELETE FROM runs WHERE id = $1").bind(id).execute(&mut *db).await?;
        sqlx::query(
            "INSERT INTO runs (id, project, job, build, attempt, started_ms, branch, pull, authority, revision, record)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)",
        )
        .bind(id)
        .bind(sql::text(&run.key.project))
        .bind(sql::text(&run.key.job))
        .bind(sql::text(&run.key.build))
        .bind(i64::from(run.key.attempt))
        .bind(run.started.timestamp_millis())
        .bind(run.branch.as_deref().map(sql::text))
        .bind(run.pull.as_ref().map(|pull| pull.number.cast_signed()))
        .bind(Reading::of(&run) as i64)
        .bind(revision)
        .bind(record)
        .execute(&mut *db)
        .await?;

        let add =
            "INSERT INTO results (run_id, size, tests, outcomes, details, durations) VALUES ($1, $2, $3, $4, $5, $6)";
        let query = sqlx::query(add).bind(id).bind(size as i64);
        columns.into_iter().fold(query, |query, column| query.bind(column)).execute(&mut *db).await?;

        for chunk in failures.chunks(ROWS_PER_STATEMENT) {
            let add =
                self.engine.values("INSERT INTO failures (run_id, place, record) VALUES {values}", chunk.len(), 3);
            let query =
                chunk.iter().fold(sqlx::query(add), |query, (place, record)| query.bind(id).bind(place).bind(record));
            query.execute(&mut *db).await?;
        }
        Ok(())
    }
}

/// Results are ordered by test number, so that runs of one suite store the same list however they were shuffled.
fn pack(record: RunRecord, numbers: &[u32]) -> Result<Packed> {
    let mut ordered: Vec<_> = numbers.iter().copied().zip(&record.results).collect();
    ordered.sort_by_key(|(number, _)| *number);
    let results = || ordered.iter().map(|(_, result)| *result);
    let details = || results().zip(0u32..).filter_map(|(result, at)| Some((at, result.detail.as_deref()?)));
    let columns = || -> io::Result<_> {
        Ok([
            columns::pack_tests(ordered.iter().map(|(number, _)| *number))?,
            columns::pack_outcomes(results().map(|result| result.outcome))?,
            columns::pack_details(details())?,
            columns::pack_durations(results().map(|result| result.duration_s))?,
        ])
    };
    let of_job = record.failures.iter().zip(1..).map(|(failure, nth)| (-nth, failure));
    let of_tests = details().filter_map(|(at, detail)| Some((i64::from(at), detail.failure.as_ref()?)));
    let as_row = |(place, failure): (i64, &Failure)| Ok((place, serde_json::to_string(failure)?));
    Ok(Packed {
        record: serde_json::to_string(&record.run)?,
        size: ordered.len(),
        columns: columns().map_err(Error::Compress)?,
        failures: of_job.chain(of_tests).map(as_row).collect::<Result<_>>()?,
        run: record.run,
    })
}

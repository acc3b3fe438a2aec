use std::{collections::BTreeSet, io, ops::AddAssign};

use foldhash::HashMap;
use model::{Id, Origin, Problem, Run, RunRecord};
use sqlx::AnyConnection;

use crate::{
    Error, Reading, Result, Store, archive,
    aside::Aside,
    columns, compute, find, load,
    place::{self, Namespaces},
    sql::{self, ROWS_PER_STATEMENT},
    steps,
    test_numbers::settle_repetitions,
};

/// Each new part rewrites its run, so a run id that never changes must not go on collecting them.
const MAX_PARTS: usize = 1000;

/// What an insert did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Inserted {
    /// Runs that were new, that gained a part, or that replaced a poorer reading of themselves.
    pub runs_added: usize,
    pub runs_known: usize,
    pub results_added: usize,
    /// The uploads that were left out, and why.
    pub refused: Vec<Problem>,
}

impl AddAssign for Inserted {
    fn add_assign(&mut self, other: Self) {
        self.runs_added += other.runs_added;
        self.runs_known += other.runs_known;
        self.results_added += other.results_added;
        self.refused.extend(other.refused);
    }
}

/// A run in the form that its rows take.
struct Packed {
    run: Run,
    record: String,
    size: usize,
    /// Tests, outcomes, details, durations, steps, messages and evidence.
    columns: [Vec<u8>; 7],
    receipts: Option<String>,
    failures: Vec<(i64, String)>,
}

/// The runs to write, by id, each with its place in the order of arrival.
type Batch = HashMap<Id, (usize, RunRecord)>;

impl Store {
    /// Stores the runs in one transaction: all of them, or none. A run that is known is left alone, unless this is
    /// a better [`Reading`] of it, or an upload of another of its parts.
    pub async fn insert(&self, records: Vec<RunRecord>) -> Result<Inserted> {
        let mut inserted = Inserted::default();
        if records.is_empty() {
            return Ok(inserted);
        }
        let projects: BTreeSet<String> = records.iter().map(|record| record.run.key.project.clone()).collect();
        // Taken out and put back after the commit: numbers from a transaction that failed must not be remembered.
        let mut test_numbers = HashMap::default();
        for project in &projects {
            let mut remembered = self.test_numbers.lock(project).await;
            test_numbers.insert(project.clone(), (std::mem::take(&mut *remembered), remembered));
        }
        let (mut tx, revisions) = self.begin_revision_of(&projects).await?;
        test_numbers.iter_mut().for_each(|(project, (own, _))| own.forget_if_outdated(revisions[&**project].epoch));

        let ids: Vec<Id> = records.iter().map(|record| record.run.id()).collect();
        let mut stored = find::readings(&mut tx, &ids).await?;
        let mut batch = Batch::default();
        let has_unsettled_tests = sqlx::query("SELECT 1 FROM tests WHERE unsettled_id IS NOT NULL LIMIT 1");
        let has_unsettled_tests = has_unsettled_tests.fetch_optional(&mut *tx).await?.is_some();
        for (order, mut record) in records.into_iter().enumerate() {
            if has_unsettled_tests {
                test_numbers[&record.run.key.project].0.settle_identities(&mut tx, &record).await?;
            }
            let is_upload = record.run.origin == Origin::Files && !record.run.parts.is_empty();
            if is_upload {
                place::find_run_of(&mut tx, &mut record.run, batch.values().map(|(_, record)| &record.run)).await?;
                for (id, reading) in find::readings(&mut tx, &[record.run.id()]).await? {
                    stored.entry(id).or_insert(reading);
                }
            }
            let id = record.run.id();
            let (old, new) = (stored.get(&id).copied(), Reading::of(&record.run));
            if old.is_none_or(|old| old < new) {
                inserted.runs_added += 1;
                inserted.results_added += record.results.len();
            } else if is_upload {
                inserted += self.add_part(&mut tx, &mut batch, order, record).await?;
                continue;
            } else {
                inserted.runs_known += 1;
            }
            if old.is_none_or(|old| old.gives_way_to(new)) {
                stored.insert(id, new);
                batch.insert(id, (order, record));
            }
        }
        if batch.is_empty() {
            test_numbers.into_values().for_each(|(own, mut remembered)| *remembered = own);
            return Ok(inserted);
        }

        let mut batch: Vec<_> = batch.into_values().collect();
        batch.sort_by_key(|(order, _)| *order);
        let (mut numbered, mut namespaces) = (Vec::new(), Namespaces::default());
        for (_, mut record) in batch {
            record.run.namespace = namespaces.of(&mut tx, &record.run).await?;
            let (own, _) = test_numbers.get_mut(&record.run.key.project).ok_or(sqlx::Error::RowNotFound)?;
            let mut numbers = own.of(self.engine, &mut tx, &record).await?;
            settle_repetitions(&mut tx, &mut record, &mut numbers).await?;
            numbered.push((numbers, record));
        }
        place::set_axes(&mut tx, numbered.iter_mut().map(|(_, record)| &mut record.run), &revisions).await?;
        let packed = compute(|| {
            numbered.into_iter().map(|(numbers, record)| pack(record, &numbers)).collect::<Result<Vec<_>>>()
        });
        for run in packed.await? {
            let revision = revisions[&*run.run.key.project].number;
            self.write(&mut tx, run, revision).await?;
        }
        tx.commit().await?;
        test_numbers.into_values().for_each(|(own, mut remembered)| *remembered = own);
        Ok(inserted)
    }

    /// Joins an upload to the run whose id it has.
    async fn add_part(
        &self,
        db: &mut AnyConnection,
        batch: &mut Batch,
        order: usize,
        upload: RunRecord,
    ) -> Result<Inserted> {
        let id = upload.run.id();
        let place = format!("{} {}", upload.run.key.job, upload.run.key.build);
        let refusal = |what: String| Inserted { refused: vec![Problem::new(place, what)], ..Inserted::default() };
        let mut whole = match batch.get(&id) {
            Some((_, record)) => record.clone(),
            None if archive::is_pruned(db, id).await? => {
                let what = "this run is now only in the archive, so the upload is left out".into();
                return Ok(Inserted { runs_known: 1, ..refusal(what) });
            }
            None => load::record(self.engine, db, id).await?,
        };
        let origin = whole.run.origin;
        if origin != Origin::Files {
            let what = format!("this run is stored as the source `{origin}` gave it, so the upload is left out");
            return Ok(Inserted { runs_known: 1, ..refusal(what) });
        }
        Ok(match whole.join(upload) {
            None => Inserted { runs_known: 1, ..Inserted::default() },
            Some(_) if whole.run.parts.len() > MAX_PARTS => {
                refusal(format!("a run may have at most {MAX_PARTS} parts: give each run a --run-id of its own"))
            }
            Some(results_added) => {
                batch.insert(id, (order, whole));
                Inserted { runs_added: 1, results_added, ..Inserted::default() }
            }
        })
    }

    async fn write(&self, db: &mut AnyConnection, packed: Packed, revision: i64) -> Result<()> {
        let Packed { run, record, size, columns, receipts, failures } = packed;
        let id = run.id().to_bits();
        sqlx::query("DELETE FROM runs WHERE id = $1").bind(id).execute(&mut *db).await?;
        sqlx::query(
            "INSERT INTO runs (id, project, job, build, attempt, started_ms, branch, pull, authority, revision, record, namespace)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)",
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
        .bind(run.namespace)
        .execute(&mut *db)
        .await?;

        let add = "INSERT INTO results (run_id, size, receipts, tests, outcomes, details, durations, steps, messages, evidence)
                   VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)";
        let query = sqlx::query(add).bind(id).bind(size as i64).bind(receipts);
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
fn pack(mut record: RunRecord, numbers: &[u32]) -> Result<Packed> {
    let mut receipts: Vec<_> = record.run.parts.iter_mut().map(|part| std::mem::take(&mut part.receipts)).collect();
    receipts.iter_mut().flatten().filter(|receipt| receipt.cut.is_none()).for_each(|whole| whole.results.clear());
    let mut order: Vec<(u32, u32)> = numbers.iter().copied().zip(0..).collect();
    order.sort_unstable();
    let (mut failures, mut aside) = (Vec::new(), Aside::default());
    for (failure, nth) in record.failures.into_iter().zip(1..) {
        failures.push((-nth, aside.take_from(-nth, failure)?));
    }
    for ((_, index), place) in order.iter().zip(0..) {
        if let Some(failure) = record.results[*index as usize].detail.as_mut().and_then(|own| own.failure.take()) {
            failures.push((place, aside.take_from(place, failure)?));
        }
    }
    let results = || order.iter().map(|(_, index)| &record.results[*index as usize]);
    let details = || results().zip(0u32..).filter_map(|(result, at)| Some((at, result.detail.as_deref()?)));
    let columns = || -> io::Result<_> {
        let [messages, evidence] = aside.pack()?;
        Ok([
            columns::pack_tests(order.iter().map(|(number, _)| *number))?,
            columns::pack_outcomes(results().map(|result| result.outcome))?,
            columns::pack_details(details())?,
            columns::pack_durations(results().map(|result| result.duration_s))?,
            steps::pack(details().map(|(at, detail)| (at, &detail.steps[..])))?,
            messages,
            evidence,
        ])
    };
    Ok(Packed {
        record: serde_json::to_string(&record.run)?,
        size: order.len(),
        columns: columns().map_err(Error::Compress)?,
        receipts: (!receipts.is_empty()).then(|| serde_json::to_string(&receipts)).transpose()?,
        failures,
        run: record.run,
    })
}

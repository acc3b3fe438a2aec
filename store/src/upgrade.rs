//! The part of the migration to format 3 that SQL cannot do. Format 2 left it to each question to guess what a build's
//! id and a repeated name meant. Those guesses are made one last time here, and stored. No id or count changes.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use model::{Id, Origin, Outcome, Repetition, Run, RunOutcome, Test, TestKind, leg};
use sqlx::AnyConnection;

use crate::{
    Error, Result, Store, columns,
    place::{self, Namespaces},
    revision::raise_epoch,
    sql::{self, ROWS_PER_STATEMENT},
    test_numbers::{mark_duplicates, rewrite},
};

/// A test whose stored names are now read in another way.
struct Reread {
    stored_id: i64,
    id: Id,
    test: Test,
}

/// What the runs' results show, taken together.
#[derive(Default)]
struct Repeats {
    /// The tests that passed twice in one run.
    duplicates: HashSet<u32>,
    /// Those that would become one test, but ran side by side.
    clashing: HashSet<u32>,
    /// By run and its size: the position and the test of each failure that a pass follows.
    retries: BTreeMap<(i64, usize), Vec<(u32, u32)>>,
}

impl Store {
    /// Call it after opening. `reread` gives a stored test the identity and the kind that ingestion would give it now.
    pub async fn finish_upgrade(&self, reread: impl Fn(&Test) -> Test) -> Result<()> {
        let pending = sqlx::query("SELECT 1 FROM documents WHERE kind = 'pending_upgrade'");
        if pending.fetch_optional(&self.readers).await?.is_none() {
            return Ok(());
        }
        let (mut tx, revision) = self.begin_revision().await?;
        // Another process may have done it meanwhile.
        if sqlx::query("DELETE FROM documents WHERE kind = 'pending_upgrade'").execute(&mut *tx).await?.rows_affected()
            > 0
        {
            let green = upgrade_runs(&mut tx, revision).await?;
            let changed = changed_tests(&mut tx, reread).await?;
            let repeats = find_repeats(&mut tx, &changed).await?;
            mark_retries(&mut tx, &repeats, &green).await?;
            mark_duplicates(&mut tx, &Vec::from_iter(repeats.duplicates.iter().copied().map(i64::from))).await?;
            for (_, Reread { stored_id, id, test }) in changed.iter().filter(|(n, _)| !repeats.clashing.contains(n)) {
                rewrite(&mut tx, *stored_id, test).await?;
                let follow = sqlx::query("UPDATE tests SET unsettled_id = $1 WHERE id = $2");
                follow.bind(id.to_bits()).bind(stored_id).execute(&mut *tx).await?;
            }
            raise_epoch(&mut tx, None).await?;
        }
        Ok(tx.commit().await?)
    }
}

/// Gives each run its pipeline, its namespace and its axes. Returns the ids of those that passed.
async fn upgrade_runs(db: &mut AnyConnection, revision: i64) -> Result<HashSet<i64>> {
    // The largest job comes first, so that its repository is the one whose tests keep their ids.
    let jobs = "SELECT project, job FROM runs GROUP BY project, job ORDER BY count(*) DESC, project, job";
    let (mut namespaces, mut green) = (Namespaces::default(), HashSet::default());
    for (project, job) in sqlx::query_as::<_, (String, String)>(jobs).fetch_all(&mut *db).await? {
        let query = sqlx::query_scalar("SELECT record FROM runs WHERE project = $1 AND job = $2 ORDER BY started_ms");
        let records: Vec<String> = query.bind(project).bind(job).fetch_all(&mut *db).await?;
        let mut by_namespace: BTreeMap<_, Vec<Run>> = BTreeMap::new();
        // A damaged run must not keep the others from being opened.
        for mut run in records.iter().filter_map(|record| serde_json::from_str::<Run>(record).ok()) {
            green.extend((run.outcome == RunOutcome::Passed).then(|| run.id().to_bits()));
            (run.pipeline, run.namespace) = (pipeline_of(&run), namespaces.of(db, &run).await?);
            by_namespace.entry(run.namespace.clone()).or_default().push(run);
        }
        for runs in by_namespace.into_values() {
            let axes = leg::axes(&Vec::from_iter(runs.iter().filter(|run| place::may_be_leg(run))));
            for run in runs.into_iter().filter(|run| run.pipeline.is_some() || run.namespace.is_some()) {
                let axes = if place::may_be_leg(&run) { axes.clone() } else { Vec::new() };
                place::update(db, &Run { axes, ..run }, revision).await?;
            }
        }
    }
    Ok(green)
}

fn pipeline_of(run: &Run) -> Option<String> {
    let build = run.key.build.as_str();
    match (run.origin, build.split_once('-')) {
        (Origin::GitHub, split) => Some(split.map_or(build, |(id, _)| id).into()),
        // `ingest junit --each` tells the runs of an archive apart by a hash.
        (Origin::Files, Some((_, suffix))) if suffix.len() == 16 && suffix.parse::<Id>().is_ok() => None,
        (Origin::Files, _) => Some(leg::pipeline_of(build).into()),
        _ => None,
    }
}

/// Stores each test's kind, and gives those whose names change, by number.
async fn changed_tests(db: &mut AnyConnection, reread: impl Fn(&Test) -> Test) -> Result<BTreeMap<u32, Reread>> {
    let (mut changed, mut last) = (BTreeMap::new(), 0);
    loop {
        let page =
            "SELECT number, id, project, suite, classname, name FROM tests WHERE number > $1 ORDER BY number LIMIT $2";
        let page = sqlx::query_as(page).bind(last).bind(10 * ROWS_PER_STATEMENT as i64);
        let rows: Vec<(i64, i64, String, String, String, String)> = page.fetch_all(&mut *db).await?;
        if rows.is_empty() {
            return Ok(changed);
        }
        for (number, stored_id, project, suite, classname, name) in rows {
            let stored = Test::new(suite, classname, name);
            let test = reread(&stored);
            if test.kind() != TestKind::Test {
                let query = sqlx::query("UPDATE tests SET kind = $1 WHERE number = $2");
                query.bind(test.kind() as i64).bind(number).execute(&mut *db).await?;
            }
            if test.fingerprint() != stored.fingerprint() {
                changed.insert(number as u32, Reread { stored_id, id: test.id_in(&project), test });
            }
            last = number;
        }
    }
}

async fn find_repeats(db: &mut AnyConnection, changed: &BTreeMap<u32, Reread>) -> Result<Repeats> {
    let runs: Vec<i64> = sqlx::query_scalar("SELECT id FROM runs").fetch_all(&mut *db).await?;
    let mut repeats = Repeats::default();
    for runs in runs.chunks(ROWS_PER_STATEMENT) {
        let query = "SELECT run_id, size, tests, outcomes FROM results WHERE run_id IN ({list})";
        let query = sqlx::query_as(sql::listing(query, runs.iter().copied())).persistent(false);
        let rows: Vec<(i64, i64, Vec<u8>, Vec<u8>)> = query.fetch_all(&mut *db).await?;
        for (run, size, tests, outcomes) in rows {
            let size = usize::try_from(size).unwrap_or(usize::MAX);
            if let (Ok(tests), Ok(outcomes)) =
                (columns::unpack_tests(&tests, size), columns::unpack_outcomes(&outcomes, size))
            {
                repeats.add(run, &tests, &outcomes, changed);
            }
        }
    }
    Ok(repeats)
}

impl Repeats {
    /// A test's results are side by side, in the order of its report.
    fn add(&mut self, run: i64, tests: &[u32], outcomes: &[Outcome], changed: &BTreeMap<u32, Reread>) {
        let (mut start, mut first_of) = (0, HashMap::default());
        for same in tests.chunk_by(|a, b| a == b) {
            let (test, own) = (same[0], &outcomes[start..start + same.len()]);
            match (own.iter().filter(|outcome| **outcome == Outcome::Passed).count(), own) {
                (2.., _) => drop(self.duplicates.insert(test)),
                (_, [failures @ .., Outcome::Passed]) if failures.contains(&Outcome::Failed) => {
                    let positions = (start as u32..).take(failures.len());
                    self.retries.entry((run, tests.len())).or_default().extend(positions.map(|at| (at, test)));
                }
                _ => {}
            }
            if let Some(first) = changed.get(&test).and_then(|reread| first_of.insert(reread.id, test)) {
                self.clashing.extend([first, test]);
            }
            start += same.len();
        }
    }
}

async fn mark_retries(db: &mut AnyConnection, repeats: &Repeats, green: &HashSet<i64>) -> Result<()> {
    for ((run, size), failures) in &repeats.retries {
        let column: Vec<u8> =
            sqlx::query_scalar("SELECT details FROM results WHERE run_id = $1").bind(run).fetch_one(&mut *db).await?;
        let Ok(details) = columns::unpack_details(&column, *size) else { continue };
        let mut details = BTreeMap::from_iter(details);
        for (at, _) in failures.iter().filter(|(_, test)| green.contains(run) || !repeats.duplicates.contains(test)) {
            details.entry(*at).or_default().repetition = Some(Repetition::UnjoinedRetry);
        }
        let column =
            columns::pack_details(details.iter().map(|(at, detail)| (*at, detail))).map_err(Error::Compress)?;
        sqlx::query("UPDATE results SET details = $1 WHERE run_id = $2")
            .bind(column)
            .bind(run)
            .execute(&mut *db)
            .await?;
    }
    Ok(())
}

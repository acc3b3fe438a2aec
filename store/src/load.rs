use std::{
    collections::BTreeMap,
    io,
    sync::{Arc, Weak},
};

use foldhash::HashMap;
use model::{
    Detail, Failure, FormerName, History, Id, RenamedTest, RunRecord, StoredRun, StoredTest, Test, TestIndex, TestKind,
    TestResult,
};
use serde::Deserialize;
use sqlx::{Any, AnyConnection, Transaction};

use crate::{
    Error, Result, Selection, Store,
    aside::Aside,
    columns, revision,
    sql::{self, Engine, ROWS_PER_STATEMENT},
    steps,
};

const RUNS_PER_BATCH: usize = 50;

/// Joins a test's past under its old name to its present.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rename {
    /// A test's old name, as reports show it. Required.
    pub from: String,
    /// Its new name. Required.
    pub to: String,
}

/// Loads histories. It reads no run again that is unchanged and still in memory: in the last history, which it keeps,
/// or in an earlier one that its caller has kept. So all of them share their runs.
#[derive(Debug, Default)]
pub struct HistoryLoader {
    renames: Vec<Rename>,
    renamed_tests: Vec<RenamedTest>,
    depth: Depth,
    /// With the project that it is of.
    epoch: (Option<String>, i64),
    tests: Arc<Vec<Arc<StoredTest>>>,
    index_by_id: HashMap<Id, TestIndex>,
    namespaces: HashMap<Option<String>, Namespace>,
    /// By the id that they lead to. None until they are read.
    former_names: Option<HashMap<Id, Vec<FormerName>>>,
    /// With the revision that each was stored at.
    runs: HashMap<i64, (i64, Weak<StoredRun>)>,
    last: Vec<Arc<StoredRun>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Depth {
    Outcomes,
    NoDurations,
    #[default]
    Whole,
}

/// Repositories share the rows of `tests`, which only hold names, and each has its own tests.
#[derive(Debug, Default)]
struct Namespace {
    index_by_number: HashMap<u32, TestIndex>,
    /// By their stored column, so that the runs of one suite share one list.
    test_lists: HashMap<Vec<u8>, Arc<[TestIndex]>>,
}

#[derive(sqlx::FromRow)]
struct Row {
    id: i64,
    namespace: Option<String>,
    revision: i64,
    record: String,
    size: i64,
    tests: Vec<u8>,
    outcomes: Vec<u8>,
    details: Vec<u8>,
    messages: Option<Vec<u8>>,
    /// `[[place, failure], …]`.
    failures: String,
    #[sqlx(default)]
    durations: Option<Vec<u8>>,
    #[sqlx(default)]
    steps: Option<Vec<u8>>,
    #[sqlx(default)]
    evidence: Option<Vec<u8>>,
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
        Self { depth: Depth::NoDurations, ..self }
    }

    /// Nor does it need the steps of tests, or the traces and output of failures.
    pub fn outcomes_only(self) -> Self {
        Self { depth: Depth::Outcomes, ..self }
    }

    pub fn is_whole(&self) -> bool {
        self.depth == Depth::Whole
    }

    /// Also joins these tests, each within its project.
    pub fn join(&mut self, renamed_tests: Vec<RenamedTest>) {
        if renamed_tests != self.renamed_tests {
            self.renamed_tests = renamed_tests;
            self.forget();
        }
    }

    fn forget(&mut self) {
        let Self { renames, renamed_tests, depth, epoch, .. } = std::mem::take(self);
        *self = Self { renames, renamed_tests, depth, epoch, ..Self::default() };
    }

    pub async fn load(&mut self, store: &Store, selection: &Selection) -> Result<History> {
        let mut tx = store.begin_snapshot().await?;
        let selected = select(&mut tx, selection).await?;
        self.read(store.engine, tx, selection.project.as_deref(), &selected).await
    }

    /// Those of these runs that are stored. Also gives the revision of each.
    pub(crate) async fn load_each(&mut self, store: &Store, ids: &[Id]) -> Result<(History, Vec<(i64, i64)>)> {
        let mut tx = store.begin_snapshot().await?;
        let query =
            sql::listing("SELECT id, revision FROM runs WHERE id IN ({list})", ids.iter().map(|id| id.to_bits()));
        let selected = sqlx::query_as(query).persistent(false).fetch_all(&mut *tx).await?;
        Ok((self.read(store.engine, tx, None, &selected).await?, selected))
    }

    async fn read(
        &mut self,
        engine: Engine,
        mut tx: Transaction<'static, Any>,
        project: Option<&str>,
        selected: &[(i64, i64)],
    ) -> Result<History> {
        let epoch = (project.map(Into::into), revision::epoch(&mut tx, project).await?);
        if epoch != self.epoch {
            self.epoch = epoch;
            self.forget();
        }
        let (mut runs, mut missing) = (Vec::new(), Vec::new());
        for &(id, revision) in selected {
            match self.held(Id::from_bits(id), revision) {
                Some(run) => runs.push(run),
                None => missing.push(id),
            }
        }
        self.last.clone_from(&runs);
        self.runs.retain(|_, (_, run)| run.strong_count() > 0);
        for namespace in self.namespaces.values_mut() {
            namespace.test_lists.retain(|_, list| Arc::strong_count(list) > 1);
        }
        if self.former_names.is_none() {
            self.former_names = Some(self.read_former_names(&mut tx).await?);
        }
        // Each batch is unpacked while the next is fetched.
        let mut unpacking = Vec::new();
        for ids in missing.chunks(RUNS_PER_BATCH) {
            let batch = self.fetch(engine, &mut tx, ids).await?;
            unpacking.push(tokio::task::spawn_blocking(|| batch.into_iter().map(unpack).collect::<Result<Vec<_>>>()));
        }
        tx.commit().await?;
        for batch in unpacking {
            for (id, revision, run) in batch.await.map_err(Error::Interrupted)?? {
                self.hold(Id::from_bits(id), revision, &run);
                runs.push(run);
            }
        }
        self.last.clone_from(&runs);
        Ok(self.history_of(runs))
    }

    /// The run as it was at that revision, if it is still in memory.
    pub fn held(&self, run: Id, revision: i64) -> Option<Arc<StoredRun>> {
        self.runs.get(&run.to_bits()).filter(|(own, _)| *own == revision)?.1.upgrade()
    }

    /// For a run that was read from elsewhere, and whose tests come from [`Self::add_test`].
    pub fn hold(&mut self, id: Id, revision: i64, run: &Arc<StoredRun>) {
        self.runs.insert(id.to_bits(), (revision, Arc::downgrade(run)));
    }

    pub fn history_of(&self, runs: Vec<Arc<StoredRun>>) -> History {
        History::new(self.tests.clone(), runs)
    }

    /// The driver hands rows over one at a time, which costs more than reading them. So the database gathers a
    /// run's failures, and a list's tests, into one JSON value.
    async fn fetch(
        &mut self,
        engine: Engine,
        db: &mut AnyConnection,
        ids: &[i64],
    ) -> Result<Vec<(Row, Arc<[TestIndex]>)>> {
        macro_rules! selecting {
            ($more:literal) => {
                concat!(
                    "SELECT id, namespace, revision, record, size, tests, outcomes, details, messages", $more, ",
                     (SELECT '[' || coalesce(string_agg('[' || place || ',' || failures.record || ']', ','), '') || ']'
                      FROM failures WHERE failures.run_id = id) AS failures
                     FROM runs JOIN results ON results.run_id = id WHERE id IN ({list})"
                )
            };
        }
        let statement = match self.depth {
            Depth::Outcomes => selecting!(""),
            Depth::NoDurations => selecting!(", steps, evidence"),
            Depth::Whole => selecting!(", steps, evidence, durations"),
        };
        let query = sqlx::query_as::<_, Row>(sql::listing(statement, ids.iter().copied())).persistent(false);
        let mut batch = Vec::new();
        for row in query.fetch_all(&mut *db).await? {
            let tests = self.test_list(engine, db, &row).await?;
            batch.push((row, tests));
        }
        Ok(batch)
    }

    async fn test_list(&mut self, engine: Engine, db: &mut AnyConnection, row: &Row) -> Result<Arc<[TestIndex]>> {
        let known = self.namespaces.entry(row.namespace.clone()).or_default();
        if let Some(list) = known.test_lists.get(&row.tests).filter(|list| list.len() == row.size()) {
            return Ok(list.clone());
        }
        let numbers = columns::unpack_tests(&row.tests, row.size()).map_err(|error| row.damaged(error))?;
        let unknown: Vec<i64> = numbers
            .iter()
            .filter(|number| !known.index_by_number.contains_key(number))
            .map(|n| i64::from(*n))
            .collect();
        let mut found = Vec::new();
        for chunk in unknown.chunks(10 * ROWS_PER_STATEMENT) {
            let statement = match engine {
                Engine::Sqlite => {
                    "SELECT json_group_array(json_array(number, project, suite, classname, name, variant, kind))
                     FROM tests WHERE number IN ({list})"
                }
                Engine::Postgres => {
                    "SELECT coalesce(json_agg(json_build_array(number, project, suite, classname, name, variant, kind) ORDER BY number), '[]')::text
                     FROM tests WHERE number IN ({list})"
                }
            };
            let query = sqlx::query_scalar(sql::listing(statement, chunk.iter().copied())).persistent(false);
            let json: String = query.fetch_one(&mut *db).await?;
            for (number, project, suite, classname, name, variant, kind) in
                serde_json::from_str::<Vec<(u32, String, _, _, _, _, u8)>>(&json)?
            {
                let (path, kind) = ([suite, classname, name, variant], TestKind::from_repr(kind).unwrap_or_default());
                found.push((number, self.add_test(project, row.namespace.as_deref(), path, kind)));
            }
        }
        let known = self.namespaces.entry(row.namespace.clone()).or_default();
        known.index_by_number.extend(found);
        let list: Option<Arc<[TestIndex]>> =
            numbers.iter().map(|number| known.index_by_number.get(number).copied()).collect();
        let list = list.ok_or_else(|| row.damaged("it names a test that is not stored"))?;
        known.test_lists.insert(row.tests.clone(), list.clone());
        Ok(list)
    }

    async fn read_former_names(&self, db: &mut AnyConnection) -> Result<HashMap<Id, Vec<FormerName>>> {
        let sql = "SELECT id, former_name, project, suite, classname, name, variant FROM tests
                   WHERE former_name IS NOT NULL ORDER BY number";
        let rows: Vec<(i64, String, String, _, _, _, _)> = sqlx::query_as(sql).fetch_all(db).await?;
        let mut names: HashMap<_, Vec<_>> = HashMap::default();
        for (id, former_name, project, suite, classname, name, variant) in rows {
            let present = self.test(&project, [suite, classname, name, variant]).id_in(&project);
            names.entry(present).or_default().push(FormerName { id: Id::from_bits(id), name: former_name });
        }
        for RenamedTest { project, from, .. } in &self.renamed_tests {
            let former = FormerName { id: Test::at(from.clone()).id_in(project), name: from[2].clone() };
            names.entry(self.test(project, from.clone()).id_in(project)).or_default().push(former);
        }
        Ok(names)
    }

    fn test(&self, project: &str, mut path: [String; 4]) -> Test {
        path[2] = self.present_name(std::mem::take(&mut path[2]));
        // In the order that they were accepted, which follows a chain and cannot go round.
        let joined = self.renamed_tests.iter().filter(|renamed| renamed.project == project);
        Test::at(joined.fold(path, |path, renamed| if renamed.from == path { renamed.to.clone() } else { path }))
    }

    /// Follows a chain of renames. The bound ends a cycle.
    fn present_name(&self, mut name: String) -> String {
        for _ in 0..self.renames.len() {
            let Some(rename) = self.renames.iter().find(|rename| rename.from == name) else { break };
            name.clone_from(&rename.to);
        }
        name
    }

    /// Its place in the histories of this loader. The path is as it was stored, before any rename.
    pub fn add_test(
        &mut self,
        project: String,
        namespace: Option<&str>,
        path: [String; 4],
        kind: TestKind,
    ) -> TestIndex {
        let test = self.test(&project, path).with_kind(kind);
        let (tests, plain_id) = (Arc::make_mut(&mut self.tests), test.id_in(&project));
        *self.index_by_id.entry(plain_id.within(namespace)).or_insert_with_key(|id| {
            let mut former = self.former_names.as_ref().and_then(|all| all.get(&plain_id)).cloned().unwrap_or_default();
            // Format 2 gave it this id in every repository.
            former.extend(namespace.map(|_| FormerName { id: plain_id, name: test.name().into() }));
            tests.push(Arc::new(StoredTest { id: *id, project: project.into(), test, former }));
            (tests.len() - 1) as TestIndex
        })
    }
}

/// A stored run as ingestion handed it over, to be added to.
pub(crate) async fn record(engine: Engine, db: &mut AnyConnection, id: Id) -> Result<RunRecord> {
    let mut loader = HistoryLoader::default();
    let fetched = loader.fetch(engine, db, &[id.to_bits()]).await?.pop().ok_or(sqlx::Error::RowNotFound)?;
    let (.., stored) = unpack(fetched)?;
    let tests: Vec<_> = loader.tests.iter().map(|stored| Arc::new(stored.test.clone())).collect();
    let results = stored.results().map(|result| TestResult {
        test: tests[result.test() as usize].clone(),
        outcome: result.outcome(),
        duration_s: result.duration_s(),
        detail: result.detail().cloned().map(Box::new),
    });
    let mut record =
        RunRecord { run: stored.run.clone(), results: results.collect(), failures: stored.failures.clone() };
    let query = sqlx::query_scalar("SELECT coalesce(receipts, '[]') FROM results WHERE run_id = $1").bind(id.to_bits());
    let receipts: String = query.fetch_one(db).await?;
    for (part, receipts) in record.run.parts.iter_mut().zip(serde_json::from_str::<Vec<_>>(&receipts)?) {
        part.receipts = receipts;
    }
    Ok(record)
}

/// The id and revision of each selected run, oldest first. They come as one value, as in [`HistoryLoader::fetch`].
async fn select(db: &mut AnyConnection, selection: &Selection) -> Result<Vec<(i64, i64)>> {
    let statement =
        "SELECT '[' || coalesce(string_agg('[' || started_ms || ',' || id || ',' || revision || ']', ','), '') || ']'
                     FROM runs WHERE {selected}";
    let (json,): (String,) = selection.query(statement).fetch_one(db).await?;
    let mut runs: Vec<(i64, i64, i64)> = serde_json::from_str(&json)?;
    runs.sort_unstable();
    Ok(runs.into_iter().map(|(_, id, revision)| (id, revision)).collect())
}

fn unpack((row, tests): (Row, Arc<[TestIndex]>)) -> Result<(i64, i64, Arc<StoredRun>)> {
    let run = stored_run(&row, tests).map_err(|error| row.damaged(error))?;
    Ok((row.id, row.revision, Arc::new(run)))
}

fn stored_run(row: &Row, tests: Arc<[TestIndex]>) -> io::Result<StoredRun> {
    let mut details = BTreeMap::from_iter(columns::unpack_details(&row.details, row.size())?);
    let (mut aside, mut failures) = (Aside::unpack(row.messages.as_deref(), row.evidence.as_deref())?, Vec::new());
    let mut failure_rows: Vec<(i64, Failure)> = serde_json::from_str(&row.failures)?;
    failure_rows.sort_by_key(|(place, _)| std::cmp::Reverse(*place));
    for (place, failure) in failure_rows {
        let failure = aside.give_back(place, failure);
        match u32::try_from(place).ok().filter(|_| place < row.size) {
            Some(at) => details.entry(at).or_default().failure = Some(failure),
            None => failures.push(failure),
        }
    }
    let steps = steps::unpack(row.steps.as_deref().unwrap_or_default(), row.size())?;
    // Most results with steps have nothing else, and a detail is too large to move through the map for that.
    let with_steps = |(at, steps)| (at, Detail { steps, ..details.remove(&at).unwrap_or_default() });
    let mut all = Vec::from_iter(steps.into_iter().map(with_steps));
    all.reserve_exact(details.len());
    all.extend(details);
    all.sort_by_cached_key(|(at, _)| *at);
    let durations = row.durations.as_ref().map(|column| columns::unpack_durations(column, row.size()));
    Ok(StoredRun {
        run: serde_json::from_str(&row.record)?,
        tests,
        outcomes: columns::unpack_outcomes(&row.outcomes, row.size())?,
        durations_s: durations.transpose()?.unwrap_or_default(),
        details: all,
        failures,
    })
}

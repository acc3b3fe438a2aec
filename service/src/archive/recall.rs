//! Brings runs back from the archive, so that `analysis` judges them by the rules that it has for all runs.
//!
//! Nearly all results are plain passes and skips, and none of those is fetched. The engine groups the runs by their
//! shape and gives each shape's tests once. It then picks the results that failed, or have more to say.

use std::{collections::BTreeMap, sync::Arc};

use analysis::export::{Particulars, shape_of};
use foldhash::{HashMap, HashSet};
use model::{Detail, Failure, History, Id, Outcome, Run, Step, StoredRun, TestIndex, TestKind};
use store::{HistoryLoader, Selection, archive::Pruned};

use super::{
    Archive,
    engine::{Condition, Engine},
};
use crate::{Error, Result};

/// Each takes a byte of memory.
const MOST_RESULTS: usize = 2_000_000_000;
/// Durations, steps and traces cannot be summed up by shape, so they are fetched only for the newest runs.
const MOST_RESULTS_IN_FULL: usize = 10_000_000;

const RUNS: &str = "SELECT run_id, shape, record, failed + retried, failures FROM runs WHERE {selected}";
const SHAPES: &str = "
    SELECT run_id, position, test_id, suite, classname, test, coalesce(variant, ''), kind, outcome = 'skipped'
    FROM results JOIN (
        SELECT min(day) AS first_day, min_by(run_id, day) AS example FROM runs WHERE {selected} GROUP BY shape
    ) ON day = first_day AND run_id = example WHERE {selected}";
const TROUBLES: &str = "
    SELECT run_id, position, outcome, detail FROM results
    WHERE {selected} AND (outcome IN ('failed', 'retried') OR detail IS NOT NULL)";
const FAILURES: &str = "SELECT run_id, position, record FROM failures WHERE {selected}";
const EVIDENCE: &str = "SELECT run_id, position, evidence FROM failures WHERE {selected} AND evidence IS NOT NULL";
/// One number for each: the position, and below it 32 bits of milliseconds.
const DURATIONS: &str = "
    SELECT run_id, array_agg(position * 4294967296 + CAST(duration_s * 1000 AS bigint)) FROM results
    WHERE {selected} AND duration_s IS NOT NULL GROUP BY run_id";
const STEPS: &str = "
    SELECT run_id, position, number, step, duration_s, limit_s, outcome = 'failed' FROM steps
    WHERE {selected} AND position IS NOT NULL";

/// A run while its rows arrive.
#[derive(Default)]
struct Draft {
    run: Run,
    shape: Id,
    /// How many results that failed or were retried, and how many failures, are still to come.
    awaited: (i64, i64),
    outcomes: Vec<(u32, Outcome)>,
    details: BTreeMap<u32, Detail>,
    /// By their position, which is below zero.
    failures: BTreeMap<i64, Failure>,
    durations_s: Vec<f32>,
}

struct Shape {
    tests: Arc<[TestIndex]>,
    outcomes: Vec<Outcome>,
}

impl Archive {
    /// `stored`, which `loader` has just read, with the selection's pruned runs.
    pub(crate) async fn complete(
        &self,
        stored: History,
        loader: &mut HistoryLoader,
        selection: &Selection,
    ) -> Result<History> {
        let (mut runs, mut wanted) = (stored.runs, self.database.store().await?.pruned_runs(selection).await?);
        // One may have been pruned since.
        let present = HashSet::from_iter(runs.iter().map(|stored| stored.run.id()));
        wanted.retain(|run| !present.contains(&run.id));
        if wanted.iter().map(|run| run.results).sum::<usize>() > MOST_RESULTS {
            let why = "This window has over two billion results: choose a shorter one, or one project or job.";
            return Err(Error::Invalid(why.into()));
        }
        wanted.retain(|run| loader.held(run.id, run.revision).map(|held| runs.push(held)).is_none());
        if !wanted.is_empty() {
            let recalled = self.recall(loader, selection, &wanted).await.map_err(|error| {
                Error::Unavailable(format!(
                    "This window reaches into the archive, and Trino did not answer for it. Windows within the days \
                     that the database keeps still work. The cause: {}",
                    error.in_full()
                ))
            })?;
            wanted.iter().zip(&recalled).for_each(|(run, stored)| loader.hold(run.id, run.revision, stored));
            runs.extend(recalled);
        }
        Ok(loader.history_of(runs))
    }

    async fn recall(
        &self,
        loader: &mut HistoryLoader,
        of: &Selection,
        wanted: &[Pruned],
    ) -> Result<Vec<Arc<StoredRun>>> {
        let engine = self.engine()?;
        if let Some(runs) = fetch(engine, loader, of, wanted).await? {
            return Ok(runs);
        }
        engine.find_partitions().await?;
        let lacking = "its tables lack some of the archived runs: check that they read the `location` of [archive]";
        fetch(engine, loader, of, wanted).await?.ok_or_else(|| Error::Blocked(lacking.into()))
    }
}

/// In the order of `wanted`, which is that of time. None unless every one of them came back whole.
async fn fetch(
    engine: &Engine,
    loader: &mut HistoryLoader,
    selection: &Selection,
    wanted: &[Pruned],
) -> Result<Option<Vec<Arc<StoredRun>>>> {
    let (Some(first), Some(last)) = (wanted.first(), wanted.last()) else { return Ok(Some(Vec::new())) };
    let from = |run: &Pruned| Condition::new(selection, run.started.date_naive(), last.started.date_naive());
    let (all, mut drafts) = (from(first), HashMap::<Id, Draft>::default());
    let add_run = |(id, shape, record, troubles, failures): (Id, Id, String, i64, i64)| {
        let draft = |run| Draft { run, shape, awaited: (troubles, failures), ..Draft::default() };
        drafts.extend(serde_json::from_str(&record).map(|run| (id, draft(run))));
    };
    engine.query(RUNS, &all, add_run).await?;
    let shapes = shapes(engine, loader, &all, &drafts).await?;
    let sizes = HashMap::from_iter(wanted.iter().map(|run| (run.id, run.results)));
    drafts.retain(|id, _| sizes.contains_key(id));

    let add_trouble = |(id, position, outcome, detail): (Id, u32, Outcome, Option<String>)| {
        let Some(draft) = drafts.get_mut(&id) else { return };
        draft.outcomes.push((position, outcome));
        draft.awaited.0 -= i64::from(matches!(outcome, Outcome::Failed | Outcome::Retried));
        if let Some(Particulars { region, attempts, repetition }) =
            detail.and_then(|own| serde_json::from_str(&own).ok())
        {
            draft.details.insert(position, Detail { region, attempts, repetition, ..Detail::default() });
        }
    };
    engine.query(TROUBLES, &all, add_trouble).await?;
    let add_failure = |(id, position, record): (Id, i64, String)| {
        if let Some((draft, failure)) = drafts.get_mut(&id).zip(serde_json::from_str(&record).ok()) {
            *draft.failure(position) = failure;
            draft.awaited.1 -= 1;
        }
    };
    engine.query(FAILURES, &all, add_failure).await?;

    if loader.is_whole() {
        let mut held = 0;
        let has_room = |run: &&Pruned| {
            held += run.results;
            held <= MOST_RESULTS_IN_FULL
        };
        let oldest = wanted.iter().rev().take_while(has_room).last().unwrap_or(last);
        if oldest.started.date_naive() > first.started.date_naive() {
            tracing::warn!(
                "archived runs before {} are read without durations, steps and traces",
                oldest.started.date_naive()
            );
        }
        fill_in(engine, &from(oldest), &sizes, &mut drafts).await?;
    }
    Ok(wanted.iter().map(|run| drafts.remove(&run.id)?.finish(&shapes, run.results).map(Arc::new)).collect())
}

/// By the hash of what was fetched, so that a list which has changed meanwhile stands for no run.
async fn shapes(
    engine: &Engine,
    loader: &mut HistoryLoader,
    all: &Condition,
    drafts: &HashMap<Id, Draft>,
) -> Result<HashMap<Id, Shape>> {
    let (mut examples, mut indexes) = (HashMap::<Id, Vec<_>>::default(), HashMap::default());
    let add =
        |(run, position, id, suite, class, name, variant, kind, is_skipped): (Id, u32, Id, _, _, _, _, u8, bool)| {
            let Some(Draft { run: Run { key, namespace, .. }, .. }) = drafts.get(&run) else { return };
            let index = *indexes.entry(id).or_insert_with(|| {
                let kind = TestKind::from_repr(kind).unwrap_or_default();
                loader.add_test(key.project.clone(), namespace.as_deref(), [suite, class, name, variant], kind)
            });
            examples.entry(run).or_default().push((position, id, index, is_skipped));
        };
    engine.query(SHAPES, all, add).await?;
    let mut lists = HashSet::<Arc<[TestIndex]>>::default();
    let shape = |mut rows: Vec<(u32, Id, TestIndex, bool)>| {
        rows.sort_unstable();
        let tests = Arc::from_iter(rows.iter().map(|(_, _, index, _)| *index));
        let tests = lists.get(&tests).cloned().unwrap_or(tests);
        lists.insert(tests.clone());
        let outcomes = rows.iter().map(|(.., is_skipped)| if *is_skipped { Outcome::Skipped } else { Outcome::Passed });
        (
            shape_of(rows.iter().map(|(_, id, _, is_skipped)| (*id, *is_skipped))),
            Shape { tests, outcomes: outcomes.collect() },
        )
    };
    Ok(examples.into_values().map(shape).collect())
}

async fn fill_in(
    engine: &Engine,
    newest: &Condition,
    sizes: &HashMap<Id, usize>,
    drafts: &mut HashMap<Id, Draft>,
) -> Result<()> {
    let add_durations = |(id, durations): (Id, Vec<u64>)| {
        let Some((draft, size)) = drafts.get_mut(&id).zip(sizes.get(&id)) else { return };
        draft.durations_s = vec![f32::NAN; *size];
        for both in durations {
            draft
                .durations_s
                .get_mut((both >> 32) as usize)
                .into_iter()
                .for_each(|own| *own = both as u32 as f32 / 1000.0);
        }
    };
    engine.query(DURATIONS, newest, add_durations).await?;
    let add_step = |(id, position, number, text, duration_s, limit_s, failed): (Id, u32, u16, _, _, _, _)| {
        let Some(draft) = drafts.get_mut(&id) else { return };
        let (steps, number) = (&mut draft.details.entry(position).or_default().steps, usize::from(number));
        steps.resize_with(steps.len().max(number + 1), Step::default);
        steps[number] = Step { text, duration_s, limit_s, failed };
    };
    engine.query(STEPS, newest, add_step).await?;
    let add_evidence = |(id, position, evidence): (Id, i64, String)| {
        drafts.entry(id).and_modify(|draft| draft.failure(position).evidence = serde_json::from_str(&evidence).ok());
    };
    engine.query(EVIDENCE, newest, add_evidence).await
}

impl Draft {
    fn failure(&mut self, position: i64) -> &mut Failure {
        match u32::try_from(position) {
            Ok(position) => self.details.entry(position).or_default().failure.get_or_insert_default(),
            Err(_) => self.failures.entry(position).or_default(),
        }
    }

    fn finish(self, shapes: &HashMap<Id, Shape>, size: usize) -> Option<StoredRun> {
        let is_whole = self.awaited == (0, 0) && self.details.keys().all(|position| (*position as usize) < size);
        let empty = Shape { tests: Arc::default(), outcomes: Vec::new() };
        let shape = if size == 0 { &empty } else { shapes.get(&self.shape)? };
        let mut outcomes = Some(shape.outcomes.clone()).filter(|all| is_whole && all.len() == size)?;
        for (position, outcome) in self.outcomes {
            *outcomes.get_mut(position as usize)? = outcome;
        }
        Some(StoredRun {
            run: self.run,
            tests: shape.tests.clone(),
            outcomes,
            durations_s: self.durations_s,
            details: self.details.into_iter().collect(),
            failures: self.failures.into_values().rev().collect(),
        })
    }
}

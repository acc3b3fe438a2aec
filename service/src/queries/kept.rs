//! The snapshots that a server keeps, within a budget of bytes. The one that was used longest ago goes first.

use std::{
    sync::{Arc, Mutex, PoisonError, Weak},
    time::Instant,
};

use foldhash::{HashMap, HashSet};
use model::{Detail, Failure, Filter, History, Step, StoredRun};
use store::HistoryLoader;
use tokio::sync::Mutex as AsyncMutex;

use super::snapshot::Snapshot;

/// What a test and a run take in a history, and again in a snapshot's answers, beyond what is counted below.
const TEST_BYTES: usize = 800;
const RUN_BYTES: usize = 1200;
const SNAPSHOT_BYTES: usize = 128 << 10;
/// A history is weighed by at most about so many of its runs.
const SAMPLE: usize = 100;

/// Roughly what so many runs, results and tests take with one snapshot of them.
pub(super) fn bytes_for(runs: u64, results: u64, tests: u64) -> u64 {
    2 * (runs * RUN_BYTES as u64 + tests * TEST_BYTES as u64) + 8 * results
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Question {
    pub(super) filter: Filter,
    pub(super) needs_archive: bool,
}

/// The project whose runs were loaded, or none for all, and whether those of the archive are among them.
pub(super) type Scope = (Option<String>, bool);

#[derive(Default)]
pub(super) struct Slot {
    built: Mutex<Option<Built>>,
    pub(super) building: Arc<AsyncMutex<()>>,
}

#[derive(Clone)]
pub(super) struct Built {
    pub(super) snapshot: Arc<Snapshot>,
    pub(super) revision: i64,
    pub(super) is_large: bool,
    /// When it was last seen to be up to date.
    pub(super) current_at: Instant,
    scope: Scope,
    /// It lives as long as any snapshot of its scope, and lets them all share their runs.
    _loader: Arc<AsyncMutex<HistoryLoader>>,
    own_bytes: usize,
    bytes_per_run: usize,
}

impl Built {
    pub(super) fn new(
        snapshot: Arc<Snapshot>,
        revision: i64,
        scope: Scope,
        loader: Arc<AsyncMutex<HistoryLoader>>,
    ) -> Self {
        let (whole, shown) = (&snapshot.whole.history, snapshot.analysis.history());
        let answers = shown.tests.len() * TEST_BYTES + shown.runs.len() * RUN_BYTES + snapshot.projects.len() * 100;
        Self {
            own_bytes: SNAPSHOT_BYTES + answers + snapshot.analysis.bytes(),
            bytes_per_run: bytes_per_run(whole),
            is_large: snapshot.is_large(),
            current_at: Instant::now(),
            snapshot,
            revision,
            scope,
            _loader: loader,
        }
    }
}

fn bytes_per_run(history: &History) -> usize {
    let of_failure = |own: &Failure| {
        let texts = own.evidence.iter().flat_map(|evidence| [&evidence.trace, &evidence.output]).flatten();
        1000 + own.message.len() + texts.map(String::len).sum::<usize>()
    };
    let of_detail = |(_, own): &(u32, Detail)| {
        let steps = own.steps.iter().map(|step| size_of::<Step>() + step.text.len());
        size_of::<Detail>() + steps.chain(own.failure.as_ref().map(of_failure)).sum::<usize>()
    };
    let of_run = |own: &Arc<StoredRun>| {
        let columns =
            own.outcomes.len() + 4 * own.durations_s.len() + 4 * own.tests.len() / Arc::strong_count(&own.tests);
        RUN_BYTES
            + columns
            + own.details.iter().map(of_detail).chain(own.failures.iter().map(of_failure)).sum::<usize>()
    };
    // An odd stride, or jobs that take turns would be sampled unevenly.
    let sample = history.runs.iter().step_by((history.runs.len() / SAMPLE) | 1);
    sample.clone().map(of_run).sum::<usize>().checked_div(sample.len()).unwrap_or(0)
}

impl Slot {
    pub(super) fn last(&self) -> Option<Built> {
        self.built.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// As [`Self::last`], and it notes whether that is up to date.
    pub(super) fn at(&self, revision: i64) -> Option<Built> {
        let mut built = self.built.lock().unwrap_or_else(PoisonError::into_inner);
        built.iter_mut().filter(|built| built.revision >= revision).for_each(|built| built.current_at = Instant::now());
        built.clone()
    }
}

#[derive(Default)]
pub(super) struct Kept {
    /// Each with the time of its last use.
    slots: HashMap<Question, (Arc<Slot>, Instant)>,
    scopes: HashMap<Scope, Held>,
}

#[derive(Default)]
struct Held {
    loader: Weak<AsyncMutex<HistoryLoader>>,
    questions: HashSet<Question>,
    bytes: usize,
}

impl Kept {
    pub(super) fn slot(&mut self, question: &Question) -> Arc<Slot> {
        if !self.slots.contains_key(question) {
            // Those of questions that failed, or whose readers left.
            let is_built = |slot: &Slot| slot.built.lock().unwrap_or_else(PoisonError::into_inner).is_some();
            self.slots.retain(|_, (slot, _)| Arc::strong_count(slot) > 1 || is_built(slot));
        }
        let (slot, used) = self.slots.entry(question.clone()).or_insert_with(|| (Arc::default(), Instant::now()));
        *used = Instant::now();
        slot.clone()
    }

    pub(super) fn loader(&mut self, scope: &Scope, new: HistoryLoader) -> Arc<AsyncMutex<HistoryLoader>> {
        self.scopes.retain(|_, held| held.loader.strong_count() > 0);
        let held = self.scopes.entry(scope.clone()).or_default();
        let loader = held.loader.upgrade().unwrap_or_else(|| Arc::new(new.into()));
        held.loader = Arc::downgrade(&loader);
        loader
    }

    pub(super) fn of_scope(&self, scope: &Scope) -> Vec<Built> {
        let questions = self.scopes.get(scope).into_iter().flat_map(|held| &held.questions);
        questions.filter_map(|question| self.slots.get(question)?.0.last()).filter(|own| own.scope == *scope).collect()
    }

    pub(super) fn bytes(&self) -> usize {
        self.scopes.values().map(|held| held.bytes).sum()
    }

    /// The new one stays even where it alone is over the budget, since it is about to be read. Gives those that had to
    /// go, to be freed where that holds nobody up.
    pub(super) fn keep(&mut self, question: &Question, slot: &Arc<Slot>, built: Built, budget: usize) -> Vec<Built> {
        let scope = built.scope.clone();
        let mut gone = Vec::from_iter(slot.built.lock().unwrap_or_else(PoisonError::into_inner).replace(built));
        self.slots.entry(question.clone()).or_insert_with(|| (slot.clone(), Instant::now()));
        self.scopes.entry(scope.clone()).or_default().questions.insert(question.clone());
        self.weigh(&scope);
        while self.bytes() > budget {
            let others = self.slots.iter().filter(|(other, _)| *other != question);
            let Some(oldest) = others.min_by_key(|(_, (_, used))| *used).map(|(oldest, _)| oldest.clone()) else {
                break;
            };
            if let Some(built) = self.slots.remove(&oldest).and_then(|(slot, _)| slot.last()) {
                self.scopes.entry(built.scope.clone()).or_default().questions.remove(&oldest);
                self.weigh(&built.scope);
                gone.push(built);
            }
        }
        gone
    }

    /// Runs and tests that snapshots share count once.
    fn weigh(&mut self, scope: &Scope) {
        let (all, mut runs, mut wholes) = (self.of_scope(scope), HashSet::default(), HashSet::default());
        let mut bytes =
            all.iter().map(|built| built.snapshot.whole.history.tests.len()).max().unwrap_or(0) * TEST_BYTES;
        for Built { snapshot, own_bytes, bytes_per_run, .. } in &all {
            let own = wholes.insert(Arc::as_ptr(&snapshot.whole)).then_some(&snapshot.whole.history.runs);
            bytes += own_bytes
                + own.into_iter().flatten().filter(|run| runs.insert(Arc::as_ptr(run))).count() * bytes_per_run;
        }
        self.scopes.entry(scope.clone()).or_default().bytes = bytes;
    }
}

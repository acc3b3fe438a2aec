use std::{
    any::{Any, TypeId},
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use analysis::{Analysis, Change, JobNames, Recommendations, TestRow, views::Index};
use model::{Filter, History, Id, Time, Window};

type Key = (TypeId, &'static str);
type Answer = Arc<OnceLock<Arc<dyn Any + Send + Sync>>>;
type Work = Arc<dyn Fn(&Snapshot) + Send + Sync>;

/// All of a project's runs, as far back as advice looks. Advice always comes from these: seen alone, a branch with a
/// regression would be told to raise its timeout. The snapshots of every filter that narrows them down share one.
pub(super) struct Whole {
    history: History,
    non_blocking: JobNames,
    recommendations: OnceLock<Arc<Recommendations>>,
}

impl Whole {
    pub(super) fn new(history: History, non_blocking: JobNames) -> Arc<Self> {
        Arc::new(Self { history, non_blocking, recommendations: OnceLock::new() })
    }

    /// A loader hands out the same value for a run until that run changes.
    pub(super) fn holds_just(&self, history: &History) -> bool {
        self.history.runs.iter().map(Arc::as_ptr).eq(history.runs.iter().map(Arc::as_ptr))
    }
}

/// The analysis of the runs that one filter selects, with the answers that have been worked out from it so far.
pub(crate) struct Snapshot {
    pub(crate) analysis: Analysis,
    pub(super) window: Window,
    /// All that are stored, whatever the filter.
    pub(crate) projects: Vec<String>,
    pub(super) whole: Arc<Whole>,
    is_narrowed: bool,
    answers: Mutex<HashMap<Key, (Answer, Work)>>,
}

impl Snapshot {
    pub(super) fn new(whole: Arc<Whole>, filter: &Filter, window: Window, projects: Vec<String>) -> Self {
        let judged = window.at_least(Window::DEFAULT_DAYS);
        let selected = filter.apply(&whole.history.retaining(|run| judged.contains(run.started)));
        let analysis = Analysis::showing(selected, window.since, &whole.non_blocking);
        let is_narrowed = !whole.holds_just(analysis.history());
        Self { analysis, window, projects, whole, is_narrowed, answers: Mutex::default() }
    }

    /// Whether analysing it again takes long enough for a reader to notice.
    pub(crate) fn is_large(&self) -> bool {
        const RESULTS: usize = 500_000;
        self.whole.history.runs.iter().map(|stored| stored.outcomes.len()).sum::<usize>() > RESULTS
    }

    /// Works an answer out once, for all who ask for the same type under the same key. It blocks: see
    /// [`compute`](super::compute).
    pub(crate) fn remember<T: Any + Send + Sync>(
        &self,
        key: &'static str,
        work: impl Fn(&Self) -> T + Copy + Send + Sync + 'static,
    ) -> Arc<T> {
        let answer = {
            let mut answers = self.answers.lock().unwrap_or_else(PoisonError::into_inner);
            let again = || -> Work { Arc::new(move |next| drop(next.remember(key, work))) };
            answers.entry((TypeId::of::<T>(), key)).or_insert_with(|| (Answer::default(), again())).0.clone()
        };
        answer.get_or_init(|| Arc::new(work(self))).clone().downcast().unwrap_or_else(|_| Arc::new(work(self)))
    }

    /// Works out all that was asked of an older snapshot, so that this one is as quick when it takes its place.
    pub(super) fn catch_up_with(&self, older: &Self) {
        let answers = older.answers.lock().unwrap_or_else(PoisonError::into_inner);
        let asked: Vec<Work> = answers.values().map(|(_, work)| work.clone()).collect();
        drop(answers);
        asked.iter().for_each(|work| work(self));
    }

    pub(crate) fn index(&self) -> Arc<Index> {
        self.remember("", |snapshot| snapshot.analysis.index())
    }

    pub(crate) fn tests(&self) -> Arc<Vec<TestRow>> {
        self.remember("", |snapshot| snapshot.analysis.tests())
    }

    pub(crate) fn changes(&self) -> Arc<Vec<Change>> {
        self.remember("", |snapshot| snapshot.analysis.changes())
    }

    /// Of the whole project, as the runs have it. [`App::advice`](crate::app::App::advice) adds what people have
    /// decided.
    pub(super) fn recommendations(&self) -> Arc<Recommendations> {
        Arc::clone(&self.remember("", |Self { analysis, whole, is_narrowed, .. }| {
            let recommend = || match is_narrowed {
                true => Analysis::showing(whole.history.clone(), Time::MIN_UTC, &whole.non_blocking).recommend(),
                false => analysis.recommend(),
            };
            whole.recommendations.get_or_init(|| Arc::new(recommend())).clone()
        }))
    }

    /// Keeps what is about failures that the filter selects.
    pub(super) fn narrow(&self, found: &mut Recommendations) {
        if !self.is_narrowed {
            return;
        }
        let selected = self.remember("runs", |snapshot| -> HashSet<Id> {
            snapshot.analysis.history().runs.iter().map(|stored| stored.run.id()).collect()
        });
        found.narrow(|run| selected.contains(run));
    }
}

use std::{
    any::{Any, TypeId},
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use analysis::{Analysis, Change, Recommendations, TestRow};
use model::{Filter, History, Id, Window};

type Answer = Arc<OnceLock<Arc<dyn Any + Send + Sync>>>;
type Work = Arc<dyn Fn(&Snapshot) + Send + Sync>;

/// The analysis of the runs that one filter selects, with the answers that have been worked out from it so far.
pub(crate) struct Snapshot {
    pub(crate) analysis: Analysis,
    pub(crate) window: Window,
    /// Where the filter narrows the project down: all of its runs in the window.
    whole: Option<History>,
    answers: Mutex<HashMap<(TypeId, String), (Answer, Work)>>,
}

impl Snapshot {
    /// Past this many, answers are worked out and not kept, so that a crawler cannot fill the memory.
    const MAX_ANSWERS: usize = 64;

    pub(super) fn new(history: &History, filter: &Filter, window: Window) -> Self {
        let of_project = Filter { project: filter.project.clone(), ..Filter::default() };
        let is_narrowed = Filter { days: None, since: None, until: None, ..filter.clone() } != of_project;
        let whole = is_narrowed.then(|| of_project.apply(history));
        Self { analysis: Analysis::new(filter.apply(history)), window, whole, answers: Mutex::default() }
    }

    /// Works an answer out once, for all who ask for the same type under the same key. It blocks: see
    /// [`compute`](super::compute).
    pub(crate) fn remember<T: Any + Send + Sync>(
        &self,
        key: &str,
        work: impl Fn(&Self) -> T + Send + Sync + 'static,
    ) -> Arc<T> {
        self.remember_shared(key, Arc::new(work))
    }

    fn remember_shared<T: Any + Send + Sync>(&self, key: &str, work: Arc<dyn Fn(&Self) -> T + Send + Sync>) -> Arc<T> {
        let answer = {
            let mut answers = self.answers.lock().unwrap_or_else(PoisonError::into_inner);
            let (slot, is_full) = ((TypeId::of::<T>(), key.to_owned()), answers.len() >= Self::MAX_ANSWERS);
            if is_full && !answers.contains_key(&slot) {
                Answer::default()
            } else {
                let (key, work) = (key.to_owned(), work.clone());
                let again: Work = Arc::new(move |next| drop(next.remember_shared(&key, work.clone())));
                answers.entry(slot).or_insert_with(|| (Answer::default(), again)).0.clone()
            }
        };
        answer.get_or_init(|| Arc::new(work(self))).clone().downcast().unwrap_or_else(|_| Arc::new(work(self)))
    }

    /// Works out all that was asked of an older snapshot, so that this one is as quick when it takes its place.
    pub(super) fn catch_up_with(&self, older: &Self) {
        let asked: Vec<Work> = older
            .answers
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .values()
            .map(|(_, work)| work.clone())
            .collect();
        asked.iter().for_each(|work| work(self));
    }

    pub(crate) fn tests(&self) -> Arc<Vec<TestRow>> {
        self.remember("", |snapshot| snapshot.analysis.tests())
    }

    pub(crate) fn changes(&self) -> Arc<Vec<Change>> {
        self.remember("", |snapshot| snapshot.analysis.changes())
    }

    /// As the runs have it, and always from all of the project's: seen alone, a branch with a regression would be
    /// told to raise its timeout. [`App::advice`](crate::app::App::advice) adds what people have decided.
    pub(super) fn recommendations(&self) -> Arc<Recommendations> {
        self.remember("", |snapshot| match &snapshot.whole {
            Some(whole) => Analysis::new(whole.clone()).recommend(),
            None => snapshot.analysis.recommend(),
        })
    }

    /// Keeps what is about failures that the filter selects.
    pub(super) fn narrow(&self, found: &mut Recommendations) {
        if self.whole.is_none() {
            return;
        }
        let selected = self.remember("runs", |snapshot| -> HashSet<Id> {
            snapshot.analysis.history().runs.iter().map(|stored| stored.run.id()).collect()
        });
        found.advice.retain(|advice| advice.failed_runs.iter().any(|run| selected.contains(run)));
        found.questions.retain(|question| question.failed_runs.iter().any(|run| selected.contains(run)));
    }
}

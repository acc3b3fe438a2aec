//! Loads history for a question. A command does that once; a server keeps recent history in memory, adds runs as
//! they arrive, and keeps the analysis of the filters that people use.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::Result;
use model::{Filter, History, Time, Window};
use store::{HistoryLoader, Selection};
use tokio::sync::{Mutex as AsyncMutex, Semaphore};

use super::{Snapshot, compute};
use crate::{app::App, failures};

/// The default window, and some slack for questions that start a little earlier.
const RESIDENT_DAYS: u32 = Window::DEFAULT_DAYS + 7;
const KEPT_FILTERS: usize = 24;
/// Above this many results, analysing again takes long enough that a reader is given the last answer meanwhile.
const LARGE_HISTORY: usize = 500_000;
/// How soon a large history is analysed again while runs keep arriving, and how old an answer a reader may get.
const REFRESH_AFTER: Duration = Duration::from_secs(10);
const MAX_LAG: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Freshness {
    /// It holds every run that was stored before the question: for verdicts that something acts on.
    Exact,
    /// On a large history it may lag by some seconds: for browsing.
    Recent,
}

pub(crate) struct Memory {
    is_resident: AtomicBool,
    resident: AsyncMutex<Resident>,
    slots: Mutex<HashMap<Filter, (Instant, Arc<Slot>)>>,
    /// Bounds the memory and the cores that questions can take at once.
    builders: Semaphore,
}

#[derive(Default)]
struct Resident {
    loader: Option<HistoryLoader>,
    loaded: Option<(i64, Window, History)>,
}

#[derive(Default)]
struct Slot {
    built: Mutex<Option<Built>>,
    building: Arc<AsyncMutex<()>>,
}

#[derive(Clone)]
struct Built {
    snapshot: Arc<Snapshot>,
    revision: i64,
    is_large: bool,
    /// When it was last seen to be up to date.
    current_at: Instant,
}

impl Default for Memory {
    fn default() -> Self {
        Self {
            is_resident: false.into(),
            resident: Default::default(),
            slots: Default::default(),
            builders: Semaphore::new(2),
        }
    }
}

impl Memory {
    /// For a process that will be asked many questions.
    pub(crate) fn stay_resident(&self) {
        self.is_resident.store(true, Ordering::Relaxed);
    }

    fn slot(&self, filter: &Filter) -> Arc<Slot> {
        let mut slots = self.slots.lock().unwrap_or_else(PoisonError::into_inner);
        if slots.len() >= KEPT_FILTERS && !slots.contains_key(filter) {
            let oldest = slots.values().map(|(used, _)| *used).min();
            slots.retain(|_, (used, _)| Some(*used) != oldest);
        }
        let (used, slot) = slots.entry(filter.clone()).or_insert_with(|| (Instant::now(), Arc::default()));
        *used = Instant::now();
        slot.clone()
    }
}

impl Slot {
    fn at(&self, revision: i64) -> Option<Built> {
        let mut built = self.built.lock().unwrap_or_else(PoisonError::into_inner);
        built.iter_mut().filter(|built| built.revision >= revision).for_each(|built| built.current_at = Instant::now());
        built.clone()
    }
}

impl App {
    /// The analysis of the runs that a filter selects.
    pub(crate) async fn snapshot(self: &Arc<Self>, filter: &Filter, freshness: Freshness) -> Result<Arc<Snapshot>> {
        if !self.memory.is_resident.load(Ordering::Relaxed) {
            return self.analyse_once(filter, self.loader(), false).await;
        }
        let (slot, revision) = (self.memory.slot(filter), self.store().await?.revision().await?);
        match slot.at(revision) {
            Some(built) if built.revision >= revision => Ok(built.snapshot),
            Some(built) if freshness == Freshness::Recent && built.is_large && built.current_at.elapsed() < MAX_LAG => {
                let turn =
                    slot.building.clone().try_lock_owned().ok().filter(|_| built.current_at.elapsed() >= REFRESH_AFTER);
                if let Some(turn) = turn {
                    let (app, filter, older) = (self.clone(), filter.clone(), built.snapshot.clone());
                    tokio::spawn(async move {
                        if let Err(error) = app.rebuild(&filter, &slot, Some(older)).await {
                            tracing::warn!(error = format!("{error:#}"), "cannot refresh the analysis");
                        }
                        drop(turn);
                    });
                }
                Ok(built.snapshot)
            }
            _ => {
                let _turn = slot.building.lock().await;
                match slot.at(revision).filter(|built| built.revision >= revision) {
                    Some(built) => Ok(built.snapshot),
                    None => self.rebuild(filter, &slot, None).await,
                }
            }
        }
    }

    /// As [`Self::snapshot`], for a single question that needs no durations and no advice.
    pub(super) async fn snapshot_of_outcomes(&self, filter: &Filter) -> Result<Arc<Snapshot>> {
        self.analyse_once(filter, self.loader().without_durations(), true).await
    }

    pub(crate) fn loader(&self) -> HistoryLoader {
        HistoryLoader::new(self.config.renames.clone())
    }

    pub(crate) async fn selection(&self, filter: &Filter) -> Result<Selection> {
        let newest = self.store().await?.newest_start(filter.project.as_deref()).await?;
        let window = filter.window(believable(newest));
        Ok(Selection {
            window,
            project: filter.project.clone(),
            job: filter.job.clone(),
            branch: filter.branch.clone(),
        })
    }

    async fn analyse_once(&self, filter: &Filter, mut loader: HistoryLoader, is_narrow: bool) -> Result<Arc<Snapshot>> {
        let store = self.store().await?;
        failures::before_reading(self).await?;
        let selection = self.selection(filter).await?;
        let selection = if is_narrow { selection } else { of_whole_project(selection) };
        let (history, filter) = (loader.load(store, &selection).await?, filter.clone());
        compute(move || analyse(&history, &filter, selection.window)).await
    }

    async fn rebuild(&self, filter: &Filter, slot: &Slot, older: Option<Arc<Snapshot>>) -> Result<Arc<Snapshot>> {
        let _permit = self.memory.builders.acquire().await?;
        let (store, selection) = (self.store().await?, of_whole_project(self.selection(filter).await?));
        let (revision, resident, history) = self.resident_history().await?;
        let history = match selection.window.since >= resident.since {
            true => history.retaining(|run| selection.window.contains(run.started)),
            false => self.loader().load(store, &selection).await?,
        };
        let is_large = history.runs.iter().map(|stored| stored.outcomes.len()).sum::<usize>() > LARGE_HISTORY;
        let (filter, window) = (filter.clone(), selection.window);
        let snapshot = compute(move || match older {
            None => Ok(analyse(&history, &filter, window)),
            Some(older) => in_the_background(|| {
                let snapshot = analyse(&history, &filter, window);
                snapshot.catch_up_with(&older);
                snapshot
            }),
        });
        let snapshot = snapshot.await??;
        let built = Built { snapshot: snapshot.clone(), revision, is_large, current_at: Instant::now() };
        *slot.built.lock().unwrap_or_else(PoisonError::into_inner) = Some(built);
        Ok(snapshot)
    }

    /// The newest weeks of every project, and the revision that they are at least as new as.
    async fn resident_history(&self) -> Result<(i64, Window, History)> {
        let (store, mut resident) = (self.store().await?, self.memory.resident.lock().await);
        if resident.loaded.is_none() {
            failures::before_reading(self).await?;
        }
        let revision = store.revision().await?;
        if let Some(loaded) = resident.loaded.clone().filter(|(loaded, ..)| *loaded == revision) {
            return Ok(loaded);
        }
        let newest = believable(store.newest_start(None).await?);
        let window = Window { until: Time::MAX_UTC, ..Window::ending(newest, RESIDENT_DAYS) };
        let history = resident.loader.get_or_insert_with(|| self.loader()).load(store, &window.into()).await?;
        Ok(resident.loaded.insert((revision, window, history)).clone())
    }
}

/// One run from a machine with a wrong clock must not move the window away from all the others.
fn believable(newest: Option<Time>) -> Time {
    let now = chrono::Utc::now();
    newest.filter(|newest| *newest <= now + chrono::TimeDelta::days(1)).unwrap_or(now)
}

fn of_whole_project(selection: Selection) -> Selection {
    Selection { job: None, branch: None, ..selection }
}

fn analyse(history: &History, filter: &Filter, window: Window) -> Arc<Snapshot> {
    Arc::new(Snapshot::new(history, filter, window))
}

/// On one thread, for work that nobody waits for: the other cores stay free for requests.
fn in_the_background<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T> {
    Ok(rayon::ThreadPoolBuilder::new().num_threads(1).build()?.install(work))
}

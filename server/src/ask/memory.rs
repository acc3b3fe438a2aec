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

use analysis::{Analysis, JobNames, Recommendations};
use anyhow::Result;
use model::{Filter, History, Run, Time, Window};
use store::{HistoryLoader, Selection};
use tokio::sync::{Mutex as AsyncMutex, Semaphore};

use super::{Snapshot, compute, snapshot::Whole};
use crate::{app::App, failures};

/// As far back as advice looks, and some slack for questions that end a little earlier.
const RESIDENT_DAYS: u32 = Recommendations::DAYS + 7;
const KEPT_FILTERS: usize = 24;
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
    loaded: Option<Loaded>,
}

/// The newest weeks of every project.
#[derive(Clone)]
struct Loaded {
    /// The revision of the store that they are at least as new as.
    revision: i64,
    since: Time,
    history: History,
    projects: Vec<String>,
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

    /// Shared with the snapshots that have the same runs.
    fn whole(&self, history: History, non_blocking: &JobNames) -> Arc<Whole> {
        let slots = self.slots.lock().unwrap_or_else(PoisonError::into_inner);
        let mut known = slots.values().filter_map(|(_, slot)| Some(slot.last()?.snapshot.whole.clone()));
        known.find(|whole| whole.holds_just(&history)).unwrap_or_else(|| Whole::new(history, non_blocking.clone()))
    }
}

impl Slot {
    fn last(&self) -> Option<Built> {
        self.built.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// As [`Self::last`], and it notes whether that is up to date.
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
            return self.single_snapshot(filter, Recommendations::DAYS).await;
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

    /// As [`Self::snapshot`], for a question that needs no advice.
    pub(super) async fn snapshot_for_verdict(
        self: &Arc<Self>,
        filter: &Filter,
        freshness: Freshness,
    ) -> Result<Arc<Snapshot>> {
        match self.memory.is_resident.load(Ordering::Relaxed) {
            true => self.snapshot(filter, freshness).await,
            false => self.single_snapshot(filter, Window::DEFAULT_DAYS).await,
        }
    }

    /// For a single question that needs no advice: it loads no more than the filter selects and its judgement needs.
    pub(super) async fn analyse(&self, filter: &Filter, mut loader: HistoryLoader) -> Result<(Analysis, Window)> {
        failures::before_reading(self).await?;
        let selection = self.selection(filter).await?;
        let (window, non_blocking) = (selection.window, self.config.health.non_blocking_jobs.clone());
        let judged = Selection { window: window.at_least(Window::DEFAULT_DAYS), ..selection };
        let (history, filter) = (loader.load(self.store().await?, &judged).await?, filter.clone());
        compute(move || (Analysis::showing(filter.apply(&history), window.since, &non_blocking), window)).await
    }

    pub(crate) fn loader(&self) -> HistoryLoader {
        HistoryLoader::new(self.config.renames.clone())
    }

    pub(crate) async fn selection(&self, filter: &Filter) -> Result<Selection> {
        let window = filter.window(match filter.until {
            Some(until) => until,
            None => believable(self.store().await?.newest_start(filter.project.as_deref()).await?),
        });
        Ok(Selection {
            window,
            project: filter.project.clone(),
            job: filter.job.clone(),
            branch: filter.branch.clone(),
        })
    }

    async fn single_snapshot(&self, filter: &Filter, days: u32) -> Result<Arc<Snapshot>> {
        failures::before_reading(self).await?;
        let (store, shown) = (self.store().await?, self.selection(filter).await?);
        let history = self.loader().load(store, &of_whole_project(&shown, days)).await?;
        let whole = Whole::new(history, self.config.health.non_blocking_jobs.clone());
        let (filter, projects) = (filter.clone(), store.projects().await?);
        compute(move || Arc::new(Snapshot::new(whole, &filter, shown.window, projects))).await
    }

    /// With an `older` snapshot to catch up with, nobody is waiting for it.
    async fn rebuild(&self, filter: &Filter, slot: &Slot, older: Option<Arc<Snapshot>>) -> Result<Arc<Snapshot>> {
        let _permit = self.memory.builders.acquire().await?;
        // In this order, or a run stored in between would lie beyond the window of a snapshot that claims to hold it.
        let Loaded { revision, since, history, projects } = self.resident_history().await?;
        let shown = self.selection(filter).await?;
        let selection = of_whole_project(&shown, Recommendations::DAYS);
        let is_selected = |run: &Run| {
            selection.window.contains(run.started) && filter.project.as_ref().is_none_or(|own| *own == run.key.project)
        };
        let history = match selection.window.since >= since {
            true => history.retaining(is_selected),
            false => self.loader().load(self.store().await?, &selection).await?,
        };
        let whole = self.memory.whole(history, &self.config.health.non_blocking_jobs);
        // Runs of another project, or outside the window, change no answer.
        let is_untouched = |last: &Arc<Snapshot>| {
            Arc::ptr_eq(&last.whole, &whole) && last.window == shown.window && last.projects == projects
        };
        let snapshot = match slot.last().map(|built| built.snapshot).filter(is_untouched) {
            Some(last) => last,
            None => {
                let filter = filter.clone();
                let analyse = move || Arc::new(Snapshot::new(whole, &filter, shown.window, projects));
                match older {
                    None => compute(analyse).await?,
                    Some(older) => compute(move || in_the_background(analyse, &older)).await??,
                }
            }
        };
        let built =
            Built { snapshot: snapshot.clone(), revision, is_large: snapshot.is_large(), current_at: Instant::now() };
        *slot.built.lock().unwrap_or_else(PoisonError::into_inner) = Some(built);
        Ok(snapshot)
    }

    async fn resident_history(&self) -> Result<Loaded> {
        let (store, mut resident) = (self.store().await?, self.memory.resident.lock().await);
        if resident.loaded.is_none() {
            failures::before_reading(self).await?;
        }
        let revision = store.revision().await?;
        if let Some(loaded) = resident.loaded.as_ref().filter(|loaded| loaded.revision == revision) {
            return Ok(loaded.clone());
        }
        let (newest, projects) = tokio::try_join!(store.newest_start(None), store.projects())?;
        let window = Window { until: Time::MAX_UTC, ..Window::ending(believable(newest), RESIDENT_DAYS) };
        let history = resident.loader.get_or_insert_with(|| self.loader()).load(store, &window.into()).await?;
        Ok(resident.loaded.insert(Loaded { revision, since: window.since, history, projects }).clone())
    }
}

/// One run from a machine with a wrong clock must not move the window away from all the others.
fn believable(newest: Option<Time>) -> Time {
    let now = chrono::Utc::now();
    newest.filter(|newest| *newest <= now + chrono::TimeDelta::days(1)).unwrap_or(now)
}

fn of_whole_project(shown: &Selection, days: u32) -> Selection {
    Selection { project: shown.project.clone(), ..shown.window.at_least(days).into() }
}

/// On one thread, for work that nobody waits for: the other cores stay free for requests.
fn in_the_background(analyse: impl FnOnce() -> Arc<Snapshot> + Send, older: &Snapshot) -> Result<Arc<Snapshot>> {
    Ok(rayon::ThreadPoolBuilder::new().num_threads(1).build()?.install(|| {
        let snapshot = analyse();
        snapshot.catch_up_with(older);
        snapshot
    }))
}

//! Loads history for a question. A command does that once; a server keeps recent history in memory, adds runs as
//! they arrive, and keeps the analysis of the filters that people use.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use analysis::{Analysis, Exclusions, JobNames, Recommendations};
use chrono::Utc;
use model::{Filter, History, Run, Time, Window};
use moka::sync::Cache;
use store::{HistoryLoader, Rename, Selection};
use tokio::sync::{Mutex as AsyncMutex, Semaphore};

use super::snapshot::{ProjectHistory, Snapshot, lru};
use crate::{Database, Result, compute};

/// As far back as advice looks, and some slack for questions that end a little earlier.
const RESIDENT_DAYS: u32 = Recommendations::DAYS + 7;
const KEPT_FILTERS: u64 = 24;
/// How soon a large history is analysed again while runs keep arriving, and how old an answer a reader may get.
const REFRESH_AFTER: Duration = Duration::from_secs(10);
const MAX_LAG: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Freshness {
    /// It holds every run that was stored before the question: for verdicts that something acts on.
    Exact,
    /// On a large history it may lag by some seconds: for browsing.
    Recent,
}

pub struct Snapshots {
    database: Arc<Database>,
    renames: Vec<Rename>,
    non_blocking: JobNames,
    is_resident: bool,
    resident: AsyncMutex<(HistoryLoader, Option<Loaded>)>,
    slots: Cache<Filter, Arc<Slot>>,
    /// In place of those two, for a command that asks several questions. By the days behind each, and the revision.
    loaded: Cache<(Filter, u32, i64), Arc<Snapshot>>,
    /// Bounds the memory and the cores that questions can take at once.
    builders: Semaphore,
}

/// Follows the runs of the last few days, without their durations.
pub struct RecentRuns {
    loader: HistoryLoader,
    revision: Option<i64>,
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

impl Snapshots {
    /// A process that `is_resident` will be asked many questions.
    pub fn new(database: Arc<Database>, renames: Vec<Rename>, non_blocking: JobNames, is_resident: bool) -> Self {
        let resident = AsyncMutex::new((HistoryLoader::new(renames.clone()), None));
        Self {
            database,
            renames,
            non_blocking,
            is_resident,
            resident,
            slots: lru(KEPT_FILTERS),
            loaded: lru(2),
            builders: Semaphore::new(2),
        }
    }

    /// The analysis of the runs that a filter selects.
    pub async fn get(self: &Arc<Self>, filter: &Filter, freshness: Freshness) -> Result<Arc<Snapshot>> {
        self.reaching_back(Recommendations::DAYS, filter, freshness).await
    }

    /// With at least so many days of the whole project behind it. A question that needs no advice needs fewer.
    pub(super) async fn reaching_back(
        self: &Arc<Self>,
        days: u32,
        filter: &Filter,
        freshness: Freshness,
    ) -> Result<Arc<Snapshot>> {
        if !self.is_resident {
            let key = (filter.clone(), days, self.database.revision().await?);
            if let Some(snapshot) = self.loaded.get(&key) {
                return Ok(snapshot);
            }
            let (store, shown) = (self.database.store().await?, self.selection(filter).await?);
            let history = self.loader().await?.load(store, &of_whole_project(&shown, days)).await?;
            let (whole, filter) = (ProjectHistory::new(history, self.exclusions(filter).await?), filter.clone());
            let projects = store.projects().await?;
            let snapshot = compute(move || Arc::new(Snapshot::new(whole, &filter, shown.window, projects))).await?;
            self.loaded.insert(key, snapshot.clone());
            return Ok(snapshot);
        }
        let (slot, revision) = (self.slots.get_with_by_ref(filter, Arc::default), self.database.revision().await?);
        // Or what is evicted would keep its memory for a while.
        self.slots.run_pending_tasks();
        match slot.at(revision) {
            Some(built) if built.revision >= revision => Ok(built.snapshot),
            Some(built) if freshness == Freshness::Recent && built.is_large && built.current_at.elapsed() < MAX_LAG => {
                let turn =
                    slot.building.clone().try_lock_owned().ok().filter(|_| built.current_at.elapsed() >= REFRESH_AFTER);
                if let Some(turn) = turn {
                    let (snapshots, filter, older) = (self.clone(), filter.clone(), built.snapshot.clone());
                    tokio::spawn(async move {
                        if let Err(error) = snapshots.rebuild(&filter, &slot, Some(older)).await {
                            tracing::warn!(error = error.in_full(), "cannot refresh the analysis");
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

    /// For a single question that needs no advice: it loads no more than the filter selects and its judgement needs.
    pub async fn analyse(&self, filter: &Filter, with_durations: bool) -> Result<Analysis> {
        let (selection, exclusions) = (self.selection(filter).await?, self.exclusions(filter).await?);
        let loader = self.loader().await?;
        let mut loader = if with_durations { loader } else { loader.without_durations() };
        let window = selection.window;
        let judged = Selection { window: window.at_least(Window::DEFAULT_DAYS), ..selection };
        let (history, filter) = (loader.load(self.database.store().await?, &judged).await?, filter.clone());
        compute(move || Analysis::showing(filter.apply(&history), window.since, &exclusions)).await
    }

    /// The runs of every project that began in the last `days`. None where no run has changed since `seen` was last
    /// passed.
    pub async fn recent_runs(&self, seen: &mut Option<RecentRuns>, days: u32) -> Result<Option<History>> {
        let loader = HistoryLoader::default().without_durations();
        let seen = seen.get_or_insert(RecentRuns { loader, revision: None });
        let revision = Some(self.database.revision().await?);
        if revision == seen.revision {
            return Ok(None);
        }
        let window = Window { until: Time::MAX_UTC, ..Window::ending(Utc::now(), days) };
        let history = seen.loader.load(self.database.store().await?, &window.into()).await?;
        seen.revision = revision;
        Ok(Some(history))
    }

    pub(crate) async fn loader(&self) -> Result<HistoryLoader> {
        let mut loader = HistoryLoader::new(self.renames.clone());
        loader.join(self.database.journal().await?.renames());
        Ok(loader)
    }

    async fn exclusions(&self, filter: &Filter) -> Result<Exclusions> {
        let incidents = self.database.journal().await?.incidents(filter.project.as_deref());
        Ok(Exclusions { non_blocking: self.non_blocking.clone(), incidents })
    }

    pub(crate) async fn selection(&self, filter: &Filter) -> Result<Selection> {
        let window = filter.window(match filter.until {
            Some(until) => until,
            None => believable(self.database.store().await?.newest_start(filter.project.as_deref()).await?),
        });
        Ok(Selection {
            window,
            project: filter.project.clone(),
            job: filter.job.clone(),
            branch: filter.branch.clone(),
        })
    }

    /// With an `older` snapshot to catch up with, nobody is waiting for it.
    async fn rebuild(&self, filter: &Filter, slot: &Slot, older: Option<Arc<Snapshot>>) -> Result<Arc<Snapshot>> {
        let _permit = self.builders.acquire().await;
        // In this order, or a run stored in between would lie beyond the window of a snapshot that claims to hold it.
        let Loaded { revision, since, history, projects } = self.resident_history().await?;
        let shown = self.selection(filter).await?;
        let selection = of_whole_project(&shown, Recommendations::DAYS);
        let is_selected = |run: &Run| {
            selection.window.contains(run.started) && filter.project.as_ref().is_none_or(|own| *own == run.key.project)
        };
        let history = match selection.window.since >= since {
            true => history.retaining(is_selected),
            false => self.loader().await?.load(self.database.store().await?, &selection).await?,
        };
        let exclusions = self.exclusions(filter).await?;
        let is_same = |whole: &Arc<ProjectHistory>| {
            whole.holds_just(&history) && whole.exclusions.incidents == exclusions.incidents
        };
        let same_runs = |built: Built| Some(built.snapshot.whole.clone()).filter(is_same);
        let shared = self.slots.iter().find_map(|(_, slot)| same_runs(slot.last()?));
        let whole = shared.unwrap_or_else(|| ProjectHistory::new(history, exclusions));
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
                    Some(older) => compute(move || in_the_background(analyse, &older)).await?,
                }
            }
        };
        let built =
            Built { snapshot: snapshot.clone(), revision, is_large: snapshot.is_large(), current_at: Instant::now() };
        *slot.built.lock().unwrap_or_else(PoisonError::into_inner) = Some(built);
        Ok(snapshot)
    }

    async fn resident_history(&self) -> Result<Loaded> {
        let (store, mut resident) = (self.database.store().await?, self.resident.lock().await);
        let ((loader, loaded), revision) = (&mut *resident, store.revision().await?);
        if let Some(loaded) = loaded.as_ref().filter(|loaded| loaded.revision == revision) {
            return Ok(loaded.clone());
        }
        let (newest, projects) = tokio::try_join!(store.newest_start(None), store.projects())?;
        let window = Window { until: Time::MAX_UTC, ..Window::ending(believable(newest), RESIDENT_DAYS) };
        loader.join(self.database.journal().await?.renames());
        let history = loader.load(store, &window.into()).await?;
        Ok(loaded.insert(Loaded { revision, since: window.since, history, projects }).clone())
    }
}

/// One run from a machine with a wrong clock must not move the window away from all the others.
fn believable(newest: Option<Time>) -> Time {
    let now = Utc::now();
    newest.filter(|newest| *newest <= now + chrono::TimeDelta::days(1)).unwrap_or(now)
}

fn of_whole_project(shown: &Selection, days: u32) -> Selection {
    Selection { project: shown.project.clone(), ..shown.window.at_least(days).into() }
}

/// On one thread, for work that nobody waits for: the other cores stay free for requests.
fn in_the_background(analyse: impl FnOnce() -> Arc<Snapshot> + Send, older: &Snapshot) -> Arc<Snapshot> {
    let catch_up = || {
        let snapshot = analyse();
        snapshot.warm(Some(older));
        snapshot
    };
    match rayon::ThreadPoolBuilder::new().num_threads(1).build() {
        Ok(pool) => pool.install(catch_up),
        Err(_) => catch_up(),
    }
}

//! Loads history for a question. A command does that once; a server keeps the projects that are asked about in memory,
//! adds runs as they arrive, and keeps the analysis of the filters that people use.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use analysis::{Analysis, Exclusions, JobNames, Recommendations};
use chrono::Utc;
use model::{Filter, History, Time, Window};
use moka::sync::Cache;
use store::{HistoryLoader, Rename, Selection, Volume};
use tokio::sync::{Mutex as AsyncMutex, Semaphore};

use super::{
    kept::{Built, Kept, Question, Slot, bytes_for},
    snapshot::{ProjectHistory, Snapshot, lru},
};
use crate::{Archive, Database, Error, Result, compute};

const DEFAULT_BUDGET_MB: u32 = 1024;
/// How often it is worked out again whether all projects fit into the budget together.
const WEIGH_EVERY: Duration = Duration::from_secs(60);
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

#[derive(Clone, Copy, Debug)]
pub enum Lifetime {
    Command,
    /// It will be asked many questions. With a budget of its own, it refuses to load all projects where they exceed it.
    Resident {
        budget_mb: Option<u32>,
    },
}

pub struct Snapshots {
    database: Arc<Database>,
    archive: Option<Arc<Archive>>,
    renames: Vec<Rename>,
    non_blocking: JobNames,
    lifetime: Lifetime,
    kept: Mutex<Kept>,
    /// In place of that, for a command that asks several questions. By the days behind each, and the revision.
    loaded: Cache<(Question, u32, i64), Arc<Snapshot>>,
    /// Bounds the memory and the cores that questions can take at once.
    builders: Arc<Semaphore>,
    all_fit: AsyncMutex<Option<(Instant, bool)>>,
}

/// Follows the runs of the last few days, without their durations.
pub struct RecentRuns {
    loader: HistoryLoader,
    revision: Option<i64>,
}

impl Snapshots {
    pub fn new(
        database: Arc<Database>,
        archive: Option<Arc<Archive>>,
        renames: Vec<Rename>,
        non_blocking: JobNames,
        lifetime: Lifetime,
    ) -> Self {
        let (archive, builders) = (archive.filter(|own| own.has_engine()), Arc::new(Semaphore::new(2)));
        let (kept, all_fit) = Default::default();
        Self { database, archive, renames, non_blocking, lifetime, kept, loaded: lru(2), builders, all_fit }
    }

    /// The analysis of the runs in the database that a filter selects.
    pub async fn get(self: &Arc<Self>, filter: &Filter, freshness: Freshness) -> Result<Arc<Snapshot>> {
        self.reaching_back(Recommendations::DAYS, filter, freshness).await
    }

    /// For a window that a reader has chosen, and that may reach into the archive. What flakescope asks by itself
    /// never does, so that it goes on while the archive's engine is down.
    pub(super) async fn as_asked(self: &Arc<Self>, filter: &Filter) -> Result<Arc<Snapshot>> {
        let question = Question { filter: filter.clone(), needs_archive: self.needs_archive(filter).await? };
        self.answer(Recommendations::DAYS, question, Freshness::Recent).await
    }

    /// With at least so many days of the whole project behind it. A question that needs no advice needs fewer.
    pub(super) async fn reaching_back(
        self: &Arc<Self>,
        days: u32,
        filter: &Filter,
        freshness: Freshness,
    ) -> Result<Arc<Snapshot>> {
        self.answer(days, Question { filter: filter.clone(), needs_archive: false }, freshness).await
    }

    async fn answer(self: &Arc<Self>, days: u32, question: Question, freshness: Freshness) -> Result<Arc<Snapshot>> {
        let revision = self.database.revision_of(question.filter.project.as_deref()).await?;
        if let Lifetime::Command = self.lifetime {
            let key = (question.clone(), days, revision);
            if let Some(snapshot) = self.loaded.get(&key) {
                return Ok(snapshot);
            }
            let (Question { filter, needs_archive }, mut loader) = (question, self.loader().await?);
            let shown = self.selection(&filter).await?;
            let history = self.load(&mut loader, &of_whole_project(&shown, days), needs_archive).await?;
            let whole = ProjectHistory::new(history, self.exclusions(&filter).await?);
            let projects = self.database.projects().await?;
            let snapshot = compute(move || Arc::new(Snapshot::new(whole, &filter, shown.window, projects))).await?;
            self.loaded.insert(key, snapshot.clone());
            return Ok(snapshot);
        }
        let slot = self.kept().slot(&question);
        match slot.at(revision) {
            Some(built) if built.revision >= revision => Ok(built.snapshot),
            Some(built) if freshness == Freshness::Recent && built.is_large && built.current_at.elapsed() < MAX_LAG => {
                let turn =
                    slot.building.clone().try_lock_owned().ok().filter(|_| built.current_at.elapsed() >= REFRESH_AFTER);
                if let Some(turn) = turn {
                    let (snapshots, older) = (self.clone(), built.snapshot.clone());
                    tokio::spawn(async move {
                        if let Err(error) = snapshots.rebuild(&question, &slot, Some(older)).await {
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
                    None => self.rebuild(&question, &slot, None).await,
                }
            }
        }
    }

    /// For a single question that needs no advice: it loads no more than the filter selects and its judgement needs.
    pub async fn analyse(&self, filter: &Filter, with_durations: bool) -> Result<Analysis> {
        let (selection, exclusions) = (self.selection(filter).await?, self.exclusions(filter).await?);
        let loader = self.loader().await?;
        let mut loader = if with_durations { loader } else { loader.outcomes_only() };
        let window = selection.window;
        let judged = Selection { window: window.at_least(Window::DEFAULT_DAYS), ..selection };
        let (history, filter) =
            (self.load(&mut loader, &judged, self.needs_archive(filter).await?).await?, filter.clone());
        compute(move || Analysis::showing(filter.apply(&history), window.since, &exclusions)).await
    }

    /// The runs of every project that began in the last `days`. None where no run has changed since `seen` was last
    /// passed.
    pub async fn recent_runs(&self, seen: &mut Option<RecentRuns>, days: u32) -> Result<Option<History>> {
        let loader = HistoryLoader::default().outcomes_only();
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

    async fn needs_archive(&self, filter: &Filter) -> Result<bool> {
        Ok(self.archive.is_some()
            && self.database.store().await?.has_pruned_runs(&self.selection(filter).await?).await?)
    }

    async fn load(&self, loader: &mut HistoryLoader, selection: &Selection, needs_archive: bool) -> Result<History> {
        let stored = loader.load(self.database.store().await?, selection).await?;
        match self.archive.as_ref().filter(|_| needs_archive) {
            Some(archive) => archive.complete(stored, loader, selection).await,
            None => Ok(stored),
        }
    }

    fn kept(&self) -> MutexGuard<'_, Kept> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What the kept snapshots are reckoned to take, and the most that they may.
    pub fn bytes_and_budget(&self) -> (usize, usize) {
        let own = if let Lifetime::Resident { budget_mb } = self.lifetime { budget_mb } else { None };
        (self.kept().bytes(), (own.unwrap_or(DEFAULT_BUDGET_MB) as usize) << 20)
    }

    /// Whether a question may be about every project at once.
    pub async fn all_projects_fit(&self) -> Result<bool> {
        let Lifetime::Resident { budget_mb: Some(budget) } = self.lifetime else { return Ok(true) };
        let mut known = self.all_fit.lock().await;
        if let Some((_, fit)) = known.filter(|(at, _)| at.elapsed() < WEIGH_EVERY) {
            return Ok(fit);
        }
        if self.database.projects().await?.len() <= 1 {
            return Ok(true);
        }
        let all = of_whole_project(&self.selection(&Filter::default()).await?, Recommendations::DAYS);
        let Volume { runs, results, tests } = self.database.store().await?.volume(&all).await?;
        Ok(known.insert((Instant::now(), bytes_for(runs, results, tests) >> 20 < budget.into())).1)
    }

    /// With an `older` snapshot to catch up with, nobody is waiting for it.
    async fn rebuild(
        &self,
        question: &Question,
        slot: &Arc<Slot>,
        older: Option<Arc<Snapshot>>,
    ) -> Result<Arc<Snapshot>> {
        let (filter, needs_archive) = (&question.filter, question.needs_archive);
        if filter.project.is_none() && !self.all_projects_fit().await? {
            return Err(Error::Invalid("This server holds too much to load every project at once: name one.".into()));
        }
        // The engine may take minutes, and must not keep recent pages from their turn.
        let mut permit = if needs_archive { None } else { self.builders.clone().acquire_owned().await.ok() };
        // First, or a run stored in between would be missing from a snapshot that claims to hold it.
        let revision = self.database.revision_of(filter.project.as_deref()).await?;
        let (projects, shown) = tokio::try_join!(self.database.projects(), self.selection(filter))?;
        let scope = filter.project.clone().or_else(|| projects.first().filter(|_| projects.len() == 1).cloned());
        let selection = Selection { project: scope.clone(), ..of_whole_project(&shown, Recommendations::DAYS) };
        // For the same reason, the archive's runs have a loader of their own.
        let scope = (scope, needs_archive);
        let loader = self.kept().loader(&scope, HistoryLoader::new(self.renames.clone()));
        let history = {
            let mut loader = loader.lock().await;
            loader.join(self.database.journal().await?.renames());
            self.load(&mut loader, &selection, needs_archive).await?
        };
        if permit.is_none() {
            permit = self.builders.clone().acquire_owned().await.ok();
        }
        let exclusions = self.exclusions(filter).await?;
        let is_same = |whole: &Arc<ProjectHistory>| {
            whole.holds_just(&history) && whole.exclusions.incidents == exclusions.incidents
        };
        let shared = self.kept().of_scope(&scope).into_iter().map(|built| built.snapshot.whole.clone()).find(is_same);
        let whole = shared.unwrap_or_else(|| ProjectHistory::new(history, exclusions));
        // Runs outside the window change no answer.
        let is_untouched = |last: &Arc<Snapshot>| {
            Arc::ptr_eq(&last.whole, &whole) && last.window == shown.window && last.projects == projects
        };
        let (untouched, filter) = (slot.last().map(|built| built.snapshot).filter(is_untouched), filter.clone());
        let analyse = move || Arc::new(Snapshot::new(whole, &filter, shown.window, projects));
        let built = compute(move || {
            // It is held for as long as the work lasts, even where its reader has left.
            let _permit = permit;
            let snapshot = match (untouched, older) {
                (Some(last), _) => last,
                (None, Some(older)) => in_the_background(analyse, &older),
                (None, None) => analyse(),
            };
            Built::new(snapshot, revision, scope, loader)
        });
        let (built, (_, budget)) = (built.await?, self.bytes_and_budget());
        let (snapshot, gone) = (built.snapshot.clone(), self.kept().keep(question, slot, built, budget));
        tokio::task::spawn_blocking(|| drop(gone));
        Ok(snapshot)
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

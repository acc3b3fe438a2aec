//! Questions from readers who choose their own filters, and so are held to limits. The pages, the API and the MCP tools
//! all ask here.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use analysis::{
    Advice, Comparison, Explanation, Health, Recommendations,
    patch::Patch,
    quarantine,
    views::{Facets, RunDetail, TestDetail},
};
use model::{Filter, Id, Run, Time};
use moka::sync::Cache;
use tokio::sync::Mutex as AsyncMutex;

use super::{Freshness, Queries, Snapshot, limit::SlowQuestions, snapshot::lru};
use crate::{Error, Result, compute};

/// How long a verdict is kept. With no new run, only the clock and the state of a source can change it.
const VERDICT_LIFE: Duration = Duration::from_secs(3);
const COSTLY: Duration = Duration::from_millis(10);
const KEPT_VERDICTS: u64 = 256;

pub struct Views {
    pub queries: Arc<Queries>,
    /// The project of a reader who names none.
    pub project: Option<String>,
    /// The longest window that may be asked for.
    pub max_days: u32,
    slow: SlowQuestions,
    verdicts: Cache<String, Arc<AsyncMutex<Option<Verdict>>>>,
}

struct Verdict {
    health: Arc<Health>,
    /// Of the store, before it was worked out.
    revision: i64,
    made: Instant,
    took: Duration,
}

impl Verdict {
    fn stands(&self, revision: i64, freshness: Freshness) -> bool {
        let age = self.made.elapsed();
        // For browsing, a costly one takes at most a twentieth of the time. A cheap one never lags.
        let may_lag = freshness == Freshness::Recent && self.took > COSTLY && age < 20 * self.took;
        age < VERDICT_LIFE && (self.revision >= revision || may_lag)
    }
}

pub fn not_in_window(what: &str, id: Id) -> Error {
    Error::NotFound(format!("There is no {what} {id} in this window and under these filters."))
}

impl Views {
    pub const GRID_COLUMNS: usize = 50;
    pub const MAX_BRANCHES: usize = 20;

    pub fn new(queries: Arc<Queries>, project: Option<String>, max_days: u32) -> Self {
        Self { queries, project, max_days, slow: SlowQuestions::default(), verdicts: lru(KEPT_VERDICTS) }
    }

    pub async fn snapshot(&self, filter: &Filter) -> Result<Arc<Snapshot>> {
        if filter.since.zip(filter.until).is_some_and(|(since, until)| since > until) {
            return Err(Error::Invalid("The parameter `since` is wrong: it is after `until`.".into()));
        }
        let (name, days) = match filter.since {
            Some(since) => ("since", (self.queries.snapshots.selection(filter).await?.window.until - since).num_days()),
            None => ("days", filter.days.unwrap_or(0).into()),
        };
        if days > self.max_days.into() {
            let why = format!("The parameter `{name}` is wrong: a window may be at most {} days long.", self.max_days);
            return Err(Error::Invalid(why));
        }
        self.slow.admit(format!("{filter:?}"), self.queries.snapshots.get(filter, Freshness::Recent)).await
    }

    /// Works on the filter's snapshot, off the async workers.
    pub async fn look<T: Send + 'static>(
        &self,
        filter: &Filter,
        work: impl FnOnce(&Snapshot) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let snapshot = self.snapshot(filter).await?;
        compute(move || work(&snapshot)).await?
    }

    /// Loads and analyses recent history, so that the first reader does not wait for it.
    pub async fn warm(&self, branches: usize) -> Result<()> {
        let (filter, snapshot) =
            (Filter::of(self.project.as_deref()), self.snapshot(&Filter::of(self.project.as_deref())).await?);
        compute(move || snapshot.warm(None)).await?;
        self.branches(&filter, branches).await.map(drop)
    }

    /// Of the project and the window, whatever else is filtered. The projects are all that are stored.
    pub async fn facets(&self, filter: &Filter) -> Result<Arc<Facets>> {
        let Filter { project, days, since, until, .. } = filter.clone();
        self.look(&Filter { project, days, since, until, ..Filter::default() }, |own| Ok(own.facets().clone())).await
    }

    pub async fn advice(&self, filter: &Filter) -> Result<Recommendations> {
        self.queries.advice(&self.snapshot(filter).await?).await
    }

    pub async fn find_advice(&self, filter: &Filter, id: Id) -> Result<Advice> {
        self.queries.find_advice(&self.snapshot(filter).await?, id).await
    }

    pub async fn advice_with_patch(&self, filter: &Filter, id: Id) -> Result<(Advice, Patch)> {
        let standing = self.queries.standing_advice(&self.snapshot(filter).await?).await?.advice;
        let advice = standing.iter().find(|advice| advice.id == id).ok_or_else(|| not_in_window("advice", id))?.clone();
        let patches = self.queries.patches.clone();
        compute(move || (advice.clone(), patches.make(&[&advice], &standing))).await
    }

    pub async fn health(
        &self,
        filter: &Filter,
        branch: &str,
        at: Option<Time>,
        freshness: Freshness,
    ) -> Result<Arc<Health>> {
        let Filter { project, repository, job, until, .. } = filter.clone();
        let filter = Filter { project, repository, job, until, ..Filter::default() };
        let question = format!("health {filter:?} {at:?}");
        let slot = self.verdicts.get_with(format!("{question} {freshness:?} {branch}"), Arc::default);
        let judge = async {
            let asked_at = self.queries.database.revision().await?;
            let mut slot = slot.lock().await;
            if let Some(known) = slot.as_ref().filter(|known| known.stands(asked_at, freshness)) {
                return Ok(known.health.clone());
            }
            // Read again after the wait, so that this one verdict serves all who have come meanwhile.
            let (began, revision) = (Instant::now(), self.queries.database.revision().await?);
            let health = Arc::new(self.queries.health(&filter, branch, at, freshness).await?);
            *slot = Some(Verdict { health: health.clone(), revision, made: Instant::now(), took: began.elapsed() });
            Ok(health)
        };
        self.slow.admit(question, judge).await
    }

    /// The project and the verdict of the first few branches.
    pub async fn branches(&self, filter: &Filter, most: usize) -> Result<Vec<(String, Arc<Health>)>> {
        let first = move |own: &Snapshot| {
            Ok((own.projects.len() > 1, Vec::from_iter(own.branches().iter().take(most).cloned())))
        };
        let ((has_projects, branches), mut verdicts) = (self.look(filter, first).await?, Vec::new());
        for (project, branch) in branches {
            let named = has_projects.then(|| project.clone()).or_else(|| filter.project.clone());
            let filter = Filter { project: named, job: None, ..filter.clone() };
            verdicts.push((project, self.health(&filter, &branch, None, Freshness::Recent).await?));
        }
        Ok(verdicts)
    }

    pub async fn comparison(&self, filter: &Filter, branch: String, against: String) -> Result<Arc<Comparison>> {
        let filter =
            Filter { project: self.queries.project_with(filter, &branch).await?, branch: None, ..filter.clone() };
        self.look(&filter, move |snapshot| Ok(snapshot.comparison(&branch, &against))).await
    }

    pub async fn test(&self, filter: &Filter, id: Id) -> Result<TestDetail> {
        let advice = self.advice(filter).await?.advice;
        let detail = move |own: &Snapshot| Ok(own.analysis.test_detail(own.index(), id, own.changes(), &advice));
        self.look(filter, detail).await?.ok_or_else(|| not_in_window("test", id))
    }

    pub async fn quarantine(&self, project: Option<&str>) -> Result<Vec<quarantine::Row>> {
        self.slow.admit(format!("quarantine {project:?}"), self.queries.quarantine(project)).await
    }

    /// A run is shown whole and however old it is. Also says whether its history [is large](Snapshot::is_large).
    pub async fn run(&self, project: Option<&str>, id: Id) -> Result<(Run, RunDetail, bool)> {
        let run = self.queries.find_run(id).await?;
        let own_job =
            Filter { job: Some(run.key.job.clone()), until: Some(run.started), ..Filter::of(Some(&run.key.project)) };
        for filter in [Filter::of(project), own_job] {
            let detail = move |own: &Snapshot| Ok((own.analysis.run_detail(own.index(), id), own.is_large()));
            if let (Some(detail), is_large) = self.look(&filter, detail).await? {
                return Ok((run, detail, is_large));
            }
        }
        Err(not_in_window("run", id))
    }

    pub async fn explain(&self, runs: &[Run]) -> Result<Explanation> {
        let day = runs.first().map(|run| (&run.key.project, run.started.date_naive()));
        self.slow.admit(format!("explain {day:?}"), self.queries.explain(runs)).await
    }
}

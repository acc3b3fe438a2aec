//! Questions from readers who choose their own filters, and so are held to limits. The pages, the API and the MCP tools
//! all ask here.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use analysis::{
    Advice, Comparison, Explanation, Health, Recommendations,
    brief::Brief,
    patch::Patch,
    quarantine,
    triage::{Cause, Matcher, Preview, Week},
    views::{Facets, RunDetail, TestDetail},
};
use ingest::normalize::Normalizer;
use model::{Filter, Id, Run, Time};
use moka::sync::Cache;
use tokio::sync::Mutex as AsyncMutex;

use super::{CauseDetail, Freshness, Queries, Snapshot, limit::SlowQuestions, snapshot::lru, verdicts::no_such_run};
use crate::{
    Error, Result,
    access::{Caller, Role},
    compute,
    ingestion::SavedBaselines,
};

/// How long a verdict is kept. With no new run, only the clock and the state of a source can change it.
const VERDICT_LIFE: Duration = Duration::from_secs(3);
const COSTLY: Duration = Duration::from_millis(10);
const KEPT_VERDICTS: u64 = 256;

#[derive(Clone)]
pub struct Views {
    pub queries: Arc<Queries>,
    pub caller: Caller,
    /// The project of a reader who names none.
    pub project: Option<String>,
    /// The longest window that may be asked for.
    pub max_days: u32,
    slow: Arc<SlowQuestions>,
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

fn unnarrowed(filter: &Filter) -> Filter {
    let Filter { project, days, since, until, .. } = filter.clone();
    Filter { project, days, since, until, ..Filter::default() }
}

impl Views {
    pub const GRID_COLUMNS: usize = 50;
    /// An id is looked for in this many projects at most, since each must be loaded for it.
    pub const MOST_SEARCHED: usize = 50;

    pub fn new(queries: Arc<Queries>, project: Option<String>, max_days: u32) -> Self {
        let caller = Caller::at_the_database();
        Self { queries, caller, project, max_days, slow: Arc::default(), verdicts: lru(KEPT_VERDICTS) }
    }

    /// The same caches, for another reader.
    pub fn for_caller(&self, caller: Caller) -> Self {
        Self { caller, ..self.clone() }
    }

    /// The projects that a reader's question may be about, where they `asked` for one or for none. Only someone who
    /// may see every project asks about all at once, so that nothing is ever computed from a project and then hidden.
    pub async fn projects_for(&self, asked: Option<&str>) -> Result<Vec<Option<String>>> {
        let visible = self.visible_projects(asked).await?;
        if visible == [None] && !self.queries.snapshots.all_projects_fit().await? {
            return Ok(self.queries.database.projects().await?.into_iter().map(Some).collect());
        }
        Ok(visible)
    }

    /// As [`Self::projects_for`], for a question that loads no history.
    pub async fn visible_projects(&self, asked: Option<&str>) -> Result<Vec<Option<String>>> {
        let Some(visible) = self.caller.projects(Role::Viewer) else {
            return Ok(vec![asked.or(self.project.as_deref()).map(Into::into)]);
        };
        if asked.is_some() {
            return self.admit(asked).map(|()| vec![asked.map(Into::into)]);
        }
        let stored = self.queries.database.projects().await?;
        let (mut projects, empty): (Vec<_>, Vec<_>) = visible.into_iter().partition(|name| stored.contains(name));
        if projects.is_empty() {
            projects.extend(empty.into_iter().next());
        }
        Ok(projects.into_iter().map(Some).collect())
    }

    /// Does what names a thing by its id in the first of [`Self::projects_for`] that has it. Anything else needs one.
    pub async fn in_project<T, F: Future<Output = Result<T>>>(
        &self,
        asked: Option<&str>,
        is_by_id: bool,
        work: impl Fn(Option<String>) -> F,
    ) -> Result<T> {
        let mut projects = self.projects_for(asked).await?;
        if projects.len() > Self::MOST_SEARCHED {
            let unnamed = Error::Invalid(format!("There are {} projects: name one with `project`.", projects.len()));
            return match is_by_id {
                true => work(projects.swap_remove(0))
                    .await
                    .map_err(|error| if error.refusal().is_some() { unnamed } else { error }),
                false => Err(unnamed),
            };
        }
        if projects.len() > 1 && !is_by_id {
            let names = model::text::list(projects.into_iter().flatten());
            return Err(Error::Invalid(format!("You may see the projects {names}: name one with `project`.")));
        }
        let last = projects.pop().ok_or_else(|| Error::Forbidden("You may see no project.".into()))?;
        for project in projects {
            match work(project).await {
                Err(Error::NotFound(_)) => {}
                done => return done,
            }
        }
        work(last).await
    }

    /// The refusal is the same whether or not the project exists.
    pub fn admit(&self, project: Option<&str>) -> Result<()> {
        let refusal = || Error::NotFound("There is no such project among those that you may see.".into());
        self.caller.has(Role::Viewer, project).then_some(()).ok_or_else(refusal)
    }

    pub async fn snapshot(&self, filter: &Filter) -> Result<Arc<Snapshot>> {
        self.admit(filter.project.as_deref())?;
        if filter.since.zip(filter.until).is_some_and(|(since, until)| since > until) {
            return Err(Error::Invalid(
                "The parameter `since` is wrong: it is after `until`. From must be before To.".into(),
            ));
        }
        let (name, days) = match filter.since {
            Some(since) => ("since", (self.queries.snapshots.selection(filter).await?.window.until - since).num_days()),
            None => ("days", filter.days.unwrap_or(0).into()),
        };
        if days > self.max_days.into() {
            let why = format!("The parameter `{name}` is wrong: a window may be at most {} days long.", self.max_days);
            return Err(Error::Invalid(why));
        }
        self.slow.admit(format!("{filter:?}"), self.queries.snapshots.as_asked(filter)).await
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
        if self.project.is_none() && !self.queries.snapshots.all_projects_fit().await? {
            return Ok(());
        }
        let (filter, snapshot) =
            (Filter::of(self.project.as_deref()), self.snapshot(&Filter::of(self.project.as_deref())).await?);
        compute(move || snapshot.warm(None)).await?;
        self.branches(&filter, branches).await.map(drop)
    }

    /// Of the project and the window, whatever else is filtered. The projects are all that the reader may see.
    pub async fn facets(&self, filter: &Filter) -> Result<Arc<Facets>> {
        let mut facets = self.look(&unnarrowed(filter), |own| Ok(own.facets().clone())).await?;
        if let Some(visible) = self.caller.projects(Role::Viewer) {
            Arc::make_mut(&mut facets).projects.retain(|project| visible.contains(project));
        }
        Ok(facets)
    }

    /// See [`TestCatalog::namesakes`](analysis::views::TestCatalog::namesakes). Of the same runs as the facets.
    pub async fn namesakes(&self, filter: &Filter) -> Result<Arc<HashMap<Id, String>>> {
        self.look(&unnarrowed(filter), |own| Ok(own.catalog().namesakes().clone())).await
    }

    pub async fn advice(&self, filter: &Filter) -> Result<Recommendations> {
        self.queries.advice(&self.snapshot(filter).await?).await
    }

    pub async fn find_advice(&self, filter: &Filter, id: Id) -> Result<Advice> {
        self.queries.find_advice(&self.snapshot(filter).await?, id).await
    }

    /// Of some pieces of advice.
    pub async fn patch(&self, filter: &Filter, ids: Vec<Id>) -> Result<Patch> {
        let (standing, patches) =
            (self.queries.standing_advice(&self.snapshot(filter).await?).await?.advice, self.queries.patches.clone());
        let make = move || {
            let find =
                |id: &Id| standing.iter().find(|advice| advice.id == *id).ok_or_else(|| not_in_window("advice", *id));
            let chosen = ids.iter().map(find).collect::<Result<Vec<_>>>()?;
            Ok(patches.make(&chosen, &standing))
        };
        compute(make).await?
    }

    pub async fn health(
        &self,
        filter: &Filter,
        branch: &str,
        at: Option<Time>,
        freshness: Freshness,
    ) -> Result<Arc<Health>> {
        self.admit(filter.project.as_deref())?;
        let Filter { project, repository, job, until, .. } = filter.clone();
        let filter = Filter { project, repository, job, until, ..Filter::default() };
        let question = format!("health {filter:?} {at:?}");
        // A waiver counts at once.
        let entries = self.queries.database.journal().await?.entries(None).count();
        let slot = self.verdicts.get_with(format!("{question} {freshness:?} {entries} {branch}"), Arc::default);
        let judge = async {
            let asked_at = self.queries.database.revision_of(filter.project.as_deref()).await?;
            let mut slot = slot.lock().await;
            if let Some(known) = slot.as_ref().filter(|known| known.stands(asked_at, freshness)) {
                return Ok(known.health.clone());
            }
            // Read again after the wait, so that this one verdict serves all who have come meanwhile.
            let (began, revision) =
                (Instant::now(), self.queries.database.revision_of(filter.project.as_deref()).await?);
            let health = Arc::new(self.queries.health(&filter, branch, at, freshness).await?);
            *slot = Some(Verdict { health: health.clone(), revision, made: Instant::now(), took: began.elapsed() });
            Ok(health)
        };
        self.slow.admit(question, judge).await
    }

    /// Each with its project, the most important first. One that fell silent before the window is among them.
    pub async fn branch_names(&self, filter: &Filter) -> Result<Vec<(String, String)>> {
        let only = filter.branch.clone();
        let is_wanted = move |(_, branch): &&(String, String)| only.as_ref().is_none_or(|only| only == branch);
        self.look(filter, move |own| Ok(own.branches().iter().filter(is_wanted).cloned().collect())).await
    }

    /// The project and the verdict of each.
    pub async fn verdicts(&self, filter: &Filter, branches: &[(String, String)]) -> Result<Vec<(String, Arc<Health>)>> {
        let (has_projects, mut verdicts) = (self.snapshot(filter).await?.projects.len() > 1, Vec::new());
        for (project, branch) in branches {
            let named = has_projects.then(|| project.clone()).or_else(|| filter.project.clone());
            let filter = Filter { project: named, job: None, ..filter.clone() };
            verdicts.push((project.clone(), self.health(&filter, branch, None, Freshness::Recent).await?));
        }
        Ok(verdicts)
    }

    /// Of the first few branches.
    pub async fn branches(&self, filter: &Filter, most: usize) -> Result<Vec<(String, Arc<Health>)>> {
        let names = self.branch_names(filter).await?;
        self.verdicts(filter, &names[..names.len().min(most)]).await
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

    pub async fn causes(&self, filter: &Filter) -> Result<Vec<Cause>> {
        self.queries.causes(&self.snapshot(filter).await?, filter, Freshness::Recent).await
    }

    pub async fn cause(&self, filter: &Filter, id: Id) -> Result<CauseDetail> {
        self.queries.cause(&self.snapshot(filter).await?, filter, id, Freshness::Recent).await
    }

    pub async fn brief(&self, filter: &Filter, id: Id) -> Result<Brief> {
        let standing = self.queries.standing_advice(&self.snapshot(filter).await?).await?.advice;
        let advice = standing.into_iter().find(|advice| advice.id == id).ok_or_else(|| not_in_window("advice", id))?;
        let SavedBaselines(samples) =
            self.queries.database.get(&advice.project, "logs").await.ok().flatten().unwrap_or_default();
        let whole = self.queries.whole(&advice.project, Freshness::Recent).await?;
        let (can_be_bisected, mut brief) = compute(move || {
            let can_be_bisected = advice.culprit.is_none() && whole.analysis.range_to_bisect(&advice).is_some();
            (can_be_bisected, whole.analysis.brief(&advice, |test| samples.passes.of(test)))
        })
        .await?;
        brief.reproduce.extend(can_be_bisected.then(|| format!("flakescope bisect --recommendation {id}")));
        brief.prove = vec![
            format!("flakescope verify --recommendation {id} --baseline commit=HEAD~1 --candidate commit=HEAD"),
            format!("flakescope cause fix {id} MERGED_COMMIT"),
        ];
        Ok(brief)
    }

    /// Under no other filter, which would hide what else it matches.
    pub async fn preview(&self, project: Option<&str>, matcher: Matcher) -> Result<Preview> {
        self.look(&Filter::of(project), move |own| Ok(own.analysis.preview(&matcher, Normalizer::is_vague))).await
    }

    pub async fn week(&self, filter: &Filter, owners: &[String]) -> Result<Week> {
        self.admit(filter.project.as_deref())?;
        self.slow.admit(format!("week {filter:?}"), self.queries.week(filter, owners)).await
    }

    pub async fn find_run(&self, id: Id) -> Result<Run> {
        let run = self.queries.find_run(id).await?;
        self.admit(Some(&run.key.project)).map(|()| run).map_err(|_| no_such_run(id))
    }

    pub async fn quarantine(&self, project: Option<&str>) -> Result<Vec<quarantine::Row>> {
        self.slow.admit(format!("quarantine {project:?}"), self.queries.quarantine(project)).await
    }

    /// A run is shown whole and however old it is. Also says whether its history [is large](Snapshot::is_large).
    pub async fn run(&self, project: Option<&str>, id: Id) -> Result<(Run, RunDetail, bool)> {
        let run = self.find_run(id).await?;
        let is_one = project.is_some() || self.admit(None).is_err();
        let own_job =
            Filter { job: Some(run.key.job.clone()), until: Some(run.started), ..Filter::of(Some(&run.key.project)) };
        for filter in [Filter::of(Some(project.unwrap_or(&run.key.project)).filter(|_| is_one)), own_job] {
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

//! What `/metrics` says of each project. It is kept between scrapes, since the projects may not all fit in memory.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use analysis::{Health, Status};
use chrono::{TimeDelta, Utc};
use model::{Filter, Time};
use service::{Error, Result, access::Caller, queries::Views};
use tokio::sync::Mutex as AsyncMutex;

const MAX_BRANCHES: usize = 20;
/// With more projects than this, one that has had no new run is looked at only this often.
const FEW_PROJECTS: usize = 20;
const QUIET_FOR: TimeDelta = TimeDelta::minutes(5);
/// Half of the time that Prometheus gives a scrape by default.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

pub(super) const STATUSES: [Status; 4] = [Status::Broken, Status::Flaky, Status::Unknown, Status::Healthy];

pub(super) struct ProjectFigures {
    pub(super) branches: Vec<Arc<Health>>,
    pub(super) open_advice: usize,
    /// In the order of [`STATUSES`].
    pub(super) tests: [usize; 4],
    pub(super) at: Time,
    revision: i64,
}

#[derive(Default)]
pub(super) struct Figures {
    known: Mutex<BTreeMap<String, Arc<ProjectFigures>>>,
    refreshing: Arc<AsyncMutex<()>>,
}

impl Figures {
    /// Of the projects that the reader may see, and whether that is all of them. A scrape starts a refresh, and waits
    /// for it only so long: the next one gets the rest.
    pub(super) async fn of(self: Arc<Self>, views: &Views) -> Result<(Vec<(String, Arc<ProjectFigures>)>, bool)> {
        let stored = views.queries.database.projects().await?;
        if let Ok(turn) = self.refreshing.clone().try_lock_owned() {
            let (figures, views, stored) = (self.clone(), views.for_caller(Caller::at_the_database()), stored.clone());
            let refresh = tokio::spawn(async move { (figures.refresh(&views, &stored).await, turn).0 });
            let _ = tokio::time::timeout(LONGEST_WAIT, refresh).await;
        }
        let is_visible =
            |name: &String| views.admit(Some(name)).is_ok() && views.project.iter().all(|only| only == name);
        let (visible, known) = (Vec::from_iter(stored.into_iter().filter(is_visible)), self.known());
        let found = Vec::from_iter(visible.iter().filter_map(|name| Some((name.clone(), known.get(name)?.clone()))));
        let is_whole = found.len() == visible.len();
        Ok((found, is_whole))
    }

    fn known(&self) -> std::sync::MutexGuard<'_, BTreeMap<String, Arc<ProjectFigures>>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn refresh(&self, views: &Views, stored: &[String]) {
        self.known().retain(|name, _| stored.binary_search(name).is_ok());
        for project in stored.iter().filter(|name| views.project.iter().all(|only| only == *name)) {
            let last = self.known().get(project).cloned().filter(|_| stored.len() > FEW_PROJECTS);
            // The pages of a server with one project name none, and this shares their analysis.
            let filter = Filter::of(views.project.as_deref().or(Some(project.as_str()).filter(|_| stored.len() > 1)));
            match figures_of(views, &filter, last).await {
                Ok(figures) => drop(self.known().insert(project.clone(), figures)),
                Err(Error::Busy) => {}
                Err(error) => {
                    tracing::warn!(project, error = error.in_full(), "cannot gather metrics");
                    // Old figures must not pass for the present ones.
                    self.known().remove(project);
                    if matches!(error, Error::Store(cause) if cause.is_outage()) {
                        return;
                    }
                }
            }
        }
    }
}

async fn figures_of(views: &Views, filter: &Filter, last: Option<Arc<ProjectFigures>>) -> Result<Arc<ProjectFigures>> {
    let (revision, at) = (views.queries.database.revision_of(filter.project.as_deref()).await?, Utc::now());
    if let Some(last) = last.filter(|last| last.revision == revision && at - last.at < QUIET_FOR) {
        return Ok(last);
    }
    Ok(Arc::new(ProjectFigures {
        branches: views.branches(filter, MAX_BRANCHES).await?.into_iter().map(|(_, health)| health).collect(),
        open_advice: views.advice(filter).await?.open().len(),
        tests: views.look(filter, |own| Ok(STATUSES.map(|status| own.catalog().count(status)))).await?,
        at,
        revision,
    }))
}

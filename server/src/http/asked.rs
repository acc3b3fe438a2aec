//! The questions that take more than one step. Pages, the API and the MCP tools all put them here.

use std::sync::Arc;

use analysis::{
    Advice, Comparison, Explanation, Health,
    patch::Patch,
    quarantine,
    views::{Facets, RunDetail, TestDetail},
};
use anyhow::Result;
use model::{Filter, Id, Run};

use super::{Params, Service, params::invalid};
use crate::{
    app::App,
    ask::{Freshness, Refusal, Snapshot, compute},
};

pub(super) const GRID_COLUMNS: usize = 50;
pub(super) const MAX_BRANCHES: usize = 20;

/// One request's question: its parameters, and the filter that they make.
pub(crate) struct Asked {
    pub(super) service: Arc<Service>,
    pub(super) params: Params,
    pub(super) filter: Filter,
}

pub(super) fn not_in_window(what: &str, id: Id) -> anyhow::Error {
    Refusal::NotFound(format!("There is no {what} {id} in this window and under these filters.")).into()
}

impl Asked {
    pub(crate) async fn new(service: Arc<Service>, params: Params) -> Result<Self> {
        let (app, max_days) = (&service.app, service.app.config.serve.max_days);
        let mut filter = params.filter(max_days)?;
        filter.project = filter.project.or_else(|| app.project.clone());
        if let Some(since) = filter.since {
            let until = params.end("at")?.unwrap_or(app.selection(&filter).await?.window.until);
            if (until - since).num_days() > max_days.into() {
                return Err(invalid("since", format!("a window may be at most {max_days} days long")));
            }
        }
        Ok(Self { service, params, filter })
    }

    pub(super) fn app(&self) -> &Arc<App> {
        &self.service.app
    }

    pub(super) async fn snapshot(&self) -> Result<Arc<Snapshot>> {
        self.snapshot_of(&self.filter).await
    }

    async fn snapshot_of(&self, filter: &Filter) -> Result<Arc<Snapshot>> {
        self.service.within_limits(&format!("{filter:?}"), self.app().snapshot(filter, Freshness::Recent)).await
    }

    /// Works on the filter's snapshot, off the async workers.
    pub(super) async fn look<T: Send + 'static>(
        self,
        work: impl FnOnce(&Snapshot, &Params) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let snapshot = self.snapshot().await?;
        compute(move || work(&snapshot, &self.params)).await?
    }

    /// Of the project and the window, whatever else is filtered. The projects are all that are stored.
    pub(super) async fn facets(&self) -> Result<Arc<Facets>> {
        let Filter { project, days, since, until, .. } = self.filter.clone();
        let snapshot = self.snapshot_of(&Filter { project, days, since, until, ..Filter::default() }).await?;
        compute(move || snapshot.facets()).await
    }

    pub(super) async fn health(&self, freshness: Freshness) -> Result<Arc<Health>> {
        self.service.health(&self.filter, self.params.required("branch")?, self.params.end("at")?, freshness).await
    }

    /// The project and the verdict of the first few branches.
    pub(super) async fn branches(&self, most: usize) -> Result<Vec<(String, Arc<Health>)>> {
        let snapshot = self.snapshot().await?;
        let (has_projects, mut verdicts) = (snapshot.projects.len() > 1, Vec::new());
        let branches =
            compute(move || snapshot.remember("", |snapshot| snapshot.analysis.branches_by_project())).await?;
        for (project, branch) in branches.iter().take(most) {
            let named = has_projects.then(|| project.clone()).or_else(|| self.filter.project.clone());
            let filter = Filter { project: named, job: None, ..self.filter.clone() };
            verdicts.push((project.clone(), self.service.health(&filter, branch, None, Freshness::Recent).await?));
        }
        Ok(verdicts)
    }

    pub(super) async fn comparison(&self) -> Result<Arc<Comparison>> {
        let [branch, against] = [self.params.required("branch")?, self.params.required("against")?].map(str::to_owned);
        let project = self.app().project_with(&self.filter, &branch).await?;
        let snapshot = self.snapshot_of(&Filter { project, branch: None, ..self.filter.clone() }).await?;
        compute(move || snapshot.comparison(&branch, &against)).await
    }

    pub(super) async fn has_test(&self, id: Id) -> Result<bool> {
        let snapshot = self.snapshot().await?;
        compute(move || !snapshot.analysis.recent(&snapshot.index(), id, 1).is_empty()).await
    }

    pub(super) async fn test(&self, id: Id) -> Result<TestDetail> {
        let snapshot = self.snapshot().await?;
        let advice = self.app().advice(&snapshot).await?.advice;
        let detail =
            compute(move || snapshot.analysis.test_detail(&snapshot.index(), id, &snapshot.changes(), &advice));
        detail.await?.ok_or_else(|| not_in_window("test", id))
    }

    pub(super) async fn quarantine(&self) -> Result<Vec<quarantine::Row>> {
        let project = self.filter.project.as_deref();
        self.service.within_limits(&format!("quarantine {project:?}"), self.app().quarantine(project)).await
    }

    pub(super) async fn advice_with_patch(&self) -> Result<(Advice, Patch)> {
        let (id, snapshot, app) = (self.params.subject()?, self.snapshot().await?, self.app().clone());
        let standing = app.standing_advice(&snapshot).await?.advice;
        let advice = standing.iter().find(|advice| advice.id == id).ok_or_else(|| not_in_window("advice", id))?.clone();
        compute(move || {
            let patch = app.patch(&[&advice], &standing);
            (advice, patch)
        })
        .await
    }

    /// A run is shown whole and however old it is, so the filters do not apply.
    pub(super) async fn run(&self) -> Result<(Run, RunDetail, Arc<Snapshot>)> {
        let id = self.params.subject()?;
        let run = self.app().find_run(id).await?;
        let usual = Filter { project: self.filter.project.clone(), ..Filter::default() };
        let own_job = Filter {
            project: Some(run.key.project.clone()),
            job: Some(run.key.job.clone()),
            until: Some(run.started),
            ..Filter::default()
        };
        for filter in [usual, own_job] {
            let snapshot = self.snapshot_of(&filter).await?;
            let looked = compute(move || Some((snapshot.analysis.run_detail(&snapshot.index(), id)?, snapshot)));
            if let Some((detail, snapshot)) = looked.await? {
                return Ok((run, detail, snapshot));
            }
        }
        Err(not_in_window("run", id))
    }

    pub(super) async fn explain(&self, runs: &[Run]) -> Result<Explanation> {
        let day = runs.first().map(|run| (&run.key.project, run.started.date_naive()));
        self.service.within_limits(&format!("explain {day:?}"), self.app().explain(runs)).await
    }

    pub(super) async fn explain_pull(&self) -> Result<Explanation> {
        self.params.required("number")?;
        let number = self.params.pull_request("number")?.unwrap_or_default();
        match &self
            .app()
            .newest_runs_of_pull(self.filter.project.as_deref(), self.filter.repository.as_deref(), number)
            .await?[..]
        {
            [] => Err(Refusal::NotFound(format!("No run of pull request {number} is stored.")).into()),
            runs => self.explain(runs).await,
        }
    }
}

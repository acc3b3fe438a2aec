//! The questions that something acts on: is this branch healthy, and was this failure the change's doing?

use std::{collections::BTreeMap, sync::Arc};

use analysis::{Explanation, Health};
use anyhow::Result;
use chrono::{DurationRound, TimeDelta, Utc};
use model::{Filter, Id, Run, Time, Window, text};

use super::{Freshness, Refusal, compute};
use crate::app::App;

impl App {
    /// The filter's branch is ignored, and its window ends at `at`, or now.
    pub(crate) async fn health(
        self: &Arc<Self>,
        filter: &Filter,
        branch: &str,
        at: Option<Time>,
        freshness: Freshness,
    ) -> Result<Health> {
        let (store, now) = (self.store().await?, at.or(filter.until).unwrap_or_else(Utc::now));
        let project = self.project_with(filter, branch).await?;
        // On the hour, so that a server can use one analysis for many questions.
        let mut until =
            at.or(filter.until).unwrap_or_else(|| now.duration_round_up(TimeDelta::hours(1)).unwrap_or(now));
        // A branch that went quiet before the window is stale, and its last runs say since when.
        let newest = store.newest_start_on(project.as_deref(), branch, until).await?;
        if let Some(newest) =
            newest.filter(|newest| *newest < Window::ending(until, filter.days.unwrap_or(Window::DEFAULT_DAYS)).since)
        {
            until = newest;
        }
        let filter = Filter { project, branch: None, until: Some(until), ..filter.clone() };
        let (snapshot, app, branch) = (self.snapshot(&filter, freshness).await?, self.clone(), branch.to_owned());
        compute(move || snapshot.analysis.health(&branch, now, &app.config.health)).await
    }

    /// Branches of different projects share names, and must not be judged as one.
    pub(crate) async fn project_with(&self, filter: &Filter, branch: &str) -> Result<Option<String>> {
        if filter.project.is_some() {
            return Ok(filter.project.clone());
        }
        let (store, mut having) = (self.store().await?, Vec::new());
        let projects = store.projects().await?;
        if projects.len() <= 1 {
            return Ok(None);
        }
        for project in projects {
            if store.newest_start_on(Some(&project), branch, Time::MAX_UTC).await?.is_some() {
                having.push(project);
            }
        }
        match having.len() {
            0 | 1 => Ok(having.pop()),
            _ => Err(Refusal::Invalid(format!("{} each have a branch {branch}: name the project", text::list(having)))
                .into()),
        }
    }

    pub(crate) async fn find_run(&self, id: Id) -> Result<Run> {
        let missing = || Refusal::NotFound(format!("there is no run {id}: `flakescope report runs` lists the ids"));
        Ok(self.store().await?.run(id).await?.ok_or_else(missing)?)
    }

    /// The newest run of each job, on the given commit of a pull request or else on its newest.
    pub(crate) async fn newest_runs_of_pull(
        &self,
        project: Option<&str>,
        number: u64,
        head: Option<&str>,
    ) -> Result<Vec<Run>> {
        let runs = self.store().await?.runs_of_pull(project, number).await?;
        if runs.iter().any(|run| run.key.project != runs[0].key.project) {
            return Err(
                Refusal::Invalid(format!("several projects have a pull request {number}: name the project")).into()
            );
        }
        let head_of = |run: &Run| run.pull.as_ref().and_then(|pull| pull.head.clone());
        // By when each commit was first tested, since an old one can be run again later.
        let first_runs = runs
            .iter()
            .enumerate()
            .filter(|(at, run)| runs[..*at].iter().all(|earlier| head_of(earlier) != head_of(run)));
        let head = head.map(str::to_owned).or_else(|| first_runs.map(|(_, run)| head_of(run)).next_back().flatten());
        let by_job: BTreeMap<String, Run> =
            runs.into_iter().filter(|run| head_of(run) == head).map(|run| (run.key.job.clone(), run)).collect();
        Ok(by_job.into_values().collect())
    }

    /// The runs are of one project.
    pub(crate) async fn explain(self: &Arc<Self>, runs: &[Run]) -> Result<Explanation> {
        let starts = || runs.iter().map(|run| run.started);
        let (Some(first), Some(last)) = (starts().min(), starts().max()) else { return Ok(Explanation::default()) };
        // Whole days, so that the runs of one day share an analysis.
        let day_of = |time: Time| time.duration_trunc(TimeDelta::days(1)).unwrap_or(time);
        let Window { since, until } = Explanation::window(day_of(first), day_of(last));
        let filter = Filter {
            project: Some(runs[0].key.project.clone()),
            since: Some(since),
            until: Some(until),
            ..Filter::default()
        };
        let (snapshot, ids) =
            (self.snapshot(&filter, Freshness::Exact).await?, runs.iter().map(Run::id).collect::<Vec<_>>());
        compute(move || snapshot.analysis.explain(&ids)).await
    }
}

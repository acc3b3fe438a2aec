//! The questions that something acts on: is this branch healthy, and was this failure the change's doing?

use analysis::{Explanation, Health};
use chrono::{DurationRound, TimeDelta, Utc};
use model::{Filter, Id, Run, Time, Window, text};

use super::{Freshness, Queries};
use crate::{Error, Result, compute, sources::SourceStatus};

pub(super) fn no_such_run(id: Id) -> Error {
    Error::NotFound(format!("there is no run {id}: `flakescope report runs` lists the ids"))
}

impl Queries {
    /// As it was at `at`, or else at the end of the filter's window, or now. Of the other filters, the project and the
    /// repository say whose branch it is, the job chooses the rows that are listed, and none changes the verdict.
    pub async fn health(
        &self,
        filter: &Filter,
        branch: &str,
        at: Option<Time>,
        freshness: Freshness,
    ) -> Result<Health> {
        let (past, now) = (at.or(filter.until), Utc::now());
        let project = self.project_with(filter, branch).await?;
        // On the hour, so that a server can use one analysis for many questions.
        let on_the_hour = |time: Time| time.duration_round_up(TimeDelta::hours(1)).unwrap_or(time);
        let end = past.unwrap_or_else(|| on_the_hour(now));
        // A branch that went quiet before the window is stale, and its last runs say since when.
        let start = Window::ending(end, self.policy.days).since;
        let newest = self.database.store().await?.newest_start_on(project.as_deref(), branch, end).await?;
        let until = newest.filter(|newest| *newest < start).map_or(end, on_the_hour);

        let (listed, repository, days) = (filter.job.clone(), filter.repository.clone(), Some(self.policy.days));
        let filter = Filter { project, repository, days, until: Some(until), ..Filter::default() };
        let snapshot = self.snapshots.reaching_back(Window::DEFAULT_DAYS, &filter, freshness).await?;
        let only_project = if let [only] = &snapshot.projects[..] { Some(only) } else { None };
        let project = filter.project.as_ref().or(only_project).cloned();
        // A source's state is that of the present, and says nothing about an earlier time.
        let doubts = match past {
            Some(_) => Vec::new(),
            None => self.lagging_sources(project.as_deref(), branch).await?,
        };
        let (policy, branch, journal) = (self.policy.clone(), branch.to_owned(), self.database.journal().await?);
        let judge = move || {
            let (analysis, project) = (&snapshot.analysis, project.unwrap_or_default());
            let mut health = analysis.health(&branch, past.unwrap_or(now), &policy);
            let waivers = journal.waivers(&project, &branch, health.at);
            analysis.waive(&mut health, waivers, &policy, &snapshot.whole.exclusions);
            health
        };
        let mut health = compute(judge).await?;
        doubts.into_iter().for_each(|doubt| health.mark_stale(doubt));
        health.jobs.retain(|job| listed.as_ref().is_none_or(|name| *name == job.job));
        Ok(health)
    }

    /// A sentence for each source whose stored runs cannot be taken for the present.
    async fn lagging_sources(&self, project: Option<&str>, branch: &str) -> Result<Vec<String>> {
        let statuses = self.sources.statuses(project).await?;
        let doubt = |source: &SourceStatus| {
            format!("Runs may be missing: the state of the source {} is \"{}\".", source.name, source.state)
        };
        Ok(statuses.iter().filter(|source| source.casts_doubt_on(Some(branch))).map(doubt).collect())
    }

    /// Branches of different projects share names, and must not be judged as one.
    pub async fn project_with(&self, filter: &Filter, branch: &str) -> Result<Option<String>> {
        if filter.project.is_some() {
            return Ok(filter.project.clone());
        }
        let (store, mut having) = (self.database.store().await?, Vec::new());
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
            _ => Err(Error::Invalid(format!("{} each have a branch {branch}: name the project", text::list(having)))),
        }
    }

    pub async fn find_run(&self, id: Id) -> Result<Run> {
        self.database.store().await?.run(id).await?.ok_or_else(|| no_such_run(id))
    }

    /// Oldest first.
    pub async fn runs_of_pull(&self, project: Option<&str>, number: u64) -> Result<Vec<Run>> {
        Ok(self.database.store().await?.runs_of_pull(project, number).await?)
    }

    /// The newest run of each job, on the newest commit of a pull request.
    pub async fn newest_runs_of_pull(
        &self,
        project: Option<&str>,
        repository: Option<&str>,
        number: u64,
    ) -> Result<Vec<Run>> {
        let mut runs = self.runs_of_pull(project, number).await?;
        runs.retain(|run| repository.is_none_or(|name| run.is_of_repository(name)));
        if runs.iter().any(|run| run.key.project != runs[0].key.project) {
            return Err(Error::Invalid(format!("several projects have a pull request {number}: name the project")));
        }
        if runs.iter().any(|run| run.namespace != runs[0].namespace) {
            let why = format!("several repositories have a pull request {number}: name the repository");
            return Err(Error::Invalid(why));
        }
        Ok(analysis::newest_runs_of_pull(&runs, None))
    }

    /// The runs are of one project.
    pub async fn explain(&self, runs: &[Run]) -> Result<Explanation> {
        let starts = || runs.iter().map(|run| run.started);
        let (Some(first), Some(last)) = (starts().min(), starts().max()) else { return Ok(Explanation::default()) };
        // Whole days, so that the runs of one day share an analysis.
        let day_of = |time: Time| time.duration_trunc(TimeDelta::days(1)).unwrap_or(time);
        let Window { since, until } = Explanation::window(day_of(first), day_of(last));
        let filter = Filter { since: Some(since), until: Some(until), ..Filter::of(Some(&runs[0].key.project)) };
        let (snapshot, runs) =
            (self.snapshots.reaching_back(Window::DEFAULT_DAYS, &filter, Freshness::Exact).await?, runs.to_vec());
        let journal = self.database.journal().await?;
        compute(move || {
            let mut explanation = snapshot.analysis.explain(&runs);
            journal.link_tickets(&runs[0].key.project, &mut explanation, Utc::now());
            explanation
        })
        .await
    }
}

//! Keeps the configured sources current, on command or on a schedule.

use std::time::Duration;

use chrono::{TimeDelta, Utc};
use futures_util::future::join_all;
use ingest::sources::Pass;
use model::{Problem, text};
use store::{Access, sources::Health};
use tokio::sync::Semaphore;

use super::{CursorKey, Ingestion, Progress, Summary, Writer, days_ago, read, writer::Tests};
use crate::{Error, Result, sources::SourceConfig};

const SOURCES_AT_ONCE: usize = 3;
const PROBLEMS_KEPT: usize = 20;
/// Renewed while a sync runs, so that a replica that died is soon replaced.
const LEASE: Duration = Duration::from_secs(60);

impl Ingestion {
    /// Syncs the sources of these names, or with none all. Gives the errors of sources beside what was stored.
    pub async fn sync(
        &self,
        project: Option<&str>,
        names: &[String],
        full: bool,
        progress: Progress<'_>,
    ) -> Result<(Summary, Vec<String>)> {
        let (entries, mut total, mut errors) = (self.sources.of(project)?, Summary::default(), Vec::new());
        if entries.is_empty() {
            let why = "there are no sources to sync: write a config with `flakescope init`, or name one with --config";
            return Err(Error::Blocked(why.into()));
        }
        if let Some(name) = names.iter().find(|name| entries.iter().all(|entry| entry.name != **name)) {
            let known = text::list(entries.iter().map(|entry| &entry.name));
            return Err(Error::NotFound(format!("there is no source {name:?}. The config has {known}")));
        }
        for entry in entries.into_iter().filter(|entry| names.is_empty() || names.contains(&entry.name)) {
            let (summary, error) = self.sync_one(entry, full, progress).await?;
            total.add(summary);
            errors.extend(error);
        }
        Ok((total, errors))
    }

    /// Reads one source from its cursor, or in `full`, and records how that went.
    async fn sync_one(
        &self,
        entry: &SourceConfig,
        full: bool,
        progress: Progress<'_>,
    ) -> Result<(Summary, Option<String>)> {
        let (SourceConfig { name, labels, source, days, .. }, project) = (entry, &entry.labels.project);
        let (store, began) = (self.database.open(Access::Create).await?, Utc::now());
        let removals = if full { Default::default() } else { store.removals(project).await? };
        let since = days_ago(*days).max(removals.before.unwrap_or_default());
        let settings = entry.settings();
        let key = CursorKey { project: project.clone(), name: name.clone(), settings };
        let cursor = self.saved_cursor((!full).then_some(&key)).await?;
        let writer = Writer { cursor: Some(key), removals, ..self.writer(progress) };
        let read = |sender| read(&**source, sender, &self.folder, cursor);
        let (mut summary, pass) = self.write(writer, labels.clone(), since, read).await?;
        let pass = pass.unwrap_or_else(|error| Pass::of(Err(error), false));
        let failures: Vec<Problem> = pass.failures.iter().map(|(error, _)| error.to_problem()).collect();

        let normalizer = self.recorder.normalizer();
        let clean =
            |problem: &Problem| Problem::new(normalizer.redact(&problem.place), normalizer.redact(&problem.what));
        let error = failures.first().map(clean).map(|problem| format!("{}: {}", problem.place, problem.what));
        let before = store.get::<Health>(project, name).await?.unwrap_or_default();
        let mut jobs_without_tests = before.jobs_without_tests;
        jobs_without_tests.retain(|job| summary.tests.get(job) != Some(&Tests::Named));
        let room = PROBLEMS_KEPT.saturating_sub(jobs_without_tests.len());
        jobs_without_tests.extend(summary.jobs_without_tests().take(room).cloned());
        let health = Health {
            jobs_without_tests,
            last_attempt: Some(began),
            last_success: if error.is_none() { Some(began) } else { before.last_success },
            newest_run: before.newest_run.max(summary.newest),
            error: error.clone(),
            runs_added: summary.runs_added,
            problem_count: summary.problems.len(),
            problems: summary.problems.iter().take(PROBLEMS_KEPT).map(clean).collect(),
            partial_runs: summary.partial_runs,
            unread_runs: summary.unread_runs,
            rate_limit_remaining: pass.requests_left,
            branches: &before.branches | &summary.branches,
            settings: Some(settings),
        };
        store.put(project, name, &health).await?;
        summary.problems.extend(failures);
        Ok((summary, error))
    }

    /// Never ends, unless there is nothing to sync.
    pub async fn sync_on_schedule(&self) {
        let (every, turns) = (self.sources.sync_every, Semaphore::new(SOURCES_AT_ONCE));
        match self.sources.of(None) {
            Ok(_) if every.is_zero() => {}
            // Each source keeps its own time, so that a long first sync of one does not hold the others back.
            Ok(entries) => drop(
                join_all(Vec::from_iter(entries.iter().map(|entry| self.keep_current(entry, every, &turns)))).await,
            ),
            Err(error) => tracing::error!(error = error.in_full(), "no source is synced"),
        }
    }

    async fn keep_current(&self, entry: &SourceConfig, every: Duration, turns: &Semaphore) {
        loop {
            let turn = turns.acquire().await;
            if let Err(error) = self.sync_if_due(entry, every).await {
                tracing::error!(source = entry.name, error = error.in_full(), "a sync could not be stored");
            }
            drop(turn);
            tokio::time::sleep((every / 4).min(LEASE / 2)).await;
        }
    }

    /// The time of the last attempt is in the database, so replicas take turns and a restart does not sync again.
    async fn sync_if_due(&self, entry: &SourceConfig, every: Duration) -> Result<()> {
        let (database, project, source) = (&self.database, &entry.labels.project, &entry.name);
        let (lease, every) = (format!("sync/{project}/{source}"), TimeDelta::from_std(every).unwrap_or(TimeDelta::MAX));
        let is_due = || async {
            // A source that was corrected is read at once.
            let is_same = |health: &Health| health.settings.is_none_or(|settings| settings == entry.settings());
            let last = database.get(project, source).await?.filter(is_same).and_then(|health| health.last_attempt);
            Ok::<_, Error>(last.is_none_or(|last| Utc::now() - last >= every))
        };
        if !is_due().await? || !database.lease(&lease, LEASE).await? {
            return Ok(());
        }
        let holding = async {
            loop {
                tokio::time::sleep(LEASE / 3).await;
                if !database.lease(&lease, LEASE).await? {
                    break Ok(());
                }
            }
        };
        // Asked again, since another replica may have finished between the question and the lease.
        if is_due().await? {
            tokio::select! {
                lost = holding => return lost,
                synced = self.sync_one(entry, false, &|_, _| ()) => match synced? {
                    (_, Some(error)) => tracing::warn!(source, error, "a sync failed"),
                    (Summary { runs_added, problems, .. }, None) => {
                        tracing::info!(source, runs_added, problems = problems.len(), "synced");
                    }
                },
            }
        }
        database.release(&lease).await
    }
}

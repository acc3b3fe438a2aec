//! Keeps the configured sources current, on command or on a schedule.

use std::time::Duration;

use analysis::Recommendations;
use chrono::{TimeDelta, Utc};
use futures_util::future::join_all;
use ingest::sources::{Pass, RunSender};
use model::{Problem, text};
use store::{Access, sources::Health};
use tokio::{sync::Semaphore, time::Instant};

use super::{CursorKey, Ingestion, Progress, Summary, Writer, days_ago, read, writer::Tests};
use crate::{Error, Result, sources::SourceConfig};

const SOURCES_AT_ONCE: usize = 3;
const PROBLEMS_KEPT: usize = 20;
/// Renewed while a sync runs, so that a replica that died is soon replaced.
const LEASE: Duration = Duration::from_secs(60);

/// How much of a source one sync reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// What lies past its cursor.
    New,
    /// As much of that as can be read by then, where the source gives its newest runs first.
    Until(Instant),
    /// Its whole window, with the runs that were deleted or pruned.
    Full,
}

impl Ingestion {
    /// Syncs the sources of these names, or with none all. Gives the errors of sources beside what was stored.
    pub async fn sync(
        &self,
        project: Option<&str>,
        names: &[String],
        extent: Extent,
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
            let (summary, error) = self.sync_one(entry, extent, progress).await?;
            total.add(summary);
            errors.extend(error);
        }
        Ok((total, errors))
    }

    /// Reads one source and records how that went.
    async fn sync_one(
        &self,
        entry: &SourceConfig,
        extent: Extent,
        progress: Progress<'_>,
    ) -> Result<(Summary, Option<String>)> {
        let (SourceConfig { name, days, min_runs, .. }, project) = (entry, &entry.labels.project);
        let (store, began, settings) = (self.database.open(Access::Create).await?, Utc::now(), entry.settings());
        let before = store.get::<Health>(project, name).await?.unwrap_or_default();
        let key = CursorKey { project: project.clone(), name: name.clone(), settings };
        let (mut summary, mut pass) = self.read_days(entry, *days, Some(key), extent, progress).await?;

        let is_whole =
            |summary: &Summary, pass: &Pass| pass.failures.is_empty() && summary.groups_left.unwrap_or(0) == 0;
        let mut has_reached_back =
            before.has_reached_back && before.settings == Some(settings) && extent != Extent::Full;
        if !has_reached_back && *min_runs > 0 && *days < Recommendations::DAYS && is_whole(&summary, &pass) {
            let per_job = (summary.runs_added + summary.runs_known) / summary.jobs.len().max(1);
            if per_job < *min_runs {
                let mut older;
                (older, pass) = self.read_days(entry, Recommendations::DAYS, None, extent, progress).await?;
                summary.notes.push(reached_back(entry, per_job, older.runs_added));
                older.runs_known = older.runs_known.saturating_sub(summary.runs_added + summary.runs_known);
                older.unread_runs = 0;
                summary.add(older);
            }
            has_reached_back = is_whole(&summary, &pass);
        }
        let failures: Vec<Problem> = pass.failures.iter().map(|(error, _)| error.to_problem()).collect();

        let normalizer = self.recorder.normalizer();
        let clean =
            |problem: &Problem| Problem::new(normalizer.redact(&problem.place), normalizer.redact(&problem.what));
        let error = failures.first().map(clean).map(|problem| format!("{}: {}", problem.place, problem.what));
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
            has_reached_back,
        };
        store.put(project, name, &health).await?;
        summary.problems.extend(failures);
        Ok((summary, error))
    }

    async fn read_days(
        &self,
        entry: &SourceConfig,
        days: u32,
        key: Option<CursorKey>,
        extent: Extent,
        progress: Progress<'_>,
    ) -> Result<(Summary, Pass)> {
        let (removals, cursor) = match extent {
            Extent::Full => Default::default(),
            _ => (
                self.database.store().await?.removals(&entry.labels.project).await?,
                self.saved_cursor(key.as_ref()).await?,
            ),
        };
        let since = days_ago(days).max(removals.before.unwrap_or_default());
        let deadline = if let Extent::Until(deadline) = extent { Some(deadline) } else { None };
        let writer = Writer { cursor: key, removals, ..self.writer(progress) };
        let read = |sender: RunSender| read(&*entry.source, sender.until(deadline), &self.folder, cursor);
        let (summary, pass) = self.write(writer, entry.labels.clone(), since, read).await?;
        Ok((summary, pass.unwrap_or_else(|error| Pass::of(Err(error), false))))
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
                synced = self.sync_one(entry, Extent::New, &|_, _| ()) => match synced? {
                    (_, Some(error)) => tracing::warn!(source, error, "a sync failed"),
                    (Summary { runs_added, problems, notes, .. }, None) => {
                        notes.iter().for_each(|note| tracing::info!("{note}"));
                        tracing::info!(source, runs_added, problems = problems.len(), "synced");
                    }
                },
            }
        }
        database.release(&lease).await
    }
}

fn reached_back(SourceConfig { name, days, .. }: &SourceConfig, per_job: usize, added: usize) -> String {
    let (few, most) = (text::count(per_job, "run"), Recommendations::DAYS);
    let found = match added {
        0 => "but found no more".into(),
        _ => format!("and found {added} more. Advice uses them all; reports show them with --days {most}"),
    };
    format!("{name} has only {few} for each job in the last {days} days. flakescope read {most} days instead, {found}.")
}

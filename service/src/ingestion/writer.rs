//! The one writer behind every source: it answers which runs are known, and stores the new ones in batches.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use ingest::sources::Message;
use model::{Failure, Id, Origin, Problem, Reports, RunRecord, Time};
use serde::{Deserialize, Serialize};
use store::{Access, Reading, admin::Removals, sources::SavedCursor};
use tokio::{
    sync::mpsc::Receiver,
    time::{Instant, timeout_at},
};

use super::recorder::Recorder;
use crate::{Database, Result};

/// A batch is one transaction. It is written when it is this large, or this old.
const BATCH_RUNS: usize = 256;
const BATCH_RESULTS: usize = 200_000;
const BATCH_AGE: Duration = Duration::from_millis(250);

/// What an ingest did.
#[derive(Debug, Default, Serialize, Deserialize, utoipa::ToSchema)]
#[schema(as = IngestSummary)]
pub struct Summary {
    /// Runs that are new, or that gained a part.
    pub runs_added: usize,
    pub runs_known: usize,
    pub results_added: usize,
    pub problems: Vec<Problem>,
    /// When the newest of the runs that were read started.
    #[serde(skip)]
    pub(crate) newest: Option<Time>,
    /// Runs that were stored without all their reports.
    #[serde(skip)]
    pub(crate) partial_runs: usize,
    /// The newest runs of their jobs, that were listed and could not be read.
    #[serde(skip)]
    pub(crate) unread_runs: usize,
    #[serde(skip)]
    pub(crate) branches: BTreeSet<String>,
    /// By job, the most that any of its runs showed.
    #[serde(skip)]
    pub(crate) tests: BTreeMap<String, Tests>,
    #[serde(skip)]
    pub(crate) jobs: BTreeSet<String>,
    /// Workflow runs that were listed, and left to the next reading. None for a source that has no such thing.
    #[serde(skip)]
    pub groups_left: Option<usize>,
    /// What the user should know, though nothing was lost.
    #[serde(skip)]
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Tests {
    /// It failed for no reason that a rule knows, in a step that may or may not run tests.
    Possible,
    Unnamed,
    Named,
}

impl Tests {
    fn of(RunRecord { run, failures, .. }: &RunRecord) -> Option<Self> {
        match () {
            () if run.reports != Reports::None => Some(Self::Named),
            () if failures.iter().any(Failure::hides_tests) => Some(Self::Unnamed),
            () => failures.iter().any(|failure| failure.category().is_symptom()).then_some(Self::Possible),
        }
    }
}

impl Summary {
    pub(super) fn add(&mut self, other: Self) {
        self.runs_added += other.runs_added;
        self.runs_known += other.runs_known;
        self.results_added += other.results_added;
        self.problems.extend(other.problems);
        self.newest = self.newest.max(other.newest);
        self.partial_runs += other.partial_runs;
        self.unread_runs += other.unread_runs;
        self.branches.extend(other.branches);
        self.tests.extend(other.tests);
        self.groups_left = [self.groups_left, other.groups_left].into_iter().flatten().reduce(|a, b| a + b);
        self.notes.extend(other.notes);
    }

    /// The jobs whose failed tests could not be named. Where no job of a first reading names any, all may have tests.
    pub fn jobs_without_tests(&self) -> impl Iterator<Item = &String> {
        let has_none = self.runs_known == 0 && self.tests.values().all(|tests| *tests != Tests::Named);
        self.tests.iter().filter(move |(_, tests)| has_none || **tests == Tests::Unnamed).map(|(job, _)| job)
    }

    pub fn has_runs(&self) -> bool {
        self.runs_added + self.runs_known > 0
    }
}

/// Is told how many more runs there are to read, and how many more have been read.
pub type Progress<'a> = &'a (dyn Fn(u64, u64) + Sync);

/// Where a source's cursor is kept, and the settings that it is true for.
pub(super) struct CursorKey {
    pub(super) project: String,
    pub(super) name: String,
    pub(super) settings: Id,
}

pub(super) struct Writer<'a> {
    pub(super) database: &'a Database,
    pub(super) recorder: &'a Recorder,
    pub(super) progress: Progress<'a>,
    pub(super) cursor: Option<CursorKey>,
    /// The runs to leave out.
    pub(super) removals: Removals,
    pub(super) batch: Vec<RunRecord>,
    pub(super) summary: Summary,
}

impl Writer<'_> {
    pub(super) async fn run(mut self, mut messages: Receiver<Message>) -> Result<Summary> {
        while let Some(message) = messages.recv().await {
            self.take(message).await?;
            let deadline = Instant::now() + BATCH_AGE;
            while !self.batch.is_empty() && self.batch.len() < BATCH_RUNS && self.batch_results() < BATCH_RESULTS {
                let Ok(Some(message)) = timeout_at(deadline, messages.recv()).await else { break };
                self.take(message).await?;
            }
            self.flush().await?;
        }
        Ok(self.summary)
    }

    fn batch_results(&self) -> usize {
        self.batch.iter().map(|record| record.results.len()).sum()
    }

    /// Where a source counts groups, those are the progress: their total is known from the start.
    fn count_runs(&self, found: usize, read: usize) {
        if self.summary.groups_left.is_none() {
            (self.progress)(found as u64, read as u64);
        }
    }

    async fn take(&mut self, message: Message) -> Result<()> {
        match message {
            Message::Run(record) if self.removals.covers(&record.run) => self.count_runs(0, 1),
            Message::Run(record) => {
                self.count_runs(0, 1);
                self.summary.jobs.insert(record.run.key.job.clone());
                self.summary.problems.extend(record.run.problems.iter().cloned());
                self.summary.newest = self.summary.newest.max(Some(record.run.started));
                self.summary.branches.extend(record.run.branch.clone());
                self.summary.partial_runs += usize::from(record.run.reports == Reports::Partial);
                if let Some(tests) = Tests::of(&record) {
                    let most = self.summary.tests.entry(record.run.key.job.clone()).or_insert(tests);
                    *most = tests.max(*most);
                }
                self.batch.push(*record);
            }
            Message::Problem(problem) => self.summary.problems.push(problem),
            Message::Note(note) => self.summary.notes.push(note),
            Message::Known(count) => self.summary.runs_known += count,
            Message::Unread(count) => self.summary.unread_runs += count,
            Message::Groups { listed, read } => {
                self.summary.groups_left = Some((self.summary.groups_left.unwrap_or(0) + listed).saturating_sub(read));
                (self.progress)(listed as u64, read as u64);
            }
            Message::Sift { runs, origin, known } => {
                let answer = self.known(&runs, origin).await?;
                let stored: Vec<Id> = runs.iter().zip(&answer).filter_map(|(id, known)| known.then_some(*id)).collect();
                self.note_newest(&stored).await?;
                let count = stored.len();
                self.summary.runs_known += count;
                self.count_runs(runs.len() - count, 0);
                let _ = known.send(answer);
            }
            Message::Cursor(cursor) => {
                if self.cursor.is_some() {
                    self.flush().await?;
                }
                if let Some(CursorKey { project, name, settings }) = &self.cursor {
                    let saved = SavedCursor { settings: *settings, cursor };
                    self.database.open(Access::Create).await?.put(project, name, &saved).await?;
                }
            }
        }
        Ok(())
    }

    async fn known(&self, runs: &[Id], origin: Origin) -> Result<Vec<bool>> {
        let stored = match self.database.store_if_any().await? {
            Some(store) => store.readings(runs).await?,
            None => Default::default(),
        };
        let best = if origin == Origin::TestGrid { Reading::Grid } else { Reading::Final };
        let is_stored = |id| stored.get(id).is_some_and(|reading| *reading >= best);
        Ok(runs.iter().map(|id| is_stored(id) || self.removals.names(*id)).collect())
    }

    /// A source's lag counts its known runs too. Sources list runs in order of time, so an end has the newest.
    async fn note_newest(&mut self, known: &[Id]) -> Result<()> {
        let (Some(first), Some(last), Some(_)) = (known.first(), known.last(), &self.cursor) else {
            return Ok(());
        };
        for id in [*first, *last] {
            let run = self.database.store().await?.run(id).await?;
            self.summary.newest = self.summary.newest.max(run.as_ref().map(|run| run.started));
            self.summary.jobs.extend(run.as_ref().map(|run| run.key.job.clone()));
            self.summary.branches.extend(run.and_then(|run| run.branch));
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        if self.batch.is_empty() {
            return Ok(());
        }
        let inserted = self.recorder.record(std::mem::take(&mut self.batch)).await?;
        self.summary.runs_added += inserted.runs_added;
        self.summary.runs_known += inserted.runs_known;
        self.summary.results_added += inserted.results_added;
        self.summary.problems.extend(inserted.refused);
        Ok(())
    }
}

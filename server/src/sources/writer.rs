//! The one writer behind every source: it answers which runs are known, and stores the new ones in batches.

use std::time::Duration;

use anyhow::Result;
use chrono::Utc;
use indicatif::{ProgressBar, ProgressStyle};
use ingest::sources::{Cursor, Feed, Labels, Message};
use model::{Id, Origin, Problem, RunRecord, Time, text};
use serde::{Deserialize, Serialize};
use store::{Reading, admin::Removals, sources::SavedCursor};
use tokio::{
    sync::mpsc::Receiver,
    time::{Instant, timeout_at},
};

use crate::{
    app::App,
    output::{self, Format},
};

/// A batch is one transaction. It is written when it is this large, or this old.
const BATCH_RUNS: usize = 256;
const BATCH_RESULTS: usize = 200_000;
const BATCH_AGE: Duration = Duration::from_millis(250);
const PROBLEMS_SHOWN: usize = 20;

/// What an ingest did.
#[derive(Debug, Default, Serialize, Deserialize, utoipa::ToSchema)]
#[schema(as = IngestSummary)]
pub(crate) struct Summary {
    /// Runs that are new, or that gained a part.
    pub(crate) runs_added: usize,
    pub(crate) runs_known: usize,
    pub(crate) results_added: usize,
    pub(crate) problems: Vec<Problem>,
    /// When the newest of the runs that were read started.
    #[serde(skip)]
    pub(crate) newest: Option<Time>,
    /// Runs that were stored without all their reports.
    #[serde(skip)]
    pub(crate) partial_runs: usize,
    /// The newest runs of their jobs, that were listed and could not be read.
    #[serde(skip)]
    pub(crate) unread_runs: usize,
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
    }

    pub(super) fn has_runs(&self) -> bool {
        self.runs_added + self.runs_known > 0
    }

    pub(super) fn print(&self, format: Format) -> Result<()> {
        if format == Format::Json {
            return output::print_json(self);
        }
        for Problem { place, what } in self.problems.iter().take(PROBLEMS_SHOWN) {
            eprintln!("warning: {}", text::one_line(&format!("{place}: {what}")));
        }
        if self.problems.len() > PROBLEMS_SHOWN {
            eprintln!("warning: and {} more, which --format json lists", self.problems.len() - PROBLEMS_SHOWN);
        }
        let (runs, results) = (text::count(self.runs_added, "run"), text::count(self.results_added, "result"));
        let known = (self.runs_known > 0).then(|| format!(", {} already known", self.runs_known));
        let problems =
            (!self.problems.is_empty()).then(|| format!(", {}", text::count(self.problems.len(), "problem")));
        output::print(&format!(
            "Added {runs} with {results}{}{}.\n",
            known.unwrap_or_default(),
            problems.unwrap_or_default()
        ))
    }
}

/// One pass of a source into the database.
pub(crate) struct Intake<'a> {
    pub(crate) app: &'a App,
    pub(crate) labels: Labels,
    /// How far back remote sources reach.
    pub(crate) since: Time,
    /// Show a bar, where stderr is a terminal.
    pub(crate) progress: bool,
    /// Where the source's cursor is kept, if it is.
    pub(crate) bookmark: Option<Bookmark>,
    /// The runs to leave out.
    pub(crate) removals: Removals,
}

/// A cursor's name in its project, and the settings that it is true for.
#[derive(Clone)]
pub(crate) struct Bookmark {
    pub(crate) name: String,
    pub(crate) settings: Id,
}

impl<'a> Intake<'a> {
    pub(crate) fn new(app: &'a App, labels: Labels) -> Self {
        Self { app, labels, since: Time::UNIX_EPOCH, progress: false, bookmark: None, removals: Removals::default() }
    }

    /// Where the last pass under the same settings stopped.
    pub(crate) async fn cursor(&self) -> Result<Cursor> {
        let (Some(bookmark), Some(store)) = (&self.bookmark, self.app.store_if_any().await?) else {
            return Ok(Cursor::default());
        };
        // A cursor that a later version wrote in another form is only a saving that is lost.
        let saved = store.get::<SavedCursor<Cursor>>(&self.labels.project, &bookmark.name).await.ok().flatten();
        Ok(saved.filter(|saved| saved.settings == bookmark.settings).map(|saved| saved.cursor).unwrap_or_default())
    }

    /// Runs `source`, and stores what it sends. An error is the database's; the source's own is in its output.
    pub(crate) async fn run<F: Future>(self, source: impl FnOnce(Feed) -> F) -> Result<(Summary, F::Output)> {
        let (feed, messages) = Feed::new(self.app.normalizer(), self.labels.clone(), self.since, Utc::now());
        let bar = if self.progress { progress_bar() } else { ProgressBar::hidden() };
        let writer =
            Writer { intake: &self, bar: &bar, batch: Vec::new(), batch_results: 0, summary: Summary::default() };
        let (summary, output) = tokio::join!(writer.run(messages), source(feed));
        bar.finish_and_clear();
        Ok((summary?, output))
    }
}

fn progress_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {human_pos} of {human_len} runs {wide_bar} {elapsed}");
    let bar = ProgressBar::new(0).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(200));
    }
    bar
}

struct Writer<'a> {
    intake: &'a Intake<'a>,
    bar: &'a ProgressBar,
    batch: Vec<RunRecord>,
    batch_results: usize,
    summary: Summary,
}

impl Writer<'_> {
    async fn run(mut self, mut messages: Receiver<Message>) -> Result<Summary> {
        while let Some(message) = messages.recv().await {
            self.take(message).await?;
            let deadline = Instant::now() + BATCH_AGE;
            while !self.batch.is_empty() && self.batch.len() < BATCH_RUNS && self.batch_results < BATCH_RESULTS {
                let Ok(Some(message)) = timeout_at(deadline, messages.recv()).await else { break };
                self.take(message).await?;
            }
            self.flush().await?;
        }
        Ok(self.summary)
    }

    async fn take(&mut self, message: Message) -> Result<()> {
        match message {
            Message::Run(record) if self.intake.removals.covers(&record.run) => self.bar.inc(1),
            Message::Run(record) => {
                self.bar.inc(1);
                self.summary.problems.extend(record.run.problems.iter().cloned());
                self.summary.newest = self.summary.newest.max(Some(record.run.started));
                self.summary.partial_runs += usize::from(record.run.reports == model::Reports::Partial);
                self.batch_results += record.results.len();
                self.batch.push(*record);
            }
            Message::Problem(problem) => self.summary.problems.push(problem),
            Message::Known(count) => self.summary.runs_known += count,
            Message::Unread(count) => self.summary.unread_runs += count,
            Message::Sift { runs, origin, known } => {
                let answer = self.known(&runs, origin).await?;
                let stored: Vec<Id> = runs.iter().zip(&answer).filter_map(|(id, known)| known.then_some(*id)).collect();
                self.note_newest(&stored).await?;
                let count = stored.len();
                self.summary.runs_known += count;
                self.bar.inc_length((runs.len() - count) as u64);
                let _ = known.send(answer);
            }
            Message::Cursor(cursor) => {
                if let Intake { app, labels, bookmark: Some(Bookmark { name, settings }), .. } = self.intake {
                    self.flush().await?;
                    let saved = SavedCursor { settings: *settings, cursor };
                    app.store_or_create().await?.put(&labels.project, name, &saved).await?;
                }
            }
        }
        Ok(())
    }

    async fn known(&self, runs: &[Id], origin: Origin) -> Result<Vec<bool>> {
        let stored = match self.intake.app.store_if_any().await? {
            Some(store) => store.readings(runs).await?,
            None => Default::default(),
        };
        let best = if origin == Origin::TestGrid { Reading::Grid } else { Reading::Final };
        let is_stored = |id| stored.get(id).is_some_and(|reading| *reading >= best);
        Ok(runs.iter().map(|id| is_stored(id) || self.intake.removals.names(*id)).collect())
    }

    /// A source's lag counts its known runs too. Sources list runs in order of time, so an end has the newest.
    async fn note_newest(&mut self, known: &[Id]) -> Result<()> {
        let (Some(first), Some(last), Some(_)) = (known.first(), known.last(), &self.intake.bookmark) else {
            return Ok(());
        };
        for id in [*first, *last] {
            let run = self.intake.app.store().await?.run(id).await?;
            self.summary.newest = self.summary.newest.max(run.map(|run| run.started));
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        if self.batch.is_empty() {
            return Ok(());
        }
        self.batch_results = 0;
        let inserted = self.intake.app.record(std::mem::take(&mut self.batch)).await?;
        self.summary.runs_added += inserted.runs_added;
        self.summary.runs_known += inserted.runs_known;
        self.summary.results_added += inserted.results_added;
        self.summary.problems.extend(inserted.refused);
        Ok(())
    }
}

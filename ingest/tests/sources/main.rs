//! Each source through its real HTTP client, against a fake on loopback.
#![allow(clippy::unwrap_used, reason = "a test should stop at its first surprise")]

mod endings;
mod files;
mod github;
mod jobs;
mod locations;
mod prow;
mod repeats;
mod testgrid;

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use chrono::{TimeDelta, Utc};
use flakescope_ingest::{
    normalize::Normalizer,
    sources::{Cursor, Error, Labels, Message, RunSender},
};
use model::{Problem, RunRecord, Time};
use remote::{Http, Policy};

static NORMALIZER: LazyLock<Arc<Normalizer>> = LazyLock::new(Arc::default);

fn http() -> Http {
    Http::new(Policy { retries: 2, first_delay: Duration::from_millis(1), ..Policy::default() }).unwrap()
}

fn hours_ago(hours: i64) -> Time {
    Utc::now() - TimeDelta::hours(hours)
}

/// Stands where the database does. A run that is provisional is read again.
#[derive(Default)]
struct Kept {
    records: Vec<RunRecord>,
    cursor: Cursor,
    /// Of the last pass.
    problems: Vec<Problem>,
    read: usize,
    unread: usize,
    /// How far the clock is ahead.
    later: TimeDelta,
}

impl Kept {
    async fn pass<T, F: Future<Output = Result<T, Error>>>(
        &mut self,
        source: impl FnOnce(RunSender, Cursor) -> F,
    ) -> Result<T, Error> {
        let (sender, mut messages) =
            RunSender::new(NORMALIZER.clone(), Labels::default(), hours_ago(30 * 24), Utc::now() + self.later);
        let source = source(sender, self.cursor.clone());
        (self.problems, self.read, self.unread) = (Vec::new(), 0, 0);
        let keep = async {
            while let Some(message) = messages.recv().await {
                self.take(message);
            }
        };
        tokio::join!(source, keep).0
    }

    fn take(&mut self, message: Message) {
        match message {
            Message::Sift { runs, known, .. } => {
                let is_final = |id| self.records.iter().any(|record| record.run.id() == id && !record.run.provisional);
                let _ = known.send(runs.into_iter().map(is_final).collect());
            }
            Message::Run(record) => {
                self.read += 1;
                self.problems.extend(record.run.problems.clone());
                self.records.retain(|old| old.run.key != record.run.key);
                self.records.push(*record);
                self.records
                    .sort_by_key(|RunRecord { run, .. }| (run.key.job.clone(), run.key.build.clone(), run.key.attempt));
            }
            Message::Problem(problem) => self.problems.push(problem),
            Message::Note(_) | Message::Known(_) | Message::Groups { .. } => {}
            Message::Unread(count) => self.unread += count,
            Message::Cursor(cursor) => {
                self.cursor = serde_json::from_str(&serde_json::to_string(&cursor).unwrap()).unwrap()
            }
        }
    }

    /// `OUTCOME REPORTS RESULTS` for each run, in the order of their keys.
    fn outcomes(&self) -> Vec<String> {
        self.records
            .iter()
            .map(|record| format!("{} {} {}", record.run.outcome, record.run.reports, record.results.len()))
            .collect()
    }

    #[track_caller]
    fn assert_problem(&self, part: &str) {
        let has_it = self.problems.iter().any(|problem| format!("{}: {}", problem.place, problem.what).contains(part));
        assert!(has_it, "no problem with {part:?} in {:#?}", self.problems);
    }
}

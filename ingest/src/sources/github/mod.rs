//! GitHub Actions. A run is one attempt of one job of a workflow run.

mod artifacts;
mod job;
mod listing;
mod matrix;
mod wire;
mod workflow_run;

use std::collections::BTreeMap;

use futures_util::{StreamExt, stream};
pub use glob::Pattern as Glob;
use remote::{Fault, github::GitHub};
use serde::{Deserialize, Serialize};

use self::{listing::Slice, wire::WorkflowRun, workflow_run::Reader};
use super::{Cursor, Error, Feed, Message};

const RUNS_AT_ONCE: usize = 4;
/// The cursor is saved after this many workflow runs, so that a first sync that is cut short need not start over.
const RUNS_PER_SAVE: usize = 50;

/// What to read of a repository.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// File names, such as `e2e.yaml`, or names. Empty for all.
    pub workflows: Vec<String>,
    /// Globs over job names. Empty for all.
    pub jobs: Vec<Glob>,
    /// Globs over artifact names. Empty for all that are of a size to hold reports.
    pub artifacts: Vec<Glob>,
    /// The names of the matrix values, in the order that job names show them. Empty to take them from the workflow.
    pub matrix: Vec<String>,
    /// The events whose runs speak for a branch. Empty for `push` and `schedule`.
    pub branch_events: Vec<String>,
}

/// A re-run keeps its old creation time, so no moment in time can be a cursor. This one remembers what is done.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct RepositoryCursor {
    /// For each workflow run that is stored whole: its last attempt, and how many runs its jobs gave.
    done: BTreeMap<u64, (u32, usize)>,
    /// The stretches of time whose workflow runs are all done.
    slices: BTreeMap<String, Slice>,
}

pub async fn ingest(feed: &Feed, github: &GitHub, options: &Options, cursor: &mut Cursor) -> Result<(), Error> {
    let reader = Reader::new(feed, github, options);
    let listed = listing::list(feed, github, options, &cursor.github.slices).await?;
    let is_done = |done: &BTreeMap<u64, (u32, usize)>, run: &WorkflowRun| {
        run.is_complete() && done.get(&run.id).is_some_and(|(attempt, _)| *attempt >= run.run_attempt)
    };
    let in_window: foldhash::HashSet<u64> =
        listed.slices.values().flat_map(|slice| slice.runs.iter().copied()).collect();
    cursor.github.done.retain(|id, _| in_window.contains(id));
    let pending: Vec<&WorkflowRun> = listed.runs.values().filter(|run| !is_done(&cursor.github.done, run)).collect();
    for run in &pending {
        cursor.github.done.remove(&run.id);
    }
    feed.send(Message::Known(cursor.github.done.values().map(|(_, runs)| runs).sum())).await?;

    let read: Result<(), Error> = async {
        let reads: Vec<_> = pending.iter().map(|run| reader.read_or_report(run)).collect();
        let mut reads = stream::iter(reads).buffer_unordered(RUNS_AT_ONCE);
        let mut count = 0;
        while let Some(read) = reads.next().await {
            cursor.github.done.extend(read?);
            count += 1;
            if count % RUNS_PER_SAVE == 0 {
                feed.send(Message::Cursor(cursor.clone())).await?;
            }
        }
        Ok(())
    }
    .await;
    let RepositoryCursor { done, slices } = &mut cursor.github;
    *slices = listed.slices;
    slices.retain(|_, slice| slice.runs.iter().all(|id| done.contains_key(id)));
    feed.send(Message::Cursor(cursor.clone())).await?;
    read
}

/// Reads one workflow run, as a webhook asks. False where part of it must be read again later.
pub async fn ingest_run(feed: &Feed, github: &GitHub, options: &Options, id: u64) -> Result<bool, Error> {
    let run: WorkflowRun = github.get(&format!("actions/runs/{id}"), &[]).await?;
    if !options.workflows.is_empty() && !options.workflows.iter().any(|wanted| run.is_of(wanted)) {
        return Ok(true);
    }
    Ok(Reader::new(feed, github, options).read(&run).await?.is_some())
}

/// Whether an error is the whole source's, so that reading on would only repeat it.
fn stops_everything(error: &remote::Error) -> bool {
    matches!(
        error.fault,
        Fault::RateLimited { .. } | Fault::Setting(_) | Fault::Disk(_) | Fault::Status { code: 401, .. }
    )
}

fn matches_any(patterns: &[Glob], name: &str) -> bool {
    patterns.iter().any(|pattern| pattern.matches(name))
}

//! GitHub Actions. A run is one attempt of one job of a workflow run, with all of its shards.

mod artifacts;
mod checkup;
mod definition;
mod ending;
mod followers;
mod green_logs;
mod job;
mod listing;
mod log;
mod matrix;
mod purpose;
mod reader;
mod source;
mod subject;
mod units;
mod wire;
mod workflow_run;

use std::collections::BTreeMap;

use futures_util::{StreamExt, stream};
pub use glob::Pattern as Glob;
use model::Time;
use remote::{Fault, github::GitHub};
use serde::{Deserialize, Serialize};

pub use self::{
    checkup::Checkup,
    purpose::{Purpose, purposes},
    source::Workflows,
};
use self::{listing::Slice, reader::Reader, wire::WorkflowRun};
use super::{Cursor, Error, Message, RunSender, problem_of};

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
struct RepositoryCursor {
    /// For each workflow run that is stored whole: its last attempt, and how many runs its jobs gave.
    done: BTreeMap<u64, (u32, usize)>,
    /// The stretches of time whose workflow runs are all done.
    slices: BTreeMap<String, Slice>,
    /// The start of the window that those were listed for.
    since: Option<Time>,
}

pub async fn ingest(sender: &RunSender, github: &GitHub, options: &Options, cursor: &mut Cursor) -> Result<(), Error> {
    let (reader, mut own) = (Reader::new(sender, github, options), cursor.get::<RepositoryCursor>("github"));
    if own.since.replace(sender.since).is_some_and(|before| sender.since < before) {
        own.slices.clear();
    }
    let listed = listing::list(sender, github, options, &own.slices).await?;
    let is_done = |done: &BTreeMap<u64, (u32, usize)>, run: &WorkflowRun| {
        run.is_complete() && done.get(&run.id).is_some_and(|(attempt, _)| *attempt >= run.run_attempt)
    };
    let in_window: foldhash::HashSet<u64> =
        listed.slices.values().flat_map(|slice| slice.runs.iter().copied()).collect();
    own.done.retain(|id, _| in_window.contains(id));
    let mut pending: Vec<_> = listed.runs.values().filter(|run| !is_done(&own.done, run)).collect();
    // Newest first: where the rate limit ends the reading, the runs that a verdict depends on are there.
    pending.sort_by_key(|run| std::cmp::Reverse(run.run_started_at.unwrap_or(run.created_at)));
    // But a passing run of each workflow before all, so that its failures have a baseline.
    let mut sampled = foldhash::HashSet::default();
    let is_sample =
        |run: &&WorkflowRun| run.conclusion.as_deref() == Some("success") && sampled.insert(run.file().to_owned());
    let (samples, rest): (Vec<_>, Vec<_>) = pending.into_iter().partition(is_sample);
    let pending = [samples, rest].concat();
    reader.green_logs.set_runs_left(pending.len());
    for run in &pending {
        own.done.remove(&run.id);
    }
    sender.send(Message::Known(own.done.values().map(|(_, runs)| runs).sum())).await?;
    sender.send(Message::Groups { listed: pending.len(), read: 0 }).await?;

    let reading = async {
        let reads: Vec<_> = pending.iter().map(|run| read_or_report(&reader, run)).collect();
        let mut reads = stream::iter(reads).buffer_unordered(RUNS_AT_ONCE);
        let mut count = 0;
        while let Some(read) = reads.next().await {
            own.done.extend(read?);
            count += 1;
            sender.send(Message::Groups { listed: 0, read: 1 }).await?;
            reader.green_logs.set_runs_left(pending.len() - count);
            if count % RUNS_PER_SAVE == 0 {
                sender.send(cursor.advance("github", &own)).await?;
            }
        }
        Ok(())
    };
    let read: Result<(), Error> = match sender.deadline {
        Some(deadline) => tokio::time::timeout_at(deadline, reading).await.unwrap_or(Ok(())),
        None => reading.await,
    };
    let RepositoryCursor { done, slices, .. } = &mut own;
    *slices = listed.slices;
    slices.retain(|_, slice| slice.runs.iter().all(|id| done.contains_key(id)));
    let unread = count_newest_unread(listed.runs.values(), done);
    sender.send(cursor.advance("github", &own)).await?;
    sender.send(Message::Unread(unread)).await?;
    read
}

/// Gives the workflow run's entry for the cursor, if it is done. A fault of its own is a problem, not an error.
async fn read_or_report(reader: &Reader<'_>, run: &WorkflowRun) -> Result<Option<(u64, (u32, usize))>, Error> {
    match reader.read(run).await {
        Err(Error::Remote(error)) if !stops_everything(&error) => {
            reader.sender.send(Message::Problem(problem_of(&error))).await.map(|()| None)
        }
        read => Ok(read?.map(|count| (run.id, (run.run_attempt, count)))),
    }
}

/// How many finished workflow runs are newer than the last of their workflow that could be read. `runs` are oldest first.
fn count_newest_unread<'a>(runs: impl Iterator<Item = &'a WorkflowRun>, done: &BTreeMap<u64, (u32, usize)>) -> usize {
    let mut by_workflow = BTreeMap::new();
    for run in runs.filter(|run| run.is_complete()) {
        let count = by_workflow.entry(run.file()).or_insert(0);
        *count = if done.contains_key(&run.id) { 0 } else { *count + 1 };
    }
    by_workflow.values().sum()
}

/// Reads one workflow run, as a webhook asks. False where part of it must be read again later.
pub async fn ingest_run(sender: &RunSender, github: &GitHub, options: &Options, id: u64) -> Result<bool, Error> {
    let run: WorkflowRun = github.get(&format!("actions/runs/{id}"), &[]).await?;
    if !options.workflows.is_empty() && !options.workflows.iter().any(|wanted| run.is_of(wanted)) {
        return Ok(true);
    }
    Ok(Reader::new(sender, github, options).read(&run).await?.is_some())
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

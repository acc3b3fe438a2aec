//! Executions on a CI service, where the cloud's credentials are: start one, follow that very run, and read it.

mod actions;
mod gangway;

use std::time::Duration;

use ingest::sources::{Labels, Message, RunSender};
use model::{Run, RunRecord, Time, Trigger};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

pub(crate) use self::{actions::dispatch_workflow, gangway::start_prow_job};
use crate::{Ending, Error, Execution, Runner};

/// Asks until there is an answer. A passing fault is no answer yet, since the run goes on regardless.
async fn poll<T, F: Future<Output = Result<Option<T>, remote::Error>>>(
    every: Duration,
    ask: impl Fn() -> F,
) -> Result<T, Error> {
    loop {
        match ask().await {
            Ok(Some(answer)) => return Ok(answer),
            Err(error) if !error.is_transient() => return Err(error.into()),
            Ok(None) | Err(_) => sleep(every).await,
        }
    }
}

/// The result of `work`, or how the execution ended before that.
async fn within<T>(
    execution: &Execution,
    stop: &CancellationToken,
    work: impl Future<Output = T>,
) -> Result<T, Ending> {
    let timed = stop.run_until_cancelled(tokio::time::timeout(execution.suite.timeout, work)).await;
    timed.ok_or(Ending::Interrupted)?.map_err(|_| Ending::TimedOut)
}

/// Runs a source of the ingester, and marks what it reads as this execution's experiment.
async fn read<T, F: Future<Output = Result<T, ingest::sources::Error>>>(
    runner: &Runner,
    execution: &Execution,
    source: impl FnOnce(RunSender) -> F,
) -> Result<Vec<RunRecord>, Error> {
    let mut labelled = Run::default();
    execution.label(&mut labelled);
    let Run { region, dimensions, .. } = labelled;
    let labels = Labels { project: runner.project.clone(), branch: None, region, dimensions };
    let (sender, mut messages) =
        RunSender::new(runner.normalizer.clone(), labels, Time::UNIX_EPOCH, chrono::Utc::now());
    let collect = async {
        let mut records = Vec::new();
        while let Some(message) = messages.recv().await {
            match message {
                Message::Sift { runs, known, .. } => drop(known.send(vec![false; runs.len()])),
                Message::Run(record) => {
                    records.push(RunRecord { run: Run { trigger: Trigger::Experiment, ..record.run }, ..*record })
                }
                Message::Problem(problem) => runner.say(execution, &format!("{}: {}", problem.place, problem.what)),
                Message::Note(_)
                | Message::Known(_)
                | Message::Groups { .. }
                | Message::Unread(_)
                | Message::Cursor(_) => {}
            }
        }
        records
    };
    let (records, ended) = tokio::join!(collect, source(sender));
    ended?;
    Ok(records)
}

//! `flakescope worker`.

use std::{convert::Infallible, num::NonZeroUsize, sync::Arc, time::Duration};

use anyhow::Result;
use chrono::Utc;
use model::{VerificationState, text};
use runner::{Checkout, Conclusion};
use store::Task;
use tokio_util::sync::CancellationToken;

use super::{
    PULL_REQUEST, comments, plan,
    queue::{Order, Work},
    run::{self, ExecutionRow},
    session::{Session, stop_on_signals},
    verification::{Progress, WAITING},
};
use crate::{
    app::App,
    ask::{Refusal, compute},
    cli::Exit,
};

pub(super) const EXAMPLES: &str = "\
Examples:
  flakescope worker --db postgres://flakescope@db/flakescope --parallel 3
  flakescope worker --drain";

const IDLE: Duration = Duration::from_secs(2);
/// An order that has outlived so many workers is not given to another.
const MAX_ATTEMPTS: i64 = 5;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Exit when the queue is empty, and do not wait for more
    #[arg(long)]
    drain: bool,
    /// How many executions of one request may run at once
    #[arg(long, value_name = "N", default_value = "1")]
    parallel: NonZeroUsize,
    /// How long after this worker's death another takes over its request
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = humantime::parse_duration)]
    lease: Duration,
}

pub(super) async fn command(app: &Arc<App>, args: &Args) -> Result<Exit> {
    let stop = stop_on_signals()?;
    Session::new(app, app.target_project(), None, stop.clone())?.prepare().await?;
    while !stop.is_cancelled() {
        match work_once(app, args, &stop).await {
            Ok(true) => continue,
            Ok(false) if args.drain => break,
            Ok(false) => {}
            Err(error) if args.drain => return Err(error),
            Err(error) => tracing::error!(error = format!("{error:#}"), "the queue cannot be read"),
        }
        stop.run_until_cancelled(tokio::time::sleep(IDLE)).await;
    }
    Ok(Exit::Yes)
}

/// False where nothing was due.
async fn work_once(app: &Arc<App>, args: &Args, stop: &CancellationToken) -> Result<bool> {
    let store = app.store().await?;
    let Some(task) = store.claim::<Order>(Utc::now(), Utc::now() + args.lease).await? else { return Ok(false) };
    tracing::info!(order = task.name, attempt = task.attempt, "took an order");
    let halt = stop.child_token();
    let work = async {
        if task.attempt > MAX_ATTEMPTS {
            return Err(Refusal::Invalid(format!("{MAX_ATTEMPTS} workers have stopped while working on it")).into());
        }
        carry_out(app, &task.job, args.parallel, halt.clone()).await
    };
    let outcome = tokio::select! {
        outcome = work => outcome,
        never = keep_lease(app, &task, args.lease, &halt) => match never {},
    };
    if halt.is_cancelled() {
        // Where the lease is still ours, it is handed back at once, so that another worker need not wait for its end.
        if store.postpone(&task, Utc::now() + args.lease).await? {
            if let Some(id) = task.job.verification {
                app.set_verification_aside(id, VerificationState::Queued, WAITING).await?;
            }
            store.postpone(&task, Utc::now()).await?;
        }
        return Ok(true);
    }
    let words = outcome.unwrap_or_else(|error| {
        tracing::error!(order = task.name, error = format!("{error:#}"), "an order failed");
        error.downcast_ref::<Refusal>().map_or("It could not be run. The worker's log says why.".into(), |why| {
            format!("It could not be run: {why}.")
        })
    });
    tracing::info!(order = task.name, outcome = words, "finished an order");
    if let Some(id) = task.job.verification {
        app.set_verification_aside(id, VerificationState::Interrupted, &words).await?;
    }
    if let (true, Some(thread)) = (store.finish(&task, Utc::now()).await?, &task.job.thread) {
        let commit = task.job.request.commit.as_ref().map_or("", |commit| text::short_commit(commit.as_str()));
        comments::reply(app, thread, &format!("On {commit}: {words}")).await;
    }
    Ok(true)
}

/// Stops the work where the lease is lost or cannot be renewed in time, since another worker will then do it too.
async fn keep_lease(app: &App, task: &Task<Order>, lease: Duration, halt: &CancellationToken) -> Infallible {
    let mut renewed = tokio::time::Instant::now();
    loop {
        tokio::time::sleep(lease / 4).await;
        let renew = async { app.store().await.ok()?.postpone(task, Utc::now() + lease).await.ok() };
        match tokio::time::timeout_at(renewed + lease, renew).await {
            Ok(Some(true)) => renewed = tokio::time::Instant::now(),
            Ok(None) if renewed.elapsed() < lease => {}
            _ => halt.cancel(),
        }
    }
}

/// Gives how it went, in words.
async fn carry_out(app: &Arc<App>, order: &Order, parallel: NonZeroUsize, halt: CancellationToken) -> Result<String> {
    let (home, request) = (app.home()?, &order.request);
    let (session, words) = match app.resolve(request).await? {
        Work::Run { name, suite, settings } => {
            let project = request.project.as_deref().unwrap_or(app.target_project());
            let session = Session::new(app, project, Some(&suite), halt)?;
            session.prepare().await?;
            let (planned, commit) = (suite.clone(), request.commit.clone());
            let checkout = compute(move || Checkout::prepare(&home, &planned, commit.as_ref(), "")).await??;
            let mut plan = plan::of(&name, &suite, &settings, 1, &checkout);
            for execution in &mut plan {
                execution
                    .labels
                    .extend(order.thread.as_ref().map(|thread| (PULL_REQUEST.into(), thread.number.to_string())));
            }
            let (planned, rows) = (plan.len(), run::execute_all(&session, plan, parallel).await?);
            (session, tally(&name, planned, &rows))
        }
        Work::Verify(experiment) => {
            let session = Session::new(app, &experiment.project, Some(&*app.suite(&experiment.suite)?), halt)?;
            session.prepare().await?;
            let mut progress = Progress::resume_or_start(app, experiment, None, app.config.runner.max_runs).await?;
            progress.pin_if_patched(&Checkout::present(&home))?;
            let summary = progress.drive(&session, parallel).await?.summary;
            (session, summary)
        }
    };
    let leak = " A cleanup failed, so resources may be left: see the worker's log.";
    Ok(words + if session.has_leaked() { leak } else { "" })
}

/// Out of all that were planned, so that a matrix which was cut short does not read as green.
fn tally(suite: &str, planned: usize, rows: &[ExecutionRow]) -> String {
    let (green, red): (Vec<_>, Vec<_>) = rows.iter().partition(|row| row.outcome == Conclusion::Passed);
    let mut words = format!("{suite} passed in {} runs.", text::share(green.len(), planned));
    for row in red {
        words += &format!(" {}: {}.", plan::pairs(&row.matrix).as_ref().unwrap_or(&row.name), row.outcome);
    }
    if rows.len() < planned {
        words += &format!(" {} did not start.", text::count(planned - rows.len(), "run"));
    }
    words
}

use std::{num::NonZeroUsize, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use chrono::Utc;
use model::text;
use runner::{Checkout, Worktree};
use store::Task;
use tokio_util::sync::CancellationToken;

use super::{
    comments,
    progress::Progress,
    queue::{Order, Work},
    run::{self, PASSED},
    session::{Session, stop_on_signals},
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
        // At once, so that another worker need not wait for the lease to end.
        store.postpone(&task, Utc::now()).await?;
        return Ok(true);
    }
    let words = outcome.unwrap_or_else(|error| {
        tracing::error!(order = task.name, error = format!("{error:#}"), "an order failed");
        error.downcast_ref::<Refusal>().map_or("It could not be run. The worker's log says why.".into(), |why| {
            format!("It could not be run: {why}.")
        })
    });
    tracing::info!(order = task.name, outcome = words, "finished an order");
    if let (true, Some(thread)) = (store.finish(&task, Utc::now()).await?, &task.job.thread) {
        let commit = task.job.request.commit.as_deref().map(text::short_commit).unwrap_or_default();
        comments::reply(app, thread, &format!("On {commit}: {words}")).await;
    }
    Ok(true)
}

/// Stops the work where the lease is lost or cannot be renewed in time, since another worker will then do it too.
async fn keep_lease(
    app: &App,
    task: &Task<Order>,
    lease: Duration,
    halt: &CancellationToken,
) -> std::convert::Infallible {
    let mut renewed = tokio::time::Instant::now();
    loop {
        tokio::time::sleep(lease / 4).await;
        match async { anyhow::Ok(app.store().await?.postpone(task, Utc::now() + lease).await?) }.await {
            Ok(true) => renewed = tokio::time::Instant::now(),
            Err(_) if renewed.elapsed() < lease => {}
            Ok(false) | Err(_) => halt.cancel(),
        }
    }
}

async fn carry_out(app: &Arc<App>, order: &Order, parallel: NonZeroUsize, halt: CancellationToken) -> Result<String> {
    let (home, request) = (app.home()?, &order.request);
    let leak = |session: &Session| {
        if session.must_stop() { " A cleanup failed, so resources may be left: see the worker's log." } else { "" }
    };
    match app.resolve(request).await? {
        Work::Run { name, suite, settings } => {
            let session =
                Session::new(app, request.project.as_deref().unwrap_or(app.target_project()), Some(&suite), halt)?;
            session.prepare().await?;
            let (present, pinned) = (Checkout::present(&home), request.commit.clone().filter(|_| suite.is_local()));
            let worktree = compute(move || pinned.map(|commit| Worktree::at(&home, &commit, "")).transpose()).await??;
            let checkout = worktree
                .as_ref()
                .map_or(Checkout { commit: request.commit.clone().or(present.commit), ..present }, |tree| {
                    tree.checkout.clone()
                });
            let rows = run::execute_all(&session, run::plan(&name, &suite, &settings, 1, &checkout), parallel).await?;
            let red = rows.iter().filter(|row| row.outcome != PASSED);
            let red: String = red
                .map(|row| {
                    format!(
                        " {}: {}.",
                        run::pairs(&row.matrix).unwrap_or(row.name.clone()),
                        row.outcome.replace('_', " ")
                    )
                })
                .collect();
            Ok(format!(
                "{name} passed in {} runs.{red}{}",
                text::share(rows.iter().filter(|row| row.outcome == PASSED).count(), rows.len()),
                leak(&session)
            ))
        }
        Work::Verify(experiment) => {
            let session = Session::new(app, &experiment.project, Some(&*app.suite(&experiment.suite)?), halt)?;
            session.prepare().await?;
            let needs_worktree = experiment.commit.is_none() && !experiment.candidate.diff.is_empty();
            let mut progress = Progress::resume_or_start(app, experiment, None, app.config.runner.max_runs).await?;
            if needs_worktree {
                progress.pin(
                    Checkout::present(&home)
                        .commit
                        .context("a patch needs the worker's config to be in a Git repository")?,
                );
            }
            Ok(format!("{}{}", progress.drive(&session, parallel).await?.summary, leak(&session)))
        }
    }
}

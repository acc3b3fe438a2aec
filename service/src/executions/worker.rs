//! Takes orders from the queue, one at a time.

use std::{convert::Infallible, num::NonZeroUsize, sync::Arc, time::Duration};

use chrono::Utc;
use model::{PullRequest, VerificationState, text};
use runner::{Checkout, Conclusion};
use store::{Store, Task};
use tokio_util::sync::CancellationToken;

use super::{
    Bisecting, ExecutionRow, Executions, Observer, Progress, Thread, pairs, plan,
    progress::WAITING,
    queue::{Order, Work},
};
use crate::{Error, Result, compute};

/// An order that has outlived so many workers is not given to another.
const MAX_ATTEMPTS: i64 = 5;

pub struct Worker<'a> {
    pub executions: &'a Executions,
    pub observer: Arc<dyn Observer>,
    /// How many executions of one order may run at once.
    pub parallel: NonZeroUsize,
    /// How long after this worker's death another takes over its order.
    pub lease: Duration,
    pub stop: CancellationToken,
}

pub enum Done {
    /// No order was due.
    Nothing,
    /// With what to tell the pull request that asked for it, if one did and the order is finished.
    Order(Option<(Thread, String)>),
}

impl Worker<'_> {
    pub async fn work_once(&self) -> Result<Done> {
        let (database, halt) = (&self.executions.queries.database, self.stop.child_token());
        let store = database.store().await?;
        let Some(task) = store.claim::<Order>(Utc::now(), Utc::now() + self.lease).await? else {
            return Ok(Done::Nothing);
        };
        tracing::info!(order = task.name, attempt = task.attempt, "took an order");
        let work = async {
            if task.attempt > MAX_ATTEMPTS {
                return Err(Error::Invalid(format!("{MAX_ATTEMPTS} workers have stopped while working on it")));
            }
            self.carry_out(&task.job, halt.clone()).await
        };
        let outcome = tokio::select! {
            outcome = work => outcome,
            never = keep_lease(store, &task, self.lease, &halt) => match never {},
        };
        if halt.is_cancelled() {
            // Where the lease is still ours, it is handed back at once, so that another worker need not wait for its end.
            if store.postpone(&task, Utc::now() + self.lease).await? {
                if let Some(id) = task.job.verification {
                    self.executions.set_aside(id, VerificationState::Queued, WAITING).await?;
                }
                store.postpone(&task, Utc::now()).await?;
            }
            return Ok(Done::Order(None));
        }
        let words = outcome.unwrap_or_else(|error| {
            tracing::error!(order = task.name, error = error.in_full(), "an order failed");
            let unsaid = "It could not be run. The worker's log says why.";
            error.refusal().map_or(unsaid.into(), |why| format!("It could not be run: {why}."))
        });
        tracing::info!(order = task.name, outcome = words, "finished an order");
        if let Some(id) = task.job.verification {
            self.executions.set_aside(id, VerificationState::Interrupted, &words).await?;
        }
        let is_ours = store.finish(&task, Utc::now()).await?;
        let on = task.job.request.commit.map(|commit| format!("On {}: ", text::short_commit(commit.as_str())));
        Ok(Done::Order(task.job.thread.filter(|_| is_ours).map(|thread| (thread, on.unwrap_or_default() + &words))))
    }

    /// Gives how it went, in words.
    async fn carry_out(&self, order: &Order, halt: CancellationToken) -> Result<String> {
        let (executions, home, request) = (self.executions, self.executions.home()?, &order.request);
        let begin = |project, suite| executions.session(project, Some(suite), self.observer.clone(), halt);
        let (session, words) = match executions.resolve(request).await? {
            Work::Run { name, suite, settings } => {
                let session =
                    begin(request.project.as_deref().unwrap_or(&executions.project), &suite)?.prepare().await?;
                let (planned, commit) = (suite.clone(), request.commit.clone());
                let checkout = compute(move || Checkout::prepare(&home, &planned, commit.as_ref(), "")).await??;
                let mut plan = plan(&name, &suite, &settings, 1, &checkout);
                let mark =
                    order.thread.as_ref().map(|thread| (PullRequest::DIMENSION.into(), thread.number.to_string()));
                plan.iter_mut().for_each(|execution| execution.labels.extend(mark.clone()));
                let (planned, rows) = (plan.len(), session.execute_all(plan, self.parallel).await?);
                (session, tally(&name, planned, &rows))
            }
            Work::Verify(experiment) => {
                let suite = executions.suite(&experiment.suite)?;
                let session = begin(&experiment.project, &suite)?.prepare().await?;
                let mut progress =
                    Progress::resume_or_start(executions, experiment, None, executions.config.max_runs).await?;
                progress.experiment.pin_if_patched(&Checkout::present(&home))?;
                let summary = progress.drive(&session, self.parallel).await?.summary;
                (session, summary)
            }
            Work::Bisect(search) => {
                let suite = executions.suite(&search.suite)?;
                let session = begin(&search.project, &suite)?.prepare().await?;
                let mut bisecting = Bisecting::resume_or_start(executions, search, executions.config.max_runs).await?;
                let summary = bisecting.drive(&session, self.parallel).await?.summary;
                (session, summary)
            }
        };
        let leak = " A cleanup failed, so resources may be left: see the worker's log.";
        Ok(words + if session.has_leaked() { leak } else { "" })
    }
}

/// Stops the work where the lease is lost or cannot be renewed in time, since another worker will then do it too.
async fn keep_lease(store: &Store, task: &Task<Order>, lease: Duration, halt: &CancellationToken) -> Infallible {
    let mut renewed = tokio::time::Instant::now();
    loop {
        tokio::time::sleep(lease / 4).await;
        let renew = store.postpone(task, Utc::now() + lease);
        match tokio::time::timeout_at(renewed + lease, renew).await {
            Ok(Ok(true)) => renewed = tokio::time::Instant::now(),
            Ok(Err(_)) if renewed.elapsed() < lease => {}
            _ => halt.cancel(),
        }
    }
}

/// Out of all that were planned, so that a matrix which was cut short does not read as green.
fn tally(suite: &str, planned: usize, rows: &[ExecutionRow]) -> String {
    let (green, red): (Vec<_>, Vec<_>) = rows.iter().partition(|row| row.outcome == Conclusion::Passed);
    let mut words = format!("{suite} passed in {} runs.", text::share(green.len(), planned));
    for row in red {
        words += &format!(" {}: {}.", pairs(&row.matrix).as_ref().unwrap_or(&row.name), row.outcome);
    }
    if rows.len() < planned {
        words += &format!(" {} did not start.", text::count(planned - rows.len(), "run"));
    }
    words
}

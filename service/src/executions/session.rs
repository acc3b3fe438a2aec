//! One sitting of a runner: it stores what it executes, and starts nothing more once a cleanup has failed.

use std::{
    collections::BTreeMap,
    num::NonZeroUsize,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use futures_util::{StreamExt, stream};
use model::{Id, Outcome};
use runner::{Cleanup, Conclusion, Execution, Finished, Runner, Suite};
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::Executions;
use crate::{Error, Result};

/// Is told how executions go, each by its name.
pub trait Observer: Send + Sync {
    fn update(&self, name: &str, what: &str);
    fn finish(&self, name: &str, how: &str);
    fn alarm(&self, line: &str);
}

#[derive(Debug, Serialize)]
pub struct ExecutionRow {
    pub name: String,
    pub matrix: BTreeMap<String, String>,
    pub outcome: Conclusion,
    pub passed: usize,
    pub failed: usize,
    skipped: usize,
    pub duration_s: Option<f64>,
    /// Null where there is no cleanup, or it succeeded.
    cleanup_error: Option<String>,
    pub log: String,
    run_ids: Vec<Id>,
}

pub struct Session<'a> {
    pub(super) executions: &'a Executions,
    pub(super) runner: Runner,
    stop: CancellationToken,
    observer: Arc<dyn Observer>,
    has_leaked: AtomicBool,
}

impl Executions {
    /// Its runs go to `project`. Without a `suite` it can only clean up.
    pub fn session(
        &self,
        project: &str,
        suite: Option<&Suite>,
        observer: Arc<dyn Observer>,
        stop: CancellationToken,
    ) -> Result<Session<'_>> {
        let (told, workflow) = (observer.clone(), suite.and_then(|suite| suite.github.as_ref()));
        let runner = Runner {
            home: self.home()?,
            project: project.into(),
            normalizer: self.recorder.normalizer().clone(),
            secret_variables: self.secret_variables.clone(),
            github: workflow.map(|workflow| self.queries.sources.client(&workflow.repository)).transpose()?,
            progress: Box::new(move |name, what| told.update(name, what)),
        };
        Ok(Session { executions: self, runner, stop, observer, has_leaked: false.into() })
    }
}

impl Session<'_> {
    /// Runs the pending cleanups, and makes sure that results can be stored before any is paid for.
    pub async fn prepare(self) -> Result<Self> {
        self.recover().await;
        self.executions.queries.database.create().await.map(|()| self)
    }

    pub async fn recover(&self) -> Vec<Cleanup> {
        let recovered = self.runner.recover().await;
        for cleanup in &recovered {
            self.observer.finish(&cleanup.name, if cleanup.error.is_none() { "cleaned up" } else { "not cleaned up" });
            self.shout(cleanup);
        }
        recovered
    }

    /// Executes it and stores its runs.
    pub(super) async fn execute(&self, execution: &Execution) -> Result<Finished> {
        let finished = self
            .runner
            .execute(execution, &self.stop)
            .await
            .inspect_err(|_| self.observer.finish(&execution.name, "gave up"))?;
        let cell: String = execution.cell.iter().map(|(key, value)| format!(" {key}={value}")).collect();
        let arm = execution.labels.get("arm").map_or(String::new(), |arm| format!(" {arm}"));
        self.observer.finish(&execution.name, &format!("{}{arm}{cell}", finished.conclusion()));
        if let Some(cleanup) = &finished.cleanup {
            self.shout(cleanup);
        }
        self.executions.recorder.record(finished.records.clone()).await?;
        Ok(finished)
    }

    fn shout(&self, cleanup: &Cleanup) {
        if let Some(error) = &cleanup.error {
            self.has_leaked.store(true, Ordering::Relaxed);
            let name = &cleanup.name;
            self.observer.alarm(&format!("CLEANUP FAILED for {name}, so its resources may still cost money: {error}"));
        }
    }

    /// No further execution should start: each might leak as the last one did.
    pub(super) fn must_stop(&self) -> bool {
        self.stop.is_cancelled() || self.has_leaked()
    }

    pub(super) fn has_leaked(&self) -> bool {
        self.has_leaked.load(Ordering::Relaxed)
    }

    /// An error where the work was cut short, or left something behind.
    pub fn ended_cleanly(&self) -> Result<()> {
        if self.has_leaked() {
            let why = "a cleanup failed, and nothing more was started: see above, and run `flakescope cleanup`";
            return Err(Error::Blocked(why.into()));
        }
        if self.stop.is_cancelled() { Err(Error::Blocked("interrupted".into())) } else { Ok(()) }
    }

    /// After an error nothing more is started, and those that are running still end with their cleanup.
    pub async fn execute_all(&self, plan: Vec<Execution>, parallel: NonZeroUsize) -> Result<Vec<ExecutionRow>> {
        let has_failed = AtomicBool::new(false);
        let may_start = |_: &Execution| std::future::ready(!self.must_stop() && !has_failed.load(Ordering::Relaxed));
        let execute = async |execution: Execution| {
            let finished = self.execute(&execution).await.inspect_err(|_| has_failed.store(true, Ordering::Relaxed))?;
            Ok(row(execution, finished))
        };
        let rows = stream::iter(plan).take_while(may_start).map(execute).buffer_unordered(parallel.get());
        rows.collect::<Vec<_>>().await.into_iter().collect()
    }
}

fn row(execution: Execution, finished: Finished) -> ExecutionRow {
    let count = |outcomes: &[Outcome]| finished.results().filter(|result| outcomes.contains(&result.outcome)).count();
    ExecutionRow {
        name: execution.name,
        matrix: execution.cell,
        outcome: finished.conclusion(),
        passed: count(&[Outcome::Passed, Outcome::Retried]),
        failed: count(&[Outcome::Failed]),
        skipped: count(&[Outcome::Skipped]),
        duration_s: finished.records.iter().filter_map(|record| record.run.duration_s).reduce(f64::max),
        run_ids: finished.records.iter().map(|record| record.run.id()).collect(),
        cleanup_error: finished.cleanup.and_then(|cleanup| cleanup.error),
        log: finished.log,
    }
}

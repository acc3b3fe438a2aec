//! Executes suites, here or on a CI service, and sees to it that their cleanup runs.

mod checkout;
mod ci;
mod execution;
mod finished;
mod git;
mod home;
mod local;
mod stamps;
mod suite;
mod wrap;

use std::{io, path::PathBuf, sync::Arc};

use ingest::normalize::Normalizer;
use model::{Origin, Run, RunKey, Trigger};
use tokio_util::sync::CancellationToken;

pub use checkout::Checkout;
pub use execution::{Execution, Settings, is_variable_name};
pub use finished::{Conclusion, Ending, Finished};
pub use git::{ChangedFile, Commit, git};
pub use home::Home;
pub use local::Cleanup;
pub use suite::Suite;
pub use wrap::{Attempt, Extent, Wrapped};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Of the config, or of what was asked for.
    #[error("{0}")]
    Invalid(String),
    #[error("cannot use {}", .0.display())]
    File(PathBuf, #[source] io::Error),
    #[error("`git {command}` failed: {said}")]
    Git { command: String, said: String },
    #[error(transparent)]
    Remote(#[from] remote::Error),
    #[error(transparent)]
    Ingest(#[from] ingest::sources::Error),
    #[error("{0}")]
    Lost(String),
}

impl Error {
    fn at(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        move |error| Self::File(path.into(), error)
    }
}

/// Is told an execution's name and what it is doing now.
type Progress = Box<dyn Fn(&str, &str) + Send + Sync>;

pub struct Runner {
    pub home: Home,
    pub project: String,
    pub normalizer: Arc<Normalizer>,
    /// The variables that hold flakescope's own secrets. No command inherits them, nor any `FLAKESCOPE_` one.
    pub secret_variables: Vec<String>,
    /// For a suite that runs as a workflow.
    pub github: Option<remote::github::GitHub>,
    pub progress: Progress,
}

impl Runner {
    /// When `stop` is cancelled it ends early, but never before its cleanup has run.
    pub async fn execute(&self, execution: &Execution, stop: &CancellationToken) -> Result<Finished, Error> {
        match (&execution.suite.github, &execution.suite.prow) {
            (Some(workflow), _) => ci::dispatch_workflow(self, execution, workflow, stop).await,
            (_, Some(gangway)) => ci::start_prow_job(self, execution, gangway, stop).await,
            (None, None) => local::execute(self, execution, stop).await,
        }
    }

    /// Stops what a crashed flakescope left running, runs the cleanups that are still pending, and removes its worktrees.
    pub async fn recover(&self) -> Vec<Cleanup> {
        let cleanups = self.finish_cleanups().await;
        git::Worktree::remove_abandoned(&self.home);
        cleanups
    }

    fn say(&self, execution: &Execution, what: &str) {
        (self.progress)(&execution.name, what);
    }

    /// All that is known of a local execution's run before it starts.
    fn run_of(&self, execution: &Execution) -> Run {
        let (job, build) = (execution.suite.job(&execution.suite_name).into(), execution.name.clone());
        let mut run = Run {
            key: RunKey { project: self.project.clone(), job, build, attempt: 1 },
            origin: Origin::Runner,
            trigger: Trigger::Experiment,
            branch: execution.checkout.branch.clone(),
            commit: execution.checkout.commit.as_ref().map(|commit| commit.as_str().into()),
            started: chrono::Utc::now(),
            ..Run::default()
        };
        execution.label(&mut run);
        run
    }
}

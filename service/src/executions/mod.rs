//! Executing suites, and proving that a change helps: by hand, or from a queue that workers drain.

mod bisecting;
mod experiment;
mod outlook;
mod progress;
mod queue;
mod session;
mod worker;

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use model::text;
use runner::{Checkout, Execution, Home, Settings, Suite};

pub use self::{
    bisecting::{Bisecting, Search},
    experiment::{Experiment, Side},
    progress::Progress,
    queue::{ExecutionRequest, Queued, Thread},
    session::{ExecutionRow, Observer, Session},
    worker::{Done, Worker},
};
use crate::{Error, Queries, Result, ingestion::Recorder};

/// The most executions that a verification or a request may cost, unless it is given another limit.
pub const DEFAULT_MAX_RUNS: usize = 100;

/// `[runner]`.
#[derive(Debug, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// With `true`, `/flakescope` commands are taken from comments in the repositories of the GitHub sources.
    pub comments: bool,
    /// How often those comments are read. The default is `"30s"`.
    #[serde(with = "humantime_serde")]
    pub comments_every: Duration,
    /// The most executions that one request through the service may cost. The default is 100.
    max_runs: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self { comments: false, comments_every: Duration::from_secs(30), max_runs: DEFAULT_MAX_RUNS }
    }
}

pub struct Executions {
    /// Experiments are built from advice, and weighed against history.
    pub queries: Arc<Queries>,
    pub recorder: Arc<Recorder>,
    pub suites: BTreeMap<String, Arc<Suite>>,
    /// Where runs go that name no project.
    pub project: String,
    /// Where the commands of the suites run.
    pub folder: PathBuf,
    /// See [`runner::Runner::secret_variables`].
    pub secret_variables: Vec<String>,
    pub config: Config,
}

impl Executions {
    pub fn suite(&self, name: &str) -> Result<Arc<Suite>> {
        let Some(suite) = self.suites.get(name) else {
            let known = match self.suites.len() {
                0 => "The config has none: add [suites.NAME] with a `command`".into(),
                _ => format!("The config has {}", text::list(self.suites.keys())),
            };
            return Err(Error::NotFound(format!("there is no suite {name:?}. {known}")));
        };
        suite.check(name).map_err(|error| Error::Invalid(error.to_string()))?;
        Ok(suite.clone())
    }

    pub fn home(&self) -> Result<Home> {
        Ok(Home::beside(&self.folder)?)
    }
}

/// Every combination of the matrix, `repeat` times over.
pub fn plan(name: &str, suite: &Arc<Suite>, settings: &Settings, repeat: usize, checkout: &Checkout) -> Vec<Execution> {
    let cells = std::iter::repeat_n(settings.cells(suite), repeat).flatten();
    cells.map(|cell| Execution::new(name, suite.clone(), cell, settings, checkout.clone())).collect()
}

/// As `key=value` words. None where there are none.
pub fn pairs(values: &BTreeMap<String, String>) -> Option<String> {
    Some(values.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(" "))
        .filter(|text| !text.is_empty())
}

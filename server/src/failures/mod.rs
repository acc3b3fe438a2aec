//! Classifying failures: the commands, the team's own rules, and keeping stored history in step with them.

mod classify;
mod history;
mod input;

use std::sync::{Arc, OnceLock};

use anyhow::Result;
use ingest::normalize::Normalizer;
/// `[failures]`.
pub(crate) use ingest::normalize::Settings as Config;
use tokio::sync::Mutex;

pub(crate) use self::history::{before_reading, before_storing};
use crate::{app::App, cli::Exit};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Say what kind of failure a message is
    ///
    /// Reads JSON lines of {"id", "text"} on stdin and writes one line for each, or takes one message as an argument.
    Classify(classify::Args),
    /// Apply the present rules to every stored failure, without fetching anything
    Reclassify,
}

#[derive(Default)]
pub(crate) struct State {
    normalizer: OnceLock<Arc<Normalizer>>,
    clusters: Mutex<history::KnownClusters>,
}

impl Command {
    pub(crate) async fn run(self, app: &Arc<App>) -> Result<Exit> {
        match self {
            Self::Classify(args) => classify::run(app, &args),
            Self::Reclassify => history::reclassify_command(app).await,
        }
    }
}

impl State {
    pub(crate) fn normalizer(&self, config: &Config) -> Result<Arc<Normalizer>> {
        Ok(self.normalizer.get_or_init(|| Arc::new(Normalizer::new(config.clone()))).clone())
    }
}

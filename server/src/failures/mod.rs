//! Classifying failures: the commands, the team's own rules, and keeping stored history in step with them.

mod classify;
mod history;
mod input;

use anyhow::Result;

pub(crate) use self::history::{KnownClusters, before_reading, before_storing};
use crate::{app::App, cli::Exit};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Say what kind of failure a message is
    ///
    /// Reads JSON lines of {"id", "text"} on stdin and writes one line for each, or takes one message as an argument.
    #[command(after_help = classify::EXAMPLES)]
    Classify(classify::Args),
    /// Apply the present rules to every stored failure, without fetching anything
    #[command(after_help = history::EXAMPLES)]
    Reclassify,
}

impl Command {
    pub(crate) async fn run(self, app: &App) -> Result<Exit> {
        match self {
            Self::Classify(args) => classify::run(app, &args),
            Self::Reclassify => history::reclassify_command(app).await,
        }
    }
}

//! Classifying failures: the commands, the team's own rules, and keeping stored history in step with them.

use std::sync::Arc;

use anyhow::Result;
use ingest::normalize::Normalizer;
use model::RunRecord;

use crate::{app::App, cli::Exit};

#[derive(clap::Subcommand)]
pub(crate) enum Command {}

/// `[failures]`.
#[derive(Debug, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {}

#[derive(Default)]
pub(crate) struct State {}

impl Command {
    pub(crate) async fn run(self, _app: &Arc<App>) -> Result<Exit> {
        match self {}
    }
}

impl State {
    pub(crate) fn normalizer(&self, _config: &Config) -> Result<Arc<Normalizer>> {
        Ok(Arc::default())
    }
}

/// Called with every batch of runs on its way into the store.
pub(crate) async fn before_storing(_app: &App, _records: &mut [RunRecord]) -> Result<()> {
    Ok(())
}

/// Called once before a command or the server reads history. It must cost little where the rules are unchanged.
pub(crate) async fn before_reading(_app: &App) -> Result<()> {
    Ok(())
}

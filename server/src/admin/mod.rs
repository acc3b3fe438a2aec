//! Looking after the database: export, copy, backup, deletion and retention.

mod db;
mod export;
mod prune;
mod staged;

use anyhow::Result;
use serde::Serialize;

pub(crate) use self::prune::{Retention, background};
use crate::{
    app::App,
    cli::Exit,
    output::{self, Format},
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Write results as Parquet, one row each
    #[command(after_help = export::EXAMPLES)]
    Export(export::Args),
    /// Copy or back up the database, or delete from it
    #[command(subcommand, after_help = db::EXAMPLES)]
    Db(db::Command),
    /// Remove the runs that are older than the retention, and what only they used
    #[command(after_help = prune::EXAMPLES)]
    Prune(prune::Args),
}

impl Command {
    pub(crate) async fn run(self, app: &App) -> Result<Exit> {
        match self {
            Self::Export(args) => staged::until_signalled(export::run(app, args)).await,
            Self::Db(command) => command.run(app).await,
            Self::Prune(args) => prune::run(app, &args).await,
        }?;
        Ok(Exit::Yes)
    }
}

fn print(app: &App, done: &impl Serialize, sentence: &str) -> Result<()> {
    match app.format {
        Format::Json => output::print_json(done),
        _ => output::print(&output::printable(&format!("{sentence}\n"))),
    }
}

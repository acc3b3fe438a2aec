use anyhow::{Context, Result};
use model::text;
use serde_json::json;
use service::{Maintenance, archive::Synced};
use store::archive::Progress;

use super::output::{Exit, Format};

pub(super) const EXAMPLES: &str = "\
Examples:
  flakescope archive sync             `serve` does this by itself
  flakescope archive create-tables    Once, with [archive.trino] in the config
  flakescope archive status";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Write the runs that are new or have changed, and take out those that were deleted
    #[command(after_help = EXAMPLES)]
    Sync,
    /// Say how many runs are archived, and how many are waiting
    #[command(after_help = EXAMPLES)]
    Status,
    /// Sync, and create the archive's four tables in Trino
    #[command(after_help = EXAMPLES)]
    CreateTables,
    /// Make the database forget its archive, and the runs that only the archive has. No file is deleted
    #[command(after_help = "Examples:\n  flakescope archive detach")]
    Detach,
}

impl Command {
    pub(super) async fn run(self, maintenance: &Maintenance, format: Format) -> Result<Exit> {
        let archive = || maintenance.archive.as_ref().context("the config has no [archive]: add it, with a `location`");
        let print = |synced: Synced, more: &str| {
            let (written, removed) = (text::count(synced.runs_written, "run"), synced.runs_removed);
            let sentence = format!("Wrote {written} to {}, and removed {removed}.", archive()?.location());
            format.print_done(&synced, &format!("{sentence} {}{more}", in_words(synced.progress)))
        };
        match self {
            Self::Sync => print(archive()?.sync().await?, ""),
            Self::CreateTables => {
                print(archive()?.create_tables().await?, " Trino has the tables results, runs, failures and steps.")
            }
            Self::Status => {
                let progress = maintenance.archive_progress().await?;
                format.print_done(&progress, &in_words(progress))
            }
            Self::Detach => {
                maintenance.detach_archive().await?;
                let sentence =
                    "The database has no archive now. Take [archive] out of the config, or name a new location.";
                format.print_done(&json!({}), sentence)
            }
        }
    }
}

fn in_words(Progress { archived_runs, pruned_runs, waiting_runs }: Progress) -> String {
    let archived = text::count(archived_runs as usize, "run");
    format!("The archive has {archived}, {pruned_runs} of them pruned from the database, and lacks {waiting_runs}.")
}

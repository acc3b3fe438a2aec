//! `db`, `export` and `prune`.

use std::{num::NonZeroU32, path::PathBuf};

use analysis::export::Table;
use anyhow::{Context, Result, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use model::{Id, Time, Window, text};
use serde_json::json;
use service::{Maintenance, Retention};
use store::{Address, admin::Copied};
use strum::VariantNames;
use tokio::signal::unix::{SignalKind, signal};

use super::output::{Exit, Format};
use crate::filter::FilterArgs;

pub(super) const EXAMPLES: &str = "\
Examples:
  flakescope db copy postgres://flakescope@db/flakescope    Move to PostgreSQL; PGPASSWORD is read
  flakescope db backup monday.db                            Of either engine, while it is in use
  flakescope db delete --run 9f2c41d07be3a655
  flakescope db delete --project shop";

pub(super) const EXPORT_EXAMPLES: &str = "\
Examples:
  flakescope export results.parquet                                The last 30 days
  flakescope export results/ --partition-by day --since 2020-01-01
  duckdb -c \"SELECT test, count(*) FROM 'results.parquet' WHERE outcome = 'failed' GROUP BY ALL\"";

pub(super) const PRUNE_EXAMPLES: &str = "\
Examples:
  flakescope prune                             As `days` under [retention] in the config says
  flakescope prune --keep-days 90 --dry-run
  flakescope prune --keep-days 30 --project shop";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Copy the database into an empty one, such as from SQLite to PostgreSQL
    #[command(after_help = EXAMPLES)]
    Copy {
        /// A postgres:// URL or a SQLite path
        #[arg(value_name = "PATH_OR_URL")]
        target: Address,
    },
    /// Write the database, of either engine, to a new SQLite file
    #[command(after_help = EXAMPLES)]
    Backup {
        /// It must not exist yet
        file: PathBuf,
    },
    /// Delete one run, or with --project alone that whole project
    #[command(after_help = EXAMPLES)]
    Delete {
        /// The run's id. A sync leaves it out from then on; `ingest` and `sync --full` store it again
        #[arg(long, value_name = "ID")]
        run: Option<Id>,
    },
}

#[derive(clap::Args)]
pub(crate) struct ExportArgs {
    /// The file, or with --partition-by a folder that is new or empty
    #[arg(value_name = "FILE.parquet")]
    path: PathBuf,
    /// Write day=2026-03-02/results.parquet and so on, as Spark, Trino and DuckDB expect
    #[arg(long, value_enum, value_name = "UNIT")]
    partition_by: Option<Partition>,
    /// What each row is
    #[arg(long, default_value_t, value_parser = PossibleValuesParser::new(Table::VARIANTS).try_map(|name| name.parse::<Table>()))]
    table: Table,
    #[command(flatten)]
    filter: FilterArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Partition {
    /// The day in UTC on which the run started
    Day,
}

#[derive(clap::Args)]
pub(crate) struct PruneArgs {
    /// Keep the runs that started within this many days of now [default: the config's, or else all]
    #[arg(long, value_name = "N")]
    keep_days: Option<NonZeroU32>,
    /// Count the runs that would go, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Command {
    pub(super) async fn run(self, maintenance: &Maintenance, format: Format) -> Result<Exit> {
        let print_copied = |copied: Copied, place: String| {
            let runs = text::count(copied.get("runs").copied().unwrap_or(0), "run");
            format.print_done(
                &json!({ "rows": copied }),
                &format!("Copied {runs}, and all that goes with them, to {place}."),
            )
        };
        match (self, maintenance.project.as_deref().filter(|name| !name.is_empty())) {
            (Self::Copy { target }, _) => {
                let copied = maintenance.copy(&target).await.with_context(|| format!("cannot copy to {target}"))?;
                print_copied(copied, target.to_string())
            }
            (Self::Backup { file }, _) => {
                let (copied, place) = (until_signalled(maintenance.backup(&file)).await, file.display().to_string());
                print_copied(copied.with_context(|| format!("cannot back up to {place}"))?, place)
            }
            (Self::Delete { run: Some(run) }, _) => {
                let sentence = format!("Deleted the run {run}. A sync leaves it out; `ingest` stores it again.");
                format.print_done(&maintenance.delete_run(run).await?, &sentence)
            }
            (Self::Delete { run: None }, Some(project)) => {
                let deleted = maintenance.delete_project(project).await?;
                let gone = format!("the project {project} with its {}", text::count(deleted.runs as usize, "run"));
                format.print_done(&deleted, &format!("Deleted {gone}. A source of it in the config starts afresh."))
            }
            (Self::Delete { run: None }, None) => bail!("say what to delete, with --run ID or --project NAME"),
        }
    }
}

pub(super) async fn export(maintenance: &Maintenance, format: Format, args: ExportArgs) -> Result<Exit> {
    let (filter, place) = (args.filter.into(), args.path.display());
    let written =
        until_signalled(maintenance.export(args.table, &filter, &args.path, args.partition_by.is_some())).await;
    let (rows, Window { since, until }) = written.with_context(|| format!("cannot export to {place}"))?;
    let (count, first, last) =
        (text::count(rows, args.table.to_string().trim_end_matches('s')), since.date_naive(), until.date_naive());
    let done = json!({ args.table.to_string(): rows, "since": since, "until": until });
    format.print_done(&done, &format!("Wrote {count} from {first} to {last} to {place}."))
}

pub(super) async fn prune(maintenance: &Maintenance, format: Format, args: &PruneArgs) -> Result<Exit> {
    let before = Retention { days: args.keep_days.or(maintenance.retention.days) }.cutoff();
    let sentence = |verb: &str, runs: u64| match before {
        Some(before) => {
            format!("{verb} {} that started before {}.", text::count(runs as usize, "run"), before.format("%F %R UTC"))
        }
        None => "Every run is kept: set `days` under [retention] in the config, or pass --keep-days.".into(),
    };
    if args.dry_run {
        let runs = maintenance.count_runs(before.unwrap_or(Time::MIN_UTC)).await?;
        return format.print_done(&json!({ "runs": runs }), &sentence("Would remove", runs));
    }
    let deleted = maintenance.prune(before).await?;
    format.print_done(&deleted, &sentence("Removed", deleted.runs))
}

/// Ctrl-C and SIGTERM drop the work, and what it has staged, where they would otherwise end the process on the spot.
async fn until_signalled<T>(work: impl Future<Output = service::Result<T>>) -> Result<T> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    tokio::select! {
        done = work => return Ok(done?),
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    bail!("interrupted, and nothing was written")
}

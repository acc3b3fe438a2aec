//! `flakescope export`.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use analysis::Export;
use anyhow::{Context, Result, ensure};
use model::{Filter, Window, text};
use serde_json::json;
use store::Selection;

use super::{print, staged::Staged};
use crate::{app::App, ask::compute, failures, filter::FilterArgs};

pub(super) const EXAMPLES: &str = "\
Examples:
  flakescope export results.parquet                                The last 30 days
  flakescope export results/ --partition-by day --since 2020-01-01
  duckdb -c \"SELECT test, count(*) FROM 'results.parquet' WHERE outcome = 'failed' GROUP BY ALL\"";

/// About as many results are in memory at once.
const SLICE_RESULTS: usize = 500_000;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The file, or with --partition-by a folder that is new or empty
    #[arg(value_name = "FILE.parquet")]
    path: PathBuf,
    /// Write day=2026-03-02/results.parquet and so on, as Spark, Trino and DuckDB expect
    #[arg(long, value_enum, value_name = "UNIT")]
    partition_by: Option<Partition>,
    #[command(flatten)]
    filter: FilterArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Partition {
    /// The day in UTC on which the run started
    Day,
}

pub(super) async fn run(app: &App, Args { path, partition_by, filter }: Args) -> Result<()> {
    let (store, filter) = (app.store().await?, filter.into_filter(app.project.as_deref()));
    failures::before_reading(app).await?;
    let selection = app.selection(&filter).await?;
    let slices = store.slices(&selection, SLICE_RESULTS).await?;
    let (staged, shown) = (Staged::beside(&path)?, path.display());
    let failed = || format!("cannot export to {shown}");
    let mut rows = 0;
    if let Some(Partition::Day) = partition_by {
        let is_free = fs::read_dir(&path).map_or(!path.exists(), |mut entries| entries.next().is_none());
        ensure!(is_free, "{shown} is in use: name a folder that is new or empty");
        fs::create_dir(staged.path()).with_context(failed)?;
        for day in slices.chunk_by(|a, b| a.since.date_naive() == b.since.date_naive()) {
            let folder = staged.path().join(format!("day={}", day[0].since.date_naive()));
            fs::create_dir(&folder).with_context(failed)?;
            rows += write(app, &filter, &selection, day, &folder.join("results.parquet")).await.with_context(failed)?;
        }
    } else {
        ensure!(path.is_file() || !path.exists(), "{shown} is not a file: name one, or add --partition-by day");
        let is_database = matches!(&app.address, store::Address::Sqlite(file) if is_same_file(file, &path));
        ensure!(!is_database, "{shown} is the database: name another file");
        rows = write(app, &filter, &selection, &slices, &staged.path()).await.with_context(failed)?;
    }
    staged.finish()?;
    let Window { since, until } = selection.window;
    let (count, first, last) = (text::count(rows, "result"), since.date_naive(), until.date_naive());
    let done = json!({ "results": rows, "since": since, "until": until });
    print(app, &done, &format!("Wrote {count} from {first} to {last} to {shown}."))
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}

/// Gives the number of rows.
async fn write(app: &App, filter: &Filter, selection: &Selection, slices: &[Window], path: &Path) -> Result<usize> {
    let (mut export, mut loader, mut rows) = (Export::new(File::create(path)?)?, app.loader(), 0);
    for &window in slices {
        let history = filter.apply(&loader.load(app.store().await?, &Selection { window, ..selection.clone() }).await?);
        let written;
        (written, export) = compute(move || (export.write(&history), export)).await?;
        rows += written?;
    }
    export.finish()?;
    Ok(rows)
}

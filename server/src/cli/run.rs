//! `run` and `cleanup`.

use std::{num::NonZeroUsize, sync::Arc};

use anyhow::Result;
use model::text;
use runner::{Checkout, Cleanup, Conclusion, Settings};
use service::{
    Executions,
    executions::{self, ExecutionRow, pairs},
};

use super::{
    board::{Board, stop_on_signals},
    output::{
        Cell,
        Column::{Number, Text},
        Exit, Format, Table, Tone,
    },
    plan,
};
use crate::filter::parse_pair;

pub(super) const EXAMPLES: &str = "\
Examples:
  flakescope run e2e --dry-run
  flakescope run e2e --set region=eastus --repeat 10 --parallel 3

Exits 1 where any execution did not pass, and 2 where it was interrupted or a cleanup failed.";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The name of a [suites.NAME] in the config
    suite: String,
    /// How often to execute each combination of the matrix
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    repeat: u16,
    /// A value for a key of the matrix, or for an environment variable; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_pair)]
    set: Vec<(String, String)>,
    /// How many executions may run at once
    #[arg(long, value_name = "N", default_value = "1")]
    parallel: NonZeroUsize,
    /// Print the plan, and execute nothing
    #[arg(long)]
    dry_run: bool,
}

pub(super) async fn command(executions: &Executions, format: Format, args: Args) -> Result<Exit> {
    let suite = executions.suite(&args.suite)?;
    let settings = Settings::from_pairs(&suite, &args.set)?;
    let plan =
        executions::plan(&args.suite, &suite, &settings, args.repeat.into(), &Checkout::present(&executions.home()?));
    if args.dry_run {
        let heading = format!("Would execute {}", text::count(plan.len(), "run"));
        return plan::print(format, &heading, &plan).map(|()| Exit::Yes);
    }
    plan::warn_of_turns(&suite, args.parallel);
    let session =
        executions.session(&executions.project, Some(&suite), Arc::new(Board::default()), stop_on_signals()?)?;
    let session = session.prepare().await?;
    let rows = session.execute_all(plan, args.parallel).await?;
    format.print_rows(&rows, || table(&rows))?;
    session.ended_cleanly()?;
    Ok(if rows.iter().all(|row| row.outcome == Conclusion::Passed) { Exit::Yes } else { Exit::No })
}

fn table(rows: &[ExecutionRow]) -> Table {
    let cells = |row: &ExecutionRow| {
        let outcome =
            Cell::new(row.outcome.to_string(), if row.outcome == Conclusion::Passed { Tone::Good } else { Tone::Bad });
        let tests = Cell::optional(
            (row.passed + row.failed > 0).then(|| format!("{} of {}", row.failed, row.passed + row.failed)),
        );
        [
            outcome,
            tests,
            Cell::optional(row.duration_s.map(text::duration)),
            Cell::optional(pairs(&row.matrix)),
            Cell::plain(&row.log),
        ]
    };
    let passed = text::share(rows.iter().filter(|row| row.outcome == Conclusion::Passed).count(), rows.len());
    Table::new(
        [Text("Outcome"), Number("Tests failed"), Number("Took"), Text("Matrix"), Text("Log")],
        rows.iter().map(cells),
    )
    .note(format!("{passed} passed."))
}

pub(super) async fn cleanup(executions: &Executions, format: Format) -> Result<Exit> {
    let session = executions.session(&executions.project, None, Arc::new(Board::default()), stop_on_signals()?)?;
    let recovered = session.recover().await;
    format.print_rows(&recovered, || {
        let cells = |cleanup: &Cleanup| {
            [
                Cell::plain(&cleanup.name),
                if cleanup.error.is_none() { Cell::new("done", Tone::Good) } else { Cell::new("failed", Tone::Bad) },
            ]
        };
        Table::new([Text("Execution"), Text("Cleanup")], recovered.iter().map(cells))
            .note(recovered.is_empty().then(|| "No cleanup is pending.".to_owned()))
    })?;
    Ok(if recovered.iter().all(|cleanup| cleanup.error.is_none()) { Exit::Yes } else { Exit::Failed })
}

//! `flakescope run`.

use std::{
    collections::BTreeMap,
    num::NonZeroUsize,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::Result;
use futures_util::{StreamExt, stream};
use model::{Id, Outcome, text};
use runner::{Checkout, Conclusion, Execution, Finished, Settings};
use serde::Serialize;

use super::{
    plan::{self, pairs},
    session::{Session, stop_on_signals},
};
use crate::{
    app::App,
    cli::Exit,
    filter::parse_pair,
    output::{
        Cell,
        Column::{Number, Text},
        Table, Tone,
    },
};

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

#[derive(Debug, Serialize)]
pub(super) struct ExecutionRow {
    pub(super) name: String,
    pub(super) matrix: BTreeMap<String, String>,
    pub(super) outcome: Conclusion,
    passed: usize,
    failed: usize,
    skipped: usize,
    duration_s: Option<f64>,
    /// Null where there is no cleanup, or it succeeded.
    cleanup_error: Option<String>,
    log: String,
    run_ids: Vec<Id>,
}

pub(super) async fn command(app: &Arc<App>, args: Args) -> Result<Exit> {
    let suite = app.suite(&args.suite)?;
    let settings = Settings::from_pairs(&suite, &args.set)?;
    let plan = plan::of(&args.suite, &suite, &settings, args.repeat.into(), &Checkout::present(&app.home()?));
    if args.dry_run {
        let heading = format!("Would execute {}", text::count(plan.len(), "run"));
        return plan::print(app, &heading, &plan).map(|()| Exit::Yes);
    }
    plan::warn_of_turns(&suite, args.parallel);
    let session = Session::new(app, app.target_project(), Some(&suite), stop_on_signals()?)?;
    session.prepare().await?;
    let rows = execute_all(&session, plan, args.parallel).await?;
    app.format.print_rows(&rows, || table(&rows))?;
    session.ended_cleanly()?;
    Ok(if rows.iter().all(|row| row.outcome == Conclusion::Passed) { Exit::Yes } else { Exit::No })
}

/// After an error nothing more is started, and those that are running still end with their cleanup.
pub(super) async fn execute_all(
    session: &Session,
    plan: Vec<Execution>,
    parallel: NonZeroUsize,
) -> Result<Vec<ExecutionRow>> {
    let has_failed = AtomicBool::new(false);
    let may_start = |_: &Execution| std::future::ready(!session.must_stop() && !has_failed.load(Ordering::Relaxed));
    let execute = async |execution: Execution| {
        let finished = session.execute(&execution).await.inspect_err(|_| has_failed.store(true, Ordering::Relaxed))?;
        Ok(row(execution, finished))
    };
    stream::iter(plan)
        .take_while(may_start)
        .map(execute)
        .buffer_unordered(parallel.get())
        .collect::<Vec<_>>()
        .await
        .into_iter()
        .collect()
}

fn row(execution: Execution, finished: Finished) -> ExecutionRow {
    let count = |outcomes: &[Outcome]| finished.results().filter(|result| outcomes.contains(&result.outcome)).count();
    ExecutionRow {
        name: execution.name,
        matrix: execution.cell,
        outcome: finished.conclusion(),
        passed: count(&[Outcome::Passed, Outcome::Retried]),
        failed: count(&[Outcome::Failed]),
        skipped: count(&[Outcome::Skipped]),
        duration_s: finished.records.iter().filter_map(|record| record.run.duration_s).reduce(f64::max),
        run_ids: finished.records.iter().map(|record| record.run.id()).collect(),
        cleanup_error: finished.cleanup.and_then(|cleanup| cleanup.error),
        log: finished.log,
    }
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

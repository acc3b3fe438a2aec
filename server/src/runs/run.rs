use std::{collections::BTreeMap, num::NonZeroUsize, sync::Arc};

use anyhow::Result;
use futures_util::{StreamExt, stream};
use model::{Id, Outcome, RunOutcome, text};
use runner::{Checkout, Ending, Execution, Finished, Settings, Suite};
use serde::Serialize;

use super::session::{Session, say, stop_on_signals};
use crate::{
    app::App,
    cli::Exit,
    filter::parse_pair,
    output::{
        Cell,
        Column::{Number, Text},
        Prose, Table, Tone,
    },
};

pub(super) const EXAMPLES: &str = "\
Examples:
  flakescope run e2e --dry-run
  flakescope run e2e --set region=eastus --repeat 10 --parallel 3

Exits 1 where any execution failed, and 2 where it was interrupted or a cleanup failed.";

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
    pub(super) outcome: &'static str,
    passed: usize,
    failed: usize,
    skipped: usize,
    duration_s: Option<f64>,
    /// Null where there is no cleanup, or it succeeded.
    cleanup_error: Option<String>,
    log: String,
    run_ids: Vec<Id>,
}

pub(super) const PASSED: &str = "passed";

pub(super) fn outcome_of(finished: &Finished) -> &'static str {
    let has = |outcome| finished.records.iter().any(|record| record.run.outcome == outcome);
    let results = || finished.records.iter().flat_map(|record| &record.results);
    match finished.ending {
        Ending::SetupFailed => "setup_failed",
        Ending::NotStarted => "not_started",
        Ending::TimedOut => "timed_out",
        Ending::Interrupted => "interrupted",
        Ending::Completed if has(RunOutcome::Failed) => "failed",
        Ending::Completed if has(RunOutcome::Aborted) => "interrupted",
        Ending::Completed if has(RunOutcome::Unknown) || finished.records.is_empty() => "no_report",
        Ending::Completed
            if results().next().is_some() && results().all(|result| result.outcome == Outcome::Skipped) =>
        {
            "all_skipped"
        }
        Ending::Completed => PASSED,
    }
}

pub(super) async fn command(app: &Arc<App>, args: Args) -> Result<Exit> {
    let suite = app.suite(&args.suite)?;
    let settings = Settings::from_pairs(&suite, &args.set)?;
    let plan = plan(&args.suite, &suite, &settings, args.repeat.into(), &Checkout::present(&app.home()?));
    if args.dry_run {
        return print_plan(app, &plan, None).map(|()| Exit::Yes);
    }
    warn_of_turns(&suite, args.parallel);
    let session = Session::new(app, app.target_project(), Some(&suite), stop_on_signals()?)?;
    session.prepare().await?;
    let rows = execute_all(&session, plan, args.parallel).await?;
    app.format.print_rows(&rows, || table(&rows))?;
    session.ended_cleanly()?;
    Ok(if rows.iter().all(|row| row.outcome == PASSED) { Exit::Yes } else { Exit::No })
}

pub(super) fn warn_of_turns(suite: &Suite, parallel: NonZeroUsize) {
    if parallel.get() > 1 && suite.shares_reports() {
        say(
            "warning: the executions write their reports to one place, so they take turns. Write them to $ARTIFACTS to run in parallel.",
        );
    }
}

pub(super) fn plan(
    name: &str,
    suite: &Arc<Suite>,
    settings: &Settings,
    repeat: usize,
    checkout: &Checkout,
) -> Vec<Execution> {
    let cells = std::iter::repeat_n(settings.cells(suite), repeat).flatten();
    cells.map(|cell| Execution::new(name, suite.clone(), cell, settings, checkout.clone())).collect()
}

/// After an error nothing more is started, and those that are running still end with their cleanup.
pub(super) async fn execute_all(
    session: &Session,
    plan: Vec<Execution>,
    parallel: NonZeroUsize,
) -> Result<Vec<ExecutionRow>> {
    let has_failed = std::sync::atomic::AtomicBool::new(false);
    let ordering = std::sync::atomic::Ordering::Relaxed;
    let may_start = |_: &Execution| std::future::ready(!session.must_stop() && !has_failed.load(ordering));
    let execute = async |execution: Execution| {
        let finished = session.execute(&execution).await.inspect_err(|_| has_failed.store(true, ordering))?;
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
    let count = |outcomes: &[Outcome]| {
        finished.records.iter().flat_map(|record| &record.results).filter(|r| outcomes.contains(&r.outcome)).count()
    };
    ExecutionRow {
        name: execution.name,
        matrix: execution.cell,
        outcome: outcome_of(&finished),
        passed: count(&[Outcome::Passed, Outcome::Retried]),
        failed: count(&[Outcome::Failed]),
        skipped: count(&[Outcome::Skipped]),
        duration_s: finished.records.iter().filter_map(|record| record.run.duration_s).reduce(f64::max),
        run_ids: finished.records.iter().map(|record| record.run.id()).collect(),
        cleanup_error: finished.cleanup.and_then(|cleanup| cleanup.error),
        log: finished.log,
    }
}

pub(super) fn pairs(values: &BTreeMap<String, String>) -> Option<String> {
    Some(values.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(" "))
        .filter(|text| !text.is_empty())
}

fn table(rows: &[ExecutionRow]) -> Table {
    let cells = |row: &ExecutionRow| {
        let outcome =
            Cell::new(row.outcome.replace('_', " "), if row.outcome == PASSED { Tone::Good } else { Tone::Bad });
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
    let passed = text::share(rows.iter().filter(|row| row.outcome == PASSED).count(), rows.len());
    Table::new(
        [Text("Outcome"), Number("Tests failed"), Number("Took"), Text("Matrix"), Text("Log")],
        rows.iter().map(cells),
    )
    .note(format!("{passed} passed."))
}

pub(super) fn print_plan(app: &App, plan: &[Execution], outlook: Option<&str>) -> Result<()> {
    #[derive(Serialize)]
    struct Planned<'a> {
        name: &'a str,
        arm: Option<&'a String>,
        matrix: &'a BTreeMap<String, String>,
        env: BTreeMap<String, String>,
    }
    let rows: Vec<_> = plan
        .iter()
        .map(|each| Planned {
            name: &each.name,
            arm: each.labels.get("arm"),
            matrix: &each.cell,
            env: each.variables(),
        })
        .collect();
    app.format.print_prose(&rows, &rows, || {
        let mut prose = Prose::default();
        prose.heading(outlook.map_or_else(|| format!("Would execute {}", text::count(plan.len(), "run")), Into::into));
        if let Some(Execution { suite, .. }) = plan.first() {
            let commands = [
                ("Setup", &suite.setup),
                ("Command", &suite.command),
                ("Collect", &suite.collect),
                ("Cleanup", &suite.cleanup),
                ("Reports", &suite.reports),
            ];
            commands.into_iter().for_each(|(label, command)| prose.field(label, command.as_ref()));
            prose.field(
                "Workflow",
                suite.github.as_ref().map(|on| format!("{} of {} at {}", on.workflow, on.repository, on.git_ref)),
            );
            prose.field("Prow job", suite.prow.as_ref().map(|on| &on.job));
            prose.field("Timeout", Some(text::duration(suite.timeout.as_secs_f64())));
        }
        let cells = |row: &Planned<'_>| {
            [
                Cell::plain(row.arm.map_or(row.name, String::as_str)),
                Cell::optional(pairs(row.matrix)),
                Cell::optional(pairs(&row.env)),
            ]
        };
        prose.table(Table::new([Text("Execution"), Text("Matrix"), Text("Variables")], rows.iter().map(cells)));
        prose
    })
}

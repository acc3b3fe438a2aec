use analysis::Analysis;
use anyhow::{Result, bail};
use model::{Window, text};
use serde::Serialize;
use service::Queries;

use super::{
    output::{Exit, Format, Table},
    tables,
};
use crate::filter::FilterArgs;

/// How many rows a person is shown unless they ask for more.
const SHORT: usize = 20;

pub(super) const EXAMPLES: &str = "\
Examples:
  flakescope report tests --branch main --days 14
  flakescope report failures --format json
  flakescope report rates --by mode";

#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(value_enum)]
    report: Report,
    /// For `rates`: job, branch, region, or the name of another dimension [default: job]
    #[arg(long, value_name = "DIMENSION")]
    by: Option<String>,
    /// At most this many rows [default: 20 in text and Markdown, all in JSON and CSV]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Every row, also in text and Markdown
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    #[command(flatten)]
    filter: FilterArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Report {
    /// Each test's status and flake rate
    Tests,
    /// The share of each suite's runs in which something flaked
    Suites,
    /// The same for each region and suite
    Regions,
    /// The same for each job, or for each value of --by
    Rates,
    /// Failures by their signature
    Failures,
    /// Failures by their cluster of near-duplicate signatures
    Clusters,
    /// When tests began to fail, to flake or to slow down
    Changes,
    /// Runs, newest first
    Runs,
}

pub(super) async fn run(queries: &Queries, format: Format, args: Args) -> Result<Exit> {
    if args.by.is_some() && args.report != Report::Rates {
        bail!("--by goes with `report rates`");
    }
    let (analysis, window) = queries.snapshots.analyse(&args.filter.into(), args.report == Report::Changes).await?;
    let is_short = matches!(format, Format::Text | Format::Markdown) && !args.all && args.limit.is_none();
    let printer = Printer { format, limit: args.limit.or(is_short.then_some(SHORT)), scope: scope(&analysis, window) };
    match args.report {
        Report::Tests => {
            let rows = analysis.tests();
            let troubled = rows.iter().take_while(|row| !is_short || row.failed + row.retried > 0).count();
            printer.print(&rows[..troubled], |shown| tables::tests(shown, &rows))
        }
        Report::Suites => printer.print(&analysis.suite_rows(), tables::suites),
        Report::Regions => {
            printer.print(&analysis.region_rows(), |rows| tables::regions(rows, analysis.region_coverage()))
        }
        Report::Rates => printer.print(&analysis.rates(args.by.as_deref().unwrap_or("job")), tables::rates),
        Report::Failures => printer.print(&analysis.failure_rows(), tables::failures),
        Report::Clusters => printer.print(&analysis.cluster_rows(), tables::failures),
        Report::Changes => printer.print(&analysis.changes(), tables::changes),
        Report::Runs => printer.print(&analysis.runs(), tables::runs),
    }?;
    Ok(Exit::Yes)
}

struct Printer {
    format: Format,
    limit: Option<usize>,
    scope: String,
}

impl Printer {
    fn print<R: Serialize>(&self, rows: &[R], table: impl FnOnce(&[R]) -> Table) -> Result<()> {
        let shown = &rows[..self.limit.map_or(rows.len(), |limit| limit.min(rows.len()))];
        let more = (shown.len() < rows.len()).then(|| format!("{} more: use --all.", rows.len() - shown.len()));
        self.format.print_rows(shown, || table(shown).note(more).note(self.scope.clone()))
    }
}

/// Which runs an answer rests on, so that an empty or old one is not mistaken for good news.
pub(super) fn scope(analysis: &Analysis, window: Window) -> String {
    let runs = &analysis.history().runs;
    match runs.first().zip(runs.last()) {
        Some((first, last)) => {
            format!(
                "From {}, {} to {}.",
                text::count(runs.len(), "run"),
                first.run.started.date_naive(),
                last.run.started.date_naive()
            )
        }
        None => format!(
            "No stored run up to {} matches. Check the filters, or reach further back with --days.",
            window.until.date_naive()
        ),
    }
}

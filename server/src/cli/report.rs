use analysis::{Analysis, TestRow, UnstableNames, views::Scope};
use anyhow::{Result, bail};
use model::{Filter, text};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    output::{Exit, Format, Table, write_out},
    tables,
};
use crate::{backend::Backend, filter::FilterArgs, questions::Params};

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
    /// When tests began to fail, to flake or to slow down, and when that stopped
    Changes,
    /// Runs, newest first
    Runs,
}

/// The rows come straight from an analysis where there is a database, since it loads only what a report needs.
enum Rows<'a> {
    Here(Box<Analysis>),
    There(&'a Backend, Params),
}

impl Rows<'_> {
    async fn of<R: DeserializeOwned>(&self, question: &str, here: impl FnOnce(&Analysis) -> Vec<R>) -> Result<Vec<R>> {
        match self {
            Self::Here(analysis) => Ok(here(analysis)),
            Self::There(backend, params) => backend.list(question, params.clone()).await,
        }
    }
}

pub(super) async fn run(backend: &Backend, format: Format, args: Args) -> Result<Exit> {
    if args.by.is_some() && args.report != Report::Rates {
        bail!("--by goes with `report rates`");
    }
    let (filter, by) = (Filter::from(args.filter), args.by.as_deref());
    let (runs, rows) = match backend {
        Backend::Database { views, .. } => {
            let analysis = views.queries.snapshots.analyse(&filter, args.report == Report::Changes).await?;
            (analysis.scope_of_runs(), Rows::Here(analysis.into()))
        }
        Backend::Server(_) => {
            let params = Params::of(filter);
            (backend.scope(params.clone()).await?, Rows::There(backend, params.or("by", by)))
        }
    };
    let is_short = matches!(format, Format::Text | Format::Markdown) && !args.all && args.limit.is_none();
    let printer = Printer { format, limit: args.limit.or(is_short.then_some(SHORT)), scope: scope(runs) };
    match args.report {
        Report::Tests if format == Format::Json => {
            let rows = rows.of("tests", Analysis::tests).await?;
            write_out(|out| TestRow::write_json(printer.shown(&rows), out))
        }
        Report::Tests => {
            let rows = rows.of("tests", Analysis::tests).await?;
            let troubled = rows.iter().take_while(|row| !is_short || row.failed + row.retried > 0).count();
            printer.print(&rows[..troubled], |shown| {
                tables::tests(shown, &rows).note(UnstableNames::among(&rows).map(|names| names.to_string()))
            })
        }
        Report::Suites => printer.print(&rows.of("suites", Analysis::suite_rows).await?, tables::suites),
        Report::Regions => {
            let coverage = match &rows {
                Rows::Here(analysis) => analysis.region_coverage(),
                Rows::There(_, params) => backend.ask("region_coverage", params.clone()).await?,
            };
            printer.print(&rows.of("regions", Analysis::region_rows).await?, |rows| tables::regions(rows, coverage))
        }
        Report::Rates => printer.print(&rows.of("rates", |own| own.rates(by.unwrap_or("job"))).await?, tables::rates),
        Report::Failures => printer.print(&rows.of("failures", Analysis::failure_rows).await?, tables::failures),
        Report::Clusters => printer.print(&rows.of("clusters", Analysis::cluster_rows).await?, tables::failures),
        Report::Changes => printer.print(&rows.of("changes", Analysis::changes).await?, tables::changes),
        Report::Runs => printer.print(&rows.of("runs", Analysis::runs).await?, tables::runs),
    }?;
    Ok(Exit::Yes)
}

struct Printer {
    format: Format,
    limit: Option<usize>,
    scope: String,
}

impl Printer {
    fn shown<'r, R>(&self, rows: &'r [R]) -> &'r [R] {
        &rows[..self.limit.map_or(rows.len(), |limit| limit.min(rows.len()))]
    }

    fn print<R: Serialize>(&self, rows: &[R], table: impl FnOnce(&[R]) -> Table) -> Result<()> {
        let shown = self.shown(rows);
        let more = (shown.len() < rows.len()).then(|| format!("{} more: use --all.", rows.len() - shown.len()));
        self.format.print_rows(shown, || table(shown).note(more).note(self.scope.clone()))
    }
}

/// Which runs an answer rests on, so that an empty or old one is not mistaken for good news.
pub(super) fn scope(runs: Option<Scope>) -> String {
    match runs {
        Some(Scope { runs, first, last }) => {
            format!("From {}, {} to {}.", text::count(runs, "run"), first.date_naive(), last.date_naive())
        }
        None => "No stored run matches. Check the filters, or reach further back with --days.".into(),
    }
}

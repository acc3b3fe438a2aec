use analysis::quarantine::{Row, Runner, State, also_skipped};
use anyhow::{Result, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use model::{Filter, text};
use service::{
    Queries,
    queries::{Freshness, Snapshot},
};
use strum::VariantNames;

use super::output::{
    self, Cell,
    Column::{Number, Text, Wide},
    Exit, Format, Table, Tone,
};

pub(super) const EXAMPLES: &str = "\
Examples:
  flakescope quarantine add 'serves traffic' --reason 'load balancer race'
  ginkgo --skip \"$(flakescope quarantine list --for ginkgo)\" ./test/e2e";

const LIST_EXAMPLES: &str = "\
Examples:
  flakescope quarantine list
  go test -skip \"$(flakescope quarantine list --for go)\" ./...";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Quarantine a flaky test, until it has passed often enough in a row or the time is up
    #[command(
        after_help = "Examples:\n  flakescope quarantine add 'serves traffic' --reason 'load balancer race' --days 7"
    )]
    Add {
        /// Its id, its name, or a part of its name that no other test has
        test: String,
        /// Why, for the next reader
        #[arg(long)]
        reason: String,
        /// After how many days it expires
        #[arg(long, value_name = "N", default_value_t = 14, value_parser = clap::value_parser!(u32).range(1..=90))]
        days: u32,
    },
    /// Take a test off the list
    #[command(after_help = "Examples:\n  flakescope quarantine remove 'serves traffic'")]
    Remove {
        /// Its id, its name, or a part of its name that no other entry has
        test: String,
    },
    /// Print the list
    #[command(after_help = LIST_EXAMPLES)]
    List {
        /// Print only what makes this runner skip the active entries
        #[arg(long = "for", value_name = "RUNNER")]
        #[arg(value_parser = PossibleValuesParser::new(Runner::VARIANTS).try_map(|name| name.parse::<Runner>()))]
        runner: Option<Runner>,
    },
}

impl Command {
    pub(super) async fn run(self, queries: &Queries, project: Option<&str>, format: Format) -> Result<Exit> {
        match self {
            Self::List { runner: Some(runner) } => {
                output::print(&runner.skip_list(&queries.quarantine(project).await?))?;
                return Ok(Exit::Yes);
            }
            Self::List { runner: None } => {}
            Self::Add { test, reason, days } => add(queries, project, &test, reason, days).await?,
            Self::Remove { test } => {
                let rows = queries.quarantine(project).await?;
                let Row { entry, .. } = pick(&rows, &test, |row| (row.entry.id, &row.entry.name))?;
                queries.decisions.end_quarantine(&entry.project, entry.id).await?;
            }
        }
        let rows = queries.quarantine(project).await?;
        format.print_rows(&rows, || table(&rows))?;
        Ok(Exit::Yes)
    }
}

async fn add(queries: &Queries, project: Option<&str>, wanted: &str, reason: String, days: u32) -> Result<()> {
    let snapshot = queries.snapshots.get(&Filter::of(project), Freshness::Exact).await?;
    let tests = snapshot.tests();
    let test = pick(tests, &current_id(&snapshot, wanted), |row| (row.id, &row.name))?;
    queries.decisions.quarantine(test, reason, days).await?;
    for advice in queries.advice(&snapshot).await?.advice.iter().filter(|advice| advice.is_hidden_by_skipping(test.id))
    {
        eprintln!("warning: this hides a known cause ({}): see `flakescope recommend {}`", advice.reason, advice.id);
    }
    for other in also_skipped(test, tests) {
        eprintln!("warning: the test runner may not tell it from {}, and skip that too", text::one_line(&other.name));
    }
    Ok(())
}

/// An id from before a test's identity was read better still names it.
fn current_id(snapshot: &Snapshot, wanted: &str) -> String {
    let history = snapshot.analysis.history();
    let test = wanted.parse().ok().and_then(|id| history.find_test(id));
    test.map_or_else(|| wanted.into(), |test| history.test(test).id.to_string())
}

fn table(rows: &[Row]) -> Table {
    let cells = |Row { entry, state, passes }: &Row| {
        let state = Cell::new(state, if *state == State::Active { Tone::Warning } else { Tone::Faint });
        let passes = Cell::plain(format!("{passes} of {}", entry.passes_to_exit));
        [state, Cell::plain(entry.expires.date_naive()), passes, Cell::plain(&entry.reason), Cell::plain(&entry.name)]
    };
    let table = Table::new(
        [Text("State"), Text("Expires"), Number("Passes in a row"), Wide("Reason"), Wide("Test")],
        rows.iter().map(cells),
    );
    table.note(rows.is_empty().then(|| "No test is quarantined.".to_owned()))
}

/// The one item that has this id or this name, or else the one that has it as a part of its name.
fn pick<'a, T>(items: &'a [T], wanted: &str, key: impl Fn(&T) -> (model::Id, &str)) -> Result<&'a T> {
    let exact: Vec<&T> =
        items.iter().filter(|item| key(item).0.to_string() == wanted || key(item).1 == wanted).collect();
    let found =
        if exact.is_empty() { items.iter().filter(|item| key(item).1.contains(wanted)).collect() } else { exact };
    match found[..] {
        [only] => Ok(only),
        [] => bail!("no test matches {wanted:?}"),
        _ => {
            let some = found
                .iter()
                .take(5)
                .map(|item| format!("\n  {}  {}", key(item).0, text::one_line(key(item).1)))
                .collect::<String>();
            bail!("{} tests match {wanted:?}; name one by its id:{some}", found.len())
        }
    }
}

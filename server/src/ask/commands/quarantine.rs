use std::sync::Arc;

use analysis::{
    Advice, AdviceKind, AdviceState,
    quarantine::{Row, Runner, State, also_skipped},
};
use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use model::{Filter, text};
use strum::VariantNames;

use crate::{
    app::App,
    ask::Snapshot,
    ask::{
        Freshness,
        quarantine::{pick, skip_list},
    },
    cli::Exit,
    output::{
        self, Cell,
        Column::{Number, Text, Wide},
        Table, Tone,
    },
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
    pub(super) async fn run(self, app: &Arc<App>) -> Result<Exit> {
        let project = app.project.as_deref();
        match self {
            Self::List { runner: Some(runner) } => {
                output::print(&skip_list(runner, &app.quarantine(project).await?))?;
                return Ok(Exit::Yes);
            }
            Self::List { runner: None } => {}
            Self::Add { test, reason, days } => add(app, &test, reason, days).await?,
            Self::Remove { test } => {
                let rows = app.quarantine(project).await?;
                app.remove_from_quarantine(&pick(&rows, &test, |row| (row.entry.id, &row.entry.name))?.entry).await?;
            }
        }
        let rows = app.quarantine(project).await?;
        app.format.print_rows(&rows, || table(&rows))?;
        Ok(Exit::Yes)
    }
}

async fn add(app: &Arc<App>, wanted: &str, reason: String, days: u32) -> Result<()> {
    let filter = Filter { project: app.project.clone(), ..Filter::default() };
    let snapshot = app.snapshot(&filter, Freshness::Exact).await?;
    let tests = snapshot.tests();
    let test = pick(&tests, &current_id(&snapshot, wanted), |row| (row.id, &row.name))?;
    app.add_to_quarantine(test, reason, days).await?;
    let is_hidden = |advice: &&Advice| {
        // Where no cure is known, and nothing else fails with it, there is nothing to hide.
        let is_own_flake = advice.kind == AdviceKind::Quarantine
            || advice.kind == AdviceKind::FixCause && advice.test_ids.len() == 1 && advice.commits.is_none();
        advice.state == AdviceState::Open && !is_own_flake && advice.test_ids.contains(&test.id)
    };
    for advice in app.advice(&snapshot).await?.advice.iter().filter(is_hidden) {
        eprintln!("warning: this hides a known cause ({}): see `flakescope recommend {}`", advice.reason, advice.id);
    }
    for other in also_skipped(test, &tests) {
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

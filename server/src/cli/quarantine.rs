use analysis::quarantine::{Row, Runner, State};
use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use model::{Filter, text};
use service::triage::{Action, Request};
use strum::VariantNames;

use super::output::{
    self, Cell,
    Column::{Number, Text, Wide},
    Exit, Format, Table, Tone,
};
use crate::{backend::Backend, questions::Params};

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
    pub(super) async fn run(self, backend: &Backend, project: Option<&str>, format: Format) -> Result<Exit> {
        let (request, runner) = match self {
            Self::List { runner } => (None, runner),
            Self::Add { test, reason, days } => {
                (Some((Action::Quarantine { test, days: Some(days) }, Some(reason))), None)
            }
            Self::Remove { test } => (Some((Action::Release { test }, None)), None),
        };
        if let Some((action, reason)) = request {
            let done = backend.act(Filter::of(project), Request { action, reason, seen: None }).await?;
            done.warnings.iter().for_each(|warning| eprintln!("warning: {}", text::one_line(warning)));
        }
        let rows: Vec<Row> = backend.list("quarantine", Params::default().or("project", project)).await?;
        match runner {
            Some(runner) => output::print(&runner.skip_list(&rows)),
            None => format.print_rows(&rows, || table(&rows)),
        }?;
        Ok(Exit::Yes)
    }
}

fn table(rows: &[Row]) -> Table {
    let cells = |Row { entry, state, passes, broken }: &Row| {
        let state = match broken {
            true => Cell::new(format!("{state}, now broken"), Tone::Bad),
            false => Cell::new(state, if *state == State::Active { Tone::Warning } else { Tone::Faint }),
        };
        let passes = Cell::plain(format!("{passes} of {}", entry.passes_to_exit));
        [state, Cell::plain(entry.expires.date_naive()), passes, Cell::plain(&entry.reason), Cell::plain(&entry.name)]
    };
    let table = Table::new(
        [Text("State"), Text("Expires"), Number("Passes in a row"), Wide("Reason"), Wide("Test")],
        rows.iter().map(cells),
    );
    table.note(rows.is_empty().then(|| "No test is quarantined.".to_owned()))
}

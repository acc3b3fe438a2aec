//! `flakescope search`.

use std::io::{self, Read};

use anyhow::{Context, Result, bail};
use service::queries::Found;

use super::{
    output::{Exit, Format, Prose},
    tables,
};
use crate::{backend::Backend, filter::FilterArgs, questions::Params};

pub(super) const EXAMPLES: &str = "\
Examples:
  flakescope search 'dial tcp 10.0.0.7:5432: connection refused'
  flakescope search tests/test_cart.py::test_adds
  pbpaste | flakescope search -

It exits 1 where nothing is found.";

const MOST_BYTES: u64 = 1 << 20;
/// So many fit into a URL, however they are escaped. The middle of a longer text is left out.
const SENT_CHARACTERS: usize = 2000;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// An error or a test's name, as a build prints it; - for stdin
    #[arg(required = true, value_name = "TEXT")]
    words: Vec<String>,
    #[command(flatten)]
    filter: FilterArgs,
}

pub(super) async fn run(backend: &Backend, format: Format, args: Args) -> Result<Exit> {
    let mut pasted = args.words.join(" ");
    if pasted == "-" {
        let mut bytes = Vec::new();
        io::stdin().take(MOST_BYTES + 1).read_to_end(&mut bytes).context("cannot read stdin")?;
        if bytes.len() as u64 > MOST_BYTES {
            bail!("stdin has more than 1 MiB: give one error, or find it in a whole log with `flakescope diagnose`");
        }
        pasted = String::from_utf8_lossy(&bytes).into_owned();
    }
    if pasted.trim().is_empty() {
        bail!("there is nothing to search for: give an error or a test's name");
    }
    let found: Found = match backend {
        Backend::Database { views, .. } => views.search(&args.filter.into(), pasted).await?,
        Backend::Server(_) => {
            let short = model::text::elide(&pasted, SENT_CHARACTERS);
            backend.ask("search", Params::of(args.filter.into()).with("q", short)).await?
        }
    };
    let is_empty = found.clusters.is_empty() && found.tests.is_empty();
    format.print_prose(&found, &found.clusters, || {
        let mut prose = Prose::default();
        if !found.clusters.is_empty() {
            prose.heading(if found.nearest { "The nearest failures" } else { "Failures" });
            prose.table(tables::failures(&found.clusters));
        }
        if !found.tests.is_empty() {
            prose.heading("Tests");
            prose.table(tables::tests(&found.tests, &found.tests));
        }
        if is_empty {
            prose.paragraph("No failure and no test in this window is like that. Reach further back with --days.");
        }
        prose
    })?;
    Ok(if is_empty { Exit::No } else { Exit::Yes })
}

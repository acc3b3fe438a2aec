//! `flakescope diagnose`.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use ingest::normalize::{Baseline, Normalizer};
use model::text;

use super::output::{Exit, Format, Prose};

pub(super) const EXAMPLES: &str = "\
Examples:
  flakescope diagnose job.log
  flakescope diagnose failed.log --baseline passed.log
  gh api repos/OWNER/NAME/actions/jobs/ID/logs | flakescope diagnose -";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The log of a failed job, gzipped or not; - for stdin
    log: PathBuf,
    /// The log of a passing run of the same job, whose errors are then no cause; repeatable
    #[arg(long, value_name = "PASSING_LOG")]
    baseline: Vec<PathBuf>,
}

pub(super) fn run(normalizer: &Normalizer, format: Format, args: &Args) -> Result<Exit> {
    let mut baseline = Baseline::default();
    for path in &args.baseline {
        read(path, |log| baseline.learn(log))?;
    }
    let found = read(&args.log, |log| normalizer.diagnose_log(log, &baseline))?;
    if found.excerpts.is_empty() {
        bail!("{} is empty: give the log of a failed job", args.log.display());
    }
    format.print_prose(&found, &found.excerpts, || {
        let mut prose = Prose::default();
        prose.heading(format!("{}: {}", found.category, text::elide(&text::one_line(&found.summary), 300)));
        prose.field("Signature", Some(found.signature));
        for excerpt in &found.excerpts {
            prose.heading(format!("Lines {} to {}", excerpt.first_line, excerpt.last_line));
            prose.quote(&excerpt.text);
        }
        prose
    })?;
    Ok(Exit::Yes)
}

fn read<T>(path: &Path, reader: impl FnOnce(&mut dyn Read) -> io::Result<T>) -> Result<T> {
    match path.to_str() {
        Some("-") => reader(&mut io::stdin()),
        _ => File::open(path).and_then(|mut file| reader(&mut file)),
    }
    .with_context(|| format!("cannot read {}", path.display()))
}

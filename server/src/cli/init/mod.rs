//! `flakescope init`.

mod checkout;
mod first_look;
mod template;

use std::{fs, io::Write, path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail};
use store::Address;
use tokio::time::Instant;

use super::output::{self, Exit, Format};
use crate::{config::Config, services::Services};

pub(super) const EXAMPLES: &str = "\
Examples:
  flakescope init                                 In a checkout of a GitHub repository
  flakescope init gs://BUCKET/logs/JOB --sync     Write the config, read the job and print the findings
  flakescope init acme/shop --output -            Only print a config";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// OWNER/REPO or its URL, a Prow job (gs://… or any page of it), or a TestGrid URL [default: this checkout's
    /// repository on GitHub]
    #[arg(value_name = "SOURCE")]
    sources: Vec<String>,
    /// Where to write the config; - for stdout
    #[arg(long, short, value_name = "FILE", default_value = "flakescope.toml")]
    output: PathBuf,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
    /// Also read the newest runs and print the first findings, as it does without a SOURCE
    #[arg(long)]
    sync: bool,
    /// Stop reading GitHub after this long, and leave the older runs to `sync`
    #[arg(long, value_name = "DURATION", default_value = "40s", value_parser = humantime::parse_duration)]
    read_for: Duration,
}

pub(super) async fn run(args: &Args, address: &Address, project: Option<&str>, format: Format) -> Result<Exit> {
    let deadline = Instant::now().checked_add(args.read_for).context("--read-for is too long")?;
    let (file, is_printed) = (args.output.display(), args.output.as_os_str() == "-");
    if args.output.exists() && !args.force && !is_printed {
        bail!(
            "{file} exists. Run `flakescope sync` to read its sources, or pass --force to replace it, or --output - to \
             print what to add to it"
        );
    }
    let entry = |source: &String| template::entry(source).with_context(|| source.clone());
    let entries = match args.sources.is_empty() {
        true => vec![checkout::entry().await?],
        false => args.sources.iter().map(entry).collect::<Result<_>>()?,
    };
    let config = template::config(project, &entries);
    if is_printed {
        return output::print(&config).map(|()| Exit::Yes);
    }
    let opened = fs::File::options().write(true).create(true).truncate(true).create_new(!args.force).open(&args.output);
    opened
        .and_then(|mut opened| opened.write_all(config.as_bytes()))
        .with_context(|| format!("cannot write {file}"))?;
    if !args.sync && !args.sources.is_empty() {
        eprintln!("Wrote {file}. Next: `flakescope sync`, then `flakescope recommend` or `flakescope serve`.");
        return Ok(Exit::Yes);
    }
    eprintln!("Wrote {file}. Reading the newest runs into {address}…");
    let services = Services::new(Config::load(Some(&args.output), project)?, address.clone(), None, false);
    let exit = first_look::run(&services, deadline, format).await;
    services.queries.database.close().await;
    exit
}

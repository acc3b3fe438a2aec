//! `flakescope init`. It asks no service anything: the config is made from what the user pasted.

use std::{fmt::Write as _, fs, io, path::PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use ingest::sources::{prow, testgrid};
use remote::github::Repository;
use url::Url;

use super::output::{self, Exit};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// OWNER/REPO or its URL, a Prow job (gs://… or any page of it), or a TestGrid URL
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<String>,
    /// Where to write it; - for stdout
    #[arg(long, short, value_name = "FILE", default_value = "flakescope.toml")]
    output: PathBuf,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
}

const HEAD: &str = "\
# flakescope's config. `flakescope sync` reads every source once; `flakescope serve` keeps them current.
# Secrets never go in this file: it only names the environment variables that hold them.
";

const COMMON: &str = "\
# days = 30                   # how far back to read
# stale_after = \"7d\"          # with no run for this long, the source is reported as quiet
# project = \"NAME\"            # to keep several projects apart in one database
";

const GITHUB: &str = "\
# Needs GITHUB_TOKEN with \"Actions: read\", \"Pull requests: read\" and \"Contents: read\".
# jobs = [\"e2e*\"]             # only these jobs
# artifacts = [\"junit-*\"]     # only these artifacts
# matrix = [\"suite\", \"os\"]    # what the values in a job's name are; by default from the workflow's file
# app_id = 123456             # sign in as a GitHub App, with its key in GITHUB_APP_PRIVATE_KEY
";

const PROW: &str = "\
# A list reads several jobs. A presubmit is under pr-logs/directory/JOB, other jobs under logs/JOB.
# A private bucket needs GOOGLE_APPLICATION_CREDENTIALS, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
";

const TESTGRID: &str = "\
follow = true                 # read each build from its Prow bucket, which has times, steps and regions
# branch = \"main\"             # TestGrid itself does not say which branch a tab tests
";

const TAIL: &str = "
# [serve]
# sync_every = \"10m\"
";

pub(super) fn run(args: &Args, project: Option<&str>) -> Result<Exit> {
    let mut config = String::from(HEAD);
    if let Some(project) = project {
        writeln!(config, "\nproject = {}", quoted(project))?;
    }
    for source in &args.sources {
        write!(config, "\n[[sources]]\n{}{COMMON}", entry(source).with_context(|| source.clone())?)?;
    }
    config.push_str(TAIL);
    let file = args.output.display();
    if args.output.as_os_str() == "-" {
        return output::print(&config).map(|()| Exit::Yes);
    }
    let opened = fs::File::options().write(true).create(true).truncate(true).create_new(!args.force).open(&args.output);
    match opened.and_then(|mut opened| io::Write::write_all(&mut opened, config.as_bytes())) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            bail!("{file} exists: pass --force to replace it, or --output - to print what to add to it")
        }
        written => written.with_context(|| format!("cannot write {file}"))?,
    }
    eprintln!("Wrote {file}. Next: `flakescope sync`, then `flakescope recommend` or `flakescope serve`.");
    Ok(Exit::Yes)
}

fn quoted(text: impl ToString) -> String {
    toml::Value::String(text.to_string()).to_string()
}

fn entry(source: &str) -> Result<String> {
    let url = Url::parse(source).ok().filter(Url::has_host);
    let host = url.as_ref().and_then(Url::host_str).unwrap_or_default();
    let location = source.parse::<prow::Location>();
    match (&url, location) {
        (Some(url), _) if host.starts_with("github.") || url.path().contains("/actions") => github_entry(url),
        (Some(_), Ok(location)) => {
            let job = location.whole_job();
            let deck = match &job {
                prow::Location::Bucket { deck: Some(deck), .. } => format!("prow_url = {}\n", quoted(deck)),
                _ => String::new(),
            };
            Ok(format!("prow = {}\n{deck}{PROW}", quoted(job)))
        }
        (Some(url), Err(why)) if host.starts_with("prow") || url.path().starts_with("/view/") => Err(anyhow!(why)),
        (Some(_), Err(_)) => {
            let location: testgrid::Location = source.parse().map_err(|why: String| anyhow!(why))?;
            Ok(format!("testgrid = {}\n{TESTGRID}", quoted(location)))
        }
        (None, _) if std::path::Path::new(source).is_dir() => Ok(format!("prow = {}\n", quoted(source))),
        (None, _) => {
            let repository: Repository =
                source.parse().map_err(|_| anyhow!("neither OWNER/REPO, a URL nor a folder"))?;
            Ok(format!("github = {}\n{}{GITHUB}", quoted(repository), workflows(None)))
        }
    }
}

fn github_entry(url: &Url) -> Result<String> {
    let parts: Vec<&str> = url.path().split('/').filter(|part| !part.is_empty()).collect();
    let name = parts[..parts.len().min(2)].join("/");
    let repository: Repository = name.trim_end_matches(".git").parse().map_err(|why: String| anyhow!(why))?;
    let workflow = parts.iter().position(|part| *part == "workflows").and_then(|index| parts.get(index + 1));
    let api = match url.host_str() {
        Some("github.com") => String::new(),
        _ => format!("api_url = {}\n", quoted(format!("{}/api/v3", url.origin().ascii_serialization()))),
    };
    Ok(format!("github = {}\n{api}{}{GITHUB}", quoted(repository), workflows(workflow.copied())))
}

fn workflows(file: Option<&str>) -> String {
    let example =
        || "# workflows = [\"e2e.yaml\"]    # only these workflows, which saves most of the requests\n".into();
    file.map_or_else(example, |file| format!("workflows = [{}]\n", quoted(file)))
}

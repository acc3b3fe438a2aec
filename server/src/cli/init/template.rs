//! The text of a new config.

use std::path::Path;

use anyhow::{Result, anyhow};
use ingest::sources::{prow, testgrid};
use remote::github::Repository;
use url::Url;

const HEAD: &str = "\
# flakescope's config. `flakescope sync` reads every source once; `flakescope serve` keeps them current.
# Secrets never go in this file: it only names the environment variables that hold them.
";

const COMMON: &str = "\
# days = 30                   # how far back to read
# stale_after = \"7d\"          # with no run for this long, the source is reported as quiet
# project = \"NAME\"            # to keep several projects apart in one database
";

/// Below this, a rate's interval is too wide to act on.
const REACH_BACK: &str = "min_runs = 50                 # if its jobs have fewer runs than this in 30 days, read 90\n";

const GITHUB: &str = "\
# Needs GITHUB_TOKEN or a signed-in `gh`, with read access to Actions, Checks, Pull requests and Contents.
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

pub(super) fn config(project: Option<&str>, entries: &[String]) -> String {
    let project = project.map(|name| format!("\nproject = {}\n", quoted(name))).unwrap_or_default();
    let sources: String = entries.iter().flat_map(|entry| ["\n[[sources]]\n", entry, COMMON]).collect();
    format!("{HEAD}{project}{sources}{TAIL}")
}

fn quoted(text: impl ToString) -> String {
    toml::Value::String(text.to_string()).to_string()
}

/// From what the user pasted, without asking any service.
pub(super) fn entry(source: &str) -> Result<String> {
    let url = Url::parse(source).ok().filter(Url::has_host);
    let host = url.as_ref().and_then(Url::host_str).unwrap_or_default();
    let location = source.parse::<prow::Location>();
    match (&url, location) {
        (Some(url), _) if host.starts_with("github.") || url.path().contains("/actions") => of_github_page(url),
        (Some(_), Ok(location)) => {
            let job = location.whole_job();
            let deck = match &job {
                prow::Location::Bucket { deck: Some(deck), .. } => format!("prow_url = {}\n", quoted(deck)),
                _ => String::new(),
            };
            Ok(format!("prow = {}\n{deck}{REACH_BACK}{PROW}", quoted(job)))
        }
        (Some(url), Err(why)) if host.starts_with("prow") || url.path().starts_with("/view/") => Err(anyhow!(why)),
        (Some(_), Err(_)) => {
            let location: testgrid::Location = source.parse().map_err(|why: String| anyhow!(why))?;
            Ok(format!("testgrid = {}\n{REACH_BACK}{TESTGRID}", quoted(location)))
        }
        (None, _) if Path::new(source).is_dir() => Ok(format!("prow = {}\n", quoted(source))),
        (None, _) => {
            let repository = source.parse().map_err(|_| anyhow!("neither OWNER/REPO, a URL nor a folder"))?;
            Ok(github(&repository, None, &[]))
        }
    }
}

fn of_github_page(url: &Url) -> Result<String> {
    let parts: Vec<&str> = url.path().split('/').filter(|part| !part.is_empty()).collect();
    let name = parts[..parts.len().min(2)].join("/");
    let repository = name.trim_end_matches(".git").parse().map_err(|why: String| anyhow!(why))?;
    let workflow = parts.iter().position(|part| *part == "workflows").and_then(|index| parts.get(index + 1));
    let api = (url.host_str() != Some("github.com")).then(|| format!("{}/api/v3", url.origin().ascii_serialization()));
    Ok(github(&repository, api.as_deref(), workflow.copied().as_slice()))
}

pub(super) fn github(repository: &Repository, api: Option<&str>, workflows: &[&str]) -> String {
    let api = api.map(|url| format!("api_url = {}\n", quoted(url))).unwrap_or_default();
    let workflows = match workflows {
        [] => "# workflows = [\"e2e.yaml\"]    # only these workflows, which saves most of the requests".into(),
        files => format!("workflows = {}", toml::Value::from(files.to_vec())),
    };
    format!("github = {}\n{api}{workflows}\n{REACH_BACK}{GITHUB}", quoted(repository))
}

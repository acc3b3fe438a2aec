//! Works a source out from the Git checkout that the user stands in.

use std::path::Path;

use anyhow::{Context, Result, bail};
use ingest::sources::github::{Purpose, purposes};
use model::text;
use remote::{
    GitHubAccess,
    github::{PUBLIC_API, Repository},
    variable,
};
use url::Url;

use super::template;
use crate::run_args::page_of_repository;

const ELSEWHERE: &str = "You can also name a source, as in `flakescope init OWNER/REPO` or `flakescope init \
    gs://BUCKET/logs/JOB`, or store reports from any CI system with `flakescope ingest junit --each reports/*`";

/// The config's entry for the repository. It tells on stderr what it chose.
pub(super) async fn entry() -> Result<String> {
    let root =
        git(&["rev-parse", "--show-toplevel"]).with_context(|| format!("this is no Git checkout. {ELSEWHERE}"))?;
    let api = variable("GITHUB_API_URL").filter(|api| api != PUBLIC_API);
    let (remote, repository) = repository(api.is_some())?;
    let github = GitHubAccess::default().client(repository.clone())?;
    if github.is_anonymous() {
        bail!(
            "GitHub gives the logs and reports of {repository} only for a token. Run `gh auth login`, or set GITHUB_TOKEN \
             to a token that may read its Actions, Checks, Pull requests and Contents"
        );
    }
    eprintln!("Repository: {repository}, from the remote {}.", text::one_line(&remote));

    let all = purposes(&github, Path::new(&root)).await?;
    let with = |wanted| Vec::from_iter(all.iter().filter(|(_, own)| **own == wanted).map(|(file, _)| file.as_str()));
    let tests = with(Purpose::Tests);
    if all.is_empty() {
        bail!("{repository} has no GitHub Actions workflow. {ELSEWHERE}");
    } else if tests.is_empty() {
        eprintln!("No workflow seems to run tests, so all are read.");
    } else {
        eprintln!("Workflows that run tests: {}.", text::one_line(&text::list(&tests)));
        for (purpose, why) in
            [(Purpose::Reusable, "reusable"), (Purpose::Chore, "chores"), (Purpose::Disabled, "disabled")]
        {
            if !with(purpose).is_empty() {
                eprintln!("Left out as {why}: {}.", text::one_line(&text::list(with(purpose))));
            }
        }
    }
    Ok(template::github(&repository, api.as_deref(), &tests))
}

/// With the name of its remote. A token must not go to a host that is only guessed to be GitHub, so any other than
/// github.com must be named.
fn repository(is_api_named: bool) -> Result<(String, Repository)> {
    let remotes = git(&["remote"]).unwrap_or_default();
    // A fork's own runs are few: the history is upstream.
    let usual = ["upstream", "origin"].into_iter().find(|name| remotes.lines().any(|remote| remote == *name));
    let remote =
        usual.or(remotes.lines().next()).with_context(|| format!("this checkout has no remote. {ELSEWHERE}"))?;
    let page = git(&["remote", "get-url", "--", remote]).and_then(|address| page_of_repository(&address));
    let page = page.and_then(|page| Url::parse(&page).ok());
    let (host, path) = page.as_ref().map_or(("", ""), |page| (page.host_str().unwrap_or_default(), page.path()));
    // People with two accounts give the host an alias in their SSH config.
    let is_github = matches!(host, "github.com" | "ssh.github.com") || host.starts_with("github.com-");
    match path.trim_start_matches('/').parse() {
        Ok(repository) if is_github || is_api_named => Ok((remote.into(), repository)),
        Ok(_) => bail!(
            "the remote {remote} is on {host}. If that is GitHub Enterprise, set GITHUB_API_URL to https://{host}/api/v3. \
             {ELSEWHERE}"
        ),
        Err(_) => bail!("the remote {remote} is no GitHub repository. {ELSEWHERE}"),
    }
}

fn git(arguments: &[&str]) -> Option<String> {
    runner::git(Path::new("."), arguments, "").ok()
}

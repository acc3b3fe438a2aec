//! Asks a repository whether commits contain a fix: the checkout beside the config, and then GitHub.

use std::{path::Path, process::Stdio};

use analysis::triage::Ancestry;
use remote::{GitHubAccess, github::GitHub};
use serde::Deserialize;
use tokio::process::Command;

use crate::Sources;

/// In one round, for one fix.
const MOST_ASKED: usize = 100;
/// After so many commits in a row without it, the older ones are not asked about.
const OLD_ENOUGH: usize = 3;

/// Adds to `told` what can be learnt of `commits`, which are the newest first and each have their repository.
pub(super) async fn place(
    folder: &Path,
    sources: &Sources,
    fix: &str,
    commits: Vec<(String, Option<String>)>,
    told: &mut Ancestry,
) {
    let is_in_checkout = git(folder, &["cat-file", "-e", &format!("{fix}^{{commit}}")]).await == Some(true);
    // It has lost the commits between, and would say no.
    let is_shallow = folder.join(".git/shallow").exists();
    let (mut without, mut may_ask_github) = (0, true);
    for (commit, repository) in commits.into_iter().filter(|(commit, _)| is_commit(commit)).take(MOST_ASKED) {
        let mut answer = told.get(&commit).copied();
        if answer.is_none() && is_in_checkout {
            answer =
                git(folder, &["merge-base", "--is-ancestor", fix, &commit]).await.filter(|has| *has || !is_shallow);
        }
        if answer.is_none()
            && may_ask_github
            && let Some(github) = repository.and_then(|name| client(sources, &name))
        {
            answer = compare(&github, fix, &commit).await;
            may_ask_github = answer.is_some();
        }
        without = if answer == Some(false) { without + 1 } else { 0 };
        told.extend(answer.map(|answer| (commit, answer)));
        if without == OLD_ENOUGH {
            break;
        }
    }
}

/// Nothing else from CI may reach git's command line or a URL.
pub(super) fn is_commit(text: &str) -> bool {
    (7..=64).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Its yes or no. None where it could not tell.
async fn git(folder: &Path, arguments: &[&str]) -> Option<bool> {
    let mut git = Command::new("git");
    git.arg("-C").arg(folder).args(arguments).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    git.status().await.ok()?.code().filter(|code| *code <= 1).map(|code| code == 0)
}

/// A repository that no source reads, as with Prow, is asked about only where a token was given.
fn client(sources: &Sources, repository: &str) -> Option<GitHub> {
    let has_token = || remote::secret("GITHUB_TOKEN").or_else(|| remote::secret("GH_TOKEN"));
    sources
        .client(repository)
        .ok()
        .or_else(|| has_token().and(GitHubAccess::default().client(repository.parse().ok()?).ok()))
}

async fn compare(github: &GitHub, fix: &str, commit: &str) -> Option<bool> {
    #[derive(Deserialize)]
    struct Comparison {
        status: String,
    }
    let compared = github.get::<Comparison>(&format!("compare/{fix}...{commit}"), &[("per_page", "1")]).await;
    let Comparison { status } = compared.inspect_err(|error| tracing::warn!(%error, "cannot place a fix")).ok()?;
    Some(matches!(status.as_str(), "ahead" | "identical"))
}

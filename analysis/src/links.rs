//! How findings point at the runs and commits behind them.

use std::fmt;

use model::{Id, Origin, Run, Time, text};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RunLink {
    pub id: Id,
    pub job: String,
    pub build: String,
    #[schema(value_type = String, format = DateTime)]
    pub started: Time,
    pub url: Option<String>,
}

impl From<&Run> for RunLink {
    fn from(run: &Run) -> Self {
        Self {
            id: run.id(),
            job: run.key.job.clone(),
            build: run.key.build.clone(),
            started: run.started,
            url: page_of(run),
        }
    }
}

pub(crate) fn page_of(run: &Run) -> Option<String> {
    run.url.as_deref().and_then(text::web_link).map(Into::into)
}

/// The culprit is after `good`, and at or before `bad`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct Commits {
    pub good: String,
    pub bad: String,
    pub compare_url: Option<String>,
}

impl Commits {
    pub(crate) fn between(good: &Run, bad: &Run) -> Option<Self> {
        let (from, to) = (good.commit.clone()?, bad.commit.clone()?);
        let url = compare_url(bad, &from, &to).filter(|_| from != to);
        Some(Self { good: from, bad: to, compare_url: url.filter(|url| text::web_link(url).is_some()) })
    }

    /// "in 1a2b3c4d..5e6f7a8b", or that no commit is to blame.
    pub fn blame(&self) -> String {
        if self.good == self.bad {
            format!(
                "with no new commit (it stayed at {}), so something outside the repository changed",
                text::short_commit(&self.bad)
            )
        } else {
            format!("in {self}")
        }
    }
}

impl fmt::Display for Commits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}..{}", text::short_commit(&self.good), text::short_commit(&self.bad))
    }
}

fn compare_url(run: &Run, from: &str, to: &str) -> Option<String> {
    let page = run.url.as_deref().unwrap_or_default();
    let repository = match (&run.repository_url, page.split_once("/actions/").or_else(|| page.split_once("/-/"))) {
        (Some(repository), _) => repository.trim_end_matches('/').to_owned(),
        // A run's page on Actions or GitLab is under its repository's.
        (None, Some((repository, _))) => repository.to_owned(),
        // Prow serves GitHub's repositories, and a bare `OWNER/NAME` most often means one too.
        (None, None) => {
            let name = run.repository.as_deref().filter(|_| run.origin != Origin::Files || page.is_empty())?;
            name.split_once('/')
                .filter(|(owner, _)| !owner.contains('.'))
                .map(|_| format!("https://github.com/{name}"))?
        }
    };
    Some(match () {
        () if page.contains("/-/") || repository.contains("//gitlab.") => {
            format!("{repository}/-/compare/{from}...{to}")
        }
        () if repository.contains("/_git/") => {
            format!("{repository}/branchCompare?baseVersion=GC{from}&targetVersion=GC{to}")
        }
        () if repository.contains("//bitbucket.org/") => format!("{repository}/branches/compare/{to}%0D{from}"),
        () => format!("{repository}/compare/{from}...{to}"),
    })
}

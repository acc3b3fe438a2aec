//! How findings point at the runs and commits behind them.

use std::fmt;

use model::{Id, Origin, Run, Time, text};
use serde::Serialize;
use utoipa::ToSchema;

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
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
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, ToSchema)]
pub struct Commits {
    pub good: String,
    pub bad: String,
    pub compare_url: Option<String>,
}

impl Commits {
    pub(crate) fn between(good: &Run, bad: &Run) -> Option<Self> {
        let (from, to) = (good.commit.clone()?, bad.commit.clone()?);
        let url =
            repository_url(bad).filter(|_| from != to).map(|repository| format!("{repository}/compare/{from}...{to}"));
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

/// An Actions run's page is on its repository's own host. Prow serves GitHub's repositories.
fn repository_url(run: &Run) -> Option<String> {
    let on_actions =
        run.url.as_deref().filter(|_| run.origin == Origin::GitHub).and_then(|url| url.split_once("/actions/"));
    on_actions.map(|(repository, _)| repository.to_owned()).or_else(|| {
        let repository = run.repository.as_deref()?;
        let (owner, _) = repository.split_once('/')?;
        (!owner.contains('.')).then(|| format!("https://github.com/{repository}"))
    })
}

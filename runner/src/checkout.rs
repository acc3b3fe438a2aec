//! The code that a suite runs on.

use std::{path::PathBuf, sync::Arc};

use crate::{
    Commit, Error, Home, Suite,
    git::{Worktree, git},
};

#[derive(Clone, Debug, Default)]
pub struct Checkout {
    /// Where commands start.
    pub(crate) folder: PathBuf,
    pub commit: Option<Commit>,
    pub(crate) branch: Option<String>,
    _worktree: Option<Arc<Worktree>>,
}

impl Checkout {
    /// The folder of the config, as it is. It need not be in a repository.
    pub fn present(home: &Home) -> Self {
        let folder = home.config_folder().to_owned();
        let ask = |arguments| git(&folder, arguments, "").ok().filter(|answer| !answer.is_empty());
        let commit = ask(&["rev-parse", "HEAD"]).and_then(|id| id.try_into().ok());
        Self { commit, branch: ask(&["branch", "--show-current"]), folder, _worktree: None }
    }

    /// Where a suite runs on that commit with the diff applied, or without a commit the folder as it is. It blocks.
    pub fn prepare(home: &Home, suite: &Suite, commit: Option<&Commit>, diff: &str) -> Result<Self, Error> {
        match commit {
            None => Ok(Self::present(home)),
            Some(commit) if suite.is_local() => Self::in_worktree(home, commit, diff),
            // A CI service makes its own checkout, and needs only the id.
            Some(commit) => Ok(Self { commit: Some(commit.clone()), ..Self::default() }),
        }
    }

    fn in_worktree(home: &Home, commit: &Commit, diff: &str) -> Result<Self, Error> {
        let worktree = Arc::new(Worktree::of(home, commit)?);
        let prefix = worktree.apply(diff)?;
        Ok(Self {
            folder: worktree.root.join(prefix),
            commit: Some(commit.clone()),
            branch: None,
            _worktree: Some(worktree),
        })
    }
}

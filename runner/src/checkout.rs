//! The code that a suite runs on.

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use crate::{Error, Home, Suite};

/// The full id of a commit, which Git can take for neither an option nor a branch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Commit(String);

impl Commit {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Commit {
    type Error = Error;

    fn try_from(id: String) -> Result<Self, Error> {
        model::text::full_commit(&id)
            .map(Self)
            .ok_or_else(|| Error::Invalid(format!("{id:?} is not the full id of a commit")))
    }
}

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

    /// Fetches the commit from `origin` if it is not here.
    fn in_worktree(home: &Home, commit: &Commit, diff: &str) -> Result<Self, Error> {
        let (repository, id) = (home.config_folder(), commit.as_str());
        if git(repository, &["cat-file", "-e", &format!("{id}^{{commit}}")], "").is_err() {
            git(repository, &["fetch", "--no-tags", "origin", id], "")?;
        }
        let prefix = git(repository, &["rev-parse", "--show-prefix"], "")?;
        let root = home.folder("worktrees")?.join(format!("{:08x}", rand::random::<u32>()));
        git(repository, &["worktree", "add", "--detach", &root.to_string_lossy(), id], "")?;
        let worktree = Arc::new(Worktree { root, home: home.clone() });
        if !diff.is_empty() {
            git(&worktree.root, &["apply", &format!("--directory={prefix}"), "-"], diff)?;
        }
        let folder = worktree.root.join(&prefix);
        Ok(Self { folder, commit: Some(commit.clone()), branch: None, _worktree: Some(worktree) })
    }
}

/// A scratch copy of one commit, which is removed when this is dropped. The user's own files are not touched.
#[derive(Debug)]
struct Worktree {
    root: PathBuf,
    home: Home,
}

impl Drop for Worktree {
    fn drop(&mut self) {
        // A cleanup that is still pending may need the files that the setup left here.
        if !crate::local::is_pending_in(&self.home, &self.root) {
            let _ =
                git(self.home.config_folder(), &["worktree", "remove", "--force", &self.root.to_string_lossy()], "");
        }
    }
}

fn git(folder: &Path, arguments: &[&str], input: &str) -> Result<String, Error> {
    let failed = |said: String| Error::Git { command: arguments.join(" "), said };
    let mut command = Command::new("git");
    command.current_dir(folder).args(arguments).env("GIT_TERMINAL_PROMPT", "0");
    let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let output = spawned.and_then(|mut child| {
        // Where git has stopped reading, its own message says why.
        let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes()));
        child.wait_with_output()
    });
    match output.map_err(|error| failed(error.to_string()))? {
        output if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).trim().into()),
        output => Err(failed(String::from_utf8_lossy(&output.stderr).trim().into())),
    }
}

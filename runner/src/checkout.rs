//! The code that a suite runs on.

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use crate::{Error, Home};

#[derive(Clone, Debug, Default)]
pub struct Checkout {
    /// Where commands start.
    pub folder: PathBuf,
    pub commit: Option<String>,
    pub branch: Option<String>,
}

impl Checkout {
    /// The folder of the config, as it is. It need not be in a repository.
    pub fn present(home: &Home) -> Self {
        let folder = home.config_folder().to_owned();
        let ask = |arguments| git(&folder, arguments, "").ok().filter(|answer| !answer.is_empty());
        Self { commit: ask(&["rev-parse", "HEAD"]), branch: ask(&["branch", "--show-current"]), folder }
    }
}

/// A scratch copy of one commit, which is removed when this is dropped. The user's own files are not touched.
#[derive(Debug)]
pub struct Worktree {
    pub checkout: Checkout,
    root: PathBuf,
    home: Home,
}

impl Worktree {
    /// Fetches the commit from `origin` if it is not here.
    pub fn at(home: &Home, commit: &str, diff: &str) -> Result<Self, Error> {
        if commit.len() < 40 || !commit.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(Error::Invalid(format!("{commit:?} is not the full id of a commit")));
        }
        let repository = home.config_folder();
        if git(repository, &["cat-file", "-e", &format!("{commit}^{{commit}}")], "").is_err() {
            git(repository, &["fetch", "--no-tags", "origin", commit], "")?;
        }
        let prefix = git(repository, &["rev-parse", "--show-prefix"], "")?;
        let root = home.folder("worktrees")?.join(format!("{:08x}", rand::random::<u32>()));
        git(repository, &["worktree", "add", "--detach", &root.to_string_lossy(), commit], "")?;
        let checkout = Checkout { folder: root.join(&prefix), commit: Some(commit.into()), branch: None };
        let worktree = Self { checkout, root, home: home.clone() };
        if !diff.is_empty() {
            git(&worktree.root, &["apply", &format!("--directory={prefix}"), "-"], diff)?;
        }
        Ok(worktree)
    }
}

impl Drop for Worktree {
    fn drop(&mut self) {
        // A cleanup that is still owed may need the files that the setup left here.
        if !crate::local::is_owed_in(&self.home, &self.root) {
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

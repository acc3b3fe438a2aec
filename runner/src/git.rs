//! The Git repository that the config is in. All of it blocks.

use std::{
    fs::{self, File},
    io::Write,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use serde::{Deserialize, Serialize};

use crate::{Error, Home};

const WORKTREES: &str = "worktrees";

/// The full id of a commit, which Git can take for neither an option nor a branch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Commit(String);

/// A file as a commit is to have it.
pub struct ChangedFile {
    /// From the root of the repository.
    pub path: String,
    pub mode: String,
    /// None where it is deleted.
    pub content: Option<Vec<u8>>,
}

impl TryFrom<String> for Commit {
    type Error = Error;

    fn try_from(id: String) -> Result<Self, Error> {
        model::text::full_commit(&id)
            .map(Self)
            .ok_or_else(|| Error::Invalid(format!("{id:?} is not the full id of a commit")))
    }
}

impl Commit {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// By a branch, a tag or the start of its id. A full id that is not here is fetched from `origin`.
    pub fn named(home: &Home, name: &str) -> Result<Self, Error> {
        let find = || {
            git(
                home.config_folder(),
                &["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{name}^{{commit}}")],
                "",
            )
        };
        let fetched = |_| {
            let Self(id) = name.to_owned().try_into()?;
            git(home.config_folder(), &["fetch", "--no-tags", "origin", &id], "").and_then(|_| find())
        };
        let missing = |_: Error| {
            Error::Invalid(format!(
                "{name:?} is no commit of a Git repository at {}: fetch it first",
                home.config_folder().display()
            ))
        };
        find().or_else(fetched).map_err(missing)?.try_into()
    }

    /// From this one to `last`, both included. A merge stands for all that it brought.
    pub fn line_to(&self, last: &Self, home: &Home) -> Result<Vec<Self>, Error> {
        let (folder, [from, to]) = (home.config_folder(), [self, last].map(Self::as_str));
        if self == last || git(folder, &["merge-base", "--is-ancestor", from, to], "").is_err() {
            let [from, to] = [from, to].map(model::text::short_commit);
            return Err(Error::Invalid(format!(
                "{from} does not come before {to}. In a shallow clone, run `git fetch --unshallow` first"
            )));
        }
        let later = git(folder, &["rev-list", "--first-parent", "--reverse", &format!("{from}..{to}")], "")?;
        Ok([self.clone()].into_iter().chain(later.lines().map(|id| Self(id.into()))).collect())
    }

    pub fn subject(&self, home: &Home) -> Result<String, Error> {
        git(home.config_folder(), &["show", "--no-patch", "--format=%s", &self.0], "")
    }

    /// What a commit on top of this one would hold: the `diff`, and the revert of another commit.
    pub fn with_changes(&self, home: &Home, diff: &str, reverted: Option<&Self>) -> Result<Vec<ChangedFile>, Error> {
        let worktree = Worktree::of(home, self)?;
        let (root, _) = (&worktree.root, worktree.apply(diff)?);
        if let Some(Self(id)) = reverted {
            git(root, &["revert", "--no-commit", "--mainline=1", id], "")?;
        }
        git(root, &["add", "--all"], "")?;
        let listed = git(root, &["diff", "--cached", "--raw", "--no-renames", "-z"], "")?;
        let file = |pair: &[&str]| {
            let (fields, path) = (Vec::from_iter(pair[0].trim_start_matches(':').split(' ')), pair[1]);
            let content = match fields[..] {
                [_, "000000", ..] => None,
                [_, "160000", ..] => {
                    return Err(Error::Invalid(format!("it would move the submodule {path}: do that by hand")));
                }
                [_, "120000", ..] => {
                    Some(fs::read_link(root.join(path)).map_err(Error::at(path))?.into_os_string().into_vec())
                }
                _ => Some(output(root, &["show", &format!(":0:{path}")], "")?),
            };
            let mode = fields.get(usize::from(content.is_some())).copied().unwrap_or_default().into();
            Ok(ChangedFile { path: path.into(), mode, content })
        };
        Vec::from_iter(listed.split('\0')).chunks_exact(2).map(file).collect()
    }
}

/// A scratch copy of one commit, which is removed when this is dropped. The user's own files are not touched.
#[derive(Debug)]
pub(crate) struct Worktree {
    pub(crate) root: PathBuf,
    home: Home,
    /// Tells it from one that a crash left behind.
    _lock: File,
}

impl Worktree {
    pub(crate) fn of(home: &Home, commit: &Commit) -> Result<Self, Error> {
        let (commit, root) = (
            Commit::named(home, commit.as_str())?,
            home.folder(WORKTREES)?.join(format!("{:08x}", rand::random::<u32>())),
        );
        let taken = || Error::Lost(format!("{} is in use", root.display()));
        let worktree = Self::take(home, root.clone())?.ok_or_else(taken)?;
        git(home.config_folder(), &["worktree", "add", "--detach", &root.to_string_lossy(), commit.as_str()], "")?;
        Ok(worktree)
    }

    fn take(home: &Home, root: PathBuf) -> Result<Option<Self>, Error> {
        Ok(home.try_lock(&root.to_string_lossy())?.map(|lock| Self { root, home: home.clone(), _lock: lock }))
    }

    pub(crate) fn remove_abandoned(home: &Home) {
        fs::read_dir(home.path(WORKTREES))
            .into_iter()
            .flatten()
            .flatten()
            .for_each(|entry| drop(Self::take(home, entry.path())));
    }

    /// Its paths start at the config's folder. Gives that folder, from the root.
    pub(crate) fn apply(&self, diff: &str) -> Result<String, Error> {
        let prefix = git(self.home.config_folder(), &["rev-parse", "--show-prefix"], "")?;
        if !diff.is_empty() {
            git(&self.root, &["apply", &format!("--directory={prefix}"), "-"], diff)?;
        }
        Ok(prefix)
    }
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

/// What Git prints in that folder, trimmed.
pub fn git(folder: &Path, arguments: &[&str], input: &str) -> Result<String, Error> {
    Ok(String::from_utf8_lossy(&output(folder, arguments, input)?).trim().into())
}

fn output(folder: &Path, arguments: &[&str], input: &str) -> Result<Vec<u8>, Error> {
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
        output if output.status.success() => Ok(output.stdout),
        output => Err(failed(String::from_utf8_lossy(&output.stderr).trim().into())),
    }
}

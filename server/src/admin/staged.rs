//! A file or a folder that is written beside its place, and takes that place only once it is whole.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use tempfile::TempDir;
use tokio::signal::unix::{SignalKind, signal};

const PREFIX: &str = ".flakescope-partial-";
const CONTENT: &str = "partial";

/// Removed when it is dropped unfinished. What a killed process left is removed by the next one in that folder.
pub(super) struct Staged<'a> {
    folder: TempDir,
    place: &'a Path,
    /// Shows that its writer is alive. None on a file system without locks, where nothing is swept either.
    _lock: Option<File>,
}

impl<'a> Staged<'a> {
    pub(super) fn beside(place: &'a Path) -> Result<Self> {
        let parent = place.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        sweep(parent);
        let folder =
            TempDir::with_prefix_in(PREFIX, parent).with_context(|| format!("cannot write {}", place.display()))?;
        Ok(Self { _lock: lock(folder.path()), folder, place })
    }

    pub(super) fn path(&self) -> PathBuf {
        self.folder.path().join(CONTENT)
    }

    pub(super) fn finish(self) -> Result<()> {
        fs::rename(self.path(), self.place).with_context(|| format!("cannot write {}", self.place.display()))
    }
}

fn lock(folder: &Path) -> Option<File> {
    File::open(folder).ok().filter(|file| file.try_lock().is_ok())
}

fn sweep(parent: &Path) {
    let entries = fs::read_dir(parent).into_iter().flatten().flatten();
    for folder in
        entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX)).map(|entry| entry.path())
    {
        // One that is still empty may be new, and about to be locked.
        if folder.join(CONTENT).exists() && lock(&folder).is_some() {
            let _ = fs::remove_dir_all(folder);
        }
    }
}

/// Ctrl-C and SIGTERM drop the work, and what it has staged, where they would otherwise end the process on the spot.
pub(super) async fn until_signalled(work: impl Future<Output = Result<()>>) -> Result<()> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    tokio::select! {
        done = work => return done,
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    bail!("interrupted, and nothing was written")
}

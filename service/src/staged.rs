//! A file or a folder that is written beside its place, and takes that place only once it is whole.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use tempfile::TempDir;

use crate::{Error, Result};

const PREFIX: &str = ".flakescope-partial-";
const CONTENT: &str = "partial";

/// Removed when it is dropped unfinished. What a killed process left is removed by the next one in that folder.
pub(crate) struct Staged<'a> {
    folder: TempDir,
    place: &'a Path,
    /// Shows that its writer is alive. None on a file system without locks, where nothing is swept either.
    _lock: Option<File>,
}

impl<'a> Staged<'a> {
    pub(crate) fn beside(place: &'a Path) -> Result<Self> {
        let parent = place.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        sweep(parent);
        let folder = TempDir::with_prefix_in(PREFIX, parent).map_err(unwritable(place))?;
        Ok(Self { _lock: lock(folder.path()), folder, place })
    }

    pub(crate) fn path(&self) -> PathBuf {
        self.folder.path().join(CONTENT)
    }

    pub(crate) fn finish(self) -> Result<()> {
        fs::rename(self.path(), self.place).map_err(unwritable(self.place))
    }
}

pub(crate) fn unwritable(place: &Path) -> impl Fn(std::io::Error) -> Error {
    move |error| Error::File(place.display().to_string(), error)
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

use std::{
    fs::{self, File, TryLockError},
    path::{Path, PathBuf},
};

use model::Id;

use crate::Error;

/// `.flakescope`, beside the config: each execution's log and artifacts, and the cleanups that are pending. It is on
/// this machine and not in the database, because the processes and the credentials are here.
#[derive(Clone, Debug)]
pub struct Home(PathBuf);

impl Home {
    pub fn beside(config_folder: &Path) -> Result<Self, Error> {
        Ok(Self(std::path::absolute(config_folder).map_err(Error::at(config_folder))?.join(".flakescope")))
    }

    pub(crate) fn config_folder(&self) -> &Path {
        self.0.parent().unwrap_or(&self.0)
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Made where it is missing.
    pub(crate) fn folder(&self, name: &str) -> Result<PathBuf, Error> {
        let (folder, ignore) = (self.path(name), self.path(".gitignore"));
        fs::create_dir_all(&folder).map_err(Error::at(&folder))?;
        if !ignore.exists() {
            fs::write(&ignore, "*\n").map_err(Error::at(ignore))?;
        }
        Ok(folder)
    }

    /// None where another holds it. The system releases it when the file is dropped or its holder dies.
    pub fn try_lock(&self, what: &str) -> Result<Option<File>, Error> {
        let path = self.folder("locks")?.join(Id::of([what]).to_string());
        let file = File::create(&path).map_err(Error::at(&path))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(Error::File(path, error)),
        }
    }
}

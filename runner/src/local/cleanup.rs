//! A leaked cluster costs money, so a cleanup is written down before the setup starts, and struck out only
//! when it has succeeded. Its owner holds a lock on the note, which tells a live execution from a crashed one.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::{
    pending::PendingCleanup,
    shell::{Exit, Shell, Stage},
};
use crate::{Error, Home, Runner};

/// An earlier release may have left notes here, so the name stays.
const FOLDER: &str = "owed";
/// The waits before the second and the third attempt.
const RETRY_AFTER: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(5)];

/// How a cleanup went.
#[derive(Clone, Debug, Serialize)]
pub struct Cleanup {
    /// The execution's.
    pub name: String,
    /// Null where it succeeded.
    pub error: Option<String>,
}

/// A pending cleanup on disk, and the lock on it.
pub(super) struct Note {
    pending: PendingCleanup,
    path: PathBuf,
    _lock: File,
}

impl Note {
    pub(super) fn write(home: &Home, pending: PendingCleanup) -> Result<Self, Error> {
        let folder = home.folder(FOLDER)?;
        let path = folder.join(format!("{}.json", pending.name));
        let write = || -> io::Result<File> {
            // Locked and complete before it gets the name that others look for.
            let partial = path.with_extension("partial");
            let mut file = File::options().write(true).create_new(true).mode(0o600).open(&partial)?;
            file.lock()?;
            file.write_all(&serde_json::to_vec(&pending)?)?;
            fs::rename(partial, &path)?;
            // Processes do not outlast a power cut, but a cluster does.
            if pending.command.is_some() {
                file.sync_all()?;
                File::open(&folder)?.sync_all()?;
            }
            Ok(file)
        };
        Ok(Self { _lock: write().map_err(Error::at(&path))?, pending, path })
    }

    /// None where its execution is alive, or it has just been cleaned up.
    fn take_over(path: PathBuf) -> io::Result<Option<Self>> {
        let Ok(file) = File::open(&path) else { return Ok(None) };
        if file.try_lock().is_err() || !path.exists() {
            return Ok(None);
        }
        Ok(Some(Self { pending: serde_json::from_reader(&file)?, path, _lock: file }))
    }

    /// Nothing interrupts it. None where the suite has no cleanup command.
    pub(super) async fn carry_out(self, mut shell: Shell) -> Option<Cleanup> {
        let mut error = None;
        if let Some(command) = &self.pending.command {
            for wait in [Duration::ZERO].into_iter().chain(RETRY_AFTER) {
                tokio::time::sleep(wait).await;
                error = match shell.run(Stage::Cleanup, command, self.pending.timeout, &CancellationToken::new()).await
                {
                    Exit::Status(0) => None,
                    Exit::Status(status) => Some(format!("it ended with exit status {status}")),
                    Exit::TimedOut | Exit::Interrupted => Some("it timed out".into()),
                };
                if error.is_none() {
                    break;
                }
            }
        }
        shell.end_all().await;
        shell.flush().await;
        if error.is_none() {
            error = fs::remove_file(&self.path)
                .err()
                .filter(|error| error.kind() != io::ErrorKind::NotFound)
                .map(|error| format!("{} cannot be removed: {error}", self.path.display()));
        }
        let error = error.map(|error| {
            format!(
                "{error}. It stays pending: run `flakescope cleanup`, or clean up by hand and delete {}",
                self.path.display()
            )
        });
        (self.pending.command.is_some() || error.is_some()).then_some(Cleanup { name: self.pending.name, error })
    }
}

fn notes(home: &Home) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(home.path(FOLDER)).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).filter(|path| path.extension().is_some_and(|extension| extension == "json"))
}

pub(crate) fn is_pending_in(home: &Home, folder: &Path) -> bool {
    notes(home)
        .filter_map(|path| serde_json::from_slice::<PendingCleanup>(&fs::read(path).ok()?).ok())
        .any(|pending| pending.folder.starts_with(folder))
}

impl Runner {
    pub(crate) async fn finish_cleanups(&self) -> Vec<Cleanup> {
        let recover = async |path: PathBuf| {
            let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            let opened = Note::take_over(path.clone())
                .map_err(Error::at(path))
                .and_then(|note| note.map(|note| Ok((Shell::open(self, &note.pending)?, note))).transpose());
            let (mut shell, note) = match opened {
                Ok(opened) => opened?,
                Err(error) => {
                    return Some(Cleanup {
                        name,
                        error: Some(format!("{error}; clean up by hand, and delete that file")),
                    });
                }
            };
            (self.progress)(&name, "finishing the cleanup of an earlier run");
            shell.end_all().await;
            Some(note.carry_out(shell).await.unwrap_or(Cleanup { name, error: None }))
        };
        futures_util::future::join_all(notes(&self.home).map(recover)).await.into_iter().flatten().collect()
    }
}

//! Tells the files that a command wrote from those that were there before it.

use std::{os::unix::fs::MetadataExt, path::PathBuf};

/// A file, and what changes whenever it is written.
pub(crate) type Stamp = (PathBuf, u64, i64, i64, u64);

pub(crate) fn stamp(path: PathBuf) -> Option<Stamp> {
    let about = path.metadata().ok().filter(|about| about.is_file())?;
    Some((path, about.ino(), about.ctime(), about.ctime_nsec(), about.len()))
}

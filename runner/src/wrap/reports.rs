//! Finds the reports that a command has written.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use ingest::sources::files;
use walkdir::{DirEntry, WalkDir};

use crate::stamps::{Stamp, stamp};

/// Large, and never the place of a report.
const FOREIGN: [&str; 7] = ["node_modules", "site-packages", "vendor", "__pycache__", "debug", "release", "deps"];
const DEPTH: usize = 8;

pub(super) struct Search {
    places: Vec<PathBuf>,
    /// A file that its user named is a report, and a problem where it cannot be read.
    is_named: bool,
    before: BTreeSet<Stamp>,
}

impl Search {
    /// Without a `glob`: below the current folder, in `$ARTIFACTS`, and in what the command's arguments name.
    pub(super) fn begin(glob: Option<&str>, arguments: &[OsString]) -> Self {
        let value = |argument: &OsString| Some(PathBuf::from(argument.to_str()?.rsplit('=').next()?));
        let named = arguments.iter().filter_map(value).filter(|path| is_candidate(path));
        let places = match glob {
            Some(glob) => vec![glob.into()],
            None => named.chain([".".into()]).chain(std::env::var_os("ARTIFACTS").map(Into::into)).collect(),
        };
        let mut search = Self { places, is_named: glob.is_some(), before: BTreeSet::new() };
        search.before = search.files().into_iter().filter_map(|(path, _)| stamp(path)).collect();
        search
    }

    pub(super) fn written(&self) -> Vec<PathBuf> {
        let is_new = |(path, _): &(PathBuf, bool)| stamp(path.clone()).is_some_and(|now| !self.before.contains(&now));
        let reports = self.files().into_iter().filter(is_new).filter(|(path, is_named)| *is_named || is_report(path));
        BTreeSet::from_iter(reports.filter_map(|(path, _)| path.canonicalize().ok())).into_iter().collect()
    }

    /// Each with whether its user named it.
    fn files(&self) -> Vec<(PathBuf, bool)> {
        let is_own = |entry: &DirEntry| {
            let name = entry.file_name().to_string_lossy();
            entry.depth() == 0 || !(name.starts_with('.') || FOREIGN.contains(&&*name))
        };
        let below =
            |place: files::Source| WalkDir::new(place.path).max_depth(DEPTH).into_iter().filter_entry(is_own).flatten();
        let all = files::expand(&self.places).into_iter().flat_map(below).filter(|entry| !entry.file_type().is_dir());
        let all = all.map(|entry| (self.is_named && entry.depth() == 0, entry.into_path()));
        all.filter(|(is_named, path)| *is_named || is_candidate(path))
            .map(|(is_named, path)| (path, is_named))
            .collect()
    }
}

fn is_candidate(path: &Path) -> bool {
    path.extension().is_some_and(|end| ["xml", "trx", "json"].iter().any(|known| end == *known))
}

/// Tests write other XML and JSON too, such as their coverage.
fn is_report(path: &Path) -> bool {
    let mut start = Vec::new();
    let _ = File::open(path).and_then(|file| file.take(4096).read_to_end(&mut start));
    let start = String::from_utf8_lossy(&start);
    ["<testsuite", "<TestRun", "\"CTRF\"", "\"SuitePath\"", "\"Action\":"].iter().any(|mark| start.contains(mark))
}

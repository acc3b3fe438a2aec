//! Builds on disk, read on every core.

use std::path::{Path, PathBuf};

use model::{Origin, Problem, RunRecord, Time};
use walkdir::WalkDir;

use super::{
    build,
    metadata::{self, Metadata},
};
use crate::sources::{Error, Message, RunSender, blocking, read_each, tree::Tree};

/// Reads every build at or below `root`, whatever its age.
pub async fn ingest_folder(sender: &RunSender, root: &Path) -> Result<(), Error> {
    let canonical = root.canonicalize().map_err(|error| Error::at(root.display(), error))?;
    let (builds, problems) = blocking(move || find_builds(&canonical)).await?;
    if builds.is_empty() {
        let what = "holds no Prow build, which is a folder with a started.json. For plain reports, use `ingest junit`";
        return Err(Error::at(root.display(), what));
    }
    for problem in problems {
        sender.send(Message::Problem(problem)).await?;
    }
    let builds = sender.sift(Origin::Prow, builds, |folder| build::key(sender, &slashed(folder)).id()).await?;
    let sender = sender.clone();
    blocking(move || read_each(builds.iter(), |folder| sender.blocking_send(read(&sender, folder).into()))).await?
}

fn slashed(path: &Path) -> String {
    path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}

fn find_builds(root: &Path) -> (Vec<PathBuf>, Vec<Problem>) {
    let (mut builds, mut problems) = (Vec::new(), Vec::new());
    let mut walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
    while let Some(entry) = walk.next() {
        match entry {
            Ok(entry) if entry.file_type().is_dir() && is_build(entry.path()) => {
                walk.skip_current_dir();
                builds.push(entry.into_path());
            }
            Ok(_) => {}
            Err(error) => problems.push(Problem::new(error.path().unwrap_or(root).display().to_string(), &error)),
        }
    }
    (builds, problems)
}

fn is_build(folder: &Path) -> bool {
    let is_numbered = || folder.file_name().and_then(|name| name.to_str()?.parse::<u64>().ok()).is_some();
    metadata::FILES.iter().any(|name| folder.join(name).is_file())
        || is_numbered() && (folder.join("build-log.txt").is_file() || folder.join("artifacts").is_dir())
}

fn read(sender: &RunSender, folder: &Path) -> RunRecord {
    let (mut tree, unlisted) = Tree::folder(folder);
    let mut metadata = Metadata::default();
    let paths = tree.paths().to_vec();
    for name in paths.iter().filter(|path| metadata::FILES.contains(&path.as_str())) {
        let place = tree.place(name);
        match tree.open(name) {
            Ok(bytes) => metadata.add(name, &place, bytes),
            Err(error) => metadata.problems.push(Problem::new(place, error)),
        }
    }
    let path = slashed(folder);
    let mut key = build::key(sender, &path);
    // A build that was copied out of its bucket's layout still knows its name.
    if let (Some(job), Some(build)) = metadata.identity() {
        key = sender.key(job, build, 1);
    }
    let written = || folder.metadata().and_then(|about| about.modified()).map_or(sender.now, Time::from);
    let started = build::start(&metadata, &key).unwrap_or_else(written);
    let mut open = build::begin(sender, key, &path, started, &metadata);
    unlisted.into_iter().for_each(|problem| open.gap(problem));
    for (report, expect) in build::reports(paths.iter().map(String::as_str)) {
        open.report_in(&mut tree, report, expect);
    }
    open.log_in(&mut tree);
    build::conclude(sender, &mut open, &path, &metadata);
    open.evidence_in(&mut tree);
    open.finish()
}

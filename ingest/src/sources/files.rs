//! Reports on disk: files, folders, zip archives and globs.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use chrono::TimeDelta;
use model::{Id, Origin, Part, Problem, PullRequest, Reports, Run, RunKey, RunOutcome, RunRecord, Time, Trigger, leg};
use rayon::prelude::*;
use xxhash_rust::xxh3::Xxh3;

pub use super::tree::NAMED_REPORTS;
use super::{
    Error, Message, RunSender, blocking, file_dates,
    open_run::OpenRun,
    tree::{self, Excerpt, Expect, Tree},
};
use crate::normalize::{LOG_END, Normalizer};

/// The job of runs whose description names none.
pub const DEFAULT_JOB: &str = "local";
/// No CI system lets a job run longer, so a job's report that is older than this was not written by it.
const LONGEST_JOB: TimeDelta = TimeDelta::days(5);

/// What is known about a run besides its files.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Description {
    pub job: Option<String>,
    /// Without one, the reports' content identifies the run.
    pub build: Option<String>,
    pub attempt: Option<u32>,
    pub trigger: Trigger,
    pub repository: Option<String>,
    pub branch: Option<String>,
    pub commit: Option<String>,
    pub pull: Option<PullRequest>,
    pub repository_url: Option<String>,
    /// Without one, the time in the newest reports, or else that of their files.
    pub started: Option<Time>,
    /// Without one, as long as those reports say.
    pub duration_s: Option<f64>,
    /// It is sent by the CI job that it describes, while that runs.
    pub is_live: bool,
    /// Which part of its run it is. Only the fields that name a shard are read.
    pub shard: Part,
    /// A test that no report names has passed.
    pub names_only_failures: bool,
    /// Without one, the results decide.
    pub outcome: Option<RunOutcome>,
    pub url: Option<String>,
}

/// A path, and what a problem calls it.
#[derive(Clone, Debug)]
pub struct Source {
    pub path: PathBuf,
    pub name: String,
}

impl From<PathBuf> for Source {
    fn from(path: PathBuf) -> Self {
        Self { name: path.display().to_string(), path }
    }
}

/// Expands the globs that the shell left alone. A path that matches nothing stays, to be reported as missing.
pub fn expand(patterns: &[PathBuf]) -> Vec<Source> {
    let mut seen = foldhash::HashSet::default();
    let matches = |pattern: &PathBuf| {
        let glob = pattern.to_str().filter(|_| !pattern.exists()).and_then(|pattern| glob::glob(pattern).ok());
        let found: Vec<_> = glob.into_iter().flatten().flatten().collect();
        if found.is_empty() { vec![pattern.clone()] } else { found }
    };
    patterns.iter().flat_map(matches).filter(|path| seen.insert(canonical(path))).map(Source::from).collect()
}

fn canonical(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

/// Reads the reports that a command left as one run. Without a `verdict`, the results decide its outcome.
pub fn read_run(normalizer: &Arc<Normalizer>, run: Run, sources: &[Source], verdict: Option<RunOutcome>) -> RunRecord {
    let mut open = OpenRun::new(normalizer, run);
    let trees = read_reports(&mut open, sources);
    conclude(&mut open, sources, trees, verdict);
    open.finish()
}

/// Ingests all of `sources` as one run, or as one more part of the run that has its id.
pub async fn ingest(sender: &RunSender, sources: Vec<Source>, description: Description) -> Result<(), Error> {
    let (build, hashed) = (description.build.clone(), sources.clone());
    let salt =
        description.started.map(|time| time.to_rfc3339()).into_iter().chain(description.commit.clone()).collect();
    let build = blocking(move || build.unwrap_or_else(|| fingerprint(&hashed, salt))).await?;
    let (key, sender) = (description.key(sender, &build), sender.clone());
    blocking(move || {
        read_upload(
            &sender,
            Run { key, pipeline: Some(leg::pipeline_of(&build).into()), ..Run::default() },
            &sources,
            description,
            || sources.iter().filter_map(|source| file_dates::written(&source.path)).max(),
        )
    })
    .await?
}

/// Ingests each of `sources` as a run of its own.
pub async fn ingest_each(sender: &RunSender, sources: Vec<Source>, description: Description) -> Result<(), Error> {
    let prefix = description.build.as_ref().map(|build| format!("{build}-")).unwrap_or_default();
    // Two runs can write the same bytes, so the path counts as well.
    let name = move |(source, date): (Source, Option<Time>)| {
        let salt = canonical(&source.path).display().to_string();
        let sources = vec![source];
        (format!("{prefix}{}", fingerprint(&sources, salt)), sources, date)
    };
    let name_all = move || {
        let (dates, order) = file_dates::of_each(&Vec::from_iter(sources.iter().map(|source| &*source.path)));
        (sources.into_par_iter().zip(dates).map(name).collect::<Vec<_>>(), order)
    };
    let (runs, order) = blocking(name_all).await?;
    let runs =
        runs.into_iter().map(|(build, sources, date)| (description.key(sender, &build), sources, date)).collect();
    let (runs, sender) = (sender.sift(Origin::Files, runs, |(key, ..)| key.id()).await?, sender.clone());
    // The job that sends an archive did not run it.
    let description = Description { is_live: false, shard: Part::default(), ..description };
    blocking(move || {
        let undated = AtomicUsize::new(0);
        super::read_each(runs.into_iter(), |(key, sources, date): (_, Vec<_>, _)| {
            let written = || {
                undated.fetch_add(1, Ordering::Relaxed);
                date
            };
            read_upload(&sender, Run { key, ..Run::default() }, &sources, description.clone(), written)
        })?;
        let warning = Some(undated.into_inner()).filter(|runs| *runs > 1).and_then(|runs| order.warning(runs));
        warning.map_or(Ok(()), |warning| sender.blocking_send(Message::Note(warning)))
    })
    .await?
}

impl Description {
    fn key(&self, sender: &RunSender, build: &str) -> RunKey {
        sender.key(self.job.as_deref().unwrap_or(DEFAULT_JOB), build, self.attempt.unwrap_or(1))
    }
}

/// `written` is asked only where nothing else says when the run began.
fn read_upload(
    sender: &RunSender,
    run: Run,
    sources: &[Source],
    description: Description,
    written: impl FnOnce() -> Option<Time>,
) -> Result<(), Error> {
    let Description { trigger, repository, repository_url, branch, commit, pull, outcome, url, .. } = description;
    let mut open = sender.begin(Run { trigger, repository, repository_url, branch, commit, pull, url, ..run });
    open.silence = description.names_only_failures.then_some(Reports::FailuresOnly);
    let trees = read_reports(&mut open, sources);
    if open.report_count() == 0 && outcome.is_none() {
        let mut problems = std::mem::take(&mut open.run().problems);
        if problems.is_empty() {
            problems.extend(sources.iter().map(|source| Problem::new(&source.name, "holds no test report")));
        }
        return problems.into_iter().try_for_each(|problem| sender.blocking_send(Message::Problem(problem)));
    }
    let span = open.span();
    let reported = description.started.or(span.started).or_else(written);
    let reported = reported.filter(|time| !description.is_live || sender.now - *time < LONGEST_JOB);
    // A local time with no zone is read as UTC, which east of Greenwich puts it in the future.
    open.run().started = description.started.unwrap_or(reported.unwrap_or(sender.now).min(sender.now));
    open.run().duration_s = description.duration_s.or(span.duration_s);
    conclude(&mut open, sources, trees, outcome);
    sender.blocking_send(open.finish_as_part(description.shard).into())
}

/// A glob such as `out/**/*` matches a folder, and again all that is in it.
pub(super) fn outermost(sources: &[Source]) -> impl Iterator<Item = &Source> {
    let all: foldhash::HashSet<&Path> = sources.iter().map(|source| source.path.as_path()).collect();
    sources.iter().filter(move |source| !source.path.ancestors().skip(1).any(|folder| all.contains(folder)))
}

/// Gives the folders and archives, which may hold evidence besides.
fn read_reports(open: &mut OpenRun, sources: &[Source]) -> Vec<Tree> {
    let mut trees = Vec::new();
    for source in outermost(sources) {
        if !source.path.is_dir() {
            trees.extend(read_file(open, source));
            continue;
        }
        let (mut tree, problems) = Tree::folder(&source.path);
        problems.into_iter().for_each(|problem| open.gap(problem));
        open.reports_in(&mut tree);
        for archive in tree.paths().iter().filter(|path| is_archive(path)) {
            trees.extend(read_file(open, &source.path.join(archive).into()));
        }
        trees.push(tree);
    }
    trees.iter_mut().for_each(|tree| open.log_in(tree));
    trees
}

pub(super) fn is_archive(path: &str) -> bool {
    tree::plain_name(path).ends_with(".zip")
}

/// A report or an archive, told apart by content.
fn read_file(open: &mut OpenRun, source: &Source) -> Option<Tree> {
    let mut magic = Vec::new();
    let opened = File::open(&source.path).and_then(|file| (&file).take(2).read_to_end(&mut magic).map(|_| file));
    match opened {
        Ok(file) if magic == b"PK" => match Tree::zip(&source.name, file) {
            Ok(mut tree) => {
                open.reports_in(&mut tree);
                return Some(tree);
            }
            Err(problem) => open.gap(problem),
        },
        Ok(file) => {
            let expect = if is_log(source) { Expect::Anything } else { Expect::Report };
            open.report(&source.name, magic.chain(file), expect);
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => open.gap(Problem::new(&source.name, "no such file")),
        Err(error) => open.gap(Problem::new(&source.name, error)),
    }
    None
}

fn is_log(source: &Source) -> bool {
    source.path.is_file() && tree::is_log(&source.path.to_string_lossy())
}

fn conclude(open: &mut OpenRun, sources: &[Source], trees: Vec<Tree>, verdict: Option<RunOutcome>) {
    open.conclude(verdict);
    for log in sources.iter().filter(|source| is_log(source)) {
        File::open(&log.path).and_then(|file| Excerpt::of(file, LOG_END)).map(|end| open.log_end(&end)).ok();
    }
    for mut tree in trees {
        open.evidence_in(&mut tree);
    }
}

/// The same for the same reports, in whatever order and under whatever names they come.
pub fn fingerprint(sources: &[Source], salt: String) -> String {
    let files = outermost(sources).flat_map(|Source { path, .. }| {
        if !path.is_dir() {
            return vec![path.clone()];
        }
        let (tree, _) = Tree::folder(path);
        let reports = tree.paths().iter().filter(|name| tree::expectation(name).is_some() || is_archive(name));
        reports.map(|name| path.join(name)).collect()
    });
    let hash = |path: PathBuf| {
        let mut hasher = Xxh3::new();
        // A pipe can be read only once, so its content cannot identify it.
        if !path.is_file() {
            return path.exists().then(|| format!("{:?}", std::time::SystemTime::now()));
        }
        let (mut file, mut buffer) = (File::open(path).ok()?, vec![0; 64 << 10]);
        while let count @ 1.. = file.read(&mut buffer).ok()? {
            hasher.update(&buffer[..count]);
        }
        Some(hasher.digest().to_string())
    };
    let mut hashes: Vec<String> = files.filter_map(hash).collect();
    hashes.sort_unstable();
    Id::of(hashes.into_iter().chain([salt])).to_string()
}

//! A test command that is run as its user wrote it, and then again for some of its tests.

mod process;
mod reports;
mod tool;

use std::{
    ffi::OsString,
    fs::{self, File},
    path::{Path, PathBuf},
    sync::Arc,
};

use ingest::{
    Case,
    formats::{self, Sink, Status},
    normalize::{Normalizer, Rerun},
    sources::files::{self, NAMED_REPORTS, Source},
};
use model::{Category, Failure, Outcome, Reports, Run, RunOutcome, RunRecord, Test};
use tempfile::TempDir;

use self::{
    process::Signals,
    reports::Search,
    tool::{Invocation, Kind, Tool},
};
use crate::Error;

pub struct Wrapped {
    tool: Tool,
    /// The glob that its user gave.
    reports: Option<String>,
    normalizer: Arc<Normalizer>,
    signals: Signals,
    scratch: TempDir,
    attempts: usize,
    /// The first attempt's own reports, each with its copy. A later one overwrites them with a few tests.
    originals: Vec<(PathBuf, PathBuf)>,
}

/// One run of the command.
pub struct Attempt {
    /// As a shell gives it.
    pub status: u8,
    pub was_interrupted: bool,
    pub record: RunRecord,
    pub extent: Extent,
}

/// Whether it got through all of its tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// The command is one test runner, which said so.
    Whole,
    Unknown,
    /// With why not, or why more than its tests may be wrong.
    Short(&'static str),
}

struct Nowhere;

impl Sink for Nowhere {
    fn case(&mut self, _: Case) {}
}

impl Attempt {
    pub fn tests_that(&self, outcomes: &[Outcome]) -> impl Iterator<Item = &Test> {
        self.record.results.iter().filter(|result| outcomes.contains(&result.outcome)).map(|result| &*result.test)
    }

    /// Those of tests that were not made good.
    pub fn failures(&self) -> impl Iterator<Item = (&Test, &Failure)> {
        let failed = self.record.results.iter().filter(|result| result.outcome == Outcome::Failed);
        failed.filter_map(|result| Some((&*result.test, result.detail.as_ref()?.failure.as_ref()?)))
    }
}

impl Wrapped {
    /// From here on, signals go to the command and no longer end this process. With `names_passes`, a runner that
    /// would print only its failures is made to name every test.
    pub fn new(
        command: Vec<OsString>,
        reports: Option<String>,
        names_passes: bool,
        normalizer: Arc<Normalizer>,
    ) -> Result<Self, Error> {
        let scratch =
            tempfile::Builder::new().prefix("flakescope-").tempdir().map_err(Error::at(std::env::temp_dir()))?;
        let (tool, signals) = (Tool::of(command, names_passes), Signals::catch().map_err(Error::at("signals"))?);
        Ok(Self { tool, reports, normalizer, signals, scratch, attempts: 0, originals: Vec::new() })
    }

    /// The reports of every attempt and the first one's output, to be ingested as one run.
    pub fn results(&self) -> PathBuf {
        self.scratch.path().join("results")
    }

    pub async fn run(&mut self) -> Result<Attempt, Error> {
        self.attempt("0000", None).await
    }

    pub async fn run_only(&mut self, tests: &[&Test], why: Rerun) -> Result<Attempt, Error> {
        let attempt = self.attempt(&why.folder(self.attempts), Some(tests)).await;
        for (original, copy) in &self.originals {
            // Whatever reads them next is better served by the few tests than by no file.
            let _ = fs::copy(copy, original);
        }
        attempt
    }

    async fn attempt(&mut self, name: &str, only: Option<&[&Test]>) -> Result<Attempt, Error> {
        self.attempts += 1;
        let (work, kept) = (self.scratch.path().join(name), self.results().join(NAMED_REPORTS).join(name));
        [&work, &kept].into_iter().try_for_each(|folder| fs::create_dir_all(folder).map_err(Error::at(folder)))?;
        let Invocation { command, report } =
            self.tool.invocation(&work, self.reports.is_none(), only).map_err(Error::at(&work))?;
        let search = Search::begin(self.reports.as_deref(), self.tool.arguments());
        let log = work.join("output.log");
        let needs_output = report.is_none() && self.reports.is_none();
        let (status, was_interrupted) =
            process::run(command, &log, needs_output, &mut self.signals).await.map_err(Error::at(&log))?;

        let asked_for = report.filter(|report| report.exists());
        let is_users = asked_for.is_none();
        let found = asked_for.map_or_else(|| search.written(), |report| vec![report]);
        let mut sources = Vec::new();
        for (nth, report) in found.iter().chain(found.is_empty().then_some(&log)).enumerate() {
            let copy = kept.join(format!("{nth}-{}", report.file_name().unwrap_or_default().display()));
            fs::copy(report, &copy).map_err(Error::at(report))?;
            self.originals
                .extend((only.is_none() && is_users && *report != log).then(|| (report.clone(), copy.clone())));
            sources.push(Source { path: copy, name: report.display().to_string() });
        }
        let verdict = if status == 0 { RunOutcome::Passed } else { RunOutcome::Failed };
        let record = files::read_run(&self.normalizer, Run::default(), &sources, Some(verdict));
        let mut attempt = Attempt { status, was_interrupted, record, extent: Extent::Unknown };
        attempt.extent = self.extent(&attempt, &log);
        if only.is_none() && !found.is_empty() {
            fs::rename(&log, self.results().join("build-log.txt")).map_err(Error::at(log))?;
        }
        Ok(attempt)
    }

    fn extent(&self, attempt: &Attempt, log: &Path) -> Extent {
        let printed = File::open(log).ok().and_then(|log| formats::read_log(log, &mut Nowhere).ok());
        // Go runs a package's tests in one process, which a panic ends.
        let ends_all = |failure: &Failure| {
            failure.symptom.cut_off
                || self.tool.kind == Kind::Go
                    && (failure.category() == Category::Crash || failure.message.contains("panic:"))
        };
        match attempt.record.run.reports {
            _ if attempt.was_interrupted || attempt.status > 128 => {
                Extent::Short("the command was stopped by a signal")
            }
            Reports::None => Extent::Short("no new report was found: name them with --reports"),
            Reports::Partial => Extent::Short("a report is cut off or cannot be read"),
            _ if !attempt.record.failures.is_empty()
                || attempt.status != 0 && !self.tool.is_status_of_failed_tests(attempt.status) =>
            {
                Extent::Short("the command failed outside its tests")
            }
            reports
                if reports == Reports::Lost
                    || self.tool.stops_early()
                    || attempt.failures().any(|(_, failure)| ends_all(failure))
                    || printed.as_ref().is_some_and(|own| own.reports == Reports::Lost) =>
            {
                Extent::Short("the runner stopped at a failure, so the rest of its tests did not run")
            }
            _ if self.tool.kind != Kind::Other && printed.is_some_and(|own| own.status != Status::Truncated) => {
                Extent::Whole
            }
            _ => Extent::Unknown,
        }
    }
}

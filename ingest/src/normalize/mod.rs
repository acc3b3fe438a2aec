//! Makes a run's record from its cases and artifacts: identity, steps, regions, causes and redaction.

use std::sync::Arc;

use model::{Outcome, Phase, Run, RunRecord, Test, TestResult};

use crate::Case;

/// The rules, compiled once and shared by every thread that ingests.
#[derive(Debug, Default)]
pub struct Normalizer {}

impl Normalizer {
    /// The source has filled in what it knows. Names in `run.region`, `run.dimensions` and `run.steps` are raw.
    pub fn begin(self: &Arc<Self>, run: Run) -> RunBuilder {
        RunBuilder { record: RunRecord { run, ..RunRecord::default() } }
    }
}

/// Which bytes of an artifact are worth fetching.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Want {
    /// At most this many bytes from its start.
    Head(u64),
    /// At most this many bytes from its end.
    Tail(u64),
}

/// A file of the run other than a report: a dumped resource, a controller's log, the build log.
#[derive(Clone, Copy, Debug)]
pub struct Artifact<'a> {
    /// Within the run, with forward slashes. The job's own log is always `build-log.txt`.
    pub path: &'a str,
    pub url: Option<&'a str>,
    pub bytes: &'a [u8],
    /// False where the start was left out, so that line numbers are unknown.
    pub from_start: bool,
}

/// Takes a run's parts in this order: facts and cases, then the artifacts that it wants.
#[derive(Debug)]
pub struct RunBuilder {
    record: RunRecord,
}

impl RunBuilder {
    /// For the source to add problems, and to say how much of the reports it could read.
    pub fn run(&mut self) -> &mut Run {
        &mut self.record.run
    }

    /// A key and value that may name a region or a dimension: job metadata, a variable, a suite's property.
    pub fn fact(&mut self, _source: &str, _key: &str, _value: &str) {}

    pub fn case(&mut self, case: Case) {
        let test = Arc::new(Test::new(&*case.suite, &*case.classname, case.name));
        self.record.results.push(TestResult { test, outcome: case.outcome, duration_s: case.duration_s, detail: None });
    }

    /// A failure that the CI service reports for the job: a failed step, a lost pod. Without a message, the job's
    /// log supplies one.
    pub fn job_failure(&mut self, _phase: Phase, _step: Option<&str>, _message: Option<&str>) {}

    /// Whether any artifact below `folder` (with its final slash) could be wanted, so that a listing can skip it.
    pub fn wants_below(&self, _folder: &str) -> bool {
        false
    }

    /// Which of these artifacts to fetch, most useful first and bounded in number. Ask once all cases are in.
    pub fn wanted<'p>(&self, _paths: impl IntoIterator<Item = &'p str>) -> Vec<(&'p str, Want)> {
        Vec::new()
    }

    pub fn artifact(&mut self, _artifact: Artifact<'_>) {}

    pub fn has_failed_case(&self) -> bool {
        self.record.results.iter().any(|result| result.outcome == Outcome::Failed)
    }

    /// The run's outcome is the source's to decide, and stays as it is.
    pub fn finish(self) -> RunRecord {
        self.record
    }
}

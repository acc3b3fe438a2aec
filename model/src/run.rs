use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Failure, Id, Step, TestResult, Time};

/// Where a run came from. It leaves the bucket and the service out, so that one build seen two ways is one run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RunKey {
    pub project: String,
    pub job: String,
    pub build: String,
    /// Counts from 1.
    pub attempt: u32,
}

impl RunKey {
    pub fn id(&self) -> Id {
        Id::of([&self.project, &self.job, &self.build, &self.attempt.to_string()])
    }
}

/// The kind of source that a run was read from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Origin {
    #[default]
    Files,
    Prow,
    TestGrid,
    GitHub,
    Runner,
}

/// Why a run was started, which decides what it is evidence for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Trigger {
    /// A schedule or a push: it tested the branch as it is. Only these runs speak for a branch.
    #[default]
    Branch,
    /// It tested code that was not merged: one pull request, or a batch of them.
    PullRequest,
    /// A comment, a dispatch or another workflow started it, so the code that it tested is uncertain.
    Other,
    /// The runner started it, with settings chosen to test a hypothesis.
    Experiment,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RunOutcome {
    Passed,
    Failed,
    /// Stopped from outside, as when a newer push supersedes it.
    Aborted,
    /// Still running, lost, or without the evidence to call it passed.
    #[default]
    Unknown,
}

/// How much of a run's test reports could be read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Reports {
    Whole,
    /// A report was cut off, unreadable or out of reach.
    Partial,
    #[default]
    None,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PullRequest {
    pub number: u64,
    /// The pull request's own commit, not the merge that was tested.
    pub head: Option<String>,
}

impl PullRequest {
    /// The dimension that marks an experiment on a pull request's code.
    pub const DIMENSION: &str = "pull_request";
}

/// The value of a region or another dimension, and where it was found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Dimension {
    pub value: String,
    pub source: String,
}

impl Dimension {
    /// The source of a region that only a failure's text named. Passes have no such text, so it gives no rate.
    pub const FAILURE_TEXT: &str = "failure message";

    pub fn new(value: impl Into<String>, source: impl Into<String>) -> Self {
        Self { value: value.into(), source: source.into() }
    }

    pub fn is_from_failure(&self) -> bool {
        self.source == Self::FAILURE_TEXT
    }
}

/// Input that could not be read, or only in part.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    /// The file or URL, with a line where one is known.
    #[serde(rename = "where")]
    pub place: String,
    pub what: String,
}

impl Problem {
    pub fn new(place: impl Into<String>, what: impl ToString) -> Self {
        Self { place: place.into(), what: what.to_string() }
    }
}

/// One execution of one job: a Prow build, or one attempt of one GitHub Actions job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    pub key: RunKey,
    pub origin: Origin,
    pub trigger: Trigger,
    /// `OWNER/NAME`.
    pub repository: Option<String>,
    /// For a pull request, the branch that it would merge into.
    pub branch: Option<String>,
    /// The commit of `branch`; for a pull request, its base.
    pub commit: Option<String>,
    pub pull: Option<PullRequest>,
    pub started: Time,
    pub duration_s: Option<f64>,
    pub outcome: RunOutcome,
    pub reports: Reports,
    /// Part of it was still being written or out of reach, so a later reading replaces this one.
    pub provisional: bool,
    /// The region of every result that has none of its own.
    pub region: Option<Dimension>,
    pub dimensions: BTreeMap<String, Dimension>,
    /// Its page on the CI service.
    pub url: Option<String>,
    /// The comment that starts it again, such as `/test e2e`.
    pub retry_command: Option<String>,
    /// The job's own steps, as opposed to those of its tests.
    pub steps: Vec<Step>,
    pub problems: Vec<Problem>,
}

impl Run {
    pub fn id(&self) -> Id {
        self.key.id()
    }

    pub fn speaks_for_branch(&self) -> bool {
        self.trigger == Trigger::Branch && self.pull.is_none()
    }

    /// The commit of its pull request, where it has one and that is known.
    pub fn pull_head(&self) -> Option<&str> {
        self.pull.as_ref()?.head.as_deref()
    }

    /// The region, or another dimension, by name.
    pub fn dimension(&self, name: &str) -> Option<&Dimension> {
        if name == "region" { self.region.as_ref() } else { self.dimensions.get(name) }
    }
}

/// A run with all that was learnt about it: what ingestion hands to the store.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunRecord {
    pub run: Run,
    /// A test that ran twice is here twice.
    pub results: Vec<TestResult>,
    /// Failures of the job and not of a test: a suite's setup, a job's step, a lost runner, a job timeout.
    pub failures: Vec<Failure>,
}

impl RunRecord {
    /// The job's failures and those of its tests.
    pub fn failures_mut(&mut self) -> impl Iterator<Item = &mut Failure> {
        let of_tests = self.results.iter_mut().filter_map(|result| result.detail.as_mut()?.failure.as_mut());
        self.failures.iter_mut().chain(of_tests)
    }
}

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Dimension, Failure, Id, Part, Reports, RunOutcome, Step, TestResult, Time};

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

/// The code that a run tested.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Code<'a> {
    Commit(&'a str),
    /// A pull request's commit, on the base that it was merged into for the run.
    Pull {
        head: &'a str,
        base: Option<&'a str>,
    },
    /// The run may have checked out another commit than it names, so only its own attempts are known to be alike.
    Build(&'a str),
}

/// One execution of one job: a Prow build, or one attempt of one GitHub Actions job with all its shards.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    pub key: RunKey,
    /// Tells it from a run that had its key first: of another repository, or of another leg.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub qualifier: Option<Id>,
    /// The id of the pipeline or workflow run that it was one job of, where the CI system has those.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pipeline: Option<String>,
    pub origin: Origin,
    pub trigger: Trigger,
    /// `OWNER/NAME`.
    pub repository: Option<String>,
    /// The repository's page, where the CI system names it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repository_url: Option<String>,
    /// Its repository in lower case, unless that is the first of its project. The store sets it. Runs share tests,
    /// branches and pull requests only within one namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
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
    /// The dimensions that make its [leg](crate::leg). The store sets them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub axes: Vec<String>,
    /// Empty where a service gave the run in one piece.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<Part>,
    /// It only sums other jobs up, and is red because one of them did not pass.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub secondary: bool,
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
        self.key.id().within(self.qualifier.map(|qualifier| qualifier.to_string()).as_deref())
    }

    /// Its project, and its [namespace](Self::namespace) there.
    pub fn scope(&self) -> (&str, Option<&str>) {
        (&self.key.project, self.namespace.as_deref())
    }

    /// In any case of letters, as on GitHub.
    pub fn is_of_repository(&self, name: &str) -> bool {
        self.repository.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(name))
    }

    /// Such as `os=linux`, where its job is a matrix.
    pub fn leg(&self) -> Option<String> {
        let settings = self.axes.iter().filter_map(|name| Some(format!("{name}={}", self.dimension(name)?.value)));
        settings.reduce(|all, next| format!("{all}, {next}"))
    }

    /// None where its commit is not known.
    pub fn code(&self) -> Option<Code<'_>> {
        match (&self.pull, self.trigger) {
            (Some(pull), _) => Some(Code::Pull { head: pull.head.as_deref()?, base: self.commit.as_deref() }),
            (None, Trigger::Branch | Trigger::Experiment) => self.commit.as_deref().map(Code::Commit),
            (None, _) => Some(Code::Build(&self.key.build)),
        }
    }

    /// Whether both ran the same code in the same way, so that a pass in one and a failure in the other is a flake.
    pub fn is_repeat_of(&self, other: &Self) -> bool {
        let agrees =
            |(name, own): (&String, &Dimension)| other.dimensions.get(name).is_none_or(|its| its.value == own.value);
        self.code().is_some()
            && self.code() == other.code()
            && (self.scope(), &self.key.job, self.trigger) == (other.scope(), &other.key.job, other.trigger)
            && self.dimensions.iter().all(agrees)
            && self.leg() == other.leg()
    }

    /// Whether an upload under this run's key is a part of it, and not of another repository, commit or leg.
    pub fn has_as_part(&self, upload: &Self) -> bool {
        fn agree<T: PartialEq>(a: Option<T>, b: Option<T>) -> bool {
            a.is_none() || b.is_none() || a == b
        }
        let is_shard = upload.parts.iter().any(|part| part.shard.is_some());
        let is_alike = |name: &str| {
            let both = [self, upload].map(|run| run.dimension(name));
            let [ours, theirs] = both.map(|found| found.map(|found| &found.value));
            let is_given = both.iter().flatten().any(|found| found.is_given());
            if is_given { ours == theirs } else { is_shard || agree(ours, theirs) }
        };
        let [ours, theirs] = [self, upload].map(|run| run.repository.as_ref().map(|name| name.to_lowercase()));
        agree(ours, theirs)
            && agree(self.branch.as_ref(), upload.branch.as_ref())
            && agree(self.commit.as_ref(), upload.commit.as_ref())
            && self.pull.as_ref().map(|pull| pull.number) == upload.pull.as_ref().map(|pull| pull.number)
            && is_alike("region")
            && self.dimensions.keys().chain(upload.dimensions.keys()).all(|name| is_alike(name))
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
    /// A name is here twice only where it stands for two tests, or is in two reports.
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

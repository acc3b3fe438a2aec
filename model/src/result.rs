use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Dimension, Failure, Test};

/// The numbers are stored: never change one.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::FromRepr,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[repr(u8)]
pub enum Outcome {
    Passed = 0,
    Failed = 1,
    /// Not run, or stopped from outside: it says nothing about the test.
    Skipped = 2,
    /// Passed after a failed attempt in the same run, which is direct evidence of a flake.
    Retried = 3,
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

/// How much of a run's results is known, and so what it means that a test is not among them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Reports {
    /// A test that is not named did not run.
    Whole,
    /// The job got through its tests, and a test that is not named passed.
    FailuresOnly,
    /// A report was cut off, unreadable or out of reach, and may hide a failure.
    Partial,
    /// Its reports expired, were deleted by a re-run or were never uploaded. Its log may have named some failures.
    Lost,
    /// It has no tests, or did not reach them.
    #[default]
    None,
}

/// One wait or action of a test or a job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Step {
    /// With names and ids normalised away, so that it is the same in every run.
    pub text: String,
    pub duration_s: Option<f64>,
    /// The limit that ran out. Known only where the step timed out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit_s: Option<f64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
}

/// What only some results have. Most are "passed, 12 ms" and carry none of it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Detail {
    /// The result's own region, which beats its run's.
    pub region: Option<Dimension>,
    pub steps: Vec<Step>,
    /// Every failed result has one. For a retried result it is the failed attempt, where the report kept it.
    pub failure: Option<Failure>,
    /// Each time that it ran, in order. Empty where the report shows one attempt.
    pub attempts: Vec<Outcome>,
    pub repetition: Option<Repetition>,
}

/// Why a report names a test more than once, where the attempts alone do not say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Repetition {
    /// Several tests have this name. Each has a result, and the worst stands for the name.
    DuplicateName,
    /// A failure and then a pass, from a runner that writes a retry as it writes two tests of one name. The store
    /// takes it for two tests if it has seen the name as a duplicate.
    PresumedRetry,
    /// A failed attempt that was stored, in format 2, beside the pass of its retry.
    UnjoinedRetry,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TestResult {
    pub test: Arc<Test>,
    pub outcome: Outcome,
    pub duration_s: Option<f64>,
    pub detail: Option<Box<Detail>>,
}

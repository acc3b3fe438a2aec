use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Id, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum VerificationVerdict {
    Improved,
    NotImproved,
    Inconclusive,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum VerificationState {
    /// Waiting for a worker.
    Queued,
    Running,
    /// The same command takes it up again.
    Interrupted,
    Finished,
}

/// One side of a verification.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Arm {
    /// The matrix values and variables that make it what it is.
    pub settings: BTreeMap<String, String>,
    /// The executions that are evidence.
    pub runs: usize,
    pub failed: usize,
    /// Executions that are no evidence: the setup failed, or the test did not run.
    pub discarded: usize,
}

/// An experiment that compares a candidate with a baseline, and how far it has got.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Verification {
    pub id: Id,
    pub project: String,
    pub suite: String,
    pub state: VerificationState,
    /// Null until it has finished.
    pub verdict: Option<VerificationVerdict>,
    pub baseline: Arm,
    pub candidate: Arm,
    /// The baseline's counts are those of stored history, which is weaker evidence.
    pub against_history: bool,
    /// The tests that it is about. Empty for the whole suite.
    pub tests: Vec<String>,
    /// The advice that it tests.
    pub recommendation: Option<Id>,
    /// Both count the executions of both arms.
    pub expected_runs: usize,
    pub max_runs: usize,
    /// The stored runs that it has made, oldest first.
    pub run_ids: Vec<Id>,
    pub summary: String,
    #[schema(value_type = String, format = DateTime)]
    pub created: Time,
    #[schema(value_type = String, format = DateTime)]
    pub updated: Time,
}

impl Verification {
    /// The dimension in which its runs carry its id.
    pub const DIMENSION: &str = "verification";
}

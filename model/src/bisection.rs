use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Id, Time, VerificationState};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum BisectionVerdict {
    Found,
    Inconclusive,
}

/// A search for the commit that made tests fail, and how far it has got.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Bisection {
    pub id: Id,
    pub project: String,
    pub suite: String,
    pub state: VerificationState,
    /// Null until it has finished.
    pub verdict: Option<BisectionVerdict>,
    /// Null unless it was found.
    pub culprit: Option<String>,
    /// The chance that the culprit is among the suspects.
    pub confidence: f64,
    /// The likeliest commit, with those just before it that could not be run.
    pub suspects: Vec<String>,
    pub good: String,
    pub bad: String,
    /// Empty for the whole suite.
    pub tests: Vec<String>,
    pub recommendation: Option<Id>,
    /// Its executions, also those that gave no evidence.
    pub runs: usize,
    pub max_runs: usize,
    /// How many stored runs it started from.
    pub stored_runs: usize,
    pub summary: String,
    #[schema(value_type = String, format = DateTime)]
    pub updated: Time,
}

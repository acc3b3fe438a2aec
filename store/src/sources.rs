//! What is kept about each synchronised source, under its project and its name.

use model::{Id, Problem, Time};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::Document;

/// How far a source has been read. It is written only after the runs before it, so a kill can only leave it behind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedCursor<C> {
    /// Of the settings that it is true for.
    pub settings: Id,
    pub cursor: C,
}

impl<C: Serialize + DeserializeOwned> Document for SavedCursor<C> {
    const KIND: &'static str = "source_cursor";
}

/// How a source's syncs went. The counts are of the last one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default)]
#[schema(as = SourceHealth)]
pub struct Health {
    #[schema(value_type = Option<String>, format = DateTime)]
    pub last_attempt: Option<Time>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub last_success: Option<Time>,
    /// When the source's newest run started.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub newest_run: Option<Time>,
    /// Why the last sync failed, if it did.
    pub error: Option<String>,
    pub runs_added: usize,
    /// Runs that were stored without all of their reports.
    pub partial_runs: usize,
    /// The newest runs of their jobs, that were listed and could not be read.
    pub unread_runs: usize,
    /// Artifacts and other files that were skipped, or read only in part.
    pub problem_count: usize,
    /// The first of those.
    pub problems: Vec<Problem>,
    /// Jobs whose tests failed with neither a report nor a log that names them.
    pub jobs_without_tests: std::collections::BTreeSet<String>,
    /// Requests left, where the service says so.
    pub rate_limit_remaining: Option<u64>,
    /// The branches that it has had runs of. Empty where that is not known.
    pub branches: std::collections::BTreeSet<String>,
    /// A hash of the settings of the last attempt.
    pub settings: Option<Id>,
    /// With `min_runs`: it has as many runs, or all that can be had.
    pub has_reached_back: bool,
}

impl Document for Health {
    const KIND: &'static str = "source_health";
}

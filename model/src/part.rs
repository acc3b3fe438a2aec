//! The parts of a run: the shards of a job, or the uploads that came under one run id.

use serde::{Deserialize, Serialize};

use crate::{Id, Outcome, Reports, RunOutcome, Time};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Part {
    /// Its name among the shards, such as `2`.
    pub shard: Option<String>,
    /// How many shards the run must have to pass.
    pub shards: Option<u32>,
    /// Where each shard is a job of the CI system: that job's name.
    pub job: Option<String>,
    /// Where the CI system gives a shard a new id each time that it runs, and counts no attempts: that id.
    pub execution: Option<String>,
    pub outcome: RunOutcome,
    pub reports: Reports,
    /// How many of its reports are cut off or unreadable.
    pub gaps: u32,
    pub started: Time,
    pub duration_s: Option<f64>,
    /// Stored apart from the run, since only the next upload needs them.
    #[serde(skip)]
    pub receipts: Vec<Receipt>,
}

/// What is remembered of an uploaded report, so that it counts once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Receipt {
    /// Of its unpacked bytes.
    pub digest: Id,
    /// Of its first bytes, where it has enough to tell it from other reports.
    pub head: Option<Id>,
    /// Where it is cut off: what the problems call it.
    pub cut: Option<String>,
    /// Each test's fingerprint and outcome. Once it is stored, only a report that is cut off keeps them.
    pub results: Vec<(Id, Outcome)>,
}

//! The vocabulary of flakescope: runs, results, steps and failures.
//!
//! Ingestion produces a [`RunRecord`] for each run; the store hands analysis a [`History`] of them.

mod bisection;
mod dimension;
mod failure;
mod filter;
mod history;
mod id;
mod join;
pub mod leg;
mod message;
mod part;
mod result;
mod run;
mod secret;
pub mod selection;
mod span;
mod test;
pub mod text;
mod verification;

pub use bisection::{Bisection, BisectionVerdict};
pub use dimension::Dimension;
pub use failure::{Category, Diagnosis, Evidence, Failure, Location, LogEvidence, Phase, Provider, RootCause};
pub use filter::{Filter, Window};
pub use history::{FormerName, History, StoredResult, StoredRun, StoredTest, TestIndex};
pub use id::{Id, InvalidId};
pub use part::{Part, Receipt};
pub use result::{Detail, Outcome, Repetition, Reports, RunOutcome, Step, TestResult};
pub use run::{Code, Origin, Problem, PullRequest, Run, RunKey, RunRecord, Trigger};
pub use secret::Secret;
pub use span::Span;
pub use test::{RenamedTest, Test, TestKind};
pub use verification::{Arm, Verification, VerificationState, VerificationVerdict};

/// A moment in UTC.
pub type Time = chrono::DateTime<chrono::Utc>;

/// The project of runs that were ingested without naming one.
pub const DEFAULT_PROJECT: &str = "default";

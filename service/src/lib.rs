//! What flakescope does, whichever way it is asked: by a command, a request, an agent or a bot.
//!
//! [`Queries`] answer questions, [`Triage`] keeps what people decide, [`Ingestion`] stores runs, [`Executions`] run
//! suites, and [`Maintenance`] looks after the database. Each holds only what it needs.

pub mod access;
pub mod archive;
mod bisections;
mod checkup;
mod database;
mod decisions;
mod error;
pub mod executions;
pub mod ingestion;
mod maintenance;
pub mod queries;
pub mod sources;
mod staged;
pub mod triage;
mod verifications;

pub use store::Document;

pub use self::{
    archive::Archive,
    database::Database,
    decisions::Decisions,
    error::{Error, Result, compute},
    executions::Executions,
    ingestion::Ingestion,
    maintenance::{Maintenance, Retention},
    queries::Queries,
    sources::Sources,
    triage::Triage,
};

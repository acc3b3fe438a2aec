//! A bisection in the database.

use analysis::Rate;
use chrono::Utc;
use model::{Bisection, Id, VerificationState};
use serde::{Deserialize, Serialize};

use crate::{Database, Result, verifications::has_lost_its_process};

#[derive(Serialize, Deserialize)]
pub(crate) struct Stored {
    pub(crate) bisection: Bisection,
    /// Equal for the same search.
    pub(crate) key: Id,
    /// For each commit, from the good one on.
    pub(crate) tallies: Vec<Tally>,
    /// How often it has been put into the queue.
    pub(crate) orders: u32,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub(crate) stored: Rate,
    pub(crate) fresh: Rate,
    /// Executions in a row that gave no evidence.
    pub(crate) discards: usize,
}

impl store::Document for Stored {
    const KIND: &'static str = "bisection";
}

impl Stored {
    pub(crate) async fn save(&mut self, database: &Database) -> Result<()> {
        self.bisection.updated = Utc::now();
        database.put(&self.bisection.project, &self.bisection.id.to_string(), self).await
    }

    pub(crate) async fn into_current(self, database: &Database) -> Result<Bisection> {
        let mut own = self.bisection;
        if has_lost_its_process(database, own.id, own.state, own.updated).await? {
            own.summary = format!("Its process has stopped, and the same request resumes it. {}", own.summary);
            own.state = VerificationState::Interrupted;
        }
        Ok(own)
    }

    /// Says why a bisection is not running. One that has its verdict is left alone.
    pub(crate) async fn set_aside(database: &Database, id: Id, state: VerificationState, why: &str) -> Result<()> {
        let is_it = |stored: &Self| stored.bisection.id == id && stored.bisection.verdict.is_none();
        let Some(mut stored) = database.all(None).await?.into_iter().find(is_it) else { return Ok(()) };
        (stored.bisection.state, stored.bisection.summary) = (state, why.into());
        stored.save(database).await
    }
}

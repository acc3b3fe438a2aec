//! A verification in the database.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    time::Duration,
};

use analysis::sequential::Trial;
use chrono::Utc;
use model::{Id, Time, Verification, VerificationState};
use serde::{Deserialize, Serialize};

use crate::{Database, Result};

/// A verification that has given no sign of life for this long has lost its process.
const SILENCE: Duration = Duration::from_secs(15);

#[derive(Serialize, Deserialize)]
pub(crate) struct Stored {
    pub(crate) verification: Verification,
    /// Equal for the same experiment on the same commit.
    pub(crate) key: Id,
    /// Of the baseline, and of the candidate.
    pub(crate) trials: [Vec<Trial>; 2],
    /// The targets that have failed, by the matrix values that both arms share. A pass must have run them.
    pub(crate) suspects: BTreeMap<String, BTreeSet<Id>>,
    /// How often it has been put into the queue.
    pub(crate) orders: u32,
}

impl store::Document for Stored {
    const KIND: &'static str = "verification";
}

impl Stored {
    pub(crate) fn new(verification: Verification) -> Self {
        Self { verification, key: Id::default(), trials: Default::default(), suspects: BTreeMap::new(), orders: 0 }
    }

    pub(crate) async fn save(&mut self, database: &Database) -> Result<()> {
        self.verification.updated = Utc::now();
        database.put(&self.verification.project, &self.verification.id.to_string(), self).await
    }

    pub(crate) async fn into_current(self, database: &Database) -> Result<Verification> {
        let verification = self.verification;
        if !has_lost_its_process(database, verification.id, verification.state, verification.updated).await? {
            return Ok(verification);
        }
        let counts = verification.summary.trim_start_matches("Running: ");
        let summary = format!("Its process has stopped, and the same request resumes it. So far {counts}");
        Ok(Verification { state: VerificationState::Interrupted, summary, ..verification })
    }

    /// Says why a verification is not running. One that has its verdict is left alone.
    pub(crate) async fn set_aside(database: &Database, id: Id, state: VerificationState, why: &str) -> Result<()> {
        let is_it = |stored: &Self| stored.verification.id == id && stored.verification.verdict.is_none();
        let Some(mut stored) = database.all(None).await?.into_iter().find(is_it) else { return Ok(()) };
        (stored.verification.state, stored.verification.summary) = (state, why.into());
        stored.save(database).await
    }
}

fn lease(id: Id) -> String {
    format!("verification/{id}")
}

/// Shows, for as long as it is polled, that a verification or a bisection is running.
pub(crate) async fn stay_alive(database: &Database, id: Id) -> Infallible {
    loop {
        if let Err(error) = database.lease(&lease(id), SILENCE).await {
            tracing::debug!(error = error.in_full(), "cannot say that the experiment is still running");
        }
        tokio::time::sleep(SILENCE / 5).await;
    }
}

/// A process that was killed could not say that it had stopped.
pub(crate) async fn has_lost_its_process(
    database: &Database,
    id: Id,
    state: VerificationState,
    updated: Time,
) -> Result<bool> {
    let is_silent = state == VerificationState::Running && updated + SILENCE < Utc::now();
    Ok(is_silent && !database.store().await?.is_leased(&lease(id), Utc::now()).await?)
}

//! A verification in the database.

use std::collections::{BTreeMap, BTreeSet};

use analysis::sequential::Trial;
use chrono::Utc;
use model::{Id, Verification, VerificationState};
use serde::{Deserialize, Serialize};

use crate::{Database, Result};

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

    /// Says why a verification is not running. One that has its verdict is left alone.
    pub(crate) async fn set_aside(database: &Database, id: Id, state: VerificationState, why: &str) -> Result<()> {
        let is_it = |stored: &Self| stored.verification.id == id && stored.verification.verdict.is_none();
        let Some(mut stored) = database.all(None).await?.into_iter().find(is_it) else { return Ok(()) };
        (stored.verification.state, stored.verification.summary) = (state, why.into());
        stored.save(database).await
    }
}

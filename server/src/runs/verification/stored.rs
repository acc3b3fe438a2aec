//! A verification in the database.

use std::collections::{BTreeMap, BTreeSet};

use analysis::sequential::Trial;
use anyhow::Result;
use chrono::Utc;
use model::{Id, Verification, VerificationState};
use serde::{Deserialize, Serialize};

use crate::app::App;

#[derive(Serialize, Deserialize)]
pub(super) struct Stored {
    pub(super) verification: Verification,
    /// Equal for the same experiment on the same commit.
    pub(super) key: Id,
    /// Of the baseline, and of the candidate.
    pub(super) trials: [Vec<Trial>; 2],
    /// The targets that have failed, by the matrix values that both arms share. A pass must have run them.
    pub(super) suspects: BTreeMap<String, BTreeSet<Id>>,
    /// How often it has been put into the queue.
    pub(super) orders: u32,
}

impl store::Document for Stored {
    const KIND: &'static str = "verification";
}

impl Stored {
    pub(super) fn new(verification: Verification) -> Self {
        Self { verification, key: Id::default(), trials: Default::default(), suspects: BTreeMap::new(), orders: 0 }
    }

    pub(super) async fn save(&mut self, app: &App) -> Result<()> {
        self.verification.updated = Utc::now();
        Ok(app.store().await?.put(&self.verification.project, &self.verification.id.to_string(), self).await?)
    }
}

impl App {
    /// Newest first.
    pub(crate) async fn verifications(&self, project: Option<&str>) -> Result<Vec<Verification>> {
        let mut all: Vec<_> =
            self.store().await?.all(project).await?.into_iter().map(|stored: Stored| stored.verification).collect();
        all.sort_by_key(|verification| std::cmp::Reverse(verification.created));
        Ok(all)
    }

    /// Says why a verification is not running. One that has its verdict is left alone.
    pub(in crate::runs) async fn set_verification_aside(
        &self,
        id: Id,
        state: VerificationState,
        why: &str,
    ) -> Result<()> {
        let all: Vec<Stored> = self.store().await?.all(None).await?;
        if let Some(mut stored) =
            all.into_iter().find(|stored| stored.verification.id == id && stored.verification.verdict.is_none())
        {
            (stored.verification.state, stored.verification.summary) = (state, why.into());
            stored.save(self).await?;
        }
        Ok(())
    }
}

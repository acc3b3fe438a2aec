//! What people have decided, which no run can show.

use std::{collections::BTreeSet, sync::Arc};

use analysis::{Advice, Recommendations, TestRow, quarantine::Entry};
use chrono::Utc;
use model::{Id, Time, text};
use serde::{Deserialize, Serialize};

use crate::{Database, Error, Result};

/// Dismissals of advice, the outcomes of its verifications, and quarantines.
pub struct Decisions(pub Arc<Database>);

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Decision {
    id: Id,
    dismissed_because: Option<String>,
    /// The start of the newest run that showed it then.
    dismissed_as_of: Option<Time>,
    /// How it failed then.
    dismissed_errors: BTreeSet<Id>,
    verification: Option<String>,
}

impl store::Document for Decision {
    const KIND: &'static str = "advice";
}

#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct Quarantined(Entry);

impl store::Document for Quarantined {
    const KIND: &'static str = "quarantine";
}

impl Decisions {
    /// Marks the advice that was dismissed or verified, and puts the open advice first.
    pub(crate) async fn apply(&self, found: &mut Recommendations) -> Result<()> {
        let decisions = self.0.all::<Decision>(None).await?;
        let current: BTreeSet<Id> = found.advice.iter().map(|advice| advice.id).collect();
        for advice in &mut found.advice {
            let decided = |id: &Id| decisions.iter().find(|decision| decision.id == *id);
            let formerly = || advice.former_ids.iter().filter(|id| !current.contains(id)).find_map(decided);
            let Some(decision) = decided(&advice.id).or_else(formerly) else { continue };
            if let Some(reason) = decision.dismissed_because.clone() {
                advice.dismiss(reason, decision.dismissed_as_of, &decision.dismissed_errors);
            }
            advice.verification.clone_from(&decision.verification);
        }
        found.advice.sort_by_key(|advice| advice.state);
        Ok(())
    }

    /// With no reason, it is opened again.
    pub async fn dismiss(&self, advice: &Advice, reason: Option<String>) -> Result<()> {
        if reason.as_ref().is_some_and(|reason| reason.trim().is_empty()) {
            return Err(Error::Invalid("give a reason, so that the next reader knows why".into()));
        }
        let change = |decision: &mut Decision| {
            (decision.dismissed_because, decision.dismissed_as_of) = (reason, advice.last_seen());
            decision.dismissed_errors.clone_from(&advice.errors);
        };
        self.decide(&advice.project, advice.id, change).await
    }

    pub(crate) async fn record_verification(&self, project: &str, id: Id, outcome: String) -> Result<()> {
        self.decide(project, id, |decision| decision.verification = Some(outcome)).await
    }

    async fn decide(&self, project: &str, id: Id, change: impl FnOnce(&mut Decision)) -> Result<()> {
        let mut decision =
            self.0.get(project, &id.to_string()).await?.unwrap_or(Decision { id, ..Decision::default() });
        change(&mut decision);
        self.0.put(project, &id.to_string(), &decision).await
    }

    pub(crate) async fn quarantined(&self, project: Option<&str>) -> Result<Vec<Entry>> {
        Ok(self.0.all(project).await?.into_iter().map(|Quarantined(entry)| entry).collect())
    }

    pub async fn quarantine(&self, test: &TestRow, reason: String, days: u32) -> Result<()> {
        let refusal = |objection| Error::Invalid(format!("\"{}\" {objection}", text::one_line(&test.name)));
        let entry = Entry::new(test, reason, Utc::now(), days).map_err(refusal)?;
        for former in &test.former_ids {
            self.end_quarantine(&test.project, *former).await?;
        }
        self.0.put(&test.project, &test.id.to_string(), &Quarantined(entry)).await
    }

    pub async fn end_quarantine(&self, project: &str, test: Id) -> Result<()> {
        Ok(self.0.store().await?.remove::<Quarantined>(project, &test.to_string()).await?)
    }
}

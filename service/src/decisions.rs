//! What people have decided about advice and tests, which no run can show. The journal has the last word, over the
//! documents in which earlier releases kept dismissals and quarantines.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use analysis::{
    AdviceKind, AdviceState, Recommendations,
    quarantine::Entry,
    triage::{Act, Journal},
};
use chrono::Utc;
use model::{Id, Time};
use serde::{Deserialize, Serialize};

use crate::{Database, Result};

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
    culprit: Option<String>,
    bisected: Option<Time>,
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
    /// Marks the advice that was dismissed, verified or followed by a quarantine, and puts the open advice first.
    pub(crate) async fn apply(&self, found: &mut Recommendations) -> Result<()> {
        let (decisions, journal) = (self.0.all::<Decision>(None).await?, self.0.journal().await?);
        let quarantined = self.quarantined(None).await?;
        let is_quarantined =
            |test: &Id| quarantined.iter().any(|entry| entry.id == *test && entry.expires > Utc::now());
        let subjects = Journal::subjects_of(&found.advice);
        for (advice, subjects) in found.advice.iter_mut().zip(subjects) {
            let decision = subjects.iter().find_map(|id| decisions.iter().find(|decision| decision.id == *id));
            let entries = journal.about(&advice.project, subjects);
            let decides = |act: &Act| matches!(act, Act::Dismiss { .. } | Act::Reopen);
            match (entries.into_iter().rfind(|entry| journal.stands(entry) && decides(&entry.act)), decision) {
                (Some(entry), _) => {
                    if let Act::Dismiss { seen, errors } = &entry.act {
                        advice.dismiss(entry.reason.clone().unwrap_or_default(), *seen, errors);
                    }
                }
                (None, Some(Decision { dismissed_because: Some(reason), dismissed_as_of, dismissed_errors, .. })) => {
                    advice.dismiss(reason.clone(), *dismissed_as_of, dismissed_errors);
                }
                (None, _) => {}
            }
            advice.verification = decision.and_then(|decision| decision.verification.clone());
            // A cause that began anew since has another culprit.
            let is_current = |decision: &&Decision| advice.began <= decision.bisected;
            advice.culprit = decision.filter(is_current).and_then(|decision| decision.culprit.clone());
            if (advice.kind, advice.state) == (AdviceKind::Quarantine, AdviceState::Open)
                && advice.test_ids.iter().all(is_quarantined)
            {
                advice.state = AdviceState::Applied;
            }
        }
        found.advice.sort_by_key(|advice| advice.state);
        Ok(())
    }

    pub(crate) async fn record_verification(&self, project: &str, id: Id, outcome: String) -> Result<()> {
        self.amend(project, id, |before| Decision { verification: Some(outcome), ..before }).await
    }

    pub(crate) async fn record_culprit(&self, project: &str, id: Id, commit: String) -> Result<()> {
        self.amend(project, id, |before| Decision { culprit: Some(commit), bisected: Some(Utc::now()), ..before }).await
    }

    async fn amend(&self, project: &str, id: Id, change: impl FnOnce(Decision) -> Decision) -> Result<()> {
        let before = self.0.get(project, &id.to_string()).await?.unwrap_or(Decision { id, ..Decision::default() });
        self.0.put(project, &id.to_string(), &change(before)).await
    }

    /// With those that have expired.
    pub async fn quarantined(&self, project: Option<&str>) -> Result<Vec<Entry>> {
        let (earlier, journal) = (self.0.all(project).await?, self.0.journal().await?);
        let mut entries: BTreeMap<_, _> =
            earlier.into_iter().map(|Quarantined(entry)| ((entry.project.clone(), entry.id), entry)).collect();
        for done in journal.standing(project) {
            match &done.act {
                Act::Quarantine(entry) => entries.insert((done.project.clone(), done.subject), entry.clone()),
                Act::Release => entries.remove(&(done.project.clone(), done.subject)),
                _ => None,
            };
        }
        Ok(entries.into_values().collect())
    }
}

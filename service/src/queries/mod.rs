//! Questions about the stored runs. None of them writes.

mod cache;
mod causes;
mod kept;
mod limit;
mod owners;
mod patches;
mod search;
mod snapshot;
mod verdicts;
mod views;

use std::{cmp::Reverse, sync::Arc};

use analysis::{
    Advice, Analysis, Policy, Recommendations, patch,
    quarantine::{self, Examination, Examined},
};
use chrono::Utc;
use ingest::normalize::Normalizer;
use model::{Bisection, Filter, History, Id, Verification, Window};

pub(crate) use self::causes::Placed;
pub use self::{
    cache::{Freshness, Lifetime, RecentRuns, Snapshots},
    causes::{CauseDetail, CauseQuery},
    owners::OwnerFiles,
    patches::Patches,
    search::Found,
    snapshot::Snapshot,
    views::{Views, not_in_window},
};
use crate::{Database, Decisions, Error, Result, Sources, bisections, compute, verifications::Stored};

pub struct Queries {
    pub database: Arc<Database>,
    pub snapshots: Arc<Snapshots>,
    pub decisions: Decisions,
    pub patches: Arc<Patches>,
    /// A verdict is only as current as they are.
    pub sources: Arc<Sources>,
    pub policy: Policy,
    pub owners: Arc<OwnerFiles>,
}

impl Queries {
    /// About the failures that the snapshot's filter selects: in every state, open advice first.
    pub async fn advice(&self, snapshot: &Arc<Snapshot>) -> Result<Recommendations> {
        let mut found = self.standing_advice(snapshot).await?;
        snapshot.narrow(&mut found);
        Ok(found)
    }

    /// Of the whole project. A patch must respect all of it.
    pub async fn standing_advice(&self, snapshot: &Arc<Snapshot>) -> Result<Recommendations> {
        let snapshot = snapshot.clone();
        let mut found = compute(move || Recommendations::clone(snapshot.recommendations())).await?;
        found.advice.iter_mut().for_each(|advice| patch::fit(advice, &self.patches.settings));
        self.decisions.apply(&mut found).await.map(|()| found)
    }

    /// By its id, or by one that it has had.
    pub async fn find_advice(&self, snapshot: &Arc<Snapshot>, id: Id) -> Result<Advice> {
        let all = self.advice(snapshot).await?.advice;
        let formerly = || all.iter().find(|advice| advice.former_ids.contains(&id));
        let missing = format!("there is no advice {id} in this window: `flakescope recommend --all` lists the ids");
        all.iter().find(|advice| advice.id == id).or_else(formerly).cloned().ok_or(Error::NotFound(missing))
    }

    /// Every entry, with those that have ended.
    pub async fn quarantine(&self, project: Option<&str>) -> Result<Vec<quarantine::Row>> {
        let (entries, now) = (self.decisions.quarantined(project).await?, Utc::now());
        if entries.is_empty() {
            return Ok(Vec::new());
        }
        let since = entries.iter().filter(|entry| entry.expires > now).map(|entry| entry.since).min();
        let snapshot = self.snapshots.get(&Filter { since, ..Filter::of(project) }, Freshness::Recent).await?;
        let row = move |entry| snapshot.analysis.quarantine_row(snapshot.index(), entry, now);
        compute(move || entries.into_iter().map(row).collect()).await
    }

    /// The failures are diagnosed again, since the rules of whoever sent them may be other than those of history.
    pub async fn examine(&self, normalizer: &Normalizer, project: &str, mut run: Examination) -> Result<Examined> {
        run.failures.iter_mut().for_each(|failed| normalizer.rediagnose(&mut failed.failure));
        let (mut rows, mut snapshot) = (Vec::new(), None);
        if self.database.store_if_any().await?.is_some() {
            let (entries, now) = (self.decisions.quarantined(Some(project)).await?, Utc::now());
            rows.extend(entries.into_iter().filter(|entry| entry.expires > now));
            let oldest = rows.iter().map(|entry| entry.since).min();
            let since = oldest.map(|oldest| Window::ending(oldest, Window::DEFAULT_DAYS).since);
            let filter = Filter { since, ..Filter::of(Some(project)) };
            snapshot = Some(self.snapshots.reaching_back(Window::DEFAULT_DAYS, &filter, Freshness::Recent).await?);
        }
        compute(move || {
            let nothing = Analysis::new(History::default());
            let (analysis, index) = match &snapshot {
                Some(own) => (&own.analysis, own.index()),
                None => (&nothing, &nothing.index()),
            };
            let rows = Vec::from_iter(rows.into_iter().map(|entry| analysis.quarantine_row(index, entry, Utc::now())));
            analysis.examine(index, &rows, &run)
        })
        .await
    }

    /// Newest first.
    pub async fn bisections(&self, project: Option<&str>) -> Result<Vec<Bisection>> {
        let mut all = Vec::new();
        for stored in self.database.all::<bisections::Stored>(project).await? {
            all.push(stored.into_current(&self.database).await?);
        }
        all.sort_by_key(|bisection| Reverse(bisection.updated));
        Ok(all)
    }

    /// Newest first.
    pub async fn verifications(&self, project: Option<&str>) -> Result<Vec<Verification>> {
        let mut all = Vec::new();
        for stored in self.database.all::<Stored>(project).await? {
            all.push(stored.into_current(&self.database).await?);
        }
        all.sort_by_key(|verification| Reverse(verification.created));
        Ok(all)
    }
}

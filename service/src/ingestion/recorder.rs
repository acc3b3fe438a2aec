//! The one way into the database for runs. It keeps stored failures clustered, and classified by the present rules.

use std::{
    collections::BTreeSet,
    sync::{Arc, OnceLock},
};

use ingest::normalize::{Clusters, Member, Normalizer, Settings};
use model::{Failure, Id, RunRecord, text};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use store::{
    Access, Document, Inserted,
    clusters::{Bookmark, Membership},
};
use tokio::sync::Mutex;

use crate::{Database, Result, compute};

/// Which rules a project's stored failures were classified by.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Classification {
    /// None while they are mixed.
    fingerprint: Option<Id>,
    has_own_rules: bool,
}

impl Document for Classification {
    const KIND: &'static str = "classification";
}

#[derive(Debug, Default, Serialize)]
pub struct Reclassified {
    pub failures: usize,
    pub changed: usize,
}

pub struct Recorder {
    database: Arc<Database>,
    /// None without a config.
    settings: Option<Settings>,
    normalizer: OnceLock<Arc<Normalizer>>,
    /// The stored clusters, as far as this process has read them.
    clusters: Mutex<(Clusters, Bookmark)>,
}

impl Recorder {
    pub fn new(database: Arc<Database>, settings: Option<Settings>) -> Self {
        Self { database, settings, normalizer: OnceLock::new(), clusters: Mutex::default() }
    }

    /// Its rules are compiled on first use.
    pub fn normalizer(&self) -> &Arc<Normalizer> {
        self.normalizer.get_or_init(|| Arc::new(Normalizer::new(self.settings.clone().unwrap_or_default())))
    }

    pub(crate) async fn record(&self, mut records: Vec<RunRecord>) -> Result<Inserted> {
        let (store, mut projects) = (self.database.open(Access::Create).await?, BTreeSet::new());
        for record in &mut records {
            let project = record.run.key.project.clone();
            projects.extend(record.failures_mut().next().map(|_| project));
        }
        for project in &projects {
            if !self.catch_up(project).await? {
                self.database.put(project, "rules", &Classification { fingerprint: None, has_own_rules: true }).await?;
            }
        }
        if !projects.is_empty() {
            self.cluster(records.iter_mut().flat_map(RunRecord::failures_mut).collect()).await?;
        }
        Ok(store.insert(records).await?)
    }

    /// Gives a project's failures the categories of the present rules, and leaves their text as it is. False where the
    /// team has rules of its own, which someone without its config must not undo.
    pub(super) async fn catch_up(&self, project: &str) -> Result<bool> {
        let stored: Classification = match self.database.get(project, "rules").await? {
            Some(own) => own,
            // An older database has one for all its projects.
            None => self.database.get("", "rules").await?.unwrap_or_default(),
        };
        let is_in_reach = !stored.has_own_rules || self.settings.is_some();
        if is_in_reach && stored.fingerprint != Some(self.normalizer().fingerprint()) {
            let Reclassified { changed, .. } = self.rewrite(project, Normalizer::rediagnose).await?;
            if changed > 0 {
                tracing::info!("the rules have changed: reclassified {}", text::count(changed, "stored failure"));
            }
        }
        Ok(is_in_reach)
    }

    pub(super) async fn rewrite(&self, project: &str, change: fn(&Normalizer, &mut Failure)) -> Result<Reclassified> {
        let (store, mut done) = (self.database.store().await?, Reclassified::default());
        let has_own_rules = self.settings.as_ref().is_some_and(Settings::has_own_rules);
        // If this is cut short, whoever comes next starts again, whatever rules they have.
        store.put(project, "rules", &Classification { fingerprint: None, has_own_rules }).await?;
        let mut page = store.failures_of(Some(project), None).await?;
        while !page.is_empty() {
            let normalizer = self.normalizer().clone();
            let work = move || {
                page.par_iter_mut().for_each(|stored| change(&normalizer, &mut stored.failure));
                page
            };
            page = compute(work).await?;
            self.cluster(page.iter_mut().map(|stored| &mut stored.failure).collect()).await?;
            done.failures += page.len();
            done.changed += store.update_failures(&page).await?;
            page = store.failures_of(Some(project), page.last()).await?;
        }
        let fingerprint = Some(self.normalizer().fingerprint());
        Ok(store.put(project, "rules", &Classification { fingerprint, has_own_rules }).await.map(|()| done)?)
    }

    async fn cluster(&self, mut failures: Vec<&mut Failure>) -> Result<()> {
        let (store, mut shared) = (self.database.store().await?, self.clusters.lock().await);
        // Taken out and put back at the end: a cluster that could not be stored must not be remembered.
        let (mut known, mut bookmark) = std::mem::take(&mut *shared);
        let member = |Membership { signature, cluster, sketch }| Member { signature, cluster, sketch };
        store.memberships(&mut bookmark).await?.into_iter().for_each(|stored| known.learn(&member(stored)));
        let new = failures.iter_mut().filter_map(|failure| known.assign(failure));
        let new = new.map(|Member { signature, cluster, sketch }| Membership { signature, cluster, sketch }).collect();
        store.add_memberships(new).await?.into_iter().for_each(|stored| known.learn(&member(stored)));
        // Another replica may have placed one of the new signatures first.
        failures.into_iter().for_each(|failure| drop(known.assign(failure)));
        *shared = (known, bookmark);
        Ok(())
    }
}

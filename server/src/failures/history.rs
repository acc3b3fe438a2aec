//! Keeps stored failures clustered, and classified by the present rules.

use anyhow::{Context, Result};
use ingest::normalize::{Clusters, Member};
use model::{Failure, Id, RunRecord, text};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use store::{
    Document, Store,
    clusters::{Bookmark, Membership},
};

use crate::{
    app::App,
    cli::Exit,
    output::{self, Format},
};

pub(super) const EXAMPLES: &str = "\
Examples:
  flakescope reclassify --config team.toml

Commands that read or store failures do this by themselves when the rules have changed.";

/// Which rules the stored failures were classified by.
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

impl Classification {
    // Rules belong to a database, not to one of its projects.
    async fn read(store: &Store) -> Result<Self> {
        Ok(store.get("", "rules").await?.unwrap_or_default())
    }

    async fn write(self, store: &Store) -> Result<()> {
        Ok(store.put("", "rules", &self).await?)
    }

    /// Someone who asks a team's database without the team's config must not undo its rules.
    fn is_out_of_reach(&self, app: &App) -> bool {
        self.has_own_rules && app.config.path.is_none()
    }
}

/// The stored clusters, as far as this process has read them.
#[derive(Default)]
pub(crate) struct KnownClusters {
    clusters: Clusters,
    bookmark: Bookmark,
}

impl KnownClusters {
    fn learn(&mut self, stored: Vec<Membership>) {
        for Membership { signature, cluster, sketch } in stored {
            self.clusters.learn(&Member { signature, cluster, sketch });
        }
    }
}

async fn cluster(app: &App, mut failures: Vec<&mut Failure>) -> Result<()> {
    let store = app.store().await?;
    let mut shared = app.clusters.lock().await;
    // Taken out and put back at the end: a cluster that could not be stored must not be remembered.
    let mut known = std::mem::take(&mut *shared);
    let stored = store.memberships(&mut known.bookmark).await?;
    known.learn(stored);
    let new = failures.iter_mut().filter_map(|failure| known.clusters.assign(failure));
    let new = new.map(|Member { signature, cluster, sketch }| Membership { signature, cluster, sketch }).collect();
    known.learn(store.add_memberships(new).await?);
    // Another replica may have placed one of the new signatures first.
    failures.into_iter().for_each(|failure| drop(known.clusters.assign(failure)));
    *shared = known;
    Ok(())
}

/// Called with every batch of runs on its way into the store.
pub(crate) async fn before_storing(app: &App, records: &mut [RunRecord]) -> Result<()> {
    let failures: Vec<&mut Failure> = records.iter_mut().flat_map(RunRecord::failures_mut).collect();
    if failures.is_empty() {
        return Ok(());
    }
    let store = app.store().await?;
    let stored = Classification::read(store).await?;
    if stored.is_out_of_reach(app) {
        Classification { fingerprint: None, ..stored }.write(store).await?;
    } else {
        catch_up(app, &stored).await?;
    }
    cluster(app, failures).await
}

/// Called once before a command or the server reads history. It costs one query where the rules are unchanged.
pub(crate) async fn before_reading(app: &App) -> Result<()> {
    let stored = Classification::read(app.store().await?).await?;
    // A reader may have no right to write, and the old categories are better than no answer.
    if !stored.is_out_of_reach(app)
        && let Err(error) = catch_up(app, &stored).await
    {
        tracing::warn!("the rules have changed, but stored failures keep their old categories: {error:#}");
    }
    Ok(())
}

async fn catch_up(app: &App, stored: &Classification) -> Result<()> {
    if stored.fingerprint != Some(app.normalizer().fingerprint()) {
        let Reclassified { changed, .. } = reclassify(app).await?;
        if changed > 0 {
            tracing::info!("the rules have changed: reclassified {}", text::count(changed, "stored failure"));
        }
    }
    Ok(())
}

#[derive(Debug, Default, Serialize)]
struct Reclassified {
    failures: usize,
    changed: usize,
}

async fn reclassify(app: &App) -> Result<Reclassified> {
    let (store, normalizer) = (app.store().await?, app.normalizer());
    let has_own_rules = app.config.failures.has_own_rules();
    // If this is cut short, whoever comes next starts again, whatever rules they have.
    Classification { fingerprint: None, has_own_rules }.write(store).await?;
    let mut done = Reclassified::default();
    let mut page = store.failures_after(None).await?;
    while !page.is_empty() {
        let normalizer = normalizer.clone();
        let work = tokio::task::spawn_blocking(move || {
            page.par_iter_mut().for_each(|stored| normalizer.reclassify(&mut stored.failure));
            page
        });
        page = work.await.context("reclassification was interrupted")?;
        cluster(app, page.iter_mut().map(|stored| &mut stored.failure).collect()).await?;
        done.failures += page.len();
        done.changed += store.update_failures(&page).await?;
        page = store.failures_after(page.last()).await?;
    }
    Classification { fingerprint: Some(normalizer.fingerprint()), has_own_rules }.write(store).await?;
    Ok(done)
}

pub(super) async fn reclassify_command(app: &App) -> Result<Exit> {
    let done = reclassify(app).await?;
    match app.format {
        Format::Json => output::print_json(&done)?,
        _ => output::print(&format!("Read {} and changed {}.\n", text::count(done.failures, "failure"), done.changed))?,
    }
    Ok(Exit::Yes)
}

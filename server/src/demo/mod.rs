//! `flakescope demo`: a simulated history, passed through the real ingester and served from a temporary database.

mod prow;
mod world;

use std::fs;

use anyhow::{Context, Result, bail};
use ingest::sources::{
    Labels,
    prow::{Jobs, Location},
};
use tempfile::TempDir;

use crate::{config::Config, services::Services};

/// A checkout in miniature, so that the advice comes with its patches.
const FILES: [(&str, &str); 3] = [
    ("flakescope.toml", include_str!("checkout/flakescope.toml")),
    ("e2e-config.yaml", include_str!("checkout/e2e-config.yaml")),
    ("regions.sh", include_str!("checkout/regions.sh")),
];

/// The database lasts as long as the folder.
pub(crate) async fn simulate() -> Result<(Services, TempDir)> {
    let folder = TempDir::with_prefix("flakescope-demo-").context("cannot make a temporary folder")?;
    let (root, bucket) = (folder.path(), folder.path().join("bucket"));
    eprintln!("Simulating four weeks of end-to-end runs…");
    FILES.iter().try_for_each(|(name, text)| fs::write(root.join(name), text))?;
    world::simulate(chrono::Utc::now()).iter().try_for_each(|build| prow::write(&bucket, build))?;

    let config = Config::load(Some(&root.join(FILES[0].0)), None)?;
    let labels = Labels { project: config.project(None), ..Labels::default() };
    let services = Services::new(config, store::Address::Sqlite(root.join("demo.db")), None, true);
    let source = Jobs { locations: vec![Location::Folder(bucket)], prow_url: None };
    let (read, pass) = services.ingestion.once(&source, labels, model::Time::UNIX_EPOCH, &|_, _| ()).await?;
    if let Some(problem) = pass.failures.iter().map(|(error, _)| error.to_problem()).chain(read.problems).next() {
        bail!("the simulated history cannot be read: {}: {}", problem.place, problem.what);
    }
    Ok((services, folder))
}

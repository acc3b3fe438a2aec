//! `flakescope demo`: a simulated history, passed through the real ingester and served from a temporary database.

mod prow;
mod world;

use std::{fs, sync::Arc};

use anyhow::{Context, Result, bail};

use crate::{
    app::App,
    cli::Exit,
    config::Config,
    http::{self, ServeArgs},
    output::Format,
    sources::Intake,
};

pub(crate) const EXAMPLES: &str = "\
Examples:
  flakescope demo
  flakescope demo --listen 127.0.0.1:9000";

/// A checkout in miniature, so that the advice comes with its patches.
const FILES: [(&str, &str); 3] = [
    ("flakescope.toml", include_str!("checkout/flakescope.toml")),
    ("e2e-config.yaml", include_str!("checkout/e2e-config.yaml")),
    ("regions.sh", include_str!("checkout/regions.sh")),
];

pub(crate) async fn run(args: ServeArgs) -> Result<Exit> {
    let folder = tempfile::TempDir::with_prefix("flakescope-demo-").context("cannot make a temporary folder")?;
    let (root, bucket) = (folder.path(), folder.path().join("bucket"));
    eprintln!("Simulating four weeks of end-to-end runs…");
    FILES.iter().try_for_each(|(name, text)| fs::write(root.join(name), text))?;
    world::simulate(chrono::Utc::now()).iter().try_for_each(|build| prow::write(&bucket, build))?;

    let config = Config::load(Some(&root.join(FILES[0].0)))?;
    let mut app = App::new(config, store::Address::Sqlite(root.join("demo.db")), None, Format::Text);
    app.simulated = true;
    let app = Arc::new(app);
    let labels = ingest::sources::Labels { project: app.target_project().into(), ..Default::default() };
    let (read, ended) = Intake::new(&app, labels)
        .run(|feed| async move { ingest::sources::prow::ingest_folder(&feed, &bucket).await })
        .await?;
    ended?;
    if let Some(problem) = read.problems.first() {
        bail!("the simulated history cannot be read: {}: {}", problem.place, problem.what);
    }
    let exit = http::serve(&app, args).await;
    app.close().await;
    exit
}

//! `flakescope prune`, and the same on a schedule inside `serve`.

use std::{num::NonZeroU32, sync::Arc, time::Duration};

use anyhow::Result;
use chrono::Utc;
use model::{Time, Window, text};
use serde::Deserialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::print;
use crate::app::App;

pub(super) const EXAMPLES: &str = "\
Examples:
  flakescope prune                             As `days` under [retention] in the config says
  flakescope prune --keep-days 90 --dry-run
  flakescope prune --keep-days 30 --project shop";

const EVERY: Duration = Duration::from_secs(6 * 3600);
const LOOK_EVERY: Duration = Duration::from_secs(600);

/// `[retention]`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Retention {
    /// Without it, runs are kept for ever.
    days: Option<NonZeroU32>,
}

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Keep the runs that started within this many days of now [default: the config's, or else all]
    #[arg(long, value_name = "N")]
    keep_days: Option<NonZeroU32>,
    /// Count the runs that would go, and change nothing
    #[arg(long)]
    dry_run: bool,
}

fn cutoff(days: Option<NonZeroU32>) -> Option<Time> {
    days.map(|days| Window::ending(Utc::now(), days.get()).since)
}

pub(super) async fn run(app: &App, args: &Args) -> Result<()> {
    let (store, project) = (app.store().await?, app.project.as_deref());
    let before = cutoff(args.keep_days.or(app.config.retention.days));
    let sentence = |verb: &str, runs: u64| match before {
        Some(before) => {
            format!("{verb} {} that started before {}.", text::count(runs as usize, "run"), before.format("%F %R UTC"))
        }
        None => "Every run is kept: set `days` under [retention] in the config, or pass --keep-days.".into(),
    };
    if args.dry_run {
        let runs = store.count_runs_before(project, before.unwrap_or(Time::MIN_UTC)).await?;
        return print(app, &json!({ "runs": runs }), &sentence("Would remove", runs));
    }
    let deleted = store.prune(project, before, Utc::now()).await?;
    print(app, &deleted, &sentence("Removed", deleted.runs))
}

/// Runs inside `serve` until `stop`.
pub(crate) async fn background(app: Arc<App>, stop: CancellationToken) {
    stop.run_until_cancelled(on_schedule(&app)).await;
}

async fn on_schedule(app: &App) {
    loop {
        if let Err(error) = prune_if_due(app).await {
            tracing::error!(error = format!("{error:#}"), "cannot prune");
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

/// The lease is never renewed or released, so its end is the time of the next turn for every replica.
async fn prune_if_due(app: &App) -> Result<()> {
    let (store, now) = (app.store().await?, Utc::now());
    if store.lease("prune", &format!("{} at {now}", app.instance), now, now + EVERY).await? {
        let deleted = store.prune(app.project.as_deref(), cutoff(app.config.retention.days), now).await?;
        if deleted.runs > 0 {
            tracing::info!(runs = deleted.runs, tests = deleted.tests, "pruned");
        }
    }
    Ok(())
}

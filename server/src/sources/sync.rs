//! `flakescope sync`, and the same on a schedule inside `serve`.

use std::time::Duration;

use anyhow::{Result, bail};
use chrono::{TimeDelta, Utc};
use futures_util::{StreamExt, stream};
use ingest::sources::{Cursor, Error, Feed, github, prow, testgrid};
use model::{Problem, text};
use remote::{Http, Policy};
use store::sources::Health;

use super::{
    Intake, SourceConfig, Summary,
    config::{Kind, configured},
    ingest::days_ago,
    writer::Bookmark,
};
use crate::{app::App, cli::Exit};

const SOURCES_AT_ONCE: usize = 3;
const PROBLEMS_KEPT: usize = 20;
/// Renewed while a sync runs, so that a replica that died is soon replaced.
const LEASE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only these sources [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Look at each source's whole window again, and not only past its cursor; deleted and pruned runs come back
    #[arg(long)]
    full: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Occasion {
    Schedule,
    Command,
    /// With `--full`.
    FullCommand,
}

pub(super) async fn run(app: &App, args: &Args) -> Result<Exit> {
    let mut sources = configured(app, app.project.as_deref())?;
    if sources.is_empty() {
        bail!("there are no sources to sync: write a config with `flakescope init`, or name one with --config");
    }
    if let Some(name) = args.names.iter().find(|name| sources.iter().all(|source| source.name != **name)) {
        bail!("there is no source {name:?}. The config has {}", text::list(sources.iter().map(|source| &source.name)));
    }
    sources.retain(|source| args.names.is_empty() || args.names.contains(&source.name));
    let (mut total, mut errors) = (Summary::default(), Vec::new());
    let occasion = if args.full { Occasion::FullCommand } else { Occasion::Command };
    for source in sources {
        let (summary, error) = sync(app, source, occasion).await?;
        total.add(summary);
        errors.extend(error);
    }
    total.print(app.format)?;
    if errors.is_empty() { Ok(Exit::Yes) } else { bail!("{}", errors.join("\nerror: ")) }
}

/// Reads one source from its cursor, and records how that went. Gives the source's error beside what was stored.
async fn sync(app: &App, source: &SourceConfig, occasion: Occasion) -> Result<(Summary, Option<String>)> {
    let (full, progress) = (occasion == Occasion::FullCommand, occasion != Occasion::Schedule);
    let (store, project, began) = (app.store_or_create().await?, source.project(app), Utc::now());
    let removals = if full { Default::default() } else { store.removals(project).await? };
    let since = days_ago(source.days).max(removals.before.unwrap_or_default());

    let bookmark = Some(Bookmark { name: source.name.clone(), settings: source.fingerprint });
    let intake = Intake { app, labels: source.labels(app), since, progress, bookmark, removals };
    let cursor = if full { Cursor::default() } else { intake.cursor().await? };
    let (mut summary, Pass { failures, requests_left }) = intake.run(|feed| read(app, source, feed, cursor)).await?;

    let normalizer = app.normalizer();
    let clean = |problem: &Problem| Problem::new(normalizer.redact(&problem.place), normalizer.redact(&problem.what));
    let error = failures.first().map(clean).map(|problem| format!("{}: {}", problem.place, problem.what));
    let before = store.get::<Health>(project, &source.name).await?.unwrap_or_default();
    let health = Health {
        last_attempt: Some(began),
        last_success: if error.is_none() { Some(began) } else { before.last_success },
        newest_run: before.newest_run.max(summary.newest),
        error: error.clone(),
        runs_added: summary.runs_added,
        problem_count: summary.problems.len(),
        problems: summary.problems.iter().take(PROBLEMS_KEPT).map(clean).collect(),
        partial_runs: summary.partial_runs,
        unread_runs: summary.unread_runs,
        rate_limit_remaining: requests_left,
    };
    store.put(project, &source.name, &health).await?;
    summary.problems.extend(failures);
    Ok((summary, error))
}

#[derive(Default)]
struct Pass {
    /// Of whole locations.
    failures: Vec<Problem>,
    requests_left: Option<u64>,
}

async fn read(app: &App, source: &SourceConfig, feed: Feed, mut cursor: Cursor) -> Pass {
    let mut pass = Pass::default();
    if let Err(error) = read_locations(app, source, &feed, &mut cursor, &mut pass).await {
        pass.failures.push(Problem::new(&source.name, format_args!("{error:#}")));
    }
    pass
}

async fn read_locations(
    app: &App,
    source: &SourceConfig,
    feed: &Feed,
    cursor: &mut Cursor,
    pass: &mut Pass,
) -> Result<()> {
    let mut note = |error: Option<Error>| pass.failures.extend(error.map(|error| error.to_problem()));
    let buckets = |deck| anyhow::Ok(prow::Access { http: Http::new(Policy::default())?, service: None, deck });
    match &source.kind {
        Kind::Prow { locations, deck } => {
            let access = buckets(deck.clone())?;
            for location in locations {
                note(match location {
                    prow::Location::Folder(folder) => {
                        prow::ingest_folder(feed, &app.config.folder().join(folder)).await.err()
                    }
                    _ => prow::ingest(feed, &access, location, cursor).await.err(),
                });
            }
        }
        Kind::TestGrid { locations, follow, api } => {
            let http = Http::new(Policy::default())?;
            let options = testgrid::Options { api: api.clone(), follow: follow.then(|| buckets(None)).transpose()? };
            for location in locations {
                let location = match location {
                    testgrid::Location::File(file) => testgrid::Location::File(app.config.folder().join(file)),
                    other => other.clone(),
                };
                note(testgrid::ingest(feed, &http, &location, &options, cursor).await.err());
            }
        }
        Kind::GitHub { repository, options, access, .. } => {
            let client = access.client(repository.clone())?;
            note(github::ingest(feed, &client, options, cursor).await.err());
            pass.requests_left = client.remaining_requests();
        }
    }
    Ok(())
}

pub(super) async fn on_schedule(app: &App) {
    let sources = match configured(app, None) {
        Ok(sources) => sources,
        Err(error) => return tracing::error!(error = format!("{error:#}"), "no source is synced"),
    };
    let every = app.config.serve.sync_every;
    if sources.is_empty() || every.is_zero() {
        return;
    }
    // Each source keeps its own time, so that a long first sync of one does not hold the others back.
    let turns = tokio::sync::Semaphore::new(SOURCES_AT_ONCE);
    let loops: Vec<_> = sources.iter().map(|source| keep_current(app, source, every, &turns)).collect();
    stream::iter(loops).buffer_unordered(usize::MAX).collect::<()>().await;
}

async fn keep_current(app: &App, source: &SourceConfig, every: Duration, turns: &tokio::sync::Semaphore) {
    loop {
        let turn = turns.acquire().await;
        if let Err(error) = sync_if_due(app, source, every).await {
            tracing::error!(source = source.name, error = format!("{error:#}"), "a sync could not be stored");
        }
        drop(turn);
        tokio::time::sleep((every / 4).min(LEASE / 2)).await;
    }
}

/// The time of the last attempt is in the database, so replicas take turns and a restart does not sync again.
async fn sync_if_due(app: &App, source: &SourceConfig, every: Duration) -> Result<()> {
    let (store, project) = (app.store().await?, source.project(app));
    let name = format!("sync/{project}/{}", source.name);
    let is_due = || async {
        let last = store.get::<Health>(project, &source.name).await?.and_then(|health| health.last_attempt);
        anyhow::Ok(last.is_none_or(|last| Utc::now() - last >= TimeDelta::from_std(every).unwrap_or(TimeDelta::MAX)))
    };
    let hold = || store.lease(&name, &app.instance, Utc::now(), Utc::now() + LEASE);
    if !is_due().await? || !hold().await? {
        return Ok(());
    }
    let holding = async {
        loop {
            tokio::time::sleep(LEASE / 3).await;
            if !hold().await? {
                break anyhow::Ok(());
            }
        }
    };
    // Asked again, since another replica may have finished between the question and the lease.
    if is_due().await? {
        tokio::select! {
            lost = holding => return lost,
            synced = sync(app, source, Occasion::Schedule) => match synced? {
                (_, Some(error)) => tracing::warn!(source = source.name, error, "a sync failed"),
                (Summary { runs_added, problems, .. }, None) => {
                    tracing::info!(source = source.name, runs_added, problems = problems.len(), "synced");
                }
            },
        }
    }
    Ok(store.release(&name, &app.instance).await?)
}

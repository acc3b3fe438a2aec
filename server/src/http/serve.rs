use std::{
    path::Path,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use actix_web::{
    HttpServer,
    http::StatusCode,
    middleware::{Compress, from_fn},
    web::{self, Data, ServiceConfig},
};
use anyhow::{Context, Result};
use futures_util::{FutureExt, future::OptionFuture};
use service::{Archive, Ingestion, queries::Views};
use store::Probe;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::{Semaphore, watch},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;

use super::{
    access, api,
    figures::Figures,
    guard::guard,
    metrics::{Requests, metrics},
    pages,
    problem::Problem,
    sign_in::SignIn,
    site::{Site, reads},
};
use crate::services::Services;

/// How long requests and background work get to finish after a signal.
const GRACE: Duration = Duration::from_secs(10);
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);
/// Together under two seconds, which is how long a request can wait for a database that is gone.
const WATCH_EVERY: Duration = Duration::from_millis(400);
const WATCH_TIMEOUT: Duration = Duration::from_millis(1400);
const MAX_JSON_BYTES: usize = 64 << 10;

/// Serves, and does the background work, until Ctrl-C or SIGTERM.
pub(crate) async fn serve(services: &Services, listen: &str, is_simulated: bool) -> Result<()> {
    let Services { views, ingestion, executions, triage, credentials, bots, serve: config, .. } = services;
    access::check(config)?;
    ingestion.sources.of(None)?;
    let (sign_in, terminal) = (SignIn::new(config, credentials.clone(), is_simulated)?, terminal(services));
    views.queries.database.create().await?;
    let site = Data::new(Site {
        config: config.clone(),
        is_simulated,
        sign_in,
        executions: executions.clone(),
        terminal,
        turns: Semaphore::new(config.max_requests).into(),
        writers: Semaphore::new(config.max_requests.div_ceil(2)).into(),
        is_database_up: watch::Sender::new(true),
        is_ready: false.into(),
    });
    let shared = (site.clone(), Data::new(Requests::new()), views.clone(), ingestion.clone(), executions.clone());
    let more = (triage.clone(), credentials.clone(), bots.clone(), Data::new(Figures::default()));
    let app = move || {
        let (triage, credentials, bots, figures) = more.clone();
        let (site, requests, views, ingestion, executions) = shared.clone();
        let mut app = actix_web::App::new();
        if !site.config.prefix().is_empty() {
            app = app.service(web::scope(site.config.prefix()).configure(routes));
        }
        app.app_data(site)
            .app_data(requests)
            .app_data(figures)
            .app_data(Data::from(views))
            .app_data(Data::from(ingestion))
            .app_data(Data::from(executions))
            .app_data(Data::from(triage))
            .app_data(Data::from(credentials))
            .app_data(Data::from(bots))
            .app_data(web::PayloadConfig::new(MAX_JSON_BYTES))
            .app_data(web::JsonConfig::default().limit(MAX_JSON_BYTES))
            .configure(routes)
            .default_service(web::to(pages::not_found))
            .wrap(from_fn(guard))
            .wrap(Compress::default())
    };
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = CancellationToken::new();
    let (stopping, stopping_site) = (stop.clone(), site.clone());
    let signalled = async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        tracing::info!("stopping: the requests in hand are answered first");
        stopping.cancel();
        stopping_site.is_ready.store(false, Ordering::Relaxed);
    };
    // So that a request is dropped, with its work, when its client leaves.
    let server = HttpServer::new(app).h1_allow_half_closed(false);
    let server = server.shutdown_signal(signalled).shutdown_timeout(GRACE.as_secs()).bind(listen);
    let server = server.with_context(|| format!("cannot listen on {listen}: choose another address with --listen"))?;
    let addresses = server.addrs();
    let key = addresses.iter().all(|address| address.ip().is_loopback()).then(|| site.sign_in.offer_link()).flatten();
    addresses.iter().for_each(|address| eprintln!("Serving on http://{address}"));
    if let Some((key, address)) = key.zip(addresses.first()) {
        eprintln!("To sign in, open this once: http://{address}/sign-in/link?key={}", key.expose());
    }

    let background = background(services, site, &stop);
    let served = server.run().await;
    stop.cancel();
    // What is cut short here is held by leases and transactions, and is taken up again on the next start.
    let _ = tokio::time::timeout(GRACE, background.join_all()).await;
    served.context("the server failed")
}

fn terminal(Services { queries, executions, config_file, .. }: &Services) -> Option<::web::Terminal> {
    let absolute = |path: &Path| Some(std::path::absolute(path).ok()?.to_str()?.to_owned());
    let store::Address::Sqlite(database) = &queries.database.address else { return None };
    let config = config_file.as_deref().and_then(absolute);
    Some(::web::Terminal::Beside { database: absolute(database)?, config, checkout: absolute(&executions.folder)? })
}

fn background(services: &Services, site: Data<Site>, stop: &CancellationToken) -> JoinSet<Option<()>> {
    let (ingestion, maintenance) = (services.ingestion.clone(), services.maintenance.clone());
    let (bots, executions) = (services.bots.clone(), services.executions.clone());
    let (triage, archive) = (services.triage.clone(), maintenance.archive.clone());
    let tasks = [
        watch_database(site.clone(), Probe::new(maintenance.database.address.clone())).boxed(),
        async move { _ = OptionFuture::from(archive.as_deref().map(Archive::sync_on_schedule)).await }.boxed(),
        become_ready(site, services.views.clone(), ingestion.clone()).boxed(),
        async move { tokio::join!(ingestion.sync_on_schedule(), ingestion.read_queued_runs()).0 }.boxed(),
        async move { maintenance.prune_on_schedule().await }.boxed(),
        async move { triage.watch_fixes().await }.boxed(),
        async move { bots::watch(&bots).await }.boxed(),
        async move { bots::commands::watch(&executions).await }.boxed(),
    ];
    tasks.into_iter().map(|task| stop.clone().run_until_cancelled_owned(task)).collect()
}

fn routes(config: &mut ServiceConfig) {
    config
        .route("/healthz", reads().to(async || "ok\n"))
        .route("/readyz", reads().to(readiness))
        .route("/metrics", reads().to(metrics))
        .service(web::scope("/api/v1").configure(api::routes))
        .configure(pages::routes);
}

async fn readiness(site: Data<Site>, views: Data<Views>) -> Result<&'static str, Problem> {
    let unready = |why| Problem::new(StatusCode::SERVICE_UNAVAILABLE, why);
    if !site.is_ready.load(Ordering::Relaxed) {
        return Err(unready("The server is loading history, or stopping."));
    }
    let mut is_up = site.is_database_up.subscribe();
    tokio::select! {
        Ok(_) = is_up.wait_for(|is_up| !is_up) => Err(Problem::database_is_down()),
        asked = tokio::time::timeout(PROBE_TIMEOUT, views.queries.database.revision()) => match asked {
            Ok(Ok(_)) => Ok("ready\n"),
            _ => Err(Problem::database_is_down()),
        },
    }
}

async fn watch_database(site: Data<Site>, mut probe: Probe) {
    loop {
        let is_up = probe.is_answered(WATCH_TIMEOUT).await;
        match (site.is_database_up.send_replace(is_up), is_up) {
            (true, false) => tracing::error!("the database does not answer, so requests get 503"),
            (false, true) => tracing::info!("the database answers again"),
            _ => {}
        }
        tokio::time::sleep(WATCH_EVERY).await;
    }
}

async fn become_ready(site: Data<Site>, views: Arc<Views>, ingestion: Arc<Ingestion>) {
    // A server may have no right to write, and the old categories are better than no answer.
    if let Err(error) = ingestion.catch_up().await {
        tracing::warn!(error = error.in_full(), "stored failures keep the categories of older rules");
    }
    while let Err(error) = views.warm(pages::OVERVIEW_BRANCHES).await {
        tracing::warn!(error = error.in_full(), "cannot load history yet");
        tokio::time::sleep(PROBE_TIMEOUT).await;
    }
    site.is_ready.store(true, Ordering::Relaxed);
}

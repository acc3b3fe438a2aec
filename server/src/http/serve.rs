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
use futures_util::FutureExt;
use service::{Ingestion, queries::Views};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::Semaphore,
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;

use super::{
    access, api,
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
const MAX_JSON_BYTES: usize = 64 << 10;

/// Serves, and does the background work, until Ctrl-C or SIGTERM.
pub(crate) async fn serve(services: &Services, listen: &str, is_simulated: bool) -> Result<()> {
    let Services { views, ingestion, executions, triage, credentials, bots, serve: config, .. } = services;
    access::check(config)?;
    ingestion.sources.of(None)?;
    let (sign_in, terminal) = (SignIn::new(config, credentials.clone(), is_simulated)?, terminal(services));
    views.queries.database.create().await?;
    let turns = Semaphore::new(config.max_requests);
    let site = Data::new(Site {
        config: config.clone(),
        is_simulated,
        sign_in,
        executions: executions.clone(),
        terminal,
        turns,
        is_ready: false.into(),
    });
    let shared = (site.clone(), Data::new(Requests::new()), views.clone(), ingestion.clone(), executions.clone());
    let more = (triage.clone(), credentials.clone(), bots.clone());
    let app = move || {
        let (triage, credentials, bots) = more.clone();
        let (site, requests, views, ingestion, executions) = shared.clone();
        let mut app = actix_web::App::new();
        if !site.config.prefix().is_empty() {
            app = app.service(web::scope(site.config.prefix()).configure(routes));
        }
        app.app_data(site)
            .app_data(requests)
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
    let server = HttpServer::new(app).shutdown_signal(signalled).shutdown_timeout(GRACE.as_secs()).bind(listen);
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
    let triage = services.triage.clone();
    let tasks = [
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
    match tokio::time::timeout(PROBE_TIMEOUT, views.queries.database.revision()).await {
        Ok(Ok(_)) => Ok("ready\n"),
        _ => Err(unready("The database does not answer.")),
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

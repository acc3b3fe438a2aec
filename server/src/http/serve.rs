use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use actix_web::{
    HttpServer, Route, guard as method,
    http::StatusCode,
    middleware::{Compress, from_fn},
    web::{self, Data, ServiceConfig},
};
use anyhow::{Context, Result};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::{Asked, Params, Problem, Service, access, api, guard::guard, metrics::metrics, pages};
use crate::{admin, app::App, ask::compute, bots, cli::Exit, runs, sources};

/// How long requests and background work get to finish after a signal.
const GRACE: Duration = Duration::from_secs(10);
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_JSON_BYTES: usize = 64 << 10;

#[derive(clap::Args)]
pub(crate) struct ServeArgs {
    /// The address to listen on
    #[arg(long, value_name = "ADDR", env = "FLAKESCOPE_LISTEN", default_value = "127.0.0.1:8080")]
    listen: String,
}

pub(crate) async fn serve(app: &Arc<App>, args: ServeArgs) -> Result<Exit> {
    access::check(&app.config.serve)?;
    app.store_or_create().await?;
    let (service, stop) = (Service::new(app.clone()), CancellationToken::new());
    let (app_data, service_data) = (Data::from(app.clone()), Data::from(service.clone()));
    let signal = signalled().context("cannot listen for signals")?;
    let (signalled_service, signalled_stop) = (service.clone(), stop.clone());
    let server = HttpServer::new(move || {
        let prefix = service_data.app.config.serve.prefix();
        actix_web::App::new()
            .app_data(app_data.clone())
            .app_data(service_data.clone())
            .app_data(web::JsonConfig::default().limit(MAX_JSON_BYTES))
            .configure(|config| {
                if !prefix.is_empty() {
                    config.service(web::scope(prefix).configure(routes));
                }
            })
            .configure(routes)
            .default_service(web::to(pages::not_found))
            .wrap(from_fn(guard))
            .wrap(Compress::default())
    })
    .shutdown_signal(async move {
        signal.await;
        tracing::info!("stopping: the requests in hand are answered first");
        signalled_stop.cancel();
        signalled_service.is_ready.store(false, Ordering::Relaxed);
    })
    .shutdown_timeout(GRACE.as_secs())
    .bind(&args.listen)
    .with_context(|| format!("cannot listen on {}: choose another address with --listen", args.listen))?;
    for address in server.addrs() {
        eprintln!("Serving on http://{address}");
    }

    let mut background = JoinSet::new();
    background.spawn(become_ready(service, stop.clone()));
    background.spawn(sources::background(app.clone(), stop.clone()));
    background.spawn(admin::background(app.clone(), stop.clone()));
    background.spawn(bots::background(app.clone(), stop.clone()));
    background.spawn(runs::background(app.clone(), stop.clone()));
    let served = server.run().await;
    stop.cancel();
    // What is cut short here is held by leases and transactions, and is taken up again on the next start.
    let _ = tokio::time::timeout(GRACE, background.join_all()).await;
    served.context("the server failed")?;
    Ok(Exit::Yes)
}

/// GET and HEAD.
pub(super) fn reads() -> Route {
    web::route().guard(method::Any(method::Get()).or(method::Head()))
}

fn routes(config: &mut ServiceConfig) {
    config
        .route("/healthz", reads().to(async || "ok\n"))
        .route("/readyz", reads().to(readiness))
        .route("/metrics", reads().to(metrics))
        .service(web::scope("/api/v1").configure(api::routes))
        .configure(pages::routes);
}

async fn readiness(service: Data<Service>) -> Result<&'static str, Problem> {
    let unready = |why| Problem::new(StatusCode::SERVICE_UNAVAILABLE, why);
    if !service.is_ready.load(Ordering::Relaxed) {
        return Err(unready("The server is loading history, or stopping."));
    }
    let probe = async { anyhow::Ok(service.app.store().await?.revision().await?) };
    match tokio::time::timeout(PROBE_TIMEOUT, probe).await {
        Ok(Ok(_)) => Ok("ready\n"),
        _ => Err(unready("The database does not answer.")),
    }
}

/// Loads and analyses recent history, so that the first reader does not wait for it.
async fn become_ready(service: Arc<Service>, stop: CancellationToken) {
    let warm = async || {
        let asked = Asked::new(service.clone(), Params::default()).await?;
        let snapshot = asked.snapshot().await?;
        asked.app().advice(&snapshot).await?;
        compute(move || snapshot.warm()).await??;
        asked.branches(pages::OVERVIEW_BRANCHES).await
    };
    let until_warm = async {
        while let Err(error) = warm().await {
            tracing::warn!(error = format!("{error:#}"), "cannot load history yet");
            tokio::time::sleep(PROBE_TIMEOUT).await;
        }
        service.is_ready.store(true, Ordering::Relaxed);
    };
    stop.run_until_cancelled(until_warm).await;
}

/// Ctrl-C is as graceful as SIGTERM.
#[cfg(unix)]
fn signalled() -> std::io::Result<impl Future<Output = ()> + Send + 'static> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    })
}

#[cfg(not(unix))]
fn signalled() -> std::io::Result<impl Future<Output = ()> + Send + 'static> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}

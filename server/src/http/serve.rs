use std::{sync::Arc, time::Duration};

use actix_web::{HttpServer, web};
use anyhow::{Context, Result};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::{app::App, bots, cli::Exit, runs, sources};

/// How long requests and background work get to finish after a signal.
const GRACE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub(crate) struct ServeArgs {
    /// The address to listen on
    #[arg(long, value_name = "ADDR", env = "FLAKESCOPE_LISTEN", default_value = "127.0.0.1:8080")]
    listen: String,
}

/// `[serve]`.
#[derive(Debug, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    /// Where people reach the pages, for links in comments and notifications.
    pub(crate) public_url: Option<url::Url>,
    #[serde(with = "humantime_serde")]
    pub(crate) sync_every: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self { public_url: None, sync_every: Duration::from_secs(600) }
    }
}

pub(crate) async fn serve(app: &Arc<App>, args: ServeArgs) -> Result<Exit> {
    app.store_or_create().await?;
    app.memory.stay_resident();
    let data = web::Data::from(app.clone());
    let server = HttpServer::new(move || {
        actix_web::App::new()
            .app_data(data.clone())
            .route("/healthz", web::get().to(async || "ok\n"))
            .route(
                "/api/v1/openapi.json",
                web::get().to(async || web::Json(sources::openapi().merge_from(runs::openapi()))),
            )
            .service(web::scope("/api/v1").configure(sources::routes).configure(runs::routes))
    })
    .shutdown_timeout(GRACE.as_secs())
    .bind(&args.listen)
    .with_context(|| format!("cannot listen on {}: choose another address with --listen", args.listen))?;
    for address in server.addrs() {
        eprintln!("Serving on http://{address}");
    }

    let (stop, mut background) = (CancellationToken::new(), JoinSet::new());
    background.spawn(sources::background(app.clone(), stop.clone()));
    background.spawn(bots::background(app.clone(), stop.clone()));
    background.spawn(runs::background(app.clone(), stop.clone()));
    let served = server.run().await;
    stop.cancel();
    // What is cut short here is held by leases and transactions, and is taken up again on the next start.
    let _ = tokio::time::timeout(GRACE, background.join_all()).await;
    served.context("the server failed")?;
    Ok(Exit::Yes)
}

//! The pages. Each gathers what it shows, and the `web` crate renders it.

mod advice;
mod failures;
mod overview;
mod tests;

use std::sync::Arc;

use ::web::{Scope, Ui, pages::Trouble};
use actix_web::{
    HttpRequest, HttpResponse, ResponseError,
    http::{StatusCode, header},
    web::{self, Data, ServiceConfig},
};
use anyhow::Result;

pub(super) use self::overview::OVERVIEW_BRANCHES;
use super::{Asked, Params, Problem, Service, serve::reads};
use crate::ask::{Freshness, Snapshot, compute};

/// The rows on one page of a table.
const ROWS: usize = 50;
const HTML: &str = "text/html; charset=utf-8";

/// A request for a page, with the runs that its filters select.
struct Visit {
    asked: Asked,
    ui: Ui,
    snapshot: Arc<Snapshot>,
}

impl Visit {
    async fn begin(service: Arc<Service>, request: &HttpRequest) -> Result<Self> {
        let ui = frame(&service, request);
        let asked = Asked::new(service, Params::of_form(request)).await?;
        let (snapshot, facets) = (asked.snapshot().await?, asked.facets().await?);
        let runs = &snapshot.analysis.history().runs;
        let ends = runs.first().zip(runs.last());
        let scope =
            ends.map(|(first, last)| Scope { runs: runs.len(), first: first.run.started, last: last.run.started });
        Ok(Self { asked, ui: Ui { facets, scope, ..ui }, snapshot })
    }

    /// Off the async workers.
    async fn show(
        self,
        render: impl FnOnce(&Ui, &Snapshot, &Params) -> Result<String> + Send + 'static,
    ) -> Result<String> {
        compute(move || render(&self.ui, &self.snapshot, &self.asked.params)).await?
    }
}

/// What a page knows without the database.
fn frame(service: &Service, request: &HttpRequest) -> Ui {
    let config = &service.app.config.serve;
    Ui {
        prefix: config.prefix().into(),
        origin: config.public_url.as_ref().map_or(String::new(), |url| url.origin().ascii_serialization()),
        // With one slash, since a link that starts with two would lead to another host.
        path: format!("/{}", service.without_prefix(request.path()).trim_start_matches(['/', '\\'])),
        params: Params::of_form(request).pairs().to_vec(),
        simulated: service.app.simulated,
        now: chrono::Utc::now(),
        ..Ui::default()
    }
}

pub(super) fn routes(config: &mut ServiceConfig) {
    page(config, "", overview::overview);
    page(config, "/", overview::overview);
    page(config, "/branches", overview::branches);
    page(config, "/health", overview::health);
    page(config, "/compare", overview::compare);
    page(config, "/sources", overview::sources);
    page(config, "/tests", tests::tests);
    page(config, "/tests/{id}", tests::test);
    page(config, "/suites", tests::suites);
    page(config, "/grid", tests::grid);
    page(config, "/changes", tests::changes);
    page(config, "/regions", failures::regions);
    page(config, "/failures", failures::failures);
    page(config, "/failures/{id}", failures::cluster);
    page(config, "/runs", failures::runs);
    page(config, "/runs/{id}", failures::run);
    page(config, "/advice", advice::list);
    page(config, "/advice/{id}", advice::one);
    page(config, "/quarantine", advice::quarantine);
    page(config, "/verifications", advice::verifications);
    config.route("/badge/{branch:.+}.svg", reads().to(badge)).route("/assets/{name}", reads().to(asset));
}

fn page<F: Future<Output = Result<String>> + 'static>(config: &mut ServiceConfig, path: &str, show: fn(Visit) -> F) {
    let handler = move |service: Data<Service>, request: HttpRequest| async move {
        match async { show(Visit::begin(service.clone().into_inner(), &request).await?).await }.await {
            Ok(html) => HttpResponse::Ok().content_type(HTML).body(html),
            Err(error) => trouble(&service, &request, &error.into()),
        }
    };
    config.service(web::resource(path).route(reads().to(handler)));
}

fn trouble(service: &Service, request: &HttpRequest, problem: &Problem) -> HttpResponse {
    let (mut response, title) = (problem.error_response(), problem.status_code().canonical_reason().unwrap_or("Error"));
    let Ok(html) = ::web::render(&Trouble { ui: &frame(service, request), title, detail: &problem.to_string() }) else {
        return response;
    };
    response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(HTML));
    response.set_body(html).map_into_boxed_body()
}

pub(super) async fn not_found(service: Data<Service>, request: HttpRequest) -> HttpResponse {
    match service.without_prefix(request.path()).starts_with("/api/") {
        true => Problem::new(StatusCode::NOT_FOUND, "There is no such route: /api/v1/openapi.json lists them.")
            .error_response(),
        false => trouble(&service, &request, &Problem::new(StatusCode::NOT_FOUND, "There is no such page.")),
    }
}

async fn asset(service: Data<Service>, request: HttpRequest) -> HttpResponse {
    match ::web::assets::find(request.match_info().query("name")) {
        Some(asset) => HttpResponse::Ok()
            .content_type(asset.media_type)
            .insert_header((header::CACHE_CONTROL, "public, max-age=31536000, immutable"))
            .body(asset.content),
        None => not_found(service, request).await,
    }
}

async fn badge(service: Data<Service>, request: HttpRequest) -> Result<HttpResponse, Problem> {
    let asked = Asked::new(service.into_inner(), Params::of(&request)).await?;
    let health = asked.health(Freshness::Recent).await?;
    let badge = ::web::render(&::web::Badge::new(&health.branch, health.verdict, asked.app().simulated));
    Ok(HttpResponse::Ok().content_type("image/svg+xml").body(badge.map_err(anyhow::Error::from)?))
}

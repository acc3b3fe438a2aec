//! The pages. Each gathers what it shows, and the `web` crate renders it.

mod advice;
mod failures;
mod overview;
mod tests;
mod visit;

use ::web::{Badge, pages::Trouble, render};
use actix_web::{
    HttpRequest, HttpResponse, ResponseError,
    http::{StatusCode, header},
    web::{self, Data, ServiceConfig},
};
use service::queries::{Freshness, Views};

use self::visit::{Html, Visit, frame};
use super::{
    problem::Problem,
    site::{Site, params_of, reads},
};
use crate::{filter::FilterArgs, questions::parameters::OfBranch};

pub(super) use self::overview::OVERVIEW_BRANCHES;
const HTML: &str = "text/html; charset=utf-8";

pub(super) fn routes(config: &mut ServiceConfig) {
    page(config, "", overview::overview);
    page(config, "/", overview::overview);
    page(config, "/branches", overview::branches);
    page(config, "/health", overview::health);
    page(config, "/compare", overview::compare);
    page(config, "/sources", overview::sources);
    page(config, "/tests", |visit| visit.show(tests::tests));
    page(config, "/tests/{id}", tests::test);
    page(config, "/suites", |visit| visit.show(tests::suites));
    page(config, "/grid", |visit| visit.show(tests::grid));
    page(config, "/changes", |visit| visit.show(tests::changes));
    page(config, "/regions", |visit| visit.show(failures::regions));
    page(config, "/failures", |visit| visit.show(failures::failures));
    page(config, "/failures/{id}", |visit| visit.show(failures::cluster));
    page(config, "/runs", |visit| visit.show(failures::runs));
    page(config, "/runs/{id}", failures::run);
    page(config, "/advice", advice::list);
    page(config, "/advice/{id}", advice::one);
    page(config, "/quarantine", advice::quarantine);
    page(config, "/verifications", advice::verifications);
    config.route("/badge/{branch:.+}.svg", reads().to(badge)).route("/assets/{name}", reads().to(asset));
}

fn page<F: Future<Output = Html> + 'static>(config: &mut ServiceConfig, path: &str, show: fn(Visit) -> F) {
    let handler = move |site: Data<Site>, views: Data<Views>, request: HttpRequest| async move {
        match async { show(Visit::begin(&site, views.into_inner(), &request).await?).await }.await {
            Ok(html) => HttpResponse::Ok().content_type(HTML).body(html),
            Err(error) => trouble(&site, &request, &error),
        }
    };
    config.service(web::resource(path).route(reads().to(handler)));
}

fn trouble(site: &Site, request: &HttpRequest, problem: &Problem) -> HttpResponse {
    let (mut response, title) = (problem.error_response(), problem.status_code().canonical_reason().unwrap_or("Error"));
    let Ok(html) = render(&Trouble { ui: &frame(site, request), title, detail: &problem.to_string() }) else {
        return response;
    };
    response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(HTML));
    response.set_body(html).map_into_boxed_body()
}

pub(super) async fn not_found(site: Data<Site>, request: HttpRequest) -> HttpResponse {
    match site.without_prefix(request.path()).starts_with("/api/") {
        true => Problem::new(StatusCode::NOT_FOUND, "There is no such route: /api/v1/openapi.json lists them.")
            .error_response(),
        false => trouble(&site, &request, &Problem::new(StatusCode::NOT_FOUND, "There is no such page.")),
    }
}

async fn asset(site: Data<Site>, request: HttpRequest) -> HttpResponse {
    match ::web::assets::find(request.match_info().query("name")) {
        Some(asset) => HttpResponse::Ok()
            .content_type(asset.media_type)
            .insert_header((header::CACHE_CONTROL, "public, max-age=31536000, immutable"))
            .body(asset.content),
        None => not_found(site, request).await,
    }
}

async fn badge(site: Data<Site>, views: Data<Views>, request: HttpRequest) -> Result<HttpResponse, Problem> {
    let params = params_of(&request).or("project", views.project.as_deref());
    params.check_text()?;
    let (OfBranch { branch, at }, filter) = (params.parse()?, params.parse::<FilterArgs>()?.into());
    let health = views.health(&filter, &branch, at, Freshness::Recent).await?;
    let badge = render(&Badge::new(&branch, health.verdict, site.is_simulated))?;
    Ok(HttpResponse::Ok().content_type("image/svg+xml").body(badge))
}

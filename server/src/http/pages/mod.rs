//! The pages. Each gathers what it shows, and the `web` crate renders it.

mod advice;
mod failures;
mod forms;
mod overview;
mod people;
mod tests;
mod triage;
mod visit;

use std::sync::Arc;

use ::web::{Badge, Submitted, Ui, pages::Trouble, render};
use actix_web::{
    HttpRequest, HttpResponse, ResponseError,
    http::{StatusCode, header},
    web::{self, Bytes, Data, ServiceConfig},
};
use model::Filter;
use service::{
    Triage,
    queries::{Freshness, Views},
};

use self::visit::{Html, Visit, frame, html};
pub(super) use self::{overview::OVERVIEW_BRANCHES, people::turn_away};
use super::{
    access::Reader,
    problem::Problem,
    site::{Site, params_of, reads},
};
use crate::{filter::FilterArgs, questions::parameters::OfBranch};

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
    page(config, "/runs", failures::runs);
    page(config, "/runs/{id}", failures::run);
    page(config, "/advice", advice::list);
    page(config, "/advice/{id}", advice::one);
    page(config, "/decisions", triage::decisions);
    page(config, "/known-issues", triage::known_issues);
    page(config, "/summary", triage::summary);
    page(config, "/quarantine", advice::quarantine);
    page(config, "/verifications", advice::verifications);
    people::routes(config);
    config.route("/badge/{branch:.+}.svg", reads().to(badge)).route("/assets/{name}", reads().to(asset));
}

/// Every page also takes the forms that it shows.
fn page<F: Future<Output = Html> + 'static>(config: &mut ServiceConfig, path: &str, show: fn(Visit) -> F) {
    let read = move |site: Data<Site>, Reader(views): Reader, request: HttpRequest| async move {
        respond(&site, views, &request, Submitted::default(), show).await
    };
    let write = move |site: Data<Site>,
                      Reader(views): Reader,
                      triage: Data<Triage>,
                      request: HttpRequest,
                      body: Bytes| async move {
        let Some((status, submitted)) = forms::submit(&views, &triage, &request, &body).await else {
            return people::see_other(&frame(&site, &request).address());
        };
        let mut response = respond(&site, views, &request, submitted, show).await;
        if response.status().is_success() {
            *response.status_mut() = status;
        }
        response
    };
    config.service(web::resource(path).route(reads().to(read)).route(web::post().to(write)));
}

async fn respond<F: Future<Output = Html>>(
    site: &Site,
    views: Arc<Views>,
    request: &HttpRequest,
    submitted: Submitted,
    show: fn(Visit) -> F,
) -> HttpResponse {
    let ui = || Ui { submitted: submitted.clone(), ..frame(site, request) };
    let shown = async {
        let (params, is_by_id) = (params_of(request).without_blanks(), request.match_info().get("id").is_some());
        let mut projects = views.projects_for(params.get("project")).await?.into_iter().take(Views::MOST_SEARCHED);
        loop {
            let visit =
                Visit::begin(site, views.clone(), params.clone().or("project", projects.next().flatten()), ui())
                    .await?;
            match show(visit).await {
                // A link need not name the project, and a reader of some projects sees one at a time.
                Err(problem) if is_by_id && problem.status_code() == StatusCode::NOT_FOUND && projects.len() > 0 => {}
                shown => return shown,
            }
        }
    };
    match shown.await {
        Ok(page) => html(HttpResponse::Ok().finish(), page),
        Err(problem) if problem.status_code() == StatusCode::BAD_REQUEST => {
            let project = views.projects_for(None).await.ok().into_iter().flatten().next().flatten();
            let facets = views.facets(&Filter { project, ..Filter::default() }).await.unwrap_or_default();
            trouble(&Ui { facets, ..ui() }, &problem)
        }
        Err(problem) => trouble(&ui(), &problem),
    }
}

fn trouble(ui: &Ui, problem: &Problem) -> HttpResponse {
    let (status, detail) = (problem.status_code(), &problem.to_string());
    let (title, is_of_filters) = (
        status.canonical_reason().unwrap_or("Error"),
        status == StatusCode::BAD_REQUEST && !ui.facets.projects.is_empty(),
    );
    match render(&Trouble { ui, title, detail, is_of_filters }) {
        Ok(page) => html(problem.error_response(), page),
        Err(_) => problem.error_response(),
    }
}

pub(super) async fn not_found(site: Data<Site>, request: HttpRequest) -> HttpResponse {
    match site.without_prefix(request.path()).starts_with("/api/") {
        true => Problem::new(StatusCode::NOT_FOUND, "There is no such route: /api/v1/openapi.json lists them.")
            .error_response(),
        false => trouble(&frame(&site, &request), &Problem::new(StatusCode::NOT_FOUND, "There is no such page.")),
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

async fn badge(site: Data<Site>, Reader(views): Reader, request: HttpRequest) -> Result<HttpResponse, Problem> {
    let (params, views) = (params_of(&request), &views);
    params.check_text()?;
    let (OfBranch { branch, at }, filter) = (&params.parse()?, &Filter::from(params.parse::<FilterArgs>()?));
    let judge = |project| async move {
        views.health(&Filter { project, ..filter.clone() }, branch, *at, Freshness::Recent).await
    };
    let health = views.in_project(params.get("project"), false, judge).await?;
    Ok(HttpResponse::Ok().content_type("image/svg+xml").body(render(&Badge::of(&health, site.is_simulated))?))
}

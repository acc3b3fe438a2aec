//! `/api/v1`: the table of questions, and the few routes that write.

mod decisions;
mod executions;
mod openapi;
mod pulls;
mod tokens;
mod uploads;
mod webhooks;

use actix_web::{
    HttpRequest, HttpResponse,
    http::header,
    web::{self, Data, ServiceConfig},
};

use super::{
    access::Reader,
    problem::Problem,
    site::{Site, params_of, reads},
};
use crate::questions::{Answer, Form, Page, QUESTIONS};

pub(super) fn routes(config: &mut ServiceConfig) {
    for question in QUESTIONS.iter() {
        let handler = move |site: Data<Site>, Reader(views): Reader, request: HttpRequest| async move {
            let answer = question.ask(views, params_of(&request)).await?;
            Ok::<_, Problem>(respond(answer, &site, &request, question.name))
        };
        config.service(web::resource(question.path).route(reads().to(handler)));
    }
    let document = |site: Data<Site>| async move { HttpResponse::Ok().json(openapi::document(&site.config)) };
    config
        .service(web::resource("/openapi.json").route(reads().to(document)))
        .service(web::resource("/sources").route(reads().to(uploads::list_sources)))
        .service(web::resource("/pulls/{number}/comment").route(reads().to(pulls::comment)))
        .service(web::resource("/causes/{id}/pull-request").post(pulls::propose_fix))
        .service(web::resource("/actions").post(decisions::act))
        .service(
            web::resource("/tokens").get(tokens::list_tokens).post(tokens::create_token).delete(tokens::revoke_token),
        )
        .service(web::resource("/examinations").post(uploads::examine_run))
        .service(web::resource("/uploads").post(uploads::upload_run))
        .service(web::resource("/webhooks/github").post(webhooks::github_webhook))
        .service(web::resource("/executions").post(executions::request_execution))
        .service(web::resource("/recommendations/{id}/dismissal").put(decisions::dismiss).delete(decisions::reopen));
}

fn respond(answer: Answer, site: &Site, request: &HttpRequest, name: &str) -> HttpResponse {
    let mut response = HttpResponse::Ok();
    if let Some(page @ Page { offset, limit, total }) = answer.page {
        let path = format!("{}{}", site.config.prefix(), site.without_prefix(request.path()));
        let link = |(relation, offset): (&str, usize)| {
            let kept =
                url::form_urlencoded::parse(request.query_string().as_bytes()).filter(|(name, _)| name != "offset");
            let mut query = url::form_urlencoded::Serializer::new(String::new());
            query.extend_pairs(kept).append_pair("offset", &offset.to_string());
            format!("<{path}?{}>; rel=\"{relation}\"", query.finish())
        };
        let previous = (offset > 0).then(|| ("prev", offset.saturating_sub(limit)));
        let links: Vec<_> = page.next().map(|next| ("next", next)).into_iter().chain(previous).map(link).collect();
        if !links.is_empty() {
            response.insert_header((header::LINK, links.join(", ")));
        }
        response.insert_header(("x-total-count", total));
    }
    match answer.form {
        Form::Json => response.content_type("application/json"),
        Form::Text => response.content_type("text/plain; charset=utf-8"),
        Form::Csv => response
            .content_type("text/csv; charset=utf-8")
            .insert_header((header::CONTENT_DISPOSITION, format!("attachment; filename=\"{name}.csv\""))),
    };
    response.body(answer.body)
}

//! `/api/v1`. One table of questions makes the routes, the OpenAPI document and the MCP tools.

mod answer;
mod decisions;
mod openapi;
mod parameter;
mod questions;

use actix_web::{
    HttpRequest, HttpResponse,
    web::{self, Data, ServiceConfig},
};

pub(crate) use self::questions::{Question, questions};
use super::{Params, Problem, Service};
use crate::{runs, sources};

pub(super) fn routes(config: &mut ServiceConfig) {
    // First, since they may take other methods on a question's path.
    config.configure(sources::routes).configure(runs::routes);
    for question in questions() {
        let handler = move |service: Data<Service>, request: HttpRequest| async move {
            let answer = question.ask(service.clone().into_inner(), Params::of(&request)).await?;
            Ok::<_, Problem>(answer.into_response(&service, &request, question.name))
        };
        config.service(web::resource(question.path).route(super::serve::reads().to(handler)));
    }
    let document =
        |service: Data<Service>| async move { HttpResponse::Ok().json(openapi::document(&service.app.config.serve)) };
    config
        .service(web::resource("/openapi.json").route(super::serve::reads().to(document)))
        .service(web::resource("/recommendations/{id}/dismissal").put(decisions::dismiss).delete(decisions::reopen));
}

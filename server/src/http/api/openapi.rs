//! The OpenAPI document, made from the table of questions and from the types that they answer with.

use serde_json::{Value, json};
use utoipa::OpenApi;

use super::{decisions, executions, pulls, tokens, uploads, webhooks};
use crate::{
    config::serve::{Config, Readers},
    http::problem::Problem,
    questions::{QUESTIONS, Question, Schemas, reference_to},
};

/// Those that are no questions.
#[derive(OpenApi)]
#[openapi(paths(
    decisions::act,
    decisions::dismiss,
    decisions::reopen,
    executions::request_execution,
    pulls::comment,
    pulls::propose_fix,
    tokens::create_token,
    tokens::list_tokens,
    tokens::revoke_token,
    uploads::examine_run,
    uploads::list_sources,
    uploads::upload_run,
    webhooks::github_webhook
))]
struct Routes;

pub(super) fn document(config: &Config) -> Value {
    let mut document = json!(Routes::openapi());
    let mut schemas = Schemas::new();
    for question in QUESTIONS.iter() {
        document["paths"][format!("/api/v1{}", question.path)]["get"] = operation(question, config, &mut schemas);
    }
    let problem = json!({"application/problem+json": {"schema": reference_to::<Problem>(&mut schemas)}});
    for (path, item) in document["paths"].as_object_mut().into_iter().flatten() {
        for (method, operation) in item.as_object_mut().into_iter().flatten() {
            let is_signed = path.starts_with("/api/v1/webhooks/");
            if !is_signed && (method != "get" || path == "/api/v1/tokens" || config.read != Readers::Open) {
                operation["security"] = json!([{"token": []}]);
            }
            let responses = &mut operation["responses"];
            responses["4XX"]["description"] = "The request is refused, and `detail` says why".into();
            responses["503"]["description"] = "The server is busy; see `Retry-After`".into();
            if method == "get" {
                responses["304"]["description"] = "It has not changed since the `If-None-Match` tag".into();
            }
            let failures =
                responses.as_object_mut().into_iter().flatten().filter(|(status, _)| status.starts_with(['4', '5']));
            failures.for_each(|(_, response)| response["content"] = problem.clone());
        }
    }
    for (name, schema) in schemas {
        document["components"]["schemas"][name] = json!(schema);
    }
    document["components"]["securitySchemes"]["token"] = json!({"type": "http", "scheme": "bearer"});
    document["servers"] = json!([{"url": if config.prefix().is_empty() { "/" } else { config.prefix() }}]);
    document["info"] = json!({
        "title": "flakescope",
        "version": env!("CARGO_PKG_VERSION"),
        "description": env!("CARGO_PKG_DESCRIPTION"),
        "license": {"name": env!("CARGO_PKG_LICENSE"), "identifier": env!("CARGO_PKG_LICENSE")},
    });
    document
}

fn operation(question: &Question, config: &Config, schemas: &mut Schemas) -> Value {
    let describe = |(name, is_required, schema): (&str, bool, Value)| {
        let place = if question.path.contains(&format!("{{{name}}}")) { "path" } else { "query" };
        json!({"name": name, "in": place, "required": is_required, "description": schema["description"], "schema": schema})
    };
    let text = json!({"schema": {"type": "string"}});
    let mut answer = json!({
        "description": question.about,
        "content": {"application/json": {"schema": (question.schema)(schemas)}},
        "headers": {"ETag": text},
    });
    for (parameter, media_type) in [("format", "text/csv"), ("for", "text/plain")] {
        if question.takes(parameter) {
            answer["content"][media_type] = text.clone();
        }
    }
    if question.takes("limit") {
        answer["headers"]["Link"] = json!({"description": "The `next` and `prev` pages", "schema": {"type": "string"}});
        answer["headers"]["X-Total-Count"] =
            json!({"description": "The rows of all pages", "schema": {"type": "integer"}});
    }
    json!({
        "operationId": question.name,
        "summary": question.about,
        "parameters": question.parameters(config.max_days).map(describe).collect::<Vec<_>>(),
        "responses": {"200": answer},
    })
}

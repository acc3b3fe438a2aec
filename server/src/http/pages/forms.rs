//! A form's fields as a request to the service.

use actix_web::{HttpRequest, ResponseError, http::StatusCode};
use model::Filter;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use service::{Error, Result, Triage, queries::Views, triage::Request};
use web::Submitted;

use crate::{
    filter::{FilterArgs, parse_end, parse_time},
    http::{problem::Problem, site::params_of},
    questions::Params,
};

/// Without those that were left blank.
pub(super) fn fields_of(body: &[u8]) -> Params {
    Params(url::form_urlencoded::parse(body).into_owned().collect()).without_blanks()
}

/// Does what the form asks for. Gives the status and what to tell, unless there is nothing to.
pub(super) async fn submit(
    views: &Views,
    triage: &Triage,
    request: &HttpRequest,
    body: &[u8],
) -> Option<(StatusCode, Submitted)> {
    let fields = fields_of(body);
    let act = async {
        let of_page = Filter::from(params_of(request).without_blanks().parse::<FilterArgs>()?);
        let project = fields.get("project").map(Into::into).or(of_page.project.clone());
        views.act(triage, Filter { project, ..of_page }, &read::<Request>(&fields, "project")?).await
    };
    match act.await {
        Ok(done) if done.warnings.is_empty() => None,
        Ok(done) => Some((StatusCode::OK, Submitted { warnings: done.warnings, ..Submitted::default() })),
        Err(error) => Some(refused(fields, error)),
    }
}

pub(super) fn refused(fields: Params, error: Error) -> (StatusCode, Submitted) {
    let problem = Problem::from(error);
    (problem.status_code(), Submitted { fields: fields.0, refusal: Some(problem.to_string()), warnings: Vec::new() })
}

/// As the same request in JSON would be read, without the field `except`. A form has only text.
pub(super) fn read<T: DeserializeOwned>(fields: &Params, except: &str) -> Result<T> {
    let typed = |(name, text): &(String, String)| {
        // A field for a date and a time sends neither seconds nor a zone.
        let time = if text.len() == "2026-03-02T10:00".len() { format!("{text}:00Z") } else { text.clone() };
        let value: std::result::Result<Value, String> = match name.as_str() {
            "seen" | "days" => text.parse::<u64>().map(Into::into).map_err(|_| "give a whole number".into()),
            "since" => parse_time(&time).map(|time| time.to_rfc3339().into()),
            "until" => parse_end(&time).map(|time| time.to_rfc3339().into()),
            _ => Ok(text.as_str().into()),
        };
        Ok((name.clone(), value.map_err(|why| Error::Invalid(format!("`{name}` is wrong: {why}")))?))
    };
    let object: Map<_, _> = fields.0.iter().filter(|(name, _)| name != except).map(typed).collect::<Result<_>>()?;
    serde_json::from_value(object.into()).map_err(|error| Error::Invalid(format!("the form cannot be used: {error}")))
}

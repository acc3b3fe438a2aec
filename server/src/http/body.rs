//! Requests' bodies, which may be too large or never end.

use std::{io, time::Duration};

use actix_web::{
    HttpMessage, HttpRequest,
    dev::{Payload, ServiceRequest},
    error::PayloadError,
    http::{StatusCode, header},
    web,
};
use futures_util::{StreamExt, stream};
use serde::de::DeserializeOwned;

use super::problem::Problem;

/// Makes reading the body fail once nothing has come for so long.
pub(super) fn end_when_silent(request: &mut ServiceRequest, limit: Duration) {
    let timed = stream::unfold(request.take_payload(), move |mut body| async move {
        let silent = || Some(Err(PayloadError::Io(io::ErrorKind::TimedOut.into())));
        tokio::time::timeout(limit, body.next()).await.unwrap_or_else(|_| silent()).map(|chunk| (chunk, body))
    });
    request.set_payload(Payload::Stream { payload: Box::pin(timed.fuse()) });
}

pub(super) fn is_declared_over(request: &HttpRequest, most_bytes: usize) -> bool {
    let declared = request.headers().get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
    declared.is_some_and(|length: usize| length > most_bytes)
}

pub(super) fn unfinished(error: &PayloadError) -> Problem {
    match error {
        PayloadError::Io(cause) if cause.kind() == io::ErrorKind::TimedOut => {
            Problem::new(StatusCode::REQUEST_TIMEOUT, "The body stopped coming. Send the request again.")
        }
        _ => Problem::bad_request("The body was cut off."),
    }
}

pub(super) async fn json_of<T: DeserializeOwned>(body: web::Payload, most_bytes: usize) -> Result<T, Problem> {
    let too_large =
        |_| Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format!("The body may be at most {} KiB.", most_bytes >> 10));
    let body = body.to_bytes_limited(most_bytes).await.map_err(too_large)?;
    let body = body.map_err(|error| unfinished(error.as_error().unwrap_or(&PayloadError::Overflow)))?;
    serde_json::from_slice(&body).map_err(|error| Problem::bad_request(format!("The body is no request: {error}.")))
}

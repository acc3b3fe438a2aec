use std::fmt;

use actix_web::{
    HttpResponse, ResponseError,
    http::{StatusCode, header},
};
use serde::Serialize;
use service::Error;

/// An error as `application/problem+json` (RFC 9457).
#[derive(Debug, Serialize, utoipa::ToSchema)]
#[schema(as = HttpProblem)]
pub(super) struct Problem {
    status: u16,
    title: &'static str,
    detail: String,
}

impl Problem {
    pub(super) fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        Self { status: status.as_u16(), title: status.canonical_reason().unwrap_or("Error"), detail: detail.into() }
    }

    pub(super) fn database_is_down() -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "The database does not answer.")
    }

    pub(super) fn bad_request(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }
}

/// But for a refusal, the cause goes to the log and none of it to the client.
impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        match error {
            Error::NotFound(why) => Self::new(StatusCode::NOT_FOUND, why),
            Error::Invalid(why) => Self::bad_request(why),
            Error::Forbidden(why) => Self::new(StatusCode::FORBIDDEN, why),
            Error::Conflict(why) => Self::new(StatusCode::CONFLICT, why),
            Error::Store(cause) if cause.is_outage() => {
                tracing::warn!(error = %cause, "the database does not answer");
                Self::database_is_down()
            }
            Error::Busy | Error::Unavailable(_) => Self::new(StatusCode::SERVICE_UNAVAILABLE, error.to_string()),
            other => anyhow::Error::from(other).into(),
        }
    }
}

impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        tracing::error!(error = format!("{error:#}"), "a request failed");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "The request failed. The server's log has the cause.")
    }
}

impl From<web::Error> for Problem {
    fn from(error: web::Error) -> Self {
        anyhow::Error::from(error).into()
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.detail)
    }
}

impl ResponseError for Problem {
    fn status_code(&self) -> StatusCode {
        StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }

    fn error_response(&self) -> HttpResponse {
        let mut response = HttpResponse::build(self.status_code());
        match self.status_code() {
            StatusCode::UNAUTHORIZED => response.insert_header((header::WWW_AUTHENTICATE, "Bearer")),
            StatusCode::SERVICE_UNAVAILABLE => response.insert_header((header::RETRY_AFTER, 2)),
            _ => &mut response,
        };
        response.content_type("application/problem+json").json(self)
    }
}

use std::future::{Ready, ready};

use actix_web::{
    FromRequest, HttpRequest,
    dev::Payload,
    http::{StatusCode, header},
};
use aws_lc_rs::{constant_time, digest};
use model::Secret;

use super::problem::Problem;

pub(super) const WRITE_TOKEN: &str = "FLAKESCOPE_TOKEN";

/// Proof that a request carried the write token. Every route that changes something takes it. Only a bearer token
/// counts: a browser never adds one by itself, so another site cannot make it write.
pub(super) struct Writer;

impl FromRequest for Writer {
    type Error = Problem;
    type Future = Ready<Result<Self, Problem>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        ready(match remote::secret(WRITE_TOKEN) {
            None => {
                Err(Problem::new(StatusCode::FORBIDDEN, format!("Writes are off: the server has no {WRITE_TOKEN}.")))
            }
            Some(token) if bearer(request).is_some_and(|given| is_token(given, &token)) => Ok(Self),
            Some(_) => {
                Err(Problem::new(StatusCode::UNAUTHORIZED, "Send the write token as `Authorization: Bearer TOKEN`."))
            }
        })
    }
}

pub(super) fn bearer(request: &HttpRequest) -> Option<&str> {
    request.headers().get(header::AUTHORIZATION)?.to_str().ok()?.strip_prefix("Bearer ")
}

/// Compares digests, so that the time taken tells nothing of the token, not even its length.
pub(super) fn is_token(given: &str, token: &Secret) -> bool {
    let [given, token] = [given, token.expose()].map(|text| digest::digest(&digest::SHA256, text.as_bytes()));
    constant_time::verify_slices_are_equal(given.as_ref(), token.as_ref()).is_ok()
}

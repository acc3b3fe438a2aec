//! What every request passes through: its id and log line, the limits, access, ETags and the security headers.

use std::time::Instant;

use actix_web::{
    Error, HttpMessage, HttpRequest, HttpResponse, ResponseError,
    body::{self, BoxBody},
    dev::{ServiceRequest, ServiceResponse},
    error::ErrorInternalServerError,
    http::{
        Method, StatusCode,
        header::{self, HeaderName, HeaderValue},
    },
    middleware::Next,
    rt,
    web::Data,
};
use futures_util::FutureExt;
use tracing::Instrument;
use xxhash_rust::xxh3::xxh3_64;

use super::{
    access::{self, Visitor},
    body::end_when_silent,
    metrics::Requests,
    pages,
    problem::Problem,
    site::Site,
};

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
const MAX_URL_BYTES: usize = 8192;
const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub(super) async fn guard(
    site: Data<Site>,
    requests: Data<Requests>,
    request: ServiceRequest,
    next: Next<BoxBody>,
) -> Result<ServiceResponse, Error> {
    let (started, id) = (Instant::now(), request_id(&request));
    let span = tracing::error_span!("request", request_id = id);
    // The query is left out of the log, since a careless client may put a secret there.
    let (method, path, route) = (request.method().clone(), request.path().to_owned(), request.match_pattern());
    let mut answered = limited(site.clone(), request, next).instrument(span).await;

    let status =
        answered.as_ref().map_or_else(|error| error.as_response_error().status_code(), ServiceResponse::status);
    let (status, took) = (status.as_u16(), started.elapsed());
    let route = route.as_deref().map_or("unmatched", |route| site.without_prefix(route));
    requests.count(route, status, took);
    let (method, ms) = (method.as_str(), took.as_millis() as u64);
    if matches!(route, "/healthz" | "/readyz" | "/metrics" | "/assets/{name}") && status < 400 {
        tracing::debug!(request_id = id, method, path, status, ms, "answered");
    } else {
        tracing::info!(request_id = id, method, path, status, ms, "answered");
    }

    let Ok(headers) = answered.as_mut().map(ServiceResponse::headers_mut) else { return answered };
    headers.insert(REQUEST_ID, HeaderValue::from_str(&id)?);
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "private, no-cache"),
    ] {
        if !headers.contains_key(&name) {
            headers.insert(name, HeaderValue::from_static(value));
        }
    }
    answered
}

async fn limited(site: Data<Site>, mut request: ServiceRequest, next: Next<BoxBody>) -> Result<ServiceResponse, Error> {
    let path = site.without_prefix(request.path());
    if request.path().len() + request.query_string().len() > MAX_URL_BYTES {
        let problem = Problem::new(StatusCode::URI_TOO_LONG, format!("A URL may have {MAX_URL_BYTES} bytes."));
        return Ok(request.into_response(problem.error_response()));
    }
    // A busy server is still alive, and must not be restarted for it.
    if matches!(path, "/healthz" | "/readyz") {
        return answer(&site, request, next).await;
    }
    let (is_read, mut is_up) = (request.method().is_safe(), site.is_database_up.subscribe());
    let needs_database = path != "/metrics" && !path.starts_with("/assets/");
    if needs_database && !*is_up.borrow() {
        return Ok(request.into_response(Problem::database_is_down().error_response()));
    }
    let as_writer = (!is_read).then(|| site.writers.clone().try_acquire_owned()).transpose();
    let Ok(turns) = as_writer.and_then(|writer| Ok((writer, site.turns.clone().try_acquire_owned()?))) else {
        return Ok(request.into_response(Problem::from(service::Error::Busy).error_response()));
    };
    if !is_read {
        end_when_silent(&mut request, site.config.body_timeout);
    }
    let work = async move { (answer(&site, request, next).await, turns).0 };
    // A read ends when its client leaves. A write may have several steps, and is seen through.
    let work = match is_read {
        true => work.left_future(),
        false => rt::spawn(work.in_current_span()).map(|done| done.map_err(ErrorInternalServerError)?).right_future(),
    };
    tokio::select! {
        answered = work => answered,
        Ok(_) = is_up.wait_for(|is_up| !is_up), if needs_database => Err(Problem::database_is_down().into()),
    }
}

async fn answer(site: &Site, request: ServiceRequest, next: Next<BoxBody>) -> Result<ServiceResponse, Error> {
    let path = site.without_prefix(request.path());
    if let Some(refusal) = admit(site, request.request(), path).await {
        return Ok(request.into_response(refusal));
    }
    let response = next.call(request).await?;
    let is_read = matches!(*response.request().method(), Method::GET | Method::HEAD);
    match response.status() {
        StatusCode::OK if is_read => with_etag(response).await,
        status if status.is_client_error() && !is_worded(response.response()) => Ok(as_problem(response)),
        _ => Ok(response),
    }
}

/// Finds out who is asking, and turns away whoever may read nothing. `path` is without the prefix.
async fn admit(site: &Site, request: &HttpRequest, path: &str) -> Option<HttpResponse> {
    // Probes and assets tell nothing about any project, and a webhook proves itself by its signature.
    if matches!(path, "/healthz" | "/readyz")
        || ["/assets/", "/api/v1/webhooks/"].iter().any(|own| path.starts_with(own))
    {
        return None;
    }
    let visitor = match Visitor::identify(site, request).await {
        Ok(visitor) => visitor,
        Err(error) => return Some(Problem::from(error).error_response()),
    };
    let (is_read, is_api) = (request.method().is_safe(), path.starts_with("/api/"));
    let is_door = matches!(path, "/sign-in" | "/sign-out") || path.starts_with("/sign-in/");
    // What writes through the API checks its own role, and an uploader may read nothing.
    let refusal = visitor.refusal(&site.config).filter(|_| !is_door && (is_read || !is_api));
    request.extensions_mut().insert(visitor);
    if !is_read && !is_api && !access::is_from_here(&site.config, request) {
        return Some(
            Problem::new(StatusCode::FORBIDDEN, "A form may be sent only from this site's own pages.").error_response(),
        );
    }
    let (refusal, accepted) = (refusal?, request.headers().get(header::ACCEPT));
    if accepted.is_some_and(|kinds| kinds.as_bytes().starts_with(b"text/html")) {
        return Some(pages::turn_away(site, request, &refusal));
    }
    let mut response = refusal.error_response();
    if response.status() == StatusCode::UNAUTHORIZED {
        let prompt = HeaderValue::from_static("Basic realm=\"flakescope\", charset=\"UTF-8\"");
        response.headers_mut().append(header::WWW_AUTHENTICATE, prompt);
    }
    Some(response)
}

/// One that a proxy has given is kept, so that both logs can be joined.
fn request_id(request: &ServiceRequest) -> String {
    let is_plain =
        |id: &&str| (1..=64).contains(&id.len()) && id.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
    let given = request.headers().get(REQUEST_ID).and_then(|id| id.to_str().ok()).filter(is_plain);
    given.map_or_else(|| format!("{:016x}", rand::random::<u64>()), Into::into)
}

fn is_worded(response: &HttpResponse) -> bool {
    let kind = response.headers().get(header::CONTENT_TYPE).map_or(&[][..], HeaderValue::as_bytes);
    kind.starts_with(b"application/problem+json") || kind.starts_with(b"text/html")
}

/// The framework's own refusals, such as of a method or a malformed body, take the form of all the others.
fn as_problem(response: ServiceResponse) -> ServiceResponse {
    let detail =
        response.response().error().map_or("This route does not take that request.".into(), ToString::to_string);
    let mut problem = Problem::new(response.status(), detail).error_response();
    if let Some(allowed) = response.headers().get(header::ALLOW) {
        problem.headers_mut().insert(header::ALLOW, allowed.clone());
    }
    response.into_response(problem)
}

/// Weak, because it stands for the compressed body too.
async fn with_etag(response: ServiceResponse) -> Result<ServiceResponse, Error> {
    let (request, response) = response.into_parts();
    let (mut head, content) = response.into_parts();
    let mut content = body::to_bytes(content).await?;
    let tag = format!("\"{:016x}\"", xxh3_64(&content));
    head.headers_mut().insert(header::ETAG, HeaderValue::from_str(&format!("W/{tag}"))?);
    let mut known = request.headers().get_all(header::IF_NONE_MATCH).filter_map(|tags| tags.to_str().ok());
    if known.any(|tags| tags.contains(&tag) || tags == "*") {
        *head.status_mut() = StatusCode::NOT_MODIFIED;
        content.clear();
    }
    Ok(ServiceResponse::new(request, head.set_body(content).map_into_boxed_body()))
}

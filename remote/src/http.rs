//! The one retry policy.

use std::{
    io::{self, Seek, Write},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use backon::{ExponentialBuilder, Retryable};
use chrono::{DateTime, TimeDelta, Utc};
use model::{Time, text};
use reqwest::{Method, header::HeaderMap, redirect};
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;
use url::Url;

use crate::{Download, Error, Fault, Request, Response, request::Bound};

const MAX_REDIRECTS: usize = 5;
const IN_MEMORY_BYTES: usize = 2 << 20;
const ERROR_BODY_BYTES: u64 = 16 << 10;

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub retries: usize,
    /// It doubles with each retry, and has jitter.
    pub first_delay: Duration,
    /// A rate limit that ends later than this is an error, not a wait.
    pub longest_wait: Duration,
    /// For connecting, and for each silence within a reply.
    pub timeout: Duration,
    /// For a whole reply, so that one that trickles cannot hold a sync forever.
    pub deadline: Duration,
    /// Requests in flight.
    pub concurrency: usize,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            retries: 4,
            first_delay: Duration::from_millis(200),
            longest_wait: Duration::from_secs(120),
            timeout: Duration::from_secs(60),
            deadline: Duration::from_secs(30 * 60),
            concurrency: 48,
        }
    }
}

/// A client for one service. Its clones share their connections, their limit on concurrency and their rate limit.
#[derive(Clone, Debug)]
pub struct Http {
    client: reqwest::Client,
    policy: Policy,
    permits: Arc<Semaphore>,
    limits: Arc<Mutex<Limits>>,
}

/// What the service has said about its rate limit.
#[derive(Clone, Copy, Debug, Default)]
struct Limits {
    paused_until: Option<Time>,
    remaining: Option<u64>,
}

impl Http {
    pub fn new(policy: Policy) -> Result<Self, Error> {
        let client = reqwest::Client::builder()
            .user_agent(concat!("flakescope/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .connect_timeout(policy.timeout)
            .read_timeout(policy.timeout)
            .timeout(policy.deadline)
            .build()
            .map_err(|error| Error::setting("the HTTP client", innermost(&error)))?;
        Ok(Self { client, policy, permits: Arc::new(Semaphore::new(policy.concurrency)), limits: Arc::default() })
    }

    /// How many requests the service last said were left, if it says so.
    pub(crate) fn remaining_requests(&self) -> Option<u64> {
        self.limits().remaining
    }

    pub async fn send(&self, request: &Request) -> Result<Response, Error> {
        self.send_and(request, Ok).await
    }

    pub async fn json<T: DeserializeOwned>(&self, request: &Request) -> Result<T, Error> {
        self.send_and(request, |mut response| response.json()).await
    }

    /// A reply that `decode` refuses, such as a proxy's error page, is tried again like any passing fault.
    pub(crate) async fn send_and<T>(
        &self,
        request: &Request,
        decode: impl Fn(Response) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let backoff = ExponentialBuilder::new()
            .with_jitter()
            .with_min_delay(self.policy.first_delay)
            .with_max_times(self.policy.retries);
        (|| async { self.attempt(request).await.and_then(&decode).map_err(|error| request.conceal(error)) })
            .retry(backoff)
            .when(|error| match error.fault {
                Fault::RateLimited { until } => time_until(until) <= self.policy.longest_wait,
                Fault::Unreachable(_) | Fault::Status { code: 429, .. } => true,
                _ => request.repeatable && error.is_transient(),
            })
            .notify(|error, delay| tracing::debug!(%error, ?delay, "trying again"))
            .await
    }

    fn limits(&self) -> std::sync::MutexGuard<'_, Limits> {
        self.limits.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// One request's rate limit holds back all the others, since a service punishes those that keep asking.
    async fn wait_for_rate_limit(&self, url: &Url) -> Result<(), Error> {
        let Some(until) = self.limits().paused_until else { return Ok(()) };
        match time_until(until) {
            Duration::ZERO => {}
            wait if wait > self.policy.longest_wait => return Err(Error::at(url, Fault::RateLimited { until })),
            wait => tokio::time::sleep(wait).await,
        }
        Ok(())
    }

    async fn attempt(&self, request: &Request) -> Result<Response, Error> {
        let _permit = self.permits.acquire().await;
        self.wait_for_rate_limit(&request.url).await?;
        let fail = |fault| Error::at(&request.url, fault);
        let mut reply = self.follow_redirects(request).await.map_err(fail)?;
        let (status, headers) = (reply.status(), reply.headers().clone());
        if status.is_success() || status == 304 {
            let body = download(&mut reply, request.bound).await.map_err(fail)?;
            return Ok(Response { status: status.as_u16(), url: request.url.clone(), headers, body });
        }
        let body = download(&mut reply, Bound::First(ERROR_BODY_BYTES)).await.unwrap_or_else(|_| Download::new(0));
        let mut response = Response { status: status.as_u16(), url: request.url.clone(), headers, body };
        let message = explanation(&response.text().unwrap_or_default());
        match rate_limit_end(response.status, &response.headers, &message) {
            Some(until) => {
                let mut limits = self.limits();
                limits.paused_until = limits.paused_until.max(Some(until));
                // An overloaded server may have acted before it answered, which a rate limiter has not.
                let refused = request.repeatable || response.status != 503;
                Err(fail(if refused { Fault::RateLimited { until } } else { Fault::Status { code: 503, message } }))
            }
            None => Err(fail(Fault::Status { code: response.status, message })),
        }
    }

    async fn follow_redirects(&self, request: &Request) -> Result<reqwest::Response, Fault> {
        let (mut url, mut token) = (request.url.clone(), request.token.as_ref());
        for _ in 0..=MAX_REDIRECTS {
            let mut builder = self.client.request(request.method.clone(), url.clone());
            for (name, value) in &request.headers {
                builder = builder.header(*name, value);
            }
            if let Some(token) = token {
                builder = builder.bearer_auth(token.expose());
            }
            if let Some(body) = &request.body {
                builder = builder.body(body.clone());
            }
            let reply = builder.send().await.map_err(transport_fault)?;
            if let Some(remaining) = number(reply.headers(), "x-ratelimit-remaining") {
                self.limits().remaining = Some(remaining);
            }
            let location = reply.headers().get("location").and_then(|location| url.join(location.to_str().ok()?).ok());
            let Some(next) = location.filter(|_| reply.status().is_redirection()) else { return Ok(reply) };
            let same_origin = next.origin() == request.url.origin();
            let keeps_method = same_origin && matches!(reply.status().as_u16(), 307 | 308);
            if request.method != Method::GET && !keeps_method || url.scheme() == "https" && next.scheme() != "https" {
                let message = format!("redirected to {}, which is not followed", next.origin().ascii_serialization());
                return Err(Fault::Status { code: reply.status().as_u16(), message });
            }
            token = token.filter(|_| same_origin && !request.redirects_are_signed);
            url = next;
        }
        Err(Fault::Unexpected("an endless chain of redirects".into()))
    }
}

async fn download(reply: &mut reqwest::Response, bound: Bound) -> Result<Download, Fault> {
    let (Bound::AtMost(limit) | Bound::First(limit)) = bound;
    if matches!(bound, Bound::AtMost(_)) && reply.content_length().is_some_and(|length| length > limit) {
        return Err(Fault::TooLarge { limit });
    }
    let disk = |error: io::Error| Fault::Disk(error.to_string());
    let (mut body, mut room) = (Download::new(IN_MEMORY_BYTES), limit);
    while let Some(chunk) = reply.chunk().await.map_err(transport_fault)? {
        let fitting = chunk.len().min(usize::try_from(room).unwrap_or(usize::MAX));
        body.write_all(&chunk[..fitting]).map_err(disk)?;
        room -= fitting as u64;
        match bound {
            _ if fitting == chunk.len() => {}
            Bound::First(_) => break,
            Bound::AtMost(_) => return Err(Fault::TooLarge { limit }),
        }
    }
    body.rewind().map_err(disk)?;
    Ok(body)
}

fn transport_fault(error: reqwest::Error) -> Fault {
    let error = error.without_url();
    let cause = if error.is_timeout() { "timed out".into() } else { innermost(&error) };
    if error.is_builder() {
        Fault::Setting(format!("the URL or the token cannot be sent: {cause}"))
    } else if error.is_connect() {
        Fault::Unreachable(cause)
    } else {
        Fault::Broken(cause)
    }
}

fn innermost(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), innermost)
}

/// The sentence in an error's body, as GitHub, Google, S3 or a plain server puts it.
fn explanation(body: &str) -> String {
    let json = serde_json::from_str::<serde_json::Value>(body).unwrap_or_default();
    let in_json = ["/message", "/error/message", "/error_description", "/error", "/detail"]
        .iter()
        .find_map(|pointer| json.pointer(pointer)?.as_str());
    let in_xml = || Some(body.split_once("<Message>")?.1.split_once("</Message>")?.0);
    let plain = if body.trim_start().starts_with('<') { "" } else { body };
    text::elide(&text::one_line(in_json.or_else(in_xml).unwrap_or(plain)), 300).into()
}

fn number(headers: &HeaderMap, name: &str) -> Option<u64> {
    headers.get(name)?.to_str().ok()?.trim().parse().ok()
}

fn rate_limit_end(status: u16, headers: &HeaderMap, message: &str) -> Option<Time> {
    if !matches!(status, 403 | 429 | 503) {
        return None;
    }
    let now = Utc::now();
    let in_seconds = |seconds: u64| now + TimeDelta::seconds(seconds.min(3600).cast_signed());
    let at = |time: Time| in_seconds((time - now).num_seconds().saturating_add(1).max(0).cast_unsigned());
    let retry_date = || DateTime::parse_from_rfc2822(headers.get("retry-after")?.to_str().ok()?).ok();
    let primary_reset = || {
        let reset =
            number(headers, "x-ratelimit-reset").filter(|_| number(headers, "x-ratelimit-remaining") == Some(0));
        Time::from_timestamp(reset?.cast_signed(), 0)
    };
    number(headers, "retry-after")
        .map(in_seconds)
        .or_else(|| retry_date().map(|date| at(date.to_utc())))
        .or_else(|| primary_reset().map(at))
        // GitHub asks for a minute's pause where its secondary limit names no time.
        .or_else(|| message.contains("secondary rate limit").then(|| in_seconds(60)))
}

fn time_until(moment: Time) -> Duration {
    (moment - Utc::now()).to_std().unwrap_or_default()
}

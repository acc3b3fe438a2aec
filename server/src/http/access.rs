//! Who may read.

use actix_web::{
    HttpRequest, HttpResponse, ResponseError,
    http::{StatusCode, header},
};
use anyhow::{Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use remote::secret;

use super::{
    auth::{WRITE_TOKEN, bearer, is_token},
    problem::Problem,
};
use crate::config::serve::{Config, Proxy, Readers};

const READ_TOKEN: &str = "FLAKESCOPE_READ_TOKEN";

/// A restriction that cannot work as it is written stops the server from starting.
pub(super) fn check(config: &Config) -> Result<()> {
    let (has_read_token, has_proxy) = (secret(READ_TOKEN).is_some(), config.proxy.is_some());
    match config.read {
        Readers::Open => {
            ensure!(!has_read_token, "{READ_TOKEN} is set, but reads are open: put read = \"token\" under [serve]");
            ensure!(!has_proxy, "[serve.proxy] is set, but reads are open: put read = \"proxy\" under [serve]");
        }
        Readers::Token => ensure!(has_read_token, "[serve] has read = \"token\": set {READ_TOKEN}"),
        Readers::Proxy => {
            ensure!(has_proxy, "[serve] has read = \"proxy\": add [serve.proxy] with addresses and user_header");
        }
    }
    Ok(())
}

/// `path` is without the prefix.
pub(super) fn refusal(config: &Config, request: &HttpRequest, path: &str) -> Option<HttpResponse> {
    // Probes and assets tell nothing about any project, and a webhook proves itself by its signature.
    let is_public = matches!(path, "/healthz" | "/readyz")
        || ["/assets/", "/api/v1/webhooks/"].iter().any(|start| path.starts_with(start));
    if config.read == Readers::Open || is_public || has_token(request) {
        return None;
    }
    match config.proxy.as_ref().filter(|_| config.read == Readers::Proxy) {
        Some(proxy) if is_signed_in(proxy, request) => None,
        Some(_) => {
            let why = "Sign in through the proxy as a user who may read, or send a token.";
            Some(Problem::new(StatusCode::FORBIDDEN, why).error_response())
        }
        None => {
            let how = "Send a token as `Authorization: Bearer TOKEN`. In a browser, give it as the password.";
            let mut response = Problem::new(StatusCode::UNAUTHORIZED, how).error_response();
            let prompt = header::HeaderValue::from_static("Basic realm=\"flakescope\", charset=\"UTF-8\"");
            response.headers_mut().append(header::WWW_AUTHENTICATE, prompt);
            Some(response)
        }
    }
}

fn has_token(request: &HttpRequest) -> bool {
    let Some(given) = bearer(request).map(str::to_owned).or_else(|| password(request)) else { return false };
    [READ_TOKEN, WRITE_TOKEN].into_iter().filter_map(secret).any(|token| is_token(&given, &token))
}

fn password(request: &HttpRequest) -> Option<String> {
    let encoded = request.headers().get(header::AUTHORIZATION)?.to_str().ok()?.strip_prefix("Basic ")?;
    Some(String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?.split_once(':')?.1.to_owned())
}

fn is_signed_in(proxy: &Proxy, request: &HttpRequest) -> bool {
    let peer = request.peer_addr().map(|peer| peer.ip().to_canonical());
    let is_proxy = peer.is_some_and(|peer| proxy.addresses.iter().any(|ours| ours.contains(&peer)));
    // With two, one of them is the client's own.
    let [user] = request.headers().get_all(proxy.user_header.as_str()).collect::<Vec<_>>()[..] else { return false };
    let user = String::from_utf8_lossy(user.as_bytes());
    is_proxy && !user.is_empty() && (proxy.users.is_empty() || proxy.users.iter().any(|known| *known == user))
}

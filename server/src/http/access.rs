//! Who sent a request, and what a route may therefore do.

use std::{
    future::{Ready, ready},
    sync::Arc,
};

use actix_web::{
    FromRequest, HttpMessage, HttpRequest,
    dev::Payload,
    http::{StatusCode, header},
    web::Data,
};
use anyhow::{Result, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use remote::secret;
use service::{
    access::{Caller, Grant, Person, Role, Token},
    queries::Views,
};

use super::{
    problem::Problem,
    sign_in::{READ_TOKEN, WRITE_TOKEN},
    site::Site,
};
use crate::config::serve::{Config, Proxy, Readers};

/// How they showed who they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Proof {
    None,
    /// A browser never adds this by itself, so another site cannot make it write.
    Bearer,
    Session,
    Proxy,
}

/// Put on each request by the guard.
#[derive(Clone)]
pub(super) struct Visitor {
    pub(super) caller: Caller,
    pub(super) proof: Proof,
}

/// The views, as far as the visitor may see.
pub(super) struct Reader(pub(super) Arc<Views>);

/// A visitor with a bearer token. Every route of the API that changes something takes it, and then checks its role.
pub(super) struct Writer(pub(super) Caller);

/// A restriction that cannot work as it is written stops the server from starting.
pub(super) fn check(config: &Config) -> Result<()> {
    let (has_read_token, has_proxy) = (secret(READ_TOKEN).is_some(), config.proxy.is_some());
    let has_provider = config.oidc.is_some() || config.github.is_some();
    match config.read {
        Readers::Open => {
            ensure!(!has_read_token, "{READ_TOKEN} is set, but reads are open: put read = \"token\" under [serve]");
            ensure!(
                !has_proxy || !config.roles.is_empty(),
                "[serve.proxy] is set, but reads are open: put read = \"proxy\" under [serve]"
            );
            let advice = "a role of viewer is given, but reads are open: put read = \"roles\" under [serve]";
            ensure!(config.roles.iter().all(|grant| grant.role != Role::Viewer), advice);
        }
        Readers::Token => ensure!(has_read_token, "[serve] has read = \"token\": set {READ_TOKEN}"),
        Readers::Proxy => {
            ensure!(has_proxy, "[serve] has read = \"proxy\": add [serve.proxy] with addresses and user_header");
        }
        Readers::Roles => {}
    }
    if let Some(mistake) = config.roles.iter().find_map(Grant::mistake) {
        bail!("an entry of [[serve.roles]] is wrong: {mistake}");
    }
    ensure!(
        !has_provider || !config.roles.is_empty(),
        "people can sign in, but nobody has a role: add [[serve.roles]]"
    );
    Ok(())
}

impl Visitor {
    pub(super) async fn identify(site: &Site, request: &HttpRequest) -> service::Result<Self> {
        let Self { caller, proof } = Self::by_credential(site, request).await?;
        let reads_all =
            site.config.read == Readers::Open || (site.config.read, proof) == (Readers::Proxy, Proof::Proxy);
        Ok(Self { caller: if reads_all { caller.with(Role::Viewer, None) } else { caller }, proof })
    }

    async fn by_credential(site: &Site, request: &HttpRequest) -> service::Result<Self> {
        if let Some(token) = authorization(request, "bearer")
            && let Some(caller) = site.sign_in.holder_of(token).await?
        {
            return Ok(Self { caller, proof: Proof::Bearer });
        }
        if let Some(caller) = site.sign_in.signed_in(request).await? {
            return Ok(Self { caller, proof: Proof::Session });
        }
        // A browser sends a password by itself, for any site that asks.
        if let Some(password) = password(request)
            && let Some(caller) = site.sign_in.holder_of(&password).await?
        {
            return Ok(Self { caller: caller.only_reading(), proof: Proof::None });
        }
        let person = site.config.proxy.as_ref().and_then(|proxy| named_by(proxy, request));
        let proof = if person.is_some() { Proof::Proxy } else { Proof::None };
        Ok(Self { caller: Caller::granted(person, &site.config.roles), proof })
    }

    pub(super) fn of(request: &HttpRequest) -> Self {
        request.extensions().get::<Self>().cloned().unwrap_or(Self { caller: Caller::default(), proof: Proof::None })
    }

    /// Why they may read nothing, if that is so.
    pub(super) fn refusal(&self, config: &Config) -> Option<Problem> {
        let (status, why) = match &self.caller.name {
            _ if self.caller.has_anywhere(Role::Viewer) => return None,
            Some(name) => {
                (StatusCode::FORBIDDEN, format!("There is no project that {name} may read. Ask an admin for a role."))
            }
            None if config.read == Readers::Proxy => {
                (StatusCode::FORBIDDEN, "Sign in through the proxy as a user who may read, or send a token.".into())
            }
            None => (StatusCode::UNAUTHORIZED, "Sign in, or send a token as `Authorization: Bearer TOKEN`.".into()),
        };
        Some(Problem::new(status, why))
    }
}

/// Whether one of this site's own pages sent it. Browsers set these headers, and no page can.
pub(super) fn is_from_here(config: &Config, request: &HttpRequest) -> bool {
    let text = |name: &str| request.headers().get(name).and_then(|value| value.to_str().ok());
    let public = config.public_url.as_ref().map(|url| url.origin().ascii_serialization());
    // The first is sent only to HTTPS and to loopback.
    match (text("sec-fetch-site"), text("origin")) {
        (Some(site), _) => site == "same-origin",
        (None, Some(origin)) if public.as_deref() == Some(origin) => true,
        (None, origin) => {
            origin.and_then(|origin| origin.split_once("://")).is_some_and(|(_, host)| Some(host) == text("host"))
        }
    }
}

fn authorization<'a>(request: &'a HttpRequest, scheme: &str) -> Option<&'a str> {
    let (given, value) = request.headers().get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    given.eq_ignore_ascii_case(scheme).then(|| value.trim())
}

fn password(request: &HttpRequest) -> Option<String> {
    let pair = BASE64_STANDARD.decode(authorization(request, "basic")?).ok()?;
    Some(String::from_utf8(pair).ok()?.split_once(':')?.1.to_owned())
}

fn named_by(proxy: &Proxy, request: &HttpRequest) -> Option<Person> {
    let peer = request.peer_addr()?.ip().to_canonical();
    proxy.addresses.iter().find(|ours| ours.contains(&peer))?;
    // With two, one of them is the client's own.
    let only = |name: &str| match request.headers().get_all(name).collect::<Vec<_>>()[..] {
        [value] => Some(String::from_utf8_lossy(value.as_bytes()).into_owned()),
        _ => None,
    };
    let name = only(&proxy.user_header).filter(|name| !name.is_empty())?;
    let groups = proxy.groups_header.as_deref().and_then(only).unwrap_or_default();
    let groups = groups.split(',').map(str::trim).filter(|group| !group.is_empty()).map(Into::into).collect();
    (proxy.users.is_empty() || proxy.users.contains(&name)).then_some(Person { name, groups })
}

impl FromRequest for Reader {
    type Error = Problem;
    type Future = Ready<Result<Self, Problem>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        let views = request.app_data::<Data<Views>>().ok_or_else(|| anyhow::anyhow!("the views are missing").into());
        ready(views.map(|views| Self(views.for_caller(Visitor::of(request).caller).into())))
    }
}

impl FromRequest for Writer {
    type Error = Problem;
    type Future = Ready<Result<Self, Problem>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        let Visitor { caller, proof } = Visitor::of(request);
        let is_named_token = authorization(request, "bearer").is_some_and(|token| token.starts_with(Token::PREFIX));
        let can_write = caller.has_anywhere(Role::Uploader) || caller.has_anywhere(Role::Triager);
        ready(match () {
            () if proof == Proof::Bearer && (can_write || is_named_token) => Ok(Self(caller)),
            () if is_named_token => {
                Err(Problem::new(StatusCode::UNAUTHORIZED, "That token is unknown, has expired or was revoked."))
            }
            () if secret(WRITE_TOKEN).is_none() => {
                let why = format!(
                    "Writes are off: the server has no {WRITE_TOKEN}. Make a token with `flakescope token create`."
                );
                Err(Problem::new(StatusCode::FORBIDDEN, why))
            }
            () => Err(Problem::new(StatusCode::UNAUTHORIZED, "Send the write token as `Authorization: Bearer TOKEN`.")),
        })
    }
}

//! Signing in, through a provider, with a token, or by the link for whoever started the server; and staying so.

mod attempt;
mod github;
mod oidc;
mod provider;

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use actix_web::{
    HttpRequest,
    cookie::{Cookie, SameSite, time::Duration},
};
use anyhow::{Context, Result, bail};
use aws_lc_rs::{constant_time, digest};
use chrono::Utc;
use model::Secret;
use remote::secret;
use service::access::{Caller, Credentials, Person, Role, Session, Token, new_secret};

pub(super) use self::{
    attempt::{Attempt, Denial},
    provider::Provider,
};
use crate::config::serve::Config;

pub(super) const WRITE_TOKEN: &str = "FLAKESCOPE_TOKEN";
pub(super) const READ_TOKEN: &str = "FLAKESCOPE_READ_TOKEN";
/// In place of a provider's name, for the sessions that have none.
const BY_TOKEN: &str = "token";
const BY_LINK: &str = "link";

pub(super) struct SignIn {
    pub(super) provider: Option<Provider>,
    config: Config,
    credentials: Arc<Credentials>,
    /// Cookies do not tell ports apart, and the demo often runs beside a real server.
    cookie_name: &'static str,
    /// Set where a link was printed. It holds the link's key until that is used.
    link: OnceLock<Mutex<Option<Secret>>>,
}

impl SignIn {
    pub(super) fn new(config: &Config, credentials: Arc<Credentials>, is_demo: bool) -> Result<Self> {
        let required =
            |name: &str| secret(name).with_context(|| format!("{name} is not set: give it the client's secret"));
        let back = || {
            let url =
                config.public_url.as_ref().context("signing in needs `public_url` under [serve], to come back to")?;
            Ok::<_, anyhow::Error>(format!("{}/sign-in/callback", url.as_str().trim_end_matches('/')))
        };
        let provider = match (&config.oidc, &config.github) {
            (Some(_), Some(_)) => {
                bail!("[serve.oidc] and [serve.github] could give two people one name: keep one of them")
            }
            (Some(own), None) => {
                Some(Provider::Oidc(oidc::Oidc::new(own, required(&own.client_secret_env)?, back()?)?.into()))
            }
            (None, Some(own)) => {
                Some(Provider::GitHub(github::GitHub::new(own, required(&own.client_secret_env)?, back()?)?.into()))
            }
            (None, None) => None,
        };
        let cookie_name = if is_demo { "flakescope_demo" } else { "flakescope_session" };
        Ok(Self { provider, config: config.clone(), credentials, cookie_name, link: OnceLock::new() })
    }

    /// The key of the link, for a server on loopback. None where the config says who may do what.
    pub(super) fn offer_link(&self) -> Option<Secret> {
        let Config { public_url, proxy, roles, read, .. } = &self.config;
        let is_bare = public_url.is_none() && proxy.is_none() && roles.is_empty() && *read == Default::default();
        is_bare.then(new_secret).inspect(|key| drop(self.link.set(Mutex::new(Some(key.clone())))))
    }

    /// Whether its readers are on its own machine.
    pub(super) fn has_link(&self) -> bool {
        self.link.get().is_some()
    }

    /// None where the key is wrong, or was used.
    pub(super) async fn by_link(&self, key: &str) -> service::Result<Option<Cookie<'static>>> {
        let taken = self
            .link
            .get()
            .and_then(|own| own.lock().unwrap_or_else(PoisonError::into_inner).take_if(|own| is_same(key, own)));
        let Some(key) = taken else { return Ok(None) };
        let person = Person { name: Caller::at_the_database().name.unwrap_or_default(), groups: Vec::new() };
        self.begin(person, BY_LINK.into(), &key).await.map(Some)
    }

    /// None where it is no token.
    pub(super) async fn by_token(&self, token: &str) -> service::Result<Option<Cookie<'static>>> {
        match self.holder_of(token).await? {
            Some(_) => self.begin(Person::default(), BY_TOKEN.into(), &Secret::new(token)).await.map(Some),
            None => Ok(None),
        }
    }

    pub(super) async fn begin(
        &self,
        person: Person,
        provider: String,
        proof: &Secret,
    ) -> service::Result<Cookie<'static>> {
        let value = self.credentials.begin_session(person, provider, proof, self.config.session).await?;
        Ok(self.cookie(self.cookie_name, value.expose().into(), self.config.session.as_secs()))
    }

    /// Gives the cookie that removes the session's.
    pub(super) async fn end(&self, request: &HttpRequest) -> service::Result<Cookie<'static>> {
        if let Some(cookie) = request.cookie(self.cookie_name) {
            self.credentials.end_session(&Secret::new(cookie.value())).await?;
        }
        Ok(self.cookie(self.cookie_name, String::new(), 0))
    }

    /// No script can read it, and no other site's form sends it.
    pub(super) fn cookie(&self, name: &'static str, value: String, seconds: u64) -> Cookie<'static> {
        let is_secure = self.config.public_url.as_ref().is_some_and(|url| url.scheme() == "https");
        let path = Some(self.config.prefix()).filter(|prefix| !prefix.is_empty()).unwrap_or("/").to_owned();
        let cookie = Cookie::build(name, value).path(path).http_only(true).same_site(SameSite::Lax).secure(is_secure);
        cookie.max_age(Duration::seconds(seconds.cast_signed())).finish()
    }

    pub(super) async fn holder_of(&self, token: &str) -> service::Result<Option<Caller>> {
        let is = |variable: &str| secret(variable).is_some_and(|own| is_same(token, &own));
        Ok(match () {
            () if is(WRITE_TOKEN) => Some(Caller::named("the shared token").with(Role::Admin, None)),
            () if is(READ_TOKEN) => Some(Caller::named("the read token").with(Role::Viewer, None)),
            () if token.starts_with(Token::PREFIX) => self.credentials.bearer_of(token).await?,
            () => None,
        })
    }

    /// Roles are worked out anew each time, so that a change of the config or a revoked token counts at once.
    pub(super) async fn signed_in(&self, request: &HttpRequest) -> service::Result<Option<Caller>> {
        let Some(cookie) = request.cookie(self.cookie_name).map(|cookie| Secret::new(cookie.value())) else {
            return Ok(None);
        };
        let Some(session) = self.credentials.session(&cookie).await? else { return Ok(None) };
        let Some(proof) = session.proof(&cookie) else { return Ok(None) };
        match (session.provider.as_str(), &self.provider) {
            (BY_TOKEN, _) => self.holder_of(proof.expose()).await,
            (BY_LINK, _) => Ok(self.has_link().then(|| Caller::named(session.person.name).with(Role::Admin, None))),
            (name, Some(provider)) if name == provider.id() => {
                let person = self.rechecked(provider, &cookie, session, &proof).await?;
                Ok(person.map(|person| Caller::granted(Some(person), &self.config.roles)))
            }
            _ => Ok(None),
        }
    }

    /// None where the provider no longer knows them.
    async fn rechecked(
        &self,
        provider: &Provider,
        cookie: &Secret,
        session: Session,
        proof: &Secret,
    ) -> service::Result<Option<Person>> {
        // Only one of the requests that come together may ask, since a refresh token can often be used only once.
        let mut claimed = session.clone();
        claimed.checked = Utc::now();
        let is_due = session.checked + self.config.recheck <= claimed.checked;
        if !is_due || !self.credentials.replace_session(cookie, &session, &claimed).await? {
            return Ok(Some(session.person));
        }
        match provider.recheck(&session.person, proof).await {
            Ok((person, proof)) => {
                let renewed = Session::new(cookie, person, session.provider, &proof)?;
                self.credentials.replace_session(cookie, &claimed, &renewed).await?;
                Ok(Some(renewed.person))
            }
            Err(Denial::Refused(_)) => self.credentials.end_session(cookie).await.map(|()| None),
            // An outage of the provider should not lock a team out. The session still ends in time.
            Err(Denial::Unavailable(error)) => {
                tracing::warn!(error, "cannot ask the provider about a session");
                Ok(Some(session.person))
            }
        }
    }
}

/// Compares digests, so that the time taken tells nothing of the secret, not even its length.
pub(super) fn is_same(given: &str, secret: &Secret) -> bool {
    let [given, secret] = [given, secret.expose()].map(|text| digest::digest(&digest::SHA256, text.as_bytes()));
    constant_time::verify_slices_are_equal(given.as_ref(), secret.as_ref()).is_ok()
}

//! OpenID Connect: the authorization code flow, with PKCE.

use std::time::Duration;

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use model::{Secret, text};
use openidconnect::{
    AccessToken, AdditionalClaims, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet,
    EndpointNotSet, EndpointSet, HttpRequest, HttpResponse, IssuerUrl, Nonce, OAuth2TokenResponse, PkceCodeVerifier,
    RedirectUrl, RefreshToken, RequestTokenError, Scope, SubjectIdentifier, TokenResponse, UserInfoClaims,
    UserInfoError,
    core::{CoreAuthenticationFlow, CoreClient, CoreGenderClaim, CoreProviderMetadata, CoreTokenResponse},
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use service::access::Person;
use url::Url;

use super::attempt::{Attempt, Denial, Vouched};
use crate::config::serve;

const TIMEOUT: Duration = Duration::from_secs(10);

type Client =
    CoreClient<EndpointSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointMaybeSet, EndpointMaybeSet>;

pub(in crate::http) struct Oidc {
    pub(super) config: serve::Oidc,
    pub(super) issuer: IssuerUrl,
    secret: Secret,
    back: RedirectUrl,
    http: reqwest::Client,
}

/// What is kept, sealed, to ask about someone again.
#[derive(Serialize, Deserialize)]
struct Tokens {
    subject: SubjectIdentifier,
    access: AccessToken,
    refresh: Option<RefreshToken>,
}

/// The config chooses which of them matter.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Claims(Map<String, Value>);

impl AdditionalClaims for Claims {}

impl Oidc {
    pub(super) fn new(config: &serve::Oidc, secret: Secret, back: String) -> Result<Self> {
        let issuer = IssuerUrl::new(config.issuer.clone()).context("`issuer` under [serve.oidc] is not a URL")?;
        let http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(TIMEOUT).build()?;
        Ok(Self { config: config.clone(), issuer, secret, back: RedirectUrl::new(back)?, http })
    }

    fn http(
        &self,
    ) -> impl Fn(HttpRequest) -> futures_util::future::BoxFuture<'static, reqwest::Result<HttpResponse>> + use<> {
        let http = self.http.clone();
        move |request| {
            let http = http.clone();
            Box::pin(async move {
                let reply = http.execute(request.try_into()?).await?;
                let mut response = HttpResponse::default();
                (*response.status_mut(), *response.headers_mut()) = (reply.status(), reply.headers().clone());
                *response.body_mut() = reply.bytes().await?.into();
                Ok(response)
            })
        }
    }

    /// Asked for each time, so that a provider's new key counts at once, and its outage does not stop a start.
    async fn client(&self) -> Result<Client, Denial> {
        let metadata = CoreProviderMetadata::discover_async(self.issuer.clone(), &self.http())
            .await
            .map_err(Denial::unavailable)?;
        let (id, secret) =
            (ClientId::new(self.config.client_id.clone()), ClientSecret::new(self.secret.expose().into()));
        Ok(CoreClient::from_provider_metadata(metadata, id, Some(secret)).set_redirect_uri(self.back.clone()))
    }

    pub(super) async fn begin(&self, attempt: &Attempt) -> Result<Url, Denial> {
        let (state, nonce) = (CsrfToken::new(attempt.state.clone()), Nonce::new(attempt.nonce.clone()));
        let scopes = self.config.scopes.clone().unwrap_or_else(|| vec!["email".into(), "profile".into()]);
        let client = self.client().await?;
        let request = client.authorize_url(CoreAuthenticationFlow::AuthorizationCode, || state, || nonce);
        Ok(request.add_scopes(scopes.into_iter().map(Scope::new)).set_pkce_challenge(attempt.challenge()).url().0)
    }

    pub(super) async fn finish(&self, attempt: &Attempt, code: &str) -> Vouched {
        let (client, verifier) = (self.client().await?, PkceCodeVerifier::new(attempt.verifier.clone()));
        let exchange = client.exchange_code(AuthorizationCode::new(code.into())).map_err(Denial::unavailable)?;
        let reply = exchange.set_pkce_verifier(verifier).request_async(&self.http()).await.map_err(denial)?;
        let id_token = reply.id_token().ok_or_else(|| Denial::Unavailable("the provider sent no ID token".into()))?;
        let verified = id_token.claims(&client.id_token_verifier(), &Nonce::new(attempt.nonce.clone()));
        let subject = verified
            .map_err(|error| Denial::Refused(format!("The ID token is not valid: {error}.")))?
            .subject()
            .clone();
        let tokens = Tokens { subject, access: reply.access_token().clone(), refresh: reply.refresh_token().cloned() };
        // Providers differ in which of the two has the groups.
        let mut claims = self.user_info(&client, &tokens).await.ok().flatten().unwrap_or_default();
        claims.extend(claims_in(&reply));
        let name = self.config.name_claim.as_deref().unwrap_or("email");
        let is_unverified =
            name == "email" && claims.get("email_verified").is_some_and(|flag| flag == false || flag == "false");
        match claims.get(name).and_then(Value::as_str).map(text::one_line).filter(|name| !name.is_empty()) {
            _ if is_unverified => Err(Denial::Refused("Your provider has not verified your email address.".into())),
            Some(name) => vouched(Person { name, groups: self.groups_in(&claims).unwrap_or_default() }, &tokens),
            None => Err(Denial::Refused(format!(
                "Your provider did not say your `{name}`: check `scopes` and `name_claim`."
            ))),
        }
    }

    pub(super) async fn recheck(&self, person: &Person, proof: &Secret) -> Vouched {
        let gone = || Denial::Refused("The provider no longer knows this sign-in.".into());
        let (client, mut tokens) =
            (self.client().await?, serde_json::from_str::<Tokens>(proof.expose()).map_err(|_| gone())?);
        let claims = match self.user_info(&client, &tokens).await? {
            Some(claims) => claims,
            None => {
                let refresh = tokens.refresh.clone().ok_or_else(gone)?;
                let exchange = client.exchange_refresh_token(&refresh).map_err(Denial::unavailable)?;
                let reply = exchange.request_async(&self.http()).await.map_err(denial)?;
                (tokens.access, tokens.refresh) =
                    (reply.access_token().clone(), reply.refresh_token().cloned().or(Some(refresh)));
                let mut claims = self.user_info(&client, &tokens).await.ok().flatten().unwrap_or_default();
                claims.extend(claims_in(&reply));
                claims
            }
        };
        vouched(
            Person { groups: self.groups_in(&claims).unwrap_or_else(|| person.groups.clone()), ..person.clone() },
            &tokens,
        )
    }

    /// None where the access token is no longer taken, or the provider has no such endpoint.
    async fn user_info(&self, client: &Client, tokens: &Tokens) -> Result<Option<Map<String, Value>>, Denial> {
        let Ok(request) = client.user_info(tokens.access.clone(), Some(tokens.subject.clone())) else {
            return Ok(None);
        };
        let reply: Result<UserInfoClaims<Claims, CoreGenderClaim>, _> = request.request_async(&self.http()).await;
        match reply {
            Ok(claims) => Ok(serde_json::to_value(claims).and_then(serde_json::from_value).ok()),
            Err(UserInfoError::Response(status, ..)) if matches!(status.as_u16(), 400 | 401 | 403) => Ok(None),
            Err(error) => Err(Denial::unavailable(error)),
        }
    }

    fn groups_in(&self, claims: &Map<String, Value>) -> Option<Vec<String>> {
        let listed = claims.get(self.config.groups_claim.as_deref().unwrap_or("groups"))?;
        let all = listed.as_array().map_or(std::slice::from_ref(listed), Vec::as_slice);
        Some(all.iter().filter_map(Value::as_str).map(Into::into).collect())
    }
}

/// Of a reply that came straight from the provider.
fn claims_in(reply: &CoreTokenResponse) -> Map<String, Value> {
    let payload =
        reply.id_token().and_then(|token| BASE64_URL_SAFE_NO_PAD.decode(token.to_string().split('.').nth(1)?).ok());
    payload.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default()
}

fn vouched(person: Person, tokens: &Tokens) -> Vouched {
    Ok((person, Secret::new(serde_json::to_string(tokens).map_err(Denial::unavailable)?)))
}

fn denial(
    error: RequestTokenError<
        reqwest::Error,
        openidconnect::StandardErrorResponse<openidconnect::core::CoreErrorResponseType>,
    >,
) -> Denial {
    match error {
        RequestTokenError::ServerResponse(reply) => {
            Denial::Refused(format!("The provider refused: {}.", reply.error()))
        }
        // Its own text may quote the reply, with the tokens in it.
        RequestTokenError::Parse(..) => Denial::Unavailable("the provider's reply cannot be read".into()),
        other => Denial::unavailable(other),
    }
}

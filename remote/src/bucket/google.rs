//! Google's credentials. Nothing is probed for: each kind is used only where a variable names it.

use std::path::Path;

use chrono::{TimeDelta, Utc};
use model::{Secret, Time};
use serde::{Deserialize, Deserializer};
use serde_json::json;
use url::{Url, form_urlencoded};

use super::endpoint;
use crate::{
    Error, Http, Method, Request,
    token::{self, TokenCache},
    variable,
};

const FILE_VARIABLE: &str = "GOOGLE_APPLICATION_CREDENTIALS";
const READ_ONLY: &str = "https://www.googleapis.com/auth/devstorage.read_only";

#[derive(Debug)]
pub struct GoogleCredentials {
    kind: Kind,
    cache: TokenCache,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Kind {
    ServiceAccount {
        client_email: String,
        #[serde(deserialize_with = "secret")]
        private_key: Secret,
        token_uri: Option<String>,
    },
    AuthorizedUser {
        client_id: String,
        #[serde(deserialize_with = "secret")]
        client_secret: Secret,
        #[serde(deserialize_with = "secret")]
        refresh_token: Secret,
        token_uri: Option<String>,
    },
    #[serde(skip)]
    AccessToken(Secret),
    #[serde(skip)]
    MetadataServer(Url),
}

fn secret<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Secret, D::Error> {
    String::deserialize(deserializer).map(Secret::new)
}

impl GoogleCredentials {
    pub(super) fn from_env() -> Result<Option<Self>, Error> {
        if let Some(token) = variable("GOOGLE_OAUTH_ACCESS_TOKEN") {
            Ok(Some(Self::of(Kind::AccessToken(Secret::new(token)))))
        } else if let Some(file) = variable(FILE_VARIABLE) {
            Self::from_file(file.as_ref()).map(Some)
        } else if let Some(host) = variable("GCE_METADATA_HOST") {
            Ok(Some(Self::from_metadata_server(endpoint("GCE_METADATA_HOST", &host)?)))
        } else {
            Ok(None)
        }
    }

    pub fn from_file(file: &Path) -> Result<Self, Error> {
        let fail = |what: &str| Error::setting(FILE_VARIABLE, format_args!("{}: {what}", file.display()));
        let text = std::fs::read_to_string(file).map_err(|error| fail(&error.to_string()))?;
        // The parser's own message could quote the file.
        let kind = serde_json::from_str(&text).map_err(|_| {
            fail("neither a service account's key nor a user's credentials. Set GOOGLE_OAUTH_ACCESS_TOKEN for other kinds")
        })?;
        Ok(Self::of(kind))
    }

    pub fn from_metadata_server(server: Url) -> Self {
        Self::of(Kind::MetadataServer(server))
    }

    fn of(kind: Kind) -> Self {
        Self { kind, cache: TokenCache::default() }
    }

    pub(super) async fn token(&self, http: &Http) -> Result<Secret, Error> {
        self.cache.get(self.renew(http)).await
    }

    async fn renew(&self, http: &Http) -> Result<(Secret, Time), Error> {
        #[derive(Deserialize)]
        struct Grant {
            access_token: String,
            expires_in: u32,
        }

        let now = Utc::now();
        let token_url = |uri: &Option<String>| {
            endpoint("token_uri", uri.as_deref().unwrap_or("https://oauth2.googleapis.com/token"))
        };
        let request = match &self.kind {
            Kind::AccessToken(token) => return Ok((token.clone(), Time::MAX_UTC)),
            Kind::ServiceAccount { client_email, private_key, token_uri } => {
                let (url, issued) = (token_url(token_uri)?, now.timestamp());
                let claims =
                    json!({"iss": client_email, "scope": READ_ONLY, "aud": url, "iat": issued, "exp": issued + 3600});
                let assertion = token::sign(&claims, private_key, FILE_VARIABLE)?;
                form(
                    url,
                    &[("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"), ("assertion", assertion.expose())],
                )
            }
            Kind::AuthorizedUser { client_id, client_secret, refresh_token, token_uri } => form(
                token_url(token_uri)?,
                &[
                    ("grant_type", "refresh_token"),
                    ("client_id", client_id),
                    ("client_secret", client_secret.expose()),
                    ("refresh_token", refresh_token.expose()),
                ],
            ),
            Kind::MetadataServer(server) => {
                let mut url = server.clone();
                url.set_path("computeMetadata/v1/instance/service-accounts/default/token");
                Request::get(url).header("metadata-flavor", "Google")
            }
        };
        let advise =
            |error: Error| error.advise(format!("Check the credentials in {FILE_VARIABLE} or GCE_METADATA_HOST"));
        let grant: Grant = http.json(&request).await.map_err(advise)?;
        Ok((Secret::new(grant.access_token), now + TimeDelta::seconds(grant.expires_in.into())))
    }
}

fn form(url: Url, fields: &[(&str, &str)]) -> Request {
    let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    Request::new(Method::POST, url).body("application/x-www-form-urlencoded", body).repeatable()
}

//! Google Cloud Storage, through its JSON API.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicBool, Ordering},
};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use url::Url;

use super::{GoogleCredentials, Listing, Object, Query, endpoint};
use crate::{Error, Http, Request, variable};

const PUBLIC_ENDPOINT: &str = "https://storage.googleapis.com";
const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
const PATH: &AsciiSet = &SEGMENT.remove(b'/');

#[derive(Debug)]
pub struct Gcs {
    endpoint: Url,
    credentials: Option<GoogleCredentials>,
    refuses_globs: AtomicBool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    #[serde(default)]
    items: Vec<Item>,
    #[serde(default)]
    prefixes: Vec<String>,
    next_page_token: Option<String>,
}

#[derive(Deserialize)]
struct Item {
    name: String,
    /// A string from Google, a number from some emulators.
    #[serde(default)]
    size: serde_json::Value,
    metadata: Option<HashMap<String, String>>,
}

impl Gcs {
    pub fn new(endpoint: Url, credentials: Option<GoogleCredentials>) -> Self {
        Self { endpoint, credentials, refuses_globs: AtomicBool::new(false) }
    }

    /// Google's endpoint with the credentials that the environment names, or an emulator, which gets none.
    pub fn from_env() -> Result<Self, Error> {
        const EMULATOR: &str = "STORAGE_EMULATOR_HOST";
        Ok(match variable(EMULATOR) {
            Some(host) => Self::new(endpoint(EMULATOR, &host)?, None),
            None => Self::new(endpoint("the GCS endpoint", PUBLIC_ENDPOINT)?, GoogleCredentials::from_env()?),
        })
    }

    /// Proxies and emulators that lack globs refuse them with all kinds of status. If the plain listing works, the glob
    /// was the reason, and none is sent again.
    pub(super) async fn list(
        &self,
        http: &Http,
        bucket: &str,
        query: Query<'_>,
        token: Option<&str>,
    ) -> Result<Listing, Error> {
        if query.glob.is_some() && !self.refuses_globs.load(Ordering::Relaxed) {
            match self.page(http, bucket, query, token).await {
                Err(error) if token.is_none() && error.status().is_some() && !error.is_transient() => {}
                listed => return listed,
            }
        }
        let listing = self.page(http, bucket, Query { glob: None, ..query }, token).await?;
        self.refuses_globs.fetch_or(query.glob.is_some(), Ordering::Relaxed);
        Ok(listing)
    }

    async fn page(&self, http: &Http, bucket: &str, query: Query<'_>, token: Option<&str>) -> Result<Listing, Error> {
        let mut url = self.url(&format!("storage/v1/b/{}/o", utf8_percent_encode(bucket, SEGMENT)));
        let parameters = [
            ("prefix", Some(query.prefix)),
            ("delimiter", query.shallow.then_some("/")),
            ("matchGlob", query.glob),
            ("startOffset", query.after),
            ("pageToken", token),
            ("fields", Some("items(name,size,metadata),prefixes,nextPageToken")),
        ];
        url.query_pairs_mut().extend_pairs(parameters.iter().filter_map(|(key, value)| Some((key, (*value)?))));
        let page: Page = http.json(&self.authorised(http, url).await?).await?;
        let object = |Item { name, size, metadata }| Object {
            name,
            size: size.as_u64().or_else(|| size.as_str()?.parse().ok()).unwrap_or(0),
            link: metadata.and_then(|mut all| all.remove("x-goog-meta-link").or_else(|| all.remove("link"))),
        };
        Ok(Listing {
            objects: page.items.into_iter().map(object).collect(),
            folders: page.prefixes,
            next: page.next_page_token.filter(|token| !token.is_empty()),
        })
    }

    pub(super) async fn object_request(&self, http: &Http, bucket: &str, object: &str) -> Result<Request, Error> {
        let (bucket, object) = (utf8_percent_encode(bucket, SEGMENT), utf8_percent_encode(object, SEGMENT));
        let mut url = self.url(&format!("storage/v1/b/{bucket}/o/{object}"));
        url.set_query(Some("alt=media"));
        self.authorised(http, url).await
    }

    pub(super) fn web_url(&self, bucket: &str, object: &str) -> Url {
        self.url(&utf8_percent_encode(&format!("{bucket}/{object}"), PATH).to_string())
    }

    pub(super) fn access_advice(&self) -> &'static str {
        match self.credentials {
            Some(_) => "Give the account the role roles/storage.objectViewer on the bucket",
            None => {
                "The bucket is not public, or has moved: check its name, or set GOOGLE_APPLICATION_CREDENTIALS \
                 for an account with the role roles/storage.objectViewer"
            }
        }
    }

    fn url(&self, path: &str) -> Url {
        let mut url = self.endpoint.clone();
        url.set_path(path);
        url
    }

    async fn authorised(&self, http: &Http, url: Url) -> Result<Request, Error> {
        let token = match &self.credentials {
            Some(credentials) => Some(credentials.token(http).await?),
            None => None,
        };
        Ok(Request::get(url).bearer(token))
    }
}

use std::io::{self, BufReader, Read, Seek};

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use model::Secret;
use reqwest::{Method, header::HeaderMap};
use serde::{Serialize, de::DeserializeOwned};
use tempfile::SpooledTempFile;
use url::Url;

use crate::{Error, Fault};

const DEFAULT_LIMIT: u64 = 256 << 20;

/// A whole body, in memory while it is small and in a temporary file after that.
pub type Download = SpooledTempFile;

/// How many bytes of a reply's body are taken.
#[derive(Clone, Copy)]
pub(crate) enum Bound {
    AtMost(u64),
    First(u64),
}

#[derive(Clone)]
pub struct Request {
    pub(crate) method: Method,
    pub(crate) url: Url,
    pub(crate) headers: Vec<(&'static str, String)>,
    pub(crate) token: Option<Secret>,
    pub(crate) body: Option<Bytes>,
    pub(crate) bound: Bound,
    pub(crate) repeatable: bool,
    pub(crate) redirects_are_signed: bool,
    alias: Option<String>,
}

impl Request {
    /// A POST is sent again only where it certainly had no effect, unless it is marked [`Self::repeatable`].
    pub fn new(method: Method, url: Url) -> Self {
        Self {
            repeatable: method != Method::POST,
            method,
            url,
            headers: Vec::new(),
            token: None,
            body: None,
            bound: Bound::AtMost(DEFAULT_LIMIT),
            redirects_are_signed: false,
            alias: None,
        }
    }

    pub fn get(url: Url) -> Self {
        Self::new(Method::GET, url)
    }

    pub fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    /// Sent only to the origin of the request's own URL.
    pub fn bearer(self, token: Option<Secret>) -> Self {
        Self { token, ..self }
    }

    pub fn body(self, content_type: &str, body: impl Into<Bytes>) -> Self {
        Self { body: Some(body.into()), ..self.header("content-type", content_type) }
    }

    pub fn json(self, body: &impl Serialize) -> Result<Self, Error> {
        let body = serde_json::to_vec(body).map_err(|error| Error::setting("the request's body", error))?;
        Ok(self.body("application/json", body))
    }

    /// Doing it twice is the same as doing it once.
    pub fn repeatable(self) -> Self {
        Self { repeatable: true, ..self }
    }

    /// The URL is itself a secret, as a Slack webhook's is: errors and logs use this name in its place.
    pub fn known_as(self, name: impl Into<String>) -> Self {
        Self { alias: Some(name.into()), ..self }
    }

    pub(crate) fn conceal(&self, mut error: Error) -> Error {
        let Some(alias) = &self.alias else { return error };
        // A server may repeat the path that it was asked for.
        if let Fault::Status { message, .. } = &mut error.fault {
            message.clear();
        }
        Error { place: alias.clone(), ..error }
    }

    /// A longer body is an error.
    pub fn at_most(self, limit: u64) -> Self {
        Self { bound: Bound::AtMost(limit), ..self }
    }

    /// The rest of a longer body is not fetched.
    pub fn first(self, count: u64) -> Self {
        Self { bound: Bound::First(count), ..self }
    }

    /// The reply redirects to a URL that carries its own permission, so the token stays behind even on one host.
    pub(crate) fn through_signed_url(self) -> Self {
        Self { redirects_are_signed: true, ..self }
    }
}

/// A reply of 2xx or 304, with its body complete.
#[derive(Debug)]
pub struct Response {
    pub(crate) status: u16,
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
    pub body: Download,
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// An empty body reads as `null`.
    pub(crate) fn json<T: DeserializeOwned>(&mut self) -> Result<T, Error> {
        let text = self.text()?;
        serde_json::from_str(if text.is_empty() { "null" } else { &text }).map_err(|error| {
            let what = match text.trim_start().starts_with('<') {
                true => "a web page, not JSON".into(),
                false => format!("not the JSON that was expected ({error})"),
            };
            Error::at(&self.url, Fault::Unexpected(what))
        })
    }

    pub fn text(&mut self) -> Result<String, Error> {
        let is_packed = self.header("content-encoding") == Some("gzip");
        let mut bytes = Vec::new();
        let mut read = || -> io::Result<usize> {
            self.body.rewind()?;
            match is_packed {
                true => MultiGzDecoder::new(BufReader::new(&mut self.body)).take(DEFAULT_LIMIT).read_to_end(&mut bytes),
                false => self.body.read_to_end(&mut bytes),
            }
        };
        read().map_err(|error| Error::at(&self.url, Fault::Unexpected(format!("unreadable ({error})"))))?;
        Ok(String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into()))
    }
}

//! Listing and reading objects, the same on Google Cloud Storage and on S3-compatible stores.

mod gcs;
mod google;
mod s3;

use std::sync::Arc;

use url::Url;

pub use self::{gcs::Gcs, google::GoogleCredentials, s3::S3};
use crate::{Download, Error, Fault, Http, Request};

#[derive(Clone, Debug)]
pub enum Service {
    Gcs(Arc<Gcs>),
    S3(Arc<S3>),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Query<'a> {
    pub prefix: &'a str,
    /// Only what lies directly under the prefix, with deeper objects summed up as folders.
    pub shallow: bool,
    /// A GCS glob over whole names. S3 and emulators ignore or refuse it, so the caller filters again.
    pub glob: Option<&'a str>,
    /// Names before this one are left out, and perhaps this one too.
    pub after: Option<&'a str>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    pub name: String,
    /// As stored, so perhaps packed.
    pub size: u64,
    /// The target of one of Prow's link files, where the listing has it.
    pub link: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Listing {
    pub objects: Vec<Object>,
    /// Whole prefixes, each with its final slash.
    pub folders: Vec<String>,
    /// The token of the next page, unless the listing is complete.
    pub next: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Bucket {
    http: Http,
    service: Service,
    name: String,
}

impl Bucket {
    pub fn new(http: Http, service: Service, name: impl Into<String>) -> Self {
        Self { http, service, name: name.into() }
    }

    /// `gs://BUCKET/PATH` or `s3://BUCKET/PATH`.
    pub fn address(&self, path: &str) -> String {
        format!("{}://{}/{path}", if matches!(self.service, Service::Gcs(_)) { "gs" } else { "s3" }, self.name)
    }

    /// Where a browser finds the object.
    pub fn web_url(&self, object: &str) -> Option<Url> {
        match &self.service {
            Service::Gcs(gcs) => Some(gcs.web_url(&self.name, object)),
            Service::S3(_) => None,
        }
    }

    /// At most `pages` pages of a listing.
    pub async fn list(&self, query: Query<'_>, pages: usize) -> Result<Listing, Error> {
        let mut listing = Listing::default();
        for _ in 0..pages {
            let token = listing.next.as_deref();
            let page = match &self.service {
                Service::Gcs(gcs) => gcs.list(&self.http, &self.name, query, token).await,
                Service::S3(s3) => s3.list(&self.http, &self.name, query, token).await,
            };
            let page = page.map_err(|error| match error.status() {
                Some(404) => self.explain(error, query.prefix).advise("Check the bucket's name"),
                _ => self.explain(error, query.prefix),
            })?;
            listing.objects.extend(page.objects);
            listing.folders.extend(page.folders);
            listing.next = page.next;
            if listing.next.is_none() {
                break;
            }
        }
        Ok(listing)
    }

    /// A whole object of at most `limit` bytes. It may come gzipped.
    pub async fn get(&self, object: &str, limit: u64) -> Result<Download, Error> {
        let read = self.read(object, |request| request.header("accept-encoding", "gzip").at_most(limit));
        Ok(read.await?.body)
    }

    /// The first `count` bytes, which may be the start of a gzip stream.
    pub async fn head(&self, object: &str, count: u64) -> Result<Download, Error> {
        Ok(self.read(object, |request| request.header("accept-encoding", "gzip").first(count)).await?.body)
    }

    /// The last `count` bytes and true. A gzipped object has no readable end, so it comes whole, with false.
    pub async fn tail(&self, object: &str, count: u64, limit: u64) -> Result<(Download, bool), Error> {
        let response = self.read(object, |request| request.header("range", format!("bytes=-{count}")).at_most(limit));
        let response = response.await?;
        match (response.status, response.header("content-encoding")) {
            (206, Some("gzip")) => Ok((self.get(object, limit).await?, false)),
            (status, _) => Ok((response.body, status == 206)),
        }
    }

    async fn read(&self, object: &str, shape: impl FnOnce(Request) -> Request) -> Result<crate::Response, Error> {
        let request = match &self.service {
            Service::Gcs(gcs) => gcs.object_request(&self.http, &self.name, object).await?,
            Service::S3(s3) => s3.object_request(&self.name, object)?,
        };
        self.http.send(&shape(request)).await.map_err(|error| self.explain(error, object))
    }

    fn explain(&self, error: Error, path: &str) -> Error {
        if matches!(error.fault, Fault::Setting(_)) || error.advice.is_some() {
            return error;
        }
        let advice = match (&self.service, error.status()) {
            (Service::Gcs(gcs), Some(401 | 403)) => Some(gcs.access_advice().into()),
            (Service::S3(s3), Some(301 | 400 | 401 | 403)) => Some(s3.access_advice().into()),
            _ => None,
        };
        Error { place: self.address(path), advice, ..error }
    }
}

/// A URL from a setting, where a bare `host:port` means plain HTTP.
fn endpoint(setting: &str, value: &str) -> Result<Url, Error> {
    let url = if value.contains("://") { Url::parse(value) } else { Url::parse(&format!("http://{value}")) };
    url.map_err(|error| Error::setting(setting, format_args!("not a URL: {error}")))
}

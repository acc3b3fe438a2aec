//! Amazon S3 and the stores that speak its API, through presigned URLs.

use std::time::Duration;

use model::Secret;
use rusty_s3::{Credentials, S3Action, UrlStyle, actions::ListObjectsV2};
use url::Url;

use super::{Listing, Object, Query, endpoint};
use crate::{Error, Fault, Http, Method, Request, variable};

/// Long enough for a request to wait its turn and to be tried again.
const SIGNATURE_LIFE: Duration = Duration::from_secs(3600);

#[derive(Debug)]
pub struct S3 {
    /// Absent for Amazon's own.
    pub endpoint: Option<Url>,
    pub region: String,
    /// The access key's id and its secret.
    pub key: Option<(String, Secret)>,
    pub session_token: Option<Secret>,
}

impl S3 {
    /// From the variables that the AWS command line reads.
    pub fn from_env() -> Result<Self, Error> {
        let named = ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"].iter().find_map(|name| Some((name, variable(name)?)));
        Ok(Self {
            endpoint: named.map(|(name, value)| endpoint(name, &value)).transpose()?,
            region: variable("AWS_REGION").or_else(|| variable("AWS_DEFAULT_REGION")).unwrap_or("us-east-1".into()),
            key: variable("AWS_ACCESS_KEY_ID").zip(variable("AWS_SECRET_ACCESS_KEY").map(Secret::new)),
            session_token: variable("AWS_SESSION_TOKEN").map(Secret::new),
        })
    }

    pub(super) async fn list(
        &self,
        http: &Http,
        bucket: &str,
        query: Query<'_>,
        token: Option<&str>,
    ) -> Result<Listing, Error> {
        let (bucket, credentials) = (self.bucket(bucket)?, self.credentials());
        let mut action = bucket.list_objects_v2(credentials.as_ref());
        action.with_prefix(query.prefix);
        if query.shallow {
            action.with_delimiter("/");
        }
        if let Some(after) = query.after {
            action.with_start_after(after);
        }
        if let Some(token) = token {
            action.with_continuation_token(token);
        }
        let url = action.sign(SIGNATURE_LIFE);
        let request = Request::get(url.clone());
        let page = http.send_and(&request, |mut response| {
            ListObjectsV2::parse_response(&response.text()?)
                .map_err(|error| Error::at(&url, Fault::Unexpected(format!("not an S3 listing ({error})"))))
        });
        let page = page.await?;
        let objects = page.contents.into_iter();
        Ok(Listing {
            objects: objects.map(|item| Object { name: item.key, size: item.size.unwrap_or(0), link: None }).collect(),
            folders: page.common_prefixes.into_iter().map(|common| common.prefix).collect(),
            next: page.next_continuation_token,
        })
    }

    pub(super) fn object_request(&self, bucket: &str, object: &str) -> Result<Request, Error> {
        Ok(Request::get(self.bucket(bucket)?.get_object(self.credentials().as_ref(), object).sign(SIGNATURE_LIFE)))
    }

    /// Replaces an object in one step, or with no `content` deletes it.
    pub async fn write(&self, http: &Http, name: &str, object: &str, content: Option<Vec<u8>>) -> Result<(), Error> {
        let (bucket, key) = (self.bucket(name)?, self.credentials());
        let request = match content {
            Some(content) => Request::new(Method::PUT, bucket.put_object(key.as_ref(), object).sign(SIGNATURE_LIFE))
                .body("application/octet-stream", content),
            None => Request::new(Method::DELETE, bucket.delete_object(key.as_ref(), object).sign(SIGNATURE_LIFE)),
        };
        let advice = "Check that the bucket exists, and that the key in AWS_ACCESS_KEY_ID may write and delete in it";
        let place = format!("s3://{name}/{object}");
        http.send(&request).await.map(drop).map_err(|error| Error { place, ..error.advise(advice) })
    }

    pub(super) fn access_advice(&self) -> &'static str {
        match self.key {
            Some(_) => "Check AWS_REGION, and that the key has s3:ListBucket and s3:GetObject on the bucket",
            None => "Check AWS_REGION; for a private bucket, set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
        }
    }

    fn bucket(&self, name: &str) -> Result<rusty_s3::Bucket, Error> {
        let (url, style) = match &self.endpoint {
            Some(url) => (url.clone(), UrlStyle::Path),
            // Amazon's certificate does not cover a bucket name with dots.
            None => (
                endpoint("AWS_REGION", &format!("https://s3.{}.amazonaws.com", self.region))?,
                if name.contains('.') { UrlStyle::Path } else { UrlStyle::VirtualHost },
            ),
        };
        rusty_s3::Bucket::new(url, style, name.to_owned(), self.region.clone())
            .map_err(|error| Error::setting(format!("s3://{name}"), error))
    }

    fn credentials(&self) -> Option<Credentials> {
        let (id, secret) = self.key.as_ref()?;
        Some(match &self.session_token {
            Some(token) => Credentials::new_with_token(id, secret.expose(), token.expose()),
            None => Credentials::new(id, secret.expose()),
        })
    }
}

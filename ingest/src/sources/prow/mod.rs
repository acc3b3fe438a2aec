//! Prow's builds, from a bucket or from a copy of one on disk.

mod bucket;
mod build;
mod discover;
mod folder;
mod location;
mod metadata;
mod source;

use std::sync::Arc;

use remote::{
    Http, Policy,
    bucket::{Bucket, Gcs, S3, Service},
};
use url::Url;

pub use self::{
    folder::ingest_folder,
    location::{Location, Scheme},
    source::Jobs,
};
use super::{Cursor, Error, RunSender};

/// How buckets are reached. What is left out is taken from the environment.
#[derive(Clone, Debug)]
pub struct Access {
    pub http: Http,
    pub service: Option<Service>,
    /// Prow's own address, for links to builds whose metadata has none.
    pub deck: Option<Url>,
}

impl Access {
    pub(super) fn from_environment(deck: Option<Url>) -> Result<Self, Error> {
        Ok(Self { http: Http::new(Policy::default())?, service: None, deck })
    }

    fn open(&self, scheme: Scheme, name: &str) -> Result<Bucket, Error> {
        let service = match (self.service.clone(), scheme) {
            (Some(service), _) => service,
            (None, Scheme::Gcs) => Service::Gcs(Arc::new(Gcs::from_env()?)),
            (None, Scheme::S3) => Service::S3(Arc::new(S3::from_env()?)),
        };
        Ok(Bucket::new(self.http.clone(), service, name))
    }
}

pub async fn ingest(
    sender: &RunSender,
    access: &Access,
    location: &Location,
    cursor: &mut Cursor,
) -> Result<(), Error> {
    match location {
        Location::Folder(root) => ingest_folder(sender, root).await,
        Location::Bucket { scheme, bucket, path, deck } => {
            let deck = deck.as_ref().or(access.deck.as_ref());
            discover::ingest(&bucket::Reader { sender, bucket: &access.open(*scheme, bucket)?, deck }, path, cursor)
                .await
        }
    }
}

use std::path::Path;

use futures_util::future::BoxFuture;
use model::Origin;
use serde::Deserialize;
use url::Url;

use super::{Access, Location, ingest, ingest_folder};
use crate::sources::{Cursor, Error, Pass, RunSender, Source, source::one_or_many};

/// Some Prow jobs, as a source.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Jobs {
    /// One location or a list: `gs://`, `s3://`, the URL of a Prow page, or a folder.
    #[serde(rename = "prow", deserialize_with = "one_or_many")]
    pub locations: Vec<Location>,
    /// Prow's own address, for links to builds that have no `prowjob.json`.
    pub prow_url: Option<Url>,
}

impl Source for Jobs {
    fn origin(&self) -> Origin {
        Origin::Prow
    }

    fn locations(&self) -> Vec<String> {
        self.locations.iter().map(ToString::to_string).collect()
    }

    fn read<'a>(
        &'a self,
        sender: &'a RunSender,
        folder: &'a Path,
        cursor: &'a mut Cursor,
    ) -> BoxFuture<'a, Result<Pass, Error>> {
        Box::pin(async move {
            let mut pass = Pass::default();
            for location in &self.locations {
                let read = match location {
                    Location::Folder(root) => ingest_folder(sender, &folder.join(root)).await,
                    _ => ingest(sender, &Access::from_environment(self.prow_url.clone())?, location, cursor).await,
                };
                pass.failures.extend(read.err().map(|error| (error, matches!(location, Location::Folder(_)))));
            }
            Ok(pass)
        })
    }
}

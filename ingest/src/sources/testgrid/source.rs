use std::path::Path;

use futures_util::future::BoxFuture;
use model::Origin;
use serde::Deserialize;
use url::Url;

use super::{Location, Options, ingest};
use crate::sources::{Cursor, Error, Pass, RunSender, Source, prow, source::one_or_many};

/// Some TestGrid tabs, as a source. See [`Options`].
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tabs {
    /// One location or a list: `https://HOST/DASHBOARD#TAB`, a whole dashboard, or a saved table.
    #[serde(rename = "testgrid", deserialize_with = "one_or_many")]
    pub locations: Vec<Location>,
    /// With `true`, each build is read from its Prow bucket, which has times, steps and regions.
    #[serde(default)]
    pub follow: bool,
    /// The address of TestGrid's v1 API, where it has a host of its own.
    pub api_url: Option<Url>,
}

impl Source for Tabs {
    fn origin(&self) -> Origin {
        Origin::TestGrid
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
            let (mut pass, access) = (Pass::default(), prow::Access::from_environment(None)?);
            let options = Options { api: self.api_url.clone(), follow: self.follow.then(|| access.clone()) };
            let hint = |at| format!("TestGrid has no times, steps or regions. Add --follow to read them from {at}");
            for location in &self.locations {
                let location = match location {
                    Location::File(file) => Location::File(folder.join(file)),
                    other => other.clone(),
                };
                match ingest(sender, &access.http, &location, &options, cursor).await {
                    Ok(folders) => pass.hint = pass.hint.or(folders.into_iter().next().map(hint)),
                    Err(error) => pass.failures.push((error, matches!(location, Location::File(_)))),
                }
            }
            Ok(pass)
        })
    }
}

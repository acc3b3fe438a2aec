//! What every source of runs provides.

use std::{any::Any, fmt, path::Path, str::FromStr};

use futures_util::future::BoxFuture;
use model::Origin;
use serde::{Deserialize, Deserializer, de::Error as _};

use super::{Cursor, Error, RunSender};

/// A place whose runs can be read again and again. Its fields are its own keys in a `[[sources]]` entry.
pub trait Source: Any + fmt::Debug + Send + Sync {
    fn origin(&self) -> Origin;

    /// As the user wrote them.
    fn locations(&self) -> Vec<String>;

    /// What it is called where the config gives it no name.
    fn name(&self) -> Option<String> {
        Some(self.locations().first()?.rsplit(['/', '#']).find(|part| !part.is_empty())?.into())
    }

    /// The other settings that decide what is read. A cursor is true only while they stay the same.
    fn choices(&self) -> Vec<String> {
        Vec::new()
    }

    /// Sends the runs that are new. Relative paths start from `folder`. An error is the whole source's.
    fn read<'a>(
        &'a self,
        sender: &'a RunSender,
        folder: &'a Path,
        cursor: &'a mut Cursor,
    ) -> BoxFuture<'a, Result<Pass, Error>>;
}

/// How one reading of a source went.
#[derive(Debug, Default)]
pub struct Pass {
    /// The locations that could not be read, each with whether it is on disk.
    pub failures: Vec<(Error, bool)>,
    /// Where the service has a rate limit.
    pub requests_left: Option<u64>,
    /// How to get more out of the source.
    pub hint: Option<String>,
}

impl Pass {
    pub fn of(read: Result<(), Error>, is_on_disk: bool) -> Self {
        Self { failures: Vec::from_iter(read.err().map(|error| (error, is_on_disk))), ..Self::default() }
    }
}

/// Reads a key that takes one value or a list of them.
pub(super) fn one_or_many<'de, D: Deserializer<'de>, T: FromStr<Err: fmt::Display>>(
    key: D,
) -> Result<Vec<T>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a string, or a list of strings")]
    enum Strings {
        One(String),
        Many(Vec<String>),
    }
    let texts = match Strings::deserialize(key)? {
        Strings::One(text) => vec![text],
        Strings::Many(texts) => texts,
    };
    texts.iter().map(|text| text.parse().map_err(D::Error::custom)).collect()
}

//! The one place that names every kind of source.

use model::text;
use serde::de::{DeserializeOwned, Error as _};
use toml::{
    Spanned,
    de::{DeTable, Deserializer, Error},
};

use super::{Source, github, prow, testgrid};

type Configure = fn(Deserializer<'_>) -> Result<Box<dyn Source>, Error>;

/// The key that an entry of each kind has, and the type that reads the entry.
const KINDS: &[(&str, Configure)] = &[
    ("prow", configure::<prow::Jobs>),
    ("testgrid", configure::<testgrid::Tabs>),
    ("github", configure::<github::Workflows>),
];

fn configure<S: Source + DeserializeOwned>(keys: Deserializer<'_>) -> Result<Box<dyn Source>, Error> {
    Ok(Box::new(S::deserialize(keys)?))
}

/// From a `[[sources]]` entry, less the keys that all kinds share.
pub fn from_toml(keys: Spanned<DeTable<'_>>) -> Result<Box<dyn Source>, Error> {
    match KINDS.iter().filter(|(key, _)| keys.get_ref().contains_key(*key)).collect::<Vec<_>>()[..] {
        [(_, configure)] => configure(keys.into()),
        _ => {
            let kinds = text::list(KINDS.iter().map(|(key, _)| format!("`{key}`")));
            Err(Error::custom(format_args!("a source needs exactly one of {kinds}")))
        }
    }
}

use std::{borrow::Cow, fmt};

use url::form_urlencoded::byte_serialize;

/// A URL within the site.
#[derive(Clone, Debug)]
pub(crate) struct Link<'a> {
    pub(crate) path: String,
    pub(crate) params: Vec<(&'a str, Cow<'a, str>)>,
}

impl<'a> Link<'a> {
    pub(crate) const NONE: Option<Self> = None;

    pub(crate) fn with(self, name: &'a str, value: impl fmt::Display) -> Self {
        self.without(name).and(name, value)
    }

    pub(crate) fn with_some(self, name: &'a str, value: &Option<impl fmt::Display>) -> Self {
        match value {
            Some(value) => self.with(name, value),
            None => self,
        }
    }

    pub(crate) fn without(mut self, name: &str) -> Self {
        self.params.retain(|(own, _)| *own != name);
        self
    }

    /// Only where this dimension has this value. Three of them are filters of their own.
    pub(crate) fn narrowed(self, dimension: &'a str, value: &str) -> Self {
        match dimension {
            "job" | "branch" | "region" => self.with(dimension, value),
            _ => self.and("dim", format_args!("{dimension}={value}")),
        }
    }

    fn and(mut self, name: &'a str, value: impl fmt::Display) -> Self {
        self.params.push((name, value.to_string().into()));
        self
    }
}

impl fmt::Display for Link<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.path)?;
        for (at, (name, value)) in self.params.iter().enumerate() {
            f.write_str(if at == 0 { "?" } else { "&" })?;
            let mut pieces = byte_serialize(name.as_bytes()).chain(["="]).chain(byte_serialize(value.as_bytes()));
            pieces.try_for_each(|piece| f.write_str(piece))?;
        }
        Ok(())
    }
}

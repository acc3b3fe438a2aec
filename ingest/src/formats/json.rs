//! Walks a JSON report without holding it: only one case is in memory at a time.

use std::{
    fmt,
    io::{self, BufReader, Read},
    marker::PhantomData,
};

use serde::de::{DeserializeOwned, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::{
    ReadError, Reading,
    input::{Input, unpacked},
    json_strings::Shortened,
};

/// Decides what to do with each key of an object, and must consume its value.
pub(super) trait Fields {
    fn field<'de, M: MapAccess<'de>>(&mut self, key: &str, map: &mut M) -> Result<(), M::Error>;

    fn end_of_object(&mut self) {}
}

/// Gives the keys of an object, or of each object in an array, to a [`Fields`].
pub(super) struct Walk<'a, F>(pub(super) &'a mut F);

impl<'de, F: Fields> DeserializeSeed<'de> for Walk<'_, F> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de, F: Fields> Visitor<'de> for Walk<'_, F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_seq<S: SeqAccess<'de>>(self, mut objects: S) -> Result<(), S::Error> {
        while objects.next_element_seed(Walk(&mut *self.0))?.is_some() {}
        Ok(())
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<(), M::Error> {
        while let Some(key) = map.next_key::<String>()? {
            self.0.field(&key, &mut map)?;
        }
        self.0.end_of_object();
        Ok(())
    }
}

/// Gives each element of an array to a function. `null` is an empty array, as Go writes one. An element of
/// the wrong shape costs only itself.
pub(super) struct Each<T, F>(F, PhantomData<T>);

impl<T, F: FnMut(Result<T, String>)> Each<T, F> {
    pub(super) fn new(take: F) -> Self {
        Self(take, PhantomData)
    }
}

impl<'de, T: DeserializeOwned, F: FnMut(Result<T, String>)> DeserializeSeed<'de> for Each<T, F> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de, T: DeserializeOwned, F: FnMut(Result<T, String>)> Visitor<'de> for Each<T, F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<S: SeqAccess<'de>>(mut self, mut elements: S) -> Result<(), S::Error> {
        for number in 1u64.. {
            let Some(element) = elements.next_element::<Box<RawValue>>()? else { break };
            let left_out = |error| format!("test {number} of a list is left out: {error} of that test");
            (self.0)(serde_json::from_str(element.get()).map_err(left_out));
        }
        Ok(())
    }
}

/// Walks every document in the input. JSON cannot be read past an error, so any error is a cut.
pub(super) fn walk(input: &mut Input<'_>, fields: &mut impl Fields) -> Option<serde_json::Error> {
    let mut deserializer = serde_json::Deserializer::from_reader(BufReader::new(Shortened::new(input.bytes())));
    loop {
        if let Err(error) = Walk(fields).deserialize(&mut deserializer) {
            return Some(error);
        }
        if deserializer.end().is_ok() {
            return None;
        }
    }
}

/// `found` says whether the list of cases was reached.
pub(super) fn conclude(
    mut reading: Reading,
    error: Option<serde_json::Error>,
    found: bool,
) -> Result<Reading, ReadError> {
    match error {
        Some(error) if error.is_eof() => reading.cut(error.line() as u64, "cut off"),
        Some(error) if found || error.is_syntax() => {
            reading.cut(error.line() as u64, format!("unreadable from here: {error}"))
        }
        _ if !found => return Err(ReadError::OtherDocument("JSON without a list of tests".into())),
        _ => {}
    }
    Ok(reading)
}

/// For a file that is not a report, and is small enough to hold: gzipped or not, with a byte order mark or without.
pub(crate) fn read_whole_json<T: DeserializeOwned>(bytes: impl Read, limit: u64) -> io::Result<T> {
    let mut text = Vec::new();
    unpacked(bytes)?.take(limit).read_to_end(&mut text)?;
    Ok(serde_json::from_slice(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text))?)
}

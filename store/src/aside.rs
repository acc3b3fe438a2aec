//! The bulky parts of a run's failures. They are much alike within a run, so they are compressed together, and each
//! failure's own row stays small.

use std::{collections::BTreeMap, io};

use model::{Evidence, Failure};
use serde::Serialize;

use crate::columns::{pack_json, unpack_json};

const LONG_MESSAGE_BYTES: usize = 300;

/// By each failure's place.
#[derive(Debug, Default)]
pub(crate) struct Aside {
    messages: BTreeMap<i64, String>,
    evidence: BTreeMap<i64, Box<Evidence>>,
}

impl Aside {
    /// Gives what is left for the failure's row, as JSON.
    pub(crate) fn take_from(&mut self, place: i64, mut failure: Failure) -> serde_json::Result<String> {
        self.messages.remove(&place);
        self.evidence.remove(&place);
        let is_long = failure.message.len() > LONG_MESSAGE_BYTES;
        self.messages.extend(is_long.then(|| (place, std::mem::take(&mut failure.message))));
        self.evidence.extend(failure.evidence.take().map(|evidence| (place, evidence)));
        serde_json::to_string(&failure)
    }

    /// A row that is older than these columns is whole already.
    pub(crate) fn give_back(&mut self, place: i64, mut failure: Failure) -> Failure {
        failure.message = self.messages.remove(&place).unwrap_or(failure.message);
        failure.evidence = self.evidence.remove(&place).or(failure.evidence);
        failure
    }

    /// The columns `messages` and `evidence`.
    pub(crate) fn pack(&self) -> io::Result<[Vec<u8>; 2]> {
        fn column(all: &BTreeMap<i64, impl Serialize>) -> io::Result<Vec<u8>> {
            if all.is_empty() { Ok(Vec::new()) } else { pack_json(all) }
        }
        Ok([column(&self.messages)?, column(&self.evidence)?])
    }

    pub(crate) fn unpack(messages: Option<&[u8]>, evidence: Option<&[u8]>) -> io::Result<Self> {
        Ok(Self {
            messages: unpack_json(messages.unwrap_or_default())?,
            evidence: unpack_json(evidence.unwrap_or_default())?,
        })
    }
}

//! The short way through a report. Most cases are written exactly as in the run before, but for their time, so they
//! are told by a hash of their text and never parsed. The first sight of each is left to the general reader.

use std::sync::LazyLock;

use memchr::{memchr, memmem::Finder};
use model::Id;

use crate::formats::xml::plain_attribute;

const START: &str = "<testcase";
const END: &str = "</testcase>";
/// A case with more in it has output or a failure, and those do not repeat.
const CONTENT_BYTES: usize = 400;

static FIND_END: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(END));

/// The text of a short case, cut at its time.
pub(super) struct Outline<'a> {
    /// Those before the time.
    attributes: &'a str,
    /// Empty if it has none, or not as its last attribute.
    pub(super) time: &'a str,
    /// From the end of the attributes to the end of the case.
    content: &'a str,
    /// With the white space before it.
    pub(super) length: usize,
}

impl<'a> Outline<'a> {
    /// Of the case that `text` seems to start with. Only the general reader can tell whether it ends there.
    #[inline]
    pub(super) fn of(text: &'a str) -> Option<Self> {
        let rest = text.trim_ascii_start().strip_prefix(START)?;
        let tag = &rest[..memchr(b'>', rest.as_bytes())?];
        let after_tag = &rest.as_bytes()[tag.len() + 1..];
        let (attributes, inner_length) = match tag.strip_suffix('/') {
            Some(attributes) => (attributes.trim_ascii_end(), 0),
            None if after_tag.starts_with(END.as_bytes()) => (tag, END.len()),
            None => (tag, FIND_END.find(&after_tag[..after_tag.len().min(CONTENT_BYTES)])? + END.len()),
        };
        let end = tag.len() + 1 + inner_length;
        let content = &rest[attributes.len()..end];
        let (attributes, time) = split_time(attributes).unwrap_or((attributes, ""));
        Some(Self { attributes, time, content, length: text.len() - rest.len() + end })
    }

    /// Equal for cases of one suite that differ at most in their time.
    #[inline]
    pub(super) fn spelling(&self, suite: &str) -> Id {
        Id::of([suite, self.attributes, self.content])
    }

    /// Whether the cut lies between two attributes, and no other time stands before it.
    pub(super) fn is_cut_well(&self) -> bool {
        let mut rest = self.attributes;
        while let Some((_, _, length)) = plain_attribute(rest).filter(|(key, ..)| *key != "time") {
            rest = &rest[length..];
        }
        rest.is_empty()
    }
}

#[inline]
fn split_time(attributes: &str) -> Option<(&str, &str)> {
    let unquoted = attributes.strip_suffix('"')?;
    let digits = unquoted.bytes().rev().take_while(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'e' | b'-')).count();
    let (before, time) = unquoted.split_at(unquoted.len() - digits);
    Some((before.strip_suffix(" time=\"")?, time))
}

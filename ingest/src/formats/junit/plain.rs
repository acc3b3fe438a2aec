//! The short way through the commonest element: a passed case with nothing in it. Whatever this does not know at a
//! glance, it leaves to the general reader.

use crate::formats::xml::plain_attribute;

/// Its attributes, still escaped.
#[derive(Default)]
pub(super) struct PlainCase<'a> {
    pub(super) name: &'a str,
    pub(super) classname: &'a str,
    pub(super) time: &'a str,
}

/// The plain case that `text` starts with, after any white space, and where it ends.
#[inline]
pub(super) fn plain_case(text: &str) -> Option<(PlainCase<'_>, usize)> {
    let (mut rest, mut case) = (text.trim_ascii_start().strip_prefix("<testcase")?, PlainCase::default());
    let attributes = rest;
    while let Some((key, value, length)) = plain_attribute(rest) {
        match key {
            "name" => case.name = value,
            "classname" => case.classname = value,
            "time" => case.time = value,
            "status" if value == "passed" => {}
            _ => return None,
        }
        rest = &rest[length..];
    }
    let after = rest.strip_prefix("></testcase>").or_else(|| rest.trim_ascii_start().strip_prefix("/>"))?;
    let is_sound = memchr::memchr(b'<', &attributes.as_bytes()[..attributes.len() - rest.len()]).is_none();
    is_sound.then_some((case, text.len() - after.len()))
}

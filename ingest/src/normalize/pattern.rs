//! Regular expressions that are compiled on first use, since most commands need few of them or none.

use std::{borrow::Cow, fmt, ops::Range, sync::OnceLock};

use regex::bytes::{Regex, RegexBuilder};
use serde::{
    Deserialize, Deserializer,
    de::{Error, Visitor},
};

/// A regular expression. One from the config is checked as it is read, so that the error has its line.
#[derive(Clone, Debug)]
pub(super) struct Pattern {
    source: Cow<'static, str>,
    regex: OnceLock<Regex>,
}

impl Pattern {
    pub(super) const fn built_in(source: &'static str) -> Self {
        Self { source: Cow::Borrowed(source), regex: OnceLock::new() }
    }

    /// For a source that is known to be valid.
    pub(super) fn trusted(source: String) -> Self {
        Self { source: source.into(), regex: OnceLock::new() }
    }

    pub(super) fn checked(source: &str) -> Result<Self, String> {
        let regex = compile(source).map_err(|error| {
            let error = error.to_string();
            let reason = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            format!("'{source}' is not a regular expression: {reason}")
        })?;
        if regex.is_match(b"") {
            return Err(format!("'{source}' matches empty text, and so matches everything"));
        }
        Ok(Self { source: source.to_owned().into(), regex: regex.into() })
    }

    pub(super) fn source(&self) -> &str {
        &self.source
    }

    fn regex(&self) -> &Regex {
        self.regex.get_or_init(|| compile(&self.source).expect("a built-in pattern is valid"))
    }

    pub(super) fn is_match(&self, text: &str) -> bool {
        self.regex().is_match(text.as_bytes())
    }

    pub(super) fn matches(&self, text: &str) -> impl Iterator<Item = Range<usize>> {
        self.regex().find_iter(text.as_bytes()).map(|found| whole_characters(text, found.range()))
    }

    /// Of each match, the first group that took part, or else all of it.
    pub(super) fn groups(&self, text: &str) -> impl Iterator<Item = Range<usize>> {
        // Most texts have no match, and setting up the groups costs more than looking.
        let all = self.is_match(text).then(|| self.regex().captures_iter(text.as_bytes()));
        all.into_iter().flatten().filter_map(|groups| {
            let group = groups.iter().skip(1).flatten().next().or(groups.get(0))?;
            Some(whole_characters(text, group.range()))
        })
    }

    pub(super) fn values<'t>(&self, text: &'t str) -> impl Iterator<Item = &'t str> {
        self.groups(text).map(|range| &text[range])
    }

    pub(super) fn value<'t>(&self, text: &'t str) -> Option<&'t str> {
        self.values(text).next()
    }
}

/// Words in lower case, one of which a line must have, in any case, for a slower pattern to be worth trying.
pub(super) struct Clues(Pattern);

impl Clues {
    /// With `|` between them. Plain words are found with vector instructions, several times as fast as any pattern.
    pub(super) const fn new(words: &'static str) -> Self {
        Self(Pattern::built_in(words))
    }

    pub(super) fn lines<'t>(&self, text: &'t str) -> impl Iterator<Item = &'t str> {
        let (lower, mut end) = (text.as_bytes().to_ascii_lowercase(), 0);
        std::iter::from_fn(move || {
            let clue = end + self.0.regex().find(&lower[end..])?.start();
            let start = memchr::memrchr(b'\n', &lower[..clue]).map_or(0, |newline| newline + 1);
            end = memchr::memchr(b'\n', &lower[clue..]).map_or(lower.len(), |newline| clue + newline);
            Some(&text[start..end])
        })
    }
}

impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Source;
        impl Visitor<'_> for Source {
            type Value = Pattern;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a regular expression")
            }

            fn visit_str<E: Error>(self, source: &str) -> Result<Pattern, E> {
                Pattern::checked(source).map_err(E::custom)
            }
        }
        deserializer.deserialize_str(Source)
    }
}

fn compile(source: &str) -> Result<Regex, regex::Error> {
    // Unicode classes take many times longer to compile and to run, so only a pattern that needs them has them.
    let unicode = !source.is_ascii() || source.contains(r"\p") || source.contains(r"\P");
    RegexBuilder::new(source).unicode(unicode).build()
}

/// The range, within the text and widened to the edges of characters.
pub(super) fn whole_characters(text: &str, range: Range<usize>) -> Range<usize> {
    text.floor_char_boundary(range.start)..text.ceil_char_boundary(range.end)
}

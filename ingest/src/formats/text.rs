//! Bounded, printable text, and the numbers and times in reports.

use std::borrow::Cow;

use chrono::{DateTime, NaiveDateTime};
use model::{Outcome, Time};

use super::limits;

/// Text without colour codes and control bytes, and with `\n` for every line ending.
pub(crate) fn clean(text: &str) -> Cow<'_, str> {
    if is_plainly_clean(text.as_bytes()) {
        return text.into();
    }
    // 0xef starts U+FFFD.
    let suspect = |byte: u8| (byte < 0x20) & (byte != b'\n') & (byte != b'\t') | (byte == 0x7f) | (byte == 0xef);
    if !text.bytes().fold(false, |found, byte| found | suspect(byte)) && !text.contains("#x1B[") {
        return text.into();
    }
    let mut cleaned = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(c) = rest.chars().next() {
        if let Some(after) = after_escape_sequence(rest) {
            rest = after;
            continue;
        }
        rest = &rest[c.len_utf8()..];
        match c {
            '\r' if !rest.starts_with('\n') => cleaned.push('\n'),
            '\n' | '\t' => cleaned.push(c),
            _ if c.is_control() => {}
            _ => cleaned.push(c),
        }
    }
    cleaned.into()
}

/// Printable ASCII with no `#`, as nearly every name is. It works on whole blocks, of which the last overlaps the one
/// before it, so that it compiles to vector instructions alone.
#[inline]
fn is_plainly_clean(bytes: &[u8]) -> bool {
    let Some(last) = bytes.last_chunk::<16>() else { return false };
    let mut found = [0u8; 16];
    let mut check = |block: &[u8; 16]| {
        for (found, byte) in found.iter_mut().zip(block) {
            *found |= u8::from(byte.wrapping_sub(b' ') > b'~' - b' ') | u8::from(*byte == b'#');
        }
    };
    bytes.as_chunks().0.iter().for_each(&mut check);
    check(last);
    u128::from_ne_bytes(found) == 0
}

/// XML cannot hold the escape byte, so Go writes U+FFFD in its place and pytest writes `#x1B`.
fn after_escape_sequence(text: &str) -> Option<&str> {
    if let Some(link) = text.strip_prefix("\x1b]") {
        let end = link.bytes().take(4096).position(|byte| matches!(byte, 0x07 | 0x1b | b'\n'))?;
        return Some(link[end..].strip_prefix("\x1b\\").unwrap_or(&link[end..]));
    }
    let parameters = ["\x1b[", "\u{fffd}[", "#x1B["].iter().find_map(|start| text.strip_prefix(start))?;
    let command = parameters.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';' || c == '?');
    command.strip_prefix(|c: char| c == 'm' || c == 'K' || text.starts_with('\x1b') && c.is_ascii_alphabetic())
}

/// A clean name of bounded length.
pub(super) fn name(text: Cow<'_, str>) -> String {
    let mut name = match clean(&text) {
        Cow::Owned(cleaned) => cleaned,
        Cow::Borrowed(_) => text.into_owned(),
    };
    name.truncate(name.floor_char_boundary(limits::NAME_BYTES));
    name
}

/// A clean, bounded message, or nothing for a blank one.
pub(super) fn message(text: &str) -> Option<String> {
    Some(Clip::of(text, limits::MESSAGE_BYTES)).filter(|message| !message.is_empty())
}

/// Collects text of any length in bounded memory. Past its limit it keeps the start, the end, and from the middle
/// the lines of a Ginkgo timeline, since step timings are read from those.
#[derive(Debug)]
pub(super) struct Clip {
    text: String,
    limit: usize,
    /// The length of the part that is never dropped. Zero until something was.
    settled: usize,
}

impl Clip {
    const GAP: &str = "\n[…]\n";

    pub(super) fn new(limit: usize) -> Self {
        Self { text: String::new(), limit, settled: 0 }
    }

    pub(super) fn of(text: &str, limit: usize) -> String {
        let mut clip = Self::new(limit);
        clip.push(text);
        clip.finish()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    pub(super) fn starts_with(&self, start: &str) -> bool {
        self.text.starts_with(start)
    }

    pub(super) fn push(&mut self, text: &str) {
        self.text.push_str(text);
        if self.text.len() > self.limit {
            self.drop_middle();
        }
    }

    pub(super) fn push_line(&mut self, line: &str) {
        self.push(line);
        self.push("\n");
    }

    /// Starts a new line, unless this is the first.
    pub(super) fn separate(&mut self) {
        if !self.is_empty() {
            self.push("\n");
        }
    }

    fn drop_middle(&mut self) {
        let quarter = self.limit / 4;
        let first_drop = self.settled == 0;
        let start = if first_drop { self.line_start_near(quarter) } else { self.settled };
        let end = self.line_start_near(self.text.len() - quarter).max(start);
        let mut kept = String::from(if first_drop { Self::GAP } else { "" });
        for line in self.text[start..end].lines().filter(|line| is_timeline(line)) {
            if start + kept.len() + line.len() < 2 * quarter {
                kept.extend([line, "\n"]);
            }
        }
        self.settled = start + kept.len();
        self.text.replace_range(start..end, &kept);
    }

    fn line_start_near(&self, index: usize) -> usize {
        let near = self.text.as_bytes()[index..].iter().take(1024).position(|&byte| byte == b'\n');
        near.map_or_else(|| self.text.floor_char_boundary(index), |offset| index + offset + 1)
    }

    pub(super) fn finish(self) -> String {
        match clean(&self.text) {
            Cow::Borrowed(text) if text.trim().len() == text.len() => self.text,
            text => text.trim().into(),
        }
    }
}

fn is_timeline(line: &str) -> bool {
    let start = &line[..line.floor_char_boundary(48)];
    ["STEP", "> Enter [", "< Exit [", "[FAILED]", "Attempt #", "In ["].iter().any(|mark| start.contains(mark))
        || line.contains("Creating namespace")
}

/// Reads durations as a report's locale wrote them.
#[derive(Debug, Default)]
pub(super) struct Seconds {
    /// An earlier time had a decimal point, so a comma in this report separates thousands.
    saw_point: bool,
}

impl Seconds {
    pub(super) fn parse(&mut self, text: &str) -> Option<f64> {
        let seconds = match text.parse::<f64>() {
            Ok(seconds) => {
                self.saw_point = self.saw_point || text.contains('.');
                seconds
            }
            Err(_) => self.parse_localised(text)?,
        };
        (seconds.is_finite() && seconds >= 0.0).then_some(seconds.abs())
    }

    fn parse_localised(&self, text: &str) -> Option<f64> {
        let text = text.trim().trim_end_matches('s').replace(|c: char| c.is_whitespace() || c == '\'', "");
        let comma_is_decimal = match (text.rsplit_once(','), text.rfind('.')) {
            (None, _) => false,
            (Some((whole, _)), Some(point)) => point < whole.len(),
            (Some((whole, last)), None) => {
                let could_be_thousands = last.len() == 3 && !whole.starts_with('0');
                !(whole.contains(',') || could_be_thousands && self.saw_point)
            }
        };
        if comma_is_decimal { text.replace('.', "").replace(',', ".") } else { text.replace(',', "") }.parse().ok()
    }
}

/// RFC 3339, or the same without a zone, which is taken for UTC. The zero times of Go and Unix are no time.
pub(crate) fn parse_time(text: &str) -> Option<Time> {
    let text = text.trim();
    let zoned = DateTime::parse_from_rfc3339(text).map(|time| time.to_utc());
    let time = zoned.or_else(|_| text.replace(' ', "T").parse::<NaiveDateTime>().map(|time| time.and_utc())).ok()?;
    (time.timestamp() > 86_400).then_some(time)
}

/// The outcome that a word for a status states, unless that is a plain pass or the word is unknown.
#[inline]
pub(super) fn outcome_named(status: &str) -> Option<Outcome> {
    if matches!(status, "" | "passed" | "run") {
        return None;
    }
    match status.trim().to_ascii_lowercase().replace(['_', '-', ' '], "").as_str() {
        "fail" | "failed" | "failure" | "error" | "errored" | "broken" | "timedout" | "timeout" | "panicked"
        | "aborted" | "interrupted" | "crashed" => Some(Outcome::Failed),
        "skip" | "skipped" | "disabled" | "pending" | "notrun" | "notexecuted" | "ignored" | "suppressed" | "todo" => {
            Some(Outcome::Skipped)
        }
        "flaky" | "flaked" => Some(Outcome::Retried),
        _ => None,
    }
}

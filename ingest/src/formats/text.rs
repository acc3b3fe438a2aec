//! Bounded, printable text, and the numbers and words in reports.

use std::borrow::Cow;

use model::Outcome;

use super::limits;
use crate::console::printable;

/// A clean name of bounded length.
pub(super) fn name(text: Cow<'_, str>) -> String {
    let mut name = match printable(&text) {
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

    pub(super) fn as_str(&self) -> &str {
        &self.text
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
        match printable(&self.text) {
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

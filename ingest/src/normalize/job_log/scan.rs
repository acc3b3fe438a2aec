//! Cuts a log into the stretches that end with a failed step, in bounded memory.

use std::{collections::VecDeque, io::Read};

use crate::{
    console::{Margins, printable, split_stamp, starts_step},
    formats::each_line,
    normalize::text::head,
};

/// How far before a step's end its cause is looked for.
const MOST_LINES: usize = 20_000;
const MOST_BYTES: usize = 8 << 20;
const LINE_BYTES: usize = 4096;

pub(super) struct Line {
    pub(super) number: u64,
    pub(super) text: String,
}

/// The lines up to the end of a failed step, or of the log. Blank ones are left out.
#[derive(Default)]
pub(super) struct Stretch {
    pub(super) lines: VecDeque<Line>,
    /// The number of the line that its last step starts at.
    pub(super) step_start: u64,
    bytes: usize,
    has_error: bool,
}

/// Gives the printed part of each line, and whether it starts a step.
pub(super) fn printed_lines(log: impl Read, mut each: impl FnMut(u64, &str, bool)) -> std::io::Result<()> {
    let (mut margins, mut is_in_script, mut is_in_key) = (Margins::default(), false, false);
    each_line(log, |number, line| {
        let line = printable(line);
        let line = split_stamp(&line).1;
        let is_start = line.split('\n').any(starts_step);
        // Of a progress bar, a terminal shows the last state.
        let shown = line.rsplit('\n').map(str::trim_end).find(|shown| !shown.is_empty()).unwrap_or_default();
        let text = margins.split(shown).1;
        // GitHub prints a step's script and variables before it runs it.
        is_in_script = text.starts_with("##[group]Run ") || is_in_script && !text.starts_with("##[");
        // An excerpt could begin in the middle of a key, where nothing shows it to be one.
        let was_in_key = is_in_key && text.len() <= 200 && !text.trim().contains(' ');
        is_in_key = was_in_key || text.ends_with("PRIVATE KEY-----") && text.contains("-----BEGIN ");
        each(number, if is_in_script || was_in_key { "" } else { head(text, LINE_BYTES) }, is_start);
    })
}

/// Gives each stretch that ends with a failure. Where the log marks none, it gives the log's end.
pub(super) fn failed_stretches(log: impl Read, mut each: impl FnMut(Stretch)) -> std::io::Result<()> {
    let (mut stretch, mut has_failed) = (Stretch::default(), false);
    printed_lines(log, |number, text, is_start| {
        if is_start && stretch.has_error {
            has_failed = true;
            each(std::mem::take(&mut stretch));
        }
        if is_start {
            stretch.step_start = number;
        }
        stretch.push(number, text);
        if ends_failed_step(text) {
            has_failed = true;
            each(std::mem::take(&mut stretch));
        }
    })?;
    if stretch.has_error || !has_failed {
        each(stretch);
    }
    Ok(())
}

fn ends_failed_step(line: &str) -> bool {
    let of_travis = || line.split_once(" exited with ").is_some_and(|(_, status)| !status.starts_with('0'));
    line.starts_with("##[error]Process completed") || line.ends_with('.') && line.contains("\" ") && of_travis()
}

impl Stretch {
    fn push(&mut self, number: u64, text: &str) {
        if text.is_empty() || text.starts_with("Cleaning up orphan processes") {
            return;
        }
        self.has_error |= text.starts_with("##[error]");
        self.bytes += text.len();
        self.lines.push_back(Line { number, text: text.into() });
        while self.lines.len() > MOST_LINES || self.bytes > MOST_BYTES {
            self.bytes -= self.lines.pop_front().map_or(0, |line| line.text.len());
        }
    }
}

//! The errors in a log.

use crate::normalize::{
    pattern::{Clues, Pattern},
    text::head,
};

/// A longer line is a dump, not a message.
const ENTRY_BYTES: usize = 16 * 1024;
const MOST_CONTINUATIONS: usize = 40;

macro_rules! words {
    () => {
        "err|fail|warn|fatal|panic|exceed|denied|forbidden|unable|cannot|could not|insufficient|exhaust|back-?off|killed|\
         no space|timeout|timed out|shutdown signal"
    };
}

static TROUBLE: Pattern = Pattern::built_in(concat!("(?i)", words!(), r"|\.go:\d+:\d+: "));

/// A quick look, for the output of tests that passed, which is most of a report.
pub(super) fn may_have_trouble(log: &str) -> bool {
    static WORDS: Clues = Clues::new(words!());
    WORDS.lines(log).next().is_some()
}

/// A line that speaks of trouble, with the lines that continue it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Entry<'t> {
    pub(super) text: &'t str,
    /// Counts from 1.
    pub(super) line: usize,
}

pub(super) fn troubles(log: &str) -> impl Iterator<Item = Entry<'_>> {
    let (mut at, mut line) = (0, 1);
    std::iter::from_fn(move || {
        let word = at + TROUBLE.matches(&log[at..]).next()?.start;
        let start = log[at..word].rfind('\n').map_or(at, |newline| at + newline + 1);
        let mut lines = log[start..].split_inclusive('\n');
        let first = lines.next()?;
        let rest = lines.take(MOST_CONTINUATIONS).take_while(|next| continues(first, next));
        let end = start + first.len() + rest.map(str::len).sum::<usize>();
        let count = |text: &str| memchr::memchr_iter(b'\n', text.as_bytes()).count();
        let entry = Entry { text: head(&log[start..end], ENTRY_BYTES).trim_end(), line: line + count(&log[at..start]) };
        (at, line) = (end, line + count(&log[at..end]));
        Some(entry)
    })
}

/// klog indents the rest of a value, and Azure's SDK prints a response over many lines.
fn continues(first: &str, next: &str) -> bool {
    let indent = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    indent(next) > indent(first)
        || ["-----", "RESPONSE ", "ERROR CODE", "{\n", "}", "│"].iter().any(|start| next.starts_with(start))
}

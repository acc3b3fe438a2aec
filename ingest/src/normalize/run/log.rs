//! The errors in a log.

use model::Category;

use crate::{
    console::{printable, split_stamp},
    normalize::{Normalizer, pattern::Pattern, text::head},
};

/// A longer line is a dump, not a message.
const ENTRY_BYTES: usize = 16 * 1024;
const MOST_CONTINUATIONS: usize = 40;

static TROUBLE: Pattern = Pattern::built_in(
    r"(?i)err|fail|warn|fatal|panic|exceed|denied|forbidden|unable|cannot|could not|insufficient|exhaust|back-?off|killed|no space|timeout|timed out|shutdown signal|\.go:\d+:\d+: ",
);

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

impl Normalizer {
    /// The lines that say why a job failed, where no test does.
    pub(super) fn last_words(&self, log: &str) -> Option<String> {
        /// An error from long before the end is one that the job got over.
        const LAST_LINES: usize = 150;
        static STOPPED: Pattern = Pattern::built_in(
            r"(?m)^.*(?:Process did not finish before \w+ timeout|has exceeded the maximum execution time|panic: test timed out after|The runner has received a shutdown signal).*$",
        );
        if let Some(line) = STOPPED.value(log) {
            return Some(without_clock(line));
        }
        let start = log.trim_end().rmatch_indices('\n').nth(LAST_LINES).map_or(0, |(at, _)| at + 1);
        let tail = without_clock(&log[start.max(log.ceil_char_boundary(log.len().saturating_sub(256 * 1024)))..]);
        let entries: Vec<Entry<'_>> = troubles(&tail).collect();
        let judged = entries.iter().filter_map(|entry| Some((self.classifier.verdict(entry.text)?, entry)));
        // Blaming the cloud for a broken change is the worse mistake.
        let ranked = judged.max_by_key(|(verdict, entry)| {
            (
                matches!(verdict.category, Category::Build | Category::Crash | Category::Assertion),
                verdict.priority,
                entry.line,
            )
        });
        let text = match ranked {
            Some((_, entry)) => entry.text.to_owned(),
            // A compiler's or a script's complaint need not hold any word of trouble.
            None => {
                let last = entries.last().map_or(usize::MAX, |entry| entry.line);
                let lines: Vec<&str> = tail.lines().take(last).filter(|line| !line.trim().is_empty()).collect();
                lines[lines.len().saturating_sub(5)..].join("\n")
            }
        };
        (!text.is_empty()).then_some(text)
    }
}

/// Without colours, and without the time that a CI service puts before each line.
fn without_clock(log: &str) -> String {
    printable(log).lines().map(|line| split_stamp(line).1).collect::<Vec<_>>().join("\n")
}

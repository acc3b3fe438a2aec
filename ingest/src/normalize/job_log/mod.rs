//! Why a job failed, from its log: near the failing step's end, and not among what its passing runs print.

mod baseline;
mod passes;
mod rank;
mod scan;
mod signs;

use std::{
    io::{self, Read},
    ops::RangeInclusive,
};

use model::{Category, Id, text};
use serde::Serialize;

pub use self::baseline::{Baseline, Baselines};
use self::{
    scan::Stretch,
    signs::{FAILURE, HARMLESS, WRAPPER},
};
use super::Normalizer;
use crate::console::unmarked;

const ALL_LINES: u64 = 30;
/// Of the first excerpt and of the others: how many lines it has, and how many of them come before its cause.
const FIRST: (u64, u64) = (10, 3);
const OTHER: (u64, u64) = (5, 1);
/// Failed steps after these are what follows from them.
const MOST_STEPS: usize = 5;
/// Off the score of a line that is not in the first step to fail.
const IN_A_LATER_STEP: f64 = 2.0;
const LINE_CHARACTERS: usize = 1000;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct LogDiagnosis {
    pub category: Category,
    pub signature: Id,
    /// The error itself, which the category and the signature are made from.
    pub summary: String,
    /// The line that it was found by.
    pub line: Option<u64>,
    /// The best first.
    pub excerpts: Vec<LogExcerpt>,
}

/// Redacted, and without colours, times and blank lines.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LogExcerpt {
    pub first_line: u64,
    pub last_line: u64,
    pub text: String,
}

struct Step {
    stretch: Stretch,
    weights: Vec<Option<i8>>,
}

impl Normalizer {
    /// Reads a failed job's log, gzipped or not, in bounded memory.
    pub fn diagnose_log(&self, log: impl Read, baseline: &Baseline) -> io::Result<LogDiagnosis> {
        let (mut steps, mut suspects) = (Vec::new(), Vec::new());
        scan::failed_stretches(log, |stretch| {
            if steps.len() < MOST_STEPS {
                let weights = rank::weigh(&stretch, baseline, &self.classifier);
                let (step, off) = (steps.len(), if steps.is_empty() { 0.0 } else { IN_A_LATER_STEP });
                suspects.extend(rank::rank(&stretch, &weights).into_iter().map(|(score, at)| (score - off, step, at)));
                steps.push(Step { stretch, weights });
            }
        })?;
        suspects.sort_by(|a, b| b.0.total_cmp(&a.0));
        let (mut found, mut room) = (LogDiagnosis::default(), ALL_LINES);
        for (step, at) in suspects.into_iter().map(|(_, step, at)| (&steps[step], at)) {
            let Some(shown) = step.around(at, room, &found.excerpts) else { continue };
            let (first_line, last_line) = (step.number(*shown.start()), step.number(*shown.end()));
            let text = self.quote(step, shown.clone());
            if found.excerpts.is_empty() {
                let error = self.quote(step, step.error_at(at, &shown));
                // A test's name, say, is followed by an error that is not indented under it.
                let is_known = |text: &str| self.classifier.verdict(text).is_some();
                let rest = self.quote(step, at..=*shown.end());
                let says_more = || is_known(&rest) || !error.contains('\n');
                let is_heading = step.weights[at] == Some(FAILURE) && !is_known(&error) && says_more();
                (found.summary, found.line) = (if is_heading { rest } else { error }, Some(step.number(at)));
            }
            room -= last_line - first_line + 1;
            found.excerpts.push(LogExcerpt { first_line, last_line, text });
        }
        let diagnosis = self.classify(&found.summary);
        Ok(LogDiagnosis { category: diagnosis.category, signature: diagnosis.signature, ..found })
    }

    fn quote(&self, step: &Step, lines: RangeInclusive<usize>) -> String {
        let lines = step.stretch.lines.range(lines).map(|line| unmarked(&line.text));
        let whole = self.redactor.clean(&Vec::from_iter(lines).join("\n"), 64 << 10);
        Vec::from_iter(whole.lines().map(|line| text::elide(line, LINE_CHARACTERS))).join("\n")
    }
}

impl Step {
    fn number(&self, at: usize) -> u64 {
        self.stretch.lines[at].number
    }

    /// The lines to show with this one, unless it is shown already or there is no room.
    fn around(&self, at: usize, room: u64, shown: &[LogExcerpt]) -> Option<RangeInclusive<usize>> {
        let (size, before) = if shown.is_empty() { FIRST } else { OTHER };
        let (size, number) = (size.min(room), self.number(at));
        let is_free =
            |at: &usize| shown.iter().all(|other| !(other.first_line..=other.last_line).contains(&self.number(*at)));
        if size == 0 || !is_free(&at) {
            return None;
        }
        let end = self.weights.len() - usize::from(self.weights.last() == Some(&Some(WRAPPER)));
        let is_near = |after: &usize| self.number(*after) - number + before < size;
        let last = (at + 1..end).take_while(|after| is_near(after) && is_free(after)).last().unwrap_or(at);
        let fits = |before: &usize| self.number(last) - self.number(*before) < size;
        Some((0..at).rev().take_while(|before| fits(before) && is_free(before)).last().unwrap_or(at)..=last)
    }

    /// This line with those that belong to its error. The lines around it differ from run to run.
    fn error_at(&self, at: usize, shown: &RangeInclusive<usize>) -> RangeInclusive<usize> {
        if self.weights[at] > Some(FAILURE) {
            return at..=at;
        }
        let text = |at: usize| unmarked(&self.stretch.lines[at].text);
        let indent = |at: usize| text(at).len() - text(at).trim_start().len();
        let is_trouble = |at: &usize| self.weights[*at] >= Some(signs::TROUBLE);
        let continues = |next: &usize| {
            is_trouble(next)
                || self.weights[*next] != Some(WRAPPER) && (indent(*next) > indent(at) || text(next - 1).ends_with(':'))
                || self.weights[*next] != Some(HARMLESS) && text(*next).starts_with(['{', '}', '-', '│'])
        };
        let first = (*shown.start()..at).rev().take_while(is_trouble).last().unwrap_or(at);
        first..=(at + 1..=*shown.end()).take_while(continues).last().unwrap_or(at)
    }
}

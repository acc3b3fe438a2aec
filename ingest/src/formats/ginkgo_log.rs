//! Ginkgo's console output, v1 and v2.
//!
//! Rules of dashes divide it into blocks, one for each spec. A block has a header with the outcome, and names its
//! spec either at its start, where output is streamed, or straight after the header.

use std::sync::Arc;

use model::Outcome;

use super::{
    Sink,
    ginkgo_json::spec_name,
    limits,
    text::{self, Clip},
};
use crate::{Case, CaseDetail};

const RULE: &str = "------------------------------";
const FAILURE_TAGS: [&str; 6] =
    ["[FAILED] ", "[TIMEDOUT] ", "[PANICKED] ", "[ABORTED] ", "[INTERRUPTED] ", "[SKIPPED] "];
/// The nodes that Ginkgo writes into a name, to show where the spec failed.
const NODE_MARKS: [&str; 10] = [
    "[It]",
    "[BeforeEach]",
    "[JustBeforeEach]",
    "[AfterEach]",
    "[JustAfterEach]",
    "[BeforeAll]",
    "[AfterAll]",
    "[DeferCleanup (Each)]",
    "[DeferCleanup (All)]",
    "[ReportAfterEach]",
];
/// Failures that wait to see whether passes are named too.
const HELD_FAILURES: usize = 100;
/// Lines that only look like a title could go on without end.
const MOST_CONTAINERS: usize = 256;

pub(super) struct Suite {
    name: Arc<str>,
    block: Block,
    /// The output is verbose, so passes are named.
    names_passes: bool,
    held: Vec<Case>,
    end: End,
}

#[derive(Default)]
pub(super) struct End {
    pub(super) has_failure: bool,
    pub(super) omits_passes: bool,
}

struct Block {
    streamed_title: Title,
    header: Option<Header>,
    title: Title,
    output: Clip,
    failure: Clip,
    in_failure: bool,
    in_timeline: bool,
    /// The process died within this block.
    panic: Option<Clip>,
}

#[derive(Clone, Copy)]
struct Header {
    outcome: Outcome,
    interrupted: bool,
    seconds: Option<f64>,
    /// v1 prints the message, untagged, straight after the title.
    message_follows: bool,
}

/// Lines of text, each run of them followed by a line with only its place in the source.
#[derive(Default)]
struct Title {
    texts: Vec<String>,
    pending: Vec<String>,
    last_two_lines: [String; 2],
    is_complete: bool,
}

/// `Ran 2 of 3 Specs in 0.1 seconds`.
pub(super) fn is_last_line(line: &str) -> bool {
    line.starts_with("Ran ") && line.contains(" Specs in ")
}

impl Suite {
    pub(super) fn starting_at(line: &str) -> Option<Self> {
        let banner = line.strip_prefix("Running Suite: ")?;
        // v2 adds the suite's folder.
        let name = banner
            .rsplit_once(" - ")
            .filter(|(_, folder)| folder.contains(['/', '\\']))
            .map_or(banner, |(name, _)| name);
        let name = text::name(name.trim().into()).into();
        Some(Self { name, block: Block::new(), names_passes: false, held: Vec::new(), end: End::default() })
    }

    /// `whole` still has the log's own timestamp, which can stand in where a step has none.
    pub(super) fn line(&mut self, whole: &str, line: &str, sink: &mut dyn Sink) {
        let ends_banner = line.starts_with("Will run ") && self.block.header.is_none();
        if line == RULE || ends_banner || line.starts_with("Summarizing ") {
            self.end_block(sink);
        } else {
            self.block.line(whole, line);
        }
    }

    fn end_block(&mut self, sink: &mut dyn Sink) {
        let block = std::mem::replace(&mut self.block, Block::new());
        let was_streamed = !block.streamed_title.texts.is_empty();
        let Some(case) = block.into_case(&self.name) else { return };
        self.end.has_failure |= case.outcome == Outcome::Failed;
        self.names_passes |= was_streamed || case.outcome == Outcome::Passed && case.duration_s.is_some();
        if self.names_passes || !case.name.starts_with("[It]") {
            self.held.extract_if(.., |_| self.names_passes).for_each(|held| sink.case(held));
            sink.case(case);
        } else if self.held.len() < HELD_FAILURES {
            self.held.push(case);
        } else {
            self.lone(case, sink);
        }
    }

    fn lone(&self, case: Case, sink: &mut dyn Sink) {
        if case.outcome == Outcome::Failed {
            sink.lone_failure(case);
        }
    }

    /// `is_cut` says that the suite's last line never came.
    pub(super) fn finish(mut self, sink: &mut dyn Sink, is_cut: bool) -> End {
        if let Some(panic) = self.block.panic.take().filter(|_| is_cut && self.block.header.is_none()) {
            let header = Header { outcome: Outcome::Failed, interrupted: false, seconds: None, message_follows: false };
            (self.block.header, self.block.failure) = (Some(header), panic);
        }
        self.end_block(sink);
        std::mem::take(&mut self.held).into_iter().for_each(|case| self.lone(case, sink));
        End { omits_passes: !self.names_passes, ..self.end }
    }
}

impl Block {
    fn new() -> Self {
        Self {
            streamed_title: Title::default(),
            header: None,
            title: Title::default(),
            output: Clip::new(limits::OUTPUT_BYTES),
            failure: Clip::new(limits::MESSAGE_BYTES),
            in_failure: false,
            in_timeline: false,
            panic: None,
        }
    }

    fn line(&mut self, whole: &str, line: &str) {
        let trimmed = line.trim();
        match self.header {
            None => {
                self.header = Header::parse(line);
                if self.header.is_some() {
                    (self.streamed_title.is_complete, self.in_failure) = (true, false);
                    return;
                }
                self.streamed_title.line(trimmed);
                self.streamed_title.find_v1_title(line);
            }
            Some(header) => {
                self.title.line(trimmed);
                if !self.title.is_complete {
                    return;
                }
                if header.message_follows {
                    return self.failure.push_line(trimmed);
                }
            }
        }
        if line.starts_with("panic: ") && self.panic.is_none() {
            self.panic = Some(Clip::new(limits::MESSAGE_BYTES));
        }
        if let Some(panic) = &mut self.panic {
            panic.push_line(line);
        }
        match trimmed {
            "Timeline >>" | "::group::Timeline" | "##[group]Timeline" => self.in_timeline = true,
            "<< Timeline" | "::endgroup::" | "##[endgroup]" => self.in_timeline = false,
            _ => {}
        }
        // The summary after the header repeats the failure that the timeline showed in brief.
        let is_summary = self.header.is_some() && !self.in_timeline;
        let message = FAILURE_TAGS.iter().find_map(|tag| trimmed.strip_prefix(tag));
        if message.is_some_and(|text| !text.starts_with("in [") && !text.starts_with("Failure recorded during attempt"))
            && (self.failure.is_empty() || is_summary && !self.in_failure)
        {
            (self.failure, self.in_failure) = (Clip::new(limits::MESSAGE_BYTES), true);
        }
        if self.in_failure {
            self.failure.push_line(line.strip_prefix("  ").unwrap_or(line));
        }
        if !(self.in_failure && is_summary) {
            self.output.push_line(whole);
        }
        // The value of a panic follows its place, and so does the stack that tells it from other panics.
        let is_over =
            (trimmed.starts_with("In [") || trimmed == "Full Stack Trace") && !self.failure.starts_with("[PANICKED]");
        self.in_failure &= !(is_over || trimmed.starts_with("< Exit ["));
    }

    fn into_case(self, suite: &Arc<str>) -> Option<Case> {
        let header = self.header?;
        let name = self.streamed_title.name().or_else(|| self.title.name())?;
        let trace = self.failure.finish();
        let untagged = FAILURE_TAGS.iter().find_map(|tag| trace.strip_prefix(tag)).unwrap_or(&trace);
        let is_own = |line: &&str| !line.starts_with("In [") && !is_place(line);
        let untagged = untagged.split("Full Stack Trace").next().unwrap_or(untagged);
        let message = text::message(&untagged.lines().filter(is_own).collect::<Vec<_>>().join("\n"));
        let output = if header.outcome == Outcome::Skipped { String::new() } else { self.output.finish() };
        let detail = CaseDetail { message, trace, output, interrupted: header.interrupted, ..CaseDetail::default() };
        let (suite, classname) = (Arc::clone(suite), Arc::clone(suite));
        Some(Case {
            suite,
            classname,
            name,
            outcome: header.outcome,
            duration_s: header.seconds,
            detail: detail.boxed(),
        })
    }
}

impl Header {
    fn parse(line: &str) -> Option<Self> {
        let line = line.trim_end();
        let seconds = line.strip_suffix(" seconds]").and_then(|rest| rest.rsplit(['[', ':']).next()?.parse().ok());
        let seconds = seconds.filter(|seconds: &f64| seconds.is_finite() && *seconds >= 0.0);
        let has = |words: &[&str]| words.iter().any(|word| line.contains(word));
        let is_suite_node = line.starts_with('[') && has(&["Suite] ", "Suite)] "]);
        let is_v1_failure =
            ["• Failure", "•! Panic", "•... Timeout", "Failure [", "Panic ["].iter().any(|s| line.starts_with(s));
        let outcome = if line.starts_with("S [SKIPP") || line.starts_with("P [PENDING]") {
            Outcome::Skipped
        } else if line.starts_with('•') && line.chars().all(|c| "•SP".contains(c)) {
            Outcome::Passed
        } else if seconds.is_none() {
            return None;
        } else if has(&["[FLAKEY TEST"]) {
            Outcome::Retried
        } else if !(is_suite_node || is_v1_failure || line.starts_with("• [") || line.starts_with("+ [")) {
            return None;
        } else if is_v1_failure || has(&["[FAILED]", "[TIMEDOUT]", "[PANICKED]", "[ABORTED]", "[INTERRUPTED]"]) {
            Outcome::Failed
        } else if has(&["[SKIPPED]"]) {
            Outcome::Skipped
        } else {
            Outcome::Passed
        };
        Some(Self {
            outcome,
            interrupted: has(&["[INTERRUPTED]"]),
            seconds,
            message_follows: is_v1_failure || has(&["[SKIPPING]"]),
        })
    }
}

impl Title {
    fn line(&mut self, line: &str) {
        let is_first = self.texts.is_empty() && self.pending.is_empty();
        if self.is_complete || line.is_empty() && is_first {
            return;
        }
        let place = NODE_MARKS.iter().find_map(|mark| line.strip_prefix(mark)).unwrap_or(line).trim_start();
        if is_place(place) {
            self.texts.append(&mut self.pending);
        } else if line.is_empty() || is_timeline(line) || self.pending.len() > usize::from(self.texts.is_empty()) {
            self.is_complete = true;
        } else {
            self.pending.push(text::name(line.into()));
        }
        self.is_complete |= self.texts.len() > MOST_CONTAINERS;
    }

    /// v1 draws no rule between the output of a suite's setup and its first spec.
    fn find_v1_title(&mut self, line: &str) {
        if !self.texts.is_empty() {
            return;
        }
        let [containers, spec] = &self.last_two_lines;
        if line.starts_with("  ") && is_place(line) && spec.starts_with("  ") && containers.starts_with(|c| c != ' ') {
            (self.texts, self.is_complete) = (vec![containers.trim().into(), spec.trim().into()], true);
        }
        self.last_two_lines.swap(0, 1);
        self.last_two_lines[1] = text::name(line.into());
    }

    /// As Ginkgo's JUnit would have it, though labels stay where they were printed.
    fn name(&self) -> Option<String> {
        let first = self.texts.first()?;
        if let Some((node, text)) = first.strip_prefix('[').and_then(|rest| rest.split_once(']'))
            && node.trim_end_matches(')').ends_with("Suite")
        {
            return Some(spec_name(node, [text.trim()].into_iter(), [].into_iter()));
        }
        let unmarked = |text: &String| {
            let text =
                NODE_MARKS.iter().fold(format!(" {text} "), |text, mark| text.replacen(&format!(" {mark} "), " ", 1));
            text.trim().trim_start_matches("TOP-LEVEL").trim_start().to_owned()
        };
        let texts: Vec<String> = self.texts.iter().map(unmarked).collect();
        Some(spec_name("It", texts.iter().map(String::as_str), [].into_iter()))
    }
}

fn is_place(line: &str) -> bool {
    let line = line.trim();
    line.rsplit_once(".go:").is_some_and(|(file, number)| !file.contains(' ') && number.parse::<u32>().is_ok())
}

fn is_timeline(line: &str) -> bool {
    ["STEP", "> Enter [", "[FAILED]", "[BeforeEach] ", "Running in parallel"]
        .iter()
        .any(|start| line.starts_with(start))
}

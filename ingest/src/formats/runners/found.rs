//! The failures that one runner has printed. Most runners name each several times, so they are held to the log's end.

use std::collections::BTreeMap;

use foldhash::HashMap;
use model::{Location, Outcome};

use super::table::{Line, Meaning, Part, Runner};
use crate::{
    Case, CaseDetail, Suite,
    formats::{
        Sink,
        text::{self, Clip},
    },
};

const MOST_FAILURES: usize = 10_000;
/// Later ones have only their names.
const MOST_TEXTS: usize = 1000;
pub(super) const TEXT_BYTES: usize = 8 << 10;
const MESSAGE_LINES: usize = 8;

/// The named groups of a line, and of the context before it.
pub(super) type Groups = BTreeMap<&'static str, String>;

/// A test as one line names it, with what was printed after that.
pub(super) struct Named {
    pub(super) line: &'static Line,
    pub(super) groups: Groups,
    pub(super) text: Clip,
}

struct Entry {
    path: [String; 3],
    groups: Groups,
    text: String,
    outcome: Outcome,
}

#[derive(Default)]
pub(super) struct Found {
    failures: Vec<Entry>,
    /// By path and variant.
    positions: HashMap<([String; 3], String), usize>,
    mentions: Vec<Entry>,
    /// The test that started last.
    started: Option<Entry>,
    /// How often a line named a failure, and the most that a line of totals counted.
    named: usize,
    pub(super) counted: usize,
    /// Of gotestsum, which runs the failed tests again.
    pub(super) runs: usize,
}

fn group<'g>(groups: &'g Groups, name: &str) -> &'g str {
    groups.get(name).map_or("", String::as_str)
}

impl Found {
    pub(super) fn is_empty(&self) -> bool {
        self.failures.is_empty() && self.mentions.is_empty()
    }

    pub(super) fn hides_failures(&self) -> bool {
        self.named < self.counted || self.failures.len() == MOST_FAILURES
    }

    pub(super) fn add(&mut self, runner: &Runner, Named { line, mut groups, text }: Named) {
        let mut text =
            if self.failures.len() + self.mentions.len() < MOST_TEXTS { text.finish() } else { String::new() };
        if let (None, Some(pattern)) = (groups.get("file"), &runner.file_in_trace) {
            let file = pattern.regex().captures(text.as_bytes()).and_then(|found| found.get(1));
            groups.extend(file.map(|file| ("file", String::from_utf8_lossy(file.as_bytes()).into_owned())));
        }
        let path = path_of(runner, line, &groups);
        if let Some(started) = self.started.take().filter(|started| started.path == path) {
            text = started.text;
        }
        let outcome =
            if matches!(line.is, Meaning::Flaky | Meaning::Pass) { Outcome::Retried } else { Outcome::Failed };
        let (key, entry) = ((path.clone(), group(&groups, "variant").into()), Entry { path, groups, text, outcome });
        self.named += usize::from(matches!(line.is, Meaning::Failure | Meaning::Mention));
        match (line.is, self.positions.get(&key)) {
            (Meaning::Start, _) => self.started = Some(entry),
            (Meaning::Mention, _) if self.mentions.len() < MOST_TEXTS => self.mentions.push(entry),
            (Meaning::Mention, _) | (Meaning::Pass, None) => {}
            (_, Some(at)) => {
                let known = &mut self.failures[*at];
                known.outcome = outcome;
                known.groups.extend(entry.groups);
                if known.text.is_empty() {
                    known.text = entry.text;
                }
            }
            (_, None) if self.failures.len() < MOST_FAILURES => {
                self.positions.insert(key, self.failures.len());
                self.failures.push(entry);
            }
            (_, None) => {}
        }
    }

    pub(super) fn send(mut self, runner: &Runner, sink: &mut dyn Sink) {
        if self.failures.is_empty() {
            let mut seen = foldhash::HashSet::default();
            self.mentions.retain(|each| seen.insert((each.path.clone(), each.groups.get("variant").cloned())));
            self.failures = std::mem::take(&mut self.mentions);
        }
        for Entry { path: [suite, class, name], groups, mut text, mut outcome } in self.failures {
            let is_about_it = |mention: &&Entry| {
                mention.path[2].starts_with(&name) && mention.groups.get("variant") == groups.get("variant")
            };
            let closest = || self.mentions.iter().filter(is_about_it).min_by_key(|mention| mention.path[2].len());
            if let Some(mention) = text.is_empty().then(closest).flatten() {
                text.clone_from(&mention.text);
            }
            if group(&groups, "rerun").parse().unwrap_or(0usize).saturating_add(1) < self.runs {
                outcome = Outcome::Retried;
            }
            let message = format!("{}\n{}", group(&groups, "message"), message_in(runner, &text));
            let (file, line) = (group(&groups, "file"), group(&groups, "line").parse().ok());
            let location = line.map(|line| Location { file: text::name(file.into()), line: Some(line) });
            // A suite with no tool, so that nothing is left of the one before.
            sink.suite(&Suite::default());
            sink.suite(&Suite { tool: &runner.tool, host: group(&groups, "variant"), file, ..Suite::default() });
            let detail =
                CaseDetail { message: text::message(&message), trace: text, location, ..CaseDetail::default() };
            let case = Case {
                suite: suite.into(),
                classname: class.into(),
                name,
                outcome,
                duration_s: group(&groups, "seconds").parse().ok().filter(|seconds: &f64| seconds.is_finite()),
                detail: detail.boxed(),
            };
            if outcome == Outcome::Failed { sink.lone_failure(case) } else { sink.case(case) }
        }
    }
}

fn path_of(runner: &Runner, line: &Line, groups: &Groups) -> [String; 3] {
    // Python 3.11 repeats the test's name after its class.
    let (class, name) = (group(groups, "class"), group(groups, "name"));
    let class = class.strip_suffix(name).and_then(|rest| rest.strip_suffix('.')).unwrap_or(class);
    let fill = |part: Part, template: &str| {
        let piece = |(at, piece)| match (at % 2, piece) {
            (0, _) => piece,
            (_, "class") => class,
            _ => group(groups, piece),
        };
        let mut filled: String = template.split(['{', '}']).enumerate().map(piece).collect();
        let is_final = part == Part::Suite && line.suite.is_some();
        for rewrite in runner.rewrite.iter().filter(|rewrite| rewrite.part == part && !is_final) {
            let rewritten = rewrite.from.regex().replace_all(filled.as_bytes(), rewrite.to.as_bytes());
            filled = String::from_utf8_lossy(&rewritten).into_owned();
        }
        text::name(filled.trim().into())
    };
    [
        fill(Part::Suite, line.suite.as_ref().unwrap_or(&runner.suite)),
        fill(Part::Class, runner.class.as_deref().unwrap_or("{class}")),
        fill(Part::Test, line.test.as_deref().or(runner.test.as_deref()).unwrap_or("{name}")),
    ]
}

/// The first lines of a failure's text, up to its stack or the source that it quotes.
fn message_in(runner: &Runner, text: &str) -> String {
    let start = runner.message_starts.as_ref().and_then(|start| text.lines().position(|line| start.is_match(line)));
    let is_trace = |line: &&str| {
        let code = line.trim_start_matches(['>', ' ']).split_once('|');
        let is_place = |place: &str| place.rsplit_once(':').is_some_and(|(_, line)| line.parse::<u32>().is_ok());
        line.contains(":in ") && line.split(":in ").next().is_some_and(is_place)
            || line.starts_with('/') && is_place(line)
            || code.is_some_and(|(number, _)| number.trim_end().parse::<u32>().is_ok())
            || ["at ", "❯ ", "# ", "note: run with", "stack backtrace", "Stack Trace:"]
                .iter()
                .any(|s| line.starts_with(s))
    };
    let lines = text.lines().skip(start.unwrap_or(0)).map(str::trim).take_while(|line| !is_trace(line));
    let is_said = |line: &&str| !line.trim_matches('-').is_empty();
    Vec::from_iter(lines.filter(is_said).take(MESSAGE_LINES)).join("\n")
}

//! pytest's console output, which has a section for each failure and mostly a summary of them. Each gets the names and
//! the message that pytest's JUnit would have given it.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::LazyLock,
};

use model::Outcome;
use regex::Regex;

use super::{
    Sink, limits,
    text::{self, Clip},
};
use crate::{Case, CaseDetail, Suite};

/// Failures past this many keep only the line that the summary has for them.
const HELD_SECTIONS: usize = 1000;
const HELD_LINES: usize = 20_000;
const SECTION_BYTES: usize = limits::MESSAGE_BYTES / 4;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Part {
    #[default]
    Other,
    Failures,
    Summary,
}

/// What is printed about one failure.
struct Section {
    trace: Clip,
    /// Once its captured output has begun.
    output: Option<Clip>,
}

#[derive(Default)]
pub(super) struct Session {
    part: Part,
    /// By title, in order, since tests of several files can share one.
    sections: BTreeMap<String, VecDeque<Section>>,
    section_count: usize,
    current: Option<String>,
    /// The lines of the summary, and the failures among the progress lines of `-v`.
    summary: Vec<String>,
    progress: Vec<String>,
    cases: Vec<Case>,
    /// How many sessions are open inside a test's captured output, as when a plugin of pytest's is tested.
    depth: usize,
    has_stopped_early: bool,
}

/// How a session ended.
pub(super) struct End {
    pub(super) has_stopped_early: bool,
    /// It counts more failures than its summary names.
    pub(super) hides_failures: bool,
}

impl Session {
    pub(super) fn line(&mut self, line: &str, sink: &mut dyn Sink) -> Option<End> {
        let (heading, totals) = (title(line, '='), failures_in_totals(line));
        let is_start = heading == Some("test session starts");
        if self.depth > 0 || is_start && self.part == Part::Failures {
            self.depth = self.depth + usize::from(is_start) - usize::from(totals.is_some());
            self.print(line);
            return None;
        }
        match (totals, heading, self.part) {
            (Some(failures), ..) => return Some(std::mem::take(self).finish(failures, sink)),
            (_, Some("FAILURES" | "ERRORS"), _) => (self.part, self.current) = (Part::Failures, None),
            (_, Some("short test summary info" | "rerun test summary info"), _) => self.part = Part::Summary,
            (_, Some(_), _) if is_start => *self = Self::default(),
            (_, Some("warnings summary" | "PASSES" | "XFAILURES" | "RERUNS"), _) => self.part = Part::Other,
            _ if title(line, '!').is_some() && self.part == Part::Summary => self.has_stopped_early = true,
            (_, _, Part::Summary) if self.summary.len() < HELD_LINES && line.starts_with(['F', 'E', 'R']) => {
                self.summary.push(line[..line.floor_char_boundary(limits::NAME_BYTES)].into());
            }
            (_, _, Part::Summary) => {}
            (_, _, Part::Failures) => self.failures(line),
            (_, _, Part::Other) => {
                let failed = failure_in_progress(line).filter(|_| self.progress.len() < HELD_LINES);
                self.progress.extend(failed);
            }
        }
        None
    }

    pub(super) fn is_in_failures(&self) -> bool {
        self.part == Part::Failures
    }

    /// Ends a session that never got to its totals, if it has shown any failure.
    pub(super) fn cut_off(&mut self, sink: &mut dyn Sink) -> Option<End> {
        let session = std::mem::take(self);
        let failures = session.section_count.max(session.progress.len());
        (failures > 0).then(|| End { has_stopped_early: true, ..session.finish(failures, sink) })
    }

    fn section(&mut self) -> Option<&mut Section> {
        self.sections.get_mut(self.current.as_ref()?)?.back_mut()
    }

    fn print(&mut self, line: &str) {
        if let Some(Section { trace, output }) = self.section() {
            output.as_mut().unwrap_or(trace).push_line(line);
        }
    }

    fn failures(&mut self, line: &str) {
        // `_ _ _` parts the frames of one trace.
        if let Some(title) = title(line, '_').filter(|title| !title.starts_with("_ ")) {
            self.section_count += 1;
            self.current = (self.section_count <= HELD_SECTIONS).then(|| title.into());
            if let Some(title) = &self.current {
                let section = Section { trace: Clip::new(SECTION_BYTES), output: None };
                self.sections.entry(title.clone()).or_default().push_back(section);
            }
        } else if title(line, '-').is_some_and(|title| title.starts_with("Captured ")) {
            if let Some(section) = self.section() {
                section.output.get_or_insert(Clip::new(SECTION_BYTES));
            }
        } else if line.starts_with('-') && line.contains(" generated xml file: ") {
            self.current = None;
        } else {
            self.print(line);
        }
    }

    /// `FAILED tests/test_cart.py::test_adds - assert 2 == 3`.
    fn add(&mut self, line: &str) {
        let Some((word @ ("FAILED" | "FAIL" | "ERROR" | "RERUN"), rest)) = line.split_once(' ') else { return };
        // A parameter can hold the same dash.
        let is_whole = |(at, _): &(usize, &str)| !rest[..*at].contains('[') || rest[..*at].ends_with(']');
        let dash = rest.match_indices(" - ").find(is_whole);
        let (node, said) = dash.map_or((rest, ""), |(at, dash)| (&rest[..at], &rest[at + dash.len()..]));
        if !(node.contains("::")
            || node.ends_with(".py")
            || self.sections.contains_key(&format!("ERROR collecting {node}")))
        {
            return;
        }
        let (own, named) = node.split_at(node.find('[').unwrap_or(node.len()));
        let short =
            own.split_once("::").map_or(own.into(), |(_, test)| test.replace("::()", "").replace("::", ".")) + named;
        let titles = match word {
            "FAILED" | "FAIL" => vec![(format!("[doctest] {short}"), ""), (short, "")],
            "RERUN" => Vec::new(),
            _ => vec![
                (format!("ERROR at setup of {short}"), "setup"),
                (format!("ERROR at teardown of {short}"), "teardown"),
                (format!("ERROR collecting {node}"), "collection"),
            ],
        };
        let found = titles.iter().find_map(|(title, phase)| Some((self.sections.get_mut(title)?.pop_front()?, *phase)));
        let (trace, output, phase) = found.map_or_else(Default::default, |(Section { trace, output }, phase)| {
            (trace.finish(), output.map(Clip::finish).unwrap_or_default(), phase)
        });
        let error = error_in(&trace).unwrap_or_else(|| said.into());
        let message = match phase {
            "" => error,
            "collection" => "collection failure".into(),
            _ => format!("failed on {phase} with \"{error}\""),
        };
        let (classname, name) = address(node);
        self.cases.push(Case {
            suite: "pytest".into(),
            classname: text::name(classname.into()).into(),
            name: text::name(name.into()),
            outcome: if word == "RERUN" { Outcome::Retried } else { Outcome::Failed },
            duration_s: None,
            detail: CaseDetail { message: text::message(&message), trace, output, ..CaseDetail::default() }.boxed(),
        });
    }

    /// The summary is the surest. Without one, the progress lines name the tests, or else their sections do.
    fn finish(mut self, failures: usize, sink: &mut dyn Sink) -> End {
        std::mem::take(&mut self.summary).iter().for_each(|line| self.add(line));
        let failed = |session: &Self| session.cases.iter().filter(|case| case.outcome == Outcome::Failed).count();
        if failed(&self) == 0 && failures > 0 {
            std::mem::take(&mut self.progress).iter().for_each(|line| self.add(line));
        }
        let left = self.sections.iter().flat_map(|(title, all)| all.iter().map(move |one| summary_of(title, one)));
        let left: Vec<_> = left.flatten().take(failures.saturating_sub(failed(&self))).collect();
        left.iter().for_each(|line| self.add(line));
        let (failed, reruns): (Vec<_>, Vec<_>) =
            self.cases.into_iter().partition(|case| case.outcome == Outcome::Failed);
        let end = End { has_stopped_early: self.has_stopped_early, hides_failures: failed.len() < failures };
        let key = |case: &Case| (case.classname.clone(), case.name.clone());
        let mut named: foldhash::HashSet<_> = failed.iter().map(key).collect();
        sink.suite(&Suite { tool: "pytest", ..Suite::default() });
        reruns.into_iter().filter(|rerun| named.insert(key(rerun))).for_each(|case| sink.case(case));
        failed.into_iter().for_each(|case| sink.lone_failure(case));
        end
    }
}

/// As the summary would have it, from `tests/test_cart.py::test_adds FAILED [ 50%]` or xdist's `[gw0] FAILED tests/…`.
fn failure_in_progress(line: &str) -> Option<String> {
    static PROGRESS: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"^(?:\[gw\d+\] (?:\[ *\d+%\] )?(FAILED|ERROR) (\S+\.py::.+)|(\S+\.py::.+?)(?: <- \S+)? (FAILED|ERROR)(?: +\[.*\])?)$";
        Regex::new(pattern).expect("it is valid")
    });
    let found = (line.len() < limits::NAME_BYTES && line.contains("::")).then(|| PROGRESS.captures(line))??;
    Some(format!("{} {}", found.get(1).or(found.get(4))?.as_str(), found.get(2).or(found.get(3))?.as_str()))
}

/// As the summary would have it. The first place in a trace is in the test's own file.
fn summary_of(title: &str, section: &Section) -> Option<String> {
    if let Some(file) = title.strip_prefix("ERROR collecting ") {
        return Some(format!("ERROR {file}"));
    }
    let of_fixture = ["ERROR at setup of ", "ERROR at teardown of "].iter().find_map(|start| title.strip_prefix(start));
    let (word, test) = of_fixture.map_or(("FAILED", title.trim_start_matches("[doctest] ")), |test| ("ERROR", test));
    let (own, parameters) = test.split_at(test.find('[').unwrap_or(test.len()));
    let is_file = |file: &&str| file.ends_with(".py") && !file.contains(' ');
    let file = section.trace.as_str().lines().filter_map(|line| Some(line.split_once(':')?.0)).find(is_file);
    (!own.contains(' ')).then(|| format!("{word} {}::{}{parameters}", file.unwrap_or_default(), own.replace('.', "::")))
}

/// The class and the name that pytest's JUnit makes of `tests/test_cart.py::TestTax::test_rounds[EUR]`.
pub(crate) fn address(node: &str) -> (String, String) {
    let (path, parameters) = node.split_at(node.find('[').unwrap_or(node.len()));
    let mut names: Vec<&str> = path.split("::").filter(|name| *name != "()").collect();
    names.resize(names.len().max(1), "");
    let module = names[0].trim_end_matches(".py").replace(['/', '\\'], ".");
    names[0] = &module;
    let name = format!("{}{parameters}", names.pop().unwrap_or_default());
    (names.join("."), name)
}

/// The words of `==== WORDS ====`.
fn title(line: &str, rule: char) -> Option<&str> {
    line.strip_prefix(rule)?.strip_suffix(rule)?.trim_matches(rule).strip_prefix(' ')?.strip_suffix(' ')
}

/// How many failures and errors there are in `1 failed, 6 passed in 0.10s`, if any test ran.
fn failures_in_totals(line: &str) -> Option<usize> {
    let line = title(line, '=').unwrap_or(line);
    if !line.starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let (counts, time) = line.rsplit_once(" in ")?;
    let seconds = time.split(' ').next()?;
    seconds.strip_suffix('s').unwrap_or(seconds).parse::<f64>().ok().filter(|_| seconds.contains('.'))?;
    let (mut failures, mut passes) = (0usize, 0);
    for count in counts.split(", ") {
        let (number, word) = count.split_once(' ')?;
        match (word, number.parse::<usize>().ok()?) {
            ("failed" | "error" | "errors", number) => failures = failures.saturating_add(number),
            ("passed", number) => passes = number,
            _ => {}
        }
    }
    (failures > 0 || passes > 0).then_some(failures)
}

/// The last lines that are marked `E`, without that margin.
fn error_in(trace: &str) -> Option<String> {
    let is_marked = |line: &&str| *line == "E" || line.starts_with("E ");
    let mut lines: Vec<&str> = trace.lines().rev().skip_while(|line| !is_marked(line)).take_while(is_marked).collect();
    lines.reverse();
    let margin = lines.first()?.len() - lines.first()?[1..].trim_start().len();
    Some(lines.iter().map(|line| line.get(margin..).unwrap_or_default()).collect::<Vec<_>>().join("\n"))
}

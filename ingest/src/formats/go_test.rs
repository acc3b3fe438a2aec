//! The tests of Go packages, from `go test -json` or from `go test -v`.

use std::{collections::BTreeMap, mem::take, sync::Arc};

use model::Outcome;
use serde::Deserialize;

use super::{
    Format, Reading, Sink,
    input::Input,
    limits,
    text::{self, Clip},
};
use crate::{
    Case, CaseDetail, Suite,
    time::{parse_time, seconds_between},
};

const GO: Suite<'_> = Suite { tool: "go test", is_numbered: false, outer: "", name: "", host: "", file: "" };

/// A package whose tests are running.
struct Package {
    running: BTreeMap<String, Test>,
    /// What belongs to no test.
    output: Clip,
    has_failed_test: bool,
}

struct Test {
    output: Clip,
    is_paused: bool,
}

impl Default for Package {
    fn default() -> Self {
        Self { running: BTreeMap::new(), output: Clip::new(limits::MESSAGE_BYTES), has_failed_test: false }
    }
}

impl Package {
    fn test(&mut self, name: &str) -> &mut Test {
        self.running.entry(name.into()).or_insert(Test { output: Clip::new(limits::MESSAGE_BYTES), is_paused: false })
    }

    fn end_test(&mut self, name: &str, outcome: Outcome, duration_s: Option<f64>) -> Case {
        self.has_failed_test |= outcome == Outcome::Failed;
        let printed = self.running.remove(name).map(|test| test.output.finish()).unwrap_or_default();
        let detail = match outcome {
            Outcome::Passed => CaseDetail { output: printed, ..CaseDetail::default() },
            _ => CaseDetail { trace: printed, ..CaseDetail::default() },
        };
        let (suite, classname) = (Arc::default(), Arc::default());
        Case { suite, classname, name: text::name(name.into()), outcome, duration_s, detail: detail.boxed() }
    }

    /// A panic or a timeout ends a package without a result for the tests that were running. Gives those, or else
    /// the output of a package that failed with no test to blame.
    fn fail(mut self) -> (Vec<Case>, Option<String>) {
        let output = std::mem::replace(&mut self.output, Clip::new(0)).finish();
        let names: Vec<_> =
            self.running.iter().filter(|(_, test)| !test.is_paused).map(|(name, _)| name.clone()).collect();
        let end = |name: &String| {
            self.test(name).output.push(&output);
            self.end_test(name, Outcome::Failed, None)
        };
        let cases = names.iter().map(end).collect();
        (cases, (!self.has_failed_test).then_some(output))
    }
}

fn in_package(case: Case, package: &Arc<str>) -> Case {
    Case { suite: Arc::clone(package), classname: Arc::clone(package), ..case }
}

fn outcome_named(word: &str) -> Option<Outcome> {
    match word {
        "pass" | "PASS" | "bench" => Some(Outcome::Passed),
        "fail" | "FAIL" => Some(Outcome::Failed),
        "skip" | "SKIP" => Some(Outcome::Skipped),
        _ => None,
    }
}

/// Whether `go test` itself printed the line around a test.
fn is_frame(line: &str) -> bool {
    ["=== ", "--- PASS", "--- FAIL", "--- SKIP"].iter().any(|start| line.trim_start().starts_with(start))
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Event {
    action: String,
    time: Option<String>,
    #[serde(default)]
    package: String,
    test: Option<String>,
    #[serde(default)]
    output: String,
    elapsed: Option<f64>,
}

pub(super) fn read_json(input: &mut Input<'_>, sink: &mut dyn Sink) -> Reading {
    let mut reading = Reading::new(Format::GoTestJson);
    let mut packages: BTreeMap<String, Package> = BTreeMap::new();
    // The compiler's errors are plain lines before Go 1.24, and events of their own since.
    let mut build_output = Clip::new(limits::MESSAGE_BYTES);
    let (mut ends_in_damage, mut started, mut last_time) = (false, None, None);
    sink.suite(&GO);
    while let Some(line) = input.next_line() {
        let mut event = match serde_json::from_str::<Event>(line) {
            Ok(event) => event,
            Err(_) if line.starts_with('{') => {
                ends_in_damage = true;
                reading.recover(|| input.line() - 1, "a line is not a whole event");
                continue;
            }
            Err(_) => {
                build_output.push_line(line);
                if line.ends_with(" [build failed]") || line.ends_with(" [setup failed]") {
                    sink.suite_failure(
                        &std::mem::replace(&mut build_output, Clip::new(limits::MESSAGE_BYTES)).finish(),
                    );
                }
                continue;
            }
        };
        ends_in_damage = false;
        last_time = event.time.take().or(last_time);
        started = started.or_else(|| parse_time(last_time.as_deref()?));
        if event.action.starts_with("build-") {
            build_output.push(&event.output);
            continue;
        }
        let suite = || Arc::from(text::name(event.package.as_str().into()));
        let package = packages.entry(event.package.clone()).or_default();
        match (event.test.as_deref(), event.action.as_str(), outcome_named(&event.action)) {
            (Some(test), _, Some(outcome)) => {
                sink.case(in_package(package.end_test(test, outcome, event.elapsed.filter(|s| *s >= 0.0)), &suite()));
            }
            (Some(test), "run" | "cont" | "pause", _) => package.test(test).is_paused = event.action == "pause",
            (_, "output", _) if is_frame(&event.output) => {}
            (test, "output", _) => {
                let running = test.and_then(|test| package.running.get_mut(test));
                running.map_or(&mut package.output, |test| &mut test.output).push(&event.output);
            }
            (None, _, Some(outcome)) => {
                let Some(package) = packages.remove(&event.package).filter(|_| outcome == Outcome::Failed) else {
                    continue;
                };
                let (cases, output) = package.fail();
                cases.into_iter().for_each(|case| sink.case(in_package(case, &suite())));
                if let Some(output) = output {
                    let built = std::mem::replace(&mut build_output, Clip::new(limits::MESSAGE_BYTES)).finish();
                    sink.suite_failure(format!("{built}\n{output}").trim());
                }
            }
            _ => {}
        }
    }
    let ended = last_time.as_deref().and_then(parse_time);
    reading.saw_span(started, started.zip(ended).and_then(|(start, end)| seconds_between(start, end)));
    if ends_in_damage || !packages.is_empty() {
        reading.cut(input.line(), "cut off before the last package ends");
    }
    reading
}

/// Reads the text form. A package is named only after its tests, so they wait for it.
#[derive(Default)]
pub(super) struct Text {
    package: Package,
    /// Each with whether it was announced, which is what verbose output does.
    ended: Vec<(Case, bool)>,
    /// The test that printed last.
    current: Option<String>,
    /// The last result is followed by its output, as it is without `-v`.
    output_follows: bool,
    /// Tests that only ran a Ginkgo suite, whose specs stand for them.
    wrappers: Vec<String>,
    has_failed_spec: bool,
    /// The compiler's errors come before the output of every package, so they are kept for the one that fails.
    compiler_errors: String,
    pub(super) has_results: bool,
    pub(super) omits_passes: bool,
    pub(super) has_named_failures: bool,
}

impl Text {
    pub(super) fn line(&mut self, line: &str, sink: &mut dyn Sink) {
        if let Some((verb, name)) = line.strip_prefix("=== ").and_then(|rest| rest.split_once(' '))
            && matches!(verb, "RUN" | "CONT" | "NAME" | "PAUSE")
        {
            let name = name.trim();
            if verb == "RUN" && self.package.running.is_empty() && self.ended.is_empty() {
                self.package.output = Clip::new(limits::MESSAGE_BYTES);
            }
            if verb == "RUN" || self.package.running.contains_key(name) {
                self.package.test(name).is_paused = verb == "PAUSE";
            }
            (self.current, self.output_follows) = (Some(name.into()), false);
        } else if let Some((outcome, name, seconds)) = result_in(line) {
            let was_announced = self.package.running.contains_key(name);
            self.ended.push((self.package.end_test(name, outcome, seconds), was_announced));
            (self.current, self.output_follows) = (None, outcome == Outcome::Failed);
        } else if let Some((name, has_failed)) = package_result_in(line) {
            if line.ends_with(" failed]") {
                self.package.output = Clip::new(limits::MESSAGE_BYTES);
                self.package.output.push(&self.compiler_errors);
            }
            // Without `-v`, this line is all that a package which passed prints.
            if !has_failed && self.ended.is_empty() && self.wrappers.is_empty() && !line.ends_with("to run]") {
                (self.has_results, self.omits_passes) = (true, true);
            }
            self.package.output.push_line(line);
            self.end_package(name, has_failed, sink);
        } else if let Some(test) = self.current.as_ref().and_then(|name| self.package.running.get_mut(name)) {
            test.output.push_line(line);
        } else if let (Some((case, _)), true) = (self.ended.last_mut(), self.output_follows && line != "FAIL") {
            let trace = &mut case.detail.get_or_insert_default().trace;
            if trace.len() < limits::MESSAGE_BYTES {
                trace.extend([if trace.is_empty() { "" } else { "\n" }, &line[..line.floor_char_boundary(4096)]]);
            }
        } else {
            let is_diagnostic = line.split([' ', '\t']).next().is_some_and(|place| place.contains(".go:"));
            if is_diagnostic && self.compiler_errors.len() + line.len() < limits::MESSAGE_BYTES / 2 {
                self.compiler_errors.extend([line, "\n"]);
            }
            self.output_follows = false;
            self.package.output.push_line(line);
        }
    }

    /// The running test has started a Ginkgo suite.
    pub(super) fn hand_over(&mut self) {
        self.wrappers.extend(self.current.clone());
    }

    pub(super) fn take_back(&mut self, has_failed_spec: bool) {
        self.has_failed_spec |= has_failed_spec;
    }

    fn end_package(&mut self, name: &str, has_failed: bool, sink: &mut dyn Sink) {
        let (package, mut ended, wrappers) = (take(&mut self.package), take(&mut self.ended), take(&mut self.wrappers));
        let has_failed_spec = take(&mut self.has_failed_spec);
        (self.current, self.output_follows) = (None, false);
        self.has_results |= !ended.is_empty();
        self.has_named_failures |= has_failed && !ended.is_empty();
        if has_failed {
            let (unfinished, output) = package.fail();
            ended.extend(unfinished.into_iter().map(|case| (case, true)));
            output.filter(|_| !has_failed_spec).inspect(|output| sink.suite_failure(output));
            self.has_results = true;
        }
        let name = Arc::from(text::name(name.into()));
        sink.suite(&GO);
        for (case, was_announced) in ended {
            let is_wrapper = wrappers.contains(&case.name) || has_failed_spec && !was_announced;
            match (is_wrapper, case.outcome) {
                (true, Outcome::Failed) if !has_failed_spec => {
                    sink.suite_failure(&case.detail.unwrap_or_default().trace)
                }
                (true, _) => {}
                (false, Outcome::Failed) if !was_announced => {
                    self.omits_passes = true;
                    sink.lone_failure(in_package(case, &name));
                }
                (false, _) => sink.case(in_package(case, &name)),
            }
        }
    }

    /// Drops the tests that no line has named a package for.
    pub(super) fn abandon(&mut self) {
        (self.package, self.ended) = Default::default();
    }

    /// False where a test was still running. A test binary that is run by itself never names its package.
    pub(super) fn finish(&mut self, sink: &mut dyn Sink) -> bool {
        let is_whole = self.package.running.is_empty();
        self.end_package("", false, sink);
        self.has_results |= !is_whole;
        is_whole
    }
}

/// `--- FAIL: NAME (0.12s)`.
fn result_in(line: &str) -> Option<(Outcome, &str, Option<f64>)> {
    // It can follow output that did not end its line.
    let (word, rest) = Some(line).filter(|line| line.ends_with("s)"))?.rsplit_once("--- ")?.1.split_once(": ")?;
    let (name, time) = rest.rsplit_once(" (")?;
    let seconds = time.strip_suffix("s)").or_else(|| time.strip_suffix(" seconds)"))?.parse().ok();
    Some((outcome_named(word)?, name, seconds.filter(|seconds: &f64| seconds.is_finite() && *seconds >= 0.0)))
}

/// `ok  \tPACKAGE\t0.1s` or `FAIL\tPACKAGE [build failed]`, and whether it failed.
pub(super) fn package_result_in(line: &str) -> Option<(&str, bool)> {
    let (word, rest) = line.split_once('\t')?;
    let name = rest.split(['\t', ' ']).next().filter(|name| !name.is_empty())?;
    matches!(word, "ok  " | "FAIL").then_some((name, word == "FAIL"))
}

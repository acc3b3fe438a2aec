//! Boils a case's text down to its steps and its failure, as it arrives.

use model::{Failure, Location, Outcome, Phase, Step, Time};

use super::timeline::{MOST_STEPS, Mark, Timeline, location};
use crate::{
    CaseDetail, TimedStep,
    normalize::{
        Normalizer,
        diagnosis::{Classifier, as_configured, limits},
        names,
        pattern::Pattern,
        text::{bounded, head, seconds},
    },
    time::seconds_between,
};

const STEP_BYTES: usize = 300;
const TRACE_BYTES: usize = 64 * 1024;

#[derive(Debug)]
pub(super) struct Digest {
    pub(super) outcome: Outcome,
    pub(super) steps: Vec<Step>,
    pub(super) failure: Option<Failure>,
    /// The namespaces and clusters that are its own.
    pub(super) names: Vec<String>,
    pub(super) started: Option<Time>,
    /// From its start to its failure.
    pub(super) window: Option<(Time, Time)>,
}

impl Normalizer {
    pub(super) fn digest(&self, outcome: Outcome, detail: &CaseDetail) -> Digest {
        let mut timeline = Timeline::read(&detail.output);
        let outcome =
            if outcome == Outcome::Passed && timeline.failed_attempts > 0 { Outcome::Retried } else { outcome };
        let mut names = names::announced(&detail.output);
        if !detail.steps.is_empty() {
            names.extend(detail.steps.iter().take(MOST_STEPS).flat_map(|step| names::announced(&step.text)));
            adopt(&mut timeline, &detail.steps);
        }
        let mut steps: Vec<Step> = timeline.steps.iter().map(|step| self.step(step, &names)).collect();
        for mark in &timeline.marks {
            if let Some(step) = mark.step.and_then(|index| steps.get_mut(index)) {
                fail(step, limits(&mark.message).first().copied());
            }
        }

        // Of a test that failed in the end, its last attempt counts; within one attempt, its first failure.
        let attempt = if outcome == Outcome::Failed { timeline.failed_attempts } else { 0 };
        let first = timeline.marks.iter().position(|mark| mark.attempt == attempt);
        let mark = first.map_or_else(|| Mark::in_trace(&detail.trace), |first| timeline.marks.swap_remove(first));
        let message = message(detail, &mark);
        let failure = (outcome == Outcome::Failed || (outcome == Outcome::Retried && !message.is_empty())).then(|| {
            let mut failure = Failure {
                message: self.redact(&message),
                phase: detail.phase.or(mark.phase).unwrap_or_else(|| phase_in(&message)),
                location: detail
                    .location
                    .clone()
                    .or(mark.location)
                    .or_else(|| location_in(&detail.trace))
                    .or_else(|| location_in(&message)),
                ..Failure::default()
            };
            if let Some(location) = &mut failure.location {
                location.file = self.redactor.clean(&location.file, STEP_BYTES);
            }
            let limit = limits(&failure.message).first().copied();
            let unmarked = first.is_none() && !timeline.has_nodes;
            let index = if unmarked { likely_step(&steps, limit, failure.phase) } else { mark.step };
            failure.step = index.and_then(|index| Some(steps.get(index)?.text.clone()));
            self.diagnose(&mut failure);
            let limit = limit.or_else(|| ginkgo_limit(&detail.trace)).or_else(|| ginkgo_limit(&detail.output));
            if failure.symptom.category.is_timeout() {
                failure.symptom.timeout_s = failure.symptom.timeout_s.or(limit);
            }
            if let Some(step) = index.and_then(|index| steps.get_mut(index)) {
                step.limit_s = None;
                fail(step, failure.symptom.timeout_s);
            }
            failure
        });

        // A step without a time teaches nothing, unless it shows how far a failed test came.
        let mut kept = 0;
        steps.retain(|step| {
            let useful = !step.text.is_empty() && (step.duration_s.is_some() || failure.is_some());
            kept += usize::from(useful);
            step.failed || (useful && kept <= MOST_STEPS)
        });
        Digest { outcome, steps, failure, names, started: timeline.started, window: timeline.started.zip(mark.time) }
    }

    fn step(&self, step: &TimedStep, own_names: &[String]) -> Step {
        Step { text: self.step_text(&step.text, own_names), duration_s: step.duration_s, ..Step::default() }
    }

    pub(super) fn step_text(&self, text: &str, own_names: &[String]) -> String {
        let mut text = names::step_text(&self.redactor.clean(text, STEP_BYTES * 4), own_names);
        text.truncate(text.floor_char_boundary(STEP_BYTES));
        text
    }
}

/// A limit is the step's own only if the step lasted that long. A shorter step was cut off by the limit of its test.
pub(super) fn fail(step: &mut Step, limit: Option<f64>) {
    step.failed = true;
    step.limit_s = step.limit_s.or(limit.filter(|limit| step.duration_s.is_none_or(|took| took >= limit * 0.9)));
}

/// Puts the steps that the format gave in place of those in the output.
fn adopt(timeline: &mut Timeline, given: &[TimedStep]) {
    let mut steps: Vec<TimedStep> = given.iter().take(MOST_STEPS * 4).cloned().collect();
    for (step, next) in steps.iter_mut().zip(given.iter().skip(1)) {
        step.duration_s = step.duration_s.or_else(|| seconds_between(step.started?, next.started?));
    }
    let mut failed = steps.iter().enumerate().filter(|(_, step)| step.failed).map(|(index, _)| index);
    for mark in &mut timeline.marks {
        let printed = mark.step.map(|index| &timeline.steps[index].text);
        mark.step = failed.next().or_else(|| steps.iter().rposition(|step| Some(&step.text) == printed));
    }
    let attempt = timeline.failed_attempts;
    timeline.marks.extend(failed.map(|index| Mark { step: Some(index), attempt, ..Mark::default() }));
    timeline.started = timeline.started.or(steps.first().and_then(|step| step.started));
    timeline.steps = steps;
}

/// The step that failed, where the output does not mark the moment and cleanup goes on printing steps after it.
fn likely_step(steps: &[Step], limit: Option<f64>, phase: Phase) -> Option<usize> {
    static CLEANUP: Pattern = Pattern::built_in(r"(?i)^(?:dump|delet|destroy|clean|tear|collect|remov|redact)");
    let lasted =
        |step: &Step| step.duration_s.zip(limit).is_some_and(|(took, limit)| (limit..limit * 1.2).contains(&took));
    let cleaned_up = phase != Phase::Cleanup && steps.iter().any(|step| CLEANUP.is_match(&step.text));
    // The last step has no end. If all others were too short for the limit, it is the one.
    let short = |step: &Step| step.duration_s.zip(limit).is_some_and(|(took, limit)| took < limit);
    let (_, earlier) = steps.split_last()?;
    let is_last = !cleaned_up || (!earlier.is_empty() && earlier.iter().all(short));
    steps.iter().position(lasted).or(is_last.then_some(earlier.len()))
}

/// The failure as printed, from whichever part of the case has it.
fn message(detail: &CaseDetail, mark: &Mark) -> String {
    let short = bounded(detail.message.as_deref().unwrap_or_default().trim(), TRACE_BYTES);
    let trace = bounded(detail.trace.trim(), TRACE_BYTES);
    let is_ginkgo = ["[FAILED] ", "[TIMEDOUT] ", "[PANICKED] "].iter().any(|tag| trace.starts_with(tag));
    let long = match trace.split_once("] ").filter(|_| is_ginkgo) {
        // The value of a panic follows its place. For the others, that is a report on every goroutine.
        Some(("[PANICKED", rest)) => {
            return rest.lines().filter(|line| !line.starts_with("In [")).collect::<Vec<_>>().join("\n");
        }
        Some((_, rest)) => rest.split("\nIn [").next().unwrap_or(rest).to_owned(),
        None => without_frame_lines(&trace),
    };
    let of_mark = mark
        .message
        .trim_start_matches(|c| c != '\n' && mark.message.starts_with("Failure recorded during attempt"))
        .trim();
    let says_enough = !short.is_empty() && (is_ginkgo || (!Classifier::is_vague(&short) && !is_cut(&short, &long)));
    let is_timeline = mark.location.is_some() || detail.output.contains("STEP: ");
    if says_enough {
        short.into()
    } else if !long.is_empty() {
        let adds_nothing = long.contains(short.trim_end_matches('.')) || short.len() <= "Test failed".len();
        if adds_nothing { long } else { format!("{short}\n{long}") }
    } else if !of_mark.is_empty() {
        of_mark.into()
    } else if Classifier::is_vague(&short) && short.len() <= "Test failed".len() && !is_timeline {
        // Some writers leave all that a test printed, its failure included, in its output.
        let lines: Vec<_> = detail.output.lines().rev().take(20).map(|line| head(line, 2000)).collect();
        let tail = without_frame_lines(&lines.into_iter().rev().collect::<Vec<_>>().join("\n"));
        if tail.is_empty() { short.into() } else { tail }
    } else {
        short.into()
    }
}

/// Whether the short form is only the start of a message, such as its first line.
fn is_cut(short: &str, long: &str) -> bool {
    let goes_on = |rest: &str| {
        rest.lines().nth(1).is_some_and(|next| !next.trim().is_empty() && !next.trim_start().starts_with("at "))
    };
    short.ends_with("...") || long.contains("\nCaused by: ") || long.strip_prefix(short).is_some_and(goes_on)
}

/// Without the lines that `go test` prints around every test.
fn without_frame_lines(trace: &str) -> String {
    let framing = |line: &str| {
        let line = line.trim_start();
        ["=== RUN", "=== PAUSE", "=== CONT", "=== NAME", "--- FAIL", "--- PASS", "--- SKIP"]
            .iter()
            .any(|start| line.starts_with(start))
    };
    trace.lines().filter(|line| !framing(line)).collect::<Vec<_>>().join("\n").trim().into()
}

fn phase_in(message: &str) -> Phase {
    let start = head(message, 200);
    match start {
        _ if start.starts_with("failed on setup") || start.contains("in Spec Setup") => Phase::Setup,
        _ if start.starts_with("failed on teardown") || start.contains("in Spec Teardown") => Phase::Cleanup,
        _ => Phase::Body,
    }
}

/// Where a trace says that the test failed.
fn location_in(trace: &str) -> Option<Location> {
    static LAST_IS_INNERMOST: Pattern =
        Pattern::built_in(r"(?m)^\s*([\w/.@+-]+\.(?:go|py):\d+)(?::|$)|\bfail \[([\w/.@+-]+:\d+)\]");
    static PYTHON: Pattern = Pattern::built_in(r#"(?m)^  File "([^"\n]+", line \d+), in "#);
    // Vitest starts each frame with `❯`, which is given here by its bytes.
    static FIRST_IS_INNERMOST: Pattern = Pattern::built_in(
        r"(?m)^\s*(?:at|\xE2\x9D\xAF) [^\n]*?([\w/.@-]+\.(?:java|kt|scala|vue|[cm]?[jt]sx?):\d+)|panicked at ([\w/.-]+\.rs:\d+)",
    );
    let trace = bounded(trace, TRACE_BYTES);
    let of_library =
        |place: &&str| ["Assert", "Fail", "node_modules", "site-packages"].iter().any(|part| place.contains(part));
    let last = LAST_IS_INNERMOST.values(&trace).filter(|place| !of_library(place)).last();
    let place = last.or_else(|| FIRST_IS_INNERMOST.values(&trace).find(|place| !of_library(place)));
    let in_python =
        || PYTHON.values(&trace).filter(|place| !of_library(place) && !place.contains("/lib/python")).last();
    place.map_or_else(|| location(&in_python()?.replace("\", line ", ":")), location)
}

/// Ginkgo does not print the limit of a node or a spec, but it prints how long that one had run.
fn ginkgo_limit(text: &str) -> Option<f64> {
    static RUNTIME: Pattern = Pattern::built_in(
        r"node timeout occurred(?s:.*?)\(Node Runtime: ([\dhms.]+)\)|spec timeout occurred(?s:.*?)\(Spec Runtime: ([\dhms.]+)\)",
    );
    text.contains(" timeout occurred").then(|| seconds(RUNTIME.value(text)?)).flatten().map(as_configured)
}

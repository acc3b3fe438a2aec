//! Ginkgo's JSON report. Its cases get the names and the timeline that Ginkgo's JUnit would have given them.

use std::sync::Arc;

use model::{Location, Outcome, Time};
use serde::{
    Deserialize,
    de::{IgnoredAny, MapAccess},
};

use super::{
    Format, ReadError, Reading, Sink,
    input::Input,
    json::{self, Each, Fields},
    limits,
    text::{self, Clip},
};
use crate::{
    Case, CaseDetail,
    time::{parse_time, seconds_between},
};

const NANOSECONDS: f64 = 1e9;

struct Report<'s> {
    sink: &'s mut dyn Sink,
    reading: Reading,
    has_specs: bool,
    suite: Suite,
}

#[derive(Default)]
struct Suite {
    description: Arc<str>,
    started: Option<Time>,
    duration_s: Option<f64>,
    /// Why it failed apart from its specs, as when it did not compile.
    reasons: Vec<String>,
    has_specs: bool,
    has_failed_spec: bool,
}

pub(super) fn read(input: &mut Input<'_>, sink: &mut dyn Sink) -> Result<Reading, ReadError> {
    let mut report =
        Report { sink, reading: Reading::new(Format::GinkgoJson), has_specs: false, suite: Suite::default() };
    let error = json::walk(input, &mut report);
    json::conclude(report.reading, error, report.has_specs)
}

impl Fields for Report<'_> {
    fn field<'de, M: MapAccess<'de>>(&mut self, key: &str, map: &mut M) -> Result<(), M::Error> {
        match key {
            "SuiteDescription" if self.suite.has_specs => {
                map.next_value::<IgnoredAny>()?;
                self.reading.recover(|| 1, "a suite is named only after its specs, so they are read without its name");
            }
            "SuiteDescription" => self.suite.description = text::name(map.next_value::<String>()?.into()).into(),
            "StartTime" => self.suite.started = parse_time(&map.next_value::<String>()?),
            "RunTime" => {
                self.suite.duration_s = map.next_value::<serde_json::Value>()?.as_f64().map(|ns| ns / NANOSECONDS)
            }
            "SpecialSuiteFailureReasons" => self.suite.reasons = map.next_value::<Option<_>>()?.unwrap_or_default(),
            "SuiteConfig" => {
                let config = map.next_value::<serde_json::Value>()?;
                if let Some(timeout) = config["Timeout"].as_f64() {
                    self.sink.property("SuiteTimeout", &format!("{}s", timeout / NANOSECONDS));
                }
                config["RandomSeed"].as_i64().inspect(|seed| self.sink.property("RandomSeed", &seed.to_string()));
            }
            "SpecReports" => {
                (self.has_specs, self.suite.has_specs) = (true, true);
                self.sink.suite(&crate::Suite { tool: "ginkgo", ..Default::default() });
                // Here and not at the suite's end, which a file that is cut off does not reach.
                self.reading.saw_span(self.suite.started, self.suite.duration_s);
                map.next_value_seed(Each::new(|spec: Result<Spec, String>| {
                    let Ok(spec) = spec.map_err(|why| self.reading.cut(1, why)) else { return };
                    let case = spec.into_case(&self.suite.description);
                    self.suite.has_failed_spec |= case.outcome == Outcome::Failed;
                    self.sink.case(case);
                }))?;
            }
            _ => drop(map.next_value::<IgnoredAny>()?),
        }
        Ok(())
    }

    fn end_of_object(&mut self) {
        let Suite { reasons, has_failed_spec, .. } = std::mem::take(&mut self.suite);
        if let Some(message) = text::message(&reasons.join("\n")).filter(|_| !has_failed_spec) {
            self.sink.suite_failure(&message);
        }
    }
}

/// Go writes an empty list as `null`.
type List<T> = Option<Vec<T>>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Spec {
    container_hierarchy_texts: List<String>,
    container_hierarchy_labels: List<List<String>>,
    leaf_node_type: String,
    leaf_node_text: String,
    leaf_node_labels: List<String>,
    state: String,
    run_time: Option<f64>,
    num_attempts: u32,
    max_must_pass_repeatedly: u32,
    failure: Option<Failure>,
    additional_failures: List<AdditionalFailure>,
    captured_ginkgo_writer_output: String,
    captured_std_out_err: String,
    spec_events: List<Event>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Failure {
    message: String,
    forwarded_panic: String,
    location: Place,
    failure_node_type: String,
    timeline_location: Moment,
    progress_report: Progress,
}

/// What was running when a limit ran out. Any other failure has Go's zero times here.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Progress {
    spec_start_time: String,
    current_node_start_time: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct AdditionalFailure {
    failure: Failure,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Place {
    file_name: String,
    line_number: u32,
    full_stack_trace: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Moment {
    /// In the captured output.
    offset: usize,
    order: u32,
    time: Option<Time>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Event {
    spec_event_type: String,
    message: String,
    node_type: String,
    duration: f64,
    attempt: u32,
    timeline_location: Moment,
}

impl Moment {
    fn stamp(&self) -> String {
        self.time.map(|time| time.format(" @ %m/%d/%y %H:%M:%S%.3f").to_string()).unwrap_or_default()
    }
}

impl Failure {
    fn text(&self) -> String {
        [self.message.trim(), self.forwarded_panic.trim()].join("\n").trim().into()
    }

    fn printed(&self, tag: &str) -> String {
        let Self { location: Place { file_name, line_number, .. }, failure_node_type: node, .. } = self;
        format!("[{tag}] {}\nIn [{node}] at: {file_name}:{line_number}{}", self.text(), self.timeline_location.stamp())
    }

    /// With the stack that tells one panic from another, and the times that a limit is read from.
    fn trace(&self, tag: &str) -> String {
        if !self.forwarded_panic.is_empty() {
            return format!("{}\n\nFull Stack Trace\n{}", self.printed(tag), self.location.full_stack_trace);
        }
        let Progress { spec_start_time, current_node_start_time } = &self.progress_report;
        let runtime = |(of, start): (&str, &String)| {
            let seconds = seconds_between(parse_time(start)?, self.timeline_location.time?)?;
            Some(format!("\n({of} Runtime: {seconds}s)"))
        };
        let runtimes = [("Spec", spec_start_time), ("Node", current_node_start_time)].into_iter().filter_map(runtime);
        [self.printed(tag)].into_iter().chain(runtimes).collect()
    }
}

impl Event {
    fn printed(&self) -> Option<String> {
        let (Self { message, node_type, attempt, .. }, stamp) = (self, self.timeline_location.stamp());
        let took = self.duration / NANOSECONDS;
        Some(match self.spec_event_type.as_str() {
            "By" => format!("STEP: {message}{stamp}"),
            "By (End)" => format!("END STEP: {message}{stamp} ({took:.3}s)"),
            "Node" => format!("> Enter [{node_type}] {message}{stamp}"),
            "Node (End)" => format!("< Exit [{node_type}] {message}{stamp} ({took:.3}s)"),
            "Retry" => format!("Attempt #{attempt} Failed.  Retrying{stamp}"),
            _ => return None,
        })
    }
}

impl Spec {
    fn into_case(self, suite: &Arc<str>) -> Case {
        let outcome = match self.state.as_str() {
            "passed" if self.num_attempts > 1 && self.max_must_pass_repeatedly <= 1 => Outcome::Retried,
            "passed" => Outcome::Passed,
            "failed" | "panicked" | "timedout" | "aborted" | "interrupted" => Outcome::Failed,
            _ => Outcome::Skipped,
        };
        let first_attempt = self.additional_failures.iter().flatten().next().map(|additional| &additional.failure);
        let failure = if outcome == Outcome::Retried { first_attempt } else { self.failure.as_ref() };
        let location = failure.map(|failure| &failure.location).filter(|place| !place.file_name.is_empty());
        let message = failure.map(Failure::text).unwrap_or_default();
        let message = message.strip_prefix("Failure recorded during attempt 1:").unwrap_or(&message);
        let printed = failure.filter(|_| outcome == Outcome::Failed).map(|failure| failure.trace(&self.tag()));
        let detail = CaseDetail {
            message: text::message(message),
            trace: printed.as_deref().and_then(text::message).unwrap_or_default(),
            output: self.timeline(outcome),
            interrupted: self.state == "interrupted",
            other_attempts: if self.max_must_pass_repeatedly > 1 {
                0
            } else {
                self.num_attempts.saturating_sub(1) as usize
            },
            location: location.map(|place| Location { file: place.file_name.clone(), line: Some(place.line_number) }),
            ..CaseDetail::default()
        };
        let labels =
            self.container_hierarchy_labels.iter().flatten().chain([&self.leaf_node_labels]).flatten().flatten();
        let texts = self.container_hierarchy_texts.iter().flatten().chain([&self.leaf_node_text]);
        Case {
            suite: Arc::clone(suite),
            classname: Arc::clone(suite),
            name: spec_name(&self.leaf_node_type, texts.map(String::as_str), labels.map(String::as_str)),
            outcome,
            duration_s: self.run_time.filter(|time| *time >= 0.0).map(|time| time / NANOSECONDS),
            detail: detail.boxed(),
        }
    }

    fn tag(&self) -> String {
        if self.state == "aborted" { "FAILED".into() } else { self.state.to_uppercase() }
    }

    /// The spec's events, each at its place in what the spec wrote.
    fn timeline(&self, outcome: Outcome) -> String {
        let events =
            self.spec_events.iter().flatten().filter_map(|event| Some((&event.timeline_location, event.printed()?)));
        let own = self.failure.iter().filter(|_| outcome == Outcome::Failed).map(|failure| (failure, self.tag()));
        let others = self.additional_failures.iter().flatten().map(|other| (&other.failure, "FAILED".into()));
        let failures = own.chain(others).map(|(failure, tag)| (&failure.timeline_location, failure.printed(&tag)));
        let mut entries: Vec<_> = events.chain(failures).collect();
        entries.sort_by_key(|(moment, _)| (moment.offset, moment.order));

        let (written, mut timeline) = (&self.captured_ginkgo_writer_output, Clip::new(limits::OUTPUT_BYTES));
        let mut position = 0;
        for (moment, entry) in entries {
            let offset = written.floor_char_boundary(moment.offset);
            written[position..offset].lines().chain([entry.as_str()]).for_each(|line| timeline.push_line(line));
            position = offset;
        }
        timeline.push_line(&written[position..]);
        timeline.push(&self.captured_std_out_err);
        timeline.finish()
    }
}

/// `[It] FULL TEXT [label, label]`.
pub(super) fn spec_name<'a>(
    node: &str,
    texts: impl Iterator<Item = &'a str>,
    labels: impl Iterator<Item = &'a str>,
) -> String {
    let mut name = format!("[{node}]");
    texts.filter(|text| !text.is_empty()).for_each(|text| name.extend([" ", text]));
    let mut distinct = Vec::new();
    for label in labels {
        if !distinct.contains(&label) {
            distinct.push(label);
        }
    }
    if !distinct.is_empty() {
        name.extend([" [", &distinct.join(", "), "]"]);
    }
    text::name(name.into())
}

//! The Common Test Report Format.

use std::sync::Arc;

use model::{Location, Outcome, Time, text::elide};
use serde::{
    Deserialize,
    de::{IgnoredAny, MapAccess},
};
use serde_json::Value;

use super::{
    Format, ReadError, Reading, Sink, Status,
    input::Input,
    json::{self, Each, Fields, Walk},
    limits,
    text::{self, Clip, outcome_named},
};
use crate::{Case, CaseDetail, Suite};

struct Report<'s> {
    sink: &'s mut dyn Sink,
    reading: Reading,
    is_ctrf: bool,
    tool: String,
    /// The suite and the file of the last case.
    last: Option<(Arc<str>, String)>,
}

pub(super) fn read(input: &mut Input<'_>, sink: &mut dyn Sink) -> Result<Reading, ReadError> {
    let mut report =
        Report { sink, reading: Reading::new(Format::Ctrf), is_ctrf: false, tool: String::new(), last: None };
    let error = json::walk(input, &mut report);
    json::conclude(report.reading, error, report.is_ctrf)
}

impl Fields for Report<'_> {
    fn field<'de, M: MapAccess<'de>>(&mut self, key: &str, map: &mut M) -> Result<(), M::Error> {
        match key {
            "results" => map.next_value_seed(Walk(self))?,
            "tests" => {
                let take = |test: Result<Test, String>| {
                    let Ok(test) = test.map_err(|why| self.reading.cut(1, why)) else { return };
                    self.is_ctrf = true;
                    let stated = test.outcome();
                    if stated.is_none() {
                        self.reading.cut(1, format!("the status {:?} is not one of CTRF's", elide(&test.status, 40)));
                    }
                    let file = text::name(test.rest["filePath"].as_str().unwrap_or_default().into());
                    let case = test.into_case(stated.unwrap_or(Outcome::Skipped));
                    if self.last.as_ref().is_none_or(|last| (&last.0, &last.1) != (&case.suite, &file)) {
                        self.sink.suite(&Suite {
                            tool: &self.tool,
                            name: &case.suite,
                            file: &file,
                            ..Suite::default()
                        });
                        self.last = Some((case.suite.clone(), file));
                    }
                    self.sink.case(case);
                };
                map.next_value_seed(Each::new(take))?;
                // An empty list is CTRF's too, but one of which no element can be read is another tool's.
                self.is_ctrf |= self.reading.status == Status::Ok;
            }
            "reportFormat" => self.is_ctrf = map.next_value::<IgnoredAny>().map(|_| true)?,
            // Where keys are sorted, the tool follows the tests, and the reporter's name is all that comes before them.
            "tool" | "generatedBy" => {
                let tool: Value = map.next_value()?;
                self.tool = text::name(tool["name"].as_str().or(tool.as_str()).unwrap_or_default().into());
                self.is_ctrf |= key == "tool";
            }
            "summary" => {
                let summary: Value = map.next_value()?;
                let [start, stop] =
                    ["start", "stop"].map(|key| summary[key].as_i64().filter(|&ms| ms > 100_000_000_000));
                let seconds =
                    start.zip(stop).filter(|(start, stop)| start <= stop).map(|(a, b)| (b - a) as f64 / 1000.0);
                self.reading.saw_span(start.and_then(Time::from_timestamp_millis), seconds);
            }
            "environment" => {
                let environment: Value = map.next_value()?;
                let entries = [&environment, &environment["extra"]].into_iter().filter_map(Value::as_object).flatten();
                for (key, value) in entries {
                    value.as_str().inspect(|value| self.sink.property(key, value));
                }
            }
            _ => drop(map.next_value::<IgnoredAny>()?),
        }
        Ok(())
    }
}

/// Reporters disagree on the types of the optional fields, and one odd field should not cost a report.
#[derive(Deserialize)]
struct Test {
    name: String,
    status: String,
    #[serde(flatten)]
    rest: Value,
}

impl Test {
    fn outcome(&self) -> Option<Outcome> {
        match self.status.trim().to_ascii_lowercase().as_str() {
            "passed" => Some(Outcome::Passed),
            "other" => Some(Outcome::Skipped),
            word => outcome_named(word),
        }
    }

    fn into_case(self, stated: Outcome) -> Case {
        let Self { name, rest, .. } = self;
        let mut attempts = rest["retryAttempts"].as_array().into_iter().flatten();
        let failed_attempt = attempts.find(|attempt| attempt["status"] == "failed");
        let was_retried = rest["flaky"] == true || rest["retries"].as_u64() > Some(0) || failed_attempt.is_some();
        let outcome = if stated == Outcome::Passed && was_retried { Outcome::Retried } else { stated };
        let milliseconds = rest["duration"].as_f64().or_else(|| rest["duration"].as_str()?.parse().ok());
        let telling = failed_attempt.filter(|_| outcome == Outcome::Retried).unwrap_or(&rest);
        let file = rest["filePath"].as_str().map(|file| text::name(file.into()));
        let line = rest["line"].as_u64().and_then(|line| line.try_into().ok());
        let detail = CaseDetail {
            message: telling["message"].as_str().and_then(text::message),
            trace: telling["trace"].as_str().and_then(text::message).unwrap_or_default(),
            output: Clip::of(
                &[joined(&rest["stdout"], "\n"), joined(&rest["stderr"], "\n")].join("\n"),
                limits::OUTPUT_BYTES,
            ),
            other_attempts: rest["retries"].as_u64().unwrap_or(0) as usize,
            location: file.clone().filter(|_| outcome != Outcome::Passed).map(|file| Location { file, line }),
            ..CaseDetail::default()
        };
        let suite = Some(text::name(joined(&rest["suite"], " > ").into())).filter(|suite| !suite.is_empty());
        Case {
            suite: suite.or(file).unwrap_or_default().into(),
            // Playwright runs each test once for each browser.
            classname: text::name(rest["browser"].as_str().unwrap_or_default().into()).into(),
            name: text::name(name.into()),
            outcome,
            duration_s: milliseconds.filter(|ms| ms.is_finite() && *ms >= 0.0).map(|ms| ms / 1000.0),
            detail: detail.boxed(),
        }
    }
}

/// A string, or a list of strings.
fn joined(value: &Value, separator: &str) -> String {
    let parts = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    parts.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(separator)
}

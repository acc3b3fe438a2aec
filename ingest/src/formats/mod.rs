//! Readers of test reports, chosen by content.
//!
//! Every reader streams: it hands each case to a [`Sink`] as soon as the case is complete, and keeps bounded text.

mod ctrf;
mod ginkgo_json;
mod ginkgo_log;
mod go_test;
mod input;
mod json;
mod json_strings;
mod junit;
pub(crate) mod limits;
mod log;
mod pytest_log;
mod runners;
mod text;
mod trx;
mod xml;

use std::io::{self, Read};

use model::{Id, Reports, Span, Time};
use serde::Serialize;

use self::input::Input;
pub(crate) use self::{
    input::{each_line, unpacked},
    json::read_whole_json,
    pytest_log::address as pytest_address,
};
use crate::{Case, Suite};

/// Receives what a report holds.
pub trait Sink {
    fn case(&mut self, case: Case);

    /// The cases that follow are of this suite.
    fn suite(&mut self, _suite: &Suite<'_>) {}

    /// The last case had this spelling: another that has it too differs at most in its duration.
    fn remember(&mut self, _spelling: Id) {}

    /// Offers a case by its spelling alone, which saves parsing it. If the answer is no, it follows whole.
    fn repeat(&mut self, _spelling: Id, _duration_s: Option<f64>) -> bool {
        false
    }

    /// A failed case from output that does not name the cases that passed.
    fn lone_failure(&mut self, case: Case) {
        self.case(case);
    }

    /// A property of a whole suite.
    fn property(&mut self, _key: &str, _value: &str) {}

    /// A failure that belongs to no case, such as a package that did not compile.
    fn suite_failure(&mut self, _message: &str) {}
}

impl Sink for Vec<Case> {
    fn case(&mut self, case: Case) {
        self.push(case);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    #[strum(to_string = "JUnit XML")]
    Junit,
    #[strum(to_string = "TRX")]
    Trx,
    #[strum(to_string = "Ginkgo JSON")]
    GinkgoJson,
    #[strum(to_string = "go test -json")]
    GoTestJson,
    #[strum(to_string = "CTRF")]
    Ctrf,
    #[strum(to_string = "a test runner's output")]
    Log,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    #[default]
    Ok,
    /// Ill-formed, but read to its end.
    Recovered,
    /// Only the complete cases before a cut were read.
    Truncated,
}

/// Something wrong with a report that was read all the same.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Flaw {
    pub line: u64,
    pub what: String,
}

/// How the reading of a report went.
#[derive(Clone, Debug, PartialEq)]
pub struct Reading {
    pub format: Format,
    pub status: Status,
    /// The first few, and always the cut.
    pub flaws: Vec<Flaw>,
    /// What it means that a test is not named, if the report is not cut off.
    pub reports: Reports,
    /// Of its newest suites: see [`Span::of_newest`].
    pub started: Option<Time>,
    pub duration_s: Option<f64>,
    spans: Vec<Span>,
}

impl Reading {
    const MAX_FLAWS: usize = 3;
    const MAX_SPANS: usize = 10_000;

    fn new(format: Format) -> Self {
        let (flaws, started, duration_s, spans) = Default::default();
        Self { format, status: Status::Ok, flaws, reports: Reports::Whole, started, duration_s, spans }
    }

    /// Finding the line takes a scan, so it is asked for only when the flaw is kept.
    fn recover(&mut self, line: impl FnOnce() -> u64, what: &str) {
        self.status = self.status.max(Status::Recovered);
        if self.flaws.len() < Self::MAX_FLAWS && self.flaws.iter().all(|flaw| flaw.what != what) {
            self.flaws.push(Flaw { line: line(), what: what.into() });
        }
    }

    fn cut(&mut self, line: u64, what: impl Into<String>) {
        if self.status != Status::Truncated {
            self.status = Status::Truncated;
            self.flaws.push(Flaw { line, what: what.into() });
        }
    }

    fn saw_span(&mut self, started: Option<Time>, duration_s: Option<f64>) {
        if self.spans.len() == Self::MAX_SPANS {
            self.spans = vec![Span::of_newest(self.spans.drain(..))];
        }
        self.spans.push(Span { started, duration_s });
    }

    fn dated(mut self) -> Self {
        let Span { started, duration_s } = Span::of_newest(std::mem::take(&mut self.spans));
        Self { started, duration_s, ..self }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("not a test report: it is empty")]
    Empty,
    /// A sound document of another kind, such as a `pom.xml`.
    #[error("not a test report: it is {0}")]
    OtherDocument(String),
    #[error("not a test report: it is {0}")]
    NotAReport(&'static str),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Reads one report of any supported format, gzipped or not.
pub fn read(bytes: impl Read, sink: &mut dyn Sink) -> Result<Reading, ReadError> {
    let mut input = Input::open(bytes)?;
    let mut reading = detect(input.rest()).and_then(|format| match format {
        Format::Junit => junit::read(&mut input, sink),
        Format::Trx => trx::read(&mut input, sink),
        Format::GinkgoJson => ginkgo_json::read(&mut input, sink),
        Format::GoTestJson => Ok(go_test::read_json(&mut input, sink)),
        Format::Ctrf => ctrf::read(&mut input, sink),
        Format::Log => log::read(&mut input, sink, true),
    });
    // Programs print stray bytes, so in a log they are no flaw.
    let is_flawed =
        |own: &&mut Reading| input.has_replacements && own.status != Status::Truncated && own.format != Format::Log;
    if let Some(whole) = reading.as_mut().ok().filter(is_flawed) {
        whole
            .flaws
            .push(Flaw { line: 1, what: "it is not UTF-8, so some characters are lost: write it as UTF-8".into() });
    }
    conclude(input, reading)
}

/// Reads the output of test runners from a job's log, wherever in the log it is.
pub fn read_log(bytes: impl Read, sink: &mut dyn Sink) -> Result<Reading, ReadError> {
    let mut input = Input::open(bytes)?;
    let reading = log::read(&mut input, sink, false);
    conclude(input, reading)
}

/// A failure of the stream below explains a cut better than the reader, which only saw its input end.
fn conclude(mut input: Input<'_>, reading: Result<Reading, ReadError>) -> Result<Reading, ReadError> {
    match (reading.map(Reading::dated), input.take_error()) {
        (Ok(mut reading), Some(error)) => {
            reading.status = Status::Truncated;
            reading.flaws.push(Flaw { line: input.line(), what: error.to_string() });
            Ok(reading)
        }
        (Err(_), Some(error)) => Err(error.into()),
        (reading, None) => reading,
    }
}

fn detect(head: &str) -> Result<Format, ReadError> {
    let head = head.trim_start();
    let has = |marks: &[&str]| marks.iter().any(|mark| head.contains(mark));
    let after_bracket = head.strip_prefix('[').map(str::trim_start);
    let is_json = head.starts_with('{') || after_bracket.is_some_and(|rest| rest.starts_with(['{', ']']));
    let is_xml = has(&["<testsuite", "<testcase"]);
    if head.is_empty() {
        Err(ReadError::Empty)
    } else if head.starts_with("PK\u{3}\u{4}") {
        Err(ReadError::NotAReport("a zip archive, which `flakescope ingest junit` reads"))
    } else if head.starts_with('<') {
        Ok(if !is_xml && has(&["<TestRun ", "<TestRun>", "<TestRun\n", "<TestRun\r"]) {
            Format::Trx
        } else {
            Format::Junit
        })
    } else if is_json && has(&["\"SuitePath\"", "\"SpecReports\""]) {
        Ok(Format::GinkgoJson)
    } else if head.lines().any(|line| line.starts_with('{') && line.contains("\"Action\":")) {
        Ok(Format::GoTestJson)
    } else if is_json && (has(&["\"CTRF\""]) || has(&["\"results\""]) && has(&["\"tool\"", "\"tests\""])) {
        Ok(Format::Ctrf)
    } else if is_xml && !(is_json && has(&["\\\""])) {
        Ok(Format::Junit)
    } else if is_json {
        Err(ReadError::OtherDocument("JSON, but not from Ginkgo, `go test -json` or a CTRF reporter".into()))
    } else {
        Ok(Format::Log)
    }
}

//! Visual Studio's TRX, as `dotnet test` writes it.
//!
//! A result's class is defined only after all results, so they are held until the end, with a bound on their text.

use std::sync::Arc;

use foldhash::HashMap;
use model::Outcome;

use super::{
    Format, ReadError, Reading, Sink,
    input::Input,
    limits,
    text::{self, Clip},
    xml::{Scanner, Tag, Token, unescape},
};
use crate::{
    Case, CaseDetail, Suite,
    time::{parse_time, seconds_between},
};

/// Past this much text in all, each further result keeps only a short message.
const HELD_TEXT_BYTES: usize = 64 << 20;

#[derive(Default)]
struct Parser {
    /// With the id of each one's definition.
    results: Vec<(String, Case)>,
    /// A data-driven test holds the results of its rows. The flag says that it has some.
    open: Vec<(String, Case, bool)>,
    text: Option<Clip>,
    held_bytes: usize,
    defining: String,
    /// By definition: its class, and the framework that it was built for.
    classes: HashMap<String, (Arc<str>, Arc<str>)>,
    /// A message about the whole run is open, and says that it is an error.
    in_run_error: bool,
    run_errors: Vec<String>,
    has_root: bool,
    is_closed: bool,
}

pub(super) fn read(input: &mut Input<'_>, sink: &mut dyn Sink) -> Result<Reading, ReadError> {
    let (mut scanner, mut parser, mut reading) = (Scanner::new(input), Parser::default(), Reading::new(Format::Trx));
    while parser.open.len() <= limits::XML_DEPTH && parser.results.len() <= limits::RUN_CASES {
        match (scanner.next(parser.text.is_some()), &mut parser.text) {
            (Token::Start(tag), _) => {
                if tag.name == "Times" {
                    let [start, end] = ["start", "finish"].map(|key| parse_time(&tag.attribute(key)?));
                    reading.saw_span(start, start.zip(end).and_then(|(start, end)| seconds_between(start, end)));
                }
                parser.start(&tag);
                if tag.is_empty {
                    parser.end(tag.name);
                }
            }
            (Token::End(name), _) => parser.end(name),
            (Token::Text(piece), Some(text)) => text.push(&unescape(piece, &mut false)),
            (Token::Verbatim(piece), Some(text)) => text.push(piece),
            (Token::Stray, _) => reading.recover(|| scanner.line(), "a `<` is not escaped"),
            (Token::Cut(_) | Token::Eof, _) => break,
            _ => {}
        }
    }
    if !parser.has_root {
        return Err(ReadError::NotAReport("XML that is cut off before its first element"));
    }
    if !parser.is_closed {
        reading.cut(scanner.line(), "cut off before </TestRun>");
    }
    // xUnit repeats each failed test as an error of the run.
    if parser.results.iter().all(|(_, case)| case.outcome != Outcome::Failed) {
        parser.run_errors.iter().for_each(|message| sink.suite_failure(message));
    }
    let mut last_framework = None;
    for (id, mut case) in parser.results {
        let (class, framework) = parser.classes.get(&id).cloned().unwrap_or_default();
        if last_framework.as_ref() != Some(&framework) {
            sink.suite(&Suite { tool: "trx", host: &framework, ..Suite::default() });
            last_framework = Some(framework);
        }
        (case.suite, case.classname) = (Arc::clone(&class), class);
        sink.case(case);
    }
    Ok(reading)
}

impl Parser {
    fn start(&mut self, tag: &Tag<'_>) {
        let attribute = |name| tag.attribute(name).unwrap_or_default();
        match tag.name {
            "TestRun" => (self.has_root, self.is_closed) = (true, false),
            "UnitTestResult" | "TestResultAggregation" => {
                let outcome = attribute("outcome");
                let case = Case {
                    suite: Arc::default(),
                    classname: Arc::default(),
                    name: text::name(attribute("testName")),
                    outcome: match &*outcome {
                        "Passed" | "PassedButRunAborted" | "Completed" | "Warning" => Outcome::Passed,
                        "Failed" | "Error" | "Timeout" | "Aborted" => Outcome::Failed,
                        _ => Outcome::Skipped,
                    },
                    duration_s: time_span(&attribute("duration")),
                    detail: CaseDetail { interrupted: outcome == "Aborted", ..CaseDetail::default() }.boxed(),
                };
                self.open.last_mut().into_iter().for_each(|(_, _, has_rows)| *has_rows = true);
                self.open.push((attribute("testId").into(), case, false));
            }
            "Message" | "StackTrace" | "StdOut" | "StdErr" | "Text" => {
                self.text =
                    Some(Clip::new(if self.held_bytes < HELD_TEXT_BYTES { limits::MESSAGE_BYTES } else { 256 }));
            }
            "UnitTest" => self.defining = attribute("id").into(),
            "TestMethod" => {
                // The class may be followed by its assembly and version.
                let class = text::name(attribute("className").split(',').next().unwrap_or_default().into());
                let framework = framework_in(&attribute("codeBase")).into();
                self.classes.insert(std::mem::take(&mut self.defining), (class.into(), framework));
            }
            "RunInfo" => self.in_run_error = attribute("outcome") == "Error",
            _ => {}
        }
    }

    fn end(&mut self, name: &str) {
        match name {
            "TestRun" => self.is_closed = true,
            "UnitTestResult" | "TestResultAggregation" => {
                let row = self.open.pop().filter(|(_, _, has_rows)| !has_rows);
                self.results.extend(row.map(|(id, case, _)| (id, case)));
            }
            "Text" if self.in_run_error && self.run_errors.len() < 10 => {
                self.run_errors.extend(self.text.take().map(Clip::finish));
            }
            _ => {
                let (Some(text), Some((_, case, _))) = (self.text.take(), self.open.last_mut()) else { return };
                let (text, detail) = (text.finish(), case.detail.get_or_insert_default());
                self.held_bytes += text.len();
                match name {
                    "Message" => detail.message = Some(text).filter(|text| !text.is_empty()),
                    "StackTrace" => detail.trace = text,
                    _ => detail.output.extend([if detail.output.is_empty() { "" } else { "\n" }, &text]),
                }
            }
        }
    }
}

/// `net8.0` of `bin/Debug/net8.0/Shop.Tests.dll`.
fn framework_in(path: &str) -> &str {
    let is_framework = |folder: &&str| {
        let version = ["netcoreapp", "net"].iter().find_map(|start| folder.strip_prefix(start));
        folder.len() < 40 && version.is_some_and(|version| version.starts_with(|c: char| c.is_ascii_digit()))
    };
    path.rsplit(['/', '\\']).skip(1).find(is_framework).unwrap_or_default()
}

/// .NET's `[D.]HH:MM:SS.FFFFFFF`.
fn time_span(text: &str) -> Option<f64> {
    let (hours, rest) = text.split_once(':')?;
    let (minutes, seconds) = rest.split_once(':')?;
    let (days, hours) = hours.split_once('.').unwrap_or(("0", hours));
    let parts = [(days, 86_400.0), (hours, 3600.0), (minutes, 60.0), (seconds, 1.0)];
    let total: Option<f64> = parts.iter().map(|(part, unit)| Some(part.parse::<f64>().ok()? * unit)).sum();
    total.filter(|total| total.is_finite() && !text.contains('-'))
}

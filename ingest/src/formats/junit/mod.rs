//! JUnit XML, in all the dialects that real tools write. A suite's own counts are never read.

mod case;
mod outline;

use std::sync::Arc;

use model::Id;

use self::{
    case::{Field, OpenCase},
    outline::Outline,
};
use super::{
    Format, ReadError, Reading, Sink,
    input::Input,
    limits,
    text::{self, Clip, Seconds},
    xml::{Scanner, Tag, Token, unescape},
};
use crate::{Suite, time::parse_time};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Element {
    Suites,
    Suite,
    Case,
    Failure,
    /// A failed attempt that was not the last.
    Attempt,
    Skipped,
    StackTrace,
    Output,
    Property,
    Other,
}

impl Element {
    #[inline]
    fn named(name: &str) -> Self {
        match name {
            "testcase" => Self::Case,
            "skipped" => Self::Skipped,
            "failure" | "error" => Self::Failure,
            "system-out" | "system-err" => Self::Output,
            "testsuite" => Self::Suite,
            "testsuites" => Self::Suites,
            "flakyFailure" | "flakyError" | "rerunFailure" | "rerunError" | "rerun" => Self::Attempt,
            "stackTrace" => Self::StackTrace,
            "property" => Self::Property,
            _ => Self::Other,
        }
    }
}

/// An element that is open, and where its text goes.
struct Open {
    element: Element,
    field: Option<Field>,
    /// Markup within it is part of its text.
    holds_text: bool,
}

/// A `<testsuite>` or a `<testsuites>`. What it leaves unsaid is as in the one around it.
#[derive(Clone, Default)]
struct OpenSuite {
    outer: String,
    name: Arc<str>,
    host: String,
    file: String,
}

struct Parser<'s> {
    sink: &'s mut dyn Sink,
    reading: Reading,
    open: Vec<Open>,
    suites: Vec<OpenSuite>,
    /// The root's name, and whether it has an `id`.
    root: (String, bool),
    case: Option<OpenCase>,
    suite_failure: Option<Clip>,
    classnames: Classnames,
    seconds: Seconds,
    /// Starts less ends, of the elements that JUnit does not define.
    foreign_depth: isize,
    documents: usize,
    /// The first element, where that is not a report's root.
    foreign_root: Option<String>,
    flaw: Option<&'static str>,
    /// The spelling of the case that is being read and the length of its outline, while it may be one to remember.
    first_sight: Option<(Id, usize)>,
}

pub(super) fn read(input: &mut Input<'_>, sink: &mut dyn Sink) -> Result<Reading, ReadError> {
    let mut scanner = Scanner::new(input);
    let mut parser = Parser {
        sink,
        reading: Reading::new(Format::Junit),
        open: Vec::new(),
        suites: Vec::new(),
        root: Default::default(),
        case: None,
        suite_failure: None,
        classnames: Classnames::default(),
        seconds: Seconds::default(),
        foreign_depth: 0,
        documents: 0,
        foreign_root: None,
        flaw: None,
        first_sight: None,
    };
    let mut case_start = 0;
    let cut = loop {
        if parser.case.is_none() && parser.open.last().is_some_and(|open| open.element == Element::Suite) {
            scanner.skip_while(|text| parser.repeated_case(text));
            case_start = scanner.offset();
        }
        match scanner.next(parser.in_text()) {
            Token::Start(tag) => parser.start(&tag),
            Token::End(name) => parser.end(name),
            Token::Text(text) => parser.escaped_text(text),
            Token::Verbatim(text) => parser.text(text),
            Token::Stray => {
                parser.flaw = Some("a `<` is not escaped");
                parser.text("<");
            }
            Token::Declaration if !parser.open.is_empty() && !parser.in_text() => {
                parser.reading.cut(scanner.line(), "cut off: another document starts before this one ends");
                parser.abandon_document();
            }
            Token::Declaration => {}
            Token::Cut(place) => break Some(place),
            Token::Eof if parser.case.is_some() => break Some("inside a test case"),
            Token::Eof => break (!parser.open.is_empty()).then_some("before its closing tags"),
        }
        if let Some(flaw) = parser.flaw.take() {
            parser.first_sight = None;
            parser.reading.recover(|| scanner.line(), flaw);
        }
        if let Some((spelling, length)) = parser.first_sight.take_if(|_| parser.case.is_none())
            && scanner.offset() - case_start == length as u64
        {
            parser.sink.remember(spelling);
        }
        if parser.open.len() > limits::XML_DEPTH {
            break Some("at elements nested deeper than the limit of 256");
        }
        if parser.documents == 0 && parser.foreign_root.as_ref().is_some_and(|root| root.eq_ignore_ascii_case("html")) {
            return Err(ReadError::NotAReport("an HTML page"));
        }
    };
    if parser.documents == 0 {
        return Err(match (parser.foreign_root, cut) {
            (Some(root), _) => ReadError::OtherDocument(format!("XML whose root is <{root}>, not <testsuites>")),
            (None, Some(_)) => ReadError::NotAReport("XML that is cut off before its first element"),
            (None, None) => ReadError::NotAReport("text with no test results in it"),
        });
    }
    if let Some(place) = cut {
        parser.reading.cut(scanner.line(), format!("cut off {place}"));
    }
    Ok(parser.reading)
}

impl Parser<'_> {
    #[inline]
    fn in_text(&self) -> bool {
        self.open.last().is_some_and(|open| open.holds_text)
    }

    #[inline]
    fn start(&mut self, tag: &Tag<'_>) {
        let element = Element::named(tag.name);
        if tag.is_ill_formed {
            self.flaw = Some("an attribute holds a `<` or a quote that is not escaped");
        }
        let belongs = match self.open.last() {
            None => matches!(element, Element::Suites | Element::Suite | Element::Case),
            Some(parent) if parent.holds_text => {
                matches!(parent.element, Element::Attempt | Element::Failure)
                    && matches!(element, Element::StackTrace | Element::Output)
            }
            Some(_) => element != Element::Other,
        };
        if !belongs {
            return self.start_foreign(tag);
        }
        if self.open.is_empty() {
            self.documents += 1;
            if self.documents > 1 {
                self.flaw = Some("several documents in one file");
            }
        }
        if matches!(element, Element::Case | Element::Suite) && self.case.is_some() {
            self.flaw = Some("a <testcase> is not closed");
            self.close_through(Element::Case);
        }
        let field = self.enter(element, tag);
        let holds_text = !matches!(element, Element::Suites | Element::Suite | Element::Case);
        self.open.push(Open { element, field, holds_text });
        if tag.is_empty {
            self.close();
        }
    }

    /// The length of the case that `text` starts with, if the sink took it by its spelling.
    #[inline]
    fn repeated_case(&mut self, text: &str) -> Option<usize> {
        let outline = Outline::of(text)?;
        let spelling = outline.spelling(&self.suites.last()?.name);
        let duration_s = if outline.time.is_empty() { None } else { self.seconds.parse(outline.time) };
        if self.sink.repeat(spelling, duration_s) {
            return Some(outline.length);
        }
        self.first_sight = outline.is_cut_well().then_some((spelling, outline.length));
        None
    }

    fn start_foreign(&mut self, tag: &Tag<'_>) {
        if self.open.is_empty() {
            self.foreign_root.get_or_insert_with(|| text::name(tag.name.into()).chars().take(40).collect());
            return;
        }
        self.foreign_depth += isize::from(!tag.is_empty);
        self.first_sight = None;
        // Go prints `<nil>`, and not every tool escapes it.
        for part in ["<", tag.content, ">"] {
            self.text(part);
        }
    }

    #[inline]
    fn enter(&mut self, element: Element, tag: &Tag<'_>) -> Option<Field> {
        match (element, &mut self.case) {
            (Element::Case, _) => {
                let suite = self.suites.last().map(|suite| suite.name.clone()).unwrap_or_default();
                self.case = Some(OpenCase::new(tag, suite, &mut self.classnames, &mut self.seconds, &mut self.flaw));
            }
            (Element::Suites | Element::Suite, _) => self.enter_suite(element, tag),
            (Element::Property, case) => {
                let (key, value) = (text::name(tag.attribute("name")?), text::name(tag.attribute("value")?));
                match case {
                    Some(case) => case.property(key, value),
                    None => self.sink.property(&key, &value),
                }
            }
            (Element::Failure, Some(case)) => return Some(case.failure(tag)),
            (Element::Attempt, Some(case)) => return case.attempt(tag),
            (Element::Skipped, Some(case)) => return case.skipped(tag),
            (Element::StackTrace, Some(_)) => return self.open.last()?.field,
            (Element::Output, Some(case)) => return Some(case.output()),
            (Element::Failure, None) => {
                let clip = self.suite_failure.insert(Clip::new(limits::MESSAGE_BYTES));
                clip.push_line(&tag.attribute("message").unwrap_or_default());
            }
            _ => {}
        }
        None
    }

    fn enter_suite(&mut self, element: Element, tag: &Tag<'_>) {
        let attribute = |key| tag.attribute(key).filter(|value| !value.trim().is_empty()).map(text::name);
        let mut suite = self.suites.last().cloned().unwrap_or_default();
        let is_outermost = element == Element::Suite && suite.name.is_empty();
        match (element, attribute("name")) {
            (Element::Suite, Some(name)) if *name != *suite.name => {
                let around = [&suite.outer, &*suite.name].into_iter().filter(|name| !name.is_empty());
                suite.outer = text::name(around.collect::<Vec<_>>().join(" > ").into());
                suite.name = name.into();
            }
            (Element::Suites, name) => self.root = (name.unwrap_or_default(), tag.attribute("id").is_some()),
            _ => {}
        }
        suite.host = attribute("hostname").unwrap_or(suite.host);
        suite.file = attribute("file").unwrap_or(suite.file);
        self.suites.push(suite);
        self.announce_suite();
        // Also how this report writes numbers is learnt here.
        let seconds = self.seconds.parse(&tag.attribute("time").unwrap_or_default());
        let started = tag.attribute("timestamp").and_then(|time| parse_time(&time));
        // Durations without a start are added up, and an inner suite's is within its outer one's.
        if started.is_some() || is_outermost {
            self.reading.saw_span(started, seconds);
        }
    }

    fn announce_suite(&mut self) {
        if let Some(OpenSuite { outer, name, host, file }) = self.suites.last() {
            self.sink.suite(&Suite { tool: &self.root.0, is_numbered: self.root.1, outer, name, host, file });
        }
    }

    #[inline]
    fn end(&mut self, name: &str) {
        let element = Element::named(name);
        if self.open.last().is_some_and(|open| open.element == element) {
            self.close();
        } else if self.open.iter().any(|open| open.element == element) {
            self.flaw = Some("an element is not closed");
            self.close_through(element);
        } else if !self.open.is_empty() {
            self.foreign_depth -= 1;
            self.first_sight = None;
            for part in ["</", name, ">"] {
                self.text(part);
            }
        }
    }

    fn close_through(&mut self, element: Element) {
        while self.close().is_some_and(|closed| closed != element) {}
    }

    #[inline]
    fn close(&mut self) -> Option<Element> {
        let element = self.open.pop()?.element;
        match element {
            Element::Case => self.sink.case(self.case.take()?.finish()),
            Element::Suites | Element::Suite => {
                self.suites.pop();
                self.announce_suite();
            }
            Element::Failure if self.case.is_none() => self.sink.suite_failure(&self.suite_failure.take()?.finish()),
            _ => {}
        }
        if self.open.is_empty() && std::mem::take(&mut self.foreign_depth) != 0 {
            self.flaw = Some("tags do not pair up");
        }
        Some(element)
    }

    fn abandon_document(&mut self) {
        self.open.clear();
        self.suites.clear();
        self.case = None;
        self.first_sight = None;
        self.suite_failure = None;
    }

    fn escaped_text(&mut self, text: &str) {
        if self.in_text() {
            let mut stray = false;
            self.text(&unescape(text, &mut stray));
            if stray {
                self.flaw = Some("an `&` is not escaped");
            }
        } else if self.open.is_empty() && !matches!(text.trim(), "" | "]>" | "\u{feff}") {
            self.flaw = Some("text outside the report");
        }
    }

    fn text(&mut self, text: &str) {
        match (&mut self.case, self.open.last().and_then(|open| open.field), &mut self.suite_failure) {
            (Some(case), Some(field), _) => case.text(field, text),
            (None, _, Some(failure)) => failure.push(text),
            _ => {}
        }
    }
}

/// The class names seen so far, by their escaped text, so that each is decoded and allocated once.
#[derive(Default)]
struct Classnames(foldhash::HashMap<Box<str>, Arc<str>>);

impl Classnames {
    const CAPACITY: usize = 4096;

    #[inline]
    fn get(&mut self, escaped: &str) -> Arc<str> {
        if let Some(known) = self.0.get(escaped) {
            return Arc::clone(known);
        }
        let classname: Arc<str> = text::name(unescape(escaped, &mut false)).into();
        if self.0.len() == Self::CAPACITY {
            self.0.clear();
        }
        if escaped.len() <= limits::NAME_BYTES {
            self.0.insert(escaped.into(), Arc::clone(&classname));
        }
        classname
    }
}

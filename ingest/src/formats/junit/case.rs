//! One `<testcase>`, while it is being read.

use std::sync::Arc;

use model::{Location, Outcome};

use super::Classnames;
use crate::{
    Case, CaseDetail,
    formats::{
        limits,
        text::{self, Clip, Seconds, outcome_named},
        xml::{Tag, unescape},
    },
};

/// Where the text of a child element goes.
#[derive(Clone, Copy, Debug)]
pub(super) enum Field {
    Trace,
    Output,
}

pub(super) struct OpenCase {
    case: Case,
    children: Option<Box<Children>>,
}

/// The child that explains a case's outcome. A later one of a higher rank replaces it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    None,
    Attempt,
    Skipped,
    Failure,
}

struct Children {
    verdict: Verdict,
    trace: Clip,
    output: Clip,
    detail: CaseDetail,
}

impl OpenCase {
    #[inline]
    pub(super) fn new(
        tag: &Tag<'_>,
        suite: Arc<str>,
        classnames: &mut Classnames,
        seconds: &mut Seconds,
        flaw: &mut Option<&'static str>,
    ) -> Self {
        let [mut name, mut classname, mut class, mut time, mut status, mut result, mut file, mut line, mut owner] =
            [""; 9];
        let sound = tag.each_attribute(|key, value| match key {
            "name" => name = value,
            "classname" => classname = value,
            "time" => time = value,
            "status" => status = value,
            "result" => result = value,
            "class" | "className" => class = value,
            "file" => file = value,
            "line" => line = value,
            "owner" => owner = value,
            _ => {}
        });
        let mut stray = false;
        let case = Case {
            suite,
            classname: classnames.get(if classname.is_empty() { class } else { classname }),
            name: text::name(unescape(name, &mut stray)),
            outcome: outcome_named(status).or_else(|| outcome_named(result)).unwrap_or(Outcome::Passed),
            duration_s: if time.is_empty() { None } else { seconds.parse(time) },
            detail: None,
        };
        if stray || !sound {
            *flaw = Some("an attribute of a <testcase> is ill-formed");
        }
        let mut open = Self { case, children: None };
        if status == "interrupted" {
            open.children().detail.interrupted = true;
        }
        if !owner.is_empty() {
            open.property("owner".into(), text::name(unescape(owner, &mut false)));
        }
        if !file.is_empty() && !tag.is_empty {
            let file = text::name(unescape(file, &mut false));
            open.children().detail.location = Some(Location { file, line: line.parse().ok() });
        }
        open
    }

    fn children(&mut self) -> &mut Children {
        self.children.get_or_insert_with(|| {
            Box::new(Children {
                verdict: Verdict::None,
                trace: Clip::new(limits::MESSAGE_BYTES),
                output: Clip::new(limits::OUTPUT_BYTES),
                detail: CaseDetail::default(),
            })
        })
    }

    /// True if this child is now the one that explains the case.
    fn explain(&mut self, verdict: Verdict, tag: &Tag<'_>) -> bool {
        let children = self.children();
        let outranks = verdict > children.verdict;
        if outranks {
            children.verdict = verdict;
            children.detail.message = tag.attribute("message").and_then(|message| text::message(&message));
            children.detail.error_type = tag.attribute("type").filter(|_| verdict != Verdict::Skipped).map(text::name);
            children.trace = Clip::new(limits::MESSAGE_BYTES);
        }
        outranks
    }

    pub(super) fn failure(&mut self, tag: &Tag<'_>) -> Field {
        if self.explain(Verdict::Failure, tag) {
            if let Some(file) = tag.attribute("file") {
                let line = tag.attribute("line").and_then(|line| line.parse().ok());
                self.children().detail.location = Some(Location { file: text::name(file), line });
            }
        } else {
            let trace = &mut self.children().trace;
            trace.separate();
            trace.push_line(&tag.attribute("message").unwrap_or_default());
        }
        Field::Trace
    }

    pub(super) fn attempt(&mut self, tag: &Tag<'_>) -> Option<Field> {
        self.children().detail.other_attempts += 1;
        self.explain(Verdict::Attempt, tag).then_some(Field::Trace)
    }

    pub(super) fn skipped(&mut self, tag: &Tag<'_>) -> Option<Field> {
        self.children().detail.skip_type = tag.attribute("type").map(text::name);
        self.explain(Verdict::Skipped, tag).then_some(Field::Trace)
    }

    pub(super) fn output(&mut self) -> Field {
        self.children().output.separate();
        Field::Output
    }

    pub(super) fn property(&mut self, key: String, value: String) {
        let properties = &mut self.children().detail.properties;
        if properties.len() < limits::CASE_PROPERTIES {
            properties.push((key, value));
        }
    }

    pub(super) fn text(&mut self, field: Field, text: &str) {
        match field {
            Field::Trace => self.children().trace.push(text),
            Field::Output => self.children().output.push(text),
        }
    }

    #[inline]
    pub(super) fn finish(self) -> Case {
        let Self { mut case, children } = self;
        let Some(children) = children else { return case };
        let Children { verdict, trace, output, mut detail } = *children;
        (detail.trace, detail.output) = (trace.finish(), output.finish());
        case.outcome = match (verdict, case.outcome) {
            (Verdict::Failure, _) => Outcome::Failed,
            (Verdict::Skipped, _) => Outcome::Skipped,
            (Verdict::Attempt, Outcome::Passed) => Outcome::Retried,
            // Ginkgo marks a retried spec only in its timeline.
            (Verdict::None, Outcome::Passed) if detail.output.contains("Attempt #1 Failed.") => Outcome::Retried,
            (_, outcome) => outcome,
        };
        if case.outcome == Outcome::Passed {
            detail.location = None;
        }
        case.detail = detail.boxed();
        case
    }
}

use std::sync::Arc;

use model::{Location, Outcome, Phase, Time};

/// One test case as its report wrote it, before any normalisation.
#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    pub suite: Arc<str>,
    pub classname: Arc<str>,
    pub name: String,
    pub outcome: Outcome,
    pub duration_s: Option<f64>,
    /// Absent for the plain pass that most cases are.
    pub detail: Option<Box<CaseDetail>>,
}

/// What a report says of a suite, as far as that shows who wrote it and which tests its cases are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Suite<'a> {
    /// The runner, or the name of the report's root, which most runners put their own in.
    pub tool: &'a str,
    /// The report's root has an `id`.
    pub is_numbered: bool,
    /// The suites around it, as in `Shop > Cart`.
    pub outer: &'a str,
    pub name: &'a str,
    /// Where it ran: a machine, a browser or a target framework.
    pub host: &'a str,
    pub file: &'a str,
}

/// The text of a case. Readers bound it, and take out colour codes and other control bytes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CaseDetail {
    /// The short form of the failure or the skip. For a retried pass, of its first failed attempt.
    pub message: Option<String>,
    /// The class of the error.
    pub error_type: Option<String>,
    /// The kind of skip, which a failed case can have too.
    pub skip_type: Option<String>,
    /// How many attempts the case records besides its last, all of which failed.
    pub other_attempts: usize,
    /// The long form: the failure element's text, or a stack trace.
    pub trace: String,
    /// What the case printed, Ginkgo's timeline included.
    pub output: String,
    /// Stopped from outside, so its failure says nothing about the test.
    pub interrupted: bool,
    pub location: Option<Location>,
    /// Where the format says in which phase it failed.
    pub phase: Option<Phase>,
    /// Where the format has steps of its own, or a log's timestamps give them. Otherwise they come from `output`.
    pub steps: Vec<TimedStep>,
    pub properties: Vec<(String, String)>,
}

impl CaseDetail {
    /// Nothing, where it says nothing.
    pub(crate) fn boxed(self) -> Option<Box<Self>> {
        (self != Self::default()).then(|| Box::new(self))
    }
}

/// A step as it was printed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TimedStep {
    pub text: String,
    pub started: Option<Time>,
    pub duration_s: Option<f64>,
    pub failed: bool,
}

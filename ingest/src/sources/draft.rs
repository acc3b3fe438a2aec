//! A run while its parts are read. It keeps account of what could not be read, so that no gap looks green.

use std::{io::Read, sync::Arc};

use model::{Id, Outcome, Phase, Problem, Reports, Run, RunOutcome, RunRecord, Time};

use super::{
    problem_of,
    tree::{self, Excerpt, Tree},
};
use crate::{
    Case,
    formats::{self, ReadError, Reading, Sink, Status, limits},
    normalize::{Artifact, Normalizer, RunBuilder},
};

const MAX_PROBLEMS: usize = 50;

/// How sure it is that a file is a report, which decides whether finding something else is a problem.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Expect {
    /// Anything else is a report that was lost.
    Report,
    /// A sound document of another kind is fine, but a damaged one may have been a report.
    Document,
    Anything,
}

pub(super) struct Draft {
    pub(super) builder: RunBuilder,
    cases: usize,
    reports: usize,
    has_gap: bool,
    has_failure: bool,
    was_interrupted: bool,
    /// The earliest time that a report gave.
    pub(super) earliest: Option<Time>,
}

impl Sink for Draft {
    #[inline]
    fn case(&mut self, case: Case) {
        self.cases += 1;
        if self.cases > limits::RUN_CASES {
            return;
        }
        let interrupted = case.detail.as_ref().is_some_and(|detail| detail.interrupted);
        self.was_interrupted |= interrupted;
        self.has_failure |= case.outcome == Outcome::Failed && !interrupted;
        self.builder.case(case);
    }

    fn remember(&mut self, spelling: Id) {
        if self.cases <= limits::RUN_CASES {
            self.builder.remember(spelling);
        }
    }

    #[inline]
    fn repeat(&mut self, spelling: Id, duration_s: Option<f64>) -> bool {
        let is_taken = self.cases < limits::RUN_CASES && self.builder.repeat(spelling, duration_s);
        self.cases += usize::from(is_taken);
        is_taken
    }

    fn lone_failure(&mut self, case: Case) {
        let detail = case.detail.unwrap_or_default();
        self.job_failure(Phase::Body, Some(&case.name), Some(detail.message.as_deref().unwrap_or(&detail.trace)));
    }

    fn property(&mut self, key: &str, value: &str) {
        self.builder.fact("report property", key, value);
    }

    fn suite_failure(&mut self, message: &str) {
        self.job_failure(Phase::Setup, None, Some(message).filter(|message| !message.is_empty()));
    }
}

impl Draft {
    pub(super) fn new(normalizer: &Arc<Normalizer>, run: Run) -> Self {
        Self {
            builder: normalizer.begin(run),
            cases: 0,
            reports: 0,
            has_gap: false,
            has_failure: false,
            was_interrupted: false,
            earliest: None,
        }
    }

    pub(super) fn run(&mut self) -> &mut Run {
        self.builder.run()
    }

    pub(super) fn has_cases(&self) -> bool {
        self.cases > 0
    }

    pub(super) fn report_count(&self) -> usize {
        self.reports
    }

    /// Whether a case or the job has failed so far.
    pub(super) fn has_failure(&self) -> bool {
        self.has_failure
    }

    pub(super) fn job_failure(&mut self, phase: Phase, step: Option<&str>, message: Option<&str>) {
        self.has_failure = true;
        self.builder.job_failure(phase, step, message);
    }

    pub(super) fn problem(&mut self, problem: Problem) {
        let problems = &mut self.run().problems;
        if problems.len() < MAX_PROBLEMS {
            problems.push(problem);
        }
    }

    /// Results are missing because of this problem.
    pub(super) fn gap(&mut self, problem: Problem) {
        self.has_gap = true;
        self.problem(problem);
    }

    /// A fetch failed. Unless it failed for good, the run is read again later.
    pub(super) fn out_of_reach(&mut self, error: &remote::Error, held_results: bool) {
        self.run().provisional |= !error.is_final();
        self.has_gap |= held_results;
        self.problem(problem_of(error));
    }

    /// True if it was a report.
    pub(super) fn report(&mut self, place: &str, bytes: impl Read, expect: Expect) -> bool {
        let reading = formats::read(bytes, self);
        self.account_for(place, reading, expect)
    }

    pub(super) fn account_for(&mut self, place: &str, reading: Result<Reading, ReadError>, expect: Expect) -> bool {
        let reading = match (reading, expect) {
            (Ok(reading), _) => reading,
            (Err(_), Expect::Anything) | (Err(ReadError::OtherDocument(_)), Expect::Document) => return false,
            (Err(error), _) => {
                self.gap(Problem::new(place, error));
                return false;
            }
        };
        self.reports += 1;
        self.has_gap |= reading.status == Status::Truncated;
        self.earliest = self.earliest.into_iter().chain(reading.started).min();
        for flaw in reading.flaws {
            self.problem(Problem::new(format!("{place}:{}", flaw.line), flaw.what));
        }
        true
    }

    /// For a source whose results come from no file.
    pub(super) fn count_as_report(&mut self) {
        self.reports += 1;
    }

    /// Reads the reports among a folder's or an archive's files.
    pub(super) fn reports_in(&mut self, tree: &mut Tree) {
        let mut folders_with_xml = foldhash::HashSet::default();
        for (path, expect) in tree::candidates(tree.paths()) {
            let (folder, is_xml) = (tree::folder_of(&path).to_owned(), tree::is_xml(&path));
            // Ginkgo and gotestsum write the same results as XML and as JSON, side by side.
            if !is_xml && folders_with_xml.contains(&folder) {
                continue;
            }
            if self.report_in(tree, &path, expect) && is_xml {
                folders_with_xml.insert(folder);
            }
        }
    }

    pub(super) fn report_in(&mut self, tree: &mut Tree, path: &str, expect: Expect) -> bool {
        let place = tree.place(path);
        match tree.open(path) {
            Ok(bytes) => self.report(&place, bytes, expect),
            Err(error) => self.account_for(&place, Err(error.into()), expect),
        }
    }

    /// Call it once all cases are in, and before any evidence. `verdict` is the CI service's, if there is one.
    pub(super) fn conclude(&mut self, verdict: Option<RunOutcome>) {
        if self.cases > limits::RUN_CASES {
            let what = format!("only the first {} results of a run are kept", limits::RUN_CASES);
            let build = self.run().key.build.clone();
            self.gap(Problem::new(build, what));
        }
        self.builder.is_judged_by_results = verdict.is_none();
        let outcome = match verdict {
            Some(RunOutcome::Passed) if self.has_gap => RunOutcome::Unknown,
            Some(verdict) => verdict,
            None if self.has_failure => RunOutcome::Failed,
            None => RunOutcome::Unknown,
        };
        if outcome == RunOutcome::Failed && !self.has_failure && !self.has_cases() {
            self.job_failure(Phase::Setup, None, None);
        }
        let reports = match (self.has_gap, self.has_cases()) {
            (true, _) => Reports::Partial,
            (false, true) => Reports::Whole,
            (false, false) => Reports::None,
        };
        let run = self.run();
        (run.outcome, run.reports) = (outcome, reports);
    }

    pub(super) fn evidence(&mut self, path: &str, url: Option<&str>, excerpt: &Excerpt) {
        self.builder.artifact(Artifact { path, url, bytes: &excerpt.bytes, from_start: excerpt.from_start });
    }

    /// Hands over the files that may name a region or a cause.
    pub(super) fn evidence_in(&mut self, tree: &mut Tree) {
        let paths = tree.paths().to_vec();
        for (path, want) in self.builder.wanted(paths.iter().map(String::as_str)) {
            match tree.excerpt(path, want) {
                Ok(excerpt) => self.evidence(path, None, &excerpt),
                Err(error) => self.problem(Problem::new(tree.place(path), error)),
            }
        }
    }

    pub(super) fn finish(self) -> RunRecord {
        let is_judged_by_results = self.builder.is_judged_by_results;
        let mut record = self.builder.finish();
        if is_judged_by_results {
            let has = |outcomes: &[Outcome]| record.results.iter().any(|result| outcomes.contains(&result.outcome));
            record.run.outcome = if has(&[Outcome::Failed]) || !record.failures.is_empty() {
                RunOutcome::Failed
            } else if self.was_interrupted {
                RunOutcome::Aborted
            } else if !self.has_gap && has(&[Outcome::Passed, Outcome::Retried]) {
                RunOutcome::Passed
            } else {
                RunOutcome::Unknown
            };
        }
        record
    }
}

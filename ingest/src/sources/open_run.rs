//! A run while its reports are read. It keeps account of what could not be read, so that no gap looks green.

use std::{io::Read, sync::Arc};

use model::{Id, Outcome, Part, Phase, Problem, Receipt, Reports, Run, RunOutcome, RunRecord, Span};

use super::{
    digest::Digesting,
    problem_of,
    tree::{self, Excerpt, Expect, Tree},
};
use crate::{
    Case, Suite,
    formats::{self, Format, ReadError, Reading, Sink, Status, limits},
    normalize::{Artifact, JOB_LOG, LOG_END, Normalizer, RunBuilder},
};

const MAX_PROBLEMS: usize = 50;

pub(super) struct OpenRun {
    pub(super) builder: RunBuilder,
    cases: usize,
    /// One for each report, copies apart.
    receipts: Vec<Receipt>,
    digests: foldhash::HashSet<Id>,
    spans: Vec<Span>,
    gaps: u32,
    /// What it means that a test is not named, where a report or the source has said more than that it did not run.
    pub(super) silence: Option<Reports>,
    was_interrupted: bool,
    /// No CI service gave an outcome, so the results decide it.
    is_judged_by_results: bool,
}

impl Sink for OpenRun {
    #[inline]
    fn case(&mut self, case: Case) {
        self.cases += 1;
        if self.cases <= limits::RUN_CASES {
            self.was_interrupted |= case.detail.as_ref().is_some_and(|detail| detail.interrupted);
            self.builder.case(case);
        }
    }

    fn suite(&mut self, suite: &Suite<'_>) {
        self.builder.suite(suite);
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

    fn property(&mut self, key: &str, value: &str) {
        self.builder.property(key, value);
    }

    fn suite_failure(&mut self, message: &str) {
        self.builder.job_failure(Phase::Setup, None, Some(message).filter(|message| !message.is_empty()));
    }
}

impl OpenRun {
    pub(super) fn new(normalizer: &Arc<Normalizer>, run: Run) -> Self {
        Self {
            builder: normalizer.begin(run),
            cases: 0,
            receipts: Vec::new(),
            digests: Default::default(),
            spans: Vec::new(),
            gaps: 0,
            silence: None,
            was_interrupted: false,
            is_judged_by_results: false,
        }
    }

    pub(super) fn run(&mut self) -> &mut Run {
        self.builder.run()
    }

    pub(super) fn has_cases(&self) -> bool {
        self.cases > 0
    }

    pub(super) fn report_count(&self) -> usize {
        self.receipts.len()
    }

    /// When the newest reports say that they started, and how long they took.
    pub(super) fn span(&self) -> Span {
        Span::of_newest(self.spans.iter().copied())
    }

    pub(super) fn problem(&mut self, problem: Problem) {
        let problems = &mut self.run().problems;
        if problems.len() < MAX_PROBLEMS {
            problems.push(problem);
        }
    }

    /// Results are missing because of this problem.
    pub(super) fn gap(&mut self, problem: Problem) {
        self.gaps += 1;
        self.problem(problem);
    }

    /// A fetch failed. Unless it failed for good, the run is read again later.
    pub(super) fn out_of_reach(&mut self, error: &remote::Error, held_results: bool) {
        self.run().provisional |= !error.is_final();
        self.gaps += u32::from(held_results);
        self.problem(problem_of(error));
    }

    /// True if it was a report.
    pub(super) fn report(&mut self, place: &str, bytes: impl Read, expect: Expect) -> bool {
        self.read(place, expect, bytes, |bytes, open| formats::read(bytes, open))
    }

    /// Reads the results in a job's log. True if it had any.
    pub(super) fn log(&mut self, place: &str, bytes: impl Read) -> bool {
        self.read(place, Expect::Anything, bytes, |bytes, open| formats::read_log(bytes, open))
    }

    fn read(
        &mut self,
        place: &str,
        expect: Expect,
        bytes: impl Read,
        reader: impl FnOnce(&mut dyn Read, &mut Self) -> Result<Reading, ReadError>,
    ) -> bool {
        let mut bytes = match formats::unpacked(bytes) {
            Ok(bytes) => Digesting::new(bytes),
            Err(error) => return self.unreadable(place, error.into(), expect),
        };
        self.builder.begin_report(place);
        let reading = reader(&mut bytes, self);
        let receipt = bytes.receipt();
        let is_new = reading.is_ok() && self.digests.insert(receipt.digest);
        self.builder.end_report(reading.as_ref().ok().filter(|_| is_new).map(|reading| reading.format));
        match reading {
            Ok(reading) if is_new => self.account_for(place, reading, receipt),
            Ok(_) => {}
            Err(error) => return self.unreadable(place, error, expect),
        }
        true
    }

    fn unreadable(&mut self, place: &str, error: ReadError, expect: Expect) -> bool {
        if !matches!((&error, expect), (_, Expect::Anything) | (ReadError::OtherDocument(_), Expect::Document)) {
            self.gap(Problem::new(place, error));
        }
        false
    }

    fn account_for(&mut self, place: &str, reading: Reading, receipt: Receipt) {
        let is_cut = reading.status == Status::Truncated;
        self.gaps += u32::from(is_cut);
        if is_cut && reading.format == Format::Log {
            self.builder.drop_passes_without_suite();
        }
        self.receipts.push(Receipt { cut: is_cut.then(|| self.builder.place(place)), ..receipt });
        self.spans.push(Span { started: reading.started, duration_s: reading.duration_s });
        if reading.reports != Reports::Whole && self.silence != Some(Reports::Lost) {
            self.silence = Some(reading.reports);
        }
        for flaw in reading.flaws {
            self.problem(Problem::new(format!("{place}:{}", flaw.line), flaw.what));
        }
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

    /// Where no report has given results, the job's log may.
    pub(super) fn log_in(&mut self, tree: &mut Tree) {
        if self.lacks_reports() && tree.paths().iter().any(|path| path == JOB_LOG) {
            let place = tree.place(JOB_LOG);
            tree.open(JOB_LOG).map(|bytes| self.log(&place, bytes)).ok();
        }
    }

    pub(super) fn lacks_reports(&self) -> bool {
        self.receipts.is_empty() && self.gaps == 0
    }

    /// The end of the job's log, once the run has its outcome.
    pub(super) fn log_end(&mut self, excerpt: &Excerpt) {
        self.builder.learn_from(&excerpt.bytes);
        self.evidence(JOB_LOG, None, excerpt);
    }

    pub(super) fn report_in(&mut self, tree: &mut Tree, path: &str, expect: Expect) -> bool {
        let place = tree.place(path);
        match tree.open(path) {
            Ok(bytes) => self.report(&place, bytes, expect),
            Err(error) => self.unreadable(&place, error.into(), expect),
        }
    }

    /// Whether a test or the job has failed. Call it once all cases are in, since it joins each test's attempts.
    pub(super) fn has_failure(&mut self, verdict: Option<RunOutcome>) -> bool {
        self.run().outcome = verdict.unwrap_or_default();
        self.builder.settle_results();
        self.builder.has_failure()
    }

    /// Call it once all cases are in, and before any evidence. `verdict` is the CI service's, if there is one.
    pub(super) fn conclude(&mut self, verdict: Option<RunOutcome>) {
        if self.cases > limits::RUN_CASES {
            let what = format!("only the first {} results of a run are kept", limits::RUN_CASES);
            let build = self.run().key.build.clone();
            self.gap(Problem::new(build, what));
        }
        self.is_judged_by_results = verdict.is_none();
        let has_failure = self.has_failure(verdict);
        let outcome = match verdict {
            Some(RunOutcome::Passed) if self.gaps > 0 => RunOutcome::Unknown,
            Some(verdict) => verdict,
            None if has_failure => RunOutcome::Failed,
            None => RunOutcome::Unknown,
        };
        if outcome == RunOutcome::Failed && !has_failure && !self.has_cases() {
            self.builder.job_failure(Phase::Setup, None, None);
        }
        let reports = match (self.gaps, self.silence) {
            (1.., _) => Reports::Partial,
            (0, Some(silence)) => silence,
            (0, None) if self.has_cases() => Reports::Whole,
            (0, None) => Reports::None,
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
        for path in paths.iter().filter(|path| tree::is_named_log(path) || *path == JOB_LOG) {
            if path != JOB_LOG || self.builder.would_learn() {
                tree.excerpt(path, LOG_END).map(|end| self.log_end(&end)).ok();
            }
        }
        for (path, want) in self.builder.wanted(paths.iter().map(String::as_str)) {
            match tree.excerpt(path, want) {
                Ok(excerpt) => self.evidence(path, None, &excerpt),
                Err(error) => self.problem(Problem::new(tree.place(path), error)),
            }
        }
    }

    pub(super) fn finish(self) -> RunRecord {
        let mut record = self.builder.finish();
        let has = |outcomes: &[Outcome]| record.results.iter().any(|result| outcomes.contains(&result.outcome));
        let run = &mut record.run;
        if self.is_judged_by_results && run.outcome != RunOutcome::Failed {
            let has_passed = has(&[Outcome::Passed, Outcome::Retried]) || run.reports == Reports::FailuresOnly;
            run.outcome = match () {
                () if self.was_interrupted => RunOutcome::Aborted,
                () if self.gaps == 0 && has_passed => RunOutcome::Passed,
                () => RunOutcome::Unknown,
            };
        }
        // A job that was stopped, or that failed outside its tests, may not have got through them.
        let has_ended = matches!(run.outcome, RunOutcome::Passed | RunOutcome::Failed) && record.failures.is_empty();
        if run.reports == Reports::FailuresOnly && !has_ended {
            run.reports = Reports::Lost;
        }
        record
    }

    /// As one part of a run, to which others may be joined. `shard` says which.
    pub(super) fn finish_as_part(mut self, shard: Part) -> RunRecord {
        let (mut receipts, gaps) = (std::mem::take(&mut self.receipts), self.gaps);
        receipts.iter_mut().zip(self.builder.results_by_report()).for_each(|(receipt, all)| receipt.results = all);
        let mut record = self.finish();
        if let Some(name) = &shard.shard {
            let of_tests = record.results.iter_mut().filter_map(|result| result.detail.as_mut()?.failure.as_mut());
            for failure in of_tests {
                failure.evidence.get_or_insert_default().circumstances.insert("shard".into(), name.clone());
            }
        }
        let Run { outcome, reports, started, ref mut duration_s, .. } = record.run;
        let of_tests = || Some(record.results.iter().filter_map(|result| result.duration_s).sum()).filter(|s| *s > 0.0);
        *duration_s = duration_s.or_else(of_tests);
        if receipts.is_empty() {
            // What it says of its outcome is all that tells it from the same upload, sent again.
            let said = [outcome.to_string(), shard.shard.clone().unwrap_or_default()];
            receipts.push(Receipt { digest: Id::of(said), ..Receipt::default() });
        }
        record.run.parts = vec![Part { outcome, reports, gaps, started, duration_s: *duration_s, receipts, ..shard }];
        record.run.sum_up_parts();
        record
    }
}

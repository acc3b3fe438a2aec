//! A run's results while its reports are read: whose each is, and which suite and report it came from.

use std::sync::Arc;

use foldhash::HashSet;
use model::{Id, Outcome, Test, TestResult};

use super::{
    attempts::{Block, Joiner, Report, Rerun},
    subtests::fold_parents,
};
use crate::{
    Case, Suite,
    formats::Format,
    normalize::{
        identity::{
            IdentityCache, Row, Scope,
            dialect::{Dialect, is_earlier_attempt},
        },
        redact::Redactor,
    },
};

#[derive(Debug)]
pub(super) struct Results {
    /// A result keeps its place here until the end, even once it is dropped.
    pub(super) all: Vec<TestResult>,
    dropped: HashSet<usize>,
    cache: IdentityCache,
    /// Of each result, in the cache.
    positions: Vec<usize>,
    scope: Scope,
    blocks: Vec<Block>,
    reports: Vec<Report>,
    /// The place and outcome of the last case, if its duration was all that it had to add.
    repeatable: Option<(usize, Outcome)>,
    /// The outcomes and durations of the last few `positions`: repeated cases that are not in `all` yet.
    waiting: Vec<(Outcome, Option<f64>)>,
    is_settled: bool,
}

impl Results {
    pub(super) fn new(mut cache: IdentityCache) -> Self {
        let (size, scope) = (cache.begin_run(), Scope::default());
        Self {
            all: Vec::with_capacity(size),
            dropped: HashSet::default(),
            cache,
            positions: Vec::with_capacity(size),
            blocks: vec![Block { start: 0, repeated_case: scope.dialect.repeated_case }],
            scope,
            reports: Vec::new(),
            repeatable: None,
            waiting: Vec::new(),
            is_settled: false,
        }
    }

    pub(super) fn dialect(&self) -> &'static Dialect {
        self.scope.dialect
    }

    pub(super) fn begin_report(&mut self, place: &str) {
        self.reports.push(Report {
            start: self.all.len(),
            format: None,
            is_earlier_attempt: is_earlier_attempt(place),
            rerun: Rerun::of(place),
        });
        self.scope = Scope::default();
        self.begin_block();
    }

    /// With no format it was no report, or a copy of another, and its results are dropped.
    pub(super) fn end_report(&mut self, format: Option<Format>) {
        self.catch_up();
        let Some(report) = self.reports.pop() else { return };
        match format {
            Some(_) => self.reports.push(Report { format, ..report }),
            None => self.dropped.extend(report.start..self.all.len()),
        }
    }

    /// Of the last report.
    pub(super) fn drop_from_report(&mut self, is_dropped: impl Fn(&TestResult) -> bool) {
        let start = self.reports.last().map_or(0, |report| report.start);
        self.dropped.extend((start..self.all.len()).filter(|at| is_dropped(&self.all[*at])));
    }

    pub(super) fn enter(&mut self, suite: &Suite<'_>) {
        self.scope.enter(suite);
        self.begin_block();
    }

    pub(super) fn property(&mut self, key: &str) {
        self.scope.property(key);
        self.blocks.last_mut().into_iter().for_each(|block| block.repeated_case = self.scope.dialect.repeated_case);
    }

    fn begin_block(&mut self) {
        self.catch_up();
        let start = self.all.len();
        self.blocks.pop_if(|empty| empty.start == start);
        self.blocks.push(Block { start, repeated_case: self.scope.dialect.repeated_case });
    }

    /// What a case stands for, and its place in the cache.
    pub(super) fn row_of(&mut self, case: &Case, redactor: &Redactor) -> (Row, usize) {
        self.catch_up();
        self.repeatable = None;
        self.cache.find(case, &self.scope, redactor)
    }

    /// `is_plain` says that another case of the same spelling would give the same result.
    pub(super) fn push(&mut self, result: TestResult, place: usize, is_plain: bool) {
        self.repeatable = is_plain.then_some((place, result.outcome));
        self.positions.push(place);
        self.all.push(result);
    }

    /// See [`Sink::remember`](crate::formats::Sink::remember).
    pub(super) fn remember(&mut self, spelling: Id) {
        if let Some((place, outcome)) = self.repeatable.take() {
            self.cache.remember(spelling, &self.scope, place, outcome);
        }
    }

    /// See [`Sink::repeat`](crate::formats::Sink::repeat).
    #[inline]
    pub(super) fn repeat(&mut self, spelling: Id, duration_s: Option<f64>) -> bool {
        const AT_ONCE: usize = 32;
        let Some((place, outcome)) = self.cache.spelled(spelling, &self.scope) else { return false };
        self.positions.push(place);
        self.waiting.push((outcome, duration_s));
        if self.waiting.len() == AT_ONCE {
            self.catch_up();
        }
        true
    }

    /// Only the spellings of tests are remembered, so each of those that wait has one.
    fn catch_up(&mut self) {
        let tests = self.cache.tests_at(&self.positions[self.all.len()..]).flatten();
        let result = |(test, (outcome, duration_s))| TestResult { test, outcome, duration_s, detail: None };
        self.all.extend(tests.zip(self.waiting.drain(..)).map(result));
    }

    /// Decides, once all cases are in, what it means that several have one name.
    pub(super) fn settle(&mut self, is_green: bool) {
        self.catch_up();
        if std::mem::replace(&mut self.is_settled, true) {
            return;
        }
        let told_apart: Vec<(usize, Arc<Test>)> = self.cache.told_apart(&self.positions);
        told_apart.into_iter().for_each(|(at, test)| self.all[at].test = test);
        fold_parents(&mut self.all);
        if self.cache.may_have_repeats() {
            Joiner { results: &mut self.all, dropped: &mut self.dropped, is_green }.join(&self.blocks, &self.reports);
        }
    }

    /// The test that this report has before the case that is being read.
    pub(super) fn previous(&self) -> Option<&Test> {
        let start = self.reports.last().map_or(0, |report| report.start);
        self.all[start..].iter().rev().take(100).find(|own| own.outcome != Outcome::Skipped).map(|own| &*own.test)
    }

    pub(super) fn has_failure(&self) -> bool {
        let mut failed = self.all.iter().enumerate().filter(|(_, result)| result.outcome == Outcome::Failed);
        failed.any(|(at, _)| !self.dropped.contains(&at))
    }

    /// The fingerprint and the outcome of each result, for each report.
    pub(super) fn by_report(&self) -> impl Iterator<Item = Vec<(Id, Outcome)>> {
        let ends = self.reports.iter().skip(1).map(|next| next.start).chain([self.all.len()]);
        self.reports.iter().zip(ends).map(|(report, end)| {
            let kept = (report.start..end).filter(|at| !self.dropped.contains(at)).map(|at| &self.all[at]);
            kept.map(|result| (result.test.fingerprint(), result.outcome)).collect()
        })
    }

    pub(super) fn finish(mut self) -> (Vec<TestResult>, IdentityCache) {
        self.cache.end_run(self.positions.len());
        if !self.dropped.is_empty() {
            let mut positions = 0..;
            self.all.retain(|_| positions.next().is_some_and(|at| !self.dropped.contains(&at)));
        }
        (self.all, self.cache)
    }
}

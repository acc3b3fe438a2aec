//! Joins the cases that are attempts of one test into one result, by what their dialect says of a repeated name.

use foldhash::{HashMap, HashSet};
use model::{Id, Outcome, Phase, Repetition, TestKind, TestResult};

use crate::{
    formats::Format,
    normalize::identity::dialect::{RepeatedCase, is_shared_name},
};

/// The results from `start` to the next block's are those of one suite.
#[derive(Clone, Copy, Debug)]
pub(super) struct Block {
    pub(super) start: usize,
    pub(super) repeated_case: RepeatedCase,
}

/// The results from `start` to the next report's are those of one file.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Report {
    pub(super) start: usize,
    pub(super) format: Option<Format>,
    pub(super) is_earlier_attempt: bool,
    pub(super) rerun: Option<Rerun>,
}

/// Why `exec` ran some tests again. Their reports are in a folder that says so, and nothing needs to be guessed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rerun {
    /// They had failed, and one pass makes that good.
    Retry,
    /// They are new, and one failure spoils it.
    Repeat,
}

impl Rerun {
    fn mark(self) -> &'static str {
        if self == Self::Retry { "-flakescope-retry" } else { "-flakescope-repeat" }
    }

    /// The names sort in the order of the attempts.
    pub fn folder(self, attempt: usize) -> String {
        format!("{attempt:04}{}", self.mark())
    }

    pub(super) fn of(place: &str) -> Option<Self> {
        [Self::Retry, Self::Repeat].into_iter().find(|rerun| place.contains(rerun.mark()))
    }
}

/// Results keep their positions while they are joined, since other things refer to them by those.
pub(super) struct Joiner<'a> {
    pub(super) results: &'a mut [TestResult],
    /// The positions of those that have become part of another.
    pub(super) dropped: &'a mut HashSet<usize>,
    /// The CI system says that the run passed, so any failure beside a pass was made good.
    pub(super) is_green: bool,
}

/// When a report was written, among those that name one test.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Turn {
    Earlier,
    Main,
    Rerun,
}

impl Joiner<'_> {
    pub(super) fn join(&mut self, blocks: &[Block], reports: &[Report]) {
        let ends = blocks.iter().skip(1).map(|next| next.start).chain([self.results.len()]);
        for (block, end) in blocks.iter().zip(ends).collect::<Vec<_>>() {
            let with_skips = block.repeated_case == RepeatedCase::UnmarkedRetry;
            let tests = self.by_test(block.start..end, with_skips);
            let passes_twice = |cases: &Vec<usize>| self.count(cases, Outcome::Passed) > 1;
            let repeats_all =
                tests.len() > 1 && tests.iter().all(|cases| cases.len() > 1) && tests.iter().any(passes_twice);
            for cases in tests.iter().filter(|cases| cases.len() > 1) {
                self.join_in_suite(cases, block.repeated_case, repeats_all);
            }
        }
        if reports.len() > 1 {
            self.join_across(reports);
        }
    }

    /// The positions of each test's results.
    fn by_test(&self, positions: std::ops::Range<usize>, with_skips: bool) -> Vec<Vec<usize>> {
        let mut tests: HashMap<Id, Vec<usize>> = HashMap::default();
        for at in
            positions.filter(|at| !self.dropped.contains(at) && (with_skips || self.outcome(*at) != Outcome::Skipped))
        {
            tests.entry(self.results[at].test.fingerprint()).or_default().push(at);
        }
        tests.into_values().collect()
    }

    fn outcome(&self, at: usize) -> Outcome {
        self.results[at].outcome
    }

    fn count(&self, cases: &[usize], outcome: Outcome) -> usize {
        cases.iter().filter(|at| self.outcome(**at) == outcome).count()
    }

    fn join_in_suite(&mut self, cases: &[usize], meaning: RepeatedCase, repeats_all: bool) {
        use RepeatedCase::{AnotherTest, Flake, PresumedRetry, Repeat, RetryOrRepeat, UnmarkedRetry};
        let (test, failed) = (self.results[cases[0]].test.clone(), self.count(cases, Outcome::Failed));
        let ends_well = failed > 0 && self.outcome(cases[cases.len() - 1]) != Outcome::Failed;
        let looks_retried = ends_well && failed == cases.len() - 1 && !repeats_all;
        let signatures: HashSet<_> = cases.iter().map(|at| self.failure(*at).map(model::Failure::signature)).collect();
        match meaning {
            _ if failed == cases.len() && test.kind() == TestKind::Hook => self.keep_only(cases[0], cases),
            UnmarkedRetry if !repeats_all => self.join_unmarked(cases),
            Flake if failed > 0 && failed < cases.len() => self.collapse(cases, true),
            RetryOrRepeat if looks_retried || ends_well && self.is_green => self.collapse(cases, true),
            UnmarkedRetry | Repeat | RetryOrRepeat => self.collapse(cases, false),
            PresumedRetry if ends_well && self.is_green => self.collapse(cases, true),
            PresumedRetry if looks_retried && !is_shared_name(test.name()) => self.presume_retry(cases),
            PresumedRetry | Flake if failed == cases.len() && signatures.len() == 1 => self.collapse(cases, false),
            PresumedRetry if self.count(cases, Outcome::Passed) > 1 => {
                self.results[cases[0]].detail.get_or_insert_default().repetition = Some(Repetition::DuplicateName);
            }
            PresumedRetry | AnotherTest | Flake => {}
        }
    }

    fn failure(&self, at: usize) -> Option<&model::Failure> {
        self.results[at].detail.as_ref()?.failure.as_ref()
    }

    fn join_unmarked(&mut self, mut cases: &[usize]) {
        // An error in the teardown of a test that has failed is a case of its own.
        if let [.., failed, teardown] = *cases
            && self.outcome(failed) == Outcome::Failed
            && self.failure(teardown).is_some_and(|failure| failure.phase == Phase::Cleanup)
        {
            self.dropped.insert(teardown);
            cases = &cases[..cases.len() - 1];
        }
        let Some((&last, earlier)) = cases.split_last().filter(|(_, earlier)| !earlier.is_empty()) else { return };
        let outcome = self.outcome(last);
        if outcome == Outcome::Skipped && self.count(earlier, Outcome::Failed) == 0 {
            return self.keep_only(last, cases);
        }
        earlier.iter().for_each(|at| self.results[*at].outcome = Outcome::Failed);
        self.collapse(cases, matches!(outcome, Outcome::Passed | Outcome::Retried));
    }

    fn presume_retry(&mut self, cases: &[usize]) {
        self.collapse(cases, true);
        for at in cases.iter().filter(|at| !self.dropped.contains(at)) {
            self.results[*at].detail.get_or_insert_default().repetition = Some(Repetition::PresumedRetry);
        }
    }

    /// Makes one result of these attempts. It keeps the first failure of a test that was made good, and otherwise the
    /// last.
    fn collapse(&mut self, cases: &[usize], is_made_good: bool) {
        let attempts_of = |at: &usize| match &self.results[*at].detail {
            Some(detail) if !detail.attempts.is_empty() => detail.attempts.clone(),
            _ if self.outcome(*at) == Outcome::Retried => vec![Outcome::Failed, Outcome::Passed],
            _ => vec![self.outcome(*at)],
        };
        let attempts: Vec<Outcome> = cases.iter().flat_map(attempts_of).collect();
        let has_failed = !is_made_good && self.count(cases, Outcome::Failed) > 0;
        let last = cases[cases.len() - 1];
        let mut telling = cases.iter().copied().filter(|at| self.failure(*at).is_some());
        let kept = if has_failed { telling.rfind(|at| self.outcome(*at) == Outcome::Failed) } else { telling.next() };
        let (kept, final_s) = (kept.unwrap_or(last), self.results[last].duration_s);
        self.keep_only(kept, cases);
        if attempts.contains(&Outcome::Failed) {
            let result = &mut self.results[kept];
            (result.outcome, result.duration_s) =
                if has_failed { (Outcome::Failed, result.duration_s) } else { (Outcome::Retried, final_s) };
            result.detail.get_or_insert_default().attempts = attempts;
        }
    }

    fn keep_only(&mut self, kept: usize, cases: &[usize]) {
        self.dropped.extend(cases.iter().filter(|at| **at != kept));
    }

    fn join_reruns(&mut self, rerun_of: impl Fn(usize) -> Option<Rerun>) {
        // Some runners list as skipped all that was not asked for.
        let unasked =
            (0..self.results.len()).filter(|at| rerun_of(*at).is_some() && self.outcome(*at) == Outcome::Skipped);
        self.dropped.extend(Vec::from_iter(unasked));
        for mut cases in self.by_test(0..self.results.len(), false) {
            cases.sort_by_key(|at| rerun_of(*at).is_some());
            if let Some(rerun) = cases.last().and_then(|at| rerun_of(*at)) {
                self.collapse(&cases, rerun == Rerun::Retry && self.count(&cases, Outcome::Failed) < cases.len());
            }
        }
    }

    /// Two reports that name one test are usually of two platforms. But a report that has only what a larger one failed
    /// is a rerun, and one in another format is a copy.
    fn join_across(&mut self, reports: &[Report]) {
        let report_of = |at: usize| reports.partition_point(|report| report.start <= at).saturating_sub(1);
        if reports.iter().any(|report| report.rerun.is_some()) {
            self.join_reruns(|at| reports[report_of(at)].rerun);
        }
        for mut cases in self.by_test(0..self.results.len(), true) {
            cases.retain(|at| self.outcome(*at) == Outcome::Skipped);
            if let [a, b] = cases[..]
                && reports[report_of(a)].format != reports[report_of(b)].format
            {
                self.keep_only(a, &cases);
            }
        }
        let tests = self.by_test(0..self.results.len(), false);
        let (mut sizes, mut reruns) = (vec![0; reports.len()], vec![0; reports.len()]);
        tests.iter().flatten().for_each(|at| sizes[report_of(*at)] += 1);
        for cases in &tests {
            let failed = cases.iter().filter(|at| self.outcome(**at) == Outcome::Failed);
            let largest_failed = failed.map(|at| sizes[report_of(*at)]).max().unwrap_or(0);
            cases
                .iter()
                .map(|at| report_of(*at))
                .filter(|own| sizes[*own] < largest_failed)
                .for_each(|own| reruns[own] += 1);
        }
        let turn = |at: &usize| match report_of(*at) {
            own if reports[own].is_earlier_attempt => Turn::Earlier,
            own if reruns[own] == sizes[own] => Turn::Rerun,
            _ => Turn::Main,
        };
        for mut cases in tests.into_iter().filter(|cases| report_of(cases[0]) != report_of(cases[cases.len() - 1])) {
            let failed = self.count(&cases, Outcome::Failed);
            if let [a, b] = cases[..]
                && reports[report_of(a)].format != reports[report_of(b)].format
                && failed != 1
            {
                self.keep_only(if self.outcome(b) == Outcome::Retried { b } else { a }, &cases);
                continue;
            }
            cases.sort_by_key(|at| (turn(at), self.outcome(*at) != Outcome::Failed));
            let (is_mixed, last) = (failed > 0 && failed < cases.len(), cases[cases.len() - 1]);
            let ends_well = is_mixed && self.outcome(last) != Outcome::Failed;
            match cases.iter().filter(|at| turn(at) == Turn::Main).count() {
                _ if is_mixed && self.is_green => self.collapse(&cases, true),
                0 | 1 if ends_well && turn(&last) == Turn::Rerun => self.presume_retry(&cases),
                0 | 1 => self.collapse(&cases, ends_well),
                _ => {}
            }
        }
    }
}

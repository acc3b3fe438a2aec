//! One wait under one limit, and the advice that each verdict on it comes to.

use std::{cmp::Reverse, collections::BTreeSet};

use foldhash::HashSet;
use model::{Category, Failure, text};

use super::{
    MIN_TIMEOUTS,
    limits::Limit,
    regression::Regression,
    tail::{self, Proposal},
    wait::{Awaited, SLACK, Sample, Timeout, Wait, same_limit, timeout_rate},
};
use crate::{
    Analysis, FailureKind, OpenQuestion, Rate,
    advice::{
        AdviceKind, Effect, Reason,
        candidate::{Candidate, WHO},
        regions::cite,
    },
    group_by,
    judge::TestHistory,
    stats::{median, quantile},
};

/// A limit is too generous at this many times the slowest pass, given so many passes and so much time to save.
const GENEROUS: f64 = 10.0;
const GENEROUS_PASSES: usize = 50;
const GENEROUS_MIN_S: f64 = 600.0;

pub(super) const HOW_TO_TIME: &str = "make the wait a test of its own, or with Ginkgo a step (By) in a report that \
    keeps the steps of passing tests. That shows whether it is slow or hangs.";

#[derive(Clone)]
pub(super) struct Case<'a> {
    pub(super) analysis: &'a Analysis,
    pub(super) wait: Wait<'a>,
    pub(super) limit: Limit<'a>,
}

/// Something other than slowness made it time out.
pub(super) fn has_cause(failure: &Failure) -> bool {
    !failure.category().is_timeout() && (failure.root_cause.is_some() || !failure.category().is_symptom())
}

impl<'a> Case<'a> {
    pub(super) fn retaining(&self, keep: impl Fn(&Sample<'a>) -> bool) -> Self {
        Self { analysis: self.analysis, wait: self.wait.retaining(keep), limit: self.limit.clone() }
    }

    /// Those under this limit.
    pub(super) fn timeouts(&self) -> impl DoubleEndedIterator<Item = (&Sample<'a>, Timeout<'a>)> + Clone {
        self.wait.timeouts().filter(|(_, timeout)| same_limit(timeout.limit_s, self.limit.seconds))
    }

    pub(super) fn cutoff(&self) -> f64 {
        self.wait.cutoff(self.limit.seconds)
    }

    /// Its only timeouts are its newest runs.
    pub(super) fn may_be_broken(&self) -> bool {
        self.timeouts().all(|(sample, _)| sample.observation.kind == Some(FailureKind::Undecided))
    }

    /// False where passes often outlast the timeouts: then what is timed is mostly something else.
    pub(super) fn durations_show_the_wait(&self) -> bool {
        self.limit.behind.is_some()
            || !self.wait.is_whole
            || quantile(self.wait.passes(), 0.95) <= SLACK * self.cutoff()
    }

    /// From the first timeout under this limit on, where the limit had another value before.
    fn rate(&self) -> Rate {
        let is_older = |sample: &Sample<'_>| sample.timeout.is_some_and(|t| t.limit_s * SLACK < self.limit.seconds);
        let own = self.wait.retaining(|sample| self.limit.behind.is_none_or(|(_, ahead)| sample.branch != Some(ahead)));
        timeout_rate(&own.samples[own.samples.iter().rposition(is_older).map_or(0, |at| at + 1)..])
    }

    fn candidate(&self, kind: AdviceKind, reason: Reason) -> Candidate<'a> {
        let mut seen = HashSet::default();
        let histories =
            self.timeouts().map(|(sample, _)| sample.record).filter(|record| seen.insert(record.subject)).collect();
        Candidate {
            step: self.wait.awaited.step(),
            current_s: Some(self.limit.seconds),
            cause: match self.wait.awaited {
                Awaited::Message(signature) => signature.to_string(),
                Awaited::Suite => "suite".into(),
                Awaited::Step(_) | Awaited::Test => String::new(),
            },
            ..Candidate::new(kind, reason, histories, self.timeouts().map(|(sample, _)| sample.observation).collect())
        }
    }

    /// `"Waiting for nodes" in TEST`, or the test alone.
    fn subject(&self) -> String {
        self.wait.awaited.step().map_or(WHO.into(), |step| format!("\"{}\" in {WHO}", text::elide(step, 80)))
    }

    /// The tests that were running when a suite's limit ran out, the most frequent first, each with how often.
    fn cut_off(&self) -> Vec<(&'a TestHistory, usize)> {
        let results = self.timeouts().filter_map(|(sample, _)| self.analysis.result(sample.observation));
        let tests = group_by(results.filter(|_| self.wait.awaited == Awaited::Suite), |result| result.test());
        let mut histories: Vec<_> =
            tests.into_iter().filter_map(|(test, all)| Some((self.analysis.history_of(test)?, all.len()))).collect();
        histories.sort_by_key(|(_, count)| Reverse(*count));
        histories
    }

    fn keep(&self, reason: Reason, because: &str) -> Candidate<'a> {
        let summary =
            format!("Keep the {} timeout of {}: {because}.", text::duration(self.limit.seconds), self.subject());
        let tradeoff = Some("The failures go on until their cause is fixed.".into());
        Candidate { summary, tradeoff, ..self.candidate(AdviceKind::KeepTimeout, reason) }
    }

    fn describe_passes(&self) -> Vec<String> {
        let passes = self.wait.passes();
        let [typical, longest] =
            [median(passes.iter().copied()), quantile(passes.iter().copied(), 1.0)].map(text::duration);
        let mut evidence = vec![
            format!("It timed out in {} runs.", self.rate()),
            format!("Its {} passes took {typical} in the median, and {longest} at most.", passes.len()),
        ];
        let name = |(record, count)| {
            format!("\"{}\" ({})", text::elide(&self.analysis.title_of(record), 120), text::count(count, "time"))
        };
        let cut_off = text::first_few(self.cut_off().into_iter().map(name), "test");
        if !cut_off.is_empty() {
            evidence.push(format!("The limit is the whole suite's. It ran out during {cut_off}."));
        } else if self.wait.is_whole && matches!(self.wait.awaited, Awaited::Step(_) | Awaited::Message(_)) {
            let what = if self.wait.samples.first().is_some_and(|sample| sample.record.test().is_none()) {
                "job"
            } else {
                "test"
            };
            evidence.push(format!("There are no step timings, so these are the durations of the whole {what}."));
        }
        evidence
    }

    /// `elsewhere` is how often it times out without such a cause.
    pub(super) fn masked(&self, elsewhere: Rate) -> Candidate<'a> {
        let causes = self.timeouts().filter(|(_, timeout)| has_cause(timeout.failure));
        let category = crate::most_common(causes.clone().map(|(_, timeout)| timeout.failure.category()));
        let regions: BTreeSet<_> = self.timeouts().filter_map(|(s, _)| self.analysis.region(s.observation)).collect();
        let because = match category {
            Some(category) => format!("the timeout is a symptom of {}, which no wait cures", describe(category)),
            None => format!("it times out in {} and hardly anywhere else", text::list(regions)),
        };
        let (count, total) = (self.timeouts().count(), self.timeouts().count() + elsewhere.count);
        let mut evidence = vec![format!("{count} of its {total} timeouts have a cause behind them.")];
        evidence.extend(
            causes
                .into_iter()
                .rfind(|(_, t)| Some(t.failure.category()) == category)
                .and_then(|(s, _)| cite(self.analysis, s.observation)),
        );
        let candidate = self.keep(Reason::MaskedCause, &because);
        let effect = Effect::like(timeout_rate(&self.wait.samples) + elsewhere, elsewhere);
        Candidate { evidence, effect, cause: format!("{}{category:?}", candidate.cause), ..candidate }
    }

    pub(super) fn regressed(&self, regression: Regression<'a>) -> Candidate<'a> {
        let Regression { branch, commits, began, finding, evidence, rates } = regression;
        let candidate =
            self.keep(Reason::Regression, &format!("a longer one would hide a regression, since {finding}"));
        let cause = format!("{}{}", candidate.cause, commits.as_ref().map_or("", |commits| &commits.bad));
        Candidate { branch, commits, began, evidence, effect: Effect::like(rates.0, rates.1), cause, ..candidate }
    }

    pub(super) fn hang(&self) -> Candidate<'a> {
        let (passes, limit) = (self.wait.passes(), self.limit.seconds);
        let longest = quantile(passes.iter().copied(), 1.0);
        let evidence = self.describe_passes();
        if passes.len() < GENEROUS_PASSES || limit < (GENEROUS * longest).max(GENEROUS_MIN_S) {
            let because = "it either ends well before the limit or hangs, so a longer wait would not help";
            let mut candidate = Candidate { evidence, ..self.keep(Reason::Hang, because) };
            candidate.histories.extend(self.cut_off().into_iter().map(|(record, _)| record));
            return candidate;
        }
        let proposed = tail::round_up((3.0 * longest).max(60.0));
        let [from, to, saved] = [limit, proposed, limit - proposed].map(text::duration);
        Candidate {
            proposed_s: Some(proposed),
            summary: format!(
                "Lower the timeout of {} from {from} to {to}: it hangs at times, and each hang would end {saved} sooner.",
                self.subject()
            ),
            evidence,
            tradeoff: Some(
                "It fails just as often, and a run three times as slow as any so far would fail too.".into(),
            ),
            ..self.candidate(AdviceKind::LowerTimeout, Reason::TooGenerous)
        }
    }

    pub(super) fn raise(&self, proposal: &Proposal) -> Candidate<'a> {
        let [from, to, more] =
            [self.limit.seconds, proposal.limit_s, proposal.limit_s - self.limit.seconds].map(text::duration);
        let near = tail::finishing(&self.wait, self.cutoff()).count;
        let mut evidence = self.describe_passes();
        evidence.insert(2, format!("{near} passes ended in the last quarter before the limit, so the timeouts are the slow end of the same spread."));
        let because = match self.limit.behind {
            Some((behind, ahead)) => {
                format!(" on {behind}: {ahead} has a longer one already, and {behind} still times out")
            }
            None => {
                evidence.push("No root cause, slowdown or difference between branches was found.".into());
                evidence.push(format!(
                    "No wait was seen beyond {from}, so {to} is an extrapolation from the curve of the passes."
                ));
                ": it is often slow, and passes crowd up to the limit".into()
            }
        };
        let (expected, expected_high) = proposal.remaining;
        Candidate {
            proposed_s: Some(proposal.limit_s),
            branch: self.limit.behind.map(|(behind, _)| behind),
            summary: format!("Raise the timeout of {} from {from} to {to}{because}.", self.subject()),
            evidence,
            effect: Some(Effect { now: self.rate(), expected, expected_low: 0.0, expected_high }),
            tradeoff: Some(format!("A true hang takes {more} longer to fail.")),
            ..self.candidate(AdviceKind::RaiseTimeout, Reason::SlowTail)
        }
    }

    /// What to say where the evidence gives no verdict.
    pub(super) fn question(&self) -> Option<OpenQuestion> {
        let (first, rate) = (self.timeouts().next()?.0, self.rate());
        if !self.wait.is_timed && rate.count < MIN_TIMEOUTS {
            return None;
        }
        let what = self.wait.awaited.step().map_or("It".into(), |step| format!("\"{}\"", text::elide(step, 80)));
        let tests: HashSet<_> = self.timeouts().map(|(sample, _)| sample.record.subject).collect();
        let runs =
            if tests.len() > 1 { format!("runs of this test and {} more", tests.len() - 1) } else { "runs".into() };
        let start = format!("{what} timed out after {} in {rate} {runs}.", text::duration(self.limit.seconds));
        let (more, needed) = if !self.wait.is_timed && self.wait.awaited == Awaited::Suite {
            ("The job's times do not show how long the suite takes: run it as a job of its own to learn whether it is slow or hangs.".into(), None)
        } else if !self.wait.is_timed {
            (format!("Its passes do not show how long this wait takes: {HOW_TO_TIME}"), None)
        } else {
            // Enough for twice the timeouts, which is when the passes near the limit begin to tell.
            let wanted = (2 * rate.count).max(2 * MIN_TIMEOUTS) - rate.count;
            (
                "It is too early to tell whether it is slow or hangs.".to_owned(),
                Some((wanted * rate.total).div_ceil(rate.count.max(1))),
            )
        };
        let failures = self.timeouts().map(|(sample, _)| sample.observation);
        Some(self.analysis.question(first.record, failures, format!("{start} {more}"), needed))
    }
}

fn describe(category: Category) -> String {
    match category {
        Category::SkuUnavailable => "a machine size that the region lacks".into(),
        Category::Capacity => "a region that is out of stock".into(),
        Category::Quota => "a quota that is used up".into(),
        other => format!("another failure ({other})"),
    }
}

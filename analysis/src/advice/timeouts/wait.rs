//! Every run of one wait: a step of a test, a whole test, or a whole suite.

use std::{collections::BTreeSet, ops::RangeInclusive};

use model::{Failure, Id, Outcome, RunOutcome, Step};

use crate::{
    Analysis, FailureKind, Rate,
    judge::{Observation, Role, TestHistory},
    stats::median,
};

/// A pass this far beyond the limit shows that the limit was raised, rather than the clock's slack.
pub(super) const SLACK: f64 = 1.05;
/// Passes are often not timed step by step. With fewer timed ones than this, the test's duration stands in.
const MIN_TIMED_PASSES: usize = 3;
/// What was timed is the wait only if its failures last about as long as the limit.
const ABOUT_THE_LIMIT: RangeInclusive<f64> = 0.9..=1.25;

#[derive(Clone, Copy)]
pub(super) struct Sample<'a> {
    pub(super) record: &'a TestHistory,
    pub(super) observation: &'a Observation,
    pub(super) branch: Option<&'a str>,
    pub(super) role: Role,
    /// How long it took, or how long it had waited when it was cut off. Zero for a pass of a wait that is not timed.
    pub(super) seconds: f64,
    /// Present where it timed out.
    pub(super) timeout: Option<Timeout<'a>>,
}

#[derive(Clone, Copy)]
pub(super) struct Timeout<'a> {
    pub(super) limit_s: f64,
    pub(super) failure: &'a Failure,
}

/// What a limit is for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Awaited<'a> {
    Step(&'a str),
    /// A wait outside any step, known by the signature of its message.
    Message(Id),
    /// The limit ran out during a step that was shorter.
    Test,
    Suite,
}

#[derive(Clone)]
pub(super) struct Wait<'a> {
    pub(super) awaited: Awaited<'a>,
    /// The durations are those of the whole test or job.
    pub(super) is_whole: bool,
    /// The durations are those of this wait, with little else.
    pub(super) is_timed: bool,
    /// Its test or job now fails every time.
    pub(super) is_broken: bool,
    /// Oldest first.
    pub(super) samples: Vec<Sample<'a>>,
}

/// How a wait ended in one run, and after how long where that is known.
type Ending<'a> = (&'a Observation, Option<f64>, Option<Timeout<'a>>);

impl<'a> Wait<'a> {
    /// One for each wait of the history that ran into a stated limit.
    pub(super) fn all_of(analysis: &'a Analysis, record: &'a TestHistory) -> Vec<Self> {
        let timeouts = record.observations().filter_map(|observation| stated_timeout(analysis, observation));
        let waits: BTreeSet<Awaited<'a>> = timeouts.map(|(awaited, _)| awaited).collect();
        let own = waits.into_iter().filter(|awaited| *awaited != Awaited::Suite);
        own.map(|awaited| Self::of(analysis, record, awaited)).chain(Self::of_suite(analysis, record)).collect()
    }

    fn of(analysis: &'a Analysis, record: &'a TestHistory, awaited: Awaited<'a>) -> Self {
        let (timeline, step) = (record.timeline(), awaited.step());
        let timed =
            |o: &&&Observation| !o.is_silent && step.is_some_and(|step| passed_step(analysis, o, step).is_some());
        let is_whole = timeline.iter().filter(timed).take(MIN_TIMED_PASSES).count() < MIN_TIMED_PASSES;
        let ending = |observation: &'a Observation| {
            let whole_s = match analysis.result(observation) {
                Some(result) => result.duration_s(),
                None => analysis.run(observation).duration_s.filter(|_| observation.is_of_job()),
            };
            match stated_timeout(analysis, observation).filter(|(own, _)| *own == awaited) {
                Some((_, timeout)) if is_whole => Some((observation, whole_s, Some(timeout))),
                // The last step that a test prints has no end.
                Some((_, timeout)) => {
                    let waited = failed_step(analysis, observation, timeout.failure).and_then(|own| own.duration_s);
                    Some((observation, waited.or(Some(timeout.limit_s)), Some(timeout)))
                }
                None if is_whole => (observation.outcome == Outcome::Passed).then_some((observation, whole_s, None)),
                None if observation.is_silent => None,
                None => Some((observation, Some(passed_step(analysis, observation, step?)?), None)),
            }
        };
        Self::new(analysis, record, awaited, is_whole, timeline.into_iter().filter_map(ending).collect())
    }

    /// A suite's limit is judged by its job's runs, whichever test it cut off.
    fn of_suite(analysis: &'a Analysis, job: &'a TestHistory) -> Option<Self> {
        let timeline = if job.test().is_none() { job.timeline() } else { return None };
        let cut_off = |own: &'a Observation| {
            let tests = analysis.history.runs[own.run].test_failures().filter(|(_, failure)| failure.symptom.cut_off);
            let mut all = tests.filter_map(|(result, _)| analysis.observation(result.test(), own.run)).chain([own]);
            all.find(|o| !o.is_set_aside() && analysis.failure(o).is_some_and(|failure| failure.symptom.cut_off))
        };
        let ending = |own: &&'a Observation| {
            let run = analysis.run(own);
            match cut_off(own).filter(|observation| is_telling(observation)) {
                Some(observation) => {
                    let failure = analysis.failure(observation)?;
                    Some((
                        observation,
                        run.duration_s,
                        Some(Timeout { limit_s: tidy(failure.symptom.timeout_s?), failure }),
                    ))
                }
                None => (run.outcome == RunOutcome::Passed).then_some((*own, run.duration_s, None)),
            }
        };
        let endings: Vec<Ending<'a>> = timeline.iter().filter_map(ending).collect();
        endings.iter().find(|(.., timeout)| timeout.is_some())?;
        let mut wait = Self::new(analysis, job, Awaited::Suite, true, endings);
        wait.is_broken |= cut_off(timeline.last()?).is_some_and(|newest| newest.kind == Some(FailureKind::Breakage));
        Some(wait)
    }

    fn new(
        analysis: &'a Analysis,
        record: &'a TestHistory,
        awaited: Awaited<'a>,
        is_whole: bool,
        endings: Vec<Ending<'a>>,
    ) -> Self {
        let lasted = endings.iter().filter_map(|(_, seconds, timeout)| Some((*seconds)? / timeout.as_ref()?.limit_s));
        let is_timed = ABOUT_THE_LIMIT.contains(&median(lasted))
            && endings.iter().any(|(_, seconds, timeout)| seconds.is_some() && timeout.is_none());
        let sample = |(observation, seconds, timeout): Ending<'a>| {
            let limit_s = timeout.map(|timeout| timeout.limit_s);
            Some(Sample {
                record,
                observation,
                branch: analysis.run(observation).branch.as_deref(),
                role: analysis.groups.role_of_run(observation.run),
                seconds: if is_timed { seconds.or(limit_s)? } else { limit_s.unwrap_or(0.0) },
                timeout,
            })
        };
        let is_broken = analysis.live(record).any(|series| series.breakage().is_some());
        Self { awaited, is_whole, is_timed, is_broken, samples: endings.into_iter().filter_map(sample).collect() }
    }

    /// The same with only its outcomes.
    pub(super) fn untimed(&self) -> Self {
        let outcome =
            |sample: &Sample<'a>| Sample { seconds: sample.timeout.map_or(0.0, |timeout| timeout.limit_s), ..*sample };
        Self { is_timed: false, samples: self.samples.iter().map(outcome).collect(), ..*self }
    }

    pub(super) fn retaining(&self, keep: impl Fn(&Sample<'a>) -> bool) -> Self {
        Self { samples: self.samples.iter().copied().filter(keep).collect(), ..*self }
    }

    pub(super) fn timeouts(&self) -> impl DoubleEndedIterator<Item = (&Sample<'a>, Timeout<'a>)> + Clone {
        self.samples.iter().filter_map(|sample| Some((sample, sample.timeout?)))
    }

    pub(super) fn passes(&self) -> Vec<f64> {
        self.samples.iter().filter(|sample| sample.timeout.is_none()).map(|sample| sample.seconds).collect()
    }

    /// Where the durations are cut off under this limit. It is beyond the limit by whatever else was timed with it.
    pub(super) fn cutoff(&self, limit_s: f64) -> f64 {
        median(
            self.timeouts()
                .filter(|(_, timeout)| same_limit(timeout.limit_s, limit_s))
                .map(|(sample, _)| sample.seconds),
        )
    }

    /// The samples that speak most directly for the code: those of branches, where there are any.
    pub(super) fn direct(&self) -> Self {
        let role = self.samples.iter().map(|sample| sample.role).min();
        self.retaining(|sample| Some(sample.role) == role)
    }
}

impl<'a> Awaited<'a> {
    pub(super) fn step(self) -> Option<&'a str> {
        if let Self::Step(step) = self { Some(step) } else { None }
    }
}

pub(super) fn timeout_rate(samples: &[Sample<'_>]) -> Rate {
    samples.iter().map(|sample| sample.timeout.is_some()).collect()
}

pub(super) fn same_limit(a: f64, b: f64) -> bool {
    a <= b * SLACK && b <= a * SLACK
}

/// "Timed out after 1200.002s" is a limit of 1200 seconds.
fn tidy(seconds: f64) -> f64 {
    if seconds >= 10.0 { seconds.round() } else { (seconds * 100.0).round() / 100.0 }
}

/// A breakage has its own advice, and an outage or a pull request's own bug says nothing about the limit.
fn is_telling(observation: &Observation) -> bool {
    matches!(observation.kind, Some(FailureKind::Flake | FailureKind::Undecided))
}

/// A timeout, with the limit that its message or its report states.
pub(super) fn timeout_in<'a>(analysis: &'a Analysis, observation: &Observation) -> Option<(&'a Failure, Option<f64>)> {
    let of_outage = observation.position.is_none() && analysis.outages[observation.run];
    let failure = if is_telling(observation) && !of_outage { analysis.failure(observation)? } else { return None };
    let stated =
        || failed_step(analysis, observation, failure).and_then(|own| own.limit_s).or(failure.symptom.timeout_s);
    is_timeout(failure).then(|| (failure, stated().map(tidy).filter(|limit_s| *limit_s > 0.0)))
}

fn stated_timeout<'a>(analysis: &'a Analysis, observation: &Observation) -> Option<(Awaited<'a>, Timeout<'a>)> {
    let (failure, Some(limit_s)) = timeout_in(analysis, observation)? else { return None };
    let step_s = failed_step(analysis, observation, failure).and_then(|own| own.duration_s);
    let awaited = match &failure.step {
        _ if failure.symptom.cut_off => Awaited::Suite,
        Some(_) if step_s.is_some_and(|seconds| seconds < ABOUT_THE_LIMIT.start() * limit_s) => Awaited::Test,
        Some(step) => Awaited::Step(step),
        None => Awaited::Message(failure.symptom.signature),
    };
    Some((awaited, Timeout { limit_s, failure }))
}

fn failed_step<'a>(analysis: &'a Analysis, observation: &Observation, failure: &Failure) -> Option<&'a Step> {
    steps_of(analysis, observation).iter().find(|own| own.failed && Some(&own.text) == failure.step.as_ref())
}

/// By its symptom, whatever the cause behind it.
pub(crate) fn is_timeout(failure: &Failure) -> bool {
    failure.symptom.category.is_timeout() || failure.symptom.timeout_s.is_some()
}

fn steps_of<'a>(analysis: &'a Analysis, observation: &Observation) -> &'a [Step] {
    analysis.result(observation).map_or(&analysis.run(observation).steps, |result| result.steps())
}

/// Where a test does the step several times, the longest decides whether it times out.
fn passed_step(analysis: &Analysis, observation: &Observation, step: &str) -> Option<f64> {
    let own = steps_of(analysis, observation).iter().filter(|own| own.text == step);
    own.clone().filter_map(|own| own.duration_s).reduce(f64::max).filter(|_| own.clone().all(|own| !own.failed))
}

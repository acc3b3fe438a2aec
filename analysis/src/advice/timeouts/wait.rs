//! Every run of one wait: a step of a test, or the whole test where its steps are not timed.

use std::collections::BTreeSet;

use model::{Failure, Outcome, Step};

use crate::{
    Analysis, FailureKind, Rate,
    judge::{Observation, Role, Track},
    stats::median,
};

/// A pass this far beyond the limit shows that the limit was raised, rather than the clock's slack.
pub(super) const SLACK: f64 = 1.05;
/// Passes are often not timed step by step. With fewer timed ones than this, the test's duration stands in.
const MIN_TIMED_PASSES: usize = 3;

#[derive(Clone, Copy)]
pub(super) struct Sample<'a> {
    pub(super) track: &'a Track,
    pub(super) observation: &'a Observation,
    pub(super) branch: Option<&'a str>,
    pub(super) role: Role,
    /// How long it took, or how long it had waited when it was cut off.
    pub(super) seconds: f64,
    /// Present where it timed out.
    pub(super) timeout: Option<Timeout<'a>>,
}

#[derive(Clone, Copy)]
pub(super) struct Timeout<'a> {
    pub(super) limit_s: f64,
    pub(super) failure: &'a Failure,
}

#[derive(Clone)]
pub(super) struct Wait<'a> {
    pub(super) step: Option<&'a str>,
    /// The durations are those of the whole test or job.
    pub(super) is_whole: bool,
    /// Oldest first.
    pub(super) samples: Vec<Sample<'a>>,
}

impl<'a> Wait<'a> {
    /// One for each step in which the track timed out.
    pub(super) fn all_of(analysis: &'a Analysis, track: &'a Track) -> Vec<Self> {
        let timeouts = track.observations().filter_map(|observation| timeout_in(analysis, observation));
        let steps: BTreeSet<Option<&str>> = timeouts.map(|failure| failure.step.as_deref()).collect();
        steps.into_iter().map(|step| Self::of(analysis, track, step)).collect()
    }

    fn of(analysis: &'a Analysis, track: &'a Track, step: Option<&'a str>) -> Self {
        let mut timeline = track.timeline();
        timeline.retain(|observation| !observation.is_silent);
        let timed =
            |observation: &&&Observation| step.is_some_and(|step| passed_step(analysis, observation, step).is_some());
        let is_whole = timeline.iter().filter(timed).take(MIN_TIMED_PASSES).count() < MIN_TIMED_PASSES;
        let sample = |observation: &'a Observation| {
            let whole_s = || {
                analysis.result(observation).map_or(analysis.run(observation).duration_s, |result| result.duration_s())
            };
            let (seconds, timeout) =
                match timeout_in(analysis, observation).filter(|failure| failure.step.as_deref() == step) {
                    Some(failure) => {
                        let own = steps_of(analysis, observation)
                            .iter()
                            .find(|own| own.failed && Some(own.text.as_str()) == step);
                        let waited = if is_whole { whole_s() } else { own.and_then(|own| own.duration_s) };
                        let stated = own.and_then(|own| own.limit_s).or(failure.symptom.timeout_s);
                        let limit_s = tidy(stated.or(waited)?);
                        (waited.unwrap_or(limit_s), Some(Timeout { limit_s, failure }))
                    }
                    None if is_whole => (whole_s().filter(|_| observation.outcome == Outcome::Passed)?, None),
                    None => (passed_step(analysis, observation, step?)?, None),
                };
            let (branch, role) =
                (analysis.run(observation).branch.as_deref(), analysis.lanes.role_of_run(observation.run));
            Some(Sample { track, observation, branch, role, seconds, timeout })
        };
        Self { step, is_whole, samples: timeline.into_iter().filter_map(sample).collect() }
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
fn timeout_in<'a>(analysis: &'a Analysis, observation: &Observation) -> Option<&'a Failure> {
    let counts = matches!(observation.kind, Some(FailureKind::Flake | FailureKind::Undecided));
    let of_outage = observation.position.is_none() && analysis.outages[observation.run];
    let failure = if counts && !of_outage { analysis.failure(observation)? } else { return None };
    is_timeout(failure).then_some(failure)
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

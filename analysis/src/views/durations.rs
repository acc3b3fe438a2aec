use std::collections::BTreeMap;

use model::{Id, Outcome};
use serde::Serialize;
use utoipa::ToSchema;

use super::index::Seen;
use crate::{Advice, AdviceState, advice::is_timeout, stats::median};

const MAX_STEPS: usize = 12;
const MAX_BINS: f64 = 32.0;
/// Widths that put the axis' marks on times that a person would name.
const BIN_WIDTHS_S: [f64; 18] =
    [0.001, 0.005, 0.01, 0.05, 0.1, 0.25, 0.5, 1.0, 2.0, 5.0, 10.0, 15.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1800.0];

/// A histogram of how long one step took.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Durations {
    /// Null for the test as a whole.
    pub step: Option<String>,
    pub passes: usize,
    pub timeouts: usize,
    /// Of the passes.
    pub median_s: Option<f64>,
    /// The limit that last ran out. Only a timeout reveals it.
    pub limit_s: Option<f64>,
    pub proposed_s: Option<f64>,
    /// The first bin starts at zero, and the last reaches past both limits.
    pub bin_s: f64,
    pub bins: Vec<Bin>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, ToSchema)]
pub struct Bin {
    pub passed: usize,
    pub timed_out: usize,
}

#[derive(Default)]
struct Samples {
    passed: Vec<f64>,
    timed_out: Vec<f64>,
    limit_s: Option<f64>,
}

/// The steps that time out come first, then the slowest, then the whole test. `results` is oldest first.
pub(super) fn of(test: Id, results: &[Seen<'_>], advice: &[Advice]) -> Vec<Durations> {
    let mut by_step: BTreeMap<Option<&str>, Samples> = BTreeMap::new();
    for result in results.iter().filter_map(|seen| seen.result) {
        let timeout = result.failure().filter(|failure| is_timeout(failure));
        let stated = timeout.and_then(|failure| failure.symptom.timeout_s);
        for step in result.steps() {
            let (samples, limit_s) = (by_step.entry(Some(&step.text)).or_default(), step.limit_s.or(stated));
            if !step.failed {
                samples.passed.extend(step.duration_s);
            } else if timeout.is_some() || limit_s.is_some() {
                samples.timed_out.extend(step.duration_s.or(limit_s));
                samples.limit_s = limit_s.or(samples.limit_s);
            }
        }
        let whole = by_step.entry(None).or_default();
        match timeout {
            None if result.outcome() == Outcome::Passed => whole.passed.extend(result.duration_s()),
            None => {}
            Some(failure) => {
                whole.timed_out.extend(result.duration_s());
                whole.limit_s = stated.filter(|_| failure.step.is_none()).or(whole.limit_s);
            }
        }
    }
    let histogram = |(step, samples): (Option<&str>, Samples)| {
        let is_about = |advice: &&Advice| {
            advice.state == AdviceState::Open && advice.step.as_deref() == step && advice.test_ids.contains(&test)
        };
        let timing = advice.iter().filter(is_about).find(|advice| advice.current_s.is_some());
        samples.into_histogram(step, timing)
    };
    let mut all: Vec<Durations> = by_step.into_iter().filter_map(histogram).collect();
    all.sort_by(|a, b| {
        let slower = b.median_s.unwrap_or(0.0).total_cmp(&a.median_s.unwrap_or(0.0));
        (a.step.is_none(), b.timeouts).cmp(&(b.step.is_none(), a.timeouts)).then(slower)
    });
    all.truncate(MAX_STEPS);
    all
}

impl Samples {
    fn into_histogram(self, step: Option<&str>, advice: Option<&Advice>) -> Option<Durations> {
        let limit_s = advice.and_then(|advice| advice.current_s).or(self.limit_s);
        let proposed_s = advice.and_then(|advice| advice.proposed_s);
        let longest = self.passed.iter().chain(&self.timed_out).copied().reduce(f64::max).filter(|s| *s > 0.0)?;
        let reach = 1.05 * limit_s.into_iter().chain(proposed_s).fold(longest, f64::max);
        if !reach.is_finite() {
            return None;
        }
        let fitting = BIN_WIDTHS_S.into_iter().find(|width| reach / width <= MAX_BINS);
        let bin_s = fitting.unwrap_or_else(|| (reach / MAX_BINS / 3600.0).ceil() * 3600.0);
        let mut bins = vec![Bin::default(); (reach / bin_s) as usize + 1];
        self.passed.iter().for_each(|seconds| bins[(seconds / bin_s) as usize].passed += 1);
        self.timed_out.iter().for_each(|seconds| bins[(seconds / bin_s) as usize].timed_out += 1);
        Some(Durations {
            step: step.map(Into::into),
            passes: self.passed.len(),
            timeouts: self.timed_out.len(),
            median_s: (!self.passed.is_empty()).then(|| median(self.passed.iter().copied())),
            limit_s,
            proposed_s,
            bin_s,
            bins,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_sample_falls_in_one_of_few_bins_at_any_scale() {
        for longest in [0.0004, 0.9, 59.0, 1200.002, 86_400.0, 1e12] {
            let samples =
                Samples { passed: vec![0.0, longest / 2.0], timed_out: vec![longest], limit_s: Some(longest) };
            let bins = samples.into_histogram(None, None).unwrap().bins;
            assert!(bins.len() <= MAX_BINS as usize + 1, "{longest}");
            assert_eq!(bins.iter().map(|bin| bin.passed + bin.timed_out).sum::<usize>(), 3);
        }
    }
}

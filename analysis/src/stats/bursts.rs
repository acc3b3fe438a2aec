//! Failures come in bursts, so a series of them tells less than as many independent trials would.

use statrs::distribution::{ContinuousCDF, StudentsT};

use super::{Rate, has_stopped};

/// A few weeks seldom show how slowly a rate wanders. This is what real histories needed: see `docs/method.md`.
const LEAST_DESIGN_EFFECT: f64 = 1.4;
const NORMAL_QUANTILE: f64 = 1.959_964;

/// How many runs of this series are worth one independent trial.
///
/// It compares the spread of overlapping batches' means with what independence would give, and allows for there being
/// few batches as Korn and Graubard do.
pub(crate) fn design_effect(failed: &[bool]) -> f64 {
    let rate: Rate = failed.iter().copied().collect();
    let (runs, mean) = (failed.len() as f64, rate.or_zero());
    let batch = (0.7 * runs.sqrt()).round();
    if batch < 2.0 || rate.count < 2 || rate.rest() < 2 {
        return LEAST_DESIGN_EFFECT;
    }
    let (first, later) = failed.split_at(batch as usize);
    let mut sum = first.iter().filter(|failed| **failed).count() as f64;
    let mut squares = (sum / batch - mean).powi(2);
    for (entering, leaving) in later.iter().zip(failed) {
        sum += f64::from(*entering) - f64::from(*leaving);
        squares += (sum / batch - mean).powi(2);
    }
    let variance = runs * batch * squares / ((runs - batch) * (runs - batch + 1.0));
    let batches = StudentsT::new(0.0, 1.0, 1.5 * (runs / batch - 1.0));
    let doubt = batches.map_or(1.0, |t| (t.inverse_cdf(0.975) / NORMAL_QUANTILE).powi(2));
    (doubt * variance / (mean * (1.0 - mean))).max(LEAST_DESIGN_EFFECT)
}

/// Whether the passes that a series ends with are too many for a pause between two bursts.
pub(crate) fn has_ended(failed: &[bool]) -> bool {
    let Some(last) = failed.iter().rposition(|failed| *failed) else { return true };
    let after_a_pass = failed[..=last].windows(2).filter(|pair| !pair[0]).map(|pair| pair[1]);
    has_stopped(after_a_pass.collect(), failed.len() - last - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn series(pattern: &str, times: usize) -> Vec<bool> {
        pattern.repeat(times).chars().map(|mark| mark == 'x').collect()
    }

    #[test]
    fn failures_in_bursts_are_worth_less_than_as_many_apart() {
        assert_eq!(design_effect(&series("x....", 40)), LEAST_DESIGN_EFFECT);
        assert!((4.0..7.0).contains(&design_effect(&series(&["x".repeat(8), ".".repeat(32)].concat(), 5))));
        assert_eq!([&[][..], &[true], &[true; 50]].map(design_effect), [LEAST_DESIGN_EFFECT; 3]);
    }

    #[test]
    fn bursts_need_a_longer_silence() {
        let then_silent = |pattern, times| has_ended(&[series(pattern, times), series(".", 20)].concat());
        assert!(then_silent("x.", 15));
        assert!(!then_silent("xxxxx.....", 3));
    }
}

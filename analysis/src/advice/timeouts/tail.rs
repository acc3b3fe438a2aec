//! Whether the waits that timed out were merely slow, and if so how long a limit they need.

use super::wait::{SLACK, Wait, same_limit};
use crate::{
    Rate,
    stats::{LogNormal, quantile},
};

/// Passes above this share of the limit are near it.
pub(super) const NEAR: f64 = 0.75;
const MIN_PASSES: usize = 8;
const MIN_NEAR: usize = 3;
/// Of the waits that got near the limit, this share must then have finished for the rest to be merely slow.
const MIN_FINISHING: f64 = 0.25;
/// And of those that got this far, this share.
const AT_LIMIT: f64 = 0.9;
const MIN_AT_LIMIT: f64 = 0.07;
/// With so many passes near the limit and none at it, the gap is real.
const GAP_PASSES: usize = 20;
const QUANTILE: f64 = 0.99;
const HEADROOM: f64 = 1.1;
/// A raise is worth making from here, and credible up to there.
const RAISE: std::ops::RangeInclusive<f64> = 1.2..=3.0;

pub(super) enum Tail {
    Slow(Proposal),
    /// The passes end far below the limit.
    Hang,
    Unclear,
}

pub(super) struct Proposal {
    /// How much longer the wait must be allowed to take.
    pub(super) limit_s: f64,
    /// The share that would still time out: by the fitted curve, and if the tail thins no faster than at the limit.
    pub(super) remaining: (f64, f64),
}

/// Of the waits that were still going near the cutoff, those that finished before it.
pub(super) fn finishing(wait: &Wait<'_>, cutoff: f64) -> Rate {
    let near = wait.samples.iter().filter(|sample| sample.seconds >= NEAR * cutoff);
    near.map(|sample| sample.timeout.is_none() && sample.seconds <= SLACK * cutoff).collect()
}

pub(super) fn judge(wait: &Wait<'_>, limit_s: f64) -> Tail {
    let (cutoff, passes) = (wait.cutoff(limit_s), wait.passes());
    let finishing = finishing(wait, cutoff);
    // A steady wait can end well into the last quarter and still leave a gap before the limit.
    let at_limit = passes.iter().filter(|seconds| **seconds >= AT_LIMIT * cutoff).count();
    let is_gapless = at_limit as f64 >= MIN_AT_LIMIT * (at_limit + finishing.rest()) as f64;
    if !wait.is_timed || passes.len() < MIN_PASSES {
        Tail::Unclear
    } else if at_limit == 0 && finishing.count >= GAP_PASSES {
        Tail::Hang
    } else if is_gapless && finishing.count >= MIN_NEAR && finishing.or_zero() >= MIN_FINISHING {
        propose(wait, &passes, limit_s, finishing).map_or(Tail::Unclear, Tail::Slow)
    } else if finishing.high() < 2.0 * MIN_FINISHING && finishing.or_zero() < MIN_FINISHING / 2.0
        || quantile(passes, 1.0) < 0.6 * cutoff
    {
        Tail::Hang
    } else {
        Tail::Unclear
    }
}

fn propose(wait: &Wait<'_>, passes: &[f64], limit_s: f64, finishing: Rate) -> Option<Proposal> {
    let cutoff = wait.cutoff(limit_s);
    let cut_off: Vec<f64> = wait
        .timeouts()
        .map(|(sample, timeout)| if same_limit(timeout.limit_s, limit_s) { cutoff } else { sample.seconds })
        .collect();
    // Those cut off under an older, lower limit cannot say whether they would have reached this one.
    let known = passes.len() + cut_off.iter().filter(|seconds| **seconds >= cutoff).count();
    let (over, near) = (Rate::new(finishing.rest(), known), Rate::new(finishing.total, known));
    let within = |rate: Rate, share: f64| (rate.low()..=rate.high()).contains(&share);
    let finishes = |fit: &LogNormal| 1.0 - fit.share_above(cutoff) / fit.share_above(NEAR * cutoff);
    let agrees = |fit: &LogNormal| {
        within(over, fit.share_above(cutoff))
            && within(near, fit.share_above(NEAR * cutoff))
            && within(finishing, finishes(fit))
    };
    // Durations with two humps or a heavy tail fit no one curve, so less and less of the fast end is used.
    let floors = [0.0, quantile(passes.iter().copied(), 0.5).min(NEAR * cutoff), 0.5 * cutoff, NEAR * cutoff];
    let fits: Vec<LogNormal> = floors.iter().filter_map(|floor| LogNormal::fit(passes, &cut_off, *floor)).collect();
    let fit = fits.iter().find(|fit| agrees(fit)).or(fits.last())?;

    let wanted = limit_s + fit.quantile(QUANTILE) * HEADROOM - cutoff;
    let proposed = round_up(wanted.clamp(RAISE.start() * limit_s, RAISE.end() * limit_s));
    let new_cutoff = cutoff + proposed - limit_s;
    let flat = over.high() * (1.0 - finishing.low()).powf((new_cutoff / cutoff).ln() / -NEAR.ln());
    let fitted = fit.share_above(new_cutoff);
    Some(Proposal { limit_s: proposed, remaining: (fitted, flat.max(fitted)) })
}

/// Up to a figure that a person would choose. One that is all but reached will do.
pub(super) fn round_up(seconds: f64) -> f64 {
    const STEPS: [f64; 11] = [1800.0, 900.0, 300.0, 60.0, 30.0, 15.0, 5.0, 1.0, 0.5, 0.1, 0.01];
    let step = STEPS.into_iter().find(|step| *step <= seconds / 4.0).unwrap_or(0.001);
    ((0.97 * seconds / step).ceil() * step * 1000.0).round() / 1000.0
}

#[cfg(test)]
mod tests {
    #[test]
    fn limits_are_rounded_as_a_person_would() {
        assert_eq!(
            [0.33, 2.7, 43.0, 500.0, 1700.0, 1822.0, 1900.0, 9500.0].map(super::round_up),
            [0.33, 3.0, 45.0, 540.0, 1800.0, 1800.0, 2100.0, 10800.0]
        );
    }
}

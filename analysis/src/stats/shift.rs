//! Finds where durations got longer. It works on ranks, so a few hangs or a heavy tail do not sway it, and a wait
//! that was cut off at its limit needs no true length.

use std::ops::Range;

use statrs::statistics::{Data, OrderStatistics, RankTieBreaker};

use super::{MIN_SEGMENT, median, quantile};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Slowdown {
    pub(crate) slow: Range<usize>,
    /// Medians.
    pub(crate) before: f64,
    pub(crate) during: f64,
    /// It may have begun this many values earlier or later: a shift that is small beside the spread is hard to place.
    pub(crate) doubt: usize,
}

/// Every stretch whose median is at least `ratio` times the level before it, where the ranks part by at least
/// `z` standard deviations.
pub(crate) fn slowdowns(values: &[f64], z: f64, ratio: f64) -> Vec<Slowdown> {
    let mut found: Vec<Slowdown> = Vec::new();
    let mut usual = f64::INFINITY;
    for level in levels(values, z) {
        let typical = median(values[level.clone()].iter().copied());
        match found.last_mut() {
            _ if typical <= usual * ratio => usual = usual.min(typical),
            Some(last) if last.slow.end == level.start => (last.slow.end, last.during) = (level.end, typical),
            _ => {
                let earlier = || values[..level.start].iter().copied();
                // The interquartile range of a normal distribution is 1.35 standard deviations.
                let spread = (quantile(earlier(), 0.75) / quantile(earlier(), 0.25)).ln() / 1.35;
                let doubt = (8.0 * (spread / (typical / usual).ln()).powi(2)) as usize;
                found.push(Slowdown { doubt: doubt.min(level.len() - 1), slow: level, before: usual, during: typical });
            }
        }
    }
    found
}

/// Binary segmentation, in order.
fn levels(values: &[f64], z: f64) -> Vec<Range<usize>> {
    let (mut levels, mut pending) = (Vec::new(), Vec::from_iter((!values.is_empty()).then_some(0..values.len())));
    while let Some(range) = pending.pop() {
        let scores = split_scores(&values[range.clone()]);
        let allowed = MIN_SEGMENT..=range.len().saturating_sub(MIN_SEGMENT);
        match allowed.max_by(|a, b| scores[*a].abs().total_cmp(&scores[*b].abs())).filter(|at| scores[*at].abs() >= z) {
            Some(at) => pending.extend([range.start + at..range.end, range.start..range.start + at]),
            None => levels.push(range),
        }
    }
    levels
}

/// The Mann–Whitney statistic in standard deviations: positive where `these` tend to be larger than `others`.
pub(crate) fn rank_sum_z(these: &[f64], others: &[f64]) -> f64 {
    split_scores(&[others, these].concat())[others.len()]
}

/// For each place, [`rank_sum_z`] of the values from there on against those before.
fn split_scores(values: &[f64]) -> Vec<f64> {
    let n = values.len() as f64;
    let centred: Vec<f64> =
        Data::new(values.to_vec()).ranks(RankTieBreaker::Average).iter().map(|rank| rank - (n + 1.0) / 2.0).collect();
    let spread = centred.iter().map(|rank| rank * rank).sum::<f64>() / (n * (n - 1.0));
    let mut sum = 0.0;
    let score = |(at, rank): (usize, &f64)| {
        sum += rank;
        let variance = spread * (at + 1) as f64 * (n - (at + 1) as f64);
        if variance > 0.0 { -sum / variance.sqrt() } else { 0.0 }
    };
    [0.0].into_iter().chain(centred.iter().enumerate().map(score)).collect()
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn the_rank_sum_agrees_with_scipy() {
        // scipy.stats.mannwhitneyu(…, method="asymptotic", use_continuity=False), which corrects for ties.
        let z = rank_sum_z(&[3.0, 5.0, 5.0, 8.0, 9.0, 12.0], &[1.0, 2.0, 3.0, 4.0, 5.0]);
        assert!((z - 2.123_876_812).abs() < 1e-8, "{z}");
        assert_eq!(rank_sum_z(&[1.0, 1.0], &[1.0]), 0.0);
        assert_eq!(rank_sum_z(&[], &[]), 0.0);
    }

    #[test]
    fn a_slowdown_is_found_with_its_start_and_its_end() {
        let rng = &mut StdRng::seed_from_u64(1);
        let mut level = |length: usize, seconds: f64| -> Vec<f64> {
            (0..length).map(|_| seconds * rng.random_range(0.8..1.2)).collect()
        };
        let found = slowdowns(&[level(60, 100.0), level(50, 200.0), level(60, 100.0)].concat(), 4.0, 1.25);
        assert!(
            matches!(&found[..], [one] if one.slow.start.abs_diff(60) <= 2 && one.slow.end.abs_diff(110) <= 2),
            "{found:?}"
        );
        assert_eq!(slowdowns(&[level(60, 200.0), level(60, 100.0)].concat(), 4.0, 1.25), []);
        assert_eq!(slowdowns(&level(200, 100.0), 4.0, 1.25), []);
    }
}

//! Splits a series of passes and failures where its failure rate changed.
//!
//! It finds the most probable split exactly, by dynamic programming. A segment is of one of three sorts: it never
//! fails, it always fails, or it fails at some rate in between. Each change must pay for itself in likelihood.

use std::{borrow::Cow, ops::Range, sync::LazyLock};

/// The shortest segment, and so the fewest failures in a row that can be a breakage.
pub(crate) const MIN_SEGMENT: usize = 3;

/// The prior chance of a change between two runs.
const HAZARD: f64 = 1.0 / 400.0;
const NEVER_FAILS: f64 = 0.45;
const ALWAYS_FAILS: f64 = 0.15;
const SOMETIMES_FAILS: f64 = 0.4;
/// The Beta prior of a rate in between: more likely low than high.
const ALPHA: f64 = 0.5;
const BETA: f64 = 1.0;
/// How many earlier cuts each cut is tried against, which keeps a very long and restless series linear.
const MAX_CANDIDATES: usize = 400;

/// The index at which each segment after the first begins.
pub(crate) fn change_points(failed: &[bool]) -> Vec<usize> {
    // A flaky test that broke and was mended goes back to its old rate. Cutting out such streaks first lets that be
    // one rate, where the most probable split would have to pay for two.
    let streaks = unlikely_streaks(failed);
    let kept: Vec<usize> = (0..failed.len()).filter(|at| !streaks.iter().any(|streak| streak.contains(at))).collect();
    let rest: Vec<bool> = kept.iter().map(|at| failed[*at]).collect();
    let ends = streaks.iter().flat_map(|streak| [streak.start, streak.end]).filter(|at| (1..failed.len()).contains(at));
    let mut changes: Vec<usize> = most_probable_split(&rest).into_iter().map(|at| kept[at]).chain(ends).collect();
    changes.sort_unstable();
    changes.dedup();
    changes
}

/// Failures in a row that the rate on either side of them would hardly give anywhere in so long a series.
fn unlikely_streaks(failed: &[bool]) -> Vec<Range<usize>> {
    const SIDE: usize = 60;
    const SURPRISE: f64 = 0.02;
    let streaks =
        failed.chunk_by(|a, b| a == b).scan(0, |next, same| Some(std::mem::replace(next, *next + same.len())..*next));
    let is_unlikely = |streak: &Range<usize>| {
        let sides = [
            &failed[streak.start.saturating_sub(SIDE)..streak.start],
            &failed[streak.end..failed.len().min(streak.end + SIDE)],
        ];
        let rate_in =
            |side: &&[bool]| (side.iter().filter(|failed| **failed).count() + 1) as f64 / (side.len() + 2) as f64;
        let rate = sides.iter().filter(|side| !side.is_empty()).map(rate_in).fold(0.0, f64::max);
        (0.1..0.6).contains(&rate) && failed.len() as f64 * rate.powi(streak.len() as i32) < SURPRISE
    };
    streaks.filter(|streak| failed[streak.start] && streak.len() >= MIN_SEGMENT).filter(is_unlikely).collect()
}

fn most_probable_split(failed: &[bool]) -> Vec<usize> {
    let length = failed.len();
    // The best cut is never inside a streak, so only the ends of streaks are tried.
    let mut cuts = vec![(0, 0)];
    let mut failures = 0;
    for (at, fails) in failed.iter().enumerate() {
        failures += usize::from(*fails);
        if failed.get(at + 1) != Some(fails) {
            cuts.push((at + 1, failures));
        }
    }
    if cuts.len() <= 2 {
        return Vec::new();
    }
    let (evidence, penalty) = (Evidence::covering(length), HAZARD.ln());
    // For each cut: the best score of all that is before it, and the cut at which its last segment begins.
    let mut best = vec![(0.0, 0)];
    let mut candidates: Vec<usize> = vec![0];
    for (index, &(end, failures_to_end)) in cuts.iter().enumerate().skip(1) {
        let score = |&from: &usize| {
            let (start, failures_to_start) = cuts[from];
            let too_short = end - start < MIN_SEGMENT && end - start < length;
            if too_short {
                f64::NEG_INFINITY
            } else {
                best[from].0 + evidence.of(failures_to_end - failures_to_start, end - start) + penalty
            }
        };
        let scores: Vec<f64> = candidates.iter().map(score).collect();
        let ranked = || scores.iter().copied().zip(candidates.iter().copied());
        best.push(ranked().fold((f64::NEG_INFINITY, 0), |a, b| if b.0 > a.0 { b } else { a }));
        if candidates.len() >= MAX_CANDIDATES {
            let worst = (0..scores.len() - MIN_SEGMENT).min_by(|a, b| scores[*a].total_cmp(&scores[*b]));
            candidates.remove(worst.unwrap_or(0));
        }
        candidates.push(index);
    }
    let starts = std::iter::successors(Some(cuts.len() - 1), |&cut| Some(best[cut].1).filter(|&from| from > 0));
    let mut changes: Vec<usize> = starts.skip(1).map(|cut| cuts[cut].0).collect();
    changes.reverse();
    changes
}

/// The log marginal likelihood of a segment, from tables of rising factorials.
#[derive(Clone)]
struct Evidence {
    failures: Vec<f64>,
    passes: Vec<f64>,
    all: Vec<f64>,
}

impl Evidence {
    /// The tables cost more than the split of a quiet series, so those of a usual length are made once.
    fn covering(length: usize) -> Cow<'static, Self> {
        const USUAL: usize = 4096;
        static TABLES: LazyLock<Evidence> = LazyLock::new(|| Evidence::up_to(USUAL));
        if length <= USUAL { Cow::Borrowed(&TABLES) } else { Cow::Owned(Self::up_to(length)) }
    }

    fn up_to(length: usize) -> Self {
        let rising = |from: f64| -> Vec<f64> {
            let terms = (0..=length).map(|n| (from + n as f64).ln());
            terms.scan(0.0, |sum, term| Some(std::mem::replace(sum, *sum + term))).collect()
        };
        Self { failures: rising(ALPHA), passes: rising(BETA), all: rising(ALPHA + BETA) }
    }

    fn of(&self, failures: usize, length: usize) -> f64 {
        let sometimes =
            SOMETIMES_FAILS.ln() + self.failures[failures] + self.passes[length - failures] - self.all[length];
        match failures {
            0 => (NEVER_FAILS + sometimes.exp()).ln(),
            _ if failures == length => (ALWAYS_FAILS + sometimes.exp()).ln(),
            _ => sometimes,
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    fn series(rng: &mut StdRng, parts: &[(usize, f64)]) -> Vec<bool> {
        parts
            .iter()
            .flat_map(|&(length, rate)| (0..length).map(|_| rng.random_bool(rate)).collect::<Vec<_>>())
            .collect()
    }

    #[test]
    fn a_breakage_is_cut_out_exactly() {
        let rng = &mut StdRng::seed_from_u64(1);
        assert_eq!(change_points(&series(rng, &[(50, 0.0), (3, 1.0)])), [50]);
        assert_eq!(change_points(&series(rng, &[(50, 0.0), (8, 1.0), (90, 0.0)])), [50, 58]);
        assert!(change_points(&series(rng, &[(50, 0.0), (1, 1.0), (50, 0.0)])).is_empty());
        assert!(change_points(&[]).is_empty() && change_points(&[true, false]).is_empty());
    }

    #[test]
    fn a_steady_rate_is_rarely_split() {
        let rng = &mut StdRng::seed_from_u64(2);
        for (length, rate) in [(28, 0.3), (170, 0.05), (170, 0.2), (170, 0.5)] {
            let split = (0..300).filter(|_| !change_points(&series(rng, &[(length, rate)])).is_empty()).count();
            assert!(split <= 9, "{split} of 300 series of {length} at {rate}");
        }
    }

    #[test]
    fn the_start_of_a_flake_is_found_even_in_a_very_long_series() {
        let rng = &mut StdRng::seed_from_u64(3);
        let near = |changes: Vec<usize>, at: usize| changes.first().is_some_and(|first| first.abs_diff(at) <= 30);
        assert!((0..100).filter(|_| near(change_points(&series(rng, &[(90, 0.0), (70, 0.3)])), 90)).count() >= 97);
        assert!(near(change_points(&series(rng, &[(3000, 0.2), (2000, 0.6)])), 3000));
    }
}

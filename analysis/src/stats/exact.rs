//! Exact tests on counts.

use statrs::function::factorial::ln_binomial;

use super::Rate;

/// A group's failures beside those of everything that it is compared with.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Table {
    pub(crate) group: Rate,
    pub(crate) others: Rate,
}

impl Table {
    /// The fewest failures that the group could have had, and the chance of each number from there, if failures
    /// fell at random (the hypergeometric distribution).
    fn by_chance(self) -> (usize, Vec<f64>) {
        let all = self.group + self.others;
        let choose = |n: usize, k: usize| ln_binomial(n as u64, k as u64);
        let least = all.count.saturating_sub(self.others.total);
        let chance =
            |k| choose(self.group.total, k) + choose(self.others.total, all.count - k) - choose(all.total, all.count);
        (least, (least..=all.count.min(self.group.total)).map(|k| chance(k).exp()).collect())
    }
}

/// The chance that the group has this many failures or more, over all strata together, if it is no different.
/// One stratum makes it Fisher's one-sided test; several make it the exact Mantel–Haenszel test.
pub(crate) fn excess_p_value(strata: impl IntoIterator<Item = Table>) -> f64 {
    let (mut excess, mut chances) = (0, vec![1.0]);
    for table in strata {
        let (least, of_stratum) = table.by_chance();
        excess += table.group.count - least;
        let mut convolved = vec![0.0; chances.len() + of_stratum.len() - 1];
        for (i, a) in chances.iter().enumerate() {
            for (sum, b) in convolved[i..].iter_mut().zip(&of_stratum) {
                *sum += a * b;
            }
        }
        chances = convolved;
    }
    chances[excess..].iter().sum::<f64>().min(1.0)
}

/// Which p-values stand when the share of false ones among them is held to `rate` (Benjamini–Hochberg).
pub(crate) fn discoveries(p_values: &[f64], rate: f64) -> Vec<bool> {
    let mut sorted = p_values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let step = rate / sorted.len() as f64;
    let threshold = sorted.iter().enumerate().rfind(|(rank, p)| **p <= (rank + 1) as f64 * step).map(|(_, p)| *p);
    p_values.iter().map(|p| threshold.is_some_and(|threshold| *p <= threshold)).collect()
}

/// Whether `passes` in a row after failing at the rate `before` is too long a streak for chance.
pub(crate) fn has_stopped(before: Rate, passes: usize) -> bool {
    /// Calling a live problem over is costly, and many are looked at.
    const SURPRISE: f64 = 0.005;
    chance_of_none(before, passes) < SURPRISE
}

/// The chance that what happened at the rate `before` does not happen in the next `trials`. It is the predictive one
/// under a uniform prior, which allows for the rate itself being uncertain.
pub(crate) fn chance_of_none(before: Rate, trials: usize) -> f64 {
    (0..trials).map(|n| (before.rest() + 1 + n) as f64 / (before.total + 2 + n) as f64).product()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(count: usize, total: usize, other_count: usize, other_total: usize) -> Table {
        Table { group: Rate::new(count, total), others: Rate::new(other_count, other_total) }
    }

    #[test]
    fn exact_tests_agree_with_scipy() {
        let close = |p: f64, expected: f64| assert!((p / expected - 1.0).abs() < 1e-6, "{p} is not {expected}");
        // scipy.stats.fisher_exact(…, alternative="greater")
        close(excess_p_value([table(9, 28, 0, 28)]), 9.116_854_29e-4);
        close(excess_p_value([table(30, 100, 20, 200)]), 2.009_126_79e-5);
        // The sum over products of scipy.stats.hypergeom.pmf.
        close(excess_p_value([table(4, 8, 2, 12), table(4, 10, 1, 20)]), 7.999_532_82e-3);
        close(excess_p_value([table(0, 0, 3, 9)]), 1.0);
        close(excess_p_value([]), 1.0);
    }

    #[test]
    fn discoveries_agree_with_scipy() {
        // scipy.stats.false_discovery_control gives 0.0672, 0.008, 0.205, 0.032, 0.0672, 0.0672, 0.08 and 0.0846.
        let p = [0.042, 0.001, 0.205, 0.008, 0.039, 0.041, 0.06, 0.074];
        assert_eq!(discoveries(&p, 0.05), [false, true, false, true, false, false, false, false]);
        assert_eq!(discoveries(&p, 0.07), [true, true, false, true, true, true, false, false]);
    }

    #[test]
    fn a_rare_failure_needs_a_longer_silence_than_a_constant_one() {
        assert!(has_stopped(Rate::new(10, 10), 3));
        assert!(!has_stopped(Rate::new(5, 100), 60));
        assert!(has_stopped(Rate::new(5, 100), 200));
    }
}

use std::{fmt, iter::Sum, ops::Add};

use model::text;
use serde::{Deserialize, Serialize};
use statrs::function::beta::inv_beta_reg;

/// The chance left outside a 95% interval, on each side.
const TAIL: f64 = 0.025;

/// So many of so many. It prints as "9 of 28 (32%)".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Rate {
    pub count: usize,
    pub total: usize,
}

impl Rate {
    pub fn new(count: usize, total: usize) -> Self {
        Self { count: count.min(total), total }
    }

    /// Unknown where nothing was counted.
    pub fn value(self) -> Option<f64> {
        (self.total > 0).then(|| self.count as f64 / self.total as f64)
    }

    /// The exact (Clopper–Pearson) 95% interval. Approximate ones cover too rarely at the low rates that flakes have.
    pub fn interval(self) -> Option<(f64, f64)> {
        (self.total > 0).then(|| (self.low(), self.high()))
    }

    /// As [`Self::interval`], where it takes `design_effect` trials to tell as much as an independent one.
    pub(crate) fn interval_with(self, design_effect: f64) -> Option<(f64, f64)> {
        let low = |count: usize| lower_end(count as f64 / design_effect, self.total as f64 / design_effect);
        (self.total > 0).then(|| (low(self.count), 1.0 - low(self.rest())))
    }

    pub(crate) fn low(self) -> f64 {
        lower_end(self.count as f64, self.total as f64)
    }

    pub(crate) fn high(self) -> f64 {
        1.0 - Self::new(self.rest(), self.total).low()
    }

    pub(crate) fn rest(self) -> usize {
        self.total.saturating_sub(self.count)
    }

    /// For ranking and arithmetic, where "nothing counted" may stand as zero.
    pub(crate) fn or_zero(self) -> f64 {
        self.value().unwrap_or(0.0)
    }
}

fn lower_end(count: f64, total: f64) -> f64 {
    match count {
        0.0 => 0.0,
        _ if count >= total => TAIL.powf(1.0 / total),
        _ => inv_beta_reg(count, total - count + 1.0, TAIL),
    }
}

impl FromIterator<bool> for Rate {
    fn from_iter<I: IntoIterator<Item = bool>>(trials: I) -> Self {
        trials.into_iter().map(|hit| Self::new(hit.into(), 1)).sum()
    }
}

impl Add for Rate {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::new(self.count + other.count, self.total + other.total)
    }
}

impl Sum for Rate {
    fn sum<I: Iterator<Item = Self>>(rates: I) -> Self {
        rates.fold(Self::default(), Add::add)
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&text::share(self.count, self.total))
    }
}

#[cfg(test)]
mod tests {
    use statrs::distribution::{Binomial, Discrete};

    use super::*;

    #[test]
    fn intervals_agree_with_scipy() {
        // scipy.stats.binomtest(count, total).proportion_ci()
        for (count, total, low, high) in [
            (9, 28, 0.158_776_038, 0.523_516_407),
            (0, 28, 0.0, 0.123_436_119),
            (28, 28, 0.876_563_881, 1.0),
            (1, 1000, 0.000_025_317, 0.005_558_924),
        ] {
            let interval = Rate::new(count, total).interval().unwrap();
            assert!(
                (interval.0 - low).abs() < 1e-8 && (interval.1 - high).abs() < 1e-8,
                "{count}/{total}: {interval:?}"
            );
        }
        assert_eq!(Rate::default().interval(), None);
    }

    #[test]
    fn intervals_cover_at_every_rate_and_size() {
        for total in [5, 28, 170] {
            for truth in [0.001, 0.01, 0.05, 0.32, 0.5, 0.9] {
                let covers =
                    |count: &usize| (Rate::new(*count, total).low()..=Rate::new(*count, total).high()).contains(&truth);
                let chance = |count: usize| Binomial::new(truth, total as u64).unwrap().pmf(count as u64);
                assert!((0..=total).filter(covers).map(chance).sum::<f64>() >= 0.95, "{truth} in {total}");
            }
        }
    }
}

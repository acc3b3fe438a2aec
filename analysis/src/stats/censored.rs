use statrs::distribution::{Continuous, ContinuousCDF, Normal};

/// A log-normal distribution of durations.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LogNormal {
    mu: f64,
    sigma: f64,
}

impl LogNormal {
    /// The maximum-likelihood fit, by expectation–maximisation, to durations that `finished` and to waits that were
    /// `cut_off` at a limit. Of those that finished below `floor`, only their number is used, so that a high floor
    /// fits the upper tail alone.
    pub(crate) fn fit(finished: &[f64], cut_off: &[f64], floor: f64) -> Option<Self> {
        let exact: Vec<f64> = finished.iter().filter(|seconds| **seconds > floor).map(|seconds| seconds.ln()).collect();
        let (below, n) = ((finished.len() - exact.len()) as f64, (finished.len() + cut_off.len()) as f64);
        if exact.len() < 2 {
            return None;
        }
        let (sum, squares) = (exact.iter().sum::<f64>(), exact.iter().map(|x| x * x).sum::<f64>());
        let mut fit = Self { mu: sum / exact.len() as f64, sigma: 1.0 };
        for _ in 0..2000 {
            let above = cut_off.iter().map(|limit| fit.moments_beyond(limit.ln(), 1.0));
            // A floor of zero stands for a millisecond, the shortest time that is stored.
            let (low, low_square) = fit.moments_beyond(floor.max(0.001).ln(), -1.0);
            let (sum, squares) =
                above.fold((sum + below * low, squares + below * low_square), |a, b| (a.0 + b.0, a.1 + b.1));
            let next = Self { mu: sum / n, sigma: (squares / n - (sum / n).powi(2)).max(1e-6).sqrt() };
            let moved = (next.mu - fit.mu).abs() + (next.sigma - fit.sigma).abs();
            fit = next;
            if moved < 1e-7 {
                break;
            }
        }
        (fit.mu.is_finite() && fit.sigma.is_finite()).then_some(fit)
    }

    /// The mean and mean square of the log duration, given that it is above (`side` 1) or below (-1) `bound`.
    fn moments_beyond(self, bound: f64, side: f64) -> (f64, f64) {
        let (normal, z) = (Normal::standard(), side * (bound - self.mu) / self.sigma);
        // Far out, the ratio's two parts underflow, and it tends to z.
        let hazard = if z > 30.0 { z } else { normal.pdf(z) / normal.sf(z) };
        let mean = self.mu + side * self.sigma * hazard;
        (mean, self.mu.powi(2) + self.sigma.powi(2) + side * self.sigma * hazard * (bound + self.mu))
    }

    pub(crate) fn quantile(self, p: f64) -> f64 {
        (self.mu + self.sigma * Normal::standard().inverse_cdf(p)).exp()
    }

    pub(crate) fn share_above(self, seconds: f64) -> f64 {
        Normal::standard().sf((seconds.ln() - self.mu) / self.sigma)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fit_agrees_with_scipy() {
        // scipy.stats.norm.fit(CensoredData(uncensored=…, right=[2, 2, 2], left=[0])), on the logarithms.
        let finished = [-3.0, 0.1, 0.5, 0.9, 1.2, 1.3, 1.7].map(f64::exp);
        let fit = LogNormal::fit(&finished, &[2f64.exp(); 3], 1.0).unwrap();
        assert!((fit.mu - 1.3249).abs() < 1e-3 && (fit.sigma - 1.1413).abs() < 1e-3, "{fit:?}");
        assert!((fit.share_above(fit.quantile(0.99)) - 0.01).abs() < 1e-9);
        assert!(LogNormal::fit(&[1.0], &[5.0], 0.0).is_none());
    }
}

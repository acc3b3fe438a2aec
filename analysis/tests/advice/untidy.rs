//! What real histories have and tidy ones lack: bursts, shards, reports that go missing, and waits that nobody timed.

use model::{Part, Reports, Run, RunOutcome, RunRecord};
use rand::{RngExt, seq::SliceRandom};

use crate::simulation::{Scene, World};

/// The chance that a run fares as the one before it did, whatever its own luck.
const STICKINESS: f64 = 0.3;
const SHARDS: usize = 3;
/// The chance that a run loses all its reports, and again that one of its shards does.
const LOSS: f64 = 0.04;

/// Strikes at its rate in the long run, and in bursts.
#[derive(Clone, Copy, Default)]
pub(crate) struct Bursts(Option<bool>);

impl Bursts {
    pub(crate) fn strikes(&mut self, run: &mut Scene<'_>, rate: f64) -> bool {
        let again = self.0.filter(|_| run.chance(STICKINESS));
        *self.0.insert(again.unwrap_or_else(|| run.chance(rate)))
    }
}

impl World {
    /// Deals each run's tests out to shards anew, loses some of the reports, and joins the rest as the store does.
    pub(crate) fn untidy(mut self) -> Self {
        for RunRecord { run, results, failures } in &mut self.records {
            results.shuffle(&mut self.rng);
            let all_lost = self.rng.random_bool(LOSS);
            let shard = |at: usize| {
                let mut results: Vec<_> = results.iter().skip(at).step_by(SHARDS).cloned().collect();
                let is_red = results.iter().any(|result| result.outcome == model::Outcome::Failed);
                let outcome = if is_red || !failures.is_empty() { RunOutcome::Failed } else { RunOutcome::Passed };
                let mut run = Run { outcome, ..run.clone() };
                if all_lost || self.rng.random_bool(LOSS) {
                    (run.reports, results) = (Reports::Lost, Vec::new());
                }
                run.parts = vec![Part { shard: Some(at.to_string()), ..Part::of(&run) }];
                RunRecord { run, results, failures: failures.clone() }
            };
            let mut shards = (0..SHARDS).map(shard).collect::<Vec<_>>();
            let mut whole = shards.remove(0);
            assert!(shards.into_iter().all(|shard| whole.join(shard).is_some()));
            (*run, *results) = (whole.run, whole.results);
        }
        self
    }

    pub(crate) fn without_steps(mut self) -> Self {
        let results = self.records.iter_mut().flat_map(|record| &mut record.results);
        results.filter_map(|result| result.detail.as_mut()).for_each(|detail| detail.steps.clear());
        self
    }
}

impl Scene<'_> {
    /// The wait is one part of a test that takes about an hour when it passes.
    pub(crate) fn waits_in_long_test(&mut self, test: &str, seconds: f64, limit_s: f64) {
        let [before, after] = [900.0, 1800.0].map(|median| self.log_normal(median, 0.3));
        self.waits(test, seconds, limit_s);
        let whole = if seconds < limit_s { before + seconds + after } else { before + limit_s };
        self.record.results.last_mut().unwrap().duration_s = Some(whole);
    }
}

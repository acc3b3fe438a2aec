//! Runs in which the tests failed together, for one reason that was none of theirs.

use foldhash::HashMap;
use model::{Failure, Id, Outcome, StoredRun};

use super::Track;

/// Fewer tests than this can fail together by chance, or by one bug.
const MIN_TESTS: usize = 5;

/// Most of the tests that ran failed with one error; or so many failed that it hardly matters with what.
pub(super) fn is_outage(stored: &StoredRun) -> bool {
    // Each failure has a detail, so in nearly every run a few results that ran settle it.
    let mut not_skipped = stored.outcomes.iter().filter(|outcome| **outcome != Outcome::Skipped);
    if stored.details.len() < MIN_TESTS || not_skipped.nth(2 * stored.details.len()).is_some() {
        return false;
    }
    let (failed, ran) = (stored.count(Outcome::Failed), stored.outcomes.len() - stored.count(Outcome::Skipped));
    let together = || common_failure(stored).is_some_and(|(_, count)| count >= MIN_TESTS && 2 * count > ran);
    2 * failed > ran && (failed >= 4 * MIN_TESTS || together())
}

/// The failure that most of the run's failed tests share, and their number.
pub(super) fn common_failure(stored: &StoredRun) -> Option<(&Failure, usize)> {
    let mut by_cluster: HashMap<Id, (&Failure, usize)> = HashMap::default();
    for (_, failure) in stored.test_failures().filter(|(result, _)| result.outcome() == Outcome::Failed) {
        by_cluster.entry(failure.cluster_id()).or_insert((failure, 0)).1 += 1;
    }
    by_cluster.into_iter().max_by_key(|(cluster, (_, count))| (*count, *cluster)).map(|(_, common)| common)
}

/// An outage that has not ended cannot be told from a commit that broke everything, and setting it aside would
/// show those tests as healthy. So it counts against them. Returns whether there was one.
pub(super) fn withdraw_lasting(jobs: &[Track], outages: &mut [bool]) -> bool {
    let mut withdrawn = false;
    for series in jobs.iter().flat_map(|track| &track.series) {
        for observation in series.breakage().into_iter().flat_map(|segment| series.during(segment)) {
            withdrawn |= std::mem::take(&mut outages[observation.run]);
        }
    }
    withdrawn
}

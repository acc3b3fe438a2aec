//! Runs in which the tests failed together, for one reason that was none of theirs.

use foldhash::HashMap;
use model::{Failure, Id, Outcome, StoredRun};

/// Two tests fail together by chance, or by one bug.
const MIN_TESTS: usize = 3;
/// With so many, a message that could be said of any failure is enough.
const MIN_PLAIN: usize = 5;
/// And with so many, it hardly matters with what they failed.
const MIN_UNLIKE: usize = 20;

/// Most of the tests that ran failed, with one error.
pub(super) fn is_outage(stored: &StoredRun) -> bool {
    // Each failure has a detail, so in nearly every run a few results that ran settle it.
    let mut not_skipped = stored.outcomes.iter().filter(|outcome| **outcome != Outcome::Skipped);
    if stored.details.len() < MIN_TESTS || not_skipped.nth(2 * stored.details.len()).is_some() {
        return false;
    }
    let (failed, ran) = (stored.count(Outcome::Failed), stored.outcomes.len() - stored.count(Outcome::Skipped));
    let is_shared = |(failure, count): (&Failure, usize)| {
        2 * count > ran && count >= if failure.is_specific() { MIN_TESTS } else { MIN_PLAIN }
    };
    2 * failed > ran && (failed >= MIN_UNLIKE || common_failure(stored).is_some_and(is_shared))
}

/// The failure that most of the run's failed tests share, and their number.
pub(super) fn common_failure(stored: &StoredRun) -> Option<(&Failure, usize)> {
    let mut by_cluster: HashMap<Id, (&Failure, usize)> = HashMap::default();
    for (_, failure) in stored.test_failures().filter(|(result, _)| result.outcome() == Outcome::Failed) {
        by_cluster.entry(failure.cluster_id()).or_insert((failure, 0)).1 += 1;
    }
    by_cluster.into_iter().max_by_key(|(cluster, (_, count))| (*count, *cluster)).map(|(_, common)| common)
}

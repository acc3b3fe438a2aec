//! A name that is in one run twice: a retry, or two tests. A stored run keeps a test's results side by side.

use model::{Outcome, StoredRun};

/// Whether most of its tests ran twice, as when each of two platforms writes a report.
pub(super) fn is_doubled(stored: &StoredRun) -> bool {
    let passes = stored.tests.iter().zip(&stored.outcomes).filter(|(_, outcome)| **outcome == Outcome::Passed);
    let (mut once, mut again, mut last) = (0, 0, None);
    for (test, _) in passes {
        *if last.replace(test) == Some(test) { &mut again } else { &mut once } += 1;
    }
    again > 0 && 2 * again >= once
}

/// Whether the test at this position also passed in this run.
pub(super) fn has_pass_beside(stored: &StoredRun, position: usize) -> bool {
    let is_same = |at: &usize| stored.tests[*at] == stored.tests[position];
    let (before, after) = ((0..position).rev().take_while(is_same), (position..stored.tests.len()).take_while(is_same));
    before.chain(after).any(|at| stored.outcomes[at] == Outcome::Passed)
}

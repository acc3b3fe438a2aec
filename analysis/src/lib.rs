//! Finds flakes, breakages and advice in a history of runs. It is pure: no I/O and no clock.
//!
//! [`Analysis::new`] judges every failure once, and each question is then a method of it. The rules and their
//! thresholds are explained in `docs/method.md`.

mod advice;
pub mod bisect;
pub mod brief;
mod changes;
mod compare;
mod deprecated;
mod exclusions;
pub mod experiment;
mod explain;
pub mod export;
mod footprint;
mod gaps;
mod health;
mod judge;
mod links;
pub mod patch;
pub mod quarantine;
mod reports;
pub mod sequential;
mod stats;
pub mod tracking;
pub mod triage;
pub mod views;

use std::collections::BTreeMap;

pub use advice::{Advice, AdviceKind, AdviceState, Coverage, Effect, OpenQuestion, Reason, Recommendations, Site};
pub use changes::{Change, ChangeKind};
pub use compare::{BranchSummary, Comparison, DueTo, RegionDifference, TestDifference};
pub use exclusions::{Exclusions, Incident, JobNames};
pub use explain::{ExplainedFailure, Explanation, FailureVerdict, PullVerdict, awaited_jobs, newest_runs_of_pull};
pub use export::{Error, Export};
pub use footprint::Footprint;
pub use gaps::{Gap, GapKind};
pub use health::{BranchPolicy, BranchVerdict, Health, JobHealth, Policy, Waiver, WaiverNote};
pub use judge::{Analysis, Cost, FailureKind, Status};
pub use links::{Commits, RunLink};
pub use reports::{
    FailureRow, FlakeRate, GroupRates, GroupRow, RegionCoverage, RegionRow, RunRow, SuiteRow, TestRow, Trend,
    UnstableNames,
};
pub use stats::Rate;

/// Ties go to the greatest, so that the answer does not depend on the order.
fn most_common<T: Ord>(items: impl IntoIterator<Item = T>) -> Option<T> {
    let mut counts: BTreeMap<T, usize> = BTreeMap::new();
    for item in items {
        *counts.entry(item).or_default() += 1;
    }
    counts.into_iter().max_by_key(|(_, count)| *count).map(|(item, _)| item)
}

/// In the order of their keys, each group in the order of its items.
fn group_by<K: Ord, T>(items: impl IntoIterator<Item = T>, key: impl Fn(&T) -> K) -> BTreeMap<K, Vec<T>> {
    let mut groups: BTreeMap<K, Vec<T>> = BTreeMap::new();
    for item in items {
        groups.entry(key(&item)).or_default().push(item);
    }
    groups
}

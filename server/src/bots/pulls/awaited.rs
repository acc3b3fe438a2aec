//! The jobs that still owe a commit its result.

use std::collections::{BTreeMap, BTreeSet};

use analysis::newest_runs_of_pull;
use model::{Run, RunOutcome};

/// `all` are the runs of one pull request, oldest first, and `present` the newest of them on `head`.
pub(super) fn jobs(all: &[Run], present: &[Run], head: Option<&str>) -> BTreeSet<String> {
    let names: BTreeSet<&String> = all.iter().map(|run| &run.key.job).collect();
    let is_awaited = |job: &&String| {
        present.iter().any(|run| run.key.job == **job && !has_result(run))
            || has_unanswered_failure(&by_commit(all.iter().filter(|run| run.key.job == **job), head), head)
    };
    names.into_iter().filter(is_awaited).cloned().collect()
}

fn has_result(run: &Run) -> bool {
    matches!(run.outcome, RunOutcome::Passed | RunOutcome::Failed)
}

/// In the order that the commits were first tested, but with `head` last.
fn by_commit<'a>(runs: impl Iterator<Item = &'a Run>, head: Option<&str>) -> Vec<Vec<Run>> {
    let mut commits: Vec<Vec<Run>> = Vec::new();
    for run in runs {
        match commits.iter_mut().find(|commit| commit[0].pull_head() == run.pull_head()) {
            Some(commit) => commit.push(run.clone()),
            None => commits.push(vec![run.clone()]),
        }
    }
    commits.sort_by_key(|commit| commit[0].pull_head() == head);
    commits
}

/// Whether a leg of this job failed on another commit than `head`, and has had no result since.
fn has_unanswered_failure(commits: &[Vec<Run>], head: Option<&str>) -> bool {
    let most_legs = commits.iter().map(|runs| newest_runs_of_pull(runs, None).len()).max().unwrap_or(0);
    let results = |runs: &Vec<Run>| {
        newest_runs_of_pull(&runs.iter().filter(|run| has_result(run)).cloned().collect::<Vec<_>>(), None)
    };
    let results: Vec<Vec<Run>> = commits.iter().map(results).collect();
    results.iter().enumerate().any(|(at, legs)| {
        // A whole matrix answers for any leg, since a region may be drawn at random and a version may move on.
        let is_answered =
            |leg| results[at + 1..].iter().any(|later| later.len() == most_legs || is_run_again(leg, legs, later));
        legs.iter().any(|leg| leg.outcome == RunOutcome::Failed && leg.pull_head() != head && !is_answered(leg))
    })
}

/// Legs are known by their dimensions, then by their region. Of legs that are still alike, all must have run again.
fn is_run_again(leg: &Run, legs: &[Run], later: &[Run]) -> bool {
    fn settings(run: &Run) -> BTreeMap<&String, &String> {
        run.dimensions.iter().map(|(name, dimension)| (name, &dimension.value)).collect()
    }
    fn region(run: &Run) -> Option<&String> {
        run.region.as_ref().map(|region| &region.value)
    }
    let has_settings = |run: &Run| settings(run) == settings(leg);
    let region_matters = legs.iter().any(|other| has_settings(other) && region(other) != region(leg));
    let alike = |runs: &[Run]| {
        runs.iter().filter(|run| has_settings(run) && (!region_matters || region(run) == region(leg))).count()
    };
    alike(later) >= alike(legs)
}

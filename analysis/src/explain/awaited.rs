//! The jobs that have yet to give a commit its result.

use std::collections::{BTreeMap, BTreeSet};

use model::{Origin, Run, RunOutcome};

use super::newest_runs_of_pull;

/// `all` are the runs of one pull request, oldest first, and `present` the newest of them on `head`.
pub fn awaited_jobs(all: &[Run], present: &[Run], head: Option<&str>) -> BTreeSet<String> {
    let names: BTreeSet<&String> = all.iter().map(|run| &run.key.job).collect();
    let is_awaited = |job: &&String| {
        present.iter().any(|run| run.key.job == **job && (!has_result(run) || run.missing_shards() > 0))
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
    let sizes: Vec<_> = commits.iter().map(|runs| sizes(runs)).collect();
    let total = |legs: &BTreeMap<_, usize>| legs.values().sum::<usize>();
    let most = sizes.iter().map(total).max().unwrap_or(0);
    commits.iter().enumerate().any(|(at, runs)| {
        // A whole matrix answers for any leg, since a region may be drawn at random and a version may move on.
        let is_answered =
            |leg| sizes[at + 1..].iter().any(|later| total(later) == most || later.get(&leg) >= sizes[at].get(&leg));
        let results: Vec<Run> = runs.iter().filter(|run| has_result(run)).cloned().collect();
        let newest = newest_runs_of_pull(&results, None);
        newest.iter().any(|run| run.outcome == RunOutcome::Failed && run.pull_head() != head && !is_answered(run.leg()))
    })
}

/// For each leg, the most results that came in one attempt. Uploads count singly unless they say how many are due.
fn sizes(runs: &[Run]) -> BTreeMap<Option<String>, usize> {
    let (mut attempts, mut legs) = (BTreeMap::<_, usize>::new(), BTreeMap::new());
    for run in runs.iter().filter(|run| has_result(run)) {
        let is_open_ended = run.origin == Origin::Files && run.parts.iter().all(|part| part.shards.is_none());
        let attempt = (run.leg(), run.pipeline.as_ref().unwrap_or(&run.key.build), run.key.attempt);
        let size = attempts.entry(attempt).or_default();
        *size += if is_open_ended { run.parts.len().max(1) } else { 1 };
        let most = legs.entry(run.leg()).or_insert(0);
        *most = (*size).max(*most);
    }
    legs
}

//! Which of a pull request's runs speak for it now.

use std::collections::HashSet;

use model::{Origin, Run, RunOutcome};

use crate::{group_by, judge::legs::workflow_run};

/// The newest run of each job, on the given commit or else on the newest. `runs` are all those of one pull request,
/// oldest first.
pub fn newest_runs_of_pull(runs: &[Run], head: Option<&str>) -> Vec<Run> {
    // By when each commit was first tested, since an old one can be run again later.
    let mut seen = HashSet::new();
    let newest_head = runs.iter().map(Run::pull_head).filter(|head| seen.insert(*head)).last().flatten();
    let by_job = group_by(runs.iter().filter(|run| run.pull_head() == head.or(newest_head)), |run| &run.key.job);
    by_job.values().flat_map(|runs| newest_legs(runs)).cloned().collect()
}

/// A job's newest run. Where the legs of a matrix share the job's name it is the newest attempt of each, since a leg
/// that passed must not hide one that failed.
fn newest_legs<'a>(runs: &[&'a Run]) -> Vec<&'a Run> {
    let Some(id) = runs.last().and_then(|newest| workflow_run(newest)) else {
        return runs.last().copied().into_iter().collect();
    };
    let legs = || runs.iter().copied().filter(|run| workflow_run(run) == Some(id));
    let has_passed = |run: &&Run| run.outcome == RunOutcome::Passed;
    let is_superseded = |run: &Run| {
        let is_later = |other: &&Run| other.key.attempt > run.key.attempt;
        if run.origin == Origin::GitHub && legs().filter(is_later).any(|other| other.key.build == run.key.build) {
            return true;
        }
        // Legs with the same settings cannot be told apart, so one stands until there are enough to answer for all
        // that did not pass.
        let alike = || legs().filter(|other| other.region == run.region && other.dimensions == run.dimensions);
        let owed = alike().filter(|other| other.key.attempt == run.key.attempt && !has_passed(other)).count().max(1);
        let later = || alike().filter(is_later);
        later().filter(has_passed).count() >= owed
            || group_by(later(), |other| other.key.attempt).values().any(|attempt| attempt.len() >= owed)
    };
    legs().filter(|run| !is_superseded(run)).collect()
}

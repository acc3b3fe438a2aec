//! Which of a pull request's runs speak for it now.

use std::collections::HashSet;

use model::Run;

use crate::{
    group_by,
    judge::reruns::{is_answered, pipeline},
};

/// The newest run of each leg of each job, on the given commit or else on the newest. `runs` are all those of one pull
/// request, oldest first.
pub fn newest_runs_of_pull(runs: &[Run], head: Option<&str>) -> Vec<Run> {
    // By when each commit was first tested, since an old one can be run again later.
    let mut seen = HashSet::new();
    let newest_head = runs.iter().map(Run::pull_head).filter(|head| seen.insert(*head)).last().flatten();
    let on_head = runs.iter().filter(|run| run.pull_head() == head.or(newest_head));
    // A job may run for a push and for its pull request too, and only one of those tests the merge.
    let by_leg = group_by(on_head, |run| (&run.key.job, run.leg(), run.commit.is_some()));
    by_leg.values().flat_map(|runs| standing(runs)).cloned().collect()
}

/// The runs of the newest pipeline that no later attempt has answered for.
fn standing<'a>(runs: &[&'a Run]) -> Vec<&'a Run> {
    let newest = runs.last().map(|run| pipeline(run));
    let runs: Vec<&Run> = runs.iter().copied().filter(|run| Some(pipeline(run)) == newest).collect();
    runs.iter().copied().filter(|run| !is_answered(run.key.attempt, &runs)).collect()
}

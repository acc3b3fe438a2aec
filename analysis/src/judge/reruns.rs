//! The runs of one leg in one pipeline. A re-run often repeats only some of its shards, and one shard's pass says
//! nothing for another.

use foldhash::{HashMap, HashSet};
use model::{History, Run, RunOutcome};

use super::{Observation, RunGroups, Series};
use crate::group_by;

/// Equal for the attempts of one job, and for the jobs that ran beside it.
pub(crate) fn pipeline(run: &Run) -> &str {
    run.pipeline.as_deref().unwrap_or(&run.key.build)
}

/// The name and the outcome of each part, or of the run where it came in one piece.
fn pieces(run: &Run) -> impl Iterator<Item = (Option<&str>, RunOutcome)> {
    let parts = run.parts.iter().map(|part| (part.shard.as_deref(), part.outcome));
    parts.chain(run.parts.is_empty().then_some((None, run.outcome)))
}

/// Whether later attempts ran again all that did not pass in this one. `runs` are those of one leg in one pipeline.
pub(crate) fn is_answered(attempt: u32, runs: &[&Run]) -> bool {
    let own = || runs.iter().filter(|run| run.key.attempt == attempt);
    let later = || runs.iter().filter(|run| run.key.attempt > attempt);
    let run_again: HashSet<&str> = later().flat_map(|run| pieces(run)).filter_map(|(shard, _)| shard).collect();
    let reported: HashSet<&str> = own().flat_map(|run| pieces(run)).filter_map(|(shard, _)| shard).collect();
    let is_due = |&(shard, outcome): &(Option<&str>, RunOutcome)| {
        outcome != RunOutcome::Passed && shard.is_none_or(|shard| !run_again.contains(shard))
    };
    let missing: usize = own().map(|run| run.missing_shards()).sum();
    let due = own().flat_map(|run| pieces(run)).filter(is_due).count()
        + missing.saturating_sub(run_again.difference(&reported).count());

    // Pieces without a name cannot be told apart, so there must be enough of them.
    let unnamed = || {
        later().flat_map(|run| pieces(run).filter(|piece| piece.0.is_none()).map(|piece| (run.key.attempt, piece.1)))
    };
    later().next().is_some()
        && (unnamed().filter(|(_, outcome)| *outcome == RunOutcome::Passed).count() >= due
            || group_by(unnamed(), |(attempt, _)| *attempt).values().any(|pieces| pieces.len() >= due))
}

#[derive(Debug)]
pub(crate) struct Reruns {
    /// By run index, for the runs that are not alone in their group and pipeline: the first of those.
    first: Vec<Option<usize>>,
    /// By run index: see [`Self::leaves_failure`].
    leaves_failure: Vec<bool>,
}

impl Reruns {
    pub(super) fn of(history: &History, groups: &RunGroups) -> Self {
        let (run, count) = (|at: &usize| &history.runs[*at].run, history.runs.len());
        let mut reruns = Self { first: vec![None; count], leaves_failure: vec![false; count] };
        let groups = groups
            .all
            .iter()
            .flat_map(|group| group_by(group.runs.iter().copied(), |at| pipeline(run(at))).into_values());
        for group in groups.filter(|group| group.len() > 1) {
            let red: Vec<&Run> = group.iter().map(run).filter(|run| run.outcome == RunOutcome::Failed).collect();
            for (attempt, members) in group_by(&group, |at| run(at).key.attempt) {
                let so_far: Vec<&Run> = group.iter().map(run).filter(|run| run.key.attempt <= attempt).collect();
                let red_attempts: HashSet<u32> = red.iter().map(|run| run.key.attempt).collect();
                let is_owing = red_attempts.iter().any(|red| *red < attempt && !is_answered(*red, &so_far));
                let has_red_neighbour = members.len() > 1 && red_attempts.contains(&attempt);
                for at in members {
                    (reruns.first[*at], reruns.leaves_failure[*at]) = (Some(group[0]), is_owing || has_red_neighbour);
                }
            }
        }
        reruns
    }

    /// Whether another run of its pipeline is red, and this one does not answer for that.
    pub(crate) fn leaves_failure(&self, run: usize) -> bool {
        self.leaves_failure[run]
    }

    /// Takes out the passes that may be another shard's or leg's than a failure beside them.
    pub(super) fn sift(&self, series: &mut Series, history: &History) {
        let attempt = |observation: &Observation| history.runs[observation.run].run.key.attempt;
        let mut failed: HashMap<usize, Vec<u32>> = HashMap::default();
        for failure in series.observations.iter().filter(|observation| observation.failed()) {
            self.first[failure.run].inspect(|first| failed.entry(*first).or_default().push(attempt(failure)));
        }
        if !failed.is_empty() {
            series.observations.retain(|pass| {
                let is_beside =
                    |red: &u32| *red == attempt(pass) || *red < attempt(pass) && self.leaves_failure[pass.run];
                pass.failed()
                    || !self.first[pass.run]
                        .and_then(|first| failed.get(&first))
                        .is_some_and(|red| red.iter().any(is_beside))
            });
        }
    }
}

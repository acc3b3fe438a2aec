//! Which jobs a branch is judged by.

use foldhash::HashSet;
use model::{Origin, Reports, Run, StoredRun};

use super::Policy;
use crate::{
    Analysis,
    judge::{RunGroup, reruns::pipeline},
    stats::MIN_SEGMENT,
};

/// One leg of one job, as the gate sees it.
pub(super) struct GatedJob<'a> {
    pub(super) index: usize,
    pub(super) group: &'a RunGroup,
    /// Those that speak for it, newest first.
    pub(super) runs: Vec<&'a StoredRun>,
    /// It has no tests and nobody asked for it, as a job that deploys or lints. It need not run often.
    pub(super) is_chore: bool,
}

impl Analysis {
    /// Where the policy requires no jobs it is all that the branch still runs. Also gives the required ones that have no runs.
    pub(super) fn gated_jobs<'a, 'r>(
        &'a self,
        branch: &str,
        policy: &'r Policy,
    ) -> (Vec<GatedJob<'a>>, Vec<&'r String>) {
        let required = policy.required_on(branch);
        let is_blocking =
            |group: &RunGroup| ![&group.job, &group.name()].iter().any(|name| policy.non_blocking_jobs.has(name));
        let of_branch = || self.groups.all.iter().enumerate().filter(|(_, group)| group.is_of_branch(branch));
        let is_named = |group: &RunGroup, name: &String| {
            *name == group.job || *name == group.name() || self.runs_in(group).any(|run| has_shard_job(run, name))
        };
        let has_tests =
            |group: &RunGroup| group.runs.iter().any(|run| self.history.runs[*run].run.reports != Reports::None);
        let any_tests = of_branch().any(|(_, group)| has_tests(group));
        let is_judged = |group: &RunGroup| {
            let is_required = required.is_empty() || required.iter().any(|name| is_named(group, name));
            let is_named_leg = group.leg.is_some() && required.contains(&group.name());
            is_required
                && is_blocking(group)
                && !of_branch().any(|(_, other)| self.is_shard_of(group, other))
                && (is_named_leg || !self.has_left_matrix(group, of_branch().map(|(_, other)| other)))
        };
        let list = |(index, group): (usize, &'a RunGroup)| {
            let speaks = |run: &&usize| {
                let own = &self.history.runs[**run].run;
                let is_moot = own.outcome == model::RunOutcome::Passed && self.reruns.leaves_failure(**run);
                !(is_moot || own.secondary && required.is_empty())
            };
            let runs = group.runs.iter().rev().filter(speaks).map(|run| &*self.history.runs[*run]).collect();
            GatedJob { index, group, runs, is_chore: required.is_empty() && any_tests && !has_tests(group) }
        };
        let listed: Vec<_> =
            of_branch().filter(|(_, group)| is_judged(group)).map(list).filter(|job| !job.runs.is_empty()).collect();
        let missing = required.iter().filter(|name| listed.iter().all(|job| !is_named(job.group, name))).collect();
        (listed, missing)
    }

    fn runs_in<'a>(&'a self, group: &'a RunGroup) -> impl DoubleEndedIterator<Item = &'a Run> {
        group.runs.iter().map(|run| &self.history.runs[*run].run)
    }

    /// The runs of `other` that came after the last of `group`.
    fn runs_after<'a>(&'a self, group: &RunGroup, other: &'a RunGroup) -> impl Iterator<Item = &'a Run> {
        let count = other.runs.iter().rev().take_while(|run| Some(*run) > group.runs.last()).count();
        self.runs_in(other).rev().take(if other.scope() == group.scope() { count } else { 0 })
    }

    /// Format 2 stored each shard as a job of its own.
    fn is_shard_of(&self, group: &RunGroup, other: &RunGroup) -> bool {
        self.runs_after(group, other).last().is_some_and(|run| has_shard_job(run, &group.job))
    }

    /// An uploaded leg that falls silent may only have failed to report. But GitHub lists every leg that ran, a matrix of
    /// regions is changed on this program's advice, and runs from before a job had legs are none.
    fn has_left_matrix<'a>(&'a self, group: &'a RunGroup, groups: impl Iterator<Item = &'a RunGroup>) -> bool {
        let may_leave = |run: &Run| {
            group.leg.is_none() || run.origin == Origin::GitHub || run.axes.iter().any(|axis| axis == "region")
        };
        let later = groups.filter(|other| other.job == group.job).flat_map(|other| self.runs_after(group, other));
        self.runs_in(group).next_back().is_some_and(may_leave)
            && later.map(pipeline).collect::<HashSet<_>>().len() > MIN_SEGMENT
    }
}

fn has_shard_job(run: &Run, job: &str) -> bool {
    run.parts.iter().any(|part| part.job.as_deref() == Some(job))
}

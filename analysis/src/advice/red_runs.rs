//! Puts every red run down to its causes, and says how many of them some advice accounts for.

use std::fmt;

use foldhash::{HashMap, HashSet};
use model::{Id, RunOutcome, text};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Advice, Recommendations};
use crate::{
    Analysis, group_by,
    judge::{Observation, Share},
};

/// Ordered by how much it says of a run that has several causes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Standing {
    /// Its failures say nothing.
    Silent,
    Ended,
    Present,
    /// It turns every run red, whatever else happens in it.
    Breakage,
}

/// Which cause each failure of a red run has.
#[derive(Default)]
pub(super) struct Ledger {
    /// By cause.
    standings: Vec<Standing>,
    /// By [`Self::place`].
    cause_of: HashMap<(usize, Option<u32>), usize>,
    /// By run index: its causes, ascending.
    causes_in: HashMap<usize, Vec<usize>>,
}

impl Ledger {
    /// The failures of an outage are one.
    fn place(analysis: &Analysis, failure: &Observation) -> (usize, Option<u32>) {
        (failure.run, failure.position.filter(|_| !analysis.outages[failure.run]))
    }

    pub(super) fn has(&self, analysis: &Analysis, failure: &Observation) -> bool {
        self.cause_of.contains_key(&Self::place(analysis, failure))
    }

    /// Enters one more cause, for those of the failures that have none yet.
    pub(super) fn enter<'a>(
        &mut self,
        analysis: &Analysis,
        standing: Standing,
        failures: impl IntoIterator<Item = &'a Observation>,
    ) {
        let cause = self.standings.len();
        self.standings.push(standing);
        for failure in
            failures.into_iter().filter(|failure| analysis.is_at_fault(failure) || analysis.outages[failure.run])
        {
            let causes = self.causes_in.entry(failure.run).or_default();
            if *self.cause_of.entry(Self::place(analysis, failure)).or_insert(cause) == cause
                && causes.last() != Some(&cause)
            {
                causes.push(cause);
            }
        }
    }

    /// One for each cause that the failures have in each run. A run's causes share it equally, unless some are breakages.
    pub(super) fn shares(&self, analysis: &Analysis, failures: &[&Observation]) -> Vec<Share> {
        let entered = failures.iter().filter_map(|o| Some((*self.cause_of.get(&Self::place(analysis, o))?, *o)));
        let share = |((run, cause), failures): ((usize, usize), Vec<(usize, &Observation)>)| {
            let is_breakage = |cause: &usize| self.standings[*cause] == Standing::Breakage;
            let part =
                match (self.causes_in[&run].iter().filter(|cause| is_breakage(cause)).count(), is_breakage(&cause)) {
                    (0, _) => 1.0 / self.causes_in[&run].len() as f64,
                    (breakages, true) => 1.0 / breakages as f64,
                    (_, false) => 0.0,
                };
            // The test whose present is the longest gives the surest rate.
            let tests = failures.iter().map(|(_, failure)| analysis.result(failure).map(|result| result.test()));
            let weekly = |test: &Option<_>| analysis.weekly(run, *test).unwrap_or(f64::INFINITY);
            Share { run, test: tests.min_by(|a, b| weekly(a).total_cmp(&weekly(b))).flatten(), part }
        };
        group_by(entered, |(cause, failure)| (failure.run, *cause)).into_iter().map(share).collect()
    }

    /// Without those of jobs that block nothing, and those that a pull request may have turned red itself.
    pub(super) fn red_runs(&self, analysis: &Analysis) -> Vec<RedRun> {
        let red_run = |(index, run): (usize, &model::Run)| {
            let group = &analysis.groups.all[analysis.groups.of_run[index]];
            let standing = self.causes_in.get(&index).into_iter().flatten().map(|cause| self.standings[*cause]).max();
            let standing = standing.or((!group.role.is_unmerged()).then_some(Standing::Silent))?;
            let counts = run.outcome == RunOutcome::Failed && !run.secondary && group.is_heard && group.is_blocking;
            counts.then(|| RedRun { id: run.id(), standing })
        };
        analysis.history.runs.iter().map(|stored| &stored.run).enumerate().filter_map(red_run).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct RedRun {
    pub(super) id: Id,
    standing: Standing,
}

/// What the red runs are put down to. Each counts once, under the first of these that applies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Coverage {
    pub red_runs: usize,
    /// A failure in it calls for one of the pieces that are shown.
    pub shown: usize,
    pub other_advice: usize,
    /// Its cause is too rare for advice, or too new.
    pub rare: usize,
    pub ended: usize,
    /// It left no text that says why it failed.
    pub silent: usize,
}

impl Recommendations {
    pub fn coverage<'a>(&self, shown: impl IntoIterator<Item = &'a Advice>) -> Coverage {
        let runs_of = |advice: &Advice| advice.failed_runs.to_vec();
        let shown: HashSet<Id> = shown.into_iter().flat_map(runs_of).collect();
        let advised: HashSet<Id> = self.advice.iter().flat_map(runs_of).collect();
        let mut coverage = Coverage { red_runs: self.red_runs.len(), ..Coverage::default() };
        for run in &self.red_runs {
            *match run.standing {
                _ if shown.contains(&run.id) => &mut coverage.shown,
                _ if advised.contains(&run.id) => &mut coverage.other_advice,
                Standing::Present | Standing::Breakage => &mut coverage.rare,
                Standing::Ended => &mut coverage.ended,
                Standing::Silent => &mut coverage.silent,
            } += 1;
        }
        coverage
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "The advice shown accounts for {} red runs.", text::share(self.shown, self.red_runs))?;
        let rest = [
            (self.other_advice, "went with other advice"),
            (self.rare, "had a rare or a new cause"),
            (self.ended, "had a cause that has ended"),
            (self.silent, "left no text that says why"),
        ];
        match text::list(rest.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}"))) {
            rest if rest.is_empty() => Ok(()),
            rest => write!(f, " Of the rest, {rest}."),
        }
    }
}

//! What history says of a run that has just ended and is not stored yet: what may pass, and what is new.

use foldhash::{HashMap, HashSet};
use model::{Failure, Id, Outcome, Reports, RunOutcome, StoredRun, Window};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Row, State};
use crate::{Analysis, explain::figures, views::Index};

/// How many of a job's newest green runs say how many tests it has.
const GREEN_RUNS: usize = 10;

/// Tests go by their fingerprints.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Examination {
    pub job: String,
    pub branch: Option<String>,
    pub repository: Option<String>,
    /// Those to look for on the branch.
    pub tests: Vec<Id>,
    pub failures: Vec<FailedTest>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct FailedTest {
    pub test: Id,
    pub failure: Failure,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[schema(as = ExaminationResult)]
pub struct Examined {
    /// For each failure, why it blocks. Null where it is a quarantined test's known failure.
    pub objections: Vec<Option<String>>,
    /// The fewest tests that a recent green run of the job ran.
    pub usual_tests: Option<usize>,
    /// The tests that the branch has never run. Null where no run of the job on it names its passes.
    pub unseen: Option<Vec<Id>>,
}

impl Analysis {
    /// The history reaches back to [`Window::DEFAULT_DAYS`] before the oldest of the `quarantined`.
    pub fn examine(&self, index: &Index, quarantined: &[Row], run: &Examination) -> Examined {
        let is_near = |stored: &&StoredRun| {
            stored.run.repository.is_none() || run.repository.iter().all(|name| stored.run.is_of_repository(name))
        };
        let runs = || self.history.runs.iter().map(|stored| &**stored).filter(is_near);
        let is_whole = |stored: &&StoredRun| stored.run.key.job == run.job && stored.run.reports == Reports::Whole;
        let green = runs().rev().filter(is_whole).filter(|own| own.run.outcome == RunOutcome::Passed).take(GREEN_RUNS);
        let on_branch = || {
            runs().filter(|own| own.run.speaks_for_branch() && (run.branch.is_none() || own.run.branch == run.branch))
        };
        let unseen = on_branch().any(|stored| is_whole(&stored)).then(|| {
            let lists: HashMap<_, _> = on_branch().map(|stored| (stored.tests.as_ptr(), &stored.tests)).collect();
            let tests: HashSet<_> = lists.into_values().flat_map(|list| list.iter()).collect();
            let seen: HashSet<_> = tests.into_iter().map(|test| self.history.test(*test).test.fingerprint()).collect();
            run.tests.iter().copied().filter(|test| !seen.contains(test)).collect()
        });
        let objection = |failed| self.objection(index, quarantined, failed, is_near).err().map(Into::into);
        Examined {
            objections: run.failures.iter().map(objection).collect(),
            usual_tests: green.map(|stored| stored.outcomes.len() - stored.count(Outcome::Skipped)).min(),
            unseen,
        }
    }

    /// The error completes a sentence that starts with the test's name.
    fn objection(
        &self,
        index: &Index,
        quarantined: &[Row],
        FailedTest { test, failure }: &FailedTest,
        is_near: impl Fn(&&StoredRun) -> bool,
    ) -> Result<(), &'static str> {
        let of_it = |row| {
            let Row { entry, state, .. }: &Row = row;
            let at = index.test(entry.id).filter(|at| self.history.test(*at).test.fingerprint() == *test)?;
            let mut seen =
                self.history_of(at)?.observations().filter(|own| is_near(&&*self.history.runs[own.run])).peekable();
            (*state == State::Active && seen.peek().is_some()).then_some((row, seen))
        };
        let (row, seen) = quarantined.iter().find_map(of_it).ok_or("is not quarantined")?;
        if row.broken {
            return Err("is quarantined as a flake, but now fails every time");
        }
        if !failure.is_specific() {
            return Err("is quarantined, but its message is too plain to show that this is the known failure");
        }
        // Whoever quarantined it saw these. What it began to do afterwards, nobody has agreed to.
        let known = Window::ending(row.entry.since, Window::DEFAULT_DAYS);
        let flakes = seen.filter(|own| own.is_flake() && known.contains(self.run(own).started));
        let is_alike =
            |old: &&Failure| old.signature() == failure.signature() && old.diagnosis().sku == failure.diagnosis().sku;
        let alike: Vec<_> = flakes.filter_map(|own| self.failure(own)).filter(is_alike).map(figures).collect();
        let distinct: HashSet<_> = alike.iter().collect();
        let has_own_figures_each_time = distinct.len() > 1 && 2 * distinct.len() > alike.len();
        match alike.is_empty() {
            true => Err("is quarantined, but failed in a new way"),
            false if has_own_figures_each_time || distinct.contains(&figures(failure)) => Ok(()),
            false => Err("is quarantined, but its assertion saw other values than it used to"),
        }
    }
}

//! What a cause's failures look like, so that they are known again after its advice has gone.

use std::{collections::BTreeSet, sync::Arc};

use foldhash::HashMap;
use model::{Failure, Id, Outcome, Run, RunOutcome, StoredResult, TestIndex};
use serde::{Deserialize, Serialize};

use crate::{
    Analysis, FailureKind,
    judge::{Observation, Role},
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Footprint {
    pub(crate) project: String,
    pub(crate) tests: BTreeSet<Id>,
    /// It fails a job outside its tests.
    pub(crate) fails_job: bool,
    /// The clusters of its failures.
    pub(crate) errors: BTreeSet<Id>,
    /// Each job, with the branch, in which it was seen.
    pub(crate) places: BTreeSet<(String, Option<String>)>,
}

/// What one run says about a cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sighting {
    /// It would have shown, and did not.
    Absent,
    /// Its tests failed in another way, which may hide it.
    Obscured,
    Present,
}

impl Footprint {
    pub fn is_in(&self, job: Option<&str>, branch: Option<&str>) -> bool {
        let is_there = |(own_job, own_branch): &(String, Option<String>)| {
            job.is_none_or(|job| job == own_job) && (branch.is_none() || branch == own_branch.as_deref())
        };
        self.places.iter().any(is_there)
    }

    pub fn has_test(&self, test: Id) -> bool {
        self.tests.contains(&test)
    }

    /// Whether it fails this job of this branch outside its tests.
    pub fn fails_job(&self, job: &str, branch: &str) -> bool {
        self.fails_job && self.is_in(Some(job), Some(branch))
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.project.clone_from(&other.project);
        self.fails_job |= other.fails_job;
        self.tests.extend(&other.tests);
        self.errors.extend(&other.errors);
        self.places.extend(other.places.iter().cloned());
    }

    pub(crate) fn has_error(&self, failure: Option<&Failure>) -> bool {
        self.errors.contains(&error_of(failure))
    }

    pub(crate) fn has_place(&self, run: &Run) -> bool {
        run.key.project == self.project && self.places.contains(&(run.key.job.clone(), run.branch.clone()))
    }
}

/// Failures that left no text are alike.
fn error_of(failure: Option<&Failure>) -> Id {
    failure.map_or(Id::default(), Failure::cluster_id)
}

impl Analysis {
    pub(crate) fn footprint(&self, failures: &[&Observation]) -> Footprint {
        let mut footprint = Footprint::default();
        for observation in failures {
            let (run, result) = (self.run(observation), self.result(observation));
            footprint.project.clone_from(&run.key.project);
            footprint.tests.extend(result.map(|result| self.history.test(result.test()).id));
            footprint.fails_job |= result.is_none();
            footprint.errors.insert(error_of(self.failure(observation)));
            footprint.places.insert((run.key.job.clone(), run.branch.clone()));
        }
        footprint
    }

    /// Of a test's newest failure in each job of a branch. None where it has not failed there.
    pub fn footprint_of_test(&self, test: Id, branch: &str) -> Option<Footprint> {
        let record = self.history_of(self.history.find_test(test)?)?;
        let on_branch = record.series.iter().filter(|series| self.group(series).is_of_branch(branch));
        let newest: Vec<_> = on_branch.filter_map(|series| series.observations.iter().rfind(|o| o.failed())).collect();
        (!newest.is_empty()).then(|| self.footprint(&newest))
    }

    /// Also under an id that it had before a rename.
    fn is_test_of(&self, footprint: &Footprint, test: TestIndex) -> bool {
        let stored = self.history.test(test);
        footprint.has_test(stored.id) || stored.former.iter().any(|former| footprint.has_test(former.id))
    }

    pub(crate) fn is_failure_of(&self, footprint: &Footprint, result: StoredResult<'_>) -> bool {
        // A retry whose first attempt left no text may well have been it.
        let may_be = result.outcome() == Outcome::Retried && result.failure().is_none();
        self.is_test_of(footprint, result.test()) && (may_be || footprint.has_error(result.failure()))
    }

    /// Whether the run of this index failed outside its tests, and if so whether in the footprint's way.
    pub(crate) fn job_failure_is_of(&self, footprint: &Footprint, run: usize) -> Option<bool> {
        let failed = self.job_history(run)?.series_of(run, &self.groups)?.at(run).filter(|own| own.failed())?;
        Some(footprint.fails_job && footprint.has_place(self.run(failed)) && footprint.has_error(self.failure(failed)))
    }

    /// By run index, oldest first. A run that says nothing about the cause is left out.
    pub(crate) fn sightings(&self, footprint: &Footprint) -> Vec<(usize, Sighting)> {
        let tests: Vec<TestIndex> =
            (0..self.history.tests.len() as TestIndex).filter(|test| self.is_test_of(footprint, *test)).collect();
        // Runs of one suite share one list of tests.
        let mut positions: HashMap<*const [TestIndex], Vec<usize>> = HashMap::default();
        let sight = |run: usize| {
            let (stored, role) = (&self.history.runs[run], self.groups.role_of_run(run));
            let of_result = |result: StoredResult<'_>| match result.outcome() {
                Outcome::Skipped => None,
                Outcome::Passed => Some(Sighting::Absent),
                // A pull request may have brought it itself.
                _ if self.kind(result.test(), run) == Some(FailureKind::PullRequest) => Some(Sighting::Obscured),
                _ if self.is_failure_of(footprint, result) => Some(Sighting::Present),
                _ => Some(Sighting::Obscured),
            };
            let find =
                || (0..stored.tests.len()).filter(|at| tests.binary_search(&stored.tests[*at]).is_ok()).collect();
            let named =
                positions.entry(Arc::as_ptr(&stored.tests)).or_insert_with(find).iter().map(|at| stored.result(*at));
            let silent = tests.iter().any(|test| self.has_passed_silently(*test, run)).then_some(Sighting::Absent);
            let of_job = footprint.fails_job.then(|| match self.job_failure_is_of(footprint, run) {
                Some(true) if !role.is_unmerged() => Some(Sighting::Present),
                Some(_) => Some(Sighting::Obscured),
                // A red run may not have got as far.
                None => (stored.run.outcome == RunOutcome::Passed).then_some(Sighting::Absent),
            });
            let most =
                named.filter_map(of_result).chain(silent).chain(of_job.flatten()).max_by_key(|each| *each as u8)?;
            // Elsewhere it has never shown, so a pass there proves nothing.
            (most == Sighting::Present || footprint.has_place(&stored.run)).then_some((run, most))
        };
        let counts = |run: &usize| {
            self.groups.is_heard(*run)
                && self.history.runs[*run].run.key.project == footprint.project
                && !self.history.runs[*run].run.secondary
                && (self.groups.role_of_run(*run) == Role::Branch || footprint.has_place(&self.history.runs[*run].run))
        };
        (0..self.history.runs.len()).filter(counts).filter_map(sight).collect()
    }
}

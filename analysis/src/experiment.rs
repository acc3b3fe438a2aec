//! What the stored runs say of an experiment before it starts, and what each of its executions is evidence of.

use std::collections::BTreeSet;

use foldhash::HashSet;
use model::{
    Dimension, Failure, History, Id, Outcome, Phase, PullRequest, Run, RunOutcome, RunRecord, StoredRun, TestResult,
    Trigger, Verification,
};

use crate::{Rate, sequential::Trial};

#[derive(Clone, Debug, Default)]
pub struct Prior {
    pub failures: Rate,
    pub duration_s: Option<f64>,
    /// Failures that were seen before, and so are not the candidate's doing.
    pub known: HashSet<Id>,
}

/// Of the runs of `job`, or with `tests` of those tests in any job. `regions` are the baseline's.
pub fn prior(history: &History, job: &str, tests: &[String], regions: Option<&[String]>) -> Prior {
    let targets: Vec<bool> = history.tests.iter().map(|stored| is_target(tests, stored.test.name())).collect();
    // A pull request may have failed by its own fault, and another verification's arms had settings of their own.
    let is_marked = |run: &Run| {
        [PullRequest::DIMENSION, Verification::DIMENSION].iter().any(|mark| run.dimensions.contains_key(*mark))
    };
    let is_plain = |run: &Run| run.speaks_for_branch() || (run.trigger == Trigger::Experiment && !is_marked(run));
    let plain = history.retaining(is_plain);
    let is_placed =
        |region: Option<&Dimension>| regions.is_none_or(|all| region.is_some_and(|region| all.contains(&region.value)));
    let own: Vec<_> = plain.runs.iter().filter(|stored| stored.run.key.job == job).collect();
    let failed = |stored: &StoredRun| {
        let mut ran = stored
            .results()
            .filter(|r| targets[r.test() as usize] && r.outcome() != Outcome::Skipped && is_placed(r.region()))
            .peekable();
        let by_status = tests.is_empty()
            && stored.outcomes.is_empty()
            && stored.failures.iter().all(|failure| failure.phase != Phase::Setup);
        match (ran.peek(), stored.run.outcome) {
            (Some(_), _) => Some(ran.any(|result| result.outcome() != Outcome::Passed)),
            (None, outcome @ (RunOutcome::Passed | RunOutcome::Failed)) if by_status => {
                Some(outcome == RunOutcome::Failed)
            }
            (None, _) => None,
        }
    };
    let mut durations: Vec<f64> = own.iter().filter_map(|stored| stored.run.duration_s).collect();
    durations.sort_by(f64::total_cmp);
    let witnesses = if tests.is_empty() { own } else { plain.runs.iter().collect() };
    let of_tests = plain.runs.iter().flat_map(|stored| {
        stored.test_failures().map(|(result, failure)| (history.test(result.test()).test.fingerprint(), failure))
    });
    Prior {
        failures: witnesses.iter().filter_map(|stored| failed(stored)).collect(),
        duration_s: durations.get(durations.len() / 2).copied(),
        known: of_tests.map(|(test, failure)| identity(test, Some(failure))).collect(),
    }
}

fn results(records: &[RunRecord]) -> impl Iterator<Item = &TestResult> {
    records.iter().flat_map(|record| &record.results)
}

/// With no names, every test is one.
pub(crate) fn is_target(names: &[String], test: &str) -> bool {
    names.is_empty() || names.iter().any(|name| test.contains(name.as_str()))
}

/// Equal for the same failure of the same test.
fn identity(test: Id, failure: Option<&Failure>) -> Id {
    Id::of([test, failure.map(Failure::signature).unwrap_or_default()].map(|id| id.to_bits().to_le_bytes()))
}

/// The targets that had one of these outcomes.
pub fn targets_that(records: &[RunRecord], targets: &[String], outcomes: &[Outcome]) -> BTreeSet<Id> {
    let meant =
        results(records).filter(|result| outcomes.contains(&result.outcome) && is_target(targets, result.test.name()));
    meant.map(|result| result.test.fingerprint()).collect()
}

/// Of an execution whose command was started and not interrupted.
/// None where it says nothing for or against its arm: the setup failed, or what is being verified did not run.
pub fn trial(records: &[RunRecord], timed_out: bool, targets: &[String], known: &HashSet<Id>) -> Option<Trial> {
    let has_run_that = |outcome| records.iter().any(|record| record.run.outcome == outcome);
    let of_job = || records.iter().flat_map(|record| &record.failures);
    // A retry is a failure that the suite papered over.
    let is_failure = |outcome| matches!(outcome, Outcome::Failed | Outcome::Retried);
    let listed: Vec<Outcome> =
        results(records).filter(|result| is_target(targets, result.test.name())).map(|result| result.outcome).collect();
    let is_red = timed_out || has_run_that(RunOutcome::Failed);

    let failed = match listed.iter().any(|outcome| *outcome != Outcome::Skipped) {
        true => listed.into_iter().any(is_failure) || (targets.is_empty() && is_red),
        // Were a hang or a crash no evidence, a candidate that turned failures into those would look cured.
        false if timed_out => true,
        false if !listed.is_empty() || of_job().any(|failure| failure.phase == Phase::Setup) => return None,
        false if is_red && (results(records).next().is_none() || of_job().next().is_some()) => true,
        false if targets.is_empty() && has_run_that(RunOutcome::Passed) => false,
        false => return None,
    };
    // Where its report was lost, a green run shows nothing.
    if !failed && (has_run_that(RunOutcome::Unknown) || has_run_that(RunOutcome::Aborted)) {
        return None;
    }
    let of_tests = results(records)
        .filter(|result| is_failure(result.outcome) && (targets.is_empty() || !is_target(targets, result.test.name())));
    let of_tests = of_tests.map(|result| {
        identity(result.test.fingerprint(), result.detail.as_ref().and_then(|detail| detail.failure.as_ref()))
    });
    let beside_target = of_job().filter(|_| !failed).map(|failure| identity(Id::default(), Some(failure)));
    // Over a whole suite every failure counts against its arm already.
    let others = of_tests.chain(beside_target).filter(|identity| !targets.is_empty() && !known.contains(identity));
    Some(Trial { failed, other_failures: others.collect() })
}

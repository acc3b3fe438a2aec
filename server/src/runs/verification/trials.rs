//! What an execution is evidence of.

use std::collections::BTreeSet;

use analysis::sequential::Trial;
use foldhash::HashSet;
use model::{Failure, Id, Outcome, Phase, RunOutcome};
use runner::{Ending, Finished};

/// With no names, every test is one.
pub(super) fn is_target(names: &[String], test: &str) -> bool {
    names.is_empty() || names.iter().any(|name| test.contains(name.as_str()))
}

/// Equal for the same failure of the same test.
pub(super) fn identity(test: Id, failure: Option<&Failure>) -> Id {
    Id::of([test, failure.map(Failure::signature).unwrap_or_default()].map(|id| id.to_bits().to_le_bytes()))
}

/// The targets that had one of these outcomes.
pub(super) fn targets_that(finished: &Finished, targets: &[String], outcomes: &[Outcome]) -> BTreeSet<Id> {
    let meant = finished
        .results()
        .filter(|result| outcomes.contains(&result.outcome) && is_target(targets, result.test.name()));
    meant.map(|result| result.test.fingerprint()).collect()
}

/// None where it says nothing for or against its arm: the setup failed, or what is being verified did not run.
pub(super) fn trial(finished: &Finished, targets: &[String], known: &HashSet<Id>) -> Option<Trial> {
    if matches!(finished.ending, Ending::SetupFailed | Ending::NotStarted | Ending::Interrupted) {
        return None;
    }
    let of_job = || finished.records.iter().flat_map(|record| &record.failures);
    // A retry is a failure that the suite papered over.
    let is_failure = |outcome| matches!(outcome, Outcome::Failed | Outcome::Retried);
    let listed: Vec<Outcome> = finished
        .results()
        .filter(|result| is_target(targets, result.test.name()))
        .map(|result| result.outcome)
        .collect();
    let is_red = finished.ending == Ending::TimedOut || finished.has_run_that(RunOutcome::Failed);

    let failed = match listed.iter().any(|outcome| *outcome != Outcome::Skipped) {
        true => listed.into_iter().any(is_failure) || (targets.is_empty() && is_red),
        // Were a hang or a crash no evidence, a candidate that turned failures into those would look cured.
        false if finished.ending == Ending::TimedOut => true,
        false if !listed.is_empty() || of_job().any(|failure| failure.phase == Phase::Setup) => return None,
        false if is_red && (finished.results().next().is_none() || of_job().next().is_some()) => true,
        false if targets.is_empty() && finished.has_run_that(RunOutcome::Passed) => false,
        false => return None,
    };
    // Where its report was lost, a green run shows nothing.
    if !failed && (finished.has_run_that(RunOutcome::Unknown) || finished.has_run_that(RunOutcome::Aborted)) {
        return None;
    }
    let of_tests = finished
        .results()
        .filter(|result| is_failure(result.outcome) && (targets.is_empty() || !is_target(targets, result.test.name())));
    let of_tests = of_tests.map(|result| {
        identity(result.test.fingerprint(), result.detail.as_ref().and_then(|detail| detail.failure.as_ref()))
    });
    let beside_target = of_job().filter(|_| !failed).map(|failure| identity(Id::default(), Some(failure)));
    // Over a whole suite every failure counts against its arm already.
    let others = of_tests.chain(beside_target).filter(|identity| !targets.is_empty() && !known.contains(identity));
    Some(Trial { failed, other_failures: others.collect() })
}

//! The failures that no other rule explains, gathered by their cause.

mod cause;
mod facts;
mod onset;
mod quarantine;

use foldhash::{HashMap, HashSet};
use model::{Id, RunOutcome, text};
use rayon::prelude::*;

use self::{
    cause::{Cause, Fault},
    onset::Onset,
};
use super::{
    AdviceKind, Findings, OpenQuestion,
    candidate::Candidate,
    red_runs::{Ledger, Standing},
};
use crate::{
    Analysis, FailureKind, Status, group_by,
    judge::{Subject, TestHistory},
};

/// A cause is worth a piece from this share of its repository's red runs, or from so many red runs in a week.
const COSTLY_SHARE: f64 = 0.03;
const COSTLY_WEEKLY: f64 = 1.0;

/// Returns the cause of every failure, whichever rule found it.
pub(super) fn advise<'a>(analysis: &'a Analysis, findings: &mut Findings<'a>) -> Ledger {
    let mut ledger = Ledger::default();
    let (breakages, others): (Vec<&Candidate<'_>>, Vec<_>) =
        findings.candidates.iter().partition(|candidate| candidate.kind == AdviceKind::FixBreakage);
    for candidates in group_by(breakages, |candidate| &candidate.cause).into_values() {
        ledger.enter(
            analysis,
            Standing::Breakage,
            candidates.iter().flat_map(|candidate| &candidate.failures).copied(),
        );
    }
    let mut advised_errors: HashMap<Id, usize> = HashMap::default();
    for candidate in &others {
        ledger.enter(analysis, Standing::Present, candidate.failures.iter().copied());
        let errors = candidate.failures.iter().filter_map(|observation| analysis.failure(observation));
        errors.for_each(|failure| *advised_errors.entry(failure.cluster_id()).or_default() += 1);
    }
    let mut advised: HashSet<Subject> =
        others.iter().flat_map(|candidate| &candidate.histories).map(|record| record.subject).collect();

    let (over, open): (Vec<Fault<'a>>, Vec<_>) =
        (analysis.histories().flat_map(|record| Fault::all_of(analysis, record)))
            .filter(|fault| !ledger.has(analysis, fault.observation))
            .partition(|fault| fault.is_over(analysis));
    let (silent, over): (Vec<Fault<'a>>, Vec<_>) = over.into_iter().partition(|fault| fault.is_silent());
    ledger.enter(analysis, Standing::Silent, silent.iter().map(|fault| fault.observation));
    ledger.enter(analysis, Standing::Ended, over.iter().map(|fault| fault.observation));
    let causes: Vec<(bool, Cause<'a>)> =
        Cause::gather(analysis, open).into_par_iter().map(|cause| (cause.has_ended(analysis), cause)).collect();
    for (has_ended, cause) in &causes {
        let standing = match () {
            () if cause.is_silent() => Standing::Silent,
            () if *has_ended => Standing::Ended,
            () => Standing::Present,
        };
        ledger.enter(analysis, standing, cause.failures());
    }

    // What is left of an error that other advice is mostly about would only say the same again.
    let is_advised =
        |cause: &Cause<'_>| cause.error.and_then(|error| advised_errors.get(&error)) > Some(&cause.faults.len());
    let live = causes.into_iter().filter(|(has_ended, cause)| !has_ended && !is_advised(cause)).map(|(_, cause)| cause);
    let runs = analysis.history.runs.iter().map(|stored| &stored.run);
    let red = group_by(runs.filter(|run| run.outcome == RunOutcome::Failed && run.pull.is_none()), |run| run.scope());
    let red_runs = |cause: &Cause<'_>| red.get(&analysis.scope(cause.histories[0])).map_or(0, Vec::len);
    let costly: Vec<Cause<'a>> = live.filter(|cause| is_costly(analysis, cause, &ledger, red_runs(cause))).collect();
    for cause in &costly {
        let (lead, failures) = (cause.histories[0], cause.failures());
        if cause.is_silent() {
            let summary = format!(
                "Failed outside its tests in {}, and left nothing that says why. Ingest its logs, or report its steps as \
                 test cases, to learn the cause.",
                text::count(cause.runs.len(), "run")
            );
            findings.questions.push(analysis.question(lead, failures, summary, None));
            continue;
        }
        let onset = Onset::of(analysis, &cause.trials(analysis));
        findings
            .questions
            .extend(onset.iter().map(|onset| analysis.question(lead, failures.clone(), onset.question(), None)));
        let may_be_skipped = onset.is_none() && !advised.contains(&lead.subject);
        let skipped = may_be_skipped.then(|| quarantine::candidate(analysis, cause, &ledger)).flatten();
        findings.candidates.push(skipped.unwrap_or_else(|| facts::candidate(analysis, cause, onset)));
    }

    // A flake that a commit brought is a regression, also where a retry keeps its job green.
    advised.extend(costly.iter().flat_map(|cause| &cause.histories).map(|record| record.subject));
    let histories = analysis.test_histories().into_par_iter().filter(|record| !advised.contains(&record.subject));
    findings.questions.par_extend(histories.filter_map(|record| new_flake(analysis, record)));
    ledger
}

/// It has come back, has turned enough runs red by its shares, and goes on doing so.
fn is_costly(analysis: &Analysis, cause: &Cause<'_>, ledger: &Ledger, red_runs: usize) -> bool {
    let is_proven = cause.faults.iter().any(|fault| fault.observation.kind != Some(FailureKind::Undecided));
    let shares = ledger.shares(analysis, &cause.failures());
    let (own, cost) = (shares.iter().map(|share| share.part).sum::<f64>(), analysis.cost_of_shares(shares));
    let is_felt = own >= COSTLY_SHARE * red_runs as f64 || cost.failed_runs_per_week >= COSTLY_WEEKLY;
    is_proven && cause.runs.len() > 1 && own >= 1.0 && is_felt && cost.weight() > 0.0
}

fn new_flake(analysis: &Analysis, record: &TestHistory) -> Option<OpenQuestion> {
    if analysis.status(record) != Status::Flaky || !record.is_still_run() {
        return None;
    }
    let mut judged = record.timeline();
    judged.retain(|observation| observation.is_judged());
    let onset = Onset::of(analysis, &judged.iter().map(|o| (o.run, o.is_flake())).collect::<Vec<_>>())?;
    let flakes = record.series.iter().flat_map(|series| series.present()).filter(|o| o.is_flake());
    Some(analysis.question(record, flakes, onset.question(), None))
}

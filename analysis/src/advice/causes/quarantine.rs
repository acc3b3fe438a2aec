//! The last resort, for a costly flake of one test that nothing explains.

use model::{Outcome, TestIndex, TestKind, text};

use super::{cause::Cause, facts};
use crate::{
    Analysis, Rate, Status,
    advice::{
        AdviceKind, Effect, Reason,
        candidate::{Candidate, WHO, newest_says},
        red_runs::Ledger,
    },
    judge::Observation,
    quarantine::passes_to_exit,
};

/// It must surely fail this share of its runs, and turn this many runs red in a week.
const MIN_RATE: f64 = 0.05;
const MIN_RED_RUNS_PER_WEEK: f64 = 1.0;
/// Beyond this it is more likely a bug that the test sometimes misses.
const MOSTLY: f64 = 0.5;

pub(super) fn candidate<'a>(analysis: &'a Analysis, cause: &Cause<'a>, ledger: &Ledger) -> Option<Candidate<'a>> {
    let [record] = cause.histories[..] else { return None };
    let (test, failures) = (record.test()?, cause.failures());
    let judged = analysis.rated(record).into_iter().flat_map(|series| series.present()).filter(|o| o.is_judged());
    let rate: Rate = judged.map(Observation::failed).collect();
    let is_plain_flake = analysis.history.test(test).test.kind() == TestKind::Test
        && analysis.status(record) == Status::Flaky
        && (MIN_RATE..=MOSTLY).contains(&rate.low())
        && 2 * failures.len() > record.observations().filter(|o| analysis.is_at_fault(o)).count();
    // Skipping it would only pass the cloud's error, or the end of the suite's time, on to another test.
    let is_not_its_own = |failure: &model::Failure| failure.category().is_infrastructure() || failure.symptom.cut_off;
    let of_others = cause.faults.iter().filter(|fault| fault.failure.is_some_and(is_not_its_own)).count();
    if !is_plain_flake
        || 2 * of_others >= failures.len()
        || analysis.cost_of_shares(ledger.shares(analysis, &failures)).failed_runs_per_week < MIN_RED_RUNS_PER_WEEK
        || is_what_its_job_is_for(analysis, test, cause)
    {
        return None;
    }
    let mut evidence = vec![
        format!("It failed in {rate} runs, with passes in between."),
        "These runs show no commit at which it began, and no region to avoid.".into(),
    ];
    evidence.extend(cause.faults.iter().rev().find_map(|fault| newest_says(fault.failure?)));
    let streak = text::count(passes_to_exit(rate), "run");
    Some(Candidate {
        cause: format!("{:?}", record.subject),
        names: facts::names(analysis, cause),
        summary: format!(
            "Fix {WHO}, or quarantine it until it passes {streak} in a row: it fails now and then, in {rate} runs."
        ),
        evidence,
        effect: Some(Effect { now: rate, expected: 0.0, expected_low: 0.0, expected_high: 0.0 }),
        tradeoff: Some("In quarantine this failure blocks no merge, even if a real bug is behind it.".into()),
        ..Candidate::new(AdviceKind::Quarantine, Reason::Flaky, vec![record], failures)
    })
}

/// Whether some job in which it fails would test little without it: it is half of the tests, or of their time.
fn is_what_its_job_is_for(analysis: &Analysis, test: TestIndex, cause: &Cause<'_>) -> bool {
    let is_struck = |group: usize| cause.runs.iter().any(|run| analysis.groups.of_run[*run] == group);
    let struck = cause.histories[0].series.iter().filter(|series| is_struck(series.group));
    // A failure may be quick or slow, and a run that names only its failures shows nothing.
    let mut passes = struck.filter_map(|series| series.observations.iter().rfind(|o| !o.failed() && !o.is_silent));
    passes.any(|pass| {
        let results = analysis.history.runs[pass.run].results().filter(|result| result.outcome() != Outcome::Skipped);
        let tests = results.filter(|result| analysis.history.test(result.test()).test.kind() == TestKind::Test);
        let (own, others): (Vec<_>, Vec<_>) = tests.partition(|result| result.test() == test);
        let [own_s, others_s] = [&own, &others].map(|all| all.iter().filter_map(|r| r.duration_s()).sum::<f64>());
        own.len() >= others.len() || own_s > others_s
    })
}

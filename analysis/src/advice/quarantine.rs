//! The last resort, for a costly flake that nothing else explains.

use foldhash::HashSet;
use model::{TestKind, text};

use super::{
    AdviceKind, Effect, Findings, Reason,
    draft::{Draft, WHO, newest_says, on_branch},
};
use crate::{Analysis, ChangeKind, Rate, Status, judge::Observation, quarantine::passes_to_exit};

/// It must surely fail this share of its runs, and turn this many runs red in a week.
const MIN_RATE: f64 = 0.05;
const MIN_RED_RUNS_PER_WEEK: f64 = 1.0;
const MOSTLY: f64 = 0.5;

pub(super) fn advise<'a>(analysis: &'a Analysis, findings: &mut Findings<'a>) {
    let advised: HashSet<_> =
        findings.drafts.iter().flat_map(|draft| &draft.tracks).map(|track| track.subject).collect();
    for track in analysis.test_tracks().into_iter().filter(|track| !advised.contains(&track.subject)) {
        if analysis.status(track) != Status::Flaky || !track.series.iter().any(|series| analysis.is_still_run(series)) {
            continue;
        }
        let is_red = |observation: &&Observation| observation.is_flake() && observation.failed();
        let failures: Vec<_> = track.series.iter().flat_map(|series| series.present()).filter(is_red).collect();

        // A flake that a commit brought is a regression, and quarantine would hide it.
        let mut changes = track.series.iter().flat_map(|series| analysis.outcome_changes(track.test(), series));
        if let Some(onset) =
            changes.rfind(|c| c.kind == ChangeKind::BeganFlaking && c.began_in_window && c.ended.is_none())
        {
            let blame =
                onset.commits.as_ref().map_or(String::new(), |commits| format!(", probably {}", commits.blame()));
            let (place, when) = (on_branch(onset.branch.as_deref()), onset.began.started.date_naive());
            let summary = format!("Began to flake{place} on {when}{blame}. {}. Look for what changed.", onset.summary);
            findings.questions.push(analysis.question(track, failures, summary, None));
            continue;
        }

        let judged = analysis.rated(track).into_iter().flat_map(|series| series.present()).filter(|o| o.is_judged());
        let rate: Rate = judged.map(Observation::failed).collect();
        if rate.low() < MIN_RATE || analysis.cost(failures.iter().copied()).failed_runs_per_week < MIN_RED_RUNS_PER_WEEK
        {
            continue;
        }
        let objection = match track.test().map(|test| analysis.history.test(test).test.kind()) {
            Some(TestKind::Test) => {
                (rate.low() > MOSTLY).then_some("That is more likely a bug that it sometimes misses than a flake.")
            }
            Some(TestKind::Hook) => Some("It is the setup or cleanup of other tests, which cannot be skipped."),
            _ => Some("It is a step of the job, which cannot be skipped."),
        };
        if let Some(objection) = objection {
            let summary = format!("Fails in {rate} runs. {objection}");
            findings.questions.push(analysis.question(track, failures, summary, None));
            continue;
        }
        let mut evidence = vec![
            format!("It failed in {rate} runs, with passes in between."),
            "No commit, region or timeout accounts for the failures.".into(),
        ];
        let newest =
            failures.iter().max_by_key(|observation| observation.run).and_then(|newest| analysis.failure(newest));
        evidence.extend(newest.and_then(newest_says));
        let streak = text::count(passes_to_exit(rate), "run");
        findings.drafts.push(Draft {
            cause: format!("{:?}", track.subject),
            summary: format!(
                "Fix {WHO}, or quarantine it until it passes {streak} in a row: it fails at random in {rate} runs."
            ),
            evidence,
            effect: Some(Effect { now: rate, expected: 0.0, expected_low: 0.0, expected_high: 0.0 }),
            tradeoff: Some(
                "While it is skipped, nothing catches the bugs that it would, and the flake may be one of them.".into(),
            ),
            ..Draft::new(AdviceKind::Quarantine, Reason::Flaky, vec![track], failures)
        });
    }
}

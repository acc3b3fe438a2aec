//! A test, or a job's setup, that now fails every time.

use super::{
    AdviceKind, Effect, Findings, Reason,
    draft::{Draft, WHO, newest_says, on_branch},
    is_timeout,
};
use crate::{
    Analysis, Commits, FailureKind, Rate,
    judge::{Observation, Segment, Series, Track, flake_rate},
    stats::MIN_SEGMENT,
};

pub(super) fn advise<'a>(analysis: &'a Analysis, findings: &mut Findings<'a>) {
    for track in analysis.tracks() {
        for series in track.series.iter().filter(|series| analysis.is_still_run(series)) {
            if let Some(segment) = series.breakage() {
                let draft = draft(analysis, track, series, segment);
                // A job that is pinned to a region without its machine size is broken by that, and by no commit.
                let explains = |other: &Draft<'_>| {
                    other.is_about(track)
                        && other.failures.iter().any(|o| Some(o.run) == series.observations.last().map(|last| last.run))
                };
                if !findings.drafts.iter().any(|other| other.kind == AdviceKind::AvoidRegion && explains(other)) {
                    findings.drafts.push(draft);
                }
                continue;
            }
            let undecided: Vec<_> =
                series.present().iter().filter(|o| o.kind == Some(FailureKind::Undecided)).collect();
            if let Some(first) = undecided.first() {
                let (place, runs) = (analysis.lane(series).name(), model::text::count(undecided.len(), "run"));
                let summary = format!(
                    "Failed in a new way in the last {runs} of {place}, since {}. It may be broken.",
                    analysis.run(first).started.date_naive()
                );
                let needed = MIN_SEGMENT.saturating_sub(undecided.len()).max(1);
                findings.questions.push(analysis.question(track, undecided, summary, Some(needed)));
            }
        }
    }
}

fn draft<'a>(analysis: &'a Analysis, track: &'a Track, series: &'a Series, segment: &Segment) -> Draft<'a> {
    let (lane, during, before) =
        (analysis.lane(series), series.during(segment), &series.observations[..segment.observations.start]);
    let failures: Vec<&Observation> =
        during.iter().filter(|observation| observation.failed() && !observation.is_set_aside()).collect();
    let failed: Rate =
        during.iter().filter(|observation| !observation.is_set_aside()).map(Observation::failed).collect();
    let first = analysis.run(failures.first().copied().unwrap_or(&during[0]));
    let last_good =
        before.iter().rfind(|observation| !observation.failed()).map(|observation| analysis.run(observation));
    let commits = last_good.and_then(|good| Commits::between(good, first));
    let newest = failures.last().and_then(|observation| analysis.failure(observation));

    let is_setup = track.test().is_none() && newest.is_none_or(|failure| failure.phase == model::Phase::Setup);
    let what = if is_setup { "its setup" } else { "it" };
    let since = match (&commits, last_good) {
        (Some(commits), _) => format!("It broke on {}, {}.", first.started.date_naive(), commits.blame()),
        (None, Some(good)) => {
            format!(
                "It broke on {}, between builds {} and {}.",
                first.started.date_naive(),
                good.key.build,
                first.key.build
            )
        }
        (None, None) => format!("It was failing already on {}, where these runs start.", first.started.date_naive()),
    };
    let mut evidence =
        vec![format!("In {} it has failed in {failed} runs since {}.", lane.name(), first.started.date_naive())];
    if !before.is_empty() {
        evidence.push(format!(
            "Before that it failed in {}.",
            before.iter().filter(|o| !o.is_set_aside()).map(Observation::failed).collect::<Rate>()
        ));
    }
    evidence.extend(newest.and_then(newest_says));
    let timeout = newest.filter(|failure| is_timeout(failure));
    if timeout.is_some() {
        evidence.push("It ends in a timeout, but a longer one would hide the breakage.".into());
    }
    let always = if failed.rest() == 0 { "every time" } else { "nearly every time" };
    Draft {
        // Tests that broke together share a commit or a run. Those that always were broken share only an error.
        cause: match (&commits, last_good) {
            (Some(commits), _) if commits.good != commits.bad => commits.bad.clone(),
            (_, Some(_)) => first.id().to_string(),
            (_, None) => newest.map(|failure| failure.cluster_id().to_string()).unwrap_or_default(),
        },
        branch: lane.branch.as_deref(),
        step: timeout.and_then(|failure| failure.step.as_deref()),
        current_s: timeout.and_then(|failure| failure.symptom.timeout_s).map(f64::round),
        summary: format!("Fix {WHO}{}: {what} fails {always}. {since}", on_branch(lane.branch.as_deref())),
        commits,
        began: last_good.map(|_| first.started),
        evidence,
        effect: Effect::like(failed, flake_rate(before)),
        tradeoff: Some("A revert is quickest, and takes back whatever else the change brought.".into())
            .filter(|_| last_good.is_some()),
        ..Draft::new(AdviceKind::FixBreakage, Reason::Broken, vec![track], failures)
    }
}

//! A test, or a job's setup, that now fails every time.

use std::collections::BTreeSet;

use model::{Failure, Id, text};

use super::{
    AdviceKind, Effect, Findings, OpenQuestion, Reason,
    candidate::{Candidate, WHO, newest_says, on_branch},
    is_timeout, together,
};
use crate::{
    Analysis, Commits, FailureKind, Rate, group_by,
    judge::{Observation, Role, Segment, Series, Subject, TestHistory, flake_rate},
    most_common,
    stats::MIN_SEGMENT,
};

/// One test or job that is broken in one group.
struct Broken<'a> {
    candidate: Candidate<'a>,
    /// The one that most of its failures have, where their text says something.
    error: Option<Id>,
    /// The runs of its last pass and its first failure, where it has not passed since and used to pass mostly.
    onset: Option<(usize, usize)>,
}

/// What shows two breakages to be one.
#[derive(PartialEq, Eq, Hash)]
enum Link {
    Commit(String),
    FirstRun(usize),
    Error(Id),
    /// With no error to tell them apart.
    Subject(Subject),
}

pub(super) fn advise<'a>(analysis: &'a Analysis, findings: &mut Findings<'a>) {
    let (mut broken, mut undecided) = (Vec::new(), Vec::new());
    for record in analysis.histories() {
        for series in record.series.iter().filter(|series| series.is_still_run) {
            let newest = series.observations.last().map(|last| last.run);
            // A job that is pinned to a region without its machine size is broken by that, and by no commit.
            let explains =
                |other: &Candidate<'_>| other.is_about(record) && other.failures.iter().any(|o| Some(o.run) == newest);
            match series.breakage() {
                Some(_)
                    if findings
                        .candidates
                        .iter()
                        .any(|other| other.kind == AdviceKind::AvoidRegion && explains(other)) => {}
                Some(segment) => broken.push(Broken::of(analysis, record, series, segment)),
                None => {
                    let own: Vec<_> =
                        series.present().iter().filter(|o| o.kind == Some(FailureKind::Undecided)).collect();
                    undecided.extend(own.first().map(|first| first.run).map(|run| (run, record, own)));
                }
            }
        }
    }
    let together = group_by(undecided, |(first_run, ..)| *first_run);
    findings.questions.extend(together.into_values().map(|group| may_be_broken(analysis, &group)));
    // A fix is made branch by branch.
    let by_branch = group_by(broken, |each| (analysis.scope(each.candidate.histories[0]), each.candidate.branch));
    for (number, cause) in by_branch.into_values().flat_map(causes).enumerate() {
        findings
            .candidates
            .extend(cause.into_iter().map(|each| Candidate { cause: number.to_string(), ..each.candidate }));
    }
}

/// Of the tests that began to fail in the run of one index.
fn may_be_broken(analysis: &Analysis, group: &[(usize, &TestHistory, Vec<&Observation>)]) -> OpenQuestion {
    let ((run, record, own), others) = (&group[0], group.len() - 1);
    let summary = format!(
        "Failed in a new way{} in the last {} of {}, since {}. It may be broken.",
        if others > 0 { format!(", with {},", text::count(others, "more test")) } else { String::new() },
        text::count(own.len(), "run"),
        analysis.groups.all[analysis.groups.of_run[*run]].name(),
        analysis.history.runs[*run].run.started.date_naive()
    );
    let failures = group.iter().flat_map(|(.., failures)| failures).copied();
    analysis.question(record, failures, summary, Some(MIN_SEGMENT.saturating_sub(own.len()).max(1)))
}

/// Those that began together or have one error are one cause, and so are those that fail in mostly the same runs.
fn causes(broken: Vec<Broken<'_>>) -> Vec<Vec<Broken<'_>>> {
    let with_runs = |group: &[Broken<'_>]| -> Vec<usize> {
        let runs = group.iter().flat_map(|each| &each.candidate.failures).map(|failure| failure.run);
        runs.collect::<BTreeSet<_>>().into_iter().collect()
    };
    let linked = together::linked(broken, Broken::links).into_iter().map(|group| (with_runs(&group), group));
    let groups = together::group(
        linked.collect(),
        |(runs, _)| runs,
        |(ours, own), (theirs, other), shared| {
            let began_apart = own[0].onset.zip(other[0].onset).is_some_and(|(a, b)| a.1 <= b.0 || b.1 <= a.0);
            2 * shared >= ours.len() + theirs.len() - shared && !began_apart
        },
    );
    groups.into_iter().map(|group| group.into_iter().flat_map(|(_, own)| own).collect()).collect()
}

impl<'a> Broken<'a> {
    fn of(analysis: &'a Analysis, record: &'a TestHistory, series: &'a Series, segment: &Segment) -> Self {
        let mut candidate = candidate(analysis, record, series, segment);
        let error_of =
            |o: &Observation| analysis.failure(o).filter(|failure| failure.is_specific()).map(Failure::cluster_id);
        let errors: Vec<Id> = candidate.failures.iter().filter_map(|failure| error_of(failure)).collect();
        let error = most_common(errors.iter().copied())
            .filter(|most| 2 * errors.iter().filter(|each| *each == most).count() > errors.len());

        let before = &series.observations[..segment.observations.start];
        let is_sharp = series.during(segment).iter().all(Observation::failed)
            && 2 * before.iter().filter(|o| o.failed()).count() < before.len();
        let onset = before.iter().rfind(|o| !o.failed()).zip(candidate.failures.first()).filter(|_| is_sharp);
        let onset = onset.map(|(good, bad)| (good.run, bad.run));

        // Where it fails most runs of another job with the same error, that is the same fault and no flake.
        let is_beside = |other: &&Series| {
            let group = analysis.group(other);
            other.breakage().is_none()
                && other.is_still_run
                && group.role == Role::Branch
                && group.branch.as_deref() == candidate.branch
        };
        let first_broken = record.series.iter().find(|own| own.breakage().is_some()).map(|own| own.group);
        let beside: Vec<&Series> =
            record.series.iter().filter(is_beside).filter(|_| first_broken == Some(series.group)).collect();
        for other in beside {
            let told =
                other.present().iter().filter(|o| analysis.failure(o).is_none_or(|failure| !failure.text().is_empty()));
            let alike: Rate = told.map(|o| o.failed() && error.is_some() && error_of(o) == error).collect();
            if alike.count > alike.rest() {
                candidate.failures.extend(
                    other
                        .present()
                        .iter()
                        .filter(|o| analysis.is_at_fault(o) && error_of(o).is_none_or(|own| Some(own) == error)),
                );
                candidate
                    .evidence
                    .push(format!("In {} it has the same error in {alike} runs.", analysis.group(other).name()));
            }
        }
        Self { candidate, error, onset }
    }

    fn links(&self) -> Vec<Link> {
        let start = match (&self.candidate.commits, self.candidate.began) {
            (Some(commits), _) if commits.good != commits.bad => Some(Link::Commit(commits.bad.clone())),
            (_, began) => began.and(self.candidate.failures.first()).map(|first| Link::FirstRun(first.run)),
        };
        start
            .into_iter()
            .chain([self.error.map_or(Link::Subject(self.candidate.histories[0].subject), Link::Error)])
            .collect()
    }
}

fn candidate<'a>(
    analysis: &'a Analysis,
    record: &'a TestHistory,
    series: &'a Series,
    segment: &Segment,
) -> Candidate<'a> {
    let (group, during, before) =
        (analysis.group(series), series.during(segment), &series.observations[..segment.observations.start]);
    let failures: Vec<&Observation> =
        during.iter().filter(|observation| observation.failed() && !observation.is_set_aside()).collect();
    let failed: Rate =
        during.iter().filter(|observation| !observation.is_set_aside()).map(Observation::failed).collect();
    let first = analysis.run(failures.first().copied().unwrap_or(&during[0]));
    let last_good =
        before.iter().rfind(|observation| !observation.failed()).map(|observation| analysis.run(observation));
    let commits = last_good.and_then(|good| Commits::between(good, first));
    let newest = failures.last().and_then(|observation| analysis.failure(observation));

    let is_setup = record.test().is_none() && newest.is_none_or(|failure| failure.phase == model::Phase::Setup);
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
        vec![format!("In {} it has failed in {failed} runs since {}.", group.name(), first.started.date_naive())];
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
    Candidate {
        branch: group.branch.as_deref(),
        step: timeout.and_then(|failure| failure.step.as_deref()),
        current_s: timeout.and_then(|failure| failure.symptom.timeout_s).map(f64::round),
        summary: format!("Fix {WHO}{}: {what} fails {always}. {since}", on_branch(group.branch.as_deref())),
        tradeoff: (commits.as_ref().is_some_and(|commits| commits.good != commits.bad))
            .then(|| "A revert is quickest, and takes back whatever else the change brought.".into()),
        commits,
        began: last_good.map(|_| first.started),
        evidence,
        effect: Effect::like(failed, flake_rate(before)),
        ..Candidate::new(AdviceKind::FixBreakage, Reason::Broken, vec![record], failures)
    }
}

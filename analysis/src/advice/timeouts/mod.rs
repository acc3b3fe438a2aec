//! Whether to raise, keep or lower a limit. The questions are asked in order, and a raise is the answer only when
//! none of the others applies: is there a cause behind the timeout, did the wait regress, does it hang?

mod case;
mod limits;
mod regression;
mod tail;
mod wait;

use foldhash::{HashMap, HashSet};
use model::text;
use rayon::prelude::*;

pub(crate) use self::wait::is_timeout;
use self::{
    case::Case,
    limits::Limit,
    tail::Tail,
    wait::{Sample, Wait, timeout_in, timeout_rate},
};
use super::{AdviceKind, AdviceState, Findings, Reason, candidate::Candidate};
use crate::{
    Analysis, OpenQuestion, group_by,
    judge::{Subject, TestHistory},
};

/// One timeout can be anything.
const MIN_TIMEOUTS: usize = 2;

enum Verdict<'a> {
    Advice(Vec<Candidate<'a>>),
    Undecided(Box<Case<'a>>),
}

pub(super) fn advise<'a>(analysis: &'a Analysis, findings: &mut Findings<'a>) {
    let mut bad_regions: HashMap<Subject, HashSet<&str>> = HashMap::default();
    for candidate in findings.candidates.iter().filter(|candidate| candidate.kind == AdviceKind::AvoidRegion) {
        candidate
            .histories
            .iter()
            .for_each(|record| bad_regions.entry(record.subject).or_default().extend(&candidate.regions));
    }
    let histories: Vec<_> = analysis.histories().filter(|record| record.is_still_run()).collect();
    findings.questions.extend(unstated_limits(analysis, &histories));
    let waits = histories.into_par_iter().flat_map_iter(|record| Wait::all_of(analysis, record));
    let judge_each = |wait: Wait<'a>| {
        let verdicts = limits::in_force(&wait)
            .into_iter()
            .map(|limit| judge(Case { analysis, wait: wait.clone(), limit }, &bad_regions));
        verdicts.collect::<Vec<_>>()
    };
    let mut undecided = Vec::new();
    for verdict in waits.flat_map_iter(judge_each).collect::<Vec<_>>() {
        match verdict {
            Verdict::Advice(candidates) => findings.candidates.extend(candidates),
            Verdict::Undecided(case) => undecided.push(*case),
        }
    }

    // What no test has the evidence for alone, the tests that share the step may have together.
    let shared = |case: &Case<'a>| {
        (
            case.wait.samples.first().map(|s| analysis.scope(s.record)),
            case.wait.awaited,
            (case.wait.is_whole, case.wait.is_timed),
            case.limit.seconds.to_bits(),
        )
    };
    for cases in group_by(undecided, shared).into_values() {
        let mut samples: Vec<Sample<'_>> = cases.iter().flat_map(|case| &case.wait.samples).copied().collect();
        samples.sort_by_key(|sample| sample.observation.run);
        let wait = Wait { samples, is_broken: cases.iter().any(|case| case.wait.is_broken), ..cases[0].wait };
        let pooled = Case { analysis, wait, limit: Limit { seconds: cases[0].limit.seconds, ..Limit::default() } };
        match (pooled.wait.is_timed, pooled.wait.is_whole || cases.len() == 1) {
            (false, _) => findings.questions.extend(pooled.question()),
            (true, true) => findings.questions.extend(cases.iter().filter_map(Case::question)),
            (true, false) => match judge(pooled, &bad_regions) {
                Verdict::Advice(candidates) => findings.candidates.extend(candidates),
                Verdict::Undecided(_) => findings.questions.extend(cases.iter().filter_map(Case::question)),
            },
        }
    }
    warn_of_shared_limits(&mut findings.candidates);
}

/// How long a test happened to run is not its limit.
fn unstated_limits(analysis: &Analysis, histories: &[&TestHistory]) -> Vec<OpenQuestion> {
    let observations =
        histories.iter().flat_map(|record| record.series.iter().flat_map(|s| s.present()).map(move |o| (*record, o)));
    let unstated = observations.filter_map(|(record, observation)| {
        let (failure, None) = timeout_in(analysis, observation)? else { return None };
        (!case::has_cause(failure)).then_some((failure.cluster_id(), record, observation))
    });
    let groups = group_by(unstated, |(cluster, record, _)| (analysis.scope(record), *cluster));
    let question = |group: Vec<(_, &TestHistory, _)>| {
        let summary = format!(
            "A wait ran out {} and did not state its limit. Put the limit in its message, as in \"timed out after 5m\", \
             and {}",
            text::count(group.len(), "time"),
            case::HOW_TO_TIME
        );
        analysis.question(group[0].1, group.iter().map(|(.., observation)| *observation), summary, None)
    };
    groups.into_values().filter(|group| group.len() >= MIN_TIMEOUTS).map(question).collect()
}

fn judge<'a>(case: Case<'a>, bad_regions: &HashMap<Subject, HashSet<&str>>) -> Verdict<'a> {
    let is_masked = |sample: &Sample<'_>| {
        let region = case.analysis.region(sample.observation);
        let in_bad_region =
            region.zip(bad_regions.get(&sample.record.subject)).is_some_and(|(region, bad)| bad.contains(region));
        in_bad_region || sample.timeout.is_some_and(|timeout| case::has_cause(timeout.failure))
    };
    let (masked, rest) = (case.retaining(is_masked), case.retaining(|sample| !is_masked(sample)));
    let (with_cause, without) = (masked.timeouts().count(), rest.timeouts().count());
    if case.limit.raised.is_some() {
        return Verdict::Advice(judge_raised(&rest).into_iter().collect());
    }
    let rest = if rest.durations_show_the_wait() { rest } else { Case { wait: rest.wait.untimed(), ..rest } };
    if with_cause >= MIN_TIMEOUTS && with_cause >= without {
        return Verdict::Advice(vec![masked.masked(timeout_rate(&rest.wait.samples))]);
    }
    if without < MIN_TIMEOUTS {
        return if without == 0 { Verdict::Advice(Vec::new()) } else { Verdict::Undecided(Box::new(rest)) };
    }
    if let Some(regression) = regression::find(case.analysis, &rest.wait, rest.cutoff()) {
        return Verdict::Advice(vec![rest.regressed(regression)]);
    }
    match tail::judge(&rest.wait, case.limit.seconds) {
        // Fixing the breakage comes first, and says that a longer limit would hide it.
        Tail::Slow(_) if rest.wait.is_broken => Verdict::Advice(Vec::new()),
        Tail::Slow(proposal) if !rest.may_be_broken() => Verdict::Advice(vec![rest.raise(&proposal)]),
        Tail::Hang => Verdict::Advice(vec![rest.hang()]),
        Tail::Slow(_) | Tail::Unclear => Verdict::Undecided(Box::new(rest)),
    }
}

/// The limit has been raised everywhere. If that was the right thing to do, the runs since then say how it went.
fn judge_raised<'a>(case: &Case<'a>) -> Option<Candidate<'a>> {
    let raised = case.limit.raised?;
    let (before, since) =
        (case.retaining(|s| s.observation.run < raised), case.retaining(|s| s.observation.run >= raised));
    if before.timeouts().count() < MIN_TIMEOUTS {
        return None;
    }
    // A raise that now hides a regression is still worth a warning.
    if let Some(regression) = regression::find(case.analysis, &before.wait, before.cutoff()) {
        let mut candidate = before.regressed(regression);
        candidate.evidence.insert(0, "The limit has been raised since, and the runs now pass more slowly.".into());
        return Some(candidate);
    }
    let Tail::Slow(proposal) = tail::judge(&before.wait, case.limit.seconds) else { return None };
    let mut candidate = before.raise(&proposal);
    candidate.applied(timeout_rate(&before.wait.samples), timeout_rate(&since.wait.samples));
    Some(candidate)
}

/// One setting often serves a step in every test, and then one test's raise would hide another's fault.
fn warn_of_shared_limits(candidates: &mut [Candidate<'_>]) {
    let setting = |candidate: &Candidate<'_>| Some((candidate.step?.to_owned(), candidate.current_s?.to_bits()));
    let must_stay = |candidate: &&Candidate<'_>| {
        candidate.kind == AdviceKind::KeepTimeout && candidate.reason != Reason::MaskedCause
    };
    let kept: HashSet<_> = candidates.iter().filter(must_stay).filter_map(setting).collect();
    for candidate in candidates
        .iter_mut()
        .filter(|candidate| candidate.kind == AdviceKind::RaiseTimeout && candidate.state == AdviceState::Open)
    {
        if setting(candidate).is_some_and(|setting| kept.contains(&setting)) {
            candidate.summary.push_str(" Give it a setting of its own: in other tests this step's limit must stay.");
        }
    }
}

//! Says what is known of a cause that no rule can name the cure for: since when, where, and what it goes with.

use std::{cmp::Reverse, collections::BTreeMap};

use foldhash::HashSet;
use model::{Failure, Id, Outcome, text};

use super::{cause::Cause, onset::Onset};
use crate::{
    Analysis, Rate,
    advice::{
        AdviceKind,
        candidate::{Candidate, WHO, quote},
        regions::cite,
    },
    group_by,
    judge::TestHistory,
    most_common,
    stats::{Table, excess_p_value},
};

/// The chance that a branch, a region or a setting stands out so, among all that were looked at.
const STANDS_OUT: f64 = 0.01;
const QUOTED_ERRORS: usize = 3;

pub(super) fn candidate<'a>(analysis: &'a Analysis, cause: &Cause<'a>, onset: Option<Onset<'a>>) -> Candidate<'a> {
    let of_companions: HashSet<_> =
        cause.companions.iter().flat_map(Cause::failures).map(|o| (o.run, o.position)).collect();
    let mut own: Vec<_> = cause
        .faults
        .iter()
        .filter(|fault| !of_companions.contains(&(fault.observation.run, fault.observation.position)))
        .collect();
    let presumed = own.extract_if(.., |fault| cause.error.is_some() && fault.error() != cause.error).count();
    let errors = || own.iter().filter_map(|fault| fault.failure);
    let newest = own.iter().rfind(|fault| fault.failure.is_some());
    let category = most_common(errors().map(Failure::category)).unwrap_or_default();
    let (runs, trials) = (text::count(cause.runs.len(), "run"), cause.trials_where_seen(analysis));

    let summary = match errors().next_back() {
        Some(failure) if cause.error.is_some() => {
            format!("Fix the error that failed {WHO} in {runs}: {}.", quote(failure))
        }
        Some(_) if errors().all(|failure| !failure.is_specific()) => {
            format!("Find out why {WHO} failed in {runs}: what it says could be said of any failure.")
        }
        Some(_) => format!("Find out why {WHO} failed in {runs}: no one error accounts for them."),
        None => format!("Find out why {WHO} failed in {runs}: its failures have no text."),
    };
    let mut evidence = vec![when(analysis, cause, &trials)];
    evidence.extend(onset.as_ref().map(Onset::evidence));
    evidence.extend(by_job(analysis, &trials));
    evidence.extend(stands_out(analysis, cause));
    evidence.extend(company(analysis, cause));
    let found = newest.filter(|fault| fault.failure.is_some_and(|failure| failure.root_cause.is_some()));
    evidence.extend(found.and_then(|fault| cite(analysis, fault.observation)));
    if cause.error.is_none() {
        let mut alike: Vec<_> = group_by(errors(), |failure| failure.cluster_id()).into_values().collect();
        alike.sort_by_key(|failures| Reverse(failures.len()));
        let says = |failures: &Vec<&Failure>| {
            format!("In {} it says {}.", text::count(failures.len(), "failure"), quote(failures[failures.len() - 1]))
        };
        evidence.extend(alike.iter().take(QUOTED_ERRORS).map(says));
    }
    let mut steps = errors().map(|failure| failure.step.as_deref());
    let step = steps.next().flatten().filter(|first| steps.all(|step| step == Some(first)));
    evidence.extend(step.map(|step| format!("It strikes in the step \"{}\".", text::elide(step, 120))));
    if presumed > 0 {
        let all = cause.faults.len();
        evidence.push(format!("The text of {presumed} of its {all} failures is missing or cut, and they count as their test's usual error."));
    }
    let names = names(analysis, cause);
    Candidate {
        cause: names[0].to_string(),
        names,
        step,
        commits: onset.and_then(|onset| onset.commits).filter(|commits| commits.good != commits.bad),
        summary,
        evidence,
        ..Candidate::new(AdviceKind::FixCause, category.into(), affected(analysis, cause), cause.failures())
    }
}

/// See [`Candidate::names`].
pub(super) fn names(analysis: &Analysis, cause: &Cause<'_>) -> Vec<Id> {
    let name = |cause: &Cause<'_>| {
        let test = cause.histories[0].test().map(|test| analysis.history.test(test).id);
        cause.error.or(test).unwrap_or_else(|| Id::of([analysis.name_of(cause.histories[0])]))
    };
    [cause].into_iter().chain(&cause.companions).map(name).collect()
}

/// An outage is a failure of the job, but it is the tests that people know it by.
fn affected<'a>(analysis: &'a Analysis, cause: &Cause<'a>) -> Vec<&'a TestHistory> {
    let outages = cause.runs.iter().filter(|run| analysis.outages[**run]);
    let failed = outages.flat_map(|run| analysis.history.runs[*run].test_failures());
    let in_outages = (failed.filter(|(result, _)| result.outcome() == Outcome::Failed))
        .filter(|(_, failure)| cause.error.is_none_or(|error| error == failure.cluster_id()))
        .filter_map(|(result, _)| analysis.history_of(result.test()));
    let mut seen = HashSet::default();
    let mut histories: Vec<_> =
        cause.histories.iter().copied().chain(in_outages).filter(|record| seen.insert(record.subject)).collect();
    histories.sort_by_key(|record| record.test().is_none());
    histories
}

fn when(analysis: &Analysis, cause: &Cause<'_>, trials: &[(usize, bool)]) -> String {
    let [first, last] =
        [0, cause.runs.len() - 1].map(|at| analysis.history.runs[cause.runs[at]].run.started.date_naive());
    let rate: Rate = trials.iter().map(|(_, struck)| *struck).collect();
    let days = if first == last { format!("all on {first}") } else { format!("from {first} to {last}") };
    format!("It is in {rate} runs of the jobs that have it, {days}.")
}

fn by_job(analysis: &Analysis, trials: &[(usize, bool)]) -> Option<String> {
    let by_job = group_by(trials, |(run, _)| analysis.groups.all[analysis.groups.of_run[*run]].name());
    let mut jobs: Vec<(String, Rate)> =
        by_job.into_iter().map(|(job, own)| (job, own.iter().map(|t| t.1).collect())).collect();
    jobs.sort_by_key(|(_, rate)| Reverse(rate.count));
    // Jobs' names are long, and often differ only at their ends.
    let (first, _) = jobs.first()?;
    let openings = first.match_indices('-').map(|(at, _)| &first[..=at]);
    let opening = openings.take_while(|opening| jobs.iter().take(4).all(|(job, _)| job.starts_with(opening))).last();
    let short = |job: &str| {
        opening
            .filter(|opening| opening.len() > 16)
            .and_then(|opening| job.strip_prefix(opening))
            .map_or(job.into(), |rest| format!("…{rest}"))
    };
    Some(match &jobs[..] {
        [(job, _)] => format!("Only {job} has it."),
        _ => format!(
            "By job: {}.",
            text::first_few(jobs.iter().map(|(job, rate)| format!("{rate} in {}", short(job))), "job")
        ),
    })
}

/// The branch, region or other dimension that it keeps to most clearly, among all the runs of its tests.
fn stands_out(analysis: &Analysis, cause: &Cause<'_>) -> Option<String> {
    let mut rates: BTreeMap<&str, BTreeMap<&str, Rate>> = BTreeMap::new();
    for (index, struck) in cause.trials(analysis) {
        let run = &analysis.history.runs[index].run;
        let found = run.dimensions.iter().map(|(name, found)| (name.as_str(), found));
        let found =
            found.chain(run.region.iter().map(|found| ("region", found))).filter(|(_, found)| !found.is_from_failure());
        for (name, value) in
            found.map(|(name, found)| (name, &found.value)).chain(run.branch.iter().map(|own| ("branch", own)))
        {
            let rate = rates.entry(name).or_default().entry(value).or_default();
            *rate = *rate + Rate::new(struck.into(), 1);
        }
    }
    let tables = rates.iter().flat_map(|(name, values)| {
        let all: Rate = values.values().copied().sum();
        let others = move |own: &Rate| Rate::new(all.count - own.count, all.total - own.total);
        values.iter().map(move |(value, own)| (name, value, Table { group: *own, others: others(own) }))
    });
    let level = STANDS_OUT / tables.clone().count() as f64;
    let chances = tables.filter(|(.., table)| table.group.count > 1).map(|found| (excess_p_value([found.2]), found));
    let (_, (name, value, Table { group, others })) =
        chances.filter(|(p, _)| *p < level).min_by(|a, b| a.0.total_cmp(&b.0))?;
    Some(format!("It goes with the {name} {value}: it is in {group} runs there, and in {others} elsewhere."))
}

fn company(analysis: &Analysis, cause: &Cause<'_>) -> Vec<String> {
    let outages = cause.runs.iter().filter(|run| analysis.outages[**run]).count();
    let at_once =
        (outages > 0).then(|| format!("In {} it took most of the tests down at once.", text::count(outages, "run")));
    let companion = |other: &Cause<'_>| {
        let what = match other.faults.iter().rev().find(|fault| other.error.is_some() && fault.error() == other.error) {
            Some(fault) => quote(fault.failure?),
            None => format!("failures of \"{}\"", text::elide(&analysis.title_of(other.histories[0]), 120)),
        };
        let more = match cause.companions.len() - 1 {
            0 => String::new(),
            more => format!(" It has {} besides.", text::count(more, "such companion")),
        };
        Some(format!(
            "With it, far more often than by chance, comes {what}, in {}.{more}",
            text::count(other.runs.len(), "run")
        ))
    };
    at_once.into_iter().chain(cause.companions.first().and_then(companion)).collect()
}

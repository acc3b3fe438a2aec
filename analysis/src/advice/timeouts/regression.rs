//! Whether a wait got slower at some commit, or is fine on another branch. Then a longer limit would hide a bug.

use std::collections::BTreeSet;

use model::{Time, text};

use super::wait::{SLACK, Sample, Wait};
use crate::{
    Analysis, Commits, Rate,
    advice::on_branch,
    changes::unseen_runs,
    group_by,
    stats::{Table, change_points, excess_p_value, median, rank_sum_z, slowdowns},
};

/// Far below the bar for announcing a slowdown, since here a false alarm only withholds a raise.
const SHIFT_Z: f64 = 3.6;
const SHIFT_RATIO: f64 = 1.12;
const BRANCH_LEVEL: f64 = 0.005;
/// A weekly job has few runs, which can never reach that bar. A far larger gap makes up for it.
const STARK_Z: f64 = 2.3;
const STARK_RATIO: f64 = 1.5;
const MIN_SAMPLES: usize = 3;

pub(super) struct Regression<'a> {
    pub(super) branch: Option<&'a str>,
    pub(super) commits: Option<Commits>,
    pub(super) began: Option<Time>,
    /// Completes "a longer one would hide a regression: …".
    pub(super) finding: String,
    pub(super) evidence: Vec<String>,
    /// Over the limit, where it has regressed and where it has not.
    pub(super) rates: (Rate, Rate),
}

pub(super) fn find<'a>(analysis: &'a Analysis, wait: &Wait<'a>, cutoff: f64) -> Option<Regression<'a>> {
    let direct = wait.direct();
    let groups = group_by(direct.samples.iter().copied(), |sample| analysis.groups.of_run[sample.observation.run]);
    let branches = group_by(direct.samples.iter().copied(), |sample| sample.branch);
    let at_commit = groups
        .values()
        .filter_map(|samples| at_a_commit(analysis, samples, cutoff, wait.is_timed))
        .max_by_key(|found| found.rates.0.count);
    at_commit.or_else(|| {
        let pairs = branches.values().flat_map(|slow| branches.values().map(move |fine| (slow, fine)));
        pairs
            .filter_map(|(slow, fine)| against_branch(analysis, [slow, fine], cutoff, wait.is_timed))
            .max_by_key(|found| found.rates.0.count)
    })
}

/// Where a limit was raised, the waits that would have timed out under this one count as if they had.
fn is_over(sample: &Sample<'_>, cutoff: f64) -> bool {
    sample.timeout.is_some() || sample.seconds > cutoff * SLACK
}

fn over(samples: &[Sample<'_>], cutoff: f64) -> Rate {
    samples.iter().map(|sample| is_over(sample, cutoff)).collect()
}

fn lengths(samples: &[Sample<'_>], cutoff: f64) -> Vec<f64> {
    samples.iter().map(|sample| if sample.timeout.is_some() { cutoff } else { sample.seconds.min(cutoff) }).collect()
}

fn at_a_commit<'a>(analysis: &Analysis, samples: &[Sample<'a>], cutoff: f64, is_timed: bool) -> Option<Regression<'a>> {
    let slower = slowdowns(&lengths(samples, cutoff), SHIFT_Z, SHIFT_RATIO)
        .pop()
        .filter(|found| is_timed && found.slow.end == samples.len());
    let flags: Vec<bool> = samples.iter().map(|sample| is_over(sample, cutoff)).collect();
    let is_worse =
        |start: &usize| over(&samples[*start..], cutoff).or_zero() > over(&samples[..*start], cutoff).or_zero();
    let slower = slower.filter(|found| is_worse(&found.slow.start));
    // A bad patch that is over is no regression.
    let changes = change_points(&flags);
    let present = over(&samples[changes.last().copied().unwrap_or(0)..], cutoff).or_zero();
    let lasts = |start: &usize| is_worse(start) && present > over(&samples[..*start], cutoff).or_zero();
    let start = slower.as_ref().map(|found| found.slow.start).or_else(|| changes.into_iter().find(lasts))?;
    let (before, since) = (over(&samples[..start], cutoff), over(&samples[start..], cutoff));
    // Durations show a change at once. Timeouts alone may have been possible for some runs before the first.
    let (earlier, later) = slower.as_ref().map_or((unseen_runs(since), 0), |found| (found.doubt, found.doubt));
    let good = (start - 1).saturating_sub(earlier);
    let (good, bad) = (analysis.run(samples[good].observation), analysis.run(samples[start].observation));
    let commits =
        Commits::between(good, analysis.run(samples[start + later].observation)).filter(|_| bad.pull.is_none());
    let (branch, blame) =
        (samples[start].branch, commits.as_ref().map_or(String::new(), |commits| format!(", {}", commits.blame())));
    let mut evidence =
        vec![format!("Since {} it has timed out in {since} runs, against {before} before.", bad.started.date_naive())];
    evidence.extend(slower.as_ref().map(|found| {
        format!("Its median went from {} to {}.", text::duration(found.before), text::duration(found.during))
    }));
    let what = if slower.is_some() { "it got slower" } else { "it began to time out" };
    let finding = format!("{what}{} on {}{blame}", on_branch(branch), bad.started.date_naive());
    Some(Regression { branch, commits, began: Some(bad.started), finding, evidence, rates: (since, before) })
}

fn against_branch<'a>(
    analysis: &Analysis,
    [slow, fine]: [&[Sample<'a>]; 2],
    cutoff: f64,
    is_timed: bool,
) -> Option<Regression<'a>> {
    let (branch, other) = (slow.first()?.branch?, fine.first()?.branch?);
    let (here, there) = (over(slow, cutoff), over(fine, cutoff));
    if fine.len() < MIN_SAMPLES || here.count < 2 || here.or_zero() <= there.or_zero() {
        return None;
    }
    let (these, others) = (lengths(slow, cutoff), lengths(fine, cutoff));
    let medians = [&these, &others].map(|lengths| median(lengths.iter().copied()));
    let is_slower = is_timed
        && [(SHIFT_Z, SHIFT_RATIO), (STARK_Z, STARK_RATIO)]
            .iter()
            .any(|(z, ratio)| rank_sum_z(&these, &others) >= *z && medians[0] >= ratio * medians[1]);
    let hangs_more = excess_p_value([Table { group: here, others: there }]) < BRANCH_LEVEL
        && here.or_zero() >= 2.0 * there.or_zero();
    if !(is_slower || hangs_more) {
        return None;
    }
    let mut evidence = vec![format!("It timed out in {here} runs on {branch}, and in {there} on {other}.")];
    if is_slower {
        evidence.push(format!(
            "Its median is {} on {branch}, and {} on {other}.",
            text::duration(medians[0]),
            text::duration(medians[1])
        ));
    }
    let theirs: BTreeSet<&str> = fine.iter().filter_map(|sample| analysis.region(sample.observation)).collect();
    let is_shared =
        |sample: &&Sample<'_>| analysis.region(sample.observation).is_some_and(|region| theirs.contains(region));
    let shared: Vec<Sample<'_>> = slow.iter().filter(is_shared).copied().collect();
    if !shared.is_empty() && shared.len() < slow.len() {
        evidence.push(format!("In the regions that both use, it timed out on {branch} in {}.", over(&shared, cutoff)));
    }
    evidence.push("These runs do not show when it began, so no commit can be named.".into());
    let finding = format!("{branch} has the problem and {other} does not");
    Some(Regression { branch: Some(branch), commits: None, began: None, finding, evidence, rates: (here, there) })
}

//! Regions to avoid, found from what failures say or from where they fall, and branches whose region lists differ.

mod align;
mod compared;
mod stated;

use std::collections::{BTreeMap, BTreeSet};

use model::text;

use super::{
    AdviceKind, Effect, Findings, Reason,
    candidate::{Candidate, WHO, newest_says, quote},
};
use crate::{
    Analysis, FailureKind, Rate, group_by,
    judge::{Observation, TestHistory},
    stats::has_stopped,
};

/// The chance of so long an absence, below which a region counts as taken off the list.
const DROPPED: f64 = 0.002;

/// A region in which a test fails for a reason that other regions do not have.
struct Culprit<'a> {
    region: &'a str,
    reason: Reason,
    sku: Option<&'a str>,
    failures: Vec<&'a Observation>,
    /// Of the runs there. Unknown where only failures tell their region.
    rate: Option<Rate>,
    /// The test no longer runs there.
    dropped: bool,
}

/// One test's, or job's, runs by region.
struct Spread<'a> {
    record: &'a TestHistory,
    timeline: Vec<&'a Observation>,
    by_region: BTreeMap<&'a str, Vec<&'a Observation>>,
}

impl<'a> Spread<'a> {
    fn of(analysis: &'a Analysis, record: &'a TestHistory) -> Self {
        let timeline = record.timeline();
        let mut by_region: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (region, observation) in timeline.iter().filter_map(|o| Some((analysis.region(o)?, *o))) {
            by_region.entry(region).or_default().push(observation);
        }
        Self { record, timeline, by_region }
    }

    /// Whether these observations, which are in order, have been missing from the timeline for too long for chance.
    fn has_lost(&self, some: &[&Observation]) -> bool {
        let (Some(first), Some(last)) = (some.first(), some.last()) else { return false };
        let after = |run: usize| self.timeline.partition_point(|observation| observation.run <= run);
        let (span, since) = (after(last.run) - after(first.run), self.timeline.len() - after(last.run));
        // Between its first and its last use, so that neither end flatters the share.
        let share = (some.len() - 1) as f64 / (span + 1) as f64;
        (1.0 - share).powf(since as f64) < DROPPED
    }
}

/// Whether the failures among these observations, which are in order, are over.
fn have_stopped(there: &[&Observation], failures: &[&Observation]) -> bool {
    let (Some(first), Some(last)) = (failures.first(), failures.last()) else { return true };
    let during = there.iter().filter(|o| (first.run..=last.run).contains(&o.run)).count();
    let passes = there.iter().filter(|o| o.run > last.run && !o.failed()).count();
    // The first and last failures only mark the ends, and would make any rate look higher.
    let before =
        if failures.len() == during { Rate::new(during, during) } else { Rate::new(failures.len() - 1, during - 1) };
    has_stopped(before, passes)
}

pub(super) fn advise<'a>(analysis: &'a Analysis, findings: &mut Findings<'a>) {
    let spreads: Vec<_> = analysis
        .histories()
        .filter(|record| record.is_still_run())
        .map(|record| Spread::of(analysis, record))
        .collect();
    let mut culprits: Vec<_> = spreads.iter().map(|spread| stated::culprits(analysis, spread)).collect();
    compared::add_culprits(analysis, &spreads, &mut culprits, &mut findings.questions);
    for (spread, culprits) in spreads.iter().zip(culprits) {
        findings.candidates.extend(candidates(analysis, spread, culprits));
    }
    let aligned = align::candidates(analysis, &findings.candidates);
    findings.candidates.extend(aligned);
}

fn candidates<'a>(analysis: &'a Analysis, spread: &Spread<'a>, culprits: Vec<Culprit<'a>>) -> Vec<Candidate<'a>> {
    let guilty: BTreeSet<&str> = culprits.iter().map(|culprit| culprit.region).collect();
    let innocent = || spread.by_region.iter().filter(|(region, _)| !guilty.contains(*region));
    let counts = |o: &&&Observation| o.is_judged() || analysis.failure(o).is_some_and(|f| f.category().is_regional());
    let rate_of =
        |observations: &[&Observation]| -> Rate { observations.iter().filter(counts).map(|o| o.failed()).collect() };
    let elsewhere: Rate = innocent().map(|(_, there)| rate_of(there)).sum();
    let passes = |there: &[&Observation]| rate_of(there).rest() > rate_of(there).count && !spread.has_lost(there);
    let passing: Vec<&str> = innocent().filter(|(_, there)| passes(there)).map(|(region, _)| *region).collect();

    // Never leave a test without regions: where every one is guilty, the least guilty stays.
    let has_refuge = innocent().any(|(_, there)| !spread.has_lost(there))
        || spread.timeline.iter().any(|o| !o.failed() && analysis.region(o).is_none());
    let share = |culprit: &&Culprit<'_>| culprit.rate.map_or(1.0, Rate::or_zero);
    let in_use = culprits.iter().filter(|culprit| !culprit.dropped);
    let last_one =
        in_use.min_by(|a, b| share(a).total_cmp(&share(b))).map(|culprit| culprit.region).filter(|_| !has_refuge);

    let mut candidates = Vec::new();
    for ((reason, sku), all) in group_by(culprits, |culprit| (culprit.reason, culprit.sku)) {
        let is_applied = all.iter().all(|culprit| culprit.dropped);
        let group: Vec<_> = all.into_iter().filter(|culprit| is_applied || !culprit.dropped).collect();
        let mut failures: Vec<&Observation> = group.iter().flat_map(|culprit| &culprit.failures).copied().collect();
        failures.sort_by_key(|observation| observation.run);
        let named: Vec<&str> = group.iter().map(|culprit| culprit.region).collect();
        let regions: Vec<&str> = named.iter().copied().filter(|region| Some(*region) != last_one).collect();
        let there: Rate = group.iter().filter(|own| regions.contains(&own.region)).filter_map(|own| own.rate).sum();
        let mut evidence: Vec<String> = group.iter().map(describe).collect();
        // What other advice takes off the list, or nothing can, goes on failing after this change.
        let stays = |region: &&&str| !named.contains(region) || Some(**region) == last_one;
        let staying = guilty.iter().filter(stays).filter_map(|region| Some((*region, spread.by_region.get(region)?)));
        let (staying, in_staying): (Vec<&str>, Vec<Rate>) = staying
            .filter(|(_, there)| !spread.has_lost(there))
            .map(|(region, there)| (region, rate_of(there)))
            .unzip();
        let in_staying: Rate = in_staying.into_iter().sum();
        if in_staying.total > 0 {
            evidence.push(format!("In {}, which this change keeps, it failed in {in_staying}.", text::list(&staying)));
        }
        if elsewhere.total > 0 {
            evidence.push(format!("In the other regions it failed in {elsewhere}."));
        }
        if !passing.is_empty() {
            evidence.push(format!("It is known to pass in {}.", text::list(&passing)));
        }
        evidence.extend(failures.last().and_then(|newest| cite(analysis, newest)));
        if let Some(kept) = last_one.filter(|kept| named.contains(kept)) {
            evidence.push(format!("{kept} is its last region, so it stays until you add another."));
        }
        let left = innocent().filter(|(_, there)| !spread.has_lost(there)).count();
        let mut candidate = Candidate {
            summary: summary(reason, sku, &regions, &named),
            sku,
            passing_regions: passing.clone(),
            evidence,
            effect: Effect::like(there + in_staying + elsewhere, in_staying + elsewhere)
                .filter(|_| there.total > 0 && !regions.is_empty()),
            tradeoff: (left > 0 && !regions.is_empty() && !is_applied).then(|| {
                format!(
                    "It no longer covers {}, and keeps {}.",
                    text::list(&regions),
                    text::count(left, "sound region")
                )
            }),
            regions,
            ..Candidate::new(AdviceKind::AvoidRegion, reason, vec![spread.record], failures)
        };
        if is_applied {
            let last_failure = candidate.failures.last().map_or(0, |observation| observation.run);
            let (before, since) = spread.timeline.split_at(spread.timeline.partition_point(|o| o.run <= last_failure));
            candidate.applied(rate_of(before), rate_of(since));
        }
        candidates.push(candidate);
    }
    candidates
}

fn summary(reason: Reason, sku: Option<&str>, regions: &[&str], named: &[&str]) -> String {
    let (size, list) = (sku.unwrap_or("the machine size"), text::list(named));
    let action = match regions {
        [] => format!("Give {WHO} another region"),
        _ => format!("Take {} off the regions of {WHO}", text::list(regions)),
    };
    let there = if regions == named { "there".into() } else { format!("in {list}") };
    match reason {
        Reason::SkuUnavailable => format!("{action}: {size} is not offered {there}."),
        Reason::Capacity => {
            format!("{action} for now: {size} is often out of stock {there}. Stock comes and goes, so try again later.")
        }
        Reason::Quota => format!(
            "Raise the quota in {list}, which is used up. Until then, {}{}.",
            action[..1].to_lowercase(),
            &action[1..]
        ),
        _ => format!("{action}: it fails far more often {there} than elsewhere."),
    }
}

fn describe(culprit: &Culprit<'_>) -> String {
    let how = if culprit.reason == Reason::FailureRate { "failed" } else { "failed this way" };
    match culprit.rate {
        Some(rate) => format!("In {} it {how} in {rate} runs.", culprit.region),
        None => format!(
            "In {} it {how} {}; its passes do not tell their region.",
            culprit.region,
            text::count(culprit.failures.len(), "time")
        ),
    }
}

/// The words of a failure, and where they were found.
pub(in crate::advice) fn cite(analysis: &Analysis, observation: &Observation) -> Option<String> {
    let failure = analysis.failure(observation).filter(|failure| !failure.text().is_empty())?;
    Some(match &failure.root_cause {
        Some(root) => format!(
            "{}{} says {}.",
            root.artifact,
            root.line.map_or(String::new(), |line| format!(":{line}")),
            quote(failure)
        ),
        None => newest_says(failure)?,
    })
}

/// Failures that may be held against a region. Those of a breakage or an outage have another cause.
fn is_comparable(observation: &Observation) -> bool {
    matches!(observation.kind, None | Some(FailureKind::Flake))
}

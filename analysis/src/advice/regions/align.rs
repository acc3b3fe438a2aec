//! A branch that looks worse than another only because it draws regions that the other does not.

use std::{cmp::Reverse, collections::BTreeSet};

use model::text;

use crate::{
    Analysis, Rate,
    advice::{AdviceKind, AdviceState, Effect, Reason, candidate::Candidate},
    group_by,
    judge::{MIN_RUNS, Observation, Role, TestHistory},
};

/// Each branch is compared with at most this many, so that thousands of them do not take millions of comparisons.
const MOST_COMPARED: usize = 20;

pub(super) fn candidates<'a>(analysis: &'a Analysis, found: &[Candidate<'a>]) -> Vec<Candidate<'a>> {
    let avoided = found
        .iter()
        .filter(|candidate| candidate.kind == AdviceKind::AvoidRegion && candidate.state == AdviceState::Open);
    let by_subject = group_by(
        avoided.flat_map(|candidate| candidate.histories.iter().map(move |record| (*record, candidate))),
        |(record, _)| record.subject,
    );
    let mut candidates = Vec::new();
    for advised in by_subject.into_values() {
        let guilty: BTreeSet<&str> = advised.iter().flat_map(|(_, candidate)| &candidate.regions).copied().collect();
        candidates.extend(for_history(analysis, advised[0].0, &guilty));
    }
    candidates
}

fn for_history<'a>(analysis: &'a Analysis, record: &'a TestHistory, guilty: &BTreeSet<&str>) -> Vec<Candidate<'a>> {
    let is_regional = |o: &Observation| analysis.failure(o).is_some_and(|failure| failure.category().is_regional());
    let placed = record.observations().filter(|o| o.is_judged() || is_regional(o));
    let placed = placed.filter_map(|o| Some((analysis.run(o).branch.as_deref()?, analysis.region(o)?, o)));
    let branches = group_by(placed, |(branch, ..)| *branch);
    let regions_of = |runs: &[(&str, &'a str, &Observation)]| -> BTreeSet<&'a str> {
        runs.iter().map(|(_, region, _)| *region).collect()
    };
    let rate_in = |runs: &[(&str, &str, &Observation)], regions: &BTreeSet<&str>| -> Rate {
        let own = runs
            .iter()
            .filter(|(_, region, o)| regions.contains(region) && analysis.groups.role_of_run(o.run) == Role::Branch);
        own.map(|(.., observation)| observation.failed()).collect()
    };

    // The branches to compare with, the busiest first.
    let mut others: Vec<_> = branches.iter().rev().map(|(name, runs)| (*name, runs, regions_of(runs))).collect();
    // The other branch must have run often enough for a region's absence to mean something.
    others.retain(|(_, runs, regions)| runs.len() >= MIN_RUNS.max(2 * regions.len()));
    others.sort_by_key(|(_, runs, _)| Reverse(runs.len()));
    let others: Vec<_> = others
        .into_iter()
        .take(MOST_COMPARED)
        .map(|(name, runs, regions)| (name, rate_in(runs, &regions), regions))
        .collect();

    let mut candidates = Vec::new();
    for (&branch, runs) in &branches {
        let ours = regions_of(runs);
        let against = |&(other, on_other, ref theirs): &(&str, Rate, BTreeSet<&str>)| {
            let (shared, own): (BTreeSet<&str>, BTreeSet<&str>) =
                ours.iter().partition(|region| theirs.contains(*region));
            if shared.is_empty() || !own.iter().any(|region| guilty.contains(region)) {
                return None;
            }
            let blamed = |(_, region, o): &&(&str, &str, &Observation)| {
                own.contains(region) && o.failed() && (guilty.contains(region) || is_regional(o))
            };
            let regions: BTreeSet<&str> = runs.iter().filter(blamed).map(|(_, region, _)| *region).collect();
            let (overall, on_shared) = (rate_in(runs, &ours), rate_in(runs, &shared));
            let is_worse = overall.or_zero() > on_other.or_zero() && overall.or_zero() > on_shared.or_zero();
            is_worse.then(|| Candidate {
                branch: Some(branch),
                summary: format!(
                    "Use one region list on {branch} and {other}: only {branch} draws {}, which explains its extra failures of {}.",
                    text::list(&regions),
                    super::WHO
                ),
                evidence: vec![
                    format!("On {branch} it failed in {overall} runs, and on {other} in {on_other}."),
                    format!("In the regions that both use, it failed on {branch} in {on_shared}."),
                ],
                effect: Effect::like(overall, on_shared),
                tradeoff: Some(format!(
                    "{branch} covers fewer regions, but a gap between the branches then means a change in the code."
                )),
                regions: regions.into_iter().collect(),
                passing_regions: shared.iter().copied().filter(|region| !guilty.contains(region)).collect(),
                ..Candidate::new(
                    AdviceKind::AlignRegions,
                    Reason::RegionMix,
                    vec![record],
                    runs.iter().filter(blamed).map(|(.., o)| *o).collect(),
                )
            })
        };
        candidates.extend(others.iter().filter(|(other, ..)| *other != branch).find_map(against));
    }
    candidates
}

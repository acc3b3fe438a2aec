//! A branch that looks worse than another only because it draws regions that the other does not.

use std::collections::BTreeSet;

use model::text;

use crate::{
    Analysis, Rate,
    advice::{AdviceKind, AdviceState, Effect, Reason, candidate::Candidate},
    group_by,
    judge::{MIN_RUNS, Observation, Role, TestHistory},
};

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

    let mut candidates = Vec::new();
    for (&branch, runs) in &branches {
        let against = |(&other, others): (&&'a str, &Vec<(&'a str, &'a str, &'a Observation)>)| {
            let (ours, theirs) = (regions_of(runs), regions_of(others));
            let (shared, own): (BTreeSet<&str>, BTreeSet<&str>) =
                ours.iter().partition(|region| theirs.contains(*region));
            // The other branch must have run often enough for a region's absence to mean something.
            let absence_counts = others.len() >= MIN_RUNS.max(2 * theirs.len());
            if !absence_counts || shared.is_empty() || !own.iter().any(|region| guilty.contains(region)) {
                return None;
            }
            let blamed = |(_, region, o): &&(&str, &str, &Observation)| {
                own.contains(region) && o.failed() && (guilty.contains(region) || is_regional(o))
            };
            let regions: BTreeSet<&str> = runs.iter().filter(blamed).map(|(_, region, _)| *region).collect();
            let (overall, on_shared, on_other) =
                (rate_in(runs, &ours), rate_in(runs, &shared), rate_in(others, &theirs));
            let candidate = Candidate {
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
            };
            (overall.or_zero() > on_other.or_zero() && overall.or_zero() > on_shared.or_zero())
                .then_some((others.len(), candidate))
        };
        candidates.extend(
            branches
                .iter()
                .filter(|(other, _)| **other != branch)
                .filter_map(against)
                .max_by_key(|(runs, _)| *runs)
                .map(|(_, candidate)| candidate),
        );
    }
    candidates
}

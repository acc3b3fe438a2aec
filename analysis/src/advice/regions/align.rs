//! A branch that looks worse than another only because it draws regions that the other does not.

use std::collections::BTreeSet;

use model::text;

use crate::{
    Analysis, Rate,
    advice::{AdviceKind, AdviceState, Effect, Reason, draft::Draft},
    group_by,
    judge::{MIN_RUNS, Observation, Role, Track},
};

pub(super) fn drafts<'a>(analysis: &'a Analysis, found: &[Draft<'a>]) -> Vec<Draft<'a>> {
    let avoided =
        found.iter().filter(|draft| draft.kind == AdviceKind::AvoidRegion && draft.state == AdviceState::Open);
    let by_track =
        group_by(avoided.flat_map(|draft| draft.tracks.iter().map(move |track| (*track, draft))), |(track, _)| {
            track.subject
        });
    let mut drafts = Vec::new();
    for advised in by_track.into_values() {
        let guilty: BTreeSet<&str> = advised.iter().flat_map(|(_, draft)| &draft.regions).copied().collect();
        drafts.extend(for_track(analysis, advised[0].0, &guilty));
    }
    drafts
}

fn for_track<'a>(analysis: &'a Analysis, track: &'a Track, guilty: &BTreeSet<&str>) -> Vec<Draft<'a>> {
    let is_regional = |o: &Observation| analysis.failure(o).is_some_and(|failure| failure.category().is_regional());
    let placed = track.observations().filter(|o| o.is_judged() || is_regional(o));
    let placed = placed.filter_map(|o| Some((analysis.run(o).branch.as_deref()?, analysis.region(o)?, o)));
    let branches = group_by(placed, |(branch, ..)| *branch);
    let regions_of = |runs: &[(&str, &'a str, &Observation)]| -> BTreeSet<&'a str> {
        runs.iter().map(|(_, region, _)| *region).collect()
    };
    let rate_in = |runs: &[(&str, &str, &Observation)], regions: &BTreeSet<&str>| -> Rate {
        let own = runs
            .iter()
            .filter(|(_, region, o)| regions.contains(region) && analysis.lanes.role_of_run(o.run) == Role::Branch);
        own.map(|(.., observation)| observation.failed()).collect()
    };

    let mut drafts = Vec::new();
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
            let draft = Draft {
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
                ..Draft::new(
                    AdviceKind::AlignRegions,
                    Reason::RegionMix,
                    vec![track],
                    runs.iter().filter(blamed).map(|(.., o)| *o).collect(),
                )
            };
            (overall.or_zero() > on_other.or_zero() && overall.or_zero() > on_shared.or_zero())
                .then_some((others.len(), draft))
        };
        drafts.extend(
            branches
                .iter()
                .filter(|(other, _)| **other != branch)
                .filter_map(against)
                .max_by_key(|(runs, _)| *runs)
                .map(|(_, draft)| draft),
        );
    }
    drafts
}

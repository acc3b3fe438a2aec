//! Failures that say themselves that the region is at fault: no such machine size, no stock, no quota.

use super::{Culprit, Reason, Spread, have_stopped};
use crate::{Analysis, Rate, group_by, judge::Observation};

/// Below this share of the runs there, avoiding a region is not worth it.
const MIN_RATE: f64 = 0.05;

pub(super) fn culprits<'a>(analysis: &'a Analysis, spread: &Spread<'a>) -> Vec<Culprit<'a>> {
    let stated = spread.timeline.iter().filter_map(|&observation| {
        let diagnosis = analysis.failure(observation)?.diagnosis();
        let region = diagnosis.region.as_deref().or_else(|| analysis.region(observation))?;
        // An outage's failures are counted for its tests, and not again for the job.
        let counted_elsewhere = observation.position.is_none() && analysis.outages[observation.run];
        (diagnosis.category.is_regional() && !counted_elsewhere).then_some((
            region,
            Reason::from(diagnosis.category),
            diagnosis.sku.as_deref(),
            observation,
        ))
    });
    let stated: Vec<_> = stated.collect();
    // One pull request may itself have asked for what is missing. Other code must have met the same refusal.
    let mut alike = group_by(&stated, |each| (each.1, each.2));
    alike.retain(|_, all| {
        let pull = |observation| analysis.run(observation).pull.as_ref().map(|pull| pull.number);
        all.iter().any(|each| pull(each.3).is_none() || pull(each.3) != pull(all[0].3) || each.3.is_flake())
    });

    let mut culprits = Vec::new();
    for (region, all) in group_by(&stated, |each| each.0) {
        let all: Vec<_> = all.into_iter().filter(|each| alike.contains_key(&(each.1, each.2))).collect();
        let Some(reason) = crate::most_common(all.iter().map(|each| each.1)) else { continue };
        let sku = crate::most_common(all.iter().filter(|each| each.1 == reason).filter_map(|each| each.2));
        let failures: Vec<&Observation> = all.iter().map(|each| each.3).collect();
        let is_one =
            |observation: &Observation| failures.binary_search_by_key(&observation.run, |failure| failure.run).is_ok();
        let there = spread.by_region.get(region).map_or(&[][..], Vec::as_slice);
        // A run that failed for another reason may never have asked for the machine.
        let tried: Vec<&Observation> = there.iter().copied().filter(|o| is_one(o) || !o.failed()).collect();
        let rate =
            failures.iter().all(|o| analysis.region(o) == Some(region)).then(|| Rate::new(failures.len(), tried.len()));

        // That a size is not offered needs saying only once, unless the test passes there all the same.
        let enough = failures.len() > 1 || (reason == Reason::SkuUnavailable && tried.iter().all(|o| o.failed()));
        let since_first = tried.iter().filter(|observation| observation.run >= failures[0].run).count();
        let (is_material, is_over) = match rate {
            Some(_) => (
                Rate::new(failures.len(), since_first).low() >= MIN_RATE || failures.len() == since_first,
                have_stopped(&tried, &failures),
            ),
            None => (true, have_stopped(&spread.timeline, &failures)),
        };
        if enough && is_material && !is_over {
            culprits.push(Culprit { region, reason, sku, failures, rate, dropped: spread.has_lost(there) });
        }
    }
    culprits
}

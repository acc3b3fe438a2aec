//! Regions in which a test fails more than chance allows, though its failures do not say why.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::{Culprit, Reason, Spread, have_stopped, is_comparable};
use crate::{
    Analysis, OpenQuestion, Rate,
    judge::Observation,
    stats::{Table, discoveries, excess_p_value},
};

/// The share of the named regions that may be innocent, over all tests and regions.
const FALSE_DISCOVERY_RATE: f64 = 0.02;
const MIN_FAILURES: usize = 3;
/// It must fail at least this many times as often as elsewhere.
const MIN_RATIO: f64 = 2.0;
/// A region this unlikely by itself, but not among all that were tried, is worth watching.
const SUSPICIOUS: f64 = 0.005;

struct Hypothesis<'a> {
    spread: usize,
    region: &'a str,
    p_value: f64,
    /// Over the strata in which there was something to compare.
    table: Table,
}

pub(super) fn add_culprits<'a>(
    analysis: &'a Analysis,
    spreads: &[Spread<'a>],
    culprits: &mut [Vec<Culprit<'a>>],
    questions: &mut Vec<OpenQuestion>,
) {
    let each = spreads.par_iter().zip(&*culprits).enumerate();
    let hypotheses: Vec<_> =
        each.flat_map_iter(|(at, (spread, stated))| hypotheses(analysis, at, spread, stated)).collect();
    let p_values: Vec<f64> = hypotheses.iter().map(|hypothesis| hypothesis.p_value).collect();
    for (hypothesis, stands) in hypotheses.into_iter().zip(discoveries(&p_values, FALSE_DISCOVERY_RATE)) {
        let Hypothesis { region, p_value, table: Table { group, others }, .. } = hypothesis;
        if p_value > SUSPICIOUS && !stands
            || group.count < MIN_FAILURES
            || group.or_zero() < MIN_RATIO * others.or_zero()
        {
            continue;
        }
        let spread = &spreads[hypothesis.spread];
        let there: Vec<&Observation> = spread.by_region[region].iter().copied().filter(|o| is_comparable(o)).collect();
        let failures: Vec<&Observation> = there.iter().copied().filter(|observation| observation.is_flake()).collect();
        if have_stopped(&there, &failures) {
            continue;
        }
        let (rate, dropped) =
            (Some(Rate::new(failures.len(), there.len())), spread.has_lost(&spread.by_region[region]));
        if stands {
            culprits[hypothesis.spread].push(Culprit {
                region,
                reason: Reason::FailureRate,
                sku: None,
                failures,
                rate,
                dropped,
            });
        } else if p_value < SUSPICIOUS.min(1.0 / p_values.len() as f64) && !dropped {
            // The log of a true effect's p-value grows about in proportion to the runs.
            let needed =
                group.total as f64 * ((FALSE_DISCOVERY_RATE / p_values.len() as f64).ln() / p_value.ln() - 1.0);
            let summary =
                format!("Fails in {group} runs in {region}, and in {others} elsewhere. That may still be chance.");
            questions.push(analysis.question(spread.record, failures, summary, Some(needed.ceil().max(1.0) as usize)));
        }
    }
}

fn hypotheses<'a>(
    analysis: &'a Analysis,
    at: usize,
    spread: &Spread<'a>,
    stated: &[Culprit<'_>],
) -> Vec<Hypothesis<'a>> {
    let is_open = |region: &str| stated.iter().all(|culprit| culprit.region != region);
    let compared: Vec<(&str, &Observation)> = (spread.by_region.iter().filter(|(region, _)| is_open(region)))
        .flat_map(|(region, there)| {
            there.iter().filter(|o| is_comparable(o)).map(|observation| (*region, *observation))
        })
        .collect();
    if spread.by_region.len() < 2
        || compared.iter().filter(|(_, observation)| observation.is_flake()).count() < MIN_FAILURES
    {
        return Vec::new();
    }
    let strata = strata(analysis, spread, &compared);
    let hypothesis = |(&region, there): (&&'a str, &Vec<&Observation>)| {
        // Only while the region was in use: one that joined on the day a flake began is innocent.
        let in_use = there.first()?.run..=there.last()?.run;
        let mut tables: BTreeMap<usize, Table> = BTreeMap::new();
        for ((own, observation), stratum) in compared.iter().zip(&strata).filter(|((_, o), _)| in_use.contains(&o.run))
        {
            let table = tables.entry(*stratum).or_default();
            let side = if *own == region { &mut table.group } else { &mut table.others };
            *side = *side + Rate::new(observation.is_flake().into(), 1);
        }
        tables.retain(|_, table| table.group.total > 0 && table.others.total > 0);
        let table =
            Table { group: tables.values().map(|t| t.group).sum(), others: tables.values().map(|t| t.others).sum() };
        (!tables.is_empty()).then(|| Hypothesis {
            spread: at,
            region,
            p_value: excess_p_value(tables.into_values()),
            table,
        })
    };
    spread.by_region.iter().filter(|(region, _)| is_open(region)).filter_map(hypothesis).collect()
}

/// A number for each observation, equal where it is fair to compare: the same branch, between the same change
/// points, and the same job. Jobs that keep to one region, as those of a matrix do, are compared with each other.
fn strata(analysis: &Analysis, spread: &Spread<'_>, compared: &[(&str, &Observation)]) -> Vec<usize> {
    let group_of = |observation: &Observation| analysis.groups.of_run[observation.run];
    let (mut first_region, mut roaming) = (HashMap::default(), HashSet::default());
    for (region, observation) in compared {
        if *first_region.entry(group_of(observation)).or_insert(region) != region {
            roaming.insert(group_of(observation));
        }
    }
    let mut changes: HashMap<_, Vec<usize>> = HashMap::default();
    for series in &spread.record.series {
        let starts = series.segments.iter().skip(1).map(|segment| series.during(segment)[0].run);
        changes.entry(&analysis.group(series).branch).or_default().extend(starts);
    }
    let mut numbers = HashMap::default();
    let number = |(_, observation): &(&str, &Observation)| {
        let (index, next) = (group_of(observation), numbers.len());
        let group = &analysis.groups.all[index];
        let period = changes
            .get(&group.branch)
            .map_or(0, |starts| starts.iter().filter(|start| **start <= observation.run).count());
        *numbers.entry((&group.branch, group.role, roaming.contains(&index).then_some(index), period)).or_insert(next)
    };
    compared.iter().map(number).collect()
}

//! What differs between two branches, and how much of that is only the regions that they run in.

use std::collections::{BTreeMap, BTreeSet};

use model::{Id, RunOutcome, text};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Analysis, Rate,
    judge::{MIN_RUNS, RunGroup, TestHistory},
    stats::{Table, discoveries, excess_p_value},
};

const FALSE_DISCOVERY_RATE: f64 = 0.05;
/// The shared regions clear a branch only where its gap would have meant this many more failures in them.
const TELLING_FAILURES: f64 = 2.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Comparison {
    pub branch: BranchSummary,
    pub against: BranchSummary,
    pub shared_regions: Vec<String>,
    /// The share of the gap in failed tests a run that vanishes when they are compared region by region. Null where
    /// there is no gap, or no region to compare in.
    pub region_mix_share: Option<f64>,
    /// The tests that are broken on one side, and those that differ by more than chance, the widest gap first.
    pub tests: Vec<TestDifference>,
    pub summary: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct BranchSummary {
    pub name: String,
    pub failed_runs: Rate,
    /// The regions that the other branch does not use.
    pub own_regions: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TestDifference {
    pub id: Id,
    pub name: String,
    /// Failures, leaving out outages.
    pub on_branch: Rate,
    pub on_against: Rate,
    pub on_branch_in_shared_regions: Rate,
    pub on_against_in_shared_regions: Rate,
    /// Whether `due_to` is `regions`.
    pub region_mix: bool,
    pub due_to: DueTo,
    /// The side on which it now fails every time, where it does not on the other.
    pub broken_on: Option<String>,
    /// Those in which it failed on either side.
    pub regions: Vec<RegionDifference>,
    /// Its gap within regions, each weighed as Mantel and Haenszel do. None where no region has both sides' runs.
    #[serde(skip)]
    remaining_gap: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum DueTo {
    /// Most of its gap remains region by region.
    Branch,
    /// Most of its gap vanishes region by region.
    Regions,
    /// The two have too few runs in the same regions to tell.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RegionDifference {
    pub region: String,
    pub on_branch: Rate,
    pub on_against: Rate,
}

impl Comparison {
    /// False where a side has too few runs for it to mean anything that no test differs.
    pub fn has_evidence(&self) -> bool {
        !self.tests.is_empty() || self.branch.failed_runs.total.min(self.against.failed_runs.total) >= MIN_RUNS
    }
}

impl TestDifference {
    /// Positive where `branch` is worse.
    pub(crate) fn gap(&self) -> f64 {
        match self.remaining_gap {
            // The mix of regions can hide a gap as well as make one.
            Some(within) if within.abs() > 2.0 * self.plain_gap().abs() => within,
            _ => self.plain_gap(),
        }
    }

    fn plain_gap(&self) -> f64 {
        self.on_branch.or_zero() - self.on_against.or_zero()
    }
}

fn two_sided(strata: &[Table]) -> f64 {
    let swapped = strata.iter().map(|table| Table { group: table.others, others: table.group });
    (2.0 * excess_p_value(strata.iter().copied()).min(excess_p_value(swapped))).min(1.0)
}

impl Analysis {
    /// Only the branches' own runs are compared, and no pull request's.
    pub fn compare(&self, branch: &str, against: &str) -> Comparison {
        self.compare_groups(branch, against, |_| true)
    }

    pub(crate) fn compare_groups(&self, branch: &str, against: &str, counts: fn(&RunGroup) -> bool) -> Comparison {
        let runs_of = |name: &str| -> Vec<_> {
            self.groups
                .all
                .iter()
                .filter(|group| group.is_of_branch(name) && counts(group))
                .flat_map(|group| &group.runs)
                .map(|run| &self.history.runs[*run])
                .filter(|stored| !stored.run.secondary)
                .collect()
        };
        let runs = [branch, against].map(runs_of);
        let regions = runs.each_ref().map(|runs| -> BTreeSet<&str> {
            let own =
                runs.iter().flat_map(|stored| stored.details.iter().filter_map(|(_, detail)| detail.region.as_ref()));
            let all = own.chain(runs.iter().filter_map(|stored| stored.run.region.as_ref()));
            all.filter(|region| !region.is_from_failure()).map(|region| region.value.as_str()).collect()
        });
        let shared: BTreeSet<&str> = &regions[0] & &regions[1];

        let differences =
            self.test_histories().into_iter().filter_map(|record| self.difference(record, [branch, against], counts));
        let (all, chances): (Vec<TestDifference>, Vec<[f64; 2]>) = differences.unzip();
        let stand =
            |at: usize| discoveries(&chances.iter().map(|both| both[at]).collect::<Vec<_>>(), FALSE_DISCOVERY_RATE);
        let stands = stand(0).into_iter().zip(stand(1)).map(|(overall, by_region)| overall || by_region);
        let mut tests: Vec<_> = all
            .into_iter()
            .zip(stands)
            .filter_map(|(test, stands)| (stands || test.broken_on.is_some()).then_some(test))
            .collect();
        tests.sort_by(|a, b| {
            a.broken_on.is_none().cmp(&b.broken_on.is_none()).then(b.gap().abs().total_cmp(&a.gap().abs()))
        });

        let told = || tests.iter().filter(|test| test.due_to != DueTo::Unknown);
        let gap: f64 = told().map(TestDifference::plain_gap).sum();
        let remaining: f64 = told().map(|test| test.remaining_gap.unwrap_or(test.plain_gap())).sum();
        let region_mix_share = (!shared.is_empty() && gap != 0.0).then(|| (1.0 - remaining / gap).clamp(0.0, 1.0));
        let side = |at: usize, name: &str| BranchSummary {
            name: name.into(),
            failed_runs: (runs[at].iter().map(|stored| stored.run.outcome))
                .filter(|outcome| matches!(outcome, RunOutcome::Passed | RunOutcome::Failed))
                .map(|outcome| outcome == RunOutcome::Failed)
                .collect(),
            own_regions: regions[at].difference(&shared).map(|region| (*region).into()).collect(),
        };
        let (branch, against) = (side(0, branch), side(1, against));
        let summary = summarise(&branch, &against, &tests, region_mix_share);
        Comparison {
            branch,
            against,
            shared_regions: shared.into_iter().map(Into::into).collect(),
            region_mix_share,
            tests,
            summary,
        }
    }

    /// With the chance of so wide a gap: over all runs, and region by region.
    fn difference(
        &self,
        record: &TestHistory,
        names: [&str; 2],
        counts: fn(&RunGroup) -> bool,
    ) -> Option<(TestDifference, [f64; 2])> {
        let side = |name| {
            record
                .series
                .iter()
                .filter(move |series| self.group(series).is_of_branch(name) && counts(self.group(series)))
        };
        let mut by_region: BTreeMap<Option<&str>, [Rate; 2]> = BTreeMap::new();
        for (at, name) in names.into_iter().enumerate() {
            for observation in side(name).flat_map(|series| &series.observations).filter(|o| !o.is_set_aside()) {
                let rate = &mut by_region.entry(self.region(observation)).or_default()[at];
                *rate = *rate + Rate::new(observation.failed().into(), 1);
            }
        }
        let [ours, theirs]: [Rate; 2] = [0, 1].map(|at| by_region.values().map(|rates| rates[at]).sum());
        if ours.total == 0 || theirs.total == 0 || ours.count + theirs.count == 0 {
            return None;
        }
        let shared = || by_region.iter().filter(|(_, [ours, theirs])| ours.total > 0 && theirs.total > 0);
        let strata: Vec<Table> = shared().map(|(_, &[group, others])| Table { group, others }).collect();
        let weight =
            |Table { group, others }: &Table| (group.total * others.total) as f64 / (group.total + others.total) as f64;
        let weights: f64 = strata.iter().map(weight).sum();
        let gaps = strata.iter().map(|table| weight(table) * (table.group.or_zero() - table.others.or_zero()));
        let (gap, remaining_gap) =
            (ours.or_zero() - theirs.or_zero(), (weights > 0.0).then(|| gaps.sum::<f64>() / weights));
        let chances = [two_sided(&[Table { group: ours, others: theirs }]), two_sided(&strata)];
        let is_broken = names.map(|name| side(name).any(|series| series.is_still_run && series.breakage().is_some()));
        let due_to = match remaining_gap {
            Some(_) if by_region.len() == 1 => DueTo::Branch,
            Some(within) if 2.0 * within.abs() < gap.abs() && weights * gap.abs() >= TELLING_FAILURES => DueTo::Regions,
            Some(_) if chances[1] < 2.0 * FALSE_DISCOVERY_RATE => DueTo::Branch,
            _ => DueTo::Unknown,
        };
        let in_shared_regions =
            |at: usize| shared().filter(|(region, _)| region.is_some()).map(|(_, rates)| rates[at]).sum();
        let in_region = |(region, &[on_branch, on_against]): (&Option<&str>, &[Rate; 2])| {
            let region = region.filter(|_| on_branch.count + on_against.count > 0)?.into();
            Some(RegionDifference { region, on_branch, on_against })
        };
        let stored = self.history.test(record.test()?);
        let difference = TestDifference {
            id: stored.id,
            name: stored.test.name().into(),
            on_branch: ours,
            on_against: theirs,
            on_branch_in_shared_regions: in_shared_regions(0),
            on_against_in_shared_regions: in_shared_regions(1),
            region_mix: due_to == DueTo::Regions,
            due_to,
            broken_on: (is_broken[0] != is_broken[1]).then(|| names[usize::from(is_broken[1])].into()),
            regions: by_region.iter().filter_map(in_region).collect(),
            remaining_gap,
        };
        Some((difference, chances))
    }
}

fn summarise(branch: &BranchSummary, against: &BranchSummary, tests: &[TestDifference], share: Option<f64>) -> String {
    if let Some(empty) = [branch, against].into_iter().find(|side| side.failed_runs.total == 0) {
        return format!("{} has no finished runs in this window, so there is nothing to compare.", empty.name);
    }
    let mut sentences = vec![format!(
        "{} failed in {} runs, and {} in {}.",
        branch.name, branch.failed_runs, against.name, against.failed_runs
    )];
    let (broken, differing): (Vec<_>, Vec<_>) = tests.iter().partition(|test| test.broken_on.is_some());
    for side in [branch, against] {
        let own = broken.iter().filter(|test| test.broken_on.as_ref() == Some(&side.name));
        let names = text::first_few(own.map(|test| format!("\"{}\"", text::elide(&test.name, 120))), "test");
        sentences.extend((!names.is_empty()).then(|| format!("Broken on {} alone: {names}.", side.name)));
    }
    let (fewest, other) =
        (branch.failed_runs.total.min(against.failed_runs.total), if broken.is_empty() { "" } else { "other " });
    sentences.push(match differing.len() {
        0 if fewest < MIN_RUNS => {
            format!("With {} on one side, it cannot tell whether any {other}test differs.", text::count(fewest, "run"))
        }
        0 => format!("No {other}test differs by more than chance."),
        1 => format!("1 {other}test differs by more than chance."),
        count => format!("{count} {other}tests differ by more than chance."),
    });
    let untold = tests.iter().filter(|test| test.due_to == DueTo::Unknown).count();
    sentences.extend((untold > 0).then(|| {
        format!(
            "For {}, too few runs are in the same regions to tell the branch from its regions.",
            text::count(untold, "test")
        )
    }));
    let own: Vec<_> = [branch, against].into_iter().filter(|side| !side.own_regions.is_empty()).collect();
    sentences.extend(own.iter().map(|side| format!("Only {} runs in {}.", side.name, text::list(&side.own_regions))));
    sentences.extend(
        share
            .filter(|_| !own.is_empty() || tests.iter().any(|test| test.region_mix))
            .map(|share| format!("The region mix explains {} of the gap.", text::percent(share))),
    );
    sentences.join(" ")
}

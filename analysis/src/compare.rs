//! What differs between two branches, and how much of that is only the regions that they run in.

use std::collections::BTreeSet;

use model::{Id, RunOutcome, text};
use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    Analysis, Rate,
    judge::{Observation, Track},
    stats::{Table, discoveries, excess_p_value},
};

const FALSE_DISCOVERY_RATE: f64 = 0.05;

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Comparison {
    pub branch: BranchSummary,
    pub against: BranchSummary,
    pub shared_regions: Vec<String>,
    /// The share of the gap in failed tests a run that vanishes in the shared regions. Null where there is no
    /// gap, or no region to compare in.
    pub region_mix_share: Option<f64>,
    /// The tests that differ by more than chance, the widest gap first.
    pub tests: Vec<TestDifference>,
    pub summary: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct BranchSummary {
    pub name: String,
    pub failed_runs: Rate,
    /// The regions that the other branch does not use.
    pub own_regions: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct TestDifference {
    pub id: Id,
    pub name: String,
    /// Failures, leaving out outages.
    pub on_branch: Rate,
    pub on_against: Rate,
    pub on_branch_in_shared_regions: Rate,
    pub on_against_in_shared_regions: Rate,
    /// Most of its gap vanishes in the regions that both use.
    pub region_mix: bool,
}

impl Comparison {
    /// False where a side has no finished run.
    pub fn has_evidence(&self) -> bool {
        self.branch.failed_runs.total > 0 && self.against.failed_runs.total > 0
    }
}

impl TestDifference {
    /// Positive where `branch` is worse.
    pub(crate) fn gap(&self) -> f64 {
        self.on_branch.or_zero() - self.on_against.or_zero()
    }

    /// Where the shared regions have nothing to say, all of it remains.
    fn remaining_gap(&self) -> f64 {
        let both = self.on_branch_in_shared_regions.value().zip(self.on_against_in_shared_regions.value());
        both.map_or(self.gap(), |(ours, theirs)| ours - theirs)
    }
}

impl Analysis {
    /// Only the branches' own runs are compared, and no pull request's.
    pub fn compare(&self, branch: &str, against: &str) -> Comparison {
        let runs_of = |name: &str| -> Vec<_> {
            self.lanes
                .all
                .iter()
                .filter(|lane| lane.is_of_branch(name))
                .flat_map(|lane| &lane.runs)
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

        let difference = |track: &Track| {
            let on = |name| {
                let own = track.series.iter().filter(move |series| self.lane(series).is_of_branch(name));
                own.flat_map(|series| &series.observations).filter(|observation| !observation.is_set_aside())
            };
            let is_shared = |o: &&Observation| self.region(o).is_some_and(|region| shared.contains(region));
            let overall = |name| on(name).map(Observation::failed).collect();
            let in_shared_regions = |name| on(name).filter(is_shared).map(Observation::failed).collect();
            let stored = self.history.test(track.test()?);
            let mut difference = TestDifference {
                id: stored.id,
                name: stored.test.name().into(),
                on_branch: overall(branch),
                on_against: overall(against),
                on_branch_in_shared_regions: in_shared_regions(branch),
                on_against_in_shared_regions: in_shared_regions(against),
                region_mix: false,
            };
            difference.region_mix = difference.remaining_gap() / difference.gap() < 0.5;
            let (ours, theirs) = (difference.on_branch, difference.on_against);
            (ours.total > 0 && theirs.total > 0 && ours.count + theirs.count > 0).then_some(difference)
        };
        let all: Vec<TestDifference> = self.test_tracks().into_iter().filter_map(difference).collect();
        let two_sided = |test: &TestDifference| {
            let sides = [(test.on_branch, test.on_against), (test.on_against, test.on_branch)];
            2.0 * sides.into_iter().map(|(group, others)| excess_p_value([Table { group, others }])).fold(0.5, f64::min)
        };
        let stands = discoveries(&all.iter().map(two_sided).collect::<Vec<_>>(), FALSE_DISCOVERY_RATE);
        let mut tests: Vec<_> =
            all.into_iter().zip(stands).filter_map(|(test, stands)| stands.then_some(test)).collect();
        tests.sort_by(|a, b| b.gap().abs().total_cmp(&a.gap().abs()));

        let [gap, remaining] =
            [TestDifference::gap, TestDifference::remaining_gap].map(|of| tests.iter().map(of).sum::<f64>());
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
}

fn summarise(branch: &BranchSummary, against: &BranchSummary, tests: &[TestDifference], share: Option<f64>) -> String {
    if let Some(empty) = [branch, against].into_iter().find(|side| side.failed_runs.total == 0) {
        return format!("{} has no finished runs in this window, so there is nothing to compare.", empty.name);
    }
    let mut sentences = vec![format!(
        "{} failed in {} runs, and {} in {}.",
        branch.name, branch.failed_runs, against.name, against.failed_runs
    )];
    sentences.push(match tests.len() {
        0 => "No test differs by more than chance.".into(),
        1 => "1 test differs by more than chance.".into(),
        count => format!("{count} tests differ by more than chance."),
    });
    let own: Vec<_> = [branch, against].into_iter().filter(|side| !side.own_regions.is_empty()).collect();
    sentences.extend(own.iter().map(|side| format!("Only {} runs in {}.", side.name, text::list(&side.own_regions))));
    sentences.extend(
        share
            .filter(|_| !own.is_empty())
            .map(|share| format!("The region mix explains {} of the gap.", text::percent(share))),
    );
    sentences.join(" ")
}

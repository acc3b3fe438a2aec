use std::{cmp::Reverse, collections::BTreeMap};

use model::{Category, Id, Outcome};
use serde::Serialize;
use utoipa::ToSchema;

use super::{Durations, Index, Mark, durations, index::Seen};
use crate::{Advice, Analysis, Change, FailureKind, Rate, RunLink, TestRow, group_by, judge::Role};

const MAX_MARKS: usize = 200;
const MAX_CAUSES: usize = 20;
/// A dimension with more values than this, such as a build's version, is no way to group runs.
const MAX_VALUES: usize = 40;
const EXAMPLE_LENGTH: usize = 600;

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct TestDetail {
    #[serde(flatten)]
    pub test: TestRow,
    pub history: Vec<GroupHistory>,
    pub changes: Vec<Change>,
    /// The most frequent first.
    pub causes: Vec<Cause>,
    /// For each dimension in which its runs differ, the worst value first.
    pub rates: Vec<DimensionRate>,
    pub durations: Vec<Durations>,
    pub advice: Vec<Advice>,
}

/// A test's results in one job on one branch.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct GroupHistory {
    pub job: String,
    /// Such as `os=linux`, where the legs of a matrix share the job's name.
    pub leg: Option<String>,
    pub branch: Option<String>,
    /// False for pull requests and experiments.
    pub speaks_for_branch: bool,
    /// Its runs are those of declared incidents.
    pub incident: bool,
    pub failed: Rate,
    /// The newest 200, oldest first.
    pub results: Vec<Mark>,
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Cause {
    pub cluster: Id,
    pub category: Category,
    pub count: usize,
    pub step: Option<String>,
    pub example: String,
    pub example_run: RunLink,
}

/// Failures of every kind but outages, secondary failures and pull requests' own, where a dimension has one value.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct DimensionRate {
    pub dimension: String,
    pub value: String,
    pub failed: Rate,
}

impl Analysis {
    /// `changes` and `advice` are those of the whole history.
    pub fn test_detail(&self, index: &Index, id: Id, changes: &[Change], advice: &[Advice]) -> Option<TestDetail> {
        let test = index.test(id)?;
        let id = self.history.test(test).id;
        let mut results: Vec<_> =
            self.results_of(index, test).filter(|seen| seen.outcome() != Outcome::Skipped).collect();
        results.reverse();
        Some(TestDetail {
            test: self.test_row(test),
            history: self.group_histories(index, &results),
            changes: changes.iter().filter(|change| change.test_id == Some(id)).cloned().collect(),
            causes: causes(&results),
            rates: self.dimension_rates(index, &results),
            durations: durations::of(id, &results, advice),
            advice: advice.iter().filter(|advice| advice.test_ids.contains(&id)).cloned().collect(),
        })
    }

    fn group_histories(&self, index: &Index, results: &[Seen<'_>]) -> Vec<GroupHistory> {
        let history = |(group, results): (usize, Vec<&Seen<'_>>)| {
            let (group, newest) = (&self.groups.all[group], &results[results.len().saturating_sub(MAX_MARKS)..]);
            GroupHistory {
                job: group.job.clone(),
                leg: group.leg.clone(),
                branch: group.branch.clone(),
                speaks_for_branch: group.role == Role::Branch,
                incident: group.role == Role::Incident,
                failed: results.iter().map(|seen| seen.outcome() == Outcome::Failed).collect(),
                results: newest.iter().map(|seen| self.mark(index, **seen)).collect(),
            }
        };
        let mut all: Vec<_> = group_by(results, |seen| self.groups.of_run[seen.at]).into_iter().map(history).collect();
        all.sort_by_key(|group| (!group.speaks_for_branch, Reverse(group.failed.count)));
        all
    }

    fn dimension_rates(&self, index: &Index, results: &[Seen<'_>]) -> Vec<DimensionRate> {
        let mut counted: BTreeMap<(bool, &str), BTreeMap<&str, Rate>> = BTreeMap::new();
        for seen in results.iter().filter(|seen| self.groups.is_heard(seen.at)) {
            if self.mark(index, *seen).kind.is_some_and(|kind| kind.is_set_aside() || kind == FailureKind::PullRequest)
            {
                continue;
            }
            for (name, value) in seen.dimensions() {
                let rate = counted.entry((name != "region", name)).or_default().entry(value).or_default();
                *rate = *rate + Rate::new((seen.outcome() != Outcome::Passed).into(), 1);
            }
        }
        let mut rates = Vec::new();
        for ((_, name), values) in counted.into_iter().filter(|(_, values)| (2..=MAX_VALUES).contains(&values.len())) {
            let mut values: Vec<_> = values.into_iter().collect();
            values.sort_by(|a, b| b.1.or_zero().total_cmp(&a.1.or_zero()));
            let row =
                |(value, failed): (&str, Rate)| DimensionRate { dimension: name.into(), value: value.into(), failed };
            rates.extend(values.into_iter().map(row));
        }
        rates
    }
}

fn causes(results: &[Seen<'_>]) -> Vec<Cause> {
    let failures = results.iter().filter_map(|seen| Some((seen.result?.failure()?, seen.run)));
    let mut groups: Vec<_> = group_by(failures, |(failure, _)| failure.cluster_id()).into_iter().collect();
    groups.sort_by_key(|(_, group)| Reverse(group.len()));
    let causes = groups.into_iter().take(MAX_CAUSES).filter_map(|(cluster, group)| {
        let (newest, run) = *group.last()?;
        Some(Cause {
            cluster,
            category: newest.category(),
            count: group.len(),
            step: newest.step.clone(),
            example: newest.example(EXAMPLE_LENGTH),
            example_run: run.into(),
        })
    });
    causes.collect()
}

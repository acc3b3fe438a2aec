use std::{cmp::Reverse, collections::BTreeSet};

use chrono::NaiveDate;
use foldhash::HashMap;
use model::{Category, Id};
use serde::Serialize;
use utoipa::ToSchema;

use super::nearest::nearest;
use crate::{Analysis, FailureRow, RunLink, group_by};

const NEWEST: usize = 30;
/// A cluster's texts are alike, so a few stand for it.
const COMPARED_TEXTS: usize = 8;
const MAX_TESTS: usize = 50;

/// The rows of `report clusters`, with their texts to search and all that their pages show.
pub struct Clusters {
    details: Vec<ClusterDetail>,
    /// In the order of `details`: every distinct symptom and root cause, in lower case.
    texts: Vec<Vec<String>>,
    positions: HashMap<Id, usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct ClusterDetail {
    #[serde(flatten)]
    pub row: FailureRow,
    /// The day, in UTC, that `daily` starts with.
    #[schema(value_type = String, format = Date)]
    pub daily_from: NaiveDate,
    /// Its failures on each day of the window.
    pub daily: Vec<usize>,
    /// The 50 tests that fail with it most often.
    pub by_test: Vec<Tallied>,
    pub by_region: Vec<Tallied>,
    /// Its newest 30 failures.
    pub newest: Vec<ClusterFailure>,
    /// How many runs have it.
    pub runs: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Tallied {
    /// A test's id; null for a region.
    pub id: Option<Id>,
    pub name: String,
    pub count: usize,
    /// How many runs those failures are in.
    pub runs: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct ClusterFailure {
    pub run: RunLink,
    pub test_id: Option<Id>,
    pub test: Option<String>,
    pub region: Option<String>,
}

impl Analysis {
    pub fn searchable_clusters(&self) -> Clusters {
        let run_of = |run: usize| &self.history.runs[run].run;
        let mut groups =
            group_by(self.occurrences(), |each| (run_of(each.run).key.project.clone(), each.failure.cluster_id()));
        let (daily_from, days) = (self.dates().next().unwrap_or_default(), self.dates().count());
        let mut clusters = Clusters { details: Vec::new(), texts: Vec::new(), positions: HashMap::default() };
        for row in self.cluster_rows() {
            let Some(group) = groups.remove(&(row.project.clone(), row.cluster)) else { continue };
            let test_of = |at: usize| group[at].result.map(|result| self.history.test(result.test()));
            let mut daily = vec![0; days];
            group.iter().filter_map(|each| self.day_of(each.run)).for_each(|day| daily[day] += 1);
            let failure = |at: usize| ClusterFailure {
                run: run_of(group[at].run).into(),
                test_id: test_of(at).map(|test| test.id),
                test: test_of(at).map(|test| test.test.name().into()),
                region: group[at].region.map(Into::into),
            };
            let all = || 0..group.len();
            let texts: BTreeSet<&str> =
                group.iter().flat_map(|each| [&each.failure.message, each.failure.text()]).collect();
            clusters.texts.push(texts.into_iter().map(str::to_lowercase).collect());
            clusters.positions.entry(row.cluster).or_insert(clusters.details.len());
            clusters.details.push(ClusterDetail {
                by_test: tally(
                    all().filter_map(|at| test_of(at).map(|own| (own.test.name(), Some(own.id), group[at].run))),
                ),
                by_region: tally(group.iter().filter_map(|each| Some((each.region?, None, each.run)))),
                runs: group.chunk_by(|a, b| a.run == b.run).count(),
                newest: all().rev().take(NEWEST).map(failure).collect(),
                row,
                daily_from,
                daily,
            });
        }
        clusters
    }
}

/// Of names with their ids, each in the run of an index, in the order of the runs.
fn tally<'a>(seen: impl Iterator<Item = (&'a str, Option<Id>, usize)>) -> Vec<Tallied> {
    let tallied = |((name, id), all): ((&str, _), Vec<(_, _, usize)>)| Tallied {
        id,
        name: name.into(),
        count: all.len(),
        runs: all.chunk_by(|a, b| a.2 == b.2).count(),
    };
    let mut counted: Vec<_> = group_by(seen, |(name, id, _)| (*name, *id)).into_iter().map(tallied).collect();
    counted.sort_by_key(|each| Reverse(each.count));
    counted.truncate(MAX_TESTS);
    counted
}

impl Clusters {
    pub fn get(&self, id: Id) -> Option<&ClusterDetail> {
        self.positions.get(&id).map(|at| &self.details[*at])
    }

    /// For an error as a build prints it: the clusters with its very words, or else the nearest, which it then says.
    pub fn search(&self, pasted: &str, category: Option<Category>) -> (Vec<&ClusterDetail>, bool) {
        let exact = self.select(pasted, category);
        if !exact.is_empty() {
            return (exact, false);
        }
        let texts = self.texts.iter().map(|texts| &texts[..texts.len().min(COMPARED_TEXTS)]);
        let near = nearest(&pasted.to_lowercase(), texts).into_iter().map(|at| &self.details[at]);
        (near.filter(|detail| category.is_none_or(|category| category == detail.row.category)).collect(), true)
    }

    /// The costliest first. One failure's text must have all of the words, in any case.
    pub fn select(&self, search: &str, category: Option<Category>) -> Vec<&ClusterDetail> {
        let search = search.to_lowercase();
        let words: Vec<&str> = search.split_whitespace().collect();
        let is_wanted = |(detail, texts): &(&ClusterDetail, &Vec<String>)| {
            category.is_none_or(|category| category == detail.row.category)
                && texts.iter().any(|text| words.iter().all(|word| text.contains(word)))
        };
        self.details.iter().zip(&self.texts).filter(is_wanted).map(|(detail, _)| detail).collect()
    }
}

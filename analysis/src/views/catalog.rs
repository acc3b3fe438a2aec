use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use model::Id;

use super::nearest::words;
use crate::{Status, TestRow, group_by};

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    strum::EnumString,
    strum::VariantNames,
    strum::EnumCount,
    serde::Deserialize,
    utoipa::ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum TestOrder {
    /// As `report tests` has them.
    #[default]
    Worst,
    FlakeRate,
    Failed,
    Cost,
    Name,
}

#[derive(Clone, Debug, Default)]
pub struct TestQuery {
    /// Words that must all be in the name, the class name or the suite, in any case.
    pub search: String,
    pub status: Option<Status>,
    pub suite: Option<String>,
    pub order: TestOrder,
}

/// The rows of `report tests`, ready to be searched and sorted.
pub struct TestCatalog {
    rows: Arc<Vec<TestRow>>,
    lowercase: Vec<String>,
    orders: [OnceLock<Vec<usize>>; <TestOrder as strum::EnumCount>::COUNT],
    by_status: [usize; 4],
    namesakes: OnceLock<Arc<HashMap<Id, String>>>,
}

impl TestCatalog {
    pub fn new(rows: Arc<Vec<TestRow>>) -> Self {
        let mut by_status = [0; 4];
        rows.iter().for_each(|row| by_status[row.status as usize] += 1);
        let words = |row: &TestRow| format!("{}\n{}\n{}", row.title(), row.classname, row.suite).to_lowercase();
        Self {
            lowercase: rows.iter().map(words).collect(),
            rows,
            orders: Default::default(),
            by_status,
            namesakes: OnceLock::new(),
        }
    }

    pub fn count(&self, status: Status) -> usize {
        self.by_status[status as usize]
    }

    /// For each test that shares its name with another: its class name, or else whatever tells them apart.
    pub fn namesakes(&self) -> &Arc<HashMap<Id, String>> {
        let details: [fn(&TestRow) -> Option<&String>; 4] = [
            |row| Some(&row.classname),
            |row| Some(&row.suite),
            |row| Some(&row.project),
            |row| row.repository.as_ref(),
        ];
        self.namesakes.get_or_init(|| {
            let mut told = HashMap::new();
            for alike in group_by(self.rows.iter(), |row| (&row.name, &row.variant)).into_values() {
                let telling = details.iter().find(|detail| alike.iter().any(|row| detail(row) != detail(alike[0])));
                told.extend(alike.iter().filter_map(|row| Some((row.id, telling?(row)?.clone()))));
            }
            Arc::new(told)
        })
    }

    pub fn select(&self, query: &TestQuery) -> Vec<&TestRow> {
        let search = query.search.to_lowercase();
        let words: Vec<&str> = search.split_whitespace().collect();
        let is_wanted = |at: &&usize| {
            let row = &self.rows[**at];
            query.status.is_none_or(|status| status == row.status)
                && query.suite.as_ref().is_none_or(|suite| *suite == row.suite)
                && words.iter().all(|word| self.lowercase[**at].contains(word))
        };
        self.in_order(query.order).iter().filter(is_wanted).map(|at| &self.rows[*at]).collect()
    }

    /// As [`Self::select`], or else the tests whose whole name is in the search, as it is in any runner's way to print it.
    pub fn search(&self, query: &TestQuery) -> Vec<&TestRow> {
        let exact = self.select(query);
        if !exact.is_empty() {
            return exact;
        }
        let pasted = query.search.to_lowercase();
        let asked: foldhash::HashSet<&str> = words(&pasted).collect();
        let fit = |row: &TestRow| {
            let (name, around) = (row.name.to_lowercase(), format!("{} {}", row.title(), row.classname).to_lowercase());
            let shared: foldhash::HashSet<&str> = words(&around).filter(|word| asked.contains(word)).collect();
            // One plain word is in too many texts.
            let is_telling = shared.len() > 1 || name.contains('_') || row.name.chars().skip(1).any(char::is_uppercase);
            (is_telling && words(&name).next().is_some() && words(&name).all(|word| asked.contains(word)))
                .then_some(shared.len())
        };
        let all = self.select(&TestQuery { search: String::new(), ..query.clone() });
        let fits: Vec<_> = all.into_iter().filter_map(|row| Some((fit(row)?, row))).collect();
        let best = fits.iter().map(|(fit, _)| *fit).max();
        fits.into_iter().filter(|(fit, _)| Some(*fit) == best).map(|(_, row)| row).collect()
    }

    fn in_order(&self, order: TestOrder) -> &[usize] {
        self.orders[order as usize].get_or_init(|| {
            let mut positions: Vec<usize> = (0..self.rows.len()).collect();
            let highest: fn(&TestRow) -> f64 = match order {
                TestOrder::Worst => return positions,
                TestOrder::Name => {
                    positions.sort_by_key(|at| &self.lowercase[*at]);
                    return positions;
                }
                TestOrder::FlakeRate => |row| row.flakiness.flake_rate.unwrap_or(-1.0),
                TestOrder::Failed => |row| row.failed as f64,
                TestOrder::Cost => |row| row.cost.weight(),
            };
            positions.sort_by(|a, b| highest(&self.rows[*b]).total_cmp(&highest(&self.rows[*a])));
            positions
        })
    }
}

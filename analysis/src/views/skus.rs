use std::collections::{BTreeMap, BTreeSet};

use model::{Category, Outcome, Run, TestIndex};
use serde::Serialize;
use utoipa::ToSchema;

use crate::{Analysis, RunLink};

/// How one machine size has fared in one region.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct SkuRow {
    pub project: String,
    pub sku: String,
    pub region: String,
    /// Failures whose text names this size.
    pub failed: usize,
    pub category: Option<Category>,
    pub last_failed: Option<RunLink>,
    /// Passes of the tests that have elsewhere failed for this size. A pass does not name what it used.
    pub worked: usize,
    pub last_worked: Option<RunLink>,
}

#[derive(Default)]
struct Fate<'a> {
    failed: Vec<(&'a Run, Category)>,
    worked: Vec<&'a Run>,
}

impl Analysis {
    /// By size, and within one the region with the most failures first.
    pub fn skus(&self) -> Vec<SkuRow> {
        let mut fates: BTreeMap<(&str, &str, &str), Fate<'_>> = BTreeMap::new();
        let mut needs: BTreeSet<(TestIndex, &str)> = BTreeSet::new();
        for each in self.occurrences() {
            let (run, diagnosis) = (&self.history.runs[each.run].run, each.failure.diagnosis());
            let Some((sku, region)) = diagnosis.sku.as_deref().zip(each.region) else { continue };
            fates.entry((&run.key.project, sku, region)).or_default().failed.push((run, diagnosis.category));
            needs.extend(each.result.map(|result| (result.test(), sku)));
        }
        for (test, sku) in needs {
            let observations = self.history_of(test).into_iter().flat_map(|record| record.observations());
            for pass in observations.filter(|observation| observation.outcome == Outcome::Passed) {
                let (run, Some(region)) = (self.run(pass), self.region(pass)) else { continue };
                fates.entry((&run.key.project, sku, region)).or_default().worked.push(run);
            }
        }
        let row = |((project, sku, region), fate): ((&str, &str, &str), Fate<'_>)| SkuRow {
            project: project.into(),
            sku: sku.into(),
            region: region.into(),
            failed: fate.failed.len(),
            category: fate.failed.last().map(|(_, category)| *category),
            last_failed: fate.failed.last().map(|(run, _)| (*run).into()),
            worked: fate.worked.len(),
            last_worked: fate.worked.into_iter().max_by_key(|run| run.started).map(Into::into),
        };
        let mut rows: Vec<SkuRow> = fates.into_iter().map(row).collect();
        rows.sort_by(|a, b| (&a.project, &a.sku, b.failed).cmp(&(&b.project, &b.sku, a.failed)));
        rows
    }
}

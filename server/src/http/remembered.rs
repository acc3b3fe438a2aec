//! Everything that walks a whole history, worked out once for each snapshot. All of it blocks.

use std::{
    any::Any,
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use analysis::{
    Comparison, GroupRow, RegionCoverage, RegionRow, RunRow, SuiteRow,
    views::{Clusters, Day, Facets, SkuRow, TestCatalog},
};
use anyhow::{Result, anyhow};

use crate::ask::Snapshot;

/// Slots under keys that readers choose. It starts afresh when it is full, so a crawler cannot fill the memory.
pub(super) struct Memo<T>(Mutex<HashMap<String, Arc<T>>>);

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Default> Memo<T> {
    const SLOTS: usize = 256;

    pub(super) fn slot(&self, key: String) -> Arc<T> {
        let mut slots = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if slots.len() >= Self::SLOTS && !slots.contains_key(&key) {
            slots.clear();
        }
        slots.entry(key).or_default().clone()
    }
}

type Table<T> = Result<Arc<T>, analysis::Error>;

fn shared<T>(table: &Table<T>) -> Result<Arc<T>> {
    table.as_ref().cloned().map_err(|error| anyhow!("{error}"))
}

impl Snapshot {
    pub(super) fn catalog(&self) -> Arc<TestCatalog> {
        self.remember("", |snapshot| TestCatalog::new(snapshot.tests()))
    }

    pub(super) fn run_rows(&self) -> Arc<Vec<RunRow>> {
        self.remember("", |snapshot| snapshot.analysis.runs())
    }

    /// The projects are all that are stored.
    pub(super) fn facets(&self) -> Arc<Facets> {
        self.remember("", |snapshot| Facets { projects: snapshot.projects.clone(), ..snapshot.analysis.facets() })
    }

    pub(super) fn days(&self) -> Arc<Vec<Day>> {
        self.remember("", |snapshot| snapshot.analysis.days())
    }

    pub(super) fn skus(&self) -> Arc<Vec<SkuRow>> {
        self.remember("", |snapshot| snapshot.analysis.skus())
    }

    pub(super) fn coverage(&self) -> Arc<RegionCoverage> {
        self.remember("", |snapshot| snapshot.analysis.region_coverage())
    }

    pub(super) fn suite_rows(&self) -> Result<Arc<Vec<SuiteRow>>> {
        shared(&self.remember("", |snapshot| snapshot.analysis.suites().map(Arc::new)))
    }

    pub(super) fn region_rows(&self) -> Result<Arc<Vec<RegionRow>>> {
        shared(&self.remember("", |snapshot| snapshot.analysis.regions().map(Arc::new)))
    }

    pub(super) fn failure_rows(&self) -> Result<Arc<Vec<analysis::FailureRow>>> {
        shared(&self.remember("", |snapshot| snapshot.analysis.failures().map(Arc::new)))
    }

    pub(super) fn clusters(&self) -> Result<Arc<Clusters>> {
        shared(&self.remember("", |snapshot| snapshot.analysis.cluster_details().map(Arc::new)))
    }

    pub(super) fn rates_by(&self, dimension: &str) -> Result<Arc<Vec<GroupRow>>> {
        match ["job", "region"].into_iter().find(|common| *common == dimension) {
            Some(name) => shared(&self.remember(name, move |snapshot| snapshot.analysis.rates_by(name).map(Arc::new))),
            None => shared(&self.memo(dimension.into(), || self.analysis.rates_by(dimension).map(Arc::new))),
        }
    }

    pub(super) fn comparison(&self, branch: &str, against: &str) -> Arc<Comparison> {
        self.memo(format!("{branch:?} {against:?}"), || self.analysis.compare(branch, against))
    }

    /// As [`Self::remember`], under a key that a reader chooses.
    fn memo<T: Any + Send + Sync>(&self, key: String, work: impl FnOnce() -> T) -> Arc<T> {
        let memo = self.remember("", |_| Memo::<OnceLock<Arc<T>>>::default());
        memo.slot(key).get_or_init(|| Arc::new(work())).clone()
    }

    /// Works out what the main pages need, before anyone asks.
    pub(super) fn warm(&self) -> Result<()> {
        drop((self.facets(), self.index(), self.catalog(), self.days(), self.changes(), self.run_rows()));
        drop((self.skus(), self.coverage(), self.suite_rows()?, self.region_rows()?, self.clusters()?));
        drop((self.failure_rows()?, self.rates_by("job")?, self.rates_by("region")?));
        Ok(())
    }
}

//! Released names that have a successor.

use crate::{
    Analysis, Error, FailureKind, FailureRow, GroupRow, RegionRow, SuiteRow,
    views::{Clusters, GroupHistory},
};

#[deprecated = "use `GroupHistory`"]
pub type LaneHistory = GroupHistory;

impl FailureKind {
    #[deprecated = "use `Secondary`"]
    #[expect(non_upper_case_globals, reason = "it stands for a variant")]
    pub const Echo: Self = Self::Secondary;
}

impl Analysis {
    #[deprecated = "use `suite_rows`, which cannot fail"]
    pub fn suites(&self) -> Result<Vec<SuiteRow>, Error> {
        Ok(self.suite_rows())
    }

    #[deprecated = "use `region_rows`, which cannot fail"]
    pub fn regions(&self) -> Result<Vec<RegionRow>, Error> {
        Ok(self.region_rows())
    }

    #[deprecated = "use `rates`, which cannot fail"]
    pub fn rates_by(&self, dimension: &str) -> Result<Vec<GroupRow>, Error> {
        Ok(self.rates(dimension))
    }

    #[deprecated = "use `failure_rows`, which cannot fail"]
    pub fn failures(&self) -> Result<Vec<FailureRow>, Error> {
        Ok(self.failure_rows())
    }

    #[deprecated = "use `cluster_rows`, which cannot fail"]
    pub fn clusters(&self) -> Result<Vec<FailureRow>, Error> {
        Ok(self.cluster_rows())
    }

    #[deprecated = "use `searchable_clusters`, which cannot fail"]
    pub fn cluster_details(&self) -> Result<Clusters, Error> {
        Ok(self.searchable_clusters())
    }
}

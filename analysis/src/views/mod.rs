//! What the pages and the API show beyond the reports: one test, run or cluster in full, grids and trends.
//!
//! [`Index`], [`TestCatalog`] and [`Clusters`] each walk the history once. What is then asked of them is quick.

mod catalog;
mod clusters;
mod durations;
mod grid;
mod index;
mod nearest;
mod run;
mod run_query;
mod skus;
mod summary;
mod test;

pub use catalog::{TestCatalog, TestOrder, TestQuery};
pub use clusters::{ClusterDetail, ClusterFailure, Clusters, Tallied};
pub use durations::{Bin, Durations};
pub use grid::{Grid, GridCell, GridResult, GridRow};
pub use index::{Index, Mark};
pub use run::{RunDetail, RunFailure, Shard, SlowTest};
pub use run_query::{Among, RunQuery, TestResultKind};
pub use skus::SkuRow;
pub use summary::{Day, Facets, Scope, branches_of, first_failures};
pub use test::{Cause, DimensionRate, GroupHistory, TestDetail};

#[expect(deprecated)]
pub use crate::deprecated::LaneHistory;

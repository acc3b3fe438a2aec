//! The rows of `flakescope report`, worst first.

mod failures;
mod groups;
mod names;
mod runs;
mod tests;

pub use failures::FailureRow;
pub use groups::{GroupRates, GroupRow, RegionCoverage, RegionRow, SuiteRow};
pub use names::UnstableNames;
pub use runs::RunRow;
pub use tests::{FlakeRate, TestRow, Trend};

//! Turns what CI systems publish into normalised runs.
//!
//! [`sources`] find a run's files, [`formats`] read them into [`Case`]s, and [`normalize`] makes a
//! [`RunRecord`](model::RunRecord) of those.

mod case;
mod console;
mod deprecated;
pub mod formats;
pub mod normalize;
pub mod sources;
mod time;

pub use case::{Case, CaseDetail, Suite, TimedStep};
pub use console::printable;

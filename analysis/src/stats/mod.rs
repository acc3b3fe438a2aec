//! Statistical routines. They know nothing about tests.

mod bursts;
mod censored;
mod exact;
mod rate;
mod segments;
mod shift;

pub(crate) use bursts::{design_effect, has_ended};
pub(crate) use censored::LogNormal;
pub(crate) use exact::{Table, chance_of_none, discoveries, excess_p_value, has_stopped};
pub use rate::Rate;
pub(crate) use segments::{MIN_SEGMENT, change_points};
pub(crate) use shift::{Slowdown, rank_sum_z, slowdowns};

/// The value below which a share `p` of the values lie. NaN where there are none.
pub(crate) fn quantile(values: impl IntoIterator<Item = f64>, p: f64) -> f64 {
    use statrs::statistics::{Data, OrderStatistics};
    Data::new(values.into_iter().collect::<Vec<_>>()).quantile(p)
}

pub(crate) fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    quantile(values, 0.5)
}

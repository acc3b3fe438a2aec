//! Charts as inline SVG. The wide ones are laid out in percent and have no view box, so that their text keeps its
//! size on a phone.

mod badge;
mod bars;
mod heat;
mod small;

pub use badge::Badge;
pub(crate) use bars::Bars;
pub(crate) use heat::HeatMap;
pub(crate) use small::{Interval, Meter, Spark, Strip, Timeline};

/// A length as a part of a whole, to a tenth.
fn scaled(part: f64, whole: f64, length: f64) -> f64 {
    if whole > 0.0 { (part / whole * length * 10.0).round() / 10.0 } else { 0.0 }
}

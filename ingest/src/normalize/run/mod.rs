//! Puts one run together from its parts.

mod artifacts;
mod builder;
mod causes;
mod digest;
mod dimensions;
mod log;
mod resource;
mod roster;
mod subtests;
mod timeline;

pub use self::{
    artifacts::{Artifact, Want},
    builder::RunBuilder,
};
pub(super) use self::{dimensions::DimensionRule, roster::Rosters};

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

pub(super) use self::roster::Rosters;
pub use self::{
    artifacts::{Artifact, Want},
    builder::RunBuilder,
    dimensions::DimensionRule,
};

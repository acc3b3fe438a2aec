//! Puts one run together from its parts.

mod artifacts;
mod attempts;
mod builder;
mod causes;
mod digest;
mod dimensions;
mod evidence;
mod job_cause;
mod log;
mod resource;
mod results;
mod subtests;
mod timeline;

pub(crate) use self::artifacts::{JOB_LOG, LOG_END};
pub(super) use self::dimensions::DimensionRule;
pub use self::{
    artifacts::{Artifact, Want},
    builder::RunBuilder,
};
pub use attempts::Rerun;

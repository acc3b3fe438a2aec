//! Pull requests: one comment, a check run, and re-runs.

mod annotation;
mod check_run;
mod comment;
mod publish;
mod report;
mod rerun;
mod watch;

use self::report::Report;
pub(crate) use self::watch::watch;
pub use self::{
    annotation::Annotation,
    publish::{Outcome, publish_in_turn},
    report::Pull,
};

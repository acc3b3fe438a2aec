//! Pull requests: one comment, a check run, and re-runs.

mod check_run;
mod comment;
mod publish;
mod report;
mod rerun;
mod watch;

pub(crate) use self::watch::watch;
pub use self::{
    publish::{Outcome, publish_in_turn},
    report::{Pull, Report},
};

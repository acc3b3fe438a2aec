//! Pull requests: one comment, a check run, and re-runs.

mod awaited;
mod check_run;
mod comment;
mod publish;
mod report;
mod rerun;
mod watch;

pub(super) use self::{
    publish::{Outcome, publish},
    report::{Pull, Report, Standing},
    watch::watch,
};

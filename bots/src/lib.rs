//! What flakescope says unasked: comments on pull requests, tracking issues, fixes and notifications.
//!
//! Nothing here reacts to an event. Each part compares what the stored runs call for with what has been said, and
//! mends the difference, so a restart, a repeated webhook or a second replica changes nothing.

pub mod commands;
mod config;
mod fixes;
mod github;
mod issues;
mod markdown;
mod notifications;
mod pulls;
mod setup;
mod turns;

pub use self::{
    config::{Config, NotificationConfig},
    fixes::{FixRequest, FixState, Proposal, propose},
    markdown::Links,
    pulls::{Annotation, Outcome, Pull, publish_in_turn},
    setup::Bots,
};

/// Never ends, unless no bot is configured.
pub async fn watch(bots: &Bots) {
    tokio::join!(pulls::watch(bots), issues::watch(bots), fixes::watch(bots), notifications::watch(bots));
}

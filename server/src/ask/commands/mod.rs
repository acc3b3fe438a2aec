//! The commands that ask.

mod advice;
mod quarantine;
mod report;
mod tables;
mod verdicts;

use std::sync::Arc;

use anyhow::Result;

use crate::{app::App, cli::Exit};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Print flake rates, failures or runs, worst first
    #[command(after_help = report::EXAMPLES)]
    Report(report::Args),
    /// Say what to change and why, most valuable first
    #[command(after_help = advice::EXAMPLES)]
    Recommend(advice::RecommendArgs),
    /// Set a piece of advice aside, with a reason
    #[command(after_help = advice::DISMISS_EXAMPLES)]
    Dismiss(advice::DismissArgs),
    /// Say what differs between two branches, and how much of it is the region mix
    #[command(after_help = "Examples:\n  flakescope compare --branch main --against release-1.3")]
    Compare(verdicts::CompareArgs),
    /// Say of each failure of a run or a pull request whether the change may have caused it
    #[command(after_help = "Examples:\n  flakescope explain --pr 2428\n\nExits 1 where any failure is new.")]
    Explain(verdicts::ExplainArgs),
    /// Say whether a branch is fit to release
    #[command(after_help = verdicts::HEALTH_EXAMPLES)]
    Health(verdicts::HealthArgs),
    /// Keep the list of flaky tests that CI skips for a while
    #[command(subcommand, after_help = quarantine::EXAMPLES)]
    Quarantine(quarantine::Command),
}

impl Command {
    pub(crate) async fn run(self, app: &Arc<App>) -> Result<Exit> {
        match self {
            Self::Report(args) => report::run(app, args).await,
            Self::Recommend(args) => advice::recommend(app, args).await,
            Self::Dismiss(args) => advice::dismiss(app, args).await,
            Self::Compare(args) => verdicts::compare(app, args).await,
            Self::Explain(args) => verdicts::explain(app, args).await,
            Self::Health(args) => verdicts::health(app, args).await,
            Self::Quarantine(command) => command.run(app).await,
        }
    }
}

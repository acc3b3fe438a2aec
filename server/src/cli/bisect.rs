//! `flakescope bisect`.

use std::{num::NonZeroUsize, sync::Arc};

use anyhow::Result;
use model::{BisectionVerdict, Id};
use service::{
    Executions,
    executions::{Bisecting, Search},
};

use super::{
    board::{Board, say, stop_on_signals},
    output::{Exit, Format, Prose},
    plan,
};
use crate::filter::FilterArgs;

pub(super) const EXAMPLES: &str = "\
Examples:
  flakescope bisect --recommendation 9f2c41d07be3a655
  flakescope bisect e2e --good v1.2.0 --bad main --test 'joins the cluster'

Exits 0 where the commit was found, and 3 for inconclusive. After an interruption, the same command resumes.";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The name of a [suites.NAME] in the config
    #[arg(required_unless_present = "recommendation")]
    suite: Option<String>,
    /// A commit from before the failures
    #[arg(long, value_name = "COMMIT", required_unless_present = "recommendation", requires = "bad")]
    good: Option<String>,
    /// A later commit that has them
    #[arg(long, value_name = "COMMIT", required_unless_present = "recommendation", requires = "good")]
    bad: Option<String>,
    /// Take the tests and the commits from this piece of advice, and record the culprit on it
    #[arg(long, value_name = "ID", conflicts_with = "test")]
    recommendation: Option<Id>,
    /// Judge only the tests that have this in their name; repeatable
    #[arg(long, value_name = "NAME")]
    test: Vec<String>,
    /// The most executions to spend
    #[arg(long, value_name = "N", default_value_t = 200)]
    max_runs: usize,
    /// How many executions may run at once
    #[arg(long, value_name = "N", default_value = "1")]
    parallel: NonZeroUsize,
    /// Those under which the advice was given.
    #[command(flatten)]
    filter: FilterArgs,
}

pub(super) async fn command(executions: &Executions, format: Format, args: Args) -> Result<Exit> {
    let (filter, named) = (args.filter.into(), args.suite.as_deref());
    let search = match (args.recommendation, args.good.unwrap_or_default(), args.bad.unwrap_or_default()) {
        (Some(id), good, _) if good.is_empty() => executions.search_for(&filter, id, named).await?,
        (Some(id), good, bad) => {
            let about = executions.own_experiment_for(&filter, id, named).await?;
            Search {
                project: about.project,
                suite: about.suite,
                good,
                bad,
                tests: about.tests,
                recommendation: Some(id),
            }
        }
        (None, good, bad) => {
            let (project, suite) = (executions.project.clone(), named.unwrap_or_default().into());
            Search { project, suite, good, bad, tests: args.test, recommendation: None }
        }
    };
    let suite = executions.suite(&search.suite)?;
    plan::warn_of_turns(&suite, args.parallel);
    let session = executions.session(&search.project, Some(&suite), Arc::new(Board::default()), stop_on_signals()?)?;
    let mut bisecting = Bisecting::resume_or_start(executions, search, args.max_runs).await?;
    let session = session.prepare().await?;
    say(&bisecting.outlook());
    let bisection = bisecting.drive(&session, args.parallel).await?;
    format.print_prose(&bisection, &[&bisection], || {
        let mut prose = Prose::default();
        prose.heading(&bisection.summary);
        prose.field("Culprit", bisection.culprit.as_ref());
        prose.field("Runs", Some(bisection.runs));
        prose
    })?;
    session.ended_cleanly()?;
    Ok(if bisection.verdict == Some(BisectionVerdict::Found) { Exit::Yes } else { Exit::NotEnoughEvidence })
}

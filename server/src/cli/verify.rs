//! `flakescope verify`.

use std::{num::NonZeroUsize, sync::Arc};

use anyhow::{Result, bail};
use model::{Id, VerificationVerdict};
use runner::Checkout;
use service::{
    Executions,
    executions::{DEFAULT_MAX_RUNS, Experiment, Progress, Side, pairs},
};

use super::{
    board::{Board, say, stop_on_signals},
    output::{Exit, Format, Prose},
    plan,
};
use crate::filter::{FilterArgs, parse_pair};

pub(super) const EXAMPLES: &str = "\
Examples:
  flakescope verify --recommendation 9f2c41d07be3a655
  flakescope verify e2e --baseline region=westus3 --candidate region=eastus --test GPU
  flakescope verify --recommendation 9f2c41d07be3a655 --baseline commit=main --candidate commit=HEAD
  flakescope verify e2e --candidate NODE_TIMEOUT=30m --against-history

Exits 0 for improved, 1 for not improved and 3 for inconclusive. After an interruption, the same command resumes.";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The name of a [suites.NAME] in the config
    #[arg(required_unless_present = "recommendation")]
    suite: Option<String>,
    /// A value for a key of the matrix, an environment variable or `commit`, as things are; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_pair)]
    baseline: Vec<(String, String)>,
    /// The same, with the change
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_pair, required_unless_present_any = ["recommendation", "against_history"])]
    candidate: Vec<(String, String)>,
    /// Build the experiment from this piece of advice, and record the outcome on it
    #[arg(long, value_name = "ID", conflicts_with = "test")]
    recommendation: Option<Id>,
    /// Judge only the tests that have this in their name; repeatable
    #[arg(long, value_name = "NAME")]
    test: Vec<String>,
    /// The most executions to spend, in both arms together
    #[arg(long, value_name = "N", default_value_t = DEFAULT_MAX_RUNS)]
    max_runs: usize,
    /// Run only the candidate, against the stored failure rate. This is weaker evidence
    #[arg(long)]
    against_history: bool,
    /// How many executions may run at once
    #[arg(long, value_name = "N", default_value = "1")]
    parallel: NonZeroUsize,
    /// Print the plan and what it is likely to cost, and execute nothing
    #[arg(long)]
    dry_run: bool,
    /// Those under which the advice was given.
    #[command(flatten)]
    filter: FilterArgs,
}

pub(super) async fn command(executions: &Executions, format: Format, args: Args) -> Result<Exit> {
    let (filter, named) = (args.filter.into(), args.suite.as_deref());
    let has_own_arms = args.recommendation.is_none() || !args.candidate.is_empty() || !args.baseline.is_empty();
    let mut experiment = match args.recommendation {
        Some(id) if has_own_arms => executions.own_experiment_for(&filter, id, named).await?,
        Some(id) => executions.experiment_for(&filter, id, named).await?,
        None => {
            let (project, suite) = (executions.project.clone(), named.unwrap_or_default().into());
            Experiment { project, suite, tests: args.test, ..Experiment::default() }
        }
    };
    if has_own_arms {
        let (suite, home) = (executions.suite(&experiment.suite)?, executions.home()?);
        let [baseline, candidate] =
            [&args.baseline, &args.candidate].map(|pairs| Side::from_pairs(&suite, &home, pairs));
        let (mut baseline, candidate) = (baseline?, candidate?);
        if baseline.commit.is_some() || candidate.commit.is_some() {
            executions.ensure_it_takes_commits(&experiment.suite)?;
        }
        if candidate.commit.is_some() {
            baseline.commit = baseline.commit.or(Checkout::present(&home).commit);
        }
        if (&baseline.settings, &baseline.commit) == (&candidate.settings, &candidate.commit) && !args.against_history {
            bail!("the baseline and the candidate are the same");
        }
        (experiment.baseline, experiment.candidate) = (baseline, candidate);
    }
    experiment.against_history = args.against_history;
    let (suite, present) = (executions.suite(&experiment.suite)?, Checkout::present(&executions.home()?));
    experiment.pin_if_patched(&present)?;

    if args.dry_run {
        let progress = Progress::new(executions, experiment, args.max_runs).await?;
        return plan::print(format, &progress.outlook(), &progress.first_round(&suite, &present)).map(|()| Exit::Yes);
    }
    plan::warn_of_turns(&suite, args.parallel);
    let session =
        executions.session(&experiment.project, Some(&suite), Arc::new(Board::default()), stop_on_signals()?)?;
    let session = session.prepare().await?;
    let mut progress =
        Progress::resume_or_start(executions, experiment, present.commit.as_ref(), args.max_runs).await?;
    say(&progress.outlook());
    let verification = progress.drive(&session, args.parallel).await?;
    format.print_prose(&verification, &[&verification], || {
        let mut prose = Prose::default();
        prose.heading(&verification.summary);
        prose.field("Baseline", pairs(&verification.baseline.settings));
        prose.field("Candidate", pairs(&verification.candidate.settings));
        prose.field("Id", Some(verification.id));
        prose
    })?;
    session.ended_cleanly()?;
    Ok(match verification.verdict {
        Some(VerificationVerdict::Improved) => Exit::Yes,
        Some(VerificationVerdict::NotImproved) => Exit::No,
        Some(VerificationVerdict::Inconclusive) | None => Exit::NotEnoughEvidence,
    })
}

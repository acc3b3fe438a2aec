//! Every command that does one thing and ends, and the services that each is given.

use anyhow::Result;

use super::{
    ServeArgs, advice, annotate, archive, bisect, causes, classify, db, decisions, diagnose, doctor, exec, fix, ingest,
    init,
    output::{Exit, Format},
    parse, quarantine, ready, report, run, search, sources, tokens, upload, verdicts, verify, worker,
};
use crate::{backend::Backend, filter::FilterArgs, services::Services};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Get started: write a config, read the newest runs and print the first findings
    #[command(after_help = init::EXAMPLES)]
    Init(init::Args),
    /// Store what is new in every source of the config
    #[command(after_help = "Examples:
  flakescope sync
  flakescope sync periodic-e2e --full")]
    Sync(sources::SyncArgs),
    /// Show when each source was last read, and what went wrong
    #[command(after_help = "Examples:
  flakescope status
  flakescope status --format json")]
    Status,
    /// Say what this setup cannot answer, and the smallest change that would let it
    #[command(after_help = doctor::EXAMPLES)]
    Doctor(FilterArgs),
    /// Store runs from reports, a Prow bucket, TestGrid or GitHub Actions
    #[command(subcommand)]
    #[command(after_help = "Examples:
  flakescope ingest junit reports/ --job e2e --branch main
  flakescope ingest prow gs://BUCKET/logs/JOB")]
    Ingest(Box<ingest::Command>),
    /// Send one run's reports to a flakescope server
    #[command(after_help = "Examples:
  flakescope upload reports/ --url https://SERVER --region eastus")]
    Upload(Box<upload::Args>),
    /// Run a test command and store its results. Retry its failures, and let known flakes pass
    #[command(after_help = exec::EXAMPLES)]
    Exec(Box<exec::Args>),
    /// Print the cases of one report, and store nothing
    #[command(after_help = "Examples:
  flakescope parse junit.xml --all
  flakescope parse - --format json < report.json")]
    Parse(parse::Args),
    /// Point at the lines of a log that tell why its job failed; stores nothing
    #[command(after_help = diagnose::EXAMPLES)]
    Diagnose(diagnose::Args),
    /// Find the stored failures and tests that a pasted error or name is about
    #[command(after_help = search::EXAMPLES)]
    Search(search::Args),
    /// Print flake rates, failures or runs, worst first
    #[command(after_help = report::EXAMPLES)]
    Report(report::Args),
    /// Say what to change and why, most valuable first
    #[command(after_help = advice::EXAMPLES)]
    Recommend(advice::RecommendArgs),
    /// Set a piece of advice aside, with a reason
    #[command(after_help = advice::DISMISS_EXAMPLES)]
    Dismiss(advice::DismissArgs),
    /// List the causes that are waiting, with their stages and owners
    #[command(after_help = causes::EXAMPLES)]
    Causes(causes::ListArgs),
    /// Work on one cause: take it, comment, link a ticket, or say that it is fixed
    #[command(subcommand, after_help = causes::CAUSE_EXAMPLES)]
    Cause(causes::Command),
    #[command(flatten)]
    Decision(decisions::Command),
    /// Sum up a week: red runs and CI hours by owner, and what was fixed
    #[command(
        after_help = "Examples:\n  flakescope summary --format markdown\n  flakescope summary --until 2026-03-08 --owner sig-storage"
    )]
    Summary(causes::SummaryArgs),
    /// Make, list and revoke a server's named tokens
    #[command(subcommand, after_help = tokens::EXAMPLES)]
    Token(tokens::Command),
    /// Say what differs between two branches, and how much of it is the region mix
    #[command(after_help = "Examples:\n  flakescope compare --branch main --against release-1.3")]
    Compare(verdicts::CompareArgs),
    /// Say of each failure of a run or a pull request whether the change may have caused it
    #[command(after_help = "Examples:\n  flakescope explain --pr 2428\n\nExits 1 where any failure is new.")]
    Explain(verdicts::ExplainArgs),
    /// Say whether a branch is fit to release
    #[command(after_help = verdicts::HEALTH_EXAMPLES)]
    Health(verdicts::HealthArgs),
    /// Keep the list of flaky tests that block nothing for a while
    #[command(subcommand, after_help = quarantine::EXAMPLES)]
    Quarantine(quarantine::Command),
    /// Say what kind of failure a message is
    ///
    /// Reads JSON lines of {"id", "text"} on stdin and writes one line for each, or takes one message as an argument.
    #[command(after_help = classify::EXAMPLES)]
    Classify(classify::Args),
    /// Apply the present rules and redaction to the stored failures of the config's projects
    #[command(after_help = classify::RECLASSIFY_EXAMPLES)]
    Reclassify,
    /// Execute a suite over its matrix, and store each execution as a run
    #[command(after_help = run::EXAMPLES)]
    Run(run::Args),
    /// Find out by experiment whether a change makes a suite fail less
    #[command(after_help = verify::EXAMPLES)]
    Verify(Box<verify::Args>),
    /// Find the commit that made a test flaky, or broke it
    #[command(after_help = bisect::EXAMPLES)]
    Bisect(Box<bisect::Args>),
    /// Open a pull request that follows a piece of advice, or print a brief for whoever will
    #[command(after_help = fix::EXAMPLES)]
    Fix(fix::Args),
    /// Stop what a crashed flakescope left running, and run the cleanups that are still pending
    #[command(
        after_help = "Examples:\n  flakescope cleanup --config e2e/flakescope.toml\n\nExits 2 where a cleanup fails again."
    )]
    Cleanup,
    /// Execute the runs and verifications that were asked for through the service
    #[command(after_help = worker::EXAMPLES)]
    Worker(worker::Args),
    /// Explain a pull request's failures in a comment, a check run and the job summary
    #[command(after_help = annotate::EXAMPLES)]
    Annotate(annotate::Args),
    /// Write results as Parquet, one row each
    #[command(after_help = db::EXPORT_EXAMPLES)]
    Export(db::ExportArgs),
    /// Keep every run as Parquet in a folder or a bucket, for DuckDB and Trino
    #[command(subcommand, after_help = archive::EXAMPLES)]
    Archive(archive::Command),
    /// Copy or back up the database, or delete from it
    #[command(subcommand, after_help = db::EXAMPLES)]
    Db(db::Command),
    /// Remove the runs that are older than the retention, and what only they used
    #[command(after_help = db::PRUNE_EXAMPLES)]
    Prune(db::PruneArgs),
    /// Ask the server on this machine whether it is ready, as a container's health check
    #[command(after_help = "Examples:\n  flakescope ready --listen 127.0.0.1:8080\n\nExits 1 where it is not.")]
    Ready(ServeArgs),
}

impl Command {
    /// Only a command that asks or decides calls for the `backend`.
    pub(crate) async fn run(
        self,
        services: &Services,
        backend: &dyn Fn() -> Result<Backend>,
        format: Format,
    ) -> Result<Exit> {
        let Services { queries, triage, ingestion, executions, maintenance, bots, .. } = services;
        let project = services.views.project.as_deref();
        match self {
            Self::Init(args) => init::run(&args, &queries.database.address, project, format).await,
            Self::Doctor(filter) => doctor::run(&backend()?, &queries.sources, project, format, filter).await,
            Self::Ready(args) => ready::run(&args).await,
            Self::Sync(args) => sources::sync(ingestion, triage, project, format, &args).await,
            Self::Status => sources::status(&backend()?, &queries.sources, project, format).await,
            Self::Ingest(command) => command.run(ingestion, format).await,
            Self::Upload(args) => upload::run(services.named_project.as_deref(), format, *args).await,
            Self::Exec(args) => exec::command(services, backend(), *args).await,
            Self::Parse(args) => parse::run(&args, format),
            Self::Diagnose(args) => diagnose::run(ingestion.recorder.normalizer(), format, &args),
            Self::Search(args) => search::run(&backend()?, format, args).await,
            Self::Report(args) => report::run(&backend()?, format, args).await,
            Self::Recommend(args) => advice::recommend(&backend()?, format, args).await,
            Self::Dismiss(args) => advice::dismiss(&backend()?, format, args).await,
            Self::Compare(args) => verdicts::compare(&backend()?, format, args).await,
            Self::Explain(args) => verdicts::explain(&backend()?, project, format, args).await,
            Self::Health(args) => verdicts::health(&backend()?, format, args).await,
            Self::Quarantine(command) => command.run(&backend()?, project, format).await,
            Self::Causes(args) => causes::list(&backend()?, format, args).await,
            Self::Cause(command) => command.run(&backend()?, project, format).await,
            Self::Decision(command) => command.run(&backend()?, project, format).await,
            Self::Summary(args) => causes::summary(&backend()?, format, args).await,
            Self::Token(command) => command.run(&backend()?, &services.credentials, project, format).await,
            Self::Classify(args) => classify::run(ingestion.recorder.normalizer(), format, &args),
            Self::Reclassify => classify::reclassify(ingestion, project, format).await,
            Self::Run(args) => run::command(executions, format, args).await,
            Self::Verify(args) => verify::command(executions, format, *args).await,
            Self::Bisect(args) => bisect::command(executions, format, *args).await,
            Self::Fix(args) => fix::command(&backend()?, bots, project, format, args).await,
            Self::Cleanup => run::cleanup(executions, format).await,
            Self::Worker(args) => worker::command(executions, &args).await,
            Self::Annotate(args) => {
                annotate::run(&backend()?, bots, services.named_project.as_deref(), format, args).await
            }
            Self::Export(args) => db::export(maintenance, format, args).await,
            Self::Archive(command) => command.run(maintenance, format).await,
            Self::Db(command) => command.run(maintenance, format).await,
            Self::Prune(args) => db::prune(maintenance, format, &args).await,
        }
    }
}

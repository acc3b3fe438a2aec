//! `flakescope annotate`: the bot as one step of a workflow.

use std::{fs, io::Write};

use analysis::{ExplainedFailure, Explanation, PullVerdict};
use anyhow::{Context, Result, bail};
use bots::{Bots, Outcome, Pull, Report, publish_in_turn};
use model::Filter;
use remote::{github::Repository, variable};
use serde::Serialize;
use serde_json::Value;
use service::Queries;

use super::output::{self, Exit, Format};
use crate::csv::csv;

pub(super) const EXAMPLES: &str = "\
Examples:
  flakescope annotate --post                                  In GitHub Actions or Prow, after ingesting
  flakescope annotate --repository acme/shop --pr 7 --dry-run

It reads the stored runs, and prints the comment. Exits 1 if a failure may be the change's doing, and otherwise 3
if a job has no result.";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The pull request [default: from the CI system]
    #[arg(long, value_name = "N")]
    pr: Option<u64>,
    /// [default: from the CI system, or from the pull request's runs]
    #[arg(long, value_name = "OWNER/NAME")]
    repository: Option<Repository>,
    /// Post, even if the repository is not among [bot] repositories
    #[arg(long)]
    post: bool,
    /// Only print what would be posted: nothing is sent or written
    #[arg(long)]
    dry_run: bool,
}

#[derive(Serialize)]
struct Annotation<'a> {
    repository: &'a Repository,
    pr: u64,
    head: Option<&'a str>,
    verdict: PullVerdict,
    comment: &'a str,
    /// Null where posting is off.
    action: Option<Outcome>,
    failures: &'a [ExplainedFailure],
}

pub(super) async fn run(bots: &Bots, format: Format, args: Args) -> Result<Exit> {
    let Some(pull) = find_pull(&bots.queries, bots.project.clone(), &args).await? else {
        eprintln!("This run is not of a pull request, so there is nothing to annotate.");
        return Ok(Exit::Yes);
    };
    let missing = || {
        format!(
            "no run of pull request {} is stored in the project {}: ingest its jobs first",
            pull.number, pull.project
        )
    };
    let report = Report::of(&bots.queries, &pull, None).await?.with_context(missing)?;
    let (comment, is_dry) = (report.comment(&bots.links), args.dry_run || bots.config.dry_run);
    // First, since a fork's token may not comment, and the summary is then all that its contributor gets.
    if let Some(path) = variable("GITHUB_STEP_SUMMARY").filter(|_| !is_dry) {
        let file = fs::OpenOptions::new().create(true).append(true).open(&path);
        file.and_then(|mut file| writeln!(file, "{comment}"))
            .with_context(|| format!("cannot write the job summary {path}"))?;
    }
    let is_on = args.post || bots.config.serving(pull.repository.as_str()).is_some();
    let action = if is_on && !is_dry { Some(publish_in_turn(bots, &pull).await?) } else { None };
    match action {
        Some(outcome) => eprintln!("{}#{}: {outcome}.", pull.repository, pull.number),
        None if !report.has_failures() => {
            eprintln!("Nothing has failed, so this would only replace an earlier comment.")
        }
        None if is_dry => eprintln!("Dry run: nothing was posted."),
        None => eprintln!("Posting is off: pass --post, or list {} in [bot] repositories.", pull.repository),
    }
    let (verdict, failures) = (report.verdict(), &report.explanation.failures[..]);
    match format {
        Format::Text | Format::Markdown => output::print(&comment)?,
        Format::Csv => output::print(&csv(failures)?)?,
        Format::Json => output::print_json(&Annotation {
            repository: &pull.repository,
            pr: pull.number,
            head: report.head.as_deref(),
            verdict,
            comment: &comment,
            action,
            failures,
        })?,
    }
    Ok(match verdict {
        PullVerdict::New => Exit::No,
        PullVerdict::Waiting => Exit::NotEnoughEvidence,
        PullVerdict::Excused | PullVerdict::Green => Exit::Yes,
    })
}

/// None where the CI system says that this run is of no pull request.
async fn find_pull(queries: &Queries, project: String, args: &Args) -> Result<Option<Pull>> {
    let event = variable("GITHUB_EVENT_PATH").and_then(|path| fs::read(path).ok()).unwrap_or_default();
    let event: Value = serde_json::from_slice(&event).unwrap_or_default();
    let of_ci = || event["pull_request"]["number"].as_u64().or_else(|| variable("PULL_NUMBER")?.parse().ok());
    let number = match (args.pr.or_else(of_ci), event["workflow_run"]["id"].as_u64()) {
        (Some(number), _) => Some(number),
        (None, Some(id)) => pull_of_workflow_run(queries, &project, id).await?,
        (None, None) if event.is_object() || variable("JOB_TYPE").is_some() => None,
        (None, None) => bail!("name the pull request with --pr"),
    };
    let Some(number) = number else { return Ok(None) };
    let of_prow = || Some(format!("{}/{}", variable("REPO_OWNER")?, variable("REPO_NAME")?));
    let named = args.repository.as_ref().map(ToString::to_string);
    let name = match named.or_else(|| variable("GITHUB_REPOSITORY")).or_else(of_prow) {
        Some(name) => Some(name),
        None => {
            queries.newest_runs_of_pull(Some(&project), None, number).await?.into_iter().find_map(|run| run.repository)
        }
    };
    let name = name.with_context(|| {
        format!("no stored run of pull request {number} names its repository: ingest its jobs, or pass --repository")
    })?;
    Ok(Some(Pull { project, repository: name.parse().map_err(anyhow::Error::msg)?, number }))
}

/// The event does not name a fork's pull request, but ingestion has looked it up.
async fn pull_of_workflow_run(queries: &Queries, project: &str, id: u64) -> Result<Option<u64>> {
    let (analysis, _) = queries.snapshots.analyse(&Filter::of(Some(project)), false).await?;
    let found = analysis.history().runs.iter().rev().find(|stored| Explanation::workflow_run(&stored.run) == Some(id));
    let found =
        found.with_context(|| format!("the workflow run {id} is not stored: run `flakescope ingest github` first"))?;
    Ok(found.run.pull.as_ref().map(|pull| pull.number))
}

//! `flakescope annotate`: the bot as one step of a workflow.

use std::{fs, io::Write};

use analysis::{Explanation, PullVerdict};
use anyhow::{Context, Result, bail};
use bots::{Annotation, Bots, Outcome, Pull, publish_in_turn};
use model::Filter;
use remote::{github::Repository, variable};
use serde::Serialize;
use serde_json::Value;
use service::Queries;

use super::output::{self, Exit, Format};
use crate::{backend::Backend, csv::csv, questions::Params};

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
struct Printed<'a> {
    #[serde(flatten)]
    annotation: &'a Annotation,
    /// Null where posting is off.
    action: Option<Outcome>,
}

pub(super) async fn run(
    backend: &Backend,
    bots: &Bots,
    project: Option<&str>,
    format: Format,
    args: Args,
) -> Result<Exit> {
    // Posting takes turns through the database. With a server, it is that server's bot which posts.
    let server = backend.server().filter(|_| !args.post);
    let Some((number, repository)) = find_pull(&bots.queries, &bots.project, &args).await? else {
        eprintln!("This run tested no pull request, so there is nothing to annotate.");
        return Ok(Exit::Yes);
    };
    let annotation: Annotation = match server {
        Some(server) => {
            let params = Params::default().or("project", project).or("repository", repository);
            server.get(&format!("/pulls/{number}/comment"), &params).await?
        }
        None => Annotation::of(bots, &bots.project, repository, number).await?,
    };
    let Annotation { comment, verdict, failures, .. } = &annotation;
    let pull = Pull { project: bots.project.clone(), repository: annotation.repository.clone(), number };
    let is_dry = args.dry_run || bots.config.dry_run;
    // First, since a fork's token may not comment, and the summary is then all that its contributor gets.
    if let Some(path) = variable("GITHUB_STEP_SUMMARY").filter(|_| !is_dry) {
        let file = fs::OpenOptions::new().create(true).append(true).open(&path);
        file.and_then(|mut file| writeln!(file, "{comment}"))
            .with_context(|| format!("cannot write the job summary {path}"))?;
    }
    let is_on = args.post || (server.is_none() && bots.config.serving(pull.repository.as_str()).is_some());
    let action = if is_on && !is_dry { Some(publish_in_turn(bots, &pull).await?) } else { None };
    match action {
        Some(outcome) => eprintln!("{}#{}: {outcome}.", pull.repository, pull.number),
        None if failures.is_empty() => {
            eprintln!("Nothing has failed, so this would only replace an earlier comment.")
        }
        None if server.is_some() => eprintln!("Nothing was posted from here: that is up to the server's [bot]."),
        None if is_dry => eprintln!("Dry run: nothing was posted."),
        None => eprintln!("Posting is off: pass --post, or list {} in [bot] repositories.", pull.repository),
    }
    match format {
        Format::Text | Format::Markdown => output::print(comment)?,
        Format::Csv => output::print(&csv(failures)?)?,
        Format::Json => output::print_json(&Printed { annotation: &annotation, action })?,
    }
    Ok(match verdict {
        PullVerdict::New => Exit::No,
        PullVerdict::Waiting => Exit::NotEnoughEvidence,
        PullVerdict::Excused | PullVerdict::Green => Exit::Yes,
    })
}

/// Its number, and its repository where that is said. None where the CI system says that this run is of no pull request.
async fn find_pull(queries: &Queries, project: &str, args: &Args) -> Result<Option<(u64, Option<String>)>> {
    let event = variable("GITHUB_EVENT_PATH").and_then(|path| fs::read(path).ok()).unwrap_or_default();
    let event: Value = serde_json::from_slice(&event).unwrap_or_default();
    let of_ci = || event["pull_request"]["number"].as_u64().or_else(|| variable("PULL_NUMBER")?.parse().ok());
    let number = match (args.pr.or_else(of_ci), event["workflow_run"]["id"].as_u64()) {
        (Some(number), _) => Some(number),
        (None, Some(id)) => pull_of_workflow_run(queries, project, id, &event["workflow_run"]["conclusion"]).await?,
        (None, None) if event.is_object() || variable("JOB_TYPE").is_some() => None,
        (None, None) => bail!("name the pull request with --pr"),
    };
    let Some(number) = number else { return Ok(None) };
    let of_prow = || Some(format!("{}/{}", variable("REPO_OWNER")?, variable("REPO_NAME")?));
    let named = args.repository.as_ref().map(ToString::to_string);
    Ok(Some((number, named.or_else(|| variable("GITHUB_REPOSITORY")).or_else(of_prow))))
}

/// The event does not name a fork's pull request, but ingestion has looked it up.
async fn pull_of_workflow_run(queries: &Queries, project: &str, id: u64, conclusion: &Value) -> Result<Option<u64>> {
    let analysis = queries.snapshots.analyse(&Filter::of(Some(project)), false).await?;
    let found = analysis.history().runs.iter().rev().find(|stored| Explanation::workflow_run(&stored.run) == Some(id));
    // Such a run may have had no job at all.
    if found.is_none() && matches!(conclusion.as_str(), Some("skipped" | "cancelled" | "action_required")) {
        return Ok(None);
    }
    let found =
        found.with_context(|| format!("the workflow run {id} is not stored: run `flakescope ingest github` first"))?;
    Ok(found.run.pull.as_ref().map(|pull| pull.number))
}

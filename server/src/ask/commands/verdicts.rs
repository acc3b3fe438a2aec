use std::sync::Arc;

use analysis::{BranchVerdict, Explanation, FailureVerdict, Health, TestDifference};
use anyhow::{Context, Result};
use model::{Filter, Id, Time, text};

use super::tables::minute;
use crate::{
    app::App,
    ask::{Freshness, Refusal},
    cli::Exit,
    filter::{FilterArgs, parse_end},
    output::{
        Cell,
        Column::{Number, Text, Wide},
        Prose, Table, Tone,
    },
};

pub(super) const HEALTH_EXAMPLES: &str = "\
Examples:
  flakescope health --branch main
  flakescope health --branch release-1.3 --format markdown

Exits 0 for healthy or flaky, 1 for broken or over the policy's flake rate, 3 for stale or unknown.";

#[derive(clap::Args)]
pub(crate) struct CompareArgs {
    /// The branch to compare --branch with
    #[arg(long, value_name = "BRANCH", requires = "branch")]
    against: String,
    #[command(flatten)]
    filter: FilterArgs,
}

#[derive(clap::Args)]
pub(crate) struct ExplainArgs {
    /// As `report runs` prints it
    #[arg(required_unless_present = "pr")]
    run_id: Option<Id>,
    /// The newest run of each job, on this pull request's newest commit
    #[arg(long, value_name = "N", conflicts_with = "run_id")]
    pr: Option<u64>,
    /// The pull request's repository, where the project has several
    #[arg(long, value_name = "OWNER/NAME", conflicts_with = "run_id")]
    repository: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct HealthArgs {
    /// Judge the branch as it was at this time [default: now]
    #[arg(long, value_name = "TIME", value_parser = parse_end, conflicts_with = "until")]
    at: Option<Time>,
    #[command(flatten)]
    filter: FilterArgs,
}

pub(super) async fn compare(app: &Arc<App>, args: CompareArgs) -> Result<Exit> {
    let filter = args.filter.into_filter(app.project.as_deref());
    let branch = filter.branch.clone().context("name the branch with --branch")?;
    let filter = Filter { project: app.project_with(&filter, &branch).await?, branch: None, ..filter };
    let (analysis, _) = app.analyse(&filter, app.loader().without_durations()).await?;
    let comparison = analysis.compare(&branch, &args.against);
    app.format.print_prose(&comparison, &comparison.tests, || {
        let mut prose = Prose::default();
        prose.paragraph(&comparison.summary);
        prose.table(differences(&comparison.tests));
        prose
    })?;
    Ok(if comparison.has_evidence() { Exit::Yes } else { Exit::NotEnoughEvidence })
}

fn differences(tests: &[TestDifference]) -> Table {
    let cells = |test: &TestDifference| {
        let shared = test.on_branch_in_shared_regions;
        let why = if test.region_mix { Cell::plain("regions") } else { Cell::new("branch", Tone::Warning) };
        [
            Cell::plain(test.on_branch),
            Cell::plain(test.on_against),
            Cell::optional((shared.total > 0).then_some(shared)),
            why,
            Cell::plain(&test.name),
        ]
    };
    Table::new(
        [Number("Fails here"), Number("Fails there"), Number("Here, in shared regions"), Text("Due to"), Wide("Test")],
        tests.iter().map(cells),
    )
}

pub(super) async fn explain(app: &Arc<App>, args: ExplainArgs) -> Result<Exit> {
    let runs = match (args.run_id, args.pr) {
        (Some(id), _) => vec![app.find_run(id).await?],
        (None, number) => {
            app.newest_runs_of_pull(app.project.as_deref(), args.repository.as_deref(), number.unwrap_or_default())
                .await?
        }
    };
    if runs.is_empty() {
        return Err(Refusal::NotFound("no run of that pull request is stored: ingest its jobs first".into()).into());
    }
    let explanation = app.explain(&runs).await?;
    app.format.print_prose(&explanation, &explanation.failures, || explained(&explanation))?;
    Ok(match () {
        () if explanation.has_new() => Exit::No,
        () if explanation.unfinished().next().is_some() => Exit::NotEnoughEvidence,
        () => Exit::Yes,
    })
}

fn explained(explanation: &Explanation) -> Prose {
    let mut prose = Prose::default();
    for failure in &explanation.failures {
        prose.heading(format!("{}: {}", failure.verdict, failure.title));
        prose.item(&failure.summary);
        prose.field("Job", Some(&failure.job));
        prose.field("Step", failure.step.as_ref());
        prose.field(
            "Cause",
            (!failure.message.is_empty())
                .then(|| format!("{}: {}", failure.category, text::elide(&failure.message, 300))),
        );
        failure.evidence.iter().for_each(|run| prose.link("See", run.url.as_deref()));
    }
    let (all, new) =
        (explanation.failures.len(), explanation.failures.iter().filter(|f| f.verdict == FailureVerdict::New).count());
    for run in explanation.unfinished() {
        prose.paragraph(match run.missing_shards {
            0 => format!("{} has no result: its outcome is {}.", run.job, run.outcome),
            count => format!("{} has no result yet from {}.", run.job, text::count(count, "shard")),
        });
    }
    prose.paragraph(match (all, new) {
        (0, _) => "No failure was reported.".into(),
        (_, 0) => format!("{}, and none points at the change.", text::count(all, "failure")),
        _ => format!("{new} of {} may be the change's doing.", text::count(all, "failure")),
    });
    prose
}

pub(super) async fn health(app: &Arc<App>, args: HealthArgs) -> Result<Exit> {
    let filter = args.filter.into_filter(app.project.as_deref());
    let branch = filter.branch.as_deref().context("name the branch with --branch")?;
    let health = app.health(&filter, branch, args.at, Freshness::Exact).await?;
    app.format.print_prose(&health, &health.jobs, || checklist(&health))?;
    Ok(match health.verdict {
        BranchVerdict::Stale | BranchVerdict::Unknown => Exit::NotEnoughEvidence,
        _ if health.passes => Exit::Yes,
        _ => Exit::No,
    })
}

fn checklist(health: &Health) -> Prose {
    let mut prose = Prose::default();
    prose.heading(format!("{} is {}", health.branch, health.verdict));
    health.reasons.iter().for_each(|reason| prose.item(reason));
    prose.field("Gate", Some(if health.passes { "open" } else { "closed" }));
    prose.field("As of", Some(minute(health.at) + " UTC"));
    prose.field(
        "Green",
        health.green_chance.map(|chance| format!("{} chance that every required job passes", text::percent(chance))),
    );
    prose.field("Last good", health.last_green_commit.as_ref());
    prose.field(
        "Against",
        health
            .against
            .as_ref()
            .map(|against| format!("{against}, {}", text::count(health.regressions.len(), "regression"))),
    );
    health
        .jobs
        .iter()
        .for_each(|job| prose.link("Commits", job.commits.as_ref().and_then(|commits| commits.compare_url.as_deref())));
    let cells = |job: &analysis::JobHealth| {
        let tone = match job.verdict {
            BranchVerdict::Healthy => Tone::Good,
            BranchVerdict::Broken => Tone::Bad,
            _ => Tone::Warning,
        };
        let newest = job.newest_run.as_ref().map(|run| minute(run.started));
        [
            Cell::new(job.verdict, tone),
            Cell::optional((job.green.total > 0).then_some(job.green)),
            Cell::optional(newest),
            Cell::plain(job.name()),
        ]
    };
    prose.table(Table::new(
        [Text("Verdict"), Number("Green"), Text("Newest run"), Wide("Job")],
        health.jobs.iter().map(cells),
    ));
    prose
}

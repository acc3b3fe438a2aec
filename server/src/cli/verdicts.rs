use std::collections::BTreeSet;

use analysis::{BranchVerdict, Comparison, DueTo, Explanation, FailureVerdict, Health, TestDifference};
use anyhow::{Context, Result, ensure};
use model::{Filter, Id, Time, text};

use super::{
    output::{
        Cell,
        Column::{Number, Text, Wide},
        Exit, Format, Prose, Table, Tone,
    },
    tables::minute,
};
use crate::{
    backend::Backend,
    filter::{FilterArgs, parse_end},
    questions::Params,
};

/// How many jobs' reasons and rows a person is shown unless they ask for more.
const EXPLAINED_JOBS: usize = 6;
const LISTED_JOBS: usize = 20;

pub(super) const HEALTH_EXAMPLES: &str = "\
Examples:
  flakescope health --branch main
  flakescope health --branch release-1.3 --format markdown

The verdict is the whole branch's: --job only chooses the rows that are listed, and `days` under [health] in the config
says how far back it looks.

Exits 0 for healthy or flaky, 1 for broken or over the policy's flake rate, 3 for stale or unknown. A waiver can
make it 0, and is then shown.";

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
    /// Every job and every reason, also in text and Markdown
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    filter: FilterArgs,
}

pub(super) async fn compare(backend: &Backend, format: Format, args: CompareArgs) -> Result<Exit> {
    let filter = Filter::from(args.filter);
    ensure!(filter.branch.is_some(), "name the branch with --branch");
    let comparison: Comparison = backend.ask("compare", Params::of(filter).with("against", args.against)).await?;
    format.print_prose(&comparison, &comparison.tests, || {
        let mut prose = Prose::default();
        prose.paragraph(&comparison.summary);
        prose.table(differences(&comparison.tests));
        prose.table(by_region(&comparison.tests));
        prose
    })?;
    Ok(if comparison.has_evidence() { Exit::Yes } else { Exit::NotEnoughEvidence })
}

fn differences(tests: &[TestDifference]) -> Table {
    let cells = |test: &TestDifference| {
        let shared = test.on_branch_in_shared_regions;
        let why = match (&test.broken_on, test.due_to) {
            (Some(side), _) => Cell::new(format!("broken on {side}"), Tone::Bad),
            (None, DueTo::Branch) => Cell::new(DueTo::Branch, Tone::Warning),
            (None, due_to) => Cell::plain(due_to),
        };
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

fn by_region(tests: &[TestDifference]) -> Table {
    let rate = |rate: analysis::Rate| Cell::optional((rate.total > 0).then_some(rate));
    let rows = tests.iter().flat_map(|test| test.regions.iter().map(move |there| (test, there)));
    Table::new(
        [Text("Region"), Number("Fails here"), Number("Fails there"), Wide("Test")],
        rows.map(|(test, there)| {
            [Cell::plain(&there.region), rate(there.on_branch), rate(there.on_against), Cell::plain(&test.name)]
        }),
    )
}

pub(super) async fn explain(
    backend: &Backend,
    project: Option<&str>,
    format: Format,
    args: ExplainArgs,
) -> Result<Exit> {
    let explanation: Explanation = match args.run_id {
        Some(id) => backend.ask("explain_run", Params::default().with("id", id)).await?,
        None => {
            let pull = Params::default().or("number", args.pr).or("repository", args.repository).or("project", project);
            backend.ask("explain_pull_request", pull).await?
        }
    };
    format.print_prose(&explanation, &explanation.failures, || explained(&explanation))?;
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
        prose.link("Ticket", failure.ticket.as_deref());
        prose.field("Job", Some(&failure.job));
        prose.field("Step", failure.step.as_ref());
        prose.field(
            "Cause",
            (!failure.message.is_empty())
                .then(|| format!("{}: {}", failure.category, text::elide(&text::unpacked(&failure.message), 300))),
        );
        if let Some(log) = failure.details.as_ref().and_then(|details| details.log.as_ref()) {
            prose.quote(&log.excerpt);
            prose.link("Log", log.url.as_deref());
        }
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

pub(super) async fn health(backend: &Backend, format: Format, args: HealthArgs) -> Result<Exit> {
    let filter = Filter::from(args.filter);
    let branch = filter.branch.as_deref().context("name the branch with --branch")?;
    let health: Health =
        backend.ask("health", Params::of(filter.clone()).or("at", args.at.map(|at| at.to_rfc3339()))).await?;
    let Filter { project, repository, until, .. } = filter.clone();
    if filter != (Filter { project, repository, until, branch: Some(branch.into()), ..Filter::default() }) {
        eprintln!("note: the verdict is that of the whole branch, whatever the filters");
    }
    format.print_prose(&health, &health.jobs, || checklist(&health, args.all))?;
    Ok(match health.verdict {
        _ if health.passes => Exit::Yes,
        BranchVerdict::Stale | BranchVerdict::Unknown => Exit::NotEnoughEvidence,
        _ => Exit::No,
    })
}

fn checklist(health: &Health, is_whole: bool) -> Prose {
    let mut prose = Prose::default();
    let is_short = !is_whole && health.reasons.len() > 2 * EXPLAINED_JOBS;
    let reasons = if is_short { health.main_reasons(EXPLAINED_JOBS) } else { health.reasons.iter().collect() };
    let jobs = &health.jobs[..health.jobs.len().min(if is_short { LISTED_JOBS } else { usize::MAX })];
    prose.heading(format!("{} is {}", health.branch, health.verdict));
    reasons.iter().for_each(|reason| prose.item(reason));
    let open = if health.waived { "open, only because of a waiver" } else { "open" };
    prose.field("Gate", Some(if health.passes { open } else { "closed" }));
    health.waivers.iter().for_each(|waiver| prose.field("Waiver", Some(waiver)));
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
    let ranges: BTreeSet<_> = jobs.iter().filter_map(|job| job.commits.as_ref()?.compare_url.as_deref()).collect();
    ranges.into_iter().for_each(|url| prose.link("Commits", Some(url)));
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
            Cell::optional(Some(job.broken_tests.len()).filter(|count| *count > 0)),
            Cell::optional(newest),
            Cell::plain(job.name()),
        ]
    };
    let hidden = [(health.reasons.len() - reasons.len(), "more reason"), (health.jobs.len() - jobs.len(), "more job")];
    let hidden =
        text::list(hidden.iter().filter(|(count, _)| *count > 0).map(|(count, what)| text::count(*count, what)));
    let columns = [Text("Verdict"), Number("Green"), Number("Broken tests"), Text("Newest run"), Wide("Job")];
    prose.table(
        Table::new(columns, jobs.iter().map(cells))
            .note((!hidden.is_empty()).then(|| format!("--all shows {hidden}."))),
    );
    prose
}

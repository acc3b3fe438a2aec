//! `sync` and `status`, and how an ingest's progress and result are shown.

use std::time::Duration;

use anyhow::{Result, bail};
use chrono::Utc;
use indicatif::{ProgressBar, ProgressStyle};
use model::{Failure, Problem, Time, text};
use service::{
    Ingestion, Sources, Triage,
    ingestion::{Extent, Progress, Summary},
    queries::Freshness,
    sources::{SourceStatus, State},
};

use super::output::{self, Cell, Column, Exit, Format, Table, Tone};
use crate::{backend::Backend, questions::Params};

const PROBLEMS_SHOWN: usize = 20;

#[derive(clap::Args)]
pub(crate) struct SyncArgs {
    /// Only these sources [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Look at each source's whole window again, and not only past its cursor; deleted and pruned runs come back
    #[arg(long)]
    full: bool,
}

pub(super) async fn sync(
    ingestion: &Ingestion,
    triage: &Triage,
    project: Option<&str>,
    format: Format,
    args: &SyncArgs,
) -> Result<Exit> {
    let extent = if args.full { Extent::Full } else { Extent::New };
    let (summary, errors) =
        with_bar(async |progress| ingestion.sync(project, &args.names, extent, progress).await).await?;
    triage.settle_fixes(Freshness::Exact).await?;
    print_summary(&summary, format)?;
    if errors.is_empty() { Ok(Exit::Yes) } else { bail!("{}", errors.join("\nerror: ")) }
}

/// Shows a bar, where stderr is a terminal.
pub(super) async fn with_bar<T>(work: impl AsyncFnOnce(Progress<'_>) -> T) -> T {
    let style = ProgressStyle::with_template("{spinner} {human_pos} of {human_len} runs {wide_bar} {elapsed}");
    let bar = ProgressBar::new(0).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(200));
    }
    let advance = |found, read| {
        bar.inc_length(found);
        bar.inc(read);
    };
    let done = work(&advance).await;
    bar.finish_and_clear();
    done
}

pub(super) fn print_notes(summary: &Summary) {
    for note in summary.notes.iter().chain(&no_tests(summary.jobs_without_tests())) {
        eprintln!("note: {}", text::one_line(note));
    }
}

pub(super) fn print_summary(summary: &Summary, format: Format) -> Result<()> {
    print_notes(summary);
    if format == Format::Json {
        return output::print_json(summary);
    }
    for Problem { place, what } in summary.problems.iter().take(PROBLEMS_SHOWN) {
        eprintln!("warning: {}", text::one_line(&format!("{place}: {what}")));
    }
    if summary.problems.len() > PROBLEMS_SHOWN {
        eprintln!("warning: and {} more, which --format json lists", summary.problems.len() - PROBLEMS_SHOWN);
    }
    let (runs, results) = (text::count(summary.runs_added, "run"), text::count(summary.results_added, "result"));
    let known = (summary.runs_known > 0).then(|| format!(", {} already known", summary.runs_known));
    let problems =
        (!summary.problems.is_empty()).then(|| format!(", {}", text::count(summary.problems.len(), "problem")));
    output::print(&format!(
        "Added {runs} with {results}{}{}.\n",
        known.unwrap_or_default(),
        problems.unwrap_or_default()
    ))
}

pub(super) async fn statuses(backend: &Backend, sources: &Sources, project: Option<&str>) -> Result<Vec<SourceStatus>> {
    match backend.server() {
        Some(server) => server.get("/sources", &Params::default().or("project", project)).await,
        None => Ok(sources.statuses(project).await?),
    }
}

pub(super) async fn status(
    backend: &Backend,
    sources: &Sources,
    project: Option<&str>,
    format: Format,
) -> Result<Exit> {
    let statuses = statuses(backend, sources, project).await?;
    format.print_rows(&statuses, || table(&statuses))?;
    Ok(if statuses.iter().any(|status| status.state == State::Failing) {
        Exit::No
    } else if statuses.is_empty() || statuses.iter().any(|status| !status.state.is_current()) {
        Exit::NotEnoughEvidence
    } else {
        Exit::Yes
    })
}

fn table(statuses: &[SourceStatus]) -> Table {
    use Column::{Number, Text, Wide};

    let row = |SourceStatus { name, project, kind, state, health, .. }: &SourceStatus| {
        let tone = match state {
            State::Ok => Tone::Good,
            State::Failing => Tone::Bad,
            _ => Tone::Warning,
        };
        [
            Cell::plain(name),
            Cell::plain(project),
            Cell::plain(kind),
            Cell::new(state, tone),
            Cell::optional(health.last_success.map(ago)),
            Cell::optional(health.newest_run.map(ago)),
            Cell::plain(health.problem_count),
            Cell::optional(health.rate_limit_remaining),
        ]
    };
    let columns = [
        Wide("Source"),
        Text("Project"),
        Text("Kind"),
        Text("State"),
        Text("Last success"),
        Text("Newest run"),
        Number("Problems"),
        Number("Requests left"),
    ];
    let notes = statuses.iter().flat_map(|SourceStatus { name, health, .. }| {
        let problems = health.problems.iter().take(3).map(|problem| format!("{}: {}", problem.place, problem.what));
        let unnamed = no_tests(health.jobs_without_tests.iter());
        health.error.clone().into_iter().chain(problems).chain(unnamed).map(move |note| format!("{name}: {note}"))
    });
    let none = statuses.is_empty().then(|| "There are no sources: write a config with `flakescope init`.".to_owned());
    notes.fold(Table::new(columns, statuses.iter().map(row)), Table::note).note(none)
}

fn no_tests<'j>(jobs: impl Iterator<Item = &'j String>) -> Option<String> {
    let (jobs, why, step) = (text::first_few(jobs.cloned(), "job"), Failure::NO_TESTS, Failure::UPLOAD_STEP);
    (!jobs.is_empty()).then(|| format!("no failed test can be named in {jobs}. {why} {step}"))
}

fn ago(time: Time) -> String {
    let minutes = usize::try_from((Utc::now() - time).num_minutes()).unwrap_or(0);
    match minutes {
        0 => "just now".into(),
        1..120 => format!("{} ago", text::count(minutes, "minute")),
        120..2880 => format!("{} ago", text::count(minutes / 60, "hour")),
        _ => format!("{} ago", text::count(minutes / 1440, "day")),
    }
}

//! Reads the newest runs of a new config's sources, and prints what they show.

use analysis::{Advice, Gap, TestRow};
use anyhow::{Result, bail};
use model::{Filter, text};
use serde::Serialize;
use service::ingestion::{Extent, Progress, Summary};
use tokio::time::Instant;

use crate::{
    backend::Backend,
    cli::{
        advice::describe,
        output::{self, Exit, Format, Prose},
        report::scope,
        sources::{print_notes, print_summary, with_bar},
        tables,
    },
    questions::Params,
    services::Services,
};

const ADVICE_SHOWN: usize = 3;
const TESTS_SHOWN: usize = 5;

#[derive(Serialize)]
struct Findings {
    #[serde(flatten)]
    read: Summary,
    /// Workflow runs that the next sync will read.
    runs_left: usize,
    recommendations: Vec<Advice>,
    gaps: Vec<Gap>,
}

pub(super) async fn run(services: &Services, deadline: Instant, format: Format) -> Result<Exit> {
    let sync =
        async |progress: Progress<'_>| services.ingestion.sync(None, &[], Extent::Until(deadline), progress).await;
    let (read, errors) = with_bar(sync).await?;
    let backend = Backend::Database { views: services.views.clone(), triage: services.triage.clone() };
    let params = || Params::of(Filter::of(Some(&services.ingestion.project)));
    let found = Findings {
        runs_left: read.groups_left.unwrap_or(0),
        recommendations: backend.list("recommendations", params()).await?,
        gaps: backend.list("gaps", params()).await?,
        read,
    };
    if format == Format::Json {
        print_notes(&found.read);
        output::print_json(&found)?;
    } else {
        print_summary(&found.read, format)?;
        let mut prose = Prose::default();
        if found.read.has_runs() {
            findings(&mut prose, &found, &backend.list("tests", params()).await?);
            prose.paragraph(scope(backend.scope(params()).await?));
        }
        next_steps(&mut prose, &found);
        output::print(&format!("\n{}", if format == Format::Markdown { prose.markdown() } else { prose.text() }))?;
    }
    if errors.is_empty() { Ok(Exit::Yes) } else { bail!("{}", errors.join("\nerror: ")) }
}

fn findings(prose: &mut Prose, found: &Findings, tests: &[TestRow]) {
    (1..).zip(found.recommendations.iter().take(ADVICE_SHOWN)).for_each(|(number, advice)| {
        describe(prose, number, advice);
        prose.field("Id", Some(advice.id));
    });
    let troubled = tests.iter().take(TESTS_SHOWN).take_while(|row| row.failed + row.retried > 0).count();
    match (troubled, tests.len()) {
        (_, 0) => prose.paragraph("These runs name no tests."),
        (0, count) => prose.paragraph(format!("No test failed in these runs, of {}.", text::count(count, "test"))),
        _ => prose.table(tables::tests(&tests[..troubled], tests)),
    }
}

fn next_steps(prose: &mut Prose, found: &Findings) {
    prose.heading("Next");
    if found.runs_left > 0 {
        let left = text::count(found.runs_left, "older workflow run");
        prose.item(format!(
            "`flakescope sync` reads the jobs of {left} that this first look left out. Findings may change then."
        ));
    }
    if let Some(gap) = found.gaps.iter().find(|gap| gap.matters_now) {
        prose.item(format!("`flakescope doctor` says what would let it answer more, such as: {}", gap.question));
    }
    if found.recommendations.len() > ADVICE_SHOWN {
        prose
            .item(format!("`flakescope recommend --all` prints all {} pieces of advice.", found.recommendations.len()));
    }
    prose.item("`flakescope serve` shows the evidence in your browser, and keeps reading new runs.");
    prose.item("Commit the config, and keep the database out of Git: add `flakescope.db*` to .gitignore.");
}

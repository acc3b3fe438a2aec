use analysis::{Advice, AdviceKind, AdviceState, Coverage, OpenQuestion, patch::Patch};
use anyhow::Result;
use model::{Filter, Id, text};
use service::triage::{Action, Request};

use super::{
    output::{self, Cell, Column, Exit, Format, Prose, Table},
    report::scope,
};
use crate::{backend::Backend, filter::FilterArgs, questions::Params};

const SHORT: usize = 10;
const SHORT_QUESTIONS: usize = 3;
const LINKS: usize = 3;

pub(super) const EXAMPLES: &str = "\
Examples:
  flakescope recommend --branch main
  flakescope recommend 9f2c41d07be3a655      One piece, with every test and run
  flakescope recommend --patch | git apply";

pub(super) const DISMISS_EXAMPLES: &str = "\
Examples:
  flakescope dismiss 9f2c41d07be3a655 --reason 'the region is being retired'
  flakescope dismiss 9f2c41d07be3a655 --undo";

#[derive(clap::Args)]
pub(crate) struct RecommendArgs {
    /// Only these pieces of advice
    #[arg(value_name = "ID")]
    ids: Vec<Id>,
    /// Print the change as a unified diff; exits 1 where nothing can be patched
    #[arg(long)]
    patch: bool,
    /// Every piece, also those that were applied or dismissed
    #[arg(long, conflicts_with = "patch")]
    all: bool,
    /// Print what looks wrong on too little evidence for advice, and how many runs would settle it
    #[arg(long, conflicts_with_all = ["patch", "ids"])]
    questions: bool,
    /// At most this many pieces [default: 10 in text and Markdown, all in JSON and CSV]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    filter: FilterArgs,
}

#[derive(clap::Args)]
pub(crate) struct DismissArgs {
    /// As `recommend` prints it
    id: Id,
    /// Why it is not to be followed
    #[arg(long, required_unless_present = "undo")]
    reason: Option<String>,
    /// Open it again
    #[arg(long, conflicts_with = "reason")]
    undo: bool,
    #[command(flatten)]
    filter: FilterArgs,
}

pub(super) async fn recommend(backend: &Backend, format: Format, args: RecommendArgs) -> Result<Exit> {
    let filter = Filter::from(args.filter);
    let params = || Params::of(filter.clone());
    let standing: Vec<Advice> = backend.list("recommendations", params().with("all", true)).await?;
    let questions: &[OpenQuestion] = &backend.list("open_questions", params()).await?;
    let runs = backend.scope(params()).await?;
    let scope = scope(runs);
    if args.questions {
        let questions = &questions[..questions.len().min(args.limit.unwrap_or(usize::MAX))];
        format.print_rows(questions, || questions_table(questions).note(scope))?;
        return Ok(Exit::Yes);
    }
    let mut ids = Vec::new();
    for id in &args.ids {
        ids.push(backend.ask::<Advice>("recommendation", params().with("id", id)).await?.id);
    }
    let is_wanted = |advice: &&Advice| {
        if args.ids.is_empty() { args.all || advice.state == AdviceState::Open } else { ids.contains(&advice.id) }
    };
    let wanted: Vec<&Advice> = standing.iter().filter(is_wanted).collect();
    let is_short = matches!(format, Format::Text | Format::Markdown) && !args.all && !args.patch;
    let shown =
        &wanted[..args.limit.or(is_short.then_some(SHORT)).map_or(wanted.len(), |limit| limit.min(wanted.len()))];
    let shown_ids = Vec::from_iter(shown.iter().map(|advice| advice.id));
    // Without any, it would mean all that is open.
    let listed = format!(",{}", Vec::from_iter(shown_ids.iter().map(Id::to_string)).join(","));
    let pieces = params().or("ids", (!ids.is_empty() || args.all || shown.len() < wanted.len()).then_some(listed));
    if args.patch {
        let patch = match backend {
            Backend::Database { views, .. } => views.patch(&filter, shown_ids).await?,
            Backend::Server(_) => backend.ask("patches", pieces).await?,
        };
        return print_patch(&patch, format);
    }
    let is_prose = matches!(format, Format::Text | Format::Markdown);
    let coverage: Coverage = if is_prose { backend.ask("coverage", pieces).await? } else { Coverage::default() };
    format.print_prose(&shown, shown, || {
        let mut prose = Prose::default();
        for (number, advice) in (1..).zip(shown) {
            describe(&mut prose, number, advice);
            match args.ids.is_empty() {
                true => advice.runs.iter().take(LINKS).for_each(|run| prose.link("Run", run.url.as_deref())),
                false => list_tests_and_runs(&mut prose, advice),
            }
            prose.field("Id", Some(advice.id));
        }
        if args.ids.is_empty() {
            if standing.is_empty() && questions.is_empty() && runs.is_some() {
                prose.paragraph("These runs call for no change. `flakescope doctor` says what they cannot show.");
            }
            if coverage.red_runs > 0 {
                prose.paragraph(coverage);
            }
            list_questions(&mut prose, questions);
            prose.paragraph(scope + &hints(standing.len() - shown.len(), questions));
        }
        prose
    })?;
    Ok(Exit::Yes)
}

fn list_questions(prose: &mut Prose, questions: &[OpenQuestion]) {
    if !questions.is_empty() {
        prose.heading("Open questions");
    }
    for question in questions.iter().take(SHORT_QUESTIONS) {
        prose.item(format!("\"{}\": {}", text::elide(&question.subject, 200), settle(question)));
    }
}

/// How to see what was left out.
fn hints(hidden_advice: usize, questions: &[OpenQuestion]) -> String {
    let hidden = [
        (hidden_advice, "--all", "more piece"),
        (questions.len().saturating_sub(SHORT_QUESTIONS), "--questions", "more question"),
    ];
    let hint = |(count, flag, what)| (count > 0).then(|| format!(" {flag} shows {}.", text::count(count, what)));
    hidden.into_iter().filter_map(hint).collect()
}

fn print_patch(patch: &Patch, format: Format) -> Result<Exit> {
    if format == Format::Json {
        output::print_json(patch)?;
    } else {
        patch.notes.iter().for_each(|note| eprintln!("{}", text::printable(note)));
        if patch.diff.is_empty() && patch.notes.is_empty() {
            eprintln!("None of the advice is a change to a setting.");
        }
        output::print(&patch.diff)?;
    }
    Ok(if patch.diff.is_empty() { Exit::No } else { Exit::Yes })
}

pub(super) fn describe(prose: &mut Prose, number: usize, advice: &Advice) {
    let state = if advice.state == AdviceState::Open { String::new() } else { format!("[{}] ", advice.state) };
    prose.heading(format!("{number}. {state}{}", advice.summary));
    advice.evidence.iter().for_each(|evidence| prose.item(evidence));
    prose.field("Effect", advice.effect);
    prose.field("Trade-off", advice.tradeoff.as_ref());
    prose.field("At stake", advice.cost.in_words());
    let flake = advice.test_ids.first().filter(|_| advice.kind == AdviceKind::Quarantine);
    prose.field("Quarantine", flake.map(|test| format!("flakescope quarantine add {test} --reason flaky")));
    prose.field("Dismissed", advice.dismissed_because.as_ref());
    prose.field("Verified", advice.verification.as_ref());
    prose.field("Culprit", advice.culprit.as_ref());
    prose.link("Commits", advice.commits.as_ref().and_then(|commits| commits.compare_url.as_deref()));
}

fn list_tests_and_runs(prose: &mut Prose, advice: &Advice) {
    prose.field("Cluster", advice.cluster);
    advice.tests.iter().for_each(|test| prose.field("Test", Some(test)));
    for run in &advice.runs {
        match &run.url {
            Some(url) => prose.link("Run", Some(url)),
            None => prose.field("Run", Some(format!("{} ({} {})", run.id, run.job, run.build))),
        }
    }
}

fn settle(question: &OpenQuestion) -> String {
    let needed = question.runs_needed.map(|runs| format!(" About {} would settle it.", text::count(runs, "more run")));
    format!("{}{}", question.summary, needed.unwrap_or_default())
}

fn questions_table(questions: &[OpenQuestion]) -> Table {
    let cells = |question: &OpenQuestion| {
        [Cell::optional(question.runs_needed), Cell::plain(&question.subject), Cell::plain(&question.summary)]
    };
    Table::new(
        [Column::Number("Runs needed"), Column::Wide("Test"), Column::Text("What is known")],
        questions.iter().map(cells),
    )
    .note(questions.is_empty().then(|| "No question is open.".to_owned()))
}

pub(super) async fn dismiss(backend: &Backend, format: Format, args: DismissArgs) -> Result<Exit> {
    let (cause, filter) = (args.id, Filter::from(args.filter));
    let asked = Params::of(filter.clone()).with("id", cause);
    // First, so that nothing is decided about advice which the filters do not show.
    backend.ask::<Advice>("recommendation", asked.clone()).await?;
    let action = if args.undo { Action::Reopen { cause } } else { Action::Dismiss { cause } };
    backend.act(filter, Request { action, reason: args.reason, seen: None }).await?;
    let advice: Advice = backend.ask("recommendation", asked).await?;
    format.print_prose(&advice, &[&advice], || {
        let mut prose = Prose::default();
        prose.paragraph(format!("Now {}: {}", advice.state, advice.summary));
        prose
    })?;
    Ok(Exit::Yes)
}

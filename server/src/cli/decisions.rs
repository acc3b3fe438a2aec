//! Known issues, waivers, incidents and renames; the record of all that was done; and taking any of it back.

use analysis::triage::{Activity, Preview, RenameSuggestion};
use anyhow::Result;
use model::{Filter, Id, Time, text};
use service::triage::{Action, Request};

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
    filter::{FilterArgs, parse_end, parse_time},
    questions::Params,
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Tie failures to a ticket, which `explain` and the comment then link. Without --ticket, show what would match
    #[command(after_help = "Examples:
  flakescope known-issue --pattern 'lease * is held by another'
  flakescope known-issue --cluster 9f2c41d07be3a655 --ticket https://github.com/acme/shop/issues/7

The preview exits 1 where it could not be saved.")]
    KnownIssue {
        /// As `report clusters --format json` gives it
        #[arg(long, value_name = "ID", required_unless_present = "pattern")]
        cluster: Option<Id>,
        /// Words of the error, with * for what varies
        #[arg(long, conflicts_with = "cluster")]
        pattern: Option<String>,
        #[arg(long, value_name = "URL")]
        ticket: Option<String>,
        /// After how many days it expires, 90 at most [default: 30]
        #[arg(long, value_name = "N", requires = "ticket")]
        days: Option<u32>,
    },
    /// Let one failure pass one branch's gate until a date
    #[command(after_help = "Examples:
  flakescope waive 'serves traffic' --branch release-1.3 --until 2026-03-09 --reason 'only on the old runners'")]
    Waive {
        /// A cause's id, or a test's id or name
        failure: String,
        #[arg(long)]
        branch: String,
        /// A date includes that whole day
        #[arg(long, value_name = "TIME", value_parser = parse_end)]
        until: Time,
        #[arg(long)]
        reason: String,
    },
    /// Take a span of time out of the rates, for each job that has passed since
    #[command(after_help = "Examples:
  flakescope incident --since 2026-03-02T10:00:00Z --until 2026-03-02T16:00:00Z --reason 'the registry was down'")]
    Incident {
        #[arg(long, value_name = "TIME", value_parser = parse_time)]
        since: Time,
        /// A date includes that whole day
        #[arg(long, value_name = "TIME", value_parser = parse_end)]
        until: Time,
        #[arg(long)]
        reason: String,
    },
    /// List the tests that seem to have been renamed, or join one to its history
    #[command(after_help = "Examples:\n  flakescope rename\n  flakescope rename 9f2c41d07be3a655")]
    Rename {
        /// Accept the suggestion with this id
        id: Option<Id>,
        #[command(flatten)]
        filter: FilterArgs,
    },
    /// Print who did what and why, the newest first
    #[command(after_help = "Examples:\n  flakescope activity\n  flakescope activity --action waive --standing")]
    Activity {
        /// Only this action, such as waive, incident or known_issue
        #[arg(long)]
        action: Option<String>,
        /// Only what was not undone and has not expired
        #[arg(long)]
        standing: bool,
    },
    /// Take back something that `activity` lists
    #[command(after_help = "Examples:\n  flakescope undo 9f2c41d07be3a655 --reason 'they are two causes after all'")]
    Undo {
        #[arg(value_name = "ID")]
        entry: Id,
        #[arg(long)]
        reason: Option<String>,
    },
}

impl Command {
    pub(super) async fn run(self, backend: &Backend, project: Option<&str>, format: Format) -> Result<Exit> {
        let (mut filter, params) = (Filter::of(project), Params::default().or("project", project));
        let (action, reason) = match self {
            Self::KnownIssue { cluster, pattern, ticket: None, .. } => {
                let params = params.or("cluster", cluster).or("pattern", pattern);
                return preview(&backend.ask("preview_known_issue", params).await?, format);
            }
            Self::KnownIssue { cluster, pattern, ticket: Some(ticket), days } => {
                (Action::KnownIssue { cluster, pattern, ticket, days }, None)
            }
            Self::Waive { failure, branch, until, reason } => (Action::Waive { failure, branch, until }, Some(reason)),
            Self::Incident { since, until, reason } => (Action::Incident { since, until }, Some(reason)),
            Self::Rename { id: None, filter } => {
                return renames(&backend.list("renames", Params::of(filter.into())).await?, format);
            }
            Self::Rename { id: Some(from), filter: own } => {
                filter = own.into();
                (Action::Rename { from }, None)
            }
            Self::Activity { action, standing } => {
                return activity(
                    &backend.list("activity", params.or("action", action).with("standing", standing)).await?,
                    format,
                );
            }
            Self::Undo { entry, reason } => (Action::Undo { entry }, reason),
        };
        act(backend, filter, format, action, reason).await
    }
}

pub(super) async fn act(
    backend: &Backend,
    filter: Filter,
    format: Format,
    action: Action,
    reason: Option<String>,
) -> Result<Exit> {
    let done = backend.act(filter, Request { action, reason, seen: None }).await?;
    let Activity { id, title, by, what, can_be_undone, .. } = &done.activity;
    let undo = if *can_be_undone { format!(" `flakescope undo {id}` takes that back.") } else { String::new() };
    format.print_done(&done, &format!("{title}: {by} {what}.{undo}"))
}

pub(super) fn describe(Activity { at, by, what, ticket, reason, undone_by, .. }: &Activity) -> String {
    let more: String = ticket.iter().chain(reason).map(|text| format!(": {text}")).collect();
    let undone = undone_by.as_ref().map_or(String::new(), |name| format!(" [taken back by {name}]"));
    format!("{} {by} {what}{more}{undone}", minute(*at))
}

fn activity(all: &[Activity], format: Format) -> Result<Exit> {
    let cells = |each: &Activity| {
        let tone = if each.undone_by.is_some() { Tone::Faint } else { Tone::Plain };
        [Cell::plain(each.id), Cell::plain(&each.title), Cell::new(describe(each), tone)]
    };
    let nothing = all.is_empty().then(|| "Nothing like that was done.".to_owned());
    format.print_rows(all, || {
        Table::new([Text("Id"), Wide("About"), Wide("What")], all.iter().map(cells)).note(nothing)
    })?;
    Ok(Exit::Yes)
}

fn renames(all: &[RenameSuggestion], format: Format) -> Result<Exit> {
    let cells = |each: &RenameSuggestion| {
        [
            Cell::plain(each.from_id),
            Cell::plain(each.run.started.date_naive()),
            Cell::plain(&each.from),
            Cell::plain(&each.to),
        ]
    };
    let note = if all.is_empty() {
        "No test has stopped just as a similar one began."
    } else {
        "`flakescope rename ID` joins two."
    };
    let columns = [Text("Id"), Text("On"), Wide("Was"), Wide("Is")];
    format.print_rows(all, || Table::new(columns, all.iter().map(cells)).note(note.to_owned()))?;
    Ok(Exit::Yes)
}

fn preview(preview: &Preview, format: Format) -> Result<Exit> {
    format.print_prose(preview, &preview.clusters, || {
        let (mut prose, failures) = (Prose::default(), text::count(preview.failures, "failure"));
        prose.heading(format!("It matches {failures} of {} in the last 30 days", text::count(preview.tests, "test")));
        let rows = preview
            .clusters
            .iter()
            .map(|each| [Cell::plain(each.count), Cell::plain(each.category), Cell::plain(&each.example)]);
        prose.table(Table::new([Number("Count"), Text("Cause"), Wide("Example")], rows));
        prose.paragraph(preview.refusal.as_deref().unwrap_or("Add --ticket URL to save it."));
        prose
    })?;
    Ok(if preview.refusal.is_some() { Exit::No } else { Exit::Yes })
}

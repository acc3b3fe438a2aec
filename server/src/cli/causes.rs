//! `causes`, `cause` and `summary`.

use analysis::triage::{Cause, Stage, Week};
use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use model::{Filter, Id};
use service::{queries::CauseDetail, triage::Action};
use strum::VariantNames;

use super::{
    decisions::{act, describe},
    output::{
        Cell,
        Column::{Number, Text, Wide},
        Exit, Format, Prose, Table, Tone,
    },
};
use crate::{backend::Backend, filter::FilterArgs, questions::Params};

pub(super) const EXAMPLES: &str = "\
Examples:
  flakescope causes
  flakescope causes --mine
  flakescope causes --owner sig-storage --stage new";

pub(super) const CAUSE_EXAMPLES: &str = "\
Examples:
  flakescope cause show 9f2c41d07be3a655
  flakescope cause take 9f2c41d07be3a655
  flakescope cause comment 9f2c41d07be3a655 'only on the new runners'
  flakescope cause link 9f2c41d07be3a655 https://github.com/acme/shop/issues/7
  flakescope cause fix 9f2c41d07be3a655 1a2b3c4d --reason 'waits for the lock'

`flakescope dismiss` sets one aside, and `flakescope undo` takes any of these back.";

#[derive(clap::Args)]
pub(crate) struct ListArgs {
    /// Only those in this stage [default: all that are open]
    #[arg(long, value_parser = PossibleValuesParser::new(Stage::VARIANTS).try_map(|name| name.parse::<Stage>()))]
    stage: Option<Stage>,
    /// Also those that are no longer open
    #[arg(long, conflicts_with = "stage")]
    all: bool,
    /// Only those of this owner
    #[arg(long)]
    owner: Option<String>,
    /// Only those that you took, or own and nobody else took
    #[arg(long)]
    mine: bool,
    /// Only yours, and those of your teams
    #[arg(long, conflicts_with = "mine")]
    team: bool,
    #[command(flatten)]
    filter: FilterArgs,
}

#[derive(clap::Args)]
pub(crate) struct Target {
    /// As `causes` and `recommend` print it
    #[arg(value_name = "ID")]
    cause: Id,
    /// Why, for the next reader
    #[arg(long)]
    reason: Option<String>,
}

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Print a cause, with all that was done about it
    #[command(after_help = CAUSE_EXAMPLES)]
    Show { id: Id },
    /// Say that you are on it. Taking it from someone else needs a reason
    #[command(after_help = CAUSE_EXAMPLES)]
    Take(Target),
    /// Give it to another owner
    #[command(after_help = "Examples:\n  flakescope cause assign 9f2c41d07be3a655 @acme/storage")]
    Assign {
        #[command(flatten)]
        target: Target,
        owner: String,
    },
    /// Add a comment
    #[command(after_help = CAUSE_EXAMPLES)]
    Comment { id: Id, text: String },
    /// Link its ticket
    #[command(after_help = CAUSE_EXAMPLES)]
    Link {
        #[command(flatten)]
        target: Target,
        #[arg(value_name = "URL")]
        ticket: String,
    },
    /// Make it a part of another cause
    #[command(after_help = "Examples:\n  flakescope cause merge 9f2c41d07be3a655 --into 41d07be3a6559f2c")]
    Merge {
        #[command(flatten)]
        target: Target,
        #[arg(long, value_name = "ID")]
        into: Id,
    },
    /// Say that a commit fixes it. The runs that contain the commit confirm that, or open it again
    #[command(after_help = CAUSE_EXAMPLES)]
    Fix {
        #[command(flatten)]
        target: Target,
        /// As it is on the branch, after any squash or rebase
        commit: String,
    },
    /// Queue a verification of its advice, for a worker
    #[command(after_help = "Examples:\n  flakescope cause verify 9f2c41d07be3a655")]
    Verify(Target),
    /// Queue a search for the commit that caused it, for a worker
    #[command(after_help = "Examples:\n  flakescope cause bisect 9f2c41d07be3a655")]
    Bisect(Target),
}

#[derive(clap::Args)]
pub(crate) struct SummaryArgs {
    /// List only this owner's losses and fixes
    #[arg(long)]
    owner: Option<String>,
    /// The week is the last seven days of the window.
    #[command(flatten)]
    filter: FilterArgs,
}

pub(super) async fn list(backend: &Backend, format: Format, args: ListArgs) -> Result<Exit> {
    let ListArgs { stage, all, owner, mine, team, filter } = args;
    let params = Params::of(filter.into()).or("stage", stage).or("owner", owner);
    let causes: Vec<Cause> =
        backend.list("causes", params.with("all", all).with("mine", mine).with("team", team)).await?;
    let cells = |cause: &Cause| {
        let tone = match cause.stage {
            Stage::FailedAgain => Tone::Bad,
            Stage::New => Tone::Warning,
            Stage::Confirmed => Tone::Good,
            _ => Tone::Plain,
        };
        [
            Cell::plain(cause.id),
            Cell::new(cause.stage, tone),
            Cell::optional(cause.owners.first()),
            Cell::optional(cause.taken_by.as_ref()),
            Cell::plain(format!("{:.1}", cause.cost.failed_runs_per_week)),
            Cell::plain(&cause.summary),
        ]
    };
    let columns = [Text("Id"), Text("Stage"), Text("Owner"), Text("Taken by"), Number("Red/week"), Wide("Cause")];
    let nothing = causes.is_empty().then(|| "No cause is waiting here.".to_owned());
    format.print_rows(&causes, || Table::new(columns, causes.iter().map(cells)).note(nothing))?;
    Ok(Exit::Yes)
}

impl Command {
    pub(super) async fn run(self, backend: &Backend, project: Option<&str>, format: Format) -> Result<Exit> {
        let (action, reason) = match self {
            Self::Show { id } => return show(backend, project, format, id).await,
            Self::Take(Target { cause, reason }) => (Action::Take { cause }, reason),
            Self::Assign { target: Target { cause, reason }, owner } => (Action::Assign { cause, owner }, reason),
            Self::Comment { id, text } => (Action::Comment { cause: id }, Some(text)),
            Self::Link { target: Target { cause, reason }, ticket } => (Action::Link { cause, ticket }, reason),
            Self::Merge { target: Target { cause, reason }, into } => (Action::Merge { cause, into }, reason),
            Self::Fix { target: Target { cause, reason }, commit } => (Action::Fix { cause, commit }, reason),
            Self::Bisect(Target { cause, reason }) => (Action::Bisect { cause }, reason),
            Self::Verify(Target { cause, reason }) => (Action::Verify { cause }, reason),
        };
        act(backend, Filter::of(project), format, action, reason).await
    }
}

async fn show(backend: &Backend, project: Option<&str>, format: Format, id: Id) -> Result<Exit> {
    let detail: CauseDetail = backend.ask("cause", Params::default().with("id", id).or("project", project)).await?;
    let CauseDetail { cause, activity, .. } = &detail;
    format.print_prose(&detail, activity, || {
        let mut prose = Prose::default();
        prose.heading(&cause.summary);
        prose.field("Stage", Some(cause.stage));
        prose.field("Owner", (!cause.owners.is_empty()).then(|| cause.owners.join(", ")));
        prose.field("Taken by", cause.taken_by.as_ref());
        prose.link("Ticket", cause.ticket.as_deref());
        prose.field("Fix", cause.fix.as_ref());
        prose.field("Now part of", cause.merged_into);
        prose.field("At stake", cause.cost.in_words());
        activity.iter().for_each(|each| prose.item(format!("{} ({})", describe(each), each.id)));
        prose
    })?;
    Ok(Exit::Yes)
}

pub(super) async fn summary(backend: &Backend, format: Format, args: SummaryArgs) -> Result<Exit> {
    let week: Week = backend.ask("summary", Params::of(args.filter.into()).or("owner", args.owner)).await?;
    format.print_prose(&week, &week.owners, || {
        let mut prose = Prose::default();
        prose.heading(week.title());
        prose.paragraph(week.headline());
        for (heading, lines) in [("Lost", week.losses()), ("Fixed", week.savings())] {
            if !lines.is_empty() {
                prose.heading(heading);
                lines.iter().for_each(|line| prose.item(line));
            }
        }
        prose
    })?;
    Ok(if week.runs == 0 { Exit::NotEnoughEvidence } else { Exit::Yes })
}

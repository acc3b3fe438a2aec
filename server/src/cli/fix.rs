//! `flakescope fix`.

use analysis::brief::Brief;
use anyhow::Result;
use bots::{Bots, FixRequest, FixState, Proposal};
use model::{Id, text};
use serde::Serialize;

use super::output::{Exit, Format, Prose};
use crate::{backend::Backend, questions::Params};

pub(super) const EXAMPLES: &str = "\
Examples:
  flakescope fix 9f2c41d07be3a655           Print the pull request, or a brief where the code must change
  flakescope fix 9f2c41d07be3a655 --post    Open it as a draft, or bring it up to date

With --post it exits 1 where there is nothing to open, or the pull request was closed.";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// As `causes` and `recommend` print it
    id: Id,
    /// Open the pull request; reads GITHUB_TOKEN
    #[arg(long)]
    post: bool,
    /// Where to open it [default: that of the failing runs]
    #[arg(long, value_name = "OWNER/NAME")]
    repository: Option<String>,
    /// The branch to merge it into [default: that of the failing runs]
    #[arg(long, value_name = "BRANCH")]
    base: Option<String>,
}

pub(super) async fn command(
    backend: &Backend,
    bots: &Bots,
    project: Option<&str>,
    format: Format,
    args: Args,
) -> Result<Exit> {
    #[derive(Serialize)]
    struct Answer {
        #[serde(flatten)]
        proposal: Proposal,
        brief: Option<Brief>,
    }
    let (Args { id, post, repository, base }, params) = (args, Params::default().or("project", project));
    let request = FixRequest { repository, base, post };
    let proposal: Proposal = match backend {
        Backend::Database { views, .. } => bots::propose(bots, &views.caller, project, id, &request).await?,
        Backend::Server(server) => server.post(&format!("/causes/{id}/pull-request"), &params, &request).await?,
    };
    let state = proposal.state;
    let brief = match state {
        FixState::NoChange => Some(backend.ask("brief", params.with("id", id)).await?),
        _ => None,
    };
    let answer = Answer { proposal, brief };
    format.print_prose(&answer, &[&answer.proposal], || {
        answer.brief.as_ref().map_or_else(|| plan(&answer.proposal), told)
    })?;
    answer.proposal.notes.iter().for_each(|note| eprintln!("note: {}", text::printable(note)));
    Ok(if post && matches!(state, FixState::NoChange | FixState::Closed) { Exit::No } else { Exit::Yes })
}

fn plan(proposal: &Proposal) -> Prose {
    let mut prose = Prose::default();
    prose.heading(&proposal.title);
    prose.field(
        "Into",
        proposal.repository.as_ref().zip(proposal.base.as_ref()).map(|(name, base)| format!("{base} of {name}")),
    );
    prose.field("Reverts", proposal.reverts.as_ref());
    prose.field("Reviewers", Some(text::list(&proposal.reviewers)).filter(|names| !names.is_empty()));
    prose.link("Link", proposal.url.as_deref());
    if proposal.state == FixState::Planned {
        prose.quote(proposal.body.split_once('\n').map_or("", |(_, rest)| rest));
        prose.quote(&format!("\n{}", proposal.diff));
    }
    prose.paragraph(match proposal.state {
        FixState::Planned | FixState::NoChange => "Add --post to open it as a draft.",
        FixState::Open => "It is open.",
        FixState::Merged => "It was merged, and `flakescope cause show` says how its fix holds.",
        FixState::Closed => "It was closed, and stays closed.",
    });
    prose
}

fn told(brief: &Brief) -> Prose {
    let mut prose = Prose::default();
    prose.heading(&brief.summary);
    brief.evidence.iter().chain(&brief.goes_with).for_each(|line| prose.item(line));
    prose.paragraph("This needs a change that flakescope cannot make. Here is what it knows.");
    let quote = |prose: &mut Prose, label: &str, lines: Option<&String>| {
        if let Some(lines) = lines {
            prose.paragraph(label);
            prose.quote(lines);
        }
    };
    if let Some(failure) = brief.failures.first() {
        prose.field("Test", failure.test.as_ref());
        prose.field(
            "Place",
            failure.location.as_ref().map(|at| at.line.map_or(at.file.clone(), |line| format!("{}:{line}", at.file))),
        );
        prose.field("Step", failure.step.as_ref());
        prose.field("Commit", failure.commit.as_ref());
        prose.link("Run", failure.run.url.as_deref());
        quote(&mut prose, "Its newest failure:", Some(&failure.message));
        quote(&mut prose, "Its trace:", failure.details.trace.as_ref());
        quote(&mut prose, "The lines that tell why:", failure.cause_lines.as_ref());
        quote(&mut prose, "What it printed when it failed:", failure.details.output.as_ref());
    }
    quote(
        &mut prose,
        "What it printed when it passed:",
        brief.pass.as_ref().and_then(|pass| pass.details.output.as_ref()),
    );
    for (label, commands) in
        [("To reproduce it:", &brief.reproduce), ("To prove a fix, and to have it watched:", &brief.prove)]
    {
        quote(&mut prose, label, Some(&commands.join("\n")).filter(|all| !all.is_empty()));
    }
    prose
}

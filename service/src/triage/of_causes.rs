//! What can be done to a cause.

use analysis::{
    Advice,
    triage::{Act, Cause, Stage},
};
use model::{Filter, Id, text};

use super::{Action, Draft, Request, Triage, ticket_link};
use crate::{
    Error, Queries, Result,
    access::{Caller, Role},
    executions::ExecutionRequest,
    queries::Freshness,
};

fn refuse<T>(why: impl Into<String>) -> Result<T> {
    Err(Error::Invalid(why.into()))
}

impl Triage {
    pub(super) async fn on_cause(&self, caller: &Caller, filter: &Filter, id: Id, request: &Request) -> Result<Draft> {
        let snapshot = self.queries.snapshots.get(filter, Freshness::Exact).await?;
        let (causes, found) = self.queries.all_causes(&snapshot, filter, Freshness::Exact).await?;
        let cause = Queries::find_cause(&causes, id)?;
        // Before anything is queued, or asked of a repository.
        caller.need(Role::Triager, Some(&cause.project))?;
        let advice = found.advice.iter().find(|advice| advice.id == cause.id);
        let act = match (&request.action, cause.merged_into) {
            // Each piece of advice is still followed, or not, by itself.
            (Action::Dismiss { .. }, _) => Act::Dismiss {
                seen: advice.and_then(Advice::last_seen),
                errors: advice.map(|advice| advice.errors.clone()).unwrap_or_default(),
            },
            (Action::Reopen { .. }, _) => Act::Reopen,
            (Action::Verify { .. }, _) => self.enqueue(cause, false).await?,
            (Action::Bisect { .. }, _) => self.enqueue(cause, true).await?,
            (_, Some(other)) => return refuse(format!("it was merged into {other}: work on that, or undo the merge")),
            (Action::Take { .. }, _) => take(cause, caller, request)?,
            (Action::Assign { owner, .. }, _) => Act::Assign { owner: owner_name(owner)? },
            (Action::Link { ticket, .. }, _) => Act::Link { ticket: ticket_link(ticket)? },
            (Action::Merge { into, .. }, _) => merge(cause, Queries::find_cause(&causes, *into)?)?,
            (Action::Fix { commit, .. }, _) => Act::Fix(self.claim_fix(cause, commit).await?),
            _ => Act::Comment,
        };
        Ok(Draft::about(cause, act))
    }

    /// Gives a cause the tracking issue that was opened for it, unless it has a ticket.
    pub async fn link_tracking_issue(&self, cause: &Cause, link: &str) -> Result<()> {
        let journal = self.queries.database.journal().await?;
        let entries = journal.about(&cause.project, cause.subjects.clone());
        // Also one that was taken back, which was then not wanted.
        if entries.iter().all(|entry| !matches!(entry.act, Act::Link { .. })) {
            self.note(&journal, Draft::about(cause, Act::Link { ticket: ticket_link(link)? })).await?;
        }
        Ok(())
    }

    /// Records a pull request that was opened for a cause, in the name of whoever asked for it.
    pub async fn note_pull_request(&self, cause: &Cause, link: &str, by: &str) -> Result<()> {
        let act = Act::Propose { pull: ticket_link(link)? };
        loop {
            let journal = self.queries.database.journal().await?;
            let is_noted = journal.about(&cause.project, cause.subjects.clone()).iter().any(|entry| entry.act == act);
            if is_noted
                || self.append(&Draft::about(cause, act.clone()).into_entry(&journal, by.into(), None), false).await?
            {
                return Ok(());
            }
        }
    }

    async fn enqueue(&self, cause: &Cause, bisect: bool) -> Result<Act> {
        let (project, recommendation) = (Some(cause.project.clone()), Some(cause.id));
        let request = ExecutionRequest { project, recommendation, bisect, ..ExecutionRequest::default() };
        let queued = self.executions.enqueue(String::new(), request, None).await?;
        let (id, order) = (queued.verification.unwrap_or_default(), queued.order);
        Ok(if bisect { Act::Bisect { bisection: id, order } } else { Act::Verify { verification: id, order } })
    }
}

/// Taking it from someone is done knowingly: from a page that showed their name, or with a reason.
fn take(cause: &Cause, caller: &Caller, request: &Request) -> Result<Act> {
    let is_knowing = request.seen.is_some() || request.reason.is_some();
    match cause.taken_by.as_ref().filter(|_| cause.stage != Stage::FailedAgain) {
        Some(other) if Some(other) != caller.name.as_ref() && !is_knowing => {
            Err(Error::Conflict(format!("{other} has taken it: give a reason to take it over")))
        }
        _ => Ok(Act::Take),
    }
}

fn merge(cause: &Cause, other: &Cause) -> Result<Act> {
    match other.merged_into.unwrap_or(other.id) {
        _ if other.project != cause.project => refuse("causes of two projects cannot be merged"),
        into if into == cause.id => refuse("those two are one cause already"),
        _ if !other.stage.is_open() && cause.stage.is_open() => refuse(format!(
            "the other cause is {}, so this one would leave the inbox: merge them the other way",
            other.stage
        )),
        into => Ok(Act::Merge { into }),
    }
}

fn owner_name(owner: &str) -> Result<String> {
    match text::one_line(owner) {
        name if (1..=100).contains(&name.chars().count()) => Ok(name),
        _ => refuse("name the owner in 1 to 100 characters, such as @acme/storage"),
    }
}

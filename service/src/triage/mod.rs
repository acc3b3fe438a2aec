//! What people do about causes and tests. Each deed is one entry of the project's journal.

mod ancestry;
mod draft;
mod fixes;
mod of_causes;
mod of_tests;
mod request;
mod rules;

use std::sync::Arc;

use analysis::triage::{Act, Activity, Entry, Journal};
use chrono::Utc;
use model::{Filter, Id, text};
use serde::{Deserialize, Serialize};

pub use self::request::{Action, Request};
use self::{draft::Draft, request::role_for};
use crate::{Error, Executions, Queries, Result, access::Caller, queries::Views};

const MAX_REASON: usize = 2000;
/// Each failed attempt means that someone else's went through.
const ATTEMPTS: usize = 100;

pub struct Triage {
    pub queries: Arc<Queries>,
    /// For verifications, the checkout, and the redaction of what people type.
    pub executions: Arc<Executions>,
}

#[derive(Debug, Serialize, Deserialize, utoipa::ToSchema)]
#[schema(as = ActionResult)]
pub struct Done {
    #[serde(flatten)]
    pub activity: Activity,
    pub warnings: Vec<String>,
}

impl Triage {
    /// The filter says where to look for what the request names.
    pub async fn act(&self, caller: &Caller, filter: &Filter, request: &Request) -> Result<Done> {
        let reason = self.reason(request)?;
        for _ in 0..ATTEMPTS {
            let journal = self.queries.database.journal().await?;
            let draft = self.draft(caller, filter, &journal, request, reason.as_deref()).await?;
            let undone = if let Action::Undo { entry } = request.action { journal.get(entry) } else { None };
            let act = undone.map_or(&draft.act, |entry| &entry.act);
            caller.need(role_for(act), Some(&draft.project))?;
            draft.check_unchanged(&journal, caller, request.seen)?;
            let (changes_history, warnings) = (act.changes_history(), draft.warnings.clone());
            let entry = draft.into_entry(&journal, caller.name.clone().unwrap_or_default(), reason.clone());
            if self.append(&entry, changes_history).await? {
                if let Some(Act::Verify { verification, order } | Act::Bisect { bisection: verification, order }) =
                    undone.map(|entry| &entry.act)
                {
                    self.executions.cancel(order, *verification).await?;
                }
                return Ok(Done { activity: journal.activity(&entry), warnings });
            }
        }
        Err(Error::Busy)
    }

    /// False where another entry came first, which this one's author has not seen.
    async fn append(&self, entry: &Entry, changes_history: bool) -> Result<bool> {
        let store = self.queries.database.store().await?;
        Ok(store.append(&entry.project, entry.number, entry.at, entry, changes_history).await?)
    }

    fn reason(&self, request: &Request) -> Result<Option<String>> {
        match request.reason.as_deref().map(str::trim).filter(|reason| !reason.is_empty()) {
            None if matches!(request.action, Action::Comment { .. }) => {
                Err(Error::Invalid("the comment is empty".into()))
            }
            None if request.action.needs_reason() => {
                Err(Error::Invalid("give a reason, so that the next reader knows why".into()))
            }
            Some(reason) if reason.chars().count() > MAX_REASON => {
                Err(Error::Invalid(format!("`reason` may have at most {MAX_REASON} characters")))
            }
            reason => Ok(reason.map(|reason| self.executions.recorder.normalizer().redact(&text::printable(reason)))),
        }
    }

    async fn draft(
        &self,
        caller: &Caller,
        filter: &Filter,
        journal: &Journal,
        request: &Request,
        reason: Option<&str>,
    ) -> Result<Draft> {
        match &request.action {
            Action::Take { cause }
            | Action::Assign { cause, .. }
            | Action::Comment { cause }
            | Action::Link { cause, .. }
            | Action::Dismiss { cause }
            | Action::Reopen { cause }
            | Action::Merge { cause, .. }
            | Action::Fix { cause, .. }
            | Action::Verify { cause }
            | Action::Bisect { cause } => self.on_cause(caller, filter, *cause, request).await,
            Action::Quarantine { test, days } => self.quarantine(filter, test, *days, reason.unwrap_or_default()).await,
            Action::Release { test } => self.release(filter, test).await,
            Action::Rename { from } => self.rename(filter, *from).await,
            Action::KnownIssue { cluster, pattern, ticket, days } => {
                self.known_issue(filter, Self::matcher(*cluster, pattern.clone())?, ticket, *days).await
            }
            Action::Waive { failure, branch, until } => self.waive(filter, failure, branch, *until).await,
            Action::Incident { since, until } => self.incident(filter, *since, *until).await,
            Action::Undo { entry } => undo(journal, filter, *entry),
        }
    }

    /// Adds an entry of flakescope's own, unless the journal has moved on from what it was made from.
    async fn note(&self, journal: &Journal, draft: Draft) -> Result<bool> {
        self.append(&draft.into_entry(journal, Entry::FLAKESCOPE.into(), None), false).await
    }
}

impl Views {
    /// As the reader, who can name only what is in a project that they may see.
    pub async fn act(&self, triage: &Triage, filter: Filter, request: &Request) -> Result<Done> {
        let is_by_id = !matches!(request.action, Action::Incident { .. } | Action::KnownIssue { .. });
        let act = |project| {
            let filter = Filter { project, ..filter.clone() };
            async move {
                // For its limits on the window.
                self.snapshot(&filter).await?;
                triage.act(&self.caller, &filter, request).await
            }
        };
        self.in_project(filter.project.as_deref(), is_by_id, act).await
    }
}

fn undo(journal: &Journal, filter: &Filter, id: Id) -> Result<Draft> {
    let is_in_view = |entry: &&Entry| filter.project.as_ref().is_none_or(|project| *project == entry.project);
    let missing = || Error::NotFound(format!("there is no entry {id}: `flakescope activity` lists the ids"));
    let entry = journal.get(id).filter(is_in_view).ok_or_else(missing)?;
    match journal.activity(entry) {
        Activity { undone_by: Some(by), .. } => Err(Error::Conflict(format!("{by} has taken that back already"))),
        Activity { can_be_undone: false, .. } => {
            Err(Error::Invalid("only what someone did can be taken back, and no undo".into()))
        }
        _ => Ok(Draft::new(&entry.project, entry.subject, &entry.title, Act::Undo { number: entry.number })),
    }
}

/// In days, where `asked` may be missing.
fn expiry(asked: Option<u32>, default: u32) -> Result<u32> {
    const MOST: u32 = 90;
    let days = Some(asked.unwrap_or(default)).filter(|days| (1..=MOST).contains(days));
    days.ok_or_else(|| Error::Invalid(format!("it must expire within 1 to {MOST} days")))
}

fn ticket_link(ticket: &str) -> Result<String> {
    let link = text::web_link(ticket.trim()).filter(|link| link.len() <= 1000).map(Into::into);
    link.ok_or_else(|| Error::Invalid("give the ticket as a link that starts with https://".into()))
}

fn in_days(days: u32) -> model::Time {
    Utc::now() + chrono::TimeDelta::days(days.into())
}

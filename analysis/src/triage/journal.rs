//! Everything that was done, in order. Nothing is ever changed: an undo is one more entry.

use foldhash::HashMap;
use model::{Id, RenamedTest, Time};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Act, Entry, KnownIssue};
use crate::{Explanation, Incident, Waiver, WaiverNote};

#[derive(Debug, Default)]
pub struct Journal {
    entries: Vec<Entry>,
    /// These three hold positions in `entries`.
    by_id: HashMap<Id, usize>,
    by_subject: HashMap<Id, Vec<usize>>,
    undone_by: HashMap<Id, usize>,
}

/// An entry as people read it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Activity {
    /// For `undo`.
    pub id: Id,
    pub project: String,
    /// Counts from 1 within its project.
    pub number: u64,
    #[schema(value_type = String, format = DateTime)]
    pub at: Time,
    pub by: String,
    /// As it was asked for, or flakescope's own `confirm` or `fail_again`.
    pub action: String,
    /// The cause, the test or the cluster that it is about.
    pub subject: Id,
    pub title: String,
    /// What was done, in words that follow `by`.
    pub what: String,
    /// Also the text of a comment.
    pub reason: Option<String>,
    pub ticket: Option<String>,
    /// The run in which it failed again.
    pub run: Option<Id>,
    /// Of a known issue, a waiver or a quarantine.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires: Option<Time>,
    pub undone_by: Option<String>,
    pub can_be_undone: bool,
}

impl Activity {
    pub fn is_in_force(&self, action: &str, now: Time) -> bool {
        self.action == action && self.stands(now)
    }

    /// It was not undone, and has not expired.
    pub fn stands(&self, now: Time) -> bool {
        self.undone_by.is_none() && self.expires.is_none_or(|expires| now <= expires)
    }
}

impl Journal {
    /// Each project's are in the order of their numbers.
    pub fn new(entries: Vec<Entry>) -> Self {
        let mut journal = Self::default();
        for (at, entry) in entries.iter().enumerate() {
            journal.by_id.insert(entry.id(), at);
            journal.by_subject.entry(entry.subject).or_default().push(at);
            if let Act::Undo { number } = entry.act {
                journal.undone_by.insert(Entry::id_of(&entry.project, number), at);
            }
        }
        Self { entries, ..journal }
    }

    /// Of one project or of all, with those that were undone.
    pub fn entries<'a>(&'a self, project: Option<&'a str>) -> impl DoubleEndedIterator<Item = &'a Entry> {
        self.entries.iter().filter(move |entry| project.is_none_or(|project| entry.project == project))
    }

    /// Those that were not undone.
    pub fn standing<'a>(&'a self, project: Option<&'a str>) -> impl DoubleEndedIterator<Item = &'a Entry> {
        self.entries(project).filter(|entry| self.stands(entry))
    }

    pub fn stands(&self, entry: &Entry) -> bool {
        !self.undone_by.contains_key(&entry.id())
    }

    pub fn get(&self, id: Id) -> Option<&Entry> {
        self.by_id.get(&id).map(|at| &self.entries[*at])
    }

    /// Oldest first, with those that were undone.
    pub fn about(&self, project: &str, subjects: impl IntoIterator<Item = Id>) -> Vec<&Entry> {
        let positions = subjects.into_iter().filter_map(|subject| self.by_subject.get(&subject)).flatten();
        let mut entries: Vec<_> = positions.map(|at| &self.entries[*at]).filter(|own| own.project == project).collect();
        entries.sort_by_key(|entry| entry.number);
        entries.dedup_by_key(|entry| entry.number);
        entries
    }

    /// The number of the project's newest entry, or 0.
    pub fn version(&self, project: &str) -> u64 {
        self.entries(Some(project)).next_back().map_or(0, |entry| entry.number)
    }

    pub fn incidents(&self, project: Option<&str>) -> Vec<Incident> {
        let incident = |entry: &Entry| match entry.act {
            Act::Incident { since, until } => Some(Incident { project: entry.project.clone(), since, until }),
            _ => None,
        };
        self.standing(project).filter_map(incident).collect()
    }

    pub fn renames(&self) -> Vec<RenamedTest> {
        let renamed = |entry: &Entry| if let Act::Rename(renamed) = &entry.act { Some(renamed.clone()) } else { None };
        self.standing(None).filter_map(renamed).collect()
    }

    /// Those that were in force on a branch at some time.
    pub fn waivers<'a>(&'a self, project: &'a str, branch: &str, at: Time) -> Vec<(&'a Waiver, WaiverNote)> {
        let in_force = |entry: &'a Entry| {
            let Act::Waive(waiver) = &entry.act else { return None };
            let was_undone = self.undone_by.get(&entry.id()).is_some_and(|undo| self.entries[*undo].at <= at);
            let note = WaiverNote {
                id: entry.id(),
                failure: entry.title.clone(),
                by: entry.by.clone(),
                reason: entry.reason.clone().unwrap_or_default(),
                until: waiver.until,
            };
            (waiver.branch == branch && (entry.at..=waiver.until).contains(&at) && !was_undone)
                .then_some((waiver, note))
        };
        self.entries(Some(project)).filter_map(in_force).collect()
    }

    /// Those that have not expired, the newest first.
    pub fn known_issues<'a>(
        &'a self,
        project: &'a str,
        now: Time,
    ) -> impl Iterator<Item = (&'a Entry, &'a KnownIssue)> {
        self.standing(Some(project)).rev().filter_map(move |entry| match &entry.act {
            Act::KnownIssue(issue) if now <= issue.expires => Some((entry, issue)),
            _ => None,
        })
    }

    /// Gives each failure that is a known issue its ticket.
    pub fn link_tickets(&self, project: &str, explanation: &mut Explanation, now: Time) {
        for (_, issue) in self.known_issues(project, now) {
            let matches = issue.matcher.compile();
            let unlinked = explanation.failures.iter_mut().filter(|failure| failure.ticket.is_none());
            for failure in unlinked.filter(|failure| matches(failure.cluster, &failure.message)) {
                failure.ticket = Some(issue.ticket.clone());
            }
        }
    }

    pub fn activity(&self, entry: &Entry) -> Activity {
        let undone_by = self.undone_by.get(&entry.id()).map(|undo| self.entries[*undo].by.clone());
        let (ticket, expires) = match &entry.act {
            Act::Link { ticket } | Act::Propose { pull: ticket } => (Some(ticket), None),
            Act::KnownIssue(issue) => (Some(&issue.ticket), Some(issue.expires)),
            Act::Waive(waiver) => (None, Some(waiver.until)),
            Act::Quarantine(quarantined) => (None, Some(quarantined.expires)),
            _ => (None, None),
        };
        let taken_back = |number| self.get(Entry::id_of(&entry.project, number));
        let what = match entry.act {
            Act::Undo { number } if let Some(Entry { by, act, .. }) = taken_back(number) => {
                format!("took back that {by} {}", act.in_words())
            }
            _ => entry.act.in_words(),
        };
        let is_final =
            matches!(entry.act, Act::Undo { .. } | Act::Propose { .. } | Act::Confirm { .. } | Act::FailAgain { .. });
        Activity {
            id: entry.id(),
            project: entry.project.clone(),
            number: entry.number,
            at: entry.at,
            by: entry.by.clone(),
            action: <&str>::from(&entry.act).into(),
            subject: entry.subject,
            title: entry.title.clone(),
            what,
            reason: entry.reason.clone(),
            ticket: ticket.cloned(),
            run: if let Act::FailAgain { run, .. } = entry.act { Some(run) } else { None },
            expires,
            can_be_undone: !is_final && undone_by.is_none(),
            undone_by,
        }
    }
}

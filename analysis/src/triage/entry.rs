//! One thing that someone did, as it is stored. A new field needs a serde default.

use std::collections::BTreeSet;

use model::{Id, RenamedTest, Time, text};
use serde::{Deserialize, Serialize};

use super::{Fix, KnownIssue};
use crate::{AdviceKind, Footprint, Waiver, quarantine};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub project: String,
    /// Counts from 1 within its project.
    pub number: u64,
    pub at: Time,
    pub by: String,
    /// The cause, the test or the cluster that it is about.
    pub subject: Id,
    /// What the subject was called then.
    pub title: String,
    /// Also the text of a comment.
    pub reason: Option<String>,
    pub act: Act,
    /// Where the subject is a cause, and no earlier entry has it as it now is.
    pub profile: Option<Profile>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Act {
    Take,
    Assign {
        owner: String,
    },
    Comment,
    Link {
        ticket: String,
    },
    /// See [`Advice::dismiss`](crate::Advice::dismiss).
    Dismiss {
        seen: Option<Time>,
        errors: BTreeSet<Id>,
    },
    Reopen,
    Merge {
        into: Id,
    },
    Fix(Fix),
    /// These two are flakescope's own, about the fix of the entry with that number.
    Confirm {
        fix: u64,
        passes: usize,
    },
    FailAgain {
        fix: u64,
        run: Id,
    },
    /// With the name of its order in the queue.
    Verify {
        verification: Id,
        order: String,
    },
    Bisect {
        bisection: Id,
        order: String,
    },
    /// With the link of the pull request.
    Propose {
        pull: String,
    },
    Quarantine(quarantine::Entry),
    Release,
    Rename(RenamedTest),
    KnownIssue(KnownIssue),
    Waive(Waiver),
    Incident {
        since: Time,
        until: Time,
    },
    Undo {
        number: u64,
    },
}

/// A cause as its advice described it. Advice goes when the failures stop, and a fix is watched beyond that.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub kind: AdviceKind,
    pub summary: String,
    pub owners: Vec<String>,
    pub footprint: Footprint,
}

impl Entry {
    /// The author of what the runs have shown.
    pub const FLAKESCOPE: &str = "flakescope";

    pub fn id(&self) -> Id {
        Self::id_of(&self.project, self.number)
    }

    pub(super) fn id_of(project: &str, number: u64) -> Id {
        Id::of(["entry", project, &number.to_string()])
    }
}

impl Act {
    /// Whether history is read differently while it stands.
    pub fn changes_history(&self) -> bool {
        matches!(self, Self::Rename(_) | Self::Incident { .. })
    }

    /// Whether someone who has not seen it could overrule it by mistake.
    pub fn decides(&self) -> bool {
        !matches!(self, Self::Comment | Self::Verify { .. } | Self::Bisect { .. } | Self::Propose { .. })
    }

    /// What follows the name of whoever did it.
    pub(super) fn in_words(&self) -> String {
        let minute = |time: &Time| time.format("%Y-%m-%d %H:%M");
        match self {
            Self::Take => "took it".into(),
            Self::Assign { owner } => format!("gave it to {owner}"),
            Self::Comment => "commented".into(),
            Self::Link { .. } => "linked a ticket".into(),
            Self::Dismiss { .. } => "dismissed it".into(),
            Self::Reopen => "opened it again".into(),
            Self::Merge { into } => format!("merged it into {into}"),
            Self::Fix(fix) => format!("said that it is fixed in {}", text::short_commit(&fix.commit)),
            Self::Confirm { passes, .. } => format!("confirmed the fix after {}", text::count(*passes, "clean run")),
            Self::FailAgain { .. } => "saw it fail again, in a run that contains the fix".into(),
            Self::Verify { .. } => "started a verification".into(),
            Self::Bisect { .. } => "started a bisection".into(),
            Self::Propose { .. } => "opened a pull request".into(),
            Self::Quarantine(entry) => format!("quarantined it until {}", entry.expires.date_naive()),
            Self::Release => "ended its quarantine".into(),
            Self::Rename(RenamedTest { from: [_, class, name, _], to, .. }) if *name == to[2] => {
                format!("joined the history that it had in {class}")
            }
            Self::Rename(renamed) => format!("joined the history that it had as \"{}\"", renamed.from[2]),
            Self::KnownIssue(issue) => format!("made it a known issue until {}", issue.expires.date_naive()),
            Self::Waive(waiver) => format!("waived it on {} until {}", waiver.branch, waiver.until.date_naive()),
            Self::Incident { since, until } => {
                format!("declared an incident from {} to {} UTC", minute(since), minute(until))
            }
            Self::Undo { .. } => "took that back".into(),
        }
    }
}

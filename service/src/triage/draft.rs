//! An entry before it has its place in the journal.

use analysis::triage::{Act, Cause, Entry, Journal, Profile};
use chrono::Utc;
use model::{Id, text};

use crate::{Error, Result, access::Caller};

pub(super) struct Draft {
    pub(super) project: String,
    /// Its subject, and then the ids that the subject has had.
    subjects: Vec<Id>,
    title: String,
    pub(super) act: Act,
    profile: Option<Profile>,
    pub(super) warnings: Vec<String>,
}

impl Draft {
    pub(super) fn new(project: &str, subject: Id, title: &str, act: Act) -> Self {
        let title = text::elide(&text::one_line(title), 300).into();
        Self { project: project.into(), subjects: vec![subject], title, act, profile: None, warnings: Vec::new() }
    }

    pub(super) fn about(cause: &Cause, act: Act) -> Self {
        let draft = Self::new(&cause.project, cause.id, &cause.title, act);
        Self { subjects: cause.subjects.clone(), profile: Some(cause.profile()), ..draft }
    }

    /// Refuses to overrule what its author cannot have seen. Comments never collide.
    pub(super) fn check_unchanged(&self, journal: &Journal, caller: &Caller, seen: Option<u64>) -> Result<()> {
        let Some(seen) = seen.filter(|_| self.act.decides()) else { return Ok(()) };
        let is_unseen =
            |entry: &&Entry| entry.number > seen && entry.act.decides() && Some(&entry.by) != caller.name.as_ref();
        let Some(entry) = journal.about(&self.project, self.subjects.clone()).into_iter().rfind(is_unseen) else {
            return Ok(());
        };
        let (by, what) = (&entry.by, journal.activity(entry).what);
        Err(Error::Conflict(format!(
            "Meanwhile {by} {what}. Nothing was changed: look again, and repeat yours if it still holds."
        )))
    }

    pub(super) fn into_entry(self, journal: &Journal, by: String, reason: Option<String>) -> Entry {
        let Self { project, subjects, title, act, profile, .. } = self;
        let earlier = journal.about(&project, [subjects[0]]);
        let known = earlier.iter().rev().filter(|entry| journal.stands(entry)).find_map(|entry| entry.profile.as_ref());
        let profile = profile.filter(|profile| Some(profile) != known);
        Entry {
            number: journal.version(&project) + 1,
            project,
            at: Utc::now(),
            by,
            subject: subjects[0],
            title,
            reason,
            act,
            profile,
        }
    }
}

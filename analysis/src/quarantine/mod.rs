//! The list of quarantined tests: which may go on it, and when an entry ends.

mod excuse;
mod runners;

use chrono::TimeDelta;
use model::{Id, Outcome, Time};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub(crate) use self::runners::command_for;
pub use self::{
    excuse::{Examination, Examined, FailedTest},
    runners::{Runner, also_skipped},
};
use crate::{
    Analysis, Rate, Status, TestRow,
    changes::unseen_runs,
    judge::{MIN_RUNS, Role},
    views::Index,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = QuarantineEntry)]
pub struct Entry {
    pub id: Id,
    pub project: String,
    pub name: String,
    pub classname: String,
    pub suite: String,
    pub reason: String,
    #[schema(value_type = String, format = DateTime)]
    pub since: Time,
    #[schema(value_type = String, format = DateTime)]
    pub expires: Time,
    /// It is released after this many passes in a row, in any job that still runs it.
    pub passes_to_exit: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[schema(as = QuarantineState)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum State {
    Active,
    Released,
    Expired,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = QuarantineRow)]
pub struct Row {
    #[serde(flatten)]
    pub entry: Entry,
    pub state: State,
    /// Its passes in a row up to now, since it was quarantined.
    pub passes: usize,
    /// It now fails every time, which is no flake.
    pub broken: bool,
}

/// Why skipping a test could hide a bug. It completes a sentence that starts with the test's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Objection {
    #[error("is broken, not flaky, and quarantine would hide that: fix or revert")]
    Broken,
    #[error("is not known to flake, so its failures may be a bug")]
    NeverFlaked,
}

impl Entry {
    pub fn new(test: &TestRow, reason: String, since: Time, days: u32) -> Result<Self, Objection> {
        match test.status {
            Status::Broken => Err(Objection::Broken),
            _ if test.flakiness.flakes == 0 => Err(Objection::NeverFlaked),
            _ => Ok(Self {
                id: test.id,
                project: test.project.clone(),
                name: test.name.clone(),
                classname: test.classname.clone(),
                suite: test.suite.clone(),
                reason,
                since,
                expires: since + TimeDelta::days(days.into()),
                passes_to_exit: passes_to_exit(test.flakiness.rate()),
            }),
        }
    }
}

/// So many passes in a row that a test which still flaked at this rate would show them once in twenty times.
pub(crate) fn passes_to_exit(flakes: Rate) -> usize {
    (unseen_runs(flakes) + 1).clamp(MIN_RUNS, 300)
}

impl Analysis {
    pub fn quarantine_row(&self, index: &Index, entry: Entry, now: Time) -> Row {
        let results = index.test(entry.id).into_iter().flat_map(|test| self.results_of(index, test));
        let since = results.take_while(|seen| seen.run.started >= entry.since);
        // A pass with a fix that nobody has merged says nothing about the test as it is.
        let is_on_trial =
            |run| self.groups.role_of_run(run).is_on_trial() || self.groups.role_of_run(run) == Role::Incident;
        let counted = since.filter(|seen| seen.run.pull.is_none() && !is_on_trial(seen.at));
        let outcomes = counted.map(|seen| seen.outcome());
        let streaks = outcomes.filter(|outcome| *outcome != Outcome::Skipped).scan(0, |streak, outcome| {
            *streak = if outcome == Outcome::Passed { *streak + 1 } else { 0 };
            Some(*streak)
        });
        // Newest first.
        let streaks: Vec<usize> = streaks.collect();
        let passes = streaks.iter().take_while(|streak| **streak > 0).count();
        let broken = index.test(entry.id).is_some_and(|test| self.test_row(test).status == Status::Broken);
        let state = match () {
            () if streaks.iter().max() >= Some(&entry.passes_to_exit) => State::Released,
            () if now >= entry.expires => State::Expired,
            () => State::Active,
        };
        Row { entry, state, passes, broken }
    }
}

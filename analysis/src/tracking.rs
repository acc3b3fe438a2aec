//! Which tests and jobs of one branch call for an issue, and which are shown to be fixed.

use std::collections::{HashMap, HashSet};

use chrono::TimeDelta;
use model::{History, Id, Outcome, RunOutcome, Time};

use crate::{Analysis, Change, ChangeKind, Commits, Rate, RunLink, Status, TestRow, views::Index};

/// The fewest failures that open an issue, and the fewest passes in a row that close one.
const LEAST_RUNS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Broken,
    Flaky,
    Fixed,
}

pub struct Finding {
    /// The id that a test had when its issue was opened, or one made for a job.
    pub subject: Id,
    pub test_id: Option<Id>,
    pub name: String,
    /// None for a job.
    pub suite: Option<String>,
    pub state: State,
    pub flakes: Rate,
    pub commits: Option<Commits>,
    pub last_failure: Option<Time>,
    pub record: Record,
}

/// What it did in the branch's own runs.
#[derive(Default)]
pub struct Record {
    /// Oldest first, each with its message.
    pub failures: Vec<(RunLink, String)>,
    pub passes_since: usize,
}

impl Record {
    fn add(&mut self, run: &model::Run, failure: Option<&str>) {
        self.passes_since = if failure.is_some() { 0 } else { self.passes_since + 1 };
        self.failures.extend(failure.map(|message| (run.into(), message.into())));
    }

    fn has_lasted(&self, after: TimeDelta) -> bool {
        let span =
            self.failures.first().zip(self.failures.last()).map(|(first, last)| last.0.started - first.0.started);
        self.failures.len() >= LEAST_RUNS && span >= Some(after)
    }
}

/// Broken jobs first, then tests by what they cost. What is no longer run, or not yet clear, is left out.
pub fn findings(
    analysis: &Analysis,
    index: &Index,
    rows: &[TestRow],
    changes: &[Change],
    after: TimeDelta,
    tracked: &[Id],
) -> Vec<Finding> {
    let history = analysis.history();
    let is_troubled = |row: &TestRow| matches!(row.status, Status::Broken | Status::Flaky);
    let tracked_as =
        |row: &TestRow| [&row.id].into_iter().chain(&row.former_ids).copied().find(|id| tracked.contains(id));
    let rows: Vec<_> = rows.iter().filter(|row| is_troubled(row) || tracked_as(row).is_some()).collect();
    let mut records = test_records(history, &rows);
    let of_test = |row: &&TestRow| {
        let lasting = |change: &&Change| {
            change.test_id == Some(row.id) && change.kind != ChangeKind::SlowedDown && change.ended.is_none()
        };
        let mut record = records.remove(&row.id)?;
        if row.silent_passes > 0 {
            let marks = analysis.recent(index, row.id, row.silent_passes + row.passed);
            record.passes_since = marks.iter().rev().take_while(|mark| mark.outcome == Outcome::Passed).count();
        }
        let state = match row.status {
            Status::Broken => State::Broken,
            Status::Flaky => State::Flaky,
            Status::Healthy => State::Fixed,
            Status::Unknown => return None,
        };
        Some(Finding {
            subject: tracked_as(row).unwrap_or(row.id),
            test_id: Some(row.id),
            name: row.title(),
            suite: Some(row.suite.clone()),
            state,
            flakes: row.flakiness.rate(),
            commits: changes.iter().find(lasting).and_then(|change| change.commits.clone()),
            last_failure: record.failures.last().map(|(run, _)| run.started),
            record,
        })
    };
    let mut jobs = HashSet::new();
    let of_setups = changes.iter().filter(|change| change.test_id.is_none() && change.kind == ChangeKind::BeganFailing);
    let of_jobs = of_setups.filter(|change| jobs.insert(&change.job)).map(|change| of_job(history, change));
    let is_shown = |finding: &Finding| match finding.state {
        State::Fixed => tracked.contains(&finding.subject) && finding.record.passes_since >= LEAST_RUNS,
        State::Broken | State::Flaky => tracked.contains(&finding.subject) || finding.record.has_lasted(after),
    };
    of_jobs.chain(rows.iter().filter_map(of_test)).filter(is_shown).collect()
}

fn test_records(history: &History, rows: &[&TestRow]) -> HashMap<Id, Record> {
    let wanted: HashSet<Id> = rows.iter().map(|row| row.id).collect();
    let mut records: Vec<Option<Record>> =
        history.tests.iter().map(|test| wanted.contains(&test.id).then(Record::default)).collect();
    for stored in history.runs.iter().filter(|stored| stored.run.speaks_for_branch()) {
        for result in stored.results() {
            if let Some(record) =
                records[result.test() as usize].as_mut().filter(|_| result.outcome() != Outcome::Skipped)
            {
                let message = || result.failure().map_or("", |failure| failure.text());
                record.add(&stored.run, (result.outcome() != Outcome::Passed).then(message));
            }
        }
    }
    history.tests.iter().zip(records).filter_map(|(test, record)| Some((test.id, record?))).collect()
}

/// From the job's newest breakage on.
fn of_job(history: &History, change: &Change) -> Finding {
    let mut record = Record::default();
    let is_its =
        |run: &model::Run| run.speaks_for_branch() && run.key.job == change.job && run.started >= change.began.started;
    for stored in history.runs.iter().filter(|stored| is_its(&stored.run) && !stored.run.secondary) {
        match (stored.run.outcome, stored.failures.first()) {
            (RunOutcome::Failed, Some(failure)) => record.add(&stored.run, Some(failure.text())),
            (RunOutcome::Failed, None) if stored.outcomes.is_empty() => record.add(&stored.run, Some("")),
            (RunOutcome::Failed | RunOutcome::Passed, _) => record.add(&stored.run, None),
            (RunOutcome::Aborted | RunOutcome::Unknown, _) => {}
        }
    }
    Finding {
        subject: Id::of(["job", &change.project, &change.job]),
        test_id: None,
        name: change.job.clone(),
        suite: None,
        state: if change.ended.is_some() { State::Fixed } else { State::Broken },
        flakes: Rate::default(),
        commits: change.commits.clone(),
        last_failure: record.failures.last().map(|(run, _)| run.started),
        record,
    }
}

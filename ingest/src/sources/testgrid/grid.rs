//! A tab's grid, and the runs that its columns are.

use std::sync::Arc;

use model::{Origin, Outcome, Run, RunKey, RunOutcome, RunRecord, Time, Trigger};

use crate::{
    Case, CaseDetail, Suite,
    console::printable,
    formats::Sink,
    sources::{Error, RunSender},
};

#[derive(Debug, Default)]
pub(super) struct Grid {
    pub(super) job: String,
    /// `BUCKET/logs/JOB`.
    pub(super) folder: Option<String>,
    pub(super) columns: Vec<Column>,
    pub(super) rows: Vec<Row>,
    /// Columns that started earlier are left out.
    pub(super) since: Option<Time>,
    pub(super) flaws: Vec<String>,
}

#[derive(Debug)]
pub(super) struct Column {
    pub(super) build: String,
    pub(super) started: Option<Time>,
    pub(super) commit: Option<String>,
    pub(super) url: Option<String>,
}

#[derive(Debug)]
pub(super) struct Row {
    suite: Arc<str>,
    name: String,
    /// TestGrid's status for each column. It may be short.
    statuses: Vec<u8>,
    /// By column, in order.
    messages: Vec<(usize, String)>,
}

/// What a status of TestGrid's says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Cell {
    Empty,
    Running,
    Aborted,
    Done(Outcome),
}

impl Cell {
    fn of(status: u8) -> Self {
        match status {
            1 | 2 | 15 => Self::Done(Outcome::Passed),
            3 | 8 => Self::Done(Outcome::Skipped),
            4 => Self::Running,
            5 | 7 => Self::Aborted,
            9..=12 | 14 => Self::Done(Outcome::Failed),
            13 => Self::Done(Outcome::Retried),
            _ => Self::Empty,
        }
    }
}

impl Row {
    pub(super) fn new(full_name: &str, job: &str) -> Self {
        let full_name = printable(full_name);
        let (suite, name) = split_name(&full_name, job);
        Self { suite: suite.into(), name: name.into(), statuses: Vec::new(), messages: Vec::new() }
    }

    pub(super) fn len(&self) -> usize {
        self.statuses.len()
    }

    /// Adds the next column's cell.
    pub(super) fn push(&mut self, status: u8, message: &str) {
        if !message.is_empty() && Cell::of(status) != Cell::Done(Outcome::Passed) {
            self.messages.push((self.statuses.len(), printable(message).trim().into()));
        }
        self.statuses.push(status);
    }

    fn cell(&self, column: usize) -> Cell {
        Cell::of(self.statuses.get(column).copied().unwrap_or(0))
    }

    fn message(&self, column: usize) -> Option<&String> {
        self.messages.binary_search_by_key(&column, |(column, _)| *column).ok().map(|index| &self.messages[index].1)
    }
}

/// A row is usually `SUITE.TEST`, but both parts can hold dots, and some rows have no suite.
fn split_name<'n>(row: &'n str, job: &str) -> (&'n str, &'n str) {
    if let Some(name) = row.strip_prefix(job).and_then(|rest| rest.strip_prefix('.')) {
        return (&row[..job.len()], name);
    }
    let go_test = row.find(".Test").filter(|&dot| !row[..dot].contains([' ', '[']));
    let first_dot = row.match_indices('.').map(|(dot, _)| dot).find(|&dot| {
        let starts_name = row[dot + 1..].starts_with(|c: char| !c.is_ascii_digit() && !c.is_whitespace() && c != '.');
        starts_name && !row[dot + 1..].starts_with("io/") && !row[dot + 1..].starts_with("com/")
    });
    let is_suite = |suite: &str| !suite.contains(['[', '(', '"', '\'', ':']) && suite.split(' ').count() <= 5;
    match go_test.or(first_dot.filter(|&dot| dot > 0 && is_suite(&row[..dot]))) {
        Some(dot) => (&row[..dot], &row[dot + 1..]),
        None => ("", row),
    }
}

/// The commit in a header, which may also be a version that ends in one, a branch's name or a counter.
pub(super) fn commit_in(header: &str) -> Option<String> {
    let text = header.rsplit('+').next().unwrap_or(header);
    let is_hex = (7..=40).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    (is_hex && text.bytes().any(|byte| byte.is_ascii_alphabetic())).then(|| text.to_ascii_lowercase())
}

impl Grid {
    pub(super) fn key(&self, sender: &RunSender, column: usize) -> RunKey {
        sender.key(&self.job, &self.columns[column].build, 1)
    }

    /// Oldest first.
    pub(super) fn recent_columns(&self) -> Vec<usize> {
        let is_recent = |column: &usize| self.columns[*column].started.is_some_and(|time| Some(time) >= self.since);
        (0..self.columns.len()).rev().filter(is_recent).collect()
    }

    pub(super) fn send_runs(&self, sender: &RunSender, columns: &[usize]) -> Result<(), Error> {
        crate::sources::read_each(columns.iter(), |column| sender.blocking_send(self.run(sender, *column).into()))
    }

    fn run(&self, sender: &RunSender, column: usize) -> RunRecord {
        let Column { started, commit, url, .. } = &self.columns[column];
        let is_overall = |row: &&Row| row.name == "Overall";
        let overall = self.rows.iter().filter(is_overall).map(|row| row.cell(column)).find(|cell| *cell != Cell::Empty);
        let is_presubmit =
            self.folder.as_ref().map_or(self.job.starts_with("pull-"), |folder| folder.contains("/pr-logs/"));
        let mut open = sender.begin(Run {
            key: self.key(sender, column),
            origin: Origin::TestGrid,
            trigger: if is_presubmit { Trigger::PullRequest } else { Trigger::Branch },
            commit: commit.clone().filter(|_| !is_presubmit),
            started: started.unwrap_or(sender.now),
            provisional: overall == Some(Cell::Running),
            url: url.clone(),
            ..Run::default()
        });
        open.suite(&Suite { tool: "testgrid", ..Suite::default() });
        let classname: Arc<str> = Arc::default();
        for row in &self.rows {
            let Cell::Done(outcome) = row.cell(column) else { continue };
            let detail =
                row.message(column).map(|text| CaseDetail { message: Some(text.clone()), ..CaseDetail::default() });
            open.case(Case {
                suite: Arc::clone(&row.suite),
                classname: Arc::clone(&classname),
                name: row.name.clone(),
                outcome,
                duration_s: None,
                detail: detail.map(Box::new),
            });
        }
        open.conclude(overall.map(|cell| match cell {
            Cell::Done(Outcome::Passed | Outcome::Retried) => RunOutcome::Passed,
            Cell::Done(Outcome::Failed) => RunOutcome::Failed,
            Cell::Aborted => RunOutcome::Aborted,
            _ => RunOutcome::Unknown,
        }));
        open.finish()
    }
}

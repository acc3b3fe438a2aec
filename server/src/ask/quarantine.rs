use std::sync::Arc;

use analysis::{
    Status, TestRow,
    quarantine::{self, Entry, Row, Runner, State},
};
use anyhow::Result;
use chrono::{TimeDelta, Utc};
use model::{Filter, text};
use serde::{Deserialize, Serialize};

use super::{Freshness, Refusal, compute};
use crate::{app::App, output};

#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct Stored(Entry);

impl store::Document for Stored {
    const KIND: &'static str = "quarantine";
}

impl App {
    /// Every entry, with those that have ended.
    pub(crate) async fn quarantine(self: &Arc<Self>, project: Option<&str>) -> Result<Vec<Row>> {
        let entries = self.store().await?.all::<Stored>(project).await?;
        if entries.is_empty() {
            return Ok(Vec::new());
        }
        let now = Utc::now();
        let live = entries.iter().filter(|Stored(entry)| entry.expires > now);
        let filter = Filter {
            project: project.map(Into::into),
            since: live.map(|Stored(entry)| entry.since).min(),
            ..Filter::default()
        };
        let snapshot = self.snapshot(&filter, Freshness::Recent).await?;
        compute(move || {
            let row = |Stored(entry)| snapshot.analysis.quarantine_row(&snapshot.index(), entry, now);
            entries.into_iter().map(row).collect()
        })
        .await
    }

    pub(super) async fn add_to_quarantine(&self, test: &TestRow, reason: String, days: u32) -> Result<Entry> {
        if test.status == Status::Broken {
            return Err(Refusal::Invalid(format!(
                "\"{}\" is broken, not flaky, and quarantine would hide that: fix or revert",
                test.name
            ))
            .into());
        }
        if test.flakiness.flakes == 0 {
            return Err(Refusal::Invalid(format!(
                "\"{}\" is not known to flake, so its failures may be a bug",
                test.name
            ))
            .into());
        }
        let since = Utc::now();
        let entry = Entry {
            id: test.id,
            project: test.project.clone(),
            name: test.name.clone(),
            classname: test.classname.clone(),
            suite: test.suite.clone(),
            reason,
            since,
            expires: since + TimeDelta::days(days.into()),
            passes_to_exit: quarantine::passes_to_exit(test.flakiness.rate()),
        };
        self.store().await?.put(&entry.project, &entry.id.to_string(), &Stored(entry.clone())).await?;
        Ok(entry)
    }

    pub(super) async fn remove_from_quarantine(&self, entry: &Entry) -> Result<()> {
        Ok(self.store().await?.remove::<Stored>(&entry.project, &entry.id.to_string()).await?)
    }
}

/// The active entries, as the text that a test runner takes.
pub(crate) fn skip_list(runner: Runner, rows: &[Row]) -> String {
    let active: Vec<_> = rows.iter().filter(|row| row.state == State::Active).map(|row| &row.entry).collect();
    output::printable(&runner.skipping(&active)) + "\n"
}

/// The one item that has this id or this name, or else the one that has it as a part of its name.
pub(super) fn pick<'a, T>(
    items: &'a [T],
    wanted: &str,
    key: impl Fn(&T) -> (model::Id, &str),
) -> Result<&'a T, Refusal> {
    let exact: Vec<&T> =
        items.iter().filter(|item| key(item).0.to_string() == wanted || key(item).1 == wanted).collect();
    let found =
        if exact.is_empty() { items.iter().filter(|item| key(item).1.contains(wanted)).collect() } else { exact };
    match found[..] {
        [only] => Ok(only),
        [] => Err(Refusal::NotFound(format!("no test matches {wanted:?}"))),
        _ => {
            let some = found
                .iter()
                .take(5)
                .map(|item| format!("\n  {}  {}", key(item).0, text::one_line(key(item).1)))
                .collect::<String>();
            Err(Refusal::Invalid(format!("{} tests match {wanted:?}; name one by its id:{some}", found.len())))
        }
    }
}

use std::sync::Arc;

use analysis::{
    TestRow,
    quarantine::{Entry, Row, Runner, State},
};
use anyhow::Result;
use chrono::Utc;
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

    pub(super) async fn add_to_quarantine(&self, test: &TestRow, reason: String, days: u32) -> Result<()> {
        let refusal = |objection| Refusal::Invalid(format!("\"{}\" {objection}", text::one_line(&test.name)));
        let entry = Entry::new(test, reason, Utc::now(), days).map_err(refusal)?;
        for former in &test.former_ids {
            self.store().await?.remove::<Stored>(&test.project, &former.to_string()).await?;
        }
        Ok(self.store().await?.put(&test.project, &test.id.to_string(), &Stored(entry)).await?)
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

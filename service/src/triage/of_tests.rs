//! What can be done to a test: quarantine it, release it, or join it to its former name.

use analysis::{
    TestRow,
    quarantine::{self, also_skipped},
    triage::Act,
};
use chrono::Utc;
use model::{Filter, Id, text};

use super::{Draft, Triage, expiry};
use crate::{
    Error, Result, compute,
    queries::{Freshness, Snapshot},
};

const QUARANTINE_DAYS: u32 = 14;

impl Triage {
    pub(super) async fn quarantine(
        &self,
        filter: &Filter,
        wanted: &str,
        days: Option<u32>,
        reason: &str,
    ) -> Result<Draft> {
        let days = expiry(days, QUARANTINE_DAYS)?;
        // A filter could pick just the runs in which a broken test looks flaky.
        let snapshot = self.queries.snapshots.get(&Filter::of(filter.project.as_deref()), Freshness::Exact).await?;
        let (advice, own) = (self.queries.advice(&snapshot).await?.advice, snapshot.clone());
        let tests = compute(move || own.tests().clone()).await?;
        let test = find_test(&snapshot, wanted)?;
        let refusal = |objection| Error::Invalid(format!("\"{}\" {objection}", text::one_line(&test.name)));
        let mut entry = quarantine::Entry::new(test, reason.into(), Utc::now(), days).map_err(refusal)?;
        // It replaces one that was made under an id that the test has had.
        let listed = self.queries.decisions.quarantined(Some(&test.project)).await?;
        let subject = listed.iter().map(|entry| entry.id).find(|id| test.former_ids.contains(id));
        entry.id = subject.unwrap_or(test.id);

        let hidden = advice.iter().filter(|advice| advice.is_hidden_by_skipping(test.id)).map(|advice| {
            format!("this hides a known cause ({}): see `flakescope recommend {}`", advice.reason, advice.id)
        });
        let alike = also_skipped(test, &tests).into_iter().map(|other| {
            format!("the test runner may not tell it from {}, and skip that too", text::one_line(&other.name))
        });
        let mut draft = Draft::new(&test.project, entry.id, &test.title(), Act::Quarantine(entry));
        draft.warnings = hidden.chain(alike).collect();
        Ok(draft)
    }

    pub(super) async fn release(&self, filter: &Filter, wanted: &str) -> Result<Draft> {
        let entries = self.queries.decisions.quarantined(filter.project.as_deref()).await?;
        let entry = pick(&entries, wanted, |entry| (entry.id, &entry.name))?;
        Ok(Draft::new(&entry.project, entry.id, &entry.name, Act::Release))
    }

    pub(super) async fn rename(&self, filter: &Filter, from: Id) -> Result<Draft> {
        let snapshot = self.queries.snapshots.get(filter, Freshness::Exact).await?;
        let found = compute(move || snapshot.renames().iter().find(|each| each.from_id == from).cloned()).await?;
        let draft = found.and_then(|own| Some(Draft::new(&own.project, own.to_id, &own.to, Act::Rename(own.renamed?))));
        draft
            .ok_or_else(|| Error::NotFound(format!("no rename of {from} is suggested: `flakescope rename` lists them")))
    }
}

/// An id from before a test's identity was read better still names it.
pub(super) fn find_test<'a>(snapshot: &'a Snapshot, wanted: &str) -> Result<&'a TestRow> {
    let (tests, id) = (snapshot.tests(), wanted.parse::<Id>().ok());
    let formerly = |_: &Error| tests.iter().find(|test| id.is_some_and(|id| test.former_ids.contains(&id)));
    pick(tests, wanted, |row| (row.id, &row.name)).or_else(|error| formerly(&error).ok_or(error))
}

/// The one item that has this id or this name, or else the one that has it in its name, in any case.
fn pick<'a, T>(items: &'a [T], wanted: &str, key: impl Fn(&T) -> (Id, &str)) -> Result<&'a T> {
    let (id, lowercase) = (wanted.parse().ok(), wanted.to_lowercase());
    type Way<'w> = &'w dyn Fn(Id, &str) -> bool;
    let ways: [Way<'_>; 4] = [
        &|own, name| Some(own) == id || name == wanted,
        &|_, name| name.to_lowercase() == lowercase,
        &|_, name| name.contains(wanted),
        &|_, name| name.to_lowercase().contains(&lowercase),
    ];
    let mut found =
        ways.iter().map(|is_it| Vec::from_iter(items.iter().filter(|item| is_it(key(item).0, key(item).1))));
    match &found.find(|found| !found.is_empty()).unwrap_or_default()[..] {
        [only] => Ok(only),
        [] => Err(Error::NotFound(format!("no test matches {wanted:?}"))),
        all => {
            let some = all.iter().take(5).map(|item| format!("\n  {}  {}", key(item).0, text::one_line(key(item).1)));
            Err(Error::Invalid(format!(
                "{} tests match {wanted:?}; name one by its id:{}",
                all.len(),
                String::from_iter(some)
            )))
        }
    }
}

//! Takes a claim that a cause is fixed, and records what the runs then make of it.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use analysis::triage::{Act, Ancestry, Cause, Fix, Stage};
use model::Filter;

use super::{Draft, Triage, ancestry};
use crate::{
    Error, Result, compute,
    queries::{Freshness, Placed},
};

const PAUSE: Duration = Duration::from_secs(1);
/// A repository may come to know a commit, though nothing is stored.
const LOOK_ANYWAY: Duration = Duration::from_secs(60);

impl Triage {
    pub(super) async fn claim_fix(&self, cause: &Cause, commit: &str) -> Result<Fix> {
        let commit = commit.trim().to_lowercase();
        if !ancestry::is_commit(&commit) {
            return Err(Error::Invalid("give the commit as at least 7 hexadecimal digits of its id".into()));
        }
        let told = self.place(cause, &commit, Freshness::Exact).await?;
        let (whole, footprint) = (self.queries.whole(&cause.project, Freshness::Exact).await?, cause.footprint.clone());
        compute(move || {
            let fix = whole.analysis.fix(&footprint, commit, &told);
            match whole.analysis.watch(&footprint, &fix, &told, None) {
                watch if watch.failed_in.is_some() => Err(Error::Invalid(format!("That is not the fix. {watch}"))),
                _ => Ok(fix),
            }
        })
        .await?
    }

    async fn place(&self, cause: &Cause, fix: &str, freshness: Freshness) -> Result<Ancestry> {
        let (whole, footprint) = (self.queries.whole(&cause.project, freshness).await?, cause.footprint.clone());
        let commits = compute(move || whole.analysis.commits_to_place(&footprint)).await?;
        let Placed(before) = self.queries.database.get(&cause.project, fix).await?.unwrap_or_default();
        let mut told = Placed(before.clone());
        ancestry::place(&self.executions.folder, &self.queries.sources, fix, commits, &mut told.0).await;
        if told.0 != before {
            self.queries.database.put(&cause.project, fix, &told).await?;
        }
        Ok(told.0)
    }

    /// Records each fix that the runs have confirmed, or in spite of which it has failed again.
    pub async fn settle_fixes(&self, freshness: Freshness) -> Result<()> {
        let journal = self.queries.database.journal().await?;
        let fixed = journal.standing(None).filter(|entry| matches!(entry.act, Act::Fix(_)));
        for project in BTreeSet::from_iter(fixed.map(|entry| &entry.project)) {
            let filter = Filter::of(Some(project));
            let snapshot = self.queries.snapshots.get(&filter, freshness).await?;
            let causes = async || Ok::<_, Error>(self.queries.all_causes(&snapshot, &filter, freshness).await?.0);
            for cause in causes().await?.iter().filter(|cause| cause.settled.is_none()) {
                if let Some((_, fix)) = &cause.said_fixed {
                    self.place(cause, &fix.commit, freshness).await?;
                }
            }
            loop {
                let journal = self.queries.database.journal().await?;
                let is_new = |(cause, act): &(&Cause, Act)| {
                    let is_same = |other: &Act| match (act, other) {
                        (Act::Confirm { fix, .. }, Act::Confirm { fix: told, .. }) => fix == told,
                        (Act::FailAgain { fix, .. }, Act::FailAgain { fix: told, .. }) => fix == told,
                        _ => false,
                    };
                    !journal.about(project, cause.subjects.clone()).iter().any(|entry| is_same(&entry.act))
                };
                let causes = causes().await?;
                let Some((cause, act)) = causes.iter().filter_map(|cause| Some((cause, outcome(cause)?))).find(is_new)
                else {
                    break;
                };
                self.note(&journal, Draft::about(cause, act)).await?;
            }
        }
        Ok(())
    }

    /// Never ends.
    pub async fn watch_fixes(&self) {
        let (database, mut looked) = (&self.queries.database, None::<(_, Instant)>);
        loop {
            let began = Instant::now();
            let look = async {
                let state = (database.revision().await?, database.store().await?.journal_stamp().await?);
                if looked.is_none_or(|(seen, when)| seen != state || when.elapsed() > LOOK_ANYWAY) {
                    self.settle_fixes(Freshness::Recent).await?;
                    looked = Some((state, began));
                }
                Ok::<_, Error>(())
            };
            if let Err(error) = look.await {
                tracing::warn!(error = error.in_full(), "cannot look at the fixes yet");
            }
            // It takes a fifth of the time at most.
            tokio::time::sleep(PAUSE.max(4 * began.elapsed()).min(LOOK_ANYWAY)).await;
        }
    }
}

fn outcome(cause: &Cause) -> Option<Act> {
    let (&(fix, _), watch) = cause.said_fixed.as_ref().zip(cause.fix.as_ref())?;
    match cause.stage {
        Stage::Confirmed => Some(Act::Confirm { fix, passes: watch.passes }),
        Stage::FailedAgain => Some(Act::FailAgain { fix, run: watch.failed_in.as_ref()?.id }),
        _ => None,
    }
}

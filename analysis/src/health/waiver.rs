//! Letting one named failure through a branch's gate.

use std::{fmt, sync::Arc};

use model::{History, Id, Outcome, Reports, RunOutcome, StoredRun, TestKind, Time};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Health, Policy};
use crate::{Analysis, Exclusions, Footprint};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Waiver {
    pub branch: String,
    pub until: Time,
    /// As the failure was when it was waived. The same test failing in another way is not covered.
    pub footprint: Footprint,
}

/// A waiver as it is shown beside a verdict.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Waiver)]
pub struct WaiverNote {
    /// For `undo`.
    pub id: Id,
    pub failure: String,
    pub by: String,
    pub reason: String,
    #[schema(value_type = String, format = DateTime)]
    pub until: Time,
}

impl fmt::Display for WaiverNote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { failure, by, reason, until, .. } = self;
        write!(f, "{by} waived \"{failure}\" until {}: {reason}", until.date_naive())
    }
}

impl Analysis {
    /// Opens the gate if it would be open had the waived failures not happened.
    pub fn waive(&self, health: &mut Health, waivers: Vec<(&Waiver, WaiverNote)>, policy: &Policy, also: &Exclusions) {
        let (waivers, notes): (Vec<&Waiver>, _) = waivers.into_iter().unzip();
        health.waivers = notes;
        if health.passes || waivers.is_empty() {
            return;
        }
        let whole = self.judging();
        let mend = |stored: &Arc<StoredRun>| {
            let is_own = stored.run.speaks_for_branch() && stored.run.branch.as_ref() == Some(&health.branch);
            let is_red = stored.run.outcome == RunOutcome::Failed;
            if is_own && is_red { Arc::new(whole.without(stored, &waivers)) } else { stored.clone() }
        };
        let history =
            History { tests: whole.history.tests.clone(), runs: whole.history.runs.iter().map(mend).collect() };
        let since = self.history.runs.first().map_or(Time::MIN_UTC, |first| first.run.started);
        health.waived = Self::showing(history, since, also).health(&health.branch, health.at, policy).passes;
        health.passes = health.waived;
    }

    /// The run as it would have been. It turns green only where all of its results are known.
    fn without(&self, stored: &StoredRun, waivers: &[&Waiver]) -> StoredRun {
        let (footprints, mut mended) = (|| waivers.iter().map(|waiver| &waiver.footprint), stored.clone());
        let failed = || (0..stored.outcomes.len()).filter(|at| stored.outcomes[*at] == Outcome::Failed);
        let is_waived = |at: &usize| footprints().any(|own| self.is_failure_of(own, stored.result(*at)));
        let is_wrapper = |at: &usize| self.history.test(stored.tests[*at]).test.kind() == TestKind::TestStep;
        mended.failures.retain(|failure| {
            !footprints().any(|own| own.fails_job && own.has_place(&stored.run) && own.has_error(Some(failure)))
        });
        let has_any = mended.failures.len() < stored.failures.len() || failed().any(|at| is_waived(&at));
        let is_all = has_any && mended.failures.is_empty() && failed().all(|at| is_waived(&at) || is_wrapper(&at));
        for at in failed().filter(|at| is_all || is_waived(at)) {
            mended.outcomes[at] = Outcome::Passed;
        }
        mended.details.retain(|(at, _)| mended.outcomes[*at as usize] == stored.outcomes[*at as usize]);
        if is_all && matches!(stored.run.reports, Reports::Whole | Reports::FailuresOnly) {
            mended.run.outcome = RunOutcome::Passed;
        }
        mended
    }
}

//! What the stored runs say about an experiment before it starts.

use std::sync::Arc;

use analysis::Rate;
use anyhow::Result;
use foldhash::HashSet;
use model::{Dimension, Filter, History, Id, Outcome, Phase, Run, RunOutcome, StoredRun, Trigger, Verification};

use super::{
    Experiment,
    trials::{identity, is_target},
};
use crate::{
    app::App,
    ask::{Freshness, compute},
    runs::PULL_REQUEST,
};

#[derive(Clone, Debug, Default)]
pub(in crate::runs) struct Prior {
    pub(super) failures: Rate,
    pub(super) duration_s: Option<f64>,
    /// Failures that were seen before, and so are not the candidate's doing.
    pub(super) known: HashSet<Id>,
}

impl App {
    pub(in crate::runs) async fn prior(self: &Arc<Self>, experiment: &Experiment) -> Result<Prior> {
        let job = self.suite(&experiment.suite)?.job(&experiment.suite).to_owned();
        let snapshot = self
            .snapshot(&Filter { project: Some(experiment.project.clone()), ..Filter::default() }, Freshness::Exact)
            .await?;
        let (tests, region) = (experiment.tests.clone(), experiment.baseline.settings.matrix.get("region").cloned());
        compute(move || prior(snapshot.analysis.history(), &job, &tests, region.as_deref())).await
    }
}

fn prior(history: &History, job: &str, tests: &[String], regions: Option<&[String]>) -> Prior {
    let targets: Vec<bool> = history.tests.iter().map(|stored| is_target(tests, stored.test.name())).collect();
    // A pull request may have failed by its own fault, and another verification's arms had settings of their own.
    let is_marked =
        |run: &Run| [PULL_REQUEST, Verification::DIMENSION].iter().any(|mark| run.dimensions.contains_key(*mark));
    let is_plain = |run: &Run| run.speaks_for_branch() || (run.trigger == Trigger::Experiment && !is_marked(run));
    let plain = history.retaining(is_plain);
    let is_placed =
        |region: Option<&Dimension>| regions.is_none_or(|all| region.is_some_and(|region| all.contains(&region.value)));
    let own: Vec<_> = plain.runs.iter().filter(|stored| stored.run.key.job == job).collect();
    let failed = |stored: &StoredRun| {
        let mut ran = stored
            .results()
            .filter(|r| targets[r.test() as usize] && r.outcome() != Outcome::Skipped && is_placed(r.region()))
            .peekable();
        let by_status = tests.is_empty()
            && stored.outcomes.is_empty()
            && stored.failures.iter().all(|failure| failure.phase != Phase::Setup);
        match (ran.peek(), stored.run.outcome) {
            (Some(_), _) => Some(ran.any(|result| result.outcome() != Outcome::Passed)),
            (None, outcome @ (RunOutcome::Passed | RunOutcome::Failed)) if by_status => {
                Some(outcome == RunOutcome::Failed)
            }
            (None, _) => None,
        }
    };
    let mut durations: Vec<f64> = own.iter().filter_map(|stored| stored.run.duration_s).collect();
    durations.sort_by(f64::total_cmp);
    let witnesses = if tests.is_empty() { own } else { plain.runs.iter().collect() };
    let of_tests = plain.runs.iter().flat_map(|stored| {
        stored.test_failures().map(|(result, failure)| (history.test(result.test()).test.fingerprint(), failure))
    });
    Prior {
        failures: witnesses.iter().filter_map(|stored| failed(stored)).collect(),
        duration_s: durations.get(durations.len() / 2).copied(),
        known: of_tests.map(|(test, failure)| identity(test, Some(failure))).collect(),
    }
}

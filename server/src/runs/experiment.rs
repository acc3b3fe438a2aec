//! What a verification compares: from the command line's pairs, or from a piece of advice.

use std::{collections::BTreeMap, sync::Arc};

use analysis::{
    Advice, AdviceKind, Rate,
    patch::{self, Setting},
};
use anyhow::Result;
use foldhash::HashSet;
use model::{Filter, History, Id, Outcome, RunOutcome, Trigger, text};
use runner::{Settings, Suite};
use serde::Serialize;

use super::trials::is_target;
use crate::{
    app::App,
    ask::{Freshness, Refusal, Snapshot, compute},
};

#[derive(Clone, Debug, Default, Serialize)]
pub(super) struct Side {
    pub(super) settings: Settings,
    /// Applied in a scratch worktree.
    pub(super) diff: String,
}

/// Two experiments that serialise alike are the same one, and the later resumes the earlier.
#[derive(Clone, Debug, Default, Serialize)]
pub(super) struct Experiment {
    pub(super) project: String,
    pub(super) suite: String,
    pub(super) baseline: Side,
    pub(super) candidate: Side,
    /// Names, or parts of names. Empty for the whole suite.
    pub(super) tests: Vec<String>,
    pub(super) recommendation: Option<Id>,
    pub(super) against_history: bool,
    /// Both arms run in a scratch worktree of this commit, and not in the checkout as it is.
    pub(super) commit: Option<String>,
}

/// What the stored runs say about an experiment before it starts.
#[derive(Clone, Debug, Default)]
pub(super) struct Prior {
    pub(super) failures: Rate,
    pub(super) duration_s: Option<f64>,
    /// Failures that were seen before, and so are not the candidate's doing.
    pub(super) known: HashSet<Id>,
}

impl Side {
    pub(super) fn describe(&self) -> BTreeMap<String, String> {
        let matrix = self.settings.matrix.iter().map(|(key, values)| (key.clone(), values.join(",")));
        let patched = self
            .diff
            .lines()
            .filter_map(|line| line.strip_prefix("+++ b/"))
            .map(|file| (file.to_owned(), "patched".into()));
        matrix.chain(self.settings.variables.clone()).chain(patched).collect()
    }
}

fn refuse<T>(why: String) -> Result<T> {
    Err(Refusal::Invalid(why).into())
}

impl App {
    /// Without a `suite`, the one whose job the advice is about, or the only one.
    pub(super) async fn experiment_for(
        self: &Arc<Self>,
        snapshot: &Arc<Snapshot>,
        id: Id,
        suite: Option<&str>,
    ) -> Result<Experiment> {
        let advice = self.find_advice(snapshot, id).await?;
        if !advice.changes_a_setting() || advice.kind == AdviceKind::LowerTimeout {
            return refuse(format!(
                "advice {id} ({}) changes no setting that should cure a failure. Test your own fix with --baseline and --candidate",
                advice.kind
            ));
        }
        let suites = &self.config.suites;
        let of_job = suites.iter().find(|(name, suite)| advice.jobs.iter().any(|job| job == suite.job(name)));
        let Some(name) =
            suite.or(of_job.or(suites.first_key_value().filter(|_| suites.len() == 1)).map(|(name, _)| name.as_str()))
        else {
            return refuse(format!(
                "name the suite to run: none in the config has the job {}",
                text::list(&advice.jobs)
            ));
        };
        let (suite, tied) = (self.suite(name)?, patch::settings_for(&advice, &self.config.settings));
        let (baseline, candidate) = match by_matrix(&advice, &suite).or_else(|| by_variable(&advice, &tied)) {
            Some((baseline, candidate)) => {
                (Side { settings: baseline, ..Side::default() }, Side { settings: candidate, ..Side::default() })
            }
            None if !suite.is_local() => {
                return refuse(format!(
                    "suite {name} runs on a CI service, where a patch cannot be applied: give the [[settings]] entry an `env`, or the suite a `region` in its matrix"
                ));
            }
            None => {
                let (app, standing, advice) =
                    (self.clone(), self.standing_advice(snapshot).await?.advice, advice.clone());
                let patch = compute(move || app.patch(&[&advice], &standing)).await?;
                if patch.diff.is_empty() {
                    return refuse(format!("there is no patch to test. {}", patch.notes.join(" ")));
                }
                (Side::default(), Side { diff: patch.diff, ..Side::default() })
            }
        };
        Ok(Experiment {
            project: advice.project,
            suite: name.into(),
            baseline,
            candidate,
            tests: advice.tests,
            recommendation: Some(id),
            ..Experiment::default()
        })
    }

    pub(super) async fn prior(self: &Arc<Self>, experiment: &Experiment) -> Result<Prior> {
        let job = self.suite(&experiment.suite)?.job(&experiment.suite).to_owned();
        let snapshot = self
            .snapshot(&Filter { project: Some(experiment.project.clone()), ..Filter::default() }, Freshness::Exact)
            .await?;
        let (tests, region) = (experiment.tests.clone(), experiment.baseline.settings.matrix.get("region").cloned());
        compute(move || prior(snapshot.analysis.history(), &job, &tests, region.as_deref())).await
    }
}

/// The suite's own list of regions against what the advice leaves of it.
fn by_matrix(advice: &Advice, suite: &Suite) -> Option<(Settings, Settings)> {
    let listed =
        suite.matrix.get("region").filter(|listed| listed.iter().any(|region| advice.regions.contains(region)))?;
    let left: Vec<String> = listed.iter().filter(|region| !advice.regions.contains(region)).cloned().collect();
    let left =
        Some(if left.is_empty() { advice.passing_regions.clone() } else { left }).filter(|left| !left.is_empty())?;
    let with = |regions: Vec<String>| Settings { matrix: [("region".into(), regions)].into(), ..Settings::default() };
    Some((with(listed.clone()), with(left)))
}

fn by_variable(advice: &Advice, tied: &[&Setting]) -> Option<(Settings, Settings)> {
    let (setting, name) = tied.iter().find_map(|setting| Some((setting, setting.env.clone()?)))?;
    let with = |value: String| Settings { variables: [(name.clone(), value)].into(), ..Settings::default() };
    match advice.current_s.zip(advice.proposed_s) {
        Some((current, proposed)) => Some((with(setting.spell(current)), with(setting.spell(proposed)))),
        // The baseline keeps the list that the repository has.
        None => {
            (!advice.passing_regions.is_empty()).then(|| (Settings::default(), with(advice.passing_regions.join(" "))))
        }
    }
}

fn prior(history: &History, job: &str, tests: &[String], regions: Option<&[String]>) -> Prior {
    let targets: Vec<bool> = history.tests.iter().map(|stored| is_target(tests, stored.test.name())).collect();
    // A pull request may have failed by its own fault, and another verification's arms had settings of their own.
    let is_plain = |run: &model::Run| {
        run.speaks_for_branch()
            || (run.trigger == Trigger::Experiment && !run.dimensions.contains_key(model::Verification::DIMENSION))
    };
    let plain = history.retaining(is_plain);
    let is_placed = |region: Option<&model::Dimension>| {
        regions.is_none_or(|all| region.is_some_and(|region| all.contains(&region.value)))
    };
    let own: Vec<_> = plain.runs.iter().filter(|stored| stored.run.key.job == job).collect();
    let failed = |stored: &model::StoredRun| {
        let mut ran = stored
            .results()
            .filter(|r| targets[r.test() as usize] && r.outcome() != Outcome::Skipped && is_placed(r.region()))
            .peekable();
        let by_status = tests.is_empty()
            && stored.outcomes.is_empty()
            && stored.failures.iter().all(|failure| failure.phase != model::Phase::Setup);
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
        known: of_tests.map(|(test, failure)| super::trials::identity(test, Some(failure))).collect(),
    }
}

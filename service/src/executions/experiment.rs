//! What a verification compares: from the command line's pairs, or from a piece of advice.

use std::collections::BTreeMap;

use analysis::{
    Advice, AdviceKind,
    experiment::{self, Prior},
    patch::{self, Setting},
};
use model::{Filter, Id, text};
use runner::{Checkout, Commit, Home, Settings, Suite};
use serde::Serialize;

use super::Executions;
use crate::{Error, Result, compute, queries::Freshness};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Side {
    pub settings: Settings,
    /// Applied in a scratch worktree.
    pub diff: String,
    /// In place of the experiment's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<Commit>,
}

/// Two experiments that serialise alike are the same one, and the later resumes the earlier. A new field must
/// therefore be left out while it has its default.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Experiment {
    pub project: String,
    pub suite: String,
    pub baseline: Side,
    pub candidate: Side,
    /// Names, or parts of names. Empty for the whole suite.
    pub tests: Vec<String>,
    pub recommendation: Option<Id>,
    pub against_history: bool,
    /// Both arms run in a scratch worktree of this commit, and not in the checkout as it is.
    pub commit: Option<Commit>,
}

impl Experiment {
    /// A patch is tried in a worktree, and a worktree needs a commit.
    pub fn pin_if_patched(&mut self, present: &Checkout) -> Result<()> {
        if self.commit.is_none() && !self.candidate.diff.is_empty() {
            let why = "a patch is tested in a worktree, so the config must be in a Git repository with a commit";
            self.commit = Some(present.commit.clone().ok_or_else(|| Error::Invalid(why.into()))?);
        }
        Ok(())
    }
}

impl Side {
    const COMMIT: &str = "commit";

    /// As [`Settings::from_pairs`], and `commit` takes whatever Git can name one by.
    pub fn from_pairs(suite: &Suite, home: &Home, pairs: &[(String, String)]) -> Result<Self> {
        let (commits, others): (Vec<_>, Vec<_>) = pairs.iter().cloned().partition(|(key, _)| key == Self::COMMIT);
        let named = |(_, name): &(String, String)| match Commit::try_from(name.clone()) {
            Ok(commit) if !suite.is_local() => Ok(commit),
            _ => Commit::named(home, name),
        };
        let commit = commits.last().map(named).transpose()?;
        Ok(Self { settings: Settings::from_pairs(suite, &others)?, commit, diff: String::new() })
    }

    pub(super) fn describe(&self) -> BTreeMap<String, String> {
        let matrix = self.settings.matrix.iter().map(|(key, values)| (key.clone(), values.join(",")));
        let patched = self
            .diff
            .lines()
            .filter_map(|line| line.strip_prefix("+++ b/"))
            .map(|file| (file.to_owned(), "patched".into()));
        let commit = self.commit.iter().map(|commit| (Self::COMMIT.into(), text::short_commit(commit.as_str()).into()));
        matrix.chain(self.settings.variables.clone()).chain(patched).chain(commit).collect()
    }
}

fn refuse<T>(why: String) -> Result<T> {
    Err(Error::Invalid(why))
}

impl Executions {
    /// What the stored runs say of it, if there are any.
    pub(super) async fn prior(&self, planned: &Experiment) -> Result<Prior> {
        if self.queries.database.store_if_any().await?.is_none() {
            return Ok(Prior::default());
        }
        let job = self.suite(&planned.suite)?.job(&planned.suite).to_owned();
        let snapshot = self.queries.snapshots.get(&Filter::of(Some(&planned.project)), Freshness::Exact).await?;
        let (tests, regions) = (planned.tests.clone(), planned.baseline.settings.matrix.get("region").cloned());
        compute(move || experiment::prior(snapshot.analysis.history(), &job, &tests, regions.as_deref())).await
    }

    /// Without a `suite`, the one whose job the advice is about, or the only one.
    pub(super) fn suite_for<'a>(&'a self, advice: &Advice, suite: Option<&'a str>) -> Result<&'a str> {
        let suites = &self.suites;
        let of_job = suites.iter().find(|(name, suite)| advice.jobs.iter().any(|job| job == suite.job(name)));
        let Some(name) =
            suite.or(of_job.or(suites.first_key_value().filter(|_| suites.len() == 1)).map(|(name, _)| name.as_str()))
        else {
            return refuse(format!(
                "name the suite to run: none in the config has the job {}",
                text::list(&advice.jobs)
            ));
        };
        Ok(name)
    }

    /// A suite on a CI service checks out what it is told to.
    pub fn ensure_it_takes_commits(&self, name: &str) -> Result<()> {
        match self.suite(name)? {
            suite if suite.is_local() || suite.passes_on("commit") => Ok(()),
            _ => refuse(format!("{name} cannot be pinned to a commit: none of its inputs has {{commit}}")),
        }
    }

    /// About the advice's tests, with arms that are yet to be given.
    pub async fn own_experiment_for(&self, filter: &Filter, id: Id, suite: Option<&str>) -> Result<Experiment> {
        let advice = self.queries.find_advice(&self.queries.snapshots.get(filter, Freshness::Exact).await?, id).await?;
        let suite = self.suite_for(&advice, suite)?.into();
        Ok(Experiment {
            project: advice.project,
            suite,
            tests: advice.tests,
            recommendation: Some(id),
            ..Experiment::default()
        })
    }

    /// The setting as it is, against what the advice makes of it.
    pub async fn experiment_for(&self, filter: &Filter, id: Id, suite: Option<&str>) -> Result<Experiment> {
        let snapshot = self.queries.snapshots.get(filter, Freshness::Exact).await?;
        let advice = self.queries.find_advice(&snapshot, id).await?;
        if !advice.changes_a_setting() || advice.kind == AdviceKind::LowerTimeout {
            return refuse(format!(
                "advice {id} ({}) changes no setting that should cure a failure. Prove your own fix with --candidate commit=COMMIT",
                advice.kind
            ));
        }
        let name = self.suite_for(&advice, suite)?;
        let (suite, tied) = (self.suite(name)?, patch::settings_for(&advice, &self.queries.patches.settings));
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
                let standing = self.queries.standing_advice(&snapshot).await?.advice;
                let (patches, advice) = (self.queries.patches.clone(), advice.clone());
                let patch = compute(move || patches.make(&[&advice], &standing)).await?;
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

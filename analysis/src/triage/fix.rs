//! "Fixed in COMMIT" is a claim, and the runs that contain the commit judge it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use foldhash::HashMap;
use model::{Run, Time, text};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Analysis, Footprint, Rate, RunLink,
    footprint::Sighting,
    stats::{MIN_SEGMENT, chance_of_none},
};

/// The chance of as many clean runs had nothing changed, below which a fix is confirmed.
const CONFIRMS: f64 = 0.05;
const MOST_NEEDED: usize = 1000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fix {
    /// In lower case, and perhaps only its first digits.
    pub commit: String,
    /// How often the cause showed, from its first failure until the fix.
    pub before: Rate,
    /// How long such a run took, on average.
    pub red_run_s: Option<f64>,
}

/// Whether each commit contains a fix, as far as a repository has said.
pub type Ancestry = BTreeMap<String, bool>;

/// What the runs that contain a fix say of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = FixWatch)]
pub struct Watch {
    pub commit: String,
    /// Runs in which the cause would have shown, and did not.
    pub passes: usize,
    /// So many confirm it.
    pub needed: usize,
    /// Runs that failed in another way or in a pull request, and so say nothing.
    pub other_failures: usize,
    /// The first run in which it failed again.
    pub failed_in: Option<RunLink>,
    /// Runs since its last failure of which it is not known whether they contain the fix.
    pub unplaced: usize,
}

impl fmt::Display for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (commit, clean) = (text::short_commit(&self.commit), text::count(self.passes, "run"));
        match (&self.failed_in, self.needed.saturating_sub(self.passes)) {
            (Some(run), _) => {
                return write!(f, "It failed again on {}, in a run that contains {commit}.", run.started.date_naive());
            }
            (None, 0) => write!(f, "It has not shown in {clean} with {commit}.")?,
            (None, 1) => write!(f, "It has passed {clean} with {commit}, and 1 more pass will confirm the fix.")?,
            (None, more) => {
                write!(f, "It has passed {clean} with {commit}, and {more} more passes will confirm the fix.")?
            }
        }
        if self.other_failures > 0 {
            write!(
                f,
                " {} with it failed in another way, or in a pull request.",
                text::count(self.other_failures, "run")
            )?;
        }
        if self.unplaced > 0 && self.passes < self.needed {
            write!(f, " {} cannot be shown to contain it.", text::count(self.unplaced, "newer run"))?;
        }
        Ok(())
    }
}

/// Tells which runs contain a fix.
struct Lineage<'a> {
    fix: &'a str,
    told: &'a Ancestry,
    /// By a branch and a commit of it: the index of the first run that had it.
    first_runs: HashMap<(Branch<'a>, &'a str), usize>,
    /// The same for the fix itself.
    landed: HashMap<Branch<'a>, usize>,
}

type Branch<'a> = ((&'a str, Option<&'a str>), Option<&'a str>);

fn branch_of(run: &Run) -> Branch<'_> {
    (run.scope(), run.branch.as_deref())
}

impl<'a> Lineage<'a> {
    fn of(analysis: &'a Analysis, fix: &'a str, told: &'a Ancestry) -> Self {
        let (mut first_runs, mut landed) = (HashMap::default(), HashMap::default());
        for (index, run) in analysis.history.runs.iter().map(|stored| &stored.run).enumerate() {
            let Some(commit) =
                run.commit.as_deref().filter(|_| run.code().is_some() && run.trigger != model::Trigger::Other)
            else {
                continue;
            };
            first_runs.entry((branch_of(run), commit)).or_insert(index);
            if is_same_commit(commit, fix) && run.trigger != model::Trigger::Experiment {
                landed.entry(branch_of(run)).or_insert(index);
            }
        }
        Self { fix, told, first_runs, landed }
    }

    /// A branch only grows, so without a repository's word a commit contains the fix if it first ran after it. A
    /// pull request can sit on any old base, which may run for the first time only then.
    fn contains(&self, run: &'a Run) -> Option<bool> {
        let (commit, branch) = (run.commit.as_deref()?, branch_of(run));
        let by_order = || {
            let is_later = self.first_runs.get(&(branch, commit))? > self.landed.get(&branch)?;
            (!is_later || run.speaks_for_branch()).then_some(is_later)
        };
        is_same_commit(commit, self.fix).then_some(true).or_else(|| self.told.get(commit).copied()).or_else(by_order)
    }
}

/// CI systems and people both shorten them.
fn is_same_commit(a: &str, b: &str) -> bool {
    a.len().min(b.len()) >= 7 && a.bytes().zip(b.bytes()).all(|(a, b)| a.eq_ignore_ascii_case(&b))
}

impl Analysis {
    pub fn fix(&self, footprint: &Footprint, commit: String, told: &Ancestry) -> Fix {
        let (lineage, run) = (Lineage::of(self, &commit, told), |index: usize| &self.history.runs[index].run);
        let mut before = self.sightings(footprint);
        before.retain(|(index, seen)| *seen != Sighting::Obscured && lineage.contains(run(*index)) != Some(true));
        let red = before.iter().filter(|(_, seen)| *seen == Sighting::Present);
        let seconds: Vec<f64> = red.filter_map(|(index, _)| run(*index).duration_s).collect();
        Fix {
            before: before.iter().map(|(_, seen)| *seen == Sighting::Present).skip_while(|failed| !failed).collect(),
            red_run_s: (!seconds.is_empty()).then(|| seconds.iter().sum::<f64>() / seconds.len() as f64),
            commit,
        }
    }

    /// Once it was `confirmed`, later runs are taken to contain it: its own first run leaves the history in time.
    pub fn watch(&self, footprint: &Footprint, fix: &Fix, told: &Ancestry, confirmed: Option<Time>) -> Watch {
        let is_enough = |passes: &usize| chance_of_none(fix.before, *passes) < CONFIRMS;
        let needed = (MIN_SEGMENT..MOST_NEEDED).find(is_enough).unwrap_or(MOST_NEEDED);
        let mut watch =
            Watch { commit: fix.commit.clone(), passes: 0, needed, other_failures: 0, failed_in: None, unplaced: 0 };
        let lineage = Lineage::of(self, &fix.commit, told);
        for (index, seen) in self.sightings(footprint) {
            let run = &self.history.runs[index].run;
            let is_later = confirmed.is_some_and(|confirmed| run.started > confirmed) && footprint.has_place(run);
            match (lineage.contains(run).or(is_later.then_some(true)), seen) {
                (Some(true), Sighting::Present) => drop(watch.failed_in.get_or_insert_with(|| run.into())),
                (Some(true), Sighting::Absent) => watch.passes += 1,
                (Some(true), Sighting::Obscured) => watch.other_failures += 1,
                (Some(false), _) | (None, Sighting::Present) => watch.unplaced = 0,
                (None, _) => watch.unplaced += 1,
            }
        }
        watch
    }

    /// The commits, each with its repository, of the runs that say something about a cause. The newest are first.
    pub fn commits_to_place(&self, footprint: &Footprint) -> Vec<(String, Option<String>)> {
        let runs = self.sightings(footprint).into_iter().rev().map(|(index, _)| &self.history.runs[index].run);
        let mut seen = BTreeSet::new();
        let commits = runs.filter_map(|run| Some((run.commit.clone()?, run.repository.clone())));
        commits.filter(|(commit, _)| seen.insert(commit.clone())).collect()
    }
}

use std::{collections::BTreeMap, time::Duration};

use model::Window;
use serde::Deserialize;

use crate::{JobNames, stats::MIN_SEGMENT};

/// `[health]` in the config.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// The jobs that must be green. Each must have reports, and `"e2e (os=linux)"` names one leg of a matrix. By
    /// default, every job that ran on the branch within `days` is required, so a retired job is `stale` for that long
    /// and then is not missed.
    pub required_jobs: Vec<String>,
    /// Jobs that nothing waits for. They hold no gate, and their failures cost nothing. `*` stands for any text.
    pub non_blocking_jobs: JobNames,
    /// How many days a verdict looks back. The default is 30.
    pub days: u32,
    /// The fewest finished runs that a job is judged on. The default is 3.
    pub min_runs: usize,
    /// A job whose newest finished run is this old is stale. The default is `"7d"`.
    #[serde(with = "humantime_serde")]
    pub max_age: Duration,
    /// A flaky branch closes the gate where a job's share of red runs is higher than this, from 0 to 1. By default it
    /// never does.
    pub max_flake_rate: Option<f64>,
    /// The branch that regressions are measured against. By default it is the previous release, by the numbers in its
    /// name.
    pub against: Option<String>,
    /// What differs for single branches, by their names.
    pub branches: BTreeMap<String, BranchPolicy>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BranchPolicy {
    /// Replaces the list in `[health]` for this branch.
    pub required_jobs: Option<Vec<String>>,
    /// Replaces the branch in `[health]` for this branch.
    pub against: Option<String>,
}

impl Default for Policy {
    fn default() -> Self {
        let max_age = Duration::from_secs(7 * 86_400);
        Self {
            required_jobs: Vec::new(),
            non_blocking_jobs: JobNames::default(),
            days: Window::DEFAULT_DAYS,
            min_runs: MIN_SEGMENT,
            max_age,
            max_flake_rate: None,
            against: None,
            branches: Default::default(),
        }
    }
}

impl Policy {
    /// A job that it both requires and says to block nothing.
    pub fn contradiction(&self) -> Option<&String> {
        let of_branches = self.branches.values().filter_map(|own| own.required_jobs.as_ref()).flatten();
        self.required_jobs.iter().chain(of_branches).find(|job| self.non_blocking_jobs.has(job))
    }

    pub(super) fn required_on(&self, branch: &str) -> &[String] {
        self.branches.get(branch).and_then(|own| own.required_jobs.as_ref()).unwrap_or(&self.required_jobs)
    }

    /// The branch that it names to measure this one against.
    pub(super) fn baseline_of(&self, branch: &str) -> Option<&str> {
        let own = self.branches.get(branch).and_then(|own| own.against.as_deref());
        own.or(self.against.as_deref()).filter(|against| *against != branch)
    }
}

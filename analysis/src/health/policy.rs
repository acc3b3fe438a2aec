use std::{collections::BTreeMap, time::Duration};

use model::Window;
use serde::Deserialize;

use crate::{JobNames, stats::MIN_SEGMENT};

/// `[health]` in the config.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// With none, every job that ran on the branch within `days` is required.
    pub required_jobs: Vec<String>,
    /// Nothing waits for these, so they hold no gate and their failures cost nothing.
    pub non_blocking_jobs: JobNames,
    /// How far back a verdict looks.
    pub days: u32,
    /// The fewest finished runs that a job is judged on.
    pub min_runs: usize,
    /// A job whose newest finished run is this old is stale.
    #[serde(with = "humantime_serde")]
    pub max_age: Duration,
    /// With one, a flaky branch closes the gate where a job's share of red runs is higher.
    pub max_flake_rate: Option<f64>,
    /// The branch that regressions are measured against. By default, the release branch before this one.
    pub against: Option<String>,
    /// What differs for single branches, by their names.
    pub branches: BTreeMap<String, BranchPolicy>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BranchPolicy {
    pub required_jobs: Option<Vec<String>>,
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

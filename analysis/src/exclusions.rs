//! What the team has said does not count: jobs that nothing waits for, and the runs of an incident.

use model::{Run, Time};
use regex::RegexSet;
use serde::Deserialize;

#[derive(Clone, Debug, Default)]
pub struct Exclusions {
    /// Their failures cost nothing.
    pub non_blocking: JobNames,
    pub incidents: Vec<Incident>,
}

/// A span of time in which a project's runs say nothing about its tests.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Incident {
    pub project: String,
    pub since: Time,
    pub until: Time,
}

impl Incident {
    pub(crate) fn covers(&self, run: &Run) -> bool {
        run.key.project == self.project && (self.since..=self.until).contains(&run.started)
    }
}

impl From<JobNames> for Exclusions {
    fn from(non_blocking: JobNames) -> Self {
        Self { non_blocking, incidents: Vec::new() }
    }
}

/// Names of jobs or of their legs, in which `*` stands for any text.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct JobNames(RegexSet);

impl JobNames {
    pub(crate) fn has(&self, name: &str) -> bool {
        self.0.is_match(name)
    }
}

impl TryFrom<Vec<String>> for JobNames {
    type Error = regex::Error;

    fn try_from(names: Vec<String>) -> Result<Self, regex::Error> {
        RegexSet::new(names.iter().map(|name| format!("^{}$", regex::escape(name).replace(r"\*", ".*")))).map(Self)
    }
}

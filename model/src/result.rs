use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Dimension, Failure, Id};

/// A test, under the name that stays the same from run to run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Test {
    suite: String,
    classname: String,
    name: String,
    fingerprint: Id,
}

impl Test {
    pub fn new(suite: impl Into<String>, classname: impl Into<String>, name: impl Into<String>) -> Self {
        let (suite, classname, name) = (suite.into(), classname.into(), name.into());
        // Ginkgo and Go repeat the suite as the class name, and TestGrid has no class name: it is one test.
        let class = if classname == suite { "" } else { &classname };
        let fingerprint = Id::of([suite.as_str(), class, name.as_str()]);
        Self { suite, classname, name, fingerprint }
    }

    pub fn suite(&self) -> &str {
        &self.suite
    }

    pub fn classname(&self) -> &str {
        &self.classname
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Equal for the same test, within a project.
    pub fn fingerprint(&self) -> Id {
        self.fingerprint
    }

    /// Its id in reports and links.
    pub fn id_in(&self, project: &str) -> Id {
        Id::of([project.as_bytes(), &self.fingerprint.to_bits().to_le_bytes()])
    }
}

/// The numbers are stored: never change one.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::FromRepr,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[repr(u8)]
pub enum Outcome {
    Passed = 0,
    Failed = 1,
    /// Not run, or stopped from outside: it says nothing about the test.
    Skipped = 2,
    /// Passed after a failed attempt in the same run, which is direct evidence of a flake.
    Retried = 3,
}

/// One wait or action of a test or a job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Step {
    /// With names and ids normalised away, so that it is the same in every run.
    pub text: String,
    pub duration_s: Option<f64>,
    /// The limit that ran out. Known only where the step timed out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit_s: Option<f64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
}

/// What only some results have. Most are "passed, 12 ms" and carry none of it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Detail {
    /// The result's own region, which beats its run's.
    pub region: Option<Dimension>,
    pub steps: Vec<Step>,
    /// Every failed result has one. For a retried result it is the failed attempt, where the report kept it.
    pub failure: Option<Failure>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TestResult {
    pub test: Arc<Test>,
    pub outcome: Outcome,
    pub duration_s: Option<f64>,
    pub detail: Option<Box<Detail>>,
}

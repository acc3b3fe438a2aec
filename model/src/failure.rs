use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Id, text};

/// What kind of thing went wrong.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumIter,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Category {
    SkuUnavailable,
    Capacity,
    Quota,
    Throttled,
    Auth,
    DeleteTimeout,
    ProvisionTimeout,
    Timeout,
    ImagePull,
    Network,
    CloudError,
    Conflict,
    ResourceExhausted,
    Crash,
    Build,
    RunnerLost,
    Assertion,
    #[default]
    Unknown,
    UiElement,
    Browser,
    Exception,
    NotFound,
    InvalidConfig,
    ServiceUnavailable,
    PortInUse,
    Deadlock,
    Leak,
    ContainerStart,
    Unschedulable,
    DependencyDownload,
    Lint,
}

impl Category {
    pub fn is_timeout(self) -> bool {
        matches!(self, Self::DeleteTimeout | Self::ProvisionTimeout | Self::Timeout)
    }

    /// It says how the test noticed that something was wrong, and not what was.
    pub fn is_symptom(self) -> bool {
        matches!(self, Self::Assertion | Self::UiElement | Self::Exception | Self::Unknown)
    }

    /// The cloud refused for a reason that another region may not have.
    pub fn is_regional(self) -> bool {
        matches!(self, Self::SkuUnavailable | Self::Capacity | Self::Quota)
    }

    /// Plainly the cloud's or the CI system's doing. A refused connection, a denied permission or a missing image
    /// is left out, since a change to the code causes those just as well.
    pub fn is_infrastructure(self) -> bool {
        self.is_regional() || matches!(self, Self::Throttled | Self::CloudError | Self::RunnerLost)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Provider {
    Azure,
    Aws,
    Gcp,
}

/// What the rules make of one text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Diagnosis {
    pub category: Category,
    /// Equal for the same error with other names, ids, regions and numbers.
    pub signature: Id,
    /// The text says nothing by itself ("exit status 1") and no step or location narrows it: it excuses nothing.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub generic: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider: Option<Provider>,
    /// The provider's error code.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sku: Option<String>,
    /// The limit that ran out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_s: Option<f64>,
    /// The limit is that of the whole suite or job, and the test was only running when it ran out.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub cut_off: bool,
}

/// When, in the life of a test or a job, it failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Phase {
    Setup,
    #[default]
    Body,
    /// After a body that passed.
    Cleanup,
}

/// A place in the tested project's source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Location {
    pub file: String,
    pub line: Option<u32>,
}

impl Location {
    /// Its path from the root of the repository `OWNER/NAME`. None for a file outside it, such as a dependency's.
    pub fn within(&self, repository: &str) -> Option<String> {
        let (file, name) = (self.file.replace('\\', "/"), repository.rsplit('/').next()?);
        let is_absolute = file.starts_with('/') || file.get(1..3) == Some(":/");
        // GitHub's runners check out into NAME/NAME.
        let checkout = [format!("/{name}/{name}/"), format!("/{name}/")];
        let path = match is_absolute {
            true => checkout.iter().find_map(|root| file.split_once(root))?.1,
            false => file.trim_start_matches("./"),
        };
        let is_inside = !path.is_empty() && path.split('/').all(|part| part != "..") && !file.contains("/pkg/mod/");
        is_inside.then(|| path.into())
    }
}

/// A better explanation than the symptom, found among the run's artifacts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct RootCause {
    /// Redacted and short.
    pub excerpt: String,
    /// The artifact's path within the run.
    pub artifact: String,
    pub line: Option<u32>,
    pub url: Option<String>,
    pub diagnosis: Diagnosis,
}

/// What a fix needs beyond the message. It is redacted and bounded, and no judgement rests on it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Evidence {
    /// The error's class, such as `java.net.SocketException`.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub error_type: Option<String>,
    /// Absent where the message holds all of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace: Option<String>,
    /// The end of what the test printed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    /// The test's own, and its suite's random seed.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub properties: BTreeMap<String, String>,
    /// For a failure of the job itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<LogEvidence>,
    /// Where the report says: the `machine`, the `shard`, and the test that it lists `before` this one.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub circumstances: BTreeMap<String, String>,
}

/// The lines of a job's log that tell why it failed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct LogEvidence {
    pub excerpt: String,
    /// The error's line in the log, from 1. Null where only the log's end was read.
    pub line: Option<u64>,
    /// To that line, where the CI service has such links, and otherwise to the log.
    pub url: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Failure {
    /// The symptom as printed, redacted and bounded. Kept so that better rules can read it again.
    pub message: String,
    /// The step that failed, normalised as in [`Step::text`](crate::Step::text).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
    pub phase: Phase,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
    /// Of the message together with its step.
    pub symptom: Diagnosis,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub root_cause: Option<Box<RootCause>>,
    /// The group of near-duplicates that it joined on arrival.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Box<Evidence>>,
}

impl Failure {
    /// The message of a job that failed and left nothing that says why.
    pub const UNEXPLAINED: &str = "The job failed";

    /// Why no test is named where [`Self::hides_tests`], and the step of a GitHub workflow that would change that.
    pub const NO_TESTS: &str = "It uploaded no test report, and its log has no output of a runner that flakescope knows. \
        Have the runner write JUnit XML. On GitHub, then add this step after the tests:";
    pub const UPLOAD_STEP: &str = "- { uses: actions/upload-artifact@v6, if: always(), \
        with: { name: \"junit-${{ github.job }}-${{ strategy.job-index }}\", path: \"**/junit*.xml\" } }";

    /// For a failure of a job that has no results: a step that runs tests failed, and not for a reason outside them.
    pub fn hides_tests(&self) -> bool {
        self.phase == Phase::Body && self.category().is_symptom()
    }

    /// Of the root cause where one was found, and otherwise of the symptom.
    pub fn diagnosis(&self) -> &Diagnosis {
        self.root_cause.as_ref().map_or(&self.symptom, |root| &root.diagnosis)
    }

    /// The text that [`Self::diagnosis`] was made from.
    pub fn text(&self) -> &str {
        self.root_cause.as_ref().map_or(&self.message, |root| &root.excerpt)
    }

    /// [`Self::text`] as it is quoted for people, in at most `max` characters.
    pub fn example(&self, max: usize) -> String {
        text::elide(&text::unpacked(self.text()), max).into_owned()
    }

    /// Whether it says enough to tell its error from others.
    pub fn is_specific(&self) -> bool {
        !self.diagnosis().generic && !self.text().is_empty()
    }

    pub fn category(&self) -> Category {
        self.diagnosis().category
    }

    pub fn signature(&self) -> Id {
        self.diagnosis().signature
    }

    /// A failure that joined no cluster is one of its own.
    pub fn cluster_id(&self) -> Id {
        self.cluster.unwrap_or_else(|| self.signature())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn within(repository: &str, file: &str) -> Option<String> {
        Location { file: file.into(), line: None }.within(repository)
    }

    #[test]
    fn a_path_is_made_relative_to_the_checkout() {
        for file in [
            "/home/runner/work/shop/shop/e2e/a.go",
            "/go/src/example.test/shop/e2e/a.go",
            r"D:\a\shop\shop\e2e\a.go",
            "./e2e/a.go",
        ] {
            assert_eq!(within("acme/shop", file).as_deref(), Some("e2e/a.go"), "{file}");
        }
        for file in ["/go/pkg/mod/example.test/shop/v2@v2.0.0/a.go", "/usr/lib/a.py", "../a.go"] {
            assert_eq!(within("acme/shop", file), None, "{file}");
        }
    }
}

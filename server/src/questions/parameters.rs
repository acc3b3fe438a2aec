//! What questions and pages take beside the filters. The comments on the fields are their documentation in the API.

use analysis::{
    Status,
    quarantine::Runner,
    views::{RunQuery, TestOrder, TestQuery},
};
use model::{Category, Id, RunOutcome, Time};
use serde::{Deserialize, Deserializer};
use utoipa::IntoParams;

use crate::filter::{DateOrTime, end};

#[derive(Deserialize, IntoParams)]
pub(crate) struct ById {
    /// As the lists give it
    #[param(value_type = String, pattern = "^[0-9a-fA-F]{16}$")]
    pub(crate) id: Id,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct OfProject {
    /// Only this project
    pub(crate) project: Option<String>,
}

#[derive(Deserialize, IntoParams)]
pub(crate) struct OfPull {
    /// The pull request's number
    pub(crate) number: u32,
    /// Only this repository, as OWNER/NAME
    pub(crate) repository: Option<String>,
}

#[derive(Deserialize, IntoParams)]
pub(crate) struct Tests {
    /// Words that must all be in the name, the class name or the suite
    q: Option<String>,
    /// Only tests with this status
    #[param(inline)]
    status: Option<Status>,
    /// Only this suite
    #[serde(default, deserialize_with = "even_if_empty")]
    suite: Option<String>,
    /// The order; the worst first by default
    #[param(inline)]
    sort: Option<TestOrder>,
}

impl From<Tests> for TestQuery {
    fn from(Tests { q, status, suite, sort }: Tests) -> Self {
        Self { search: q.unwrap_or_default(), status, suite, order: sort.unwrap_or_default() }
    }
}

#[derive(Deserialize, IntoParams)]
pub(crate) struct Runs {
    /// The run's outcome; with `test` or `suite`, theirs, where a retried pass counts as failed
    #[param(inline)]
    outcome: Option<RunOutcome>,
    /// Only runs that ran this test
    #[param(value_type = Option<String>, pattern = "^[0-9a-fA-F]{16}$")]
    test: Option<Id>,
    /// Only this suite
    #[serde(default, deserialize_with = "even_if_empty")]
    suite: Option<String>,
    /// Only runs with a failure of this cluster
    #[param(value_type = Option<String>, pattern = "^[0-9a-fA-F]{16}$")]
    cluster: Option<Id>,
    /// Only runs of this pull request
    pr: Option<u32>,
}

impl From<Runs> for RunQuery {
    fn from(Runs { outcome, test, suite, cluster, pr }: Runs) -> Self {
        Self { outcome, test, suite, cluster, pr: pr.map(u64::from) }
    }
}

fn even_if_empty<'de, D: Deserializer<'de>>(text: D) -> Result<Option<String>, D::Error> {
    String::deserialize(text).map(Some)
}

#[derive(Deserialize, IntoParams)]
pub(crate) struct Clusters {
    /// Words that must all be in one failure's message or root cause
    #[serde(default)]
    pub(crate) q: String,
    /// Only this category
    #[param(inline)]
    pub(crate) category: Option<Category>,
}

#[derive(Deserialize, IntoParams)]
pub(crate) struct By {
    /// `job` (the default), `branch`, `region`, or another dimension's name
    by: Option<String>,
}

impl By {
    pub(crate) fn dimension(&self) -> &str {
        self.by.as_deref().unwrap_or("job")
    }
}

#[derive(Deserialize, IntoParams)]
pub(crate) struct All {
    /// Also advice that was applied or dismissed
    #[serde(default)]
    pub(crate) all: bool,
}

#[derive(Deserialize, IntoParams)]
pub(crate) struct OfBranch {
    /// The branch to judge
    pub(crate) branch: String,
    /// Judge it as it was at this time, and not now
    #[serde(default, deserialize_with = "end")]
    #[param(value_type = Option<DateOrTime>, inline)]
    pub(crate) at: Option<Time>,
}

#[derive(Deserialize, IntoParams)]
pub(crate) struct TwoBranches {
    /// One branch
    pub(crate) branch: String,
    /// The other
    pub(crate) against: String,
}

#[derive(Deserialize, IntoParams)]
pub(crate) struct ForRunner {
    /// Give, as plain text, what makes this runner skip the active entries
    #[param(inline)]
    pub(crate) r#for: Option<Runner>,
}

#[derive(Deserialize, IntoParams)]
pub(crate) struct Pasted {
    /// An error, a whole traceback, or a test's name as any runner prints it
    pub(crate) q: String,
}

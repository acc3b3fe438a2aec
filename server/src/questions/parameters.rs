//! What questions and pages take beside the filters. The comments on the fields are their documentation in the API.

use analysis::{
    Status,
    quarantine::Runner,
    triage::Stage,
    views::{Among, RunQuery, TestOrder, TestQuery, TestResultKind},
};
use model::{Category, Filter, Id, RunOutcome, Time};
use serde::{Deserialize, Deserializer};
use service::queries::{CauseQuery, Views};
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
    /// Only this leg of a matrix, such as `os=linux`
    leg: Option<String>,
    /// Only runs of this kind
    #[param(inline)]
    among: Option<Among>,
    /// With `test`: only runs in which it had such a result
    #[param(inline)]
    result: Option<TestResultKind>,
    /// With `test`: only its results with this value, such as `region=eastus`, judged among all the others
    having: Option<String>,
    /// Only the runs that this piece of advice counts
    #[param(value_type = Option<String>, pattern = "^[0-9a-fA-F]{16}$")]
    advice: Option<Id>,
}

impl Runs {
    pub(crate) async fn into_query(self, views: &Views, filter: &Filter) -> service::Result<RunQuery> {
        let Self { outcome, test, suite, cluster, pr, leg, among, result, having, advice } = self;
        let ids = match advice {
            Some(id) => Some(views.find_advice(filter, id).await?.failed_runs),
            None => None,
        };
        let having = having.as_deref().map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        let having = having.map(|(name, value)| (name.into(), value.into()));
        Ok(RunQuery { outcome, test, suite, cluster, pr: pr.map(u64::from), leg, among, result, having, ids })
    }
}

#[derive(Deserialize, IntoParams)]
pub(crate) struct Pieces {
    /// The ids of some advice, with commas between; by default all that is open
    #[serde(default, deserialize_with = "ids")]
    #[param(value_type = Option<String>)]
    pub(crate) ids: Option<Vec<Id>>,
}

fn ids<'de, D: Deserializer<'de>>(text: D) -> Result<Option<Vec<Id>>, D::Error> {
    let text = String::deserialize(text)?;
    let ids = text.split(',').filter(|id| !id.is_empty()).map(|id| id.parse().map_err(serde::de::Error::custom));
    ids.collect::<Result<_, _>>().map(Some)
}

#[derive(Clone, Default, Deserialize, IntoParams)]
#[serde(default)]
pub(crate) struct Causes {
    /// Only those in this stage; by default all that are open
    #[param(inline)]
    stage: Option<Stage>,
    /// Also those that are no longer open
    all: bool,
    /// Only those of this owner
    owner: Option<String>,
    /// Only those that you took, or own and nobody else took
    mine: bool,
    /// Only yours, and those that one of your groups or teams owns
    team: bool,
}

impl From<Causes> for CauseQuery {
    fn from(Causes { stage, all, owner, mine, team }: Causes) -> Self {
        Self { stage, all, owner, mine, team }
    }
}

#[derive(Deserialize, IntoParams)]
pub(crate) struct Matching {
    /// A cluster of failures
    #[param(value_type = Option<String>, pattern = "^[0-9a-fA-F]{16}$")]
    pub(crate) cluster: Option<Id>,
    /// Or words of an error, with `*` for what varies
    pub(crate) pattern: Option<String>,
}

#[derive(Deserialize, IntoParams)]
pub(crate) struct Entries {
    /// Only this action, such as `waive`, `incident` or `known_issue`
    pub(crate) action: Option<String>,
    /// Only what was not undone and has not expired
    #[serde(default)]
    pub(crate) standing: bool,
}

#[derive(Deserialize, IntoParams)]
pub(crate) struct OfOwner {
    /// List only this owner's losses and fixes
    pub(crate) owner: Option<String>,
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

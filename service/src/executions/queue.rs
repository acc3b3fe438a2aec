//! Requests that come through the service. They can choose a configured suite and listed values, and nothing more.

use std::{collections::BTreeMap, sync::Arc};

use chrono::Utc;
use model::{Filter, Id, VerificationState, text};
use runner::{Commit, Settings, Suite};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Bisecting, Executions, Experiment, Progress, Search, Side};
use crate::{Error, Result, bisections, verifications};

/// A run of a suite, or the verification or the bisection of a piece of advice.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ExecutionRequest {
    pub project: Option<String>,
    /// Optional for a verification.
    pub suite: Option<String>,
    /// Keys of the suite's matrix, each with one of its listed values.
    pub set: BTreeMap<String, String>,
    pub recommendation: Option<Id>,
    /// The full id of the commit to run on. Without one, the worker's checkout as it is.
    #[schema(value_type = Option<String>)]
    pub commit: Option<Commit>,
    /// With a `recommendation`: verify `commit` against this one, and not the advice's own change.
    #[schema(value_type = Option<String>)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Commit>,
    /// With a `recommendation`: search for the commit that caused it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub bisect: bool,
}

/// The pull request to tell how it went.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Thread {
    pub repository: String,
    pub number: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Order {
    pub(super) request: ExecutionRequest,
    pub(super) thread: Option<Thread>,
    /// The one, or the bisection, that was stored when this was queued.
    pub(super) verification: Option<Id>,
}

impl store::Job for Order {
    const QUEUE: &'static str = "execution";
}

pub(super) enum Work {
    Run { name: String, suite: Arc<Suite>, settings: Settings },
    Verify(Experiment),
    Bisect(Search),
}

#[derive(Serialize, ToSchema)]
pub struct Queued {
    /// What was queued, and what it is likely to cost.
    pub summary: String,
    pub(crate) verification: Option<Id>,
    /// Its name in the queue.
    #[serde(skip)]
    pub(crate) order: String,
}

impl Executions {
    /// Checked against the config both when it is queued and by the worker, whose config has the last word.
    pub(super) async fn resolve(&self, request: &ExecutionRequest) -> Result<Work> {
        let refuse = |why: String| Err(Error::Invalid(why));
        let filter = Filter::of(request.project.as_deref());
        let (work, name) = match (request.recommendation, &request.suite) {
            (Some(_), _) if !request.set.is_empty() => {
                return refuse("a verification takes its values from the advice".into());
            }
            (Some(id), suite) if request.bisect => {
                return self.search_for(&filter, id, suite.as_deref()).await.map(Work::Bisect);
            }
            (None, _) if request.bisect || request.baseline.is_some() => {
                return refuse("`bisect` and `baseline` need a recommendation".into());
            }
            (Some(_), _) if request.baseline.is_some() && request.commit.is_none() => {
                return refuse("`baseline` needs a `commit`".into());
            }
            (Some(id), suite) => {
                let mut experiment = match request.baseline.clone() {
                    None => self.experiment_for(&filter, id, suite.as_deref()).await?,
                    commit => Experiment {
                        baseline: Side { commit, ..Side::default() },
                        candidate: Side { commit: request.commit.clone(), ..Side::default() },
                        ..self.own_experiment_for(&filter, id, suite.as_deref()).await?
                    },
                };
                experiment.commit.clone_from(&request.commit);
                let name = experiment.suite.clone();
                (Work::Verify(experiment), name)
            }
            (None, Some(name)) => {
                let suite = self.suite(name)?;
                for (key, value) in &request.set {
                    match suite.matrix.get(key) {
                        None => return refuse(format!("{key:?} is not a key of the matrix of {name}")),
                        Some(listed) if !listed.contains(value) => {
                            return refuse(format!("{key} can be {}", text::list(listed).replace(" and ", " or ")));
                        }
                        Some(_) => {}
                    }
                }
                let settings = Settings {
                    matrix: request.set.iter().map(|(key, value)| (key.clone(), vec![value.clone()])).collect(),
                    ..Settings::default()
                };
                if settings.cells(&suite).len() > self.config.max_runs {
                    return refuse(format!(
                        "that is more than the {} runs that one request may cost",
                        self.config.max_runs
                    ));
                }
                (Work::Run { name: name.clone(), suite, settings }, name.clone())
            }
            (None, None) => return refuse("name a suite or a recommendation".into()),
        };
        if request.commit.is_some() {
            self.ensure_it_takes_commits(&name)?;
        }
        Ok(work)
    }

    /// A run is queued once for each `name`, and a verification once for all who ask while it waits or runs.
    pub async fn enqueue(&self, name: String, request: ExecutionRequest, thread: Option<Thread>) -> Result<Queued> {
        let (name, summary, verification) = match self.resolve(&request).await? {
            Work::Run { name: suite_name, suite, settings } => {
                (name, format!("Queued {} of {suite_name}.", text::count(settings.cells(&suite).len(), "run")), None)
            }
            Work::Verify(experiment) => {
                let mut progress = Progress::resume_or_start(self, experiment, None, self.config.max_runs).await?;
                // Before the task, so that the worker finds it.
                let name = progress.await_worker(&self.queries.database).await?;
                (name, format!("Queued a verification. {}", progress.outlook()), Some(progress.verification().id))
            }
            Work::Bisect(search) => {
                let mut bisecting = Bisecting::resume_or_start(self, search, self.config.max_runs).await?;
                let name = bisecting.await_worker(self).await?;
                (name, format!("Queued a bisection. {}", bisecting.outlook()), Some(bisecting.bisection().id))
            }
        };
        let is_new = self
            .queries
            .database
            .store()
            .await?
            .enqueue(&name, &Order { request, thread, verification }, Utc::now())
            .await?;
        Ok(Queued {
            summary: if is_new { summary } else { "That was queued already.".into() },
            verification,
            order: name,
        })
    }

    /// A worker that has begun it stops at its next sign of life, and cleans up.
    pub(crate) async fn cancel(&self, order: &str, verification: Id) -> Result<()> {
        self.queries.database.store().await?.cancel::<Order>(order).await?;
        self.set_aside(verification, VerificationState::Interrupted, "It was cancelled.").await
    }

    /// Says why the verification or the bisection of this id is not running.
    pub(super) async fn set_aside(&self, id: Id, state: VerificationState, why: &str) -> Result<()> {
        verifications::Stored::set_aside(&self.queries.database, id, state, why).await?;
        bisections::Stored::set_aside(&self.queries.database, id, state, why).await
    }
}

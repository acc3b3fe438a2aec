//! How a user describes a run of plain reports: as flags, or as the query of an upload.

use anyhow::Result;
use chrono::{TimeDelta, Utc};
use clap::ValueEnum;
use ingest::sources::{
    Labels,
    files::{self, Description, Source},
};
use model::{Dimension, PullRequest, RunKey, RunOutcome, Time, Trigger};
use serde::{Deserialize, Serialize};

use super::ci;
use crate::{
    app::App,
    filter::{parse_pair, parse_time},
};

#[derive(clap::Args, Clone, Debug, Default, Serialize, Deserialize, utoipa::IntoParams)]
#[command(next_help_heading = "The run (by default from the CI system's variables)")]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct RunArgs {
    /// The job that ran the tests [default: local]
    #[arg(long)]
    pub(super) job: Option<String>,
    /// The build's id within its job [default: made from the reports' content]
    #[arg(long, value_name = "ID")]
    pub(super) run_id: Option<String>,
    /// Which attempt at the build this is, from 1
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    #[param(minimum = 1)]
    pub(super) attempt: Option<u32>,
    /// The branch that was tested, or that the pull request would merge into
    #[arg(long)]
    pub(super) branch: Option<String>,
    /// That branch's commit
    #[arg(long, value_name = "SHA")]
    pub(super) commit: Option<String>,
    /// The pull request that was tested
    #[arg(long, value_name = "NUMBER")]
    pub(super) pr: Option<u64>,
    /// The pull request's own commit
    #[arg(long, value_name = "SHA")]
    pub(super) pr_head: Option<String>,
    /// Why it ran. Only a `branch` run speaks for its branch
    #[arg(long, value_enum)]
    #[param(inline)]
    pub(super) trigger: Option<TriggerArg>,
    /// The job's own outcome, which also stores a job that left no report [default: from the results]
    #[arg(long, value_enum)]
    #[param(inline)]
    pub(super) outcome: Option<OutcomeArg>,
    /// When it started [default: the time in the reports, or of their files]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    #[param(value_type = Option<String>, format = DateTime)]
    pub(super) started: Option<Time>,
    /// The repository that was tested
    #[arg(long, value_name = "OWNER/NAME")]
    pub(super) repository: Option<String>,
    /// The run's page on the CI system
    #[arg(long, value_name = "URL")]
    pub(super) run_url: Option<String>,
    /// Other jobs may report under the same `run_id`, as those of one matrix do: different reports are then different runs
    #[arg(skip)]
    pub(super) shared_id: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub(super) enum TriggerArg {
    Branch,
    PullRequest,
    Other,
}

/// The aliases are GitHub's words, so that `${{ job.status }}` can be passed as it is.
#[derive(Clone, Copy, Debug, ValueEnum, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum OutcomeArg {
    #[value(alias = "success")]
    #[serde(alias = "success")]
    Passed,
    #[value(alias = "failure")]
    #[serde(alias = "failure")]
    Failed,
    #[value(alias = "cancelled")]
    #[serde(alias = "cancelled")]
    Aborted,
}

impl RunArgs {
    pub(super) fn or_from_environment(self) -> Self {
        // A run that is named in full is not the one that this process happens to be part of.
        let is_another = self.job.is_some() && self.run_id.is_some() && self.branch.is_some();
        let ci = if is_another { Self::default() } else { ci::describe(remote::variable) };
        Self {
            shared_id: self.run_id.is_none() && ci.run_id.is_some(),
            trigger: self.trigger.or(ci.trigger.filter(|_| self.pr.is_none())),
            job: self.job.or(ci.job),
            run_id: self.run_id.or(ci.run_id),
            attempt: self.attempt.or(ci.attempt),
            branch: self.branch.or(ci.branch),
            commit: self.commit.or(ci.commit),
            pr: self.pr.or(ci.pr),
            pr_head: self.pr_head.or(ci.pr_head),
            repository: self.repository.or(ci.repository),
            run_url: self.run_url.or(ci.run_url),
            ..self
        }
    }

    /// The first reports to arrive under a shared id keep it. Other reports get it with a suffix.
    pub(super) async fn claim_id(&mut self, app: &App, project: &str, sources: &[Source]) -> Result<()> {
        let Some(build) = self.run_id.clone().filter(|_| self.shared_id) else { return Ok(()) };
        let job = self.job.clone().unwrap_or(files::DEFAULT_JOB.into());
        let key = RunKey { project: project.into(), job, build, attempt: self.attempt.unwrap_or(1) };
        let sources = sources.to_vec();
        let content = tokio::task::spawn_blocking(move || files::fingerprint(&sources, String::new())).await?;
        let (store, now) = (app.store_or_create().await?, Utc::now());
        if !store.lease(&format!("run/{}", key.id()), &content, now, now + TimeDelta::days(400)).await? {
            self.run_id = Some(format!("{}-{}", key.build, &content[..8]));
        }
        Ok(())
    }

    pub(super) fn into_description(self) -> Description {
        Description {
            trigger: match (self.trigger, self.pr) {
                (Some(TriggerArg::PullRequest), _) | (_, Some(_)) => Trigger::PullRequest,
                (Some(TriggerArg::Other), None) => Trigger::Other,
                (Some(TriggerArg::Branch) | None, None) => Trigger::Branch,
            },
            outcome: self.outcome.map(|outcome| match outcome {
                OutcomeArg::Passed => RunOutcome::Passed,
                OutcomeArg::Failed => RunOutcome::Failed,
                OutcomeArg::Aborted => RunOutcome::Aborted,
            }),
            pull: self.pr.map(|number| PullRequest { number, head: self.pr_head }),
            url: self.run_url.filter(|url| model::text::web_link(url).is_some()),
            job: self.job,
            build: self.run_id,
            attempt: self.attempt,
            repository: self.repository,
            branch: self.branch,
            commit: self.commit,
            started: self.started,
        }
    }
}

#[derive(clap::Args, Clone, Debug, Default)]
pub(super) struct DimensionArgs {
    /// The region, where the artifacts name none
    #[arg(long)]
    pub(super) region: Option<String>,
    /// A dimension, such as mode=managed; repeatable
    #[arg(long = "dim", value_name = "KEY=VALUE", value_parser = parse_pair)]
    pub(super) dimensions: Vec<(String, String)>,
}

impl DimensionArgs {
    /// `source` says where the values were given.
    pub(super) fn into_labels(self, project: &str, branch: Option<String>, source: &str) -> Labels {
        let pairs = self.dimensions.into_iter().chain(self.region.map(|region| ("region".into(), region)));
        let mut dimensions: std::collections::BTreeMap<_, _> =
            pairs.map(|(name, value)| (name, Dimension::new(value, source))).collect();
        Labels { project: project.into(), branch, region: dimensions.remove("region"), dimensions }
    }
}

//! How a user describes a run of plain reports: as flags, or as the query of an upload.

use std::{path::PathBuf, str::FromStr};

use clap::ValueEnum;
use ingest::sources::{
    Labels,
    files::{self, Description, Source},
    is_shard_setting,
};
use model::{Dimension, Part, PullRequest, RunOutcome, Time, Trigger};
use serde::{Deserialize, Serialize};

use super::ci;
use crate::filter::{parse_pair, parse_time};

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
    /// Which shard of the run this is, and of how many. The run passes only once all have reported
    #[arg(long, value_name = "INDEX[/TOTAL]")]
    #[param(value_type = Option<String>, pattern = "^[0-9]+(/[0-9]+)?$")]
    pub(super) shard: Option<Shard>,
    /// Where each shard is a job of the CI system: that job's name
    #[arg(skip)]
    pub(super) shard_job: Option<String>,
    /// Where a shard gets a new id each time that it runs: that id
    #[arg(skip)]
    pub(super) shard_run: Option<String>,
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
    /// When it started [default: the time in the newest reports, or of their files]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    #[param(value_type = Option<String>, format = DateTime)]
    pub(super) started: Option<Time>,
    /// How long it took [default: as long as the reports say]
    #[arg(long = "duration", value_name = "SECONDS")]
    pub(super) duration_s: Option<u32>,
    /// The reports name only what failed, or are written only then: a test that they do not name passed
    #[arg(long)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) failures_only: bool,
    /// The repository that was tested
    #[arg(long, value_name = "OWNER/NAME")]
    pub(super) repository: Option<String>,
    /// The repository's page, for links to its commits
    #[arg(long, value_name = "URL")]
    pub(super) repository_url: Option<String>,
    /// The run's page on the CI system
    #[arg(long, value_name = "URL")]
    pub(super) run_url: Option<String>,
    /// `run_id` is the CI system's own, and the job sends this while it runs: a report that is days old is a leftover
    #[arg(skip)]
    pub(super) shared_id: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(super) struct Shard {
    pub(super) index: u32,
    pub(super) total: Option<u32>,
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number =
            |text: &str| text.parse::<u32>().map_err(|_| "write it as 2/4, or as 2 where the total is not known");
        let Some((index, total)) = text.split_once('/') else { return Ok(Self { index: number(text)?, total: None }) };
        let (index, total) = (number(index)?, number(total)?);
        if index.max(1) > total { Err("the index is beyond the total") } else { Ok(Self { index, total: Some(total) }) }
    }
}

impl TryFrom<String> for Shard {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Shard> for String {
    fn from(Shard { index, total }: Shard) -> Self {
        total.map_or(index.to_string(), |total| format!("{index}/{total}"))
    }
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
    pub(super) fn or_from_environment(self, dimensions: &DimensionArgs) -> Self {
        // A run that is named in full is not the one that this process happens to be part of.
        let is_another = self.job.is_some() && self.run_id.is_some() && self.branch.is_some();
        let ci = if is_another { Self::default() } else { ci::describe(remote::variable) };
        let is_live = self.run_id.is_none() && ci.run_id.is_some();
        // Shards that are given names or settings may each be given their own, and then no run has them all.
        let may_differ = self.job.is_some() || self.run_id.is_some() || !dimensions.is_empty();
        Self {
            shared_id: is_live,
            shard: self.shard.or(ci.shard.map(|shard| Shard { total: shard.total.filter(|_| !may_differ), ..shard })),
            shard_job: ci.shard_job.filter(|_| self.job.is_none()),
            shard_run: ci.shard_run,
            duration_s: self.duration_s.or(ci.duration_s.filter(|_| is_live && self.started.is_none())),
            started: self.started.or(ci.started.filter(|_| is_live)),
            repository_url: self.repository_url.or(ci.repository_url.filter(|_| self.repository.is_none())),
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

    /// For reports that the job which sends them did not write.
    pub(super) fn of_archive(self) -> Self {
        let Self { started, duration_s, .. } = self;
        Self { started, duration_s, ..self.or_from_environment(&DimensionArgs::default()) }
    }

    /// A shard is no dimension, since tests move from one to another.
    pub(super) fn with_shard_of(mut self, dimensions: &mut DimensionArgs) -> Self {
        let given: Vec<_> = dimensions.dimensions.extract_if(.., |(key, value)| is_shard_setting(key, value)).collect();
        let is_total =
            |key: &str| ["total", "count"].iter().any(|word| key.to_lowercase().contains(word)) || key.ends_with('s');
        let index = given.iter().filter(|(key, _)| !is_total(key)).find_map(|(_, value)| value.parse().ok());
        self.shard = self.shard.or(index);
        self
    }

    /// A report that is written only on failure is not missed where the job passed.
    pub(super) fn reports_at(&self, paths: &[PathBuf]) -> Vec<Source> {
        let mut sources = files::expand(paths);
        if self.failures_only && matches!(self.outcome, Some(OutcomeArg::Passed)) {
            sources.retain(|source| source.path.exists());
        }
        sources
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
            repository_url: self.repository_url.as_deref().and_then(ci::page_of_repository),
            started: self.started,
            duration_s: self.duration_s.map(f64::from),
            is_live: self.shared_id,
            names_only_failures: self.failures_only,
            shard: Part {
                shard: self.shard.map(|shard| shard.index.to_string()),
                shards: self.shard.and_then(|shard| shard.total),
                job: self.shard_job,
                execution: self.shard_run,
                ..Part::default()
            },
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
    fn is_empty(&self) -> bool {
        self.region.is_none() && self.dimensions.is_empty()
    }

    /// `source` says where the values were given.
    pub(super) fn into_labels(self, project: &str, branch: Option<String>, source: &str) -> Labels {
        let pairs = self.dimensions.into_iter().chain(self.region.map(|region| ("region".into(), region)));
        let mut dimensions: std::collections::BTreeMap<_, _> =
            pairs.map(|(name, value)| (name, Dimension::new(value, source))).collect();
        Labels { project: project.into(), branch, region: dimensions.remove("region"), dimensions }
    }
}

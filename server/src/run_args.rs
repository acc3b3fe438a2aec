//! How a user describes a run of plain reports: as flags, or as the query of an upload.

use std::{num::NonZeroU32, path::PathBuf, str::FromStr};

use clap::ValueEnum;
use ingest::sources::{
    Labels,
    files::{self, Description, Source},
    is_shard_setting,
};
use model::{Part, PullRequest, RunOutcome, Time, Trigger};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::filter::{pairs, parse_pair, parse_time};

pub(crate) const UPLOAD_BYTES: usize = 1 << 30;

#[derive(clap::Args, Clone, Debug, Default, Serialize, Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
#[command(next_help_heading = "The run (by default from the CI system's variables)")]
#[serde(default)]
pub(crate) struct RunArgs {
    /// The job that ran the tests [default: local]
    #[arg(long)]
    pub(crate) job: Option<String>,
    /// The build's id within its job [default: made from the reports' content]
    #[arg(long, value_name = "ID")]
    pub(crate) run_id: Option<String>,
    /// Which attempt at the build this is, from 1
    #[arg(long, value_name = "N")]
    #[param(value_type = Option<u32>, minimum = 1)]
    pub(crate) attempt: Option<NonZeroU32>,
    /// Which shard of the run this is, and of how many. The run passes only once all have reported
    #[arg(long, value_name = "INDEX[/TOTAL]")]
    #[param(value_type = Option<String>, pattern = "^[0-9]+(/[0-9]+)?$")]
    pub(crate) shard: Option<Shard>,
    /// Where each shard is a job of the CI system: that job's name
    #[arg(skip)]
    pub(crate) shard_job: Option<String>,
    /// Where a shard gets a new id each time that it runs: that id
    #[arg(skip)]
    pub(crate) shard_run: Option<String>,
    /// The branch that was tested, or that the pull request would merge into
    #[arg(long)]
    pub(crate) branch: Option<String>,
    /// That branch's commit
    #[arg(long, value_name = "SHA")]
    pub(crate) commit: Option<String>,
    /// The pull request that was tested
    #[arg(long, value_name = "NUMBER")]
    pub(crate) pr: Option<u64>,
    /// The pull request's own commit
    #[arg(long, value_name = "SHA")]
    pub(crate) pr_head: Option<String>,
    /// Why it ran. Only a `branch` run speaks for its branch
    #[arg(long, value_enum)]
    #[param(inline)]
    pub(crate) trigger: Option<TriggerArg>,
    /// The job's own outcome, which also stores a job that left no report [default: from the results]
    #[arg(long, value_enum)]
    #[param(inline)]
    pub(crate) outcome: Option<OutcomeArg>,
    /// When it started [default: the time in the newest reports, or of their files]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    #[param(value_type = Option<String>, format = DateTime)]
    pub(crate) started: Option<Time>,
    /// How long it took [default: as long as the reports say]
    #[arg(long = "duration", value_name = "SECONDS")]
    pub(crate) duration_s: Option<u32>,
    /// The reports name only what failed, or are written only then: a test that they do not name passed
    #[arg(long)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) failures_only: bool,
    /// The repository that was tested
    #[arg(long, value_name = "OWNER/NAME")]
    pub(crate) repository: Option<String>,
    /// The repository's page, for links to its commits
    #[arg(long, value_name = "URL")]
    pub(crate) repository_url: Option<String>,
    /// The run's page on the CI system
    #[arg(long, value_name = "URL")]
    pub(crate) run_url: Option<String>,
    /// `run_id` is the CI system's own, and the job sends this while it runs: a report that is days old is a leftover
    #[arg(skip)]
    pub(crate) shared_id: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Shard {
    pub(crate) index: u32,
    pub(crate) total: Option<u32>,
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
pub(crate) enum TriggerArg {
    Branch,
    PullRequest,
    Other,
}

/// The aliases are GitHub's words, so that `${{ job.status }}` can be passed as it is.
#[derive(Clone, Copy, Debug, ValueEnum, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum OutcomeArg {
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
    /// A shard is no dimension, since tests move from one to another.
    pub(crate) fn with_shard_of(mut self, dimensions: &mut DimensionArgs) -> Self {
        let given: Vec<_> = dimensions.dimensions.extract_if(.., |(key, value)| is_shard_setting(key, value)).collect();
        let is_total =
            |key: &str| ["total", "count"].iter().any(|word| key.to_lowercase().contains(word)) || key.ends_with('s');
        let index = given.iter().filter(|(key, _)| !is_total(key)).find_map(|(_, value)| value.parse().ok());
        self.shard = self.shard.or(index);
        self
    }

    /// A report that is written only on failure is not missed where the job passed.
    pub(crate) fn reports_at(&self, paths: &[PathBuf]) -> Vec<Source> {
        let mut sources = files::expand(paths);
        if self.failures_only && matches!(self.outcome, Some(OutcomeArg::Passed)) {
            sources.retain(|source| source.path.exists());
        }
        sources
    }

    pub(crate) fn into_description(self) -> Description {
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
            attempt: self.attempt.map(u32::from),
            repository: self.repository,
            branch: self.branch,
            commit: self.commit,
            repository_url: self.repository_url.as_deref().and_then(page_of_repository),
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

#[derive(clap::Args, Clone, Debug, Default, Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default)]
pub(crate) struct DimensionArgs {
    /// The region, where the artifacts name none
    #[arg(long)]
    pub(crate) region: Option<String>,
    /// A dimension, such as mode=managed; repeatable
    #[arg(long = "dim", value_name = "KEY=VALUE", value_parser = parse_pair)]
    #[serde(rename = "dim", deserialize_with = "pairs")]
    #[param(value_type = Vec<String>)]
    pub(crate) dimensions: Vec<(String, String)>,
}

impl DimensionArgs {
    pub(crate) fn into_labels(self, project: &str, given_in: &str) -> Labels {
        Labels::new(
            project,
            self.dimensions.into_iter().chain(self.region.map(|region| ("region".into(), region))),
            given_in,
        )
    }
}

/// From an address to clone, which may hold a token.
pub(crate) fn page_of_repository(address: &str) -> Option<String> {
    let address =
        if address.contains("://") { address.into() } else { format!("ssh://{}", address.replacen(':', "/", 1)) };
    let url = Url::parse(&address).ok()?;
    let origin = match url.scheme() {
        "http" | "https" => url.origin().ascii_serialization(),
        _ => format!("https://{}", url.host_str()?),
    };
    Some(format!("{origin}{}", url.path().trim_end_matches('/').trim_end_matches(".git")))
}

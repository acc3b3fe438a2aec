//! `flakescope ingest`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use ingest::sources::{Error, Labels, Pass, Source, github, prow, testgrid};
use model::{Dimension, Time, text};
use remote::{GitHubAccess, github::Repository};
use service::{
    Ingestion,
    ingestion::{Summary, days_ago},
    sources::DEFAULT_DAYS,
};
use url::Url;

use super::{
    output::{Exit, Format},
    sources::{print_summary, with_bar},
};
use crate::{
    filter::parse_time,
    run_args::{DimensionArgs, RunArgs},
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Store one run from report files of any supported format
    #[command(after_help = "Examples:
  flakescope ingest junit reports/ --job e2e --run-id 17 --branch main
  flakescope ingest junit --each 'archive/*.zip' --job nightly")]
    Junit(JunitArgs),
    /// Store Prow builds from a bucket or a folder
    #[command(after_help = "Examples:
  flakescope ingest prow gs://BUCKET/logs/JOB --days 14
  flakescope ingest prow ./copy-of-bucket")]
    Prow(ProwArgs),
    /// Store the columns of TestGrid tabs
    #[command(after_help = "Examples:
  flakescope ingest testgrid 'https://HOST/DASHBOARD#TAB' --follow
  flakescope ingest testgrid table.json.gz --branch main")]
    Testgrid(TestGridArgs),
    /// Store the jobs of a repository's GitHub Actions workflows; reads GITHUB_TOKEN and GITHUB_API_URL
    #[command(after_help = "Examples:
  flakescope ingest github acme/shop --workflow e2e.yaml --job 'e2e*'")]
    Github(GitHubArgs),
}

#[derive(clap::Args)]
pub(crate) struct JunitArgs {
    /// Files, folders, zip archives, .gz files or globs
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Make every path a run of its own
    #[arg(long)]
    each: bool,
    #[command(flatten)]
    dimensions: DimensionArgs,
    #[command(flatten)]
    run: RunArgs,
}

#[derive(clap::Args)]
pub(crate) struct ProwArgs {
    /// gs://BUCKET/logs/JOB, gs://BUCKET/pr-logs/directory/JOB, s3://…, one build, a Prow page's URL, or a folder
    #[arg(required = true, value_name = "LOCATION")]
    locations: Vec<prow::Location>,
    #[command(flatten)]
    scope: ScopeArgs,
}

#[derive(clap::Args)]
pub(crate) struct TestGridArgs {
    /// https://HOST/DASHBOARD, …/DASHBOARD#TAB, or a saved table
    #[arg(required = true, value_name = "LOCATION")]
    locations: Vec<testgrid::Location>,
    /// Read each tab's builds from its Prow bucket, which has their times, steps and regions
    #[arg(long)]
    follow: bool,
    /// Use the v1 API at this address, and not the table endpoint
    #[arg(long, value_name = "URL")]
    api_url: Option<Url>,
    #[command(flatten)]
    scope: ScopeArgs,
}

#[derive(clap::Args)]
pub(crate) struct GitHubArgs {
    #[arg(value_name = "OWNER/REPO")]
    repository: Repository,
    /// Only this workflow, by file or by name; repeatable
    #[arg(long = "workflow", value_name = "WORKFLOW")]
    workflows: Vec<String>,
    /// Only jobs whose names match this glob; repeatable
    #[arg(long = "job", value_name = "GLOB")]
    jobs: Vec<github::Glob>,
    /// Only artifacts whose names match this glob; repeatable
    #[arg(long = "artifact", value_name = "GLOB")]
    artifacts: Vec<github::Glob>,
    /// The names of the matrix values, in the order of a job's name [default: from the workflow's file]
    #[arg(long, value_name = "KEY,KEY", value_delimiter = ',')]
    matrix: Vec<String>,
    #[command(flatten)]
    scope: ScopeArgs,
}

#[derive(clap::Args)]
struct ScopeArgs {
    /// How far back a remote source is read
    #[arg(long, value_name = "N", default_value_t = DEFAULT_DAYS, conflicts_with = "since")]
    days: u32,
    /// Read a remote source back to this date or RFC 3339 time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Time>,
    /// The branch of runs that name none
    #[arg(long)]
    branch: Option<String>,
    #[command(flatten)]
    dimensions: DimensionArgs,
}

impl ScopeArgs {
    async fn read(self, ingestion: &Ingestion, source: &dyn Source) -> service::Result<(Summary, Pass)> {
        let labels =
            Labels { branch: self.branch, ..self.dimensions.into_labels(&ingestion.project, Dimension::COMMAND_LINE) };
        let since = self.since.unwrap_or_else(|| days_ago(self.days));
        with_bar(async |progress| ingestion.once(source, labels, since, progress).await).await
    }
}

impl Command {
    pub(super) async fn run(self, ingestion: &Ingestion, format: Format) -> Result<Exit> {
        let (mut summary, Pass { failures, hint, .. }) = match self {
            Self::Junit(JunitArgs { paths, each, mut dimensions, run }) => {
                if let ([folder], true) = (&paths[..], each && paths[0].is_dir()) {
                    eprintln!(
                        "note: that folder is stored as one run. For a run from each thing in it, name {}, after \
                         removing this one with `flakescope db delete --run ID`. `flakescope report runs` has its id.",
                        folder.join("*").display()
                    );
                }
                let run = if each { run.of_archive() } else { run.or_from_environment(&dimensions) };
                let (files, run) = (run.reports_at(&paths), run.with_shard_of(&mut dimensions).into_description());
                let labels = dimensions.into_labels(&ingestion.project, Dimension::COMMAND_LINE);
                with_bar(async |progress| ingestion.files(labels, files, run, each, progress).await).await
            }
            Self::Prow(ProwArgs { locations, scope }) => {
                scope.read(ingestion, &prow::Jobs { locations, prow_url: None }).await
            }
            Self::Testgrid(TestGridArgs { locations, follow, api_url, scope }) => {
                scope.read(ingestion, &testgrid::Tabs { locations, follow, api_url }).await
            }
            Self::Github(GitHubArgs { repository, workflows, jobs, artifacts, matrix, scope }) => {
                let options = github::Options { workflows, jobs, artifacts, matrix, branch_events: Vec::new() };
                let source = github::Workflows {
                    repository,
                    options,
                    access: GitHubAccess::default(),
                    webhook_secret_env: None,
                };
                scope.read(ingestion, &source).await
            }
        }?;
        hint.iter().for_each(|hint| eprintln!("note: {}", text::one_line(hint)));
        // A bad file costs only itself, but a service that cannot be reached leaves a hole that a script must see.
        let is_fatal = |(error, is_local): &&(Error, bool)| !summary.has_runs() || !is_local || is_missing(error);
        let fatal = failures.iter().find(is_fatal).map(|(error, _)| error.to_problem());
        summary.problems.extend(failures.iter().map(|(error, _)| error.to_problem()));
        let reason = fatal.or_else(|| summary.problems.first().filter(|_| !summary.has_runs()).cloned());
        if reason.is_none() {
            ingestion.database.create().await?;
        }
        if reason.is_none() || summary.has_runs() || summary.problems.len() > 1 || format == Format::Json {
            print_summary(&summary, format)?;
        }
        match reason {
            Some(problem) => bail!("{}: {}", problem.place, problem.what),
            None => Ok(Exit::Yes),
        }
    }
}

fn is_missing(error: &Error) -> bool {
    matches!(error, Error::Location { place, .. } if !std::path::Path::new(place).exists())
}

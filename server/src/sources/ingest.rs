//! `flakescope ingest`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use chrono::{TimeDelta, Utc};
use ingest::sources::{Cursor, Error, Feed, files, github, prow, testgrid};
use model::{Dimension, Id, Time};
use remote::{Http, Policy, github::Repository};
use url::Url;

use super::{
    Intake,
    config::GitHubAccess,
    run_args::{DimensionArgs, RunArgs},
    writer::Bookmark,
};
use crate::{app::App, cli::Exit, filter::parse_time};

pub(super) const DEFAULT_DAYS: u32 = 30;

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

pub(super) fn days_ago(days: u32) -> Time {
    Utc::now().checked_sub_signed(TimeDelta::days(days.into())).unwrap_or_default().max(Time::UNIX_EPOCH)
}

impl ScopeArgs {
    fn into_intake(self, app: &App) -> Intake<'_> {
        let labels = self.dimensions.into_labels(app.target_project(), self.branch, Dimension::COMMAND_LINE);
        Intake { since: self.since.unwrap_or_else(|| days_ago(self.days)), progress: true, ..Intake::new(app, labels) }
    }
}

/// What went wrong with a whole location, and whether that location was on disk.
type Failures = Vec<(Error, bool)>;

impl Command {
    pub(super) async fn run(self, app: &App) -> Result<Exit> {
        let (mut summary, failures) = match self {
            Self::Junit(JunitArgs { paths, each, mut dimensions, run }) => {
                let run = if each { run.of_archive() } else { run.or_from_environment(&dimensions) };
                let (sources, run) = (run.reports_at(&paths), run.with_shard_of(&mut dimensions));
                let labels = dimensions.into_labels(app.target_project(), None, Dimension::COMMAND_LINE);
                let read = |feed: Feed| async move {
                    let result = match each {
                        true => files::ingest_each(&feed, sources, run.into_description()).await,
                        false => files::ingest(&feed, sources, run.into_description()).await,
                    };
                    Failures::from_iter(result.err().map(|error| (error, true)))
                };
                Intake { progress: true, ..Intake::new(app, labels) }.run(read).await?
            }
            Self::Prow(ProwArgs { locations, scope }) => {
                scope.into_intake(app).run(|feed| read_prow(feed, locations)).await?
            }
            Self::Testgrid(TestGridArgs { locations, follow, api_url, scope }) => {
                let http = Http::new(Policy::default())?;
                let follow = follow.then(|| prow::Access { http: http.clone(), service: None, deck: None });
                let options = testgrid::Options { api: api_url, follow };
                scope.into_intake(app).run(|feed| read_testgrid(feed, http, locations, options)).await?
            }
            Self::Github(GitHubArgs { repository, workflows, jobs, artifacts, matrix, scope }) => {
                let name = format!("ingest {}", repository.as_str());
                let client = GitHubAccess::default().client(repository)?;
                let options = github::Options { workflows, jobs, artifacts, matrix, branch_events: Vec::new() };
                // A run that was deleted or pruned since is read again, as it is from any other source.
                let removals = match app.store_if_any().await? {
                    Some(store) => store.removals(app.target_project()).await?,
                    None => Default::default(),
                };
                let settings = Id::of([format!("{options:?}"), serde_json::to_string(&removals)?]);
                let intake = Intake { bookmark: Some(Bookmark { name, settings }), ..scope.into_intake(app) };
                let mut cursor = intake.cursor().await?;
                let read = |feed: Feed| async move {
                    let result = github::ingest(&feed, &client, &options, &mut cursor).await;
                    Failures::from_iter(result.err().map(|error| (error, false)))
                };
                intake.run(read).await?
            }
        };
        // A bad file costs only itself, but a service that cannot be reached leaves a hole that a script must see.
        let is_fatal = |(error, is_local): &&(Error, bool)| !summary.has_runs() || !is_local || is_missing(error);
        let fatal = failures.iter().find(is_fatal).map(|(error, _)| error.to_problem());
        summary.problems.extend(failures.iter().map(|(error, _)| error.to_problem()));
        let reason = fatal.or_else(|| summary.problems.first().filter(|_| !summary.has_runs()).cloned());
        if reason.is_none() {
            app.store_or_create().await?;
        }
        if reason.is_none()
            || summary.has_runs()
            || summary.problems.len() > 1
            || app.format == crate::output::Format::Json
        {
            summary.print(app.format)?;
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

async fn read_prow(feed: Feed, locations: Vec<prow::Location>) -> Failures {
    let (mut failures, mut access) = (Failures::new(), None);
    for location in &locations {
        let read = async {
            if let prow::Location::Folder(root) = location {
                return prow::ingest_folder(&feed, root).await;
            }
            let access = match &mut access {
                Some(access) => access,
                unset => unset.insert(prow::Access { http: Http::new(Policy::default())?, service: None, deck: None }),
            };
            prow::ingest(&feed, access, location, &mut Cursor::default()).await
        };
        failures.extend(read.await.err().map(|error| (error, matches!(location, prow::Location::Folder(_)))));
    }
    failures
}

async fn read_testgrid(
    feed: Feed,
    http: Http,
    locations: Vec<testgrid::Location>,
    options: testgrid::Options,
) -> Failures {
    let (mut failures, mut folders) = (Failures::new(), Vec::new());
    for location in &locations {
        match testgrid::ingest(&feed, &http, location, &options, &mut Cursor::default()).await {
            Ok(named) => folders.extend(named),
            Err(error) => failures.push((error, matches!(location, testgrid::Location::File(_)))),
        }
    }
    if let Some(folder) = folders.first().map(|folder| model::text::one_line(folder)) {
        eprintln!("note: TestGrid has no times, steps or regions. Add --follow to read them from {folder}");
    }
    failures
}

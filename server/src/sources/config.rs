//! `[[sources]]`.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result, bail};
use ingest::sources::{Labels, github, prow, testgrid};
use model::Id;
use remote::{
    Http,
    github::{Auth, GitHub, PUBLIC_API, Repository},
    variable,
};
use serde::Deserialize;
use url::Url;

use super::{ingest::DEFAULT_DAYS, run_args::DimensionArgs};
use crate::{app::App, config::secret};

const DEFAULT_STALE_AFTER: Duration = Duration::from_secs(7 * 86_400);

/// One `[[sources]]` entry.
#[derive(Debug, Deserialize)]
#[serde(try_from = "Entry")]
pub(crate) struct SourceConfig {
    pub(crate) name: String,
    project: Option<String>,
    branch: Option<String>,
    dimensions: DimensionArgs,
    pub(super) days: u32,
    /// A source whose newest run is older than this has gone quiet.
    pub(super) stale_after: Duration,
    pub(super) kind: Kind,
    /// Changes with every setting that decides what is read, since a cursor is true only for those.
    pub(super) fingerprint: Id,
}

#[derive(Debug)]
pub(super) enum Kind {
    Prow { locations: Vec<prow::Location>, deck: Option<Url> },
    TestGrid { locations: Vec<testgrid::Location>, follow: bool, api: Option<Url> },
    GitHub { repository: Repository, options: github::Options, access: Box<GitHubAccess>, webhook_secret_env: String },
}

/// Where GitHub is, and the variables that hold the credentials for it.
#[derive(Clone, Debug, Default)]
pub(crate) struct GitHubAccess {
    pub(crate) api_url: Option<Url>,
    pub(crate) token_env: Option<String>,
    pub(crate) app_id: Option<u64>,
    pub(crate) app_key_env: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    name: Option<String>,
    project: Option<String>,
    branch: Option<String>,
    region: Option<String>,
    #[serde(default)]
    dimensions: BTreeMap<String, String>,
    days: Option<u32>,
    #[serde(default, with = "humantime_serde")]
    stale_after: Option<Duration>,

    prow: Option<Strings>,
    prow_url: Option<Url>,

    testgrid: Option<Strings>,
    follow: Option<bool>,
    api_url: Option<Url>,

    github: Option<Repository>,
    workflows: Option<Strings>,
    jobs: Option<Strings>,
    artifacts: Option<Strings>,
    matrix: Option<Strings>,
    branch_events: Option<Strings>,
    token_env: Option<String>,
    app_id: Option<u64>,
    app_key_env: Option<String>,
    webhook_secret_env: Option<String>,
}

#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "expected a string, or a list of strings")]
enum Strings {
    One(String),
    Many(Vec<String>),
}

fn list(strings: &Option<Strings>) -> Vec<String> {
    match strings.clone() {
        Some(Strings::One(one)) => vec![one],
        Some(Strings::Many(many)) => many,
        None => Vec::new(),
    }
}

fn parsed<T: std::str::FromStr<Err: std::fmt::Display>>(
    key: &str,
    strings: &Option<Strings>,
) -> Result<Vec<T>, String> {
    list(strings).iter().map(|text| text.parse().map_err(|error| format!("`{key}`: {error}"))).collect()
}

impl Entry {
    fn check_keys(&self) -> Result<(), String> {
        let (prow, testgrid, github) = (self.prow.is_some(), self.testgrid.is_some(), self.github.is_some());
        if [prow, testgrid, github].iter().filter(|is_set| **is_set).count() != 1 {
            return Err("a source needs exactly one of `prow`, `testgrid` and `github`".into());
        }
        let keys = [
            ("prow_url", self.prow_url.is_some(), prow),
            ("follow", self.follow.is_some(), testgrid),
            ("api_url", self.api_url.is_some(), testgrid || github),
            ("workflows", self.workflows.is_some(), github),
            ("jobs", self.jobs.is_some(), github),
            ("artifacts", self.artifacts.is_some(), github),
            ("matrix", self.matrix.is_some(), github),
            ("branch_events", self.branch_events.is_some(), github),
            ("token_env", self.token_env.is_some(), github),
            ("app_id", self.app_id.is_some(), github),
            ("app_key_env", self.app_key_env.is_some(), github),
            ("webhook_secret_env", self.webhook_secret_env.is_some(), github),
        ];
        match keys.iter().find(|(_, is_set, fits)| *is_set && !fits) {
            Some((key, ..)) => Err(format!("`{key}` does not apply to this kind of source")),
            None => Ok(()),
        }
    }

    fn kind(&self) -> Result<Kind, String> {
        let Some(repository) = self.github.clone() else {
            return Ok(match self.prow {
                Some(_) => Kind::Prow { locations: parsed("prow", &self.prow)?, deck: self.prow_url.clone() },
                None => Kind::TestGrid {
                    locations: parsed("testgrid", &self.testgrid)?,
                    follow: self.follow.unwrap_or(false),
                    api: self.api_url.clone(),
                },
            });
        };
        Ok(Kind::GitHub {
            repository,
            options: github::Options {
                workflows: list(&self.workflows),
                jobs: parsed("jobs", &self.jobs)?,
                artifacts: parsed("artifacts", &self.artifacts)?,
                matrix: list(&self.matrix),
                branch_events: list(&self.branch_events),
            },
            access: Box::new(GitHubAccess {
                api_url: self.api_url.clone(),
                token_env: self.token_env.clone(),
                app_id: self.app_id,
                app_key_env: self.app_key_env.clone(),
            }),
            webhook_secret_env: self.webhook_secret_env.clone().unwrap_or("GITHUB_WEBHOOK_SECRET".into()),
        })
    }
}

impl TryFrom<Entry> for SourceConfig {
    type Error = String;

    fn try_from(entry: Entry) -> Result<Self, String> {
        entry.check_keys()?;
        let (kind, days) = (entry.kind()?, entry.days.unwrap_or(DEFAULT_DAYS));
        let places = kind.places();
        let default_name = match (&kind, &places[..]) {
            (_, []) => return Err("the list of locations is empty".into()),
            (Kind::GitHub { options, .. }, _) => [&places[..], &options.workflows].concat().join(" "),
            (_, [first, ..]) => first.rsplit(['/', '#']).find(|part| !part.is_empty()).unwrap_or(first).to_owned(),
        };
        let choices = [&entry.workflows, &entry.jobs, &entry.artifacts].map(|strings| list(strings).join("\n"));
        Ok(Self {
            fingerprint: Id::of(places.into_iter().chain(choices).chain([days.to_string()])),
            name: entry.name.unwrap_or(default_name),
            project: entry.project,
            branch: entry.branch,
            dimensions: DimensionArgs { region: entry.region, dimensions: entry.dimensions.into_iter().collect() },
            days,
            stale_after: entry.stale_after.unwrap_or(DEFAULT_STALE_AFTER),
            kind,
        })
    }
}

impl Kind {
    pub(super) fn places(&self) -> Vec<String> {
        match self {
            Self::Prow { locations, .. } => locations.iter().map(ToString::to_string).collect(),
            Self::TestGrid { locations, .. } => locations.iter().map(ToString::to_string).collect(),
            Self::GitHub { repository, .. } => vec![repository.to_string()],
        }
    }

    pub(super) fn origin(&self) -> model::Origin {
        match self {
            Self::Prow { .. } => model::Origin::Prow,
            Self::TestGrid { .. } => model::Origin::TestGrid,
            Self::GitHub { .. } => model::Origin::GitHub,
        }
    }
}

impl SourceConfig {
    pub(crate) fn project<'a>(&'a self, app: &'a App) -> &'a str {
        self.project.as_deref().unwrap_or(app.target_project())
    }

    pub(super) fn labels(&self, app: &App) -> Labels {
        self.dimensions.clone().into_labels(self.project(app), self.branch.clone(), "config")
    }

    /// A client with this source's credentials, if it is a GitHub source.
    pub(crate) fn github(&self) -> Option<Result<GitHub>> {
        let Kind::GitHub { repository, access, .. } = &self.kind else { return None };
        Some(access.client(repository.clone()))
    }
}

/// The sources of one project or of all. A name is the key of a cursor, so two sources cannot share one.
pub(super) fn configured<'a>(app: &'a App, project: Option<&str>) -> Result<Vec<&'a SourceConfig>> {
    let sources = &app.config.sources;
    for (index, source) in sources.iter().enumerate() {
        if sources[..index].iter().any(|other| other.name == source.name && other.project(app) == source.project(app)) {
            bail!("two sources in the config are called {:?}: give each a `name` of its own", source.name);
        }
    }
    Ok(sources.iter().filter(|source| project.is_none_or(|project| source.project(app) == project)).collect())
}

impl GitHubAccess {
    /// Takes what it leaves unsaid from the source that reads the repository, if there is one.
    pub(crate) fn or_of_source(self, app: &App, repository: &Repository) -> Self {
        let of_source = app.config.sources.iter().find_map(|source| match &source.kind {
            Kind::GitHub { repository: own, access, .. } if own.as_str().eq_ignore_ascii_case(repository.as_str()) => {
                Some(Self::clone(access))
            }
            _ => None,
        });
        let Some(of_source) = of_source else { return self };
        let api_url = self.api_url.clone().or(of_source.api_url.clone());
        let has_credentials = self.token_env.is_some() || self.app_id.is_some() || self.app_key_env.is_some();
        Self { api_url, ..if has_credentials { self } else { of_source } }
    }

    pub(crate) fn client(&self, repository: Repository) -> Result<GitHub> {
        let api = match &self.api_url {
            Some(url) => url.clone(),
            None => variable("GITHUB_API_URL")
                .as_deref()
                .unwrap_or(PUBLIC_API)
                .parse()
                .context("GITHUB_API_URL is not a URL")?,
        };
        let required =
            |name: &str| secret(name).with_context(|| format!("{name} is not set, and {repository} needs it"));
        let app_id = self
            .app_id
            .map(|id| id.to_string())
            .or_else(|| variable("GITHUB_APP_ID").filter(|_| self.token_env.is_none()));
        let auth = match (app_id, &self.token_env) {
            (Some(id), _) => Auth::App {
                id,
                private_key: required(self.app_key_env.as_deref().unwrap_or("GITHUB_APP_PRIVATE_KEY"))?,
            },
            (None, Some(name)) => Auth::Token(required(name)?),
            (None, None) => secret("GITHUB_TOKEN").or_else(|| secret("GH_TOKEN")).map_or(Auth::Anonymous, Auth::Token),
        };
        Ok(GitHub::new(Http::new(remote::github::policy())?, api, repository, auth))
    }
}

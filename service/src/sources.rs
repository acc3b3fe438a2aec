//! The `[[sources]]` of the config, and how current each is.

use std::{any::Any, collections::BTreeMap, sync::Arc, time::Duration};

use chrono::Utc;
use ingest::sources::{Labels, Source, github::Workflows};
use model::{Id, Origin, Time};
use remote::github::GitHub;
use serde::{Deserialize, Serialize, de::Error as _};
use store::sources::Health;
use toml::{
    Spanned,
    de::{DeTable, Deserializer},
};

use crate::{Database, Error, Result};

/// How far back a remote source is read.
pub const DEFAULT_DAYS: u32 = 30;
const DEFAULT_STALE_AFTER: Duration = Duration::from_secs(7 * 86_400);
/// A source is behind once it has missed this many syncs, and for at least this long.
const MISSED_SYNCS: u32 = 6;
const LEAST_DELAY: Duration = Duration::from_secs(3600);

/// The keys that every kind of source has.
#[derive(Deserialize)]
struct Common {
    /// Names it in `sync NAME` and in `status`. By default it is the name of the job, the tab or the repository.
    name: Option<String>,
    /// The project that its runs go to. By default it is the config's.
    project: Option<String>,
    /// The branch of runs that name none.
    branch: Option<String>,
    /// The region of runs that name none.
    region: Option<String>,
    /// Dimensions of every run, as in `{ mode = "managed" }`.
    #[serde(default)]
    dimensions: BTreeMap<String, String>,
    /// How many days back it is read. The default is 30.
    days: Option<u32>,
    /// If its jobs have fewer runs than this within `days`, on average, the first sync reads 90 days and says so.
    min_runs: Option<usize>,
    /// With no run for this long, the source is `quiet`. The default is `"7d"`.
    #[serde(default, with = "humantime_serde")]
    stale_after: Option<Duration>,
}

/// One `[[sources]]` entry.
#[derive(Debug)]
pub struct SourceConfig {
    pub name: String,
    pub labels: Labels,
    pub(crate) source: Box<dyn Source>,
    pub(crate) days: u32,
    pub(crate) min_runs: usize,
    /// A source whose newest run is older than this has gone quiet.
    stale_after: Duration,
}

impl SourceConfig {
    pub const COMMON_KEYS: [&str; 8] =
        ["name", "project", "branch", "region", "dimensions", "days", "min_runs", "stale_after"];

    /// Its runs go to `project` unless it names another.
    pub fn from_toml(mut entry: Spanned<DeTable<'_>>, project: &str) -> Result<Self, toml::de::Error> {
        let common = Common::deserialize(Deserializer::from(entry.clone()))?;
        for key in Self::COMMON_KEYS {
            entry.get_mut().remove(key);
        }
        let source = ingest::sources::from_toml(entry)?;
        let name = source.name().ok_or_else(|| toml::de::Error::custom("the list of locations is empty"))?;
        let settings = common.dimensions.into_iter().chain(common.region.map(|region| ("region".into(), region)));
        let labels = Labels::new(common.project.as_deref().unwrap_or(project), settings, "config");
        Ok(Self {
            name: common.name.unwrap_or(name),
            labels: Labels { branch: common.branch, ..labels },
            source,
            days: common.days.unwrap_or(DEFAULT_DAYS),
            min_runs: common.min_runs.unwrap_or(0),
            stale_after: common.stale_after.unwrap_or(DEFAULT_STALE_AFTER),
        })
    }

    /// A hash of all that decides what it reads.
    pub(crate) fn settings(&self) -> Id {
        Id::of([self.source.locations(), self.source.choices(), vec![self.days.to_string()]].concat())
    }

    pub fn github(&self) -> Option<&Workflows> {
        (&*self.source as &dyn Any).downcast_ref()
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema, strum::Display, strum::IntoStaticStr,
)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "snake_case")]
#[schema(as = SourceState)]
pub enum State {
    Ok,
    /// The last sync stored what it could, but met problems.
    Degraded,
    /// It can be read, but has had no run for longer than its `stale_after`.
    Quiet,
    /// No sync has succeeded lately, or its newest runs could not be read.
    Behind,
    /// The last sync failed.
    Failing,
    #[strum(to_string = "never synced")]
    NeverSynced,
}

impl State {
    /// Whether the source's stored runs can be taken for the present.
    pub fn is_current(self) -> bool {
        matches!(self, Self::Ok | Self::Degraded)
    }
}

#[derive(Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct SourceStatus {
    pub name: String,
    pub project: String,
    pub kind: Origin,
    pub locations: Vec<String>,
    pub state: State,
    /// The age of its newest run.
    pub lag_s: Option<f64>,
    #[serde(flatten)]
    pub health: Health,
}

impl SourceStatus {
    /// Whether runs of this branch, or with none of any, may be missing because of it.
    pub fn casts_doubt_on(&self, branch: Option<&str>) -> bool {
        // Webhooks bring GitHub's runs too, so its syncs have not seen every branch.
        let knows_its_branches = self.kind != Origin::GitHub && !self.health.branches.is_empty();
        !self.state.is_current() && branch.is_none_or(|name| !knows_its_branches || self.health.branches.contains(name))
    }
}

pub struct Sources {
    pub database: Arc<Database>,
    pub entries: Vec<SourceConfig>,
    /// Zero where nothing syncs them on a schedule.
    pub sync_every: Duration,
}

impl Sources {
    /// Of one project or of all. A name is the key of a cursor, so two sources cannot share one.
    pub fn of(&self, project: Option<&str>) -> Result<Vec<&SourceConfig>> {
        for (index, SourceConfig { name, labels, .. }) in self.entries.iter().enumerate() {
            if self.entries[..index].iter().any(|other| other.name == *name && other.labels.project == labels.project) {
                let why = format!("two sources in the config are called {name:?}: give each a `name` of its own");
                return Err(Error::Blocked(why));
            }
        }
        Ok(self.entries.iter().filter(|entry| project.is_none_or(|project| entry.labels.project == project)).collect())
    }

    /// The first source that reads a repository speaks for it.
    pub fn reading(&self, repository: &str) -> Option<&Workflows> {
        let is_it = |own: &&Workflows| own.repository.as_str().eq_ignore_ascii_case(repository);
        self.entries.iter().filter_map(SourceConfig::github).find(is_it)
    }

    /// With the credentials of the source that reads the repository.
    pub fn client(&self, repository: &str) -> Result<GitHub> {
        let missing = || Error::Blocked(format!("no source reads {repository}: add it to [[sources]]"));
        let source = self.reading(repository).ok_or_else(missing)?;
        Ok(source.access.client(source.repository.clone())?)
    }

    pub async fn statuses(&self, project: Option<&str>) -> Result<Vec<SourceStatus>> {
        let mut statuses = Vec::new();
        for entry in self.of(project)? {
            let health = match self.database.store_if_any().await? {
                Some(store) => store.get(&entry.labels.project, &entry.name).await?,
                None => None,
            };
            statuses.push(self.status(entry, health.unwrap_or_default(), Utc::now()));
        }
        Ok(statuses)
    }

    fn status(&self, entry: &SourceConfig, health: Health, now: Time) -> SourceStatus {
        let age = |time: Time| (now - time).to_std().unwrap_or_default();
        let patience = self.sync_every.saturating_mul(MISSED_SYNCS).max(LEAST_DELAY);
        let state = match health.last_success {
            _ if health.error.is_some() => State::Failing,
            None => State::NeverSynced,
            Some(success) if age(success) > patience || health.unread_runs > 0 => State::Behind,
            Some(_) if health.newest_run.is_none_or(|newest| age(newest) > entry.stale_after) => State::Quiet,
            Some(_) if health.problem_count > 0 => State::Degraded,
            Some(_) => State::Ok,
        };
        SourceStatus {
            name: entry.name.clone(),
            project: entry.labels.project.clone(),
            kind: entry.source.origin(),
            locations: entry.source.locations(),
            state,
            lag_s: health.newest_run.map(|newest| age(newest).as_secs() as f64),
            health,
        }
    }
}

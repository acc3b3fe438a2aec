//! `[bot]` and `[[notifications]]`.

use std::time::Duration;

use remote::{GitHubAccess, github::Repository};
use serde::Deserialize;
use url::Url;

/// `[bot]`.
#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Whose pull requests are commented on. With none, nothing is posted.
    pub(super) repositories: Vec<Repository>,
    /// Log what would be posted to GitHub, and post nothing.
    pub dry_run: bool,
    pub(super) check_run: bool,
    /// How often one workflow run's failed jobs are started again.
    pub(super) max_reruns: u32,
    #[serde(with = "humantime_serde")]
    poll_every: Duration,
    /// The account that the token posts as, where GitHub does not tell.
    pub(super) login: Option<String>,
    api_url: Option<Url>,
    token_env: Option<String>,
    app_id: Option<u64>,
    app_key_env: Option<String>,
    pub(super) issues: Vec<IssuesConfig>,
    pub(super) fixes: Vec<FixesConfig>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            repositories: Vec::new(),
            dry_run: false,
            check_run: true,
            max_reruns: 0,
            poll_every: Duration::from_secs(5),
            login: None,
            api_url: None,
            token_env: None,
            app_id: None,
            app_key_env: None,
            issues: Vec::new(),
            fixes: Vec::new(),
        }
    }
}

impl Config {
    /// The repository as the config spells it, if the bot is to comment there.
    pub fn serving(&self, name: &str) -> Option<&Repository> {
        self.repositories.iter().find(|repository| repository.as_str().eq_ignore_ascii_case(name))
    }

    /// So many polling periods.
    pub(super) fn polls(&self, count: u32) -> Duration {
        self.poll_every.max(Duration::from_millis(10)).saturating_mul(count)
    }

    pub(super) fn access(&self) -> GitHubAccess {
        GitHubAccess {
            api_url: self.api_url.clone(),
            token_env: self.token_env.clone(),
            app_id: self.app_id,
            app_key_env: self.app_key_env.clone(),
        }
    }
}

/// One `[[bot.issues]]` entry.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct IssuesConfig {
    pub(super) repository: Repository,
    pub(super) branch: String,
    pub(super) project: Option<String>,
    /// How long something must have been failing.
    #[serde(default = "default_after", with = "humantime_serde")]
    pub(super) after: Duration,
    #[serde(default = "default_max_open")]
    pub(super) max_open: usize,
    #[serde(default)]
    pub(super) labels: Vec<String>,
    #[serde(default)]
    pub(super) owners: Vec<Owners>,
}

/// One `[[bot.fixes]]` entry.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct FixesConfig {
    pub(super) repository: Repository,
    pub(super) branch: String,
    pub(super) project: Option<String>,
    /// With 0, it only follows those that people have asked for.
    pub(super) max_open: usize,
}

fn default_after() -> Duration {
    Duration::from_secs(3 * 86_400)
}

fn default_max_open() -> usize {
    10
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Owners {
    /// Part of the name of a test, its suite or a job. Empty for everything.
    #[serde(default)]
    pub(super) contains: String,
    pub(super) mention: Vec<Mention>,
}

/// `@person` or `@organisation/team`.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Mention(pub(super) String);

impl Mention {
    /// An owner's name as Markdown, which tells them only if it is a well-formed mention.
    pub(super) fn or_text(owner: &str) -> String {
        Self::try_from(owner.to_owned()).map_or_else(|_| model::text::markdown(owner), |Self(mention)| mention)
    }
}

impl TryFrom<String> for Mention {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_name =
            |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
        match text.strip_prefix('@').is_some_and(is_name) {
            true => Ok(Self(text)),
            false => Err(format!("{text:?} is not a mention: write @PERSON or @ORGANISATION/TEAM")),
        }
    }
}

/// One `[[notifications]]` entry.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NotificationConfig {
    pub(super) url_env: String,
    #[serde(default)]
    pub(super) format: MessageFormat,
    pub(super) project: Option<String>,
    /// With none, the default branch.
    #[serde(default)]
    pub(super) branches: Vec<String>,
    #[serde(default = "default_topics")]
    pub(super) on: Vec<Topic>,
    /// With any, only what is about their causes.
    #[serde(default)]
    pub(super) owners: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum MessageFormat {
    #[default]
    Slack,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
pub(super) enum Topic {
    Verdict,
    /// New advice, and a fix that did not hold.
    Advice,
    /// What people do about causes.
    Triage,
    Summary,
}

fn default_topics() -> Vec<Topic> {
    vec![Topic::Verdict, Topic::Advice]
}

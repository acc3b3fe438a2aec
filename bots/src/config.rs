//! `[bot]` and `[[notifications]]`.

use std::time::Duration;

use remote::{GitHubAccess, github::Repository};
use serde::Deserialize;
use url::Url;

/// `[bot]`.
#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The repositories whose pull requests get comments. With none, no comment is posted.
    pub(super) repositories: Vec<Repository>,
    /// With `true`, it logs what would go to GitHub, and sends nothing.
    pub dry_run: bool,
    /// Whether to make a check run, where the bot is an App. The default is `true`.
    pub(super) check_run: bool,
    /// How often a workflow run's failed jobs are run again when every failure is excused and the base is not broken.
    /// Re-runs by people count too, and Prow jobs are never started. The default is 0.
    pub(super) max_reruns: u32,
    /// How often the database is looked at. The default is `"5s"`. Notifications take 12 times as long, and issues 60
    /// times.
    #[serde(with = "humantime_serde")]
    poll_every: Duration,
    /// The account that the token posts as. It is needed only with a token that another App issued, and is then
    /// `NAME[bot]`. Without it, the bot deletes its first comment, logs the name to set, and posts no more.
    pub(super) login: Option<String>,
    /// As for a GitHub source. By default, the bot uses the address of the repository's source.
    api_url: Option<Url>,
    /// As for a GitHub source. By default, the bot uses the credentials of the repository's source.
    token_env: Option<String>,
    /// As for a GitHub source.
    app_id: Option<u64>,
    /// As for a GitHub source.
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
    /// Where the issues are opened. Required.
    pub(super) repository: Repository,
    /// The branch whose failures count. Required.
    pub(super) branch: String,
    /// The project whose causes these are. By default it is the config's.
    pub(super) project: Option<String>,
    /// How long something must have been failing, and how long after an issue was closed a failure opens it again. The
    /// default is `"3d"`.
    #[serde(default = "default_after", with = "humantime_serde")]
    pub(super) after: Duration,
    /// The most issues that are open at once. Broken jobs and the costliest tests come first. The default is 10.
    #[serde(default = "default_max_open")]
    pub(super) max_open: usize,
    /// Labels besides `flakescope`.
    #[serde(default)]
    pub(super) labels: Vec<String>,
    #[serde(default)]
    pub(super) owners: Vec<Owners>,
}

/// One `[[bot.fixes]]` entry.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct FixesConfig {
    /// Where the pull requests are opened. Required.
    pub(super) repository: Repository,
    /// Their base. Required.
    pub(super) branch: String,
    /// The project whose causes these are. By default it is the config's.
    pub(super) project: Option<String>,
    /// The most that are open at once. With 0, it only follows those that people have asked for. Required.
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
    /// Part of the name of a test, its suite or a job. Without it the entry matches everything. The first that matches
    /// decides, and with none the cause's owner is mentioned.
    #[serde(default)]
    pub(super) contains: String,
    /// Whom to mention, as `@person` or `@organisation/team`. Required.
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
    /// The variable that holds the URL, which is never stored or logged. Required.
    pub(super) url_env: String,
    /// `"slack"` (the default) or `"json"`.
    #[serde(default)]
    pub(super) format: MessageFormat,
    /// The project that it is about. By default it is the config's.
    pub(super) project: Option<String>,
    /// The branches that it is about. By default it tells of the default branch's verdict, and of all advice.
    #[serde(default)]
    pub(super) branches: Vec<String>,
    /// What to send: `"verdict"` when a branch's verdict changes, `"advice"` for new advice and for a fix that did not
    /// hold, `"triage"` for all that people do about causes, and `"summary"` for the past week, at once and then every
    /// Monday. The default is the first two.
    #[serde(default = "default_topics")]
    pub(super) on: Vec<Topic>,
    /// With any, only what is about these owners' causes is sent.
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

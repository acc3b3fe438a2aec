use std::{collections::BTreeMap, time::Duration};

use serde::Deserialize;
use url::Url;

use crate::Error;

/// What every template may use besides the matrix's keys.
const BUILT_IN: [&str; 3] = ["name", "commit", "focus"];

/// The start of a `reports` glob that is about the execution's own folder.
pub(crate) const IN_ARTIFACTS: &str = "$ARTIFACTS/";

/// `[suites.NAME]`. Commands come only from here.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Suite {
    /// A shell command that runs before the tests.
    pub setup: Option<String>,
    /// The shell command that runs the tests. Required, unless the suite runs on a CI service.
    pub command: Option<String>,
    /// A shell command that runs after a failure, before the cleanup.
    pub collect: Option<String>,
    /// A shell command that runs however the others ended.
    pub cleanup: Option<String>,
    /// A glob for the reports. Only files written during the execution count, and executions take turns unless it has
    /// `{name}` or starts with `$ARTIFACTS/`. By default, whatever lands in `$ARTIFACTS` is read, or else the exit
    /// status alone counts.
    pub reports: Option<String>,
    /// The limit for `setup` and `command` together. The default is `"4h"`.
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    /// The limit for `collect`, and for each attempt at `cleanup`. The default is `"1h"`.
    #[serde(with = "humantime_serde")]
    pub(crate) cleanup_timeout: Duration,
    /// The time between SIGTERM and SIGKILL. The default is `"10s"`.
    #[serde(with = "humantime_serde")]
    pub(crate) grace: Duration,
    /// The values to run with, as in `{ region = ["eastus", "westus2"] }`.
    pub matrix: BTreeMap<String, Vec<String>>,
    /// Variables for the commands. A value may hold `{KEY}` for a key of the matrix, `{name}`, `{commit}` and
    /// `{focus}`.
    env: BTreeMap<String, String>,
    /// The job that its runs are stored under, and whose history says what to expect. By default it is the suite's
    /// name.
    job: Option<String>,
    pub github: Option<Workflow>,
    pub prow: Option<Gangway>,
}

/// Run it as a GitHub Actions workflow.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Workflow {
    /// One of the config's sources, whose credentials are used. Required.
    pub repository: String,
    /// The name of the workflow's file. Required.
    pub workflow: String,
    /// The branch or tag to dispatch it on. Required.
    #[serde(rename = "ref")]
    pub git_ref: String,
    /// Its inputs. A value may hold the same placeholders as in `env`.
    #[serde(default)]
    inputs: BTreeMap<String, String>,
    /// How often the service is asked whether it has ended. The default is `"30s"`.
    #[serde(default = "default_poll", with = "humantime_serde")]
    pub(crate) poll: Duration,
}

/// Run it as a periodic Prow job, with `env` added to the job's own.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Gangway {
    /// The address of Prow's Gangway. Required.
    pub(crate) gangway: Url,
    /// The periodic job to start. Required.
    pub job: String,
    /// The variable that holds the token. The default is `"GANGWAY_TOKEN"`.
    #[serde(default = "default_token_env")]
    pub(crate) token_env: String,
    /// How often the service is asked whether it has ended. The default is `"30s"`.
    #[serde(default = "default_poll", with = "humantime_serde")]
    pub(crate) poll: Duration,
}

fn default_poll() -> Duration {
    Duration::from_secs(30)
}

fn default_token_env() -> String {
    "GANGWAY_TOKEN".into()
}

impl Default for Suite {
    fn default() -> Self {
        Self {
            setup: None,
            command: None,
            collect: None,
            cleanup: None,
            reports: None,
            timeout: Duration::from_secs(4 * 3600),
            cleanup_timeout: Duration::from_secs(3600),
            grace: Duration::from_secs(10),
            matrix: BTreeMap::new(),
            env: BTreeMap::new(),
            job: None,
            github: None,
            prow: None,
        }
    }
}

impl Suite {
    pub fn job<'a>(&'a self, name: &'a str) -> &'a str {
        self.job.as_deref().or(self.prow.as_ref().map(|prow| prow.job.as_str())).unwrap_or(name)
    }

    pub fn is_local(&self) -> bool {
        self.github.is_none() && self.prow.is_none()
    }

    /// What reaches the suite, by name: a workflow's inputs, or else the environment.
    pub(crate) fn templates(&self) -> &BTreeMap<String, String> {
        self.github.as_ref().map_or(&self.env, |workflow| &workflow.inputs)
    }

    /// Whether `{key}` reaches the suite through some input or variable.
    pub fn passes_on(&self, key: &str) -> bool {
        self.templates().values().any(|template| placeholders(template).any(|used| used == key))
    }

    /// Whether its executions write their reports to one place, and so must take turns.
    pub fn shares_reports(&self) -> bool {
        self.reports.as_ref().is_some_and(|glob| !glob.contains("{name}") && !glob.starts_with(IN_ARTIFACTS))
    }

    pub fn check(&self, name: &str) -> Result<(), Error> {
        let invalid = |what: String| Err(Error::Invalid(format!("[suites.{name}] {what}")));
        let has_command = self.command.as_ref().is_some_and(|command| !command.trim().is_empty());
        if [has_command, self.github.is_some(), self.prow.is_some()].into_iter().filter(|is_set| *is_set).count() != 1 {
            return invalid("needs exactly one of `command`, `github` and `prow`".into());
        }
        if !self.is_local()
            && [&self.setup, &self.collect, &self.cleanup, &self.reports].iter().any(|key| key.is_some())
        {
            return invalid("runs on a CI service, where the job itself must set up, report and clean up".into());
        }
        if let Some((key, _)) =
            self.matrix.iter().find(|(key, values)| values.is_empty() || BUILT_IN.contains(&key.as_str()))
        {
            return invalid(format!(
                "matrix key `{key}` needs at least one value, and a name other than {}",
                BUILT_IN.join(", ")
            ));
        }
        let is_known = |key: &&str| self.matrix.contains_key(*key) || BUILT_IN.contains(key);
        if let Some(key) = self
            .templates()
            .values()
            .chain(&self.reports)
            .flat_map(|text| placeholders(text))
            .find(|key| !is_known(key))
        {
            return invalid(format!("uses {{{key}}}, which is not a key of its matrix"));
        }
        // They would be left as they are, which the author cannot have meant.
        let commands = [&self.setup, &self.command, &self.collect, &self.cleanup].into_iter().flatten();
        match commands.flat_map(|command| placeholders(command)).find(|key| self.matrix.contains_key(*key)) {
            Some(key) => {
                invalid(format!("has {{{key}}} in a command. Values are never pasted there: pass it through `env`"))
            }
            None => Ok(()),
        }
    }
}

/// The keys in `{key}`. A shell's `${key}` is not one.
fn placeholders(template: &str) -> impl Iterator<Item = &str> {
    placed(template).map(|(_, key)| key)
}

pub(crate) fn placed(template: &str) -> impl Iterator<Item = (usize, &str)> {
    template.match_indices('{').filter(|(at, _)| !template[..*at].ends_with('$')).filter_map(|(at, _)| {
        let (key, _) = template[at + 1..].split_once('}')?;
        let is_key = key.starts_with(|c: char| c.is_ascii_alphabetic())
            && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        is_key.then_some((at, key))
    })
}

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};
use model::Secret;
use serde::Deserialize;

use crate::{admin, bots, failures, http, runs, sources};

const DEFAULT_FILE: &str = "flakescope.toml";

/// Those that are read where the config names no other.
const SECRET_VARIABLES: [&str; 6] =
    ["GITHUB_TOKEN", "GH_TOKEN", "GITHUB_APP_PRIVATE_KEY", "GITHUB_WEBHOOK_SECRET", "GANGWAY_TOKEN", "PGPASSWORD"];

/// `flakescope.toml`. Each section belongs to the module that reads it.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    /// The file that this was read from.
    #[serde(skip)]
    pub(crate) path: Option<PathBuf>,
    /// The variables that may hold flakescope's own secrets.
    #[serde(skip)]
    pub(crate) secret_variables: Vec<String>,
    /// Where runs are stored unless `--project` or their source names another.
    pub(crate) project: Option<String>,
    pub(crate) sources: Vec<sources::SourceConfig>,
    pub(crate) failures: failures::Config,
    pub(crate) renames: Vec<store::Rename>,
    pub(crate) settings: Vec<analysis::patch::Setting>,
    pub(crate) health: analysis::Policy,
    pub(crate) bot: bots::Config,
    pub(crate) notifications: Vec<bots::NotificationConfig>,
    pub(crate) suites: BTreeMap<String, Arc<runner::Suite>>,
    pub(crate) runner: runs::Config,
    pub(crate) retention: admin::Retention,
    pub(crate) serve: http::Config,
}

impl Config {
    /// A file that was named must exist; the default one need not.
    pub(crate) fn load(named: Option<&Path>) -> Result<Self> {
        let path = named.unwrap_or(Path::new(DEFAULT_FILE));
        let text = match fs::read_to_string(path) {
            Err(error) if named.is_none() && error.kind() == io::ErrorKind::NotFound => return Ok(Self::default()),
            read => read.with_context(|| format!("cannot read the config {}", path.display()))?,
        };
        // Not the error's own text, which quotes the line: a secret pasted there by mistake would reach a log.
        let config = toml::from_str(&text).map_err(|error: toml::de::Error| {
            let line = error.span().map_or(1, |span| 1 + text.bytes().take(span.start).filter(|b| *b == b'\n').count());
            anyhow::anyhow!("{}, line {line}: {}", path.display(), error.message())
        })?;
        let mut secret_variables = SECRET_VARIABLES.map(String::from).to_vec();
        variables_named_in(&toml::Value::Table(toml::from_str(&text)?), &mut secret_variables);
        Ok(Self { path: Some(path.to_owned()), secret_variables, ..config })
    }

    /// Stands in for a file that cannot be read.
    pub(crate) fn only_at(path: Option<PathBuf>) -> Self {
        Self { path, secret_variables: SECRET_VARIABLES.map(String::from).into(), ..Self::default() }
    }

    /// What relative paths in the config start from.
    pub(crate) fn folder(&self) -> &Path {
        let parent = self.path.as_deref().and_then(Path::parent);
        parent.filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }
}

/// Every key that names the variable of a secret ends in `_env`.
fn variables_named_in(value: &toml::Value, names: &mut Vec<String>) {
    for (key, inner) in value.as_table().into_iter().flatten() {
        names.extend(inner.as_str().filter(|_| key.ends_with("_env")).map(Into::into));
        variables_named_in(inner, names);
    }
    value.as_array().into_iter().flatten().for_each(|inner| variables_named_in(inner, names));
}

/// Secrets come from the environment, never from the file. An empty variable is an unset one.
pub(crate) fn secret(variable: &str) -> Option<Secret> {
    remote::variable(variable).map(Secret::new)
}

mod ranges;
#[cfg(test)]
mod reference;
pub(crate) mod serve;

use std::{
    borrow::Cow,
    collections::BTreeMap,
    fs, io,
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow};
use model::text;
use serde::Deserialize;
use service::sources::SourceConfig;
use toml::{
    Spanned,
    de::{DeTable, DeValue, Deserializer},
};

const DEFAULT_FILE: &str = "flakescope.toml";

/// Those that are read where the config names no other.
const SECRET_VARIABLES: [&str; 6] =
    ["GITHUB_TOKEN", "GH_TOKEN", "GITHUB_APP_PRIVATE_KEY", "GITHUB_WEBHOOK_SECRET", "GANGWAY_TOKEN", "PGPASSWORD"];

/// Their keys are the user's own, and none names a secret's variable.
const FREE_TABLES: [&str; 6] = ["env", "inputs", "matrix", "dimensions", "codeowners", "teams"];

/// `flakescope.toml`. Each section belongs to the crate that reads it.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    /// The file that this was read from.
    #[serde(skip)]
    pub(crate) path: Option<PathBuf>,
    /// The variables that may hold flakescope's own secrets.
    #[serde(skip)]
    pub(crate) secret_variables: Vec<String>,
    /// The project that runs go to, unless `--project` or their source names another. The default is `"default"`.
    pub(crate) project: Option<String>,
    #[serde(skip)]
    pub(crate) sources: Vec<SourceConfig>,
    pub(crate) failures: ingest::normalize::Settings,
    pub(crate) renames: Vec<store::Rename>,
    pub(crate) settings: Vec<analysis::patch::Setting>,
    pub(crate) health: analysis::Policy,
    pub(crate) owners: analysis::triage::Ownership,
    pub(crate) bot: bots::Config,
    pub(crate) notifications: Vec<bots::NotificationConfig>,
    pub(crate) suites: BTreeMap<String, Arc<runner::Suite>>,
    pub(crate) runner: service::executions::Config,
    pub(crate) retention: service::Retention,
    pub(crate) archive: Option<service::archive::Config>,
    pub(crate) serve: serve::Config,
}

impl Config {
    /// A file that was named must exist; the default one need not. `project` is that of `--project`.
    pub(crate) fn load(named: Option<&Path>, project: Option<&str>) -> Result<Self> {
        let path = named.unwrap_or(Path::new(DEFAULT_FILE));
        let text = match fs::read_to_string(path) {
            Err(error) if named.is_none() && error.kind() == io::ErrorKind::NotFound => {
                return Ok(Self::empty_at(None));
            }
            read => read.with_context(|| format!("cannot read the config {}", path.display()))?,
        };
        // Not the error's own text, which quotes the line: a secret pasted there by mistake would reach a log.
        let mistake = |offset: usize, what: &str| {
            let line = 1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
            anyhow!("{}, line {line}: {what}", path.display())
        };
        let unreadable = |error: toml::de::Error| mistake(error.span().map_or(0, |span| span.start), error.message());
        let mut table = DeTable::parse(&text).map_err(unreadable)?;
        let document = DeValue::Table(table.get_ref().clone());
        let named = variables_named_in(&document);
        // Errors name these variables.
        if let Some(pasted) = named.iter().find(|name| !runner::is_variable_name(name.get_ref())) {
            let what = "a key that ends in `_env` takes the NAME of an environment variable, not its value";
            return Err(mistake(pasted.span().start, what));
        }
        if let Some(outside) = ranges::first_outside(&document) {
            return Err(mistake(outside.span().start, outside.get_ref()));
        }
        let sources = table.get_mut().remove("sources");
        let mut config = Self::deserialize(Deserializer::from(table)).map_err(unreadable)?;
        // Which keys an entry may have depends on its kind.
        let misplaced = |at: Range<usize>| mistake(at.start, "write each source as a [[sources]] table");
        for list in sources.iter() {
            for entry in list.get_ref().as_array().ok_or_else(|| misplaced(list.span()))?.iter() {
                let keys = entry.get_ref().as_table().ok_or_else(|| misplaced(entry.span()))?.clone();
                let source = SourceConfig::from_toml(Spanned::new(entry.span(), keys), &config.project(project));
                let in_words = |error: toml::de::Error| {
                    let common = format!("; every source also takes {}", text::list(SourceConfig::COMMON_KEYS));
                    let more = if error.message().starts_with("unknown field") { &common } else { "" };
                    mistake(error.span().unwrap_or(entry.span()).start, &format!("{}{more}", error.message()))
                };
                config.sources.push(source.map_err(in_words)?);
            }
        }
        if let Some(job) = config.health.contradiction() {
            let what = format!("{job:?} is in both `required_jobs` and `non_blocking_jobs`: take it out of one");
            return Err(mistake(text.find("non_blocking_jobs").unwrap_or(0), &what));
        }
        let secrets = SECRET_VARIABLES.into_iter().chain(named.into_iter().map(Spanned::into_inner));
        Ok(Self { path: Some(path.to_owned()), secret_variables: secrets.map(Into::into).collect(), ..config })
    }

    /// Stands in for a file that is not there, or cannot be read.
    pub(crate) fn empty_at(path: Option<PathBuf>) -> Self {
        Self { path, secret_variables: SECRET_VARIABLES.map(Into::into).into(), ..Self::default() }
    }

    /// Where runs go whose source names no project. `asked` is that of `--project`.
    pub(crate) fn project(&self, asked: Option<&str>) -> String {
        asked.or(self.project.as_deref()).unwrap_or(model::DEFAULT_PROJECT).into()
    }

    /// What relative paths in the config start from.
    pub(crate) fn folder(&self) -> PathBuf {
        let parent = self.path.as_deref().and_then(Path::parent);
        parent.filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new(".")).into()
    }
}

/// Every key that names the variable of a secret ends in `_env`.
fn variables_named_in<'a>(value: &'a DeValue<'_>) -> Vec<Spanned<&'a str>> {
    let of_entry = |(key, inner): (&Spanned<Cow<'_, str>>, &'a Spanned<DeValue<'_>>)| match inner.get_ref() {
        DeValue::String(name) if key.get_ref().ends_with("_env") => vec![Spanned::new(inner.span(), &**name)],
        _ if FREE_TABLES.contains(&&**key.get_ref()) => Vec::new(),
        deeper => variables_named_in(deeper),
    };
    match value {
        DeValue::Table(table) => table.iter().flat_map(of_entry).collect(),
        DeValue::Array(items) => items.iter().flat_map(|item| variables_named_in(item.get_ref())).collect(),
        _ => Vec::new(),
    }
}

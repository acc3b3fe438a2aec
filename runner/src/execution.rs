use std::{collections::BTreeMap, sync::Arc};

use model::{Dimension, Run, text};
use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::{Checkout, Commit, Error, Suite, suite::placed};

/// What differs from the suite as the config has it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    /// Replaces the values of these keys.
    pub matrix: BTreeMap<String, Vec<String>>,
    /// Variables, or a workflow's inputs.
    pub variables: BTreeMap<String, String>,
}

impl Settings {
    /// Each key is one of the matrix, where repeating it adds a value, or a variable.
    pub fn from_pairs(suite: &Suite, pairs: &[(String, String)]) -> Result<Self, Error> {
        let mut settings = Self::default();
        for (key, value) in pairs {
            if suite.matrix.contains_key(key) {
                settings.matrix.entry(key.clone()).or_default().push(value.clone());
            } else if suite.templates().contains_key(key) || (is_variable_name(key) && suite.github.is_none()) {
                settings.variables.insert(key.clone(), value.clone());
            } else {
                let known = text::list(suite.matrix.keys().chain(suite.templates().keys()));
                let known = if known.is_empty() { String::new() } else { format!(" It has {known}.") };
                return Err(Error::Invalid(format!(
                    "{key:?} is neither a key of the suite nor a VARIABLE in capitals.{known}"
                )));
            }
        }
        Ok(settings)
    }

    /// Every combination of the matrix's values. Without a matrix there is one, which is empty.
    pub fn cells(&self, suite: &Suite) -> Vec<BTreeMap<String, String>> {
        suite.matrix.iter().fold(vec![BTreeMap::new()], |cells, (key, values)| {
            let values = self.matrix.get(key).unwrap_or(values);
            let extended = |cell: &BTreeMap<_, _>, value: &String| {
                cell.clone().into_iter().chain([(key.clone(), value.clone())]).collect()
            };
            cells.iter().flat_map(|cell| values.iter().map(move |value| extended(cell, value))).collect()
        })
    }
}

/// One run of a suite that is yet to happen.
#[derive(Clone, Debug)]
pub struct Execution {
    pub(crate) suite_name: String,
    pub suite: Arc<Suite>,
    /// Unique, short and safe in DNS, for its cluster.
    pub name: String,
    /// Its value of each key of the matrix.
    pub cell: BTreeMap<String, String>,
    overrides: BTreeMap<String, String>,
    /// Stored with its run, beside the matrix's values.
    pub labels: BTreeMap<String, String>,
    pub(crate) checkout: Checkout,
    /// The only tests that matter, if the suite can skip the others.
    pub tests: Vec<String>,
}

impl Execution {
    pub fn new(
        suite_name: &str,
        suite: Arc<Suite>,
        cell: BTreeMap<String, String>,
        settings: &Settings,
        checkout: Checkout,
    ) -> Self {
        let (name, overrides) = (unique_name(suite_name), settings.variables.clone());
        Self {
            suite_name: suite_name.into(),
            suite,
            name,
            cell,
            overrides,
            labels: BTreeMap::new(),
            checkout,
            tests: Vec::new(),
        }
    }

    /// The suite's variables, or its workflow's inputs, filled in.
    pub fn variables(&self) -> BTreeMap<String, String> {
        let filled = self.suite.templates().iter().map(|(name, template)| (name.clone(), self.fill(template)));
        filled.chain(self.overrides.clone()).collect()
    }

    /// A regular expression for the tests that matter. It is empty, and so matches all, where every test does.
    pub(crate) fn focus(&self) -> String {
        self.tests.iter().map(|name| text::name_pattern(name)).collect::<Vec<_>>().join("|")
    }

    /// In one pass, so that a value is never read as a template itself.
    pub(crate) fn fill(&self, template: &str) -> String {
        let value = |key: &str| match key {
            "name" => self.name.clone(),
            "commit" => self.checkout.commit.as_ref().map_or("", Commit::as_str).into(),
            "focus" => self.focus(),
            _ => self.cell.get(key).cloned().unwrap_or_default(),
        };
        let (mut filled, mut done) = (String::new(), 0);
        for (start, key) in placed(template) {
            filled.extend([&template[done..start], &value(key)]);
            done = start + key.len() + 2;
        }
        filled + &template[done..]
    }

    pub(crate) fn label(&self, run: &mut Run) {
        for (key, value) in self.cell.iter().chain(&self.labels) {
            let dimension = Dimension::new(value, "runner");
            match key.as_str() {
                "region" => run.region = Some(dimension),
                _ => drop(run.dimensions.insert(key.clone(), dimension)),
            }
        }
    }
}

/// Only capitals count, which tells a variable from a mistyped key, and from a token.
pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
}

/// At most 17 characters, since clouds add suffixes to a cluster's name and allow few in all.
fn unique_name(suite: &str) -> String {
    // No vowels, so that no word comes up by chance.
    const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    let letters = suite.chars().filter(char::is_ascii_alphanumeric).skip_while(char::is_ascii_digit);
    let stem: String = letters.take(8).map(|c| c.to_ascii_lowercase()).collect();
    let suffix: String = (0..8).map(|_| char::from(ALPHABET[rand::rng().random_range(0..ALPHABET.len())])).collect();
    format!("{}-{suffix}", if stem.is_empty() { "run" } else { &stem })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_safe_in_dns_whatever_the_suite_is_called() {
        for (suite, stem) in [("e2e", "e2e-"), ("1 Self_Hosted GPU", "selfhost-"), ("試験", "run-")] {
            let name = unique_name(suite);
            assert!(name.starts_with(stem) && name.len() == stem.len() + 8 && name != unique_name(suite), "{name}");
        }
    }

    #[test]
    fn a_value_is_not_filled_in_twice() {
        let cell = BTreeMap::from([("mode".into(), "{name}".into())]);
        let execution = Execution::new("e2e", Arc::default(), cell, &Settings::default(), Checkout::default());
        assert_eq!(execution.fill(r#"{mode} ${HOME} {"a":1} {mode}"#), r#"{name} ${HOME} {"a":1} {name}"#);
    }
}

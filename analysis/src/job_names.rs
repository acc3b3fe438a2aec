use regex::RegexSet;
use serde::Deserialize;

/// Names of jobs or of their legs, in which `*` stands for any text.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct JobNames(RegexSet);

impl JobNames {
    pub(crate) fn has(&self, name: &str) -> bool {
        self.0.is_match(name)
    }
}

impl TryFrom<Vec<String>> for JobNames {
    type Error = regex::Error;

    fn try_from(names: Vec<String>) -> Result<Self, regex::Error> {
        RegexSet::new(names.iter().map(|name| format!("^{}$", regex::escape(name).replace(r"\*", ".*")))).map(Self)
    }
}

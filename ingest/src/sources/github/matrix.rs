//! The matrix values in a job's name, and what they are called. GitHub's API has neither.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{console::split_stamp, normalize::known_region};

/// `e2e (GPU, eastus)` or, through a reusable workflow, `e2e (GPU) / suite-GPU`.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct JobName<'a> {
    before: &'a str,
    pub(super) values: Vec<&'a str>,
    after: &'a str,
}

impl<'a> JobName<'a> {
    pub(super) fn parse(name: &'a str) -> Self {
        let parts = name.split_once(" (").and_then(|(before, rest)| {
            // GitHub cuts a long name short, and its closing bracket with it.
            let end =
                rest.find(") / ").or_else(|| rest.strip_suffix(')').or(rest.strip_suffix("...")).map(str::len))?;
            let after = rest[end..].trim_start_matches([')', '.']);
            Some(Self { before, values: rest[..end].split(", ").collect(), after })
        });
        parts.unwrap_or(Self { before: name, values: Vec::new(), after: "" })
    }

    /// The name without the matrix value that is a region, and that region. Regions can be compared only within
    /// one job, so the legs of a matrix of regions are runs of one job.
    pub(super) fn without_region(&self, full_name: &str) -> (String, Option<&'a str>) {
        let mut regions = self.values.iter().copied().filter(|value| known_region(value).is_some());
        let (Some(region), None) = (regions.next(), regions.next()) else { return (full_name.into(), None) };
        let others: Vec<&str> = self.values.iter().copied().filter(|value| *value != region).collect();
        let values = if others.is_empty() { String::new() } else { format!(" ({})", others.join(", ")) };
        let after = ["-", "_", " ", ""]
            .iter()
            .fold(self.after.to_owned(), |after, gap| after.replace(&format!("{gap}{region}"), ""));
        (format!("{}{values}{after}", self.before), Some(region))
    }
}

/// For each value that a workflow's matrices list, the keys that it is listed under.
#[derive(Debug, Default)]
pub(super) struct Keys(BTreeMap<String, Vec<String>>);

impl Keys {
    pub(super) fn from_workflow(yaml: &str) -> Self {
        let workflow: Value = serde_saphyr::from_str(yaml).unwrap_or_default();
        let mut keys = Self::default();
        let jobs = workflow["jobs"].as_object().into_iter().flatten();
        for (key, values) in jobs.filter_map(|(_, job)| job["strategy"]["matrix"].as_object()).flatten() {
            if key != "exclude" {
                values.as_array().into_iter().flatten().for_each(|value| keys.add(key, value));
            }
        }
        keys
    }

    fn add(&mut self, key: &str, value: &Value) {
        let text = match value {
            Value::Object(fields) => return fields.iter().for_each(|(key, value)| self.add(key, value)),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        let keys = self.0.entry(text).or_default();
        if keys.iter().all(|known| known != key) {
            keys.push(key.into());
        }
    }

    /// The only key that lists this value.
    pub(super) fn of(&self, value: &str) -> Option<&str> {
        self.0.get(value).filter(|keys| keys.len() == 1).map(|keys| keys[0].as_str())
    }
}

/// The inputs of a reusable workflow, which the start of a job's log prints.
pub(super) fn inputs_in(log: &str) -> Vec<(&str, &str)> {
    let lines = log.lines().skip_while(|line| !line.trim_end().ends_with("##[group] Inputs")).skip(1);
    let group = lines.take_while(|line| !line.contains("##[endgroup]")).take(100);
    group.filter_map(|line| split_stamp(line).1.trim().split_once(": ")).collect()
}

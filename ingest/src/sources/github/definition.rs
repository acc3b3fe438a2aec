//! What only a workflow's file says about its jobs: their matrices, their limits, and whom they wait for.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::sources::shard::is_shard_setting;

/// Empty where the file cannot be read.
#[derive(Debug, Default)]
pub(super) struct Definition(BTreeMap<String, JobDefinition>);

#[derive(Debug, Default)]
pub(super) struct JobDefinition {
    /// What its jobs' names start with.
    label: String,
    /// The rest of the name is filled in when it runs.
    is_template: bool,
    needs: Vec<String>,
    pub(super) limit_minutes: Option<f64>,
    /// For each value that its matrix lists, the keys that it is listed under.
    listed: BTreeMap<String, BTreeSet<String>>,
    /// The keys whose values are worked out when it runs.
    computed: Vec<String>,
}

impl Definition {
    pub(super) fn parse(yaml: &str) -> Self {
        let workflow: Value = serde_saphyr::from_str(yaml).unwrap_or_default();
        let jobs = workflow["jobs"].as_object().into_iter().flatten();
        Self(jobs.map(|(key, job)| (key.clone(), JobDefinition::parse(key, job))).collect())
    }

    /// By the name that the API has for a job, with the key that the file has for it.
    fn find(&self, name: &str) -> Option<(&String, &JobDefinition)> {
        let fits = |(_, job): &(_, &JobDefinition)| {
            let is_end = |rest: &str| rest.is_empty() || rest.starts_with(" (") || rest.starts_with(" / ");
            !job.label.is_empty() && name.strip_prefix(&job.label).is_some_and(|rest| job.is_template || is_end(rest))
        };
        self.0.iter().filter(fits).max_by_key(|(_, job)| job.label.len())
    }

    pub(super) fn job(&self, name: &str) -> Option<&JobDefinition> {
        self.find(name).map(|(_, job)| job)
    }

    /// The only key that lists this value: in that job's matrix, or else in any.
    pub(super) fn key_of(&self, job: &str, value: &str) -> Option<&str> {
        let own = self.job(job).and_then(|job| job.listed.get(value));
        let all = || self.0.values().filter_map(|job| job.listed.get(value)).flatten().collect();
        let keys: BTreeSet<&String> = own.map_or_else(all, |keys| keys.iter().collect());
        keys.first().filter(|_| keys.len() == 1).map(|key| key.as_str())
    }

    /// Whether one job waits for another, directly or not. None where the file does not have both.
    pub(super) fn waits_for(&self, job: &str, other: &str) -> Option<bool> {
        let ((_, job), (wanted, _)) = (self.find(job)?, self.find(other)?);
        let (mut seen, mut open) = (BTreeSet::new(), Vec::from_iter(&job.needs));
        while let Some(key) = open.pop() {
            if seen.insert(key) {
                open.extend(self.0.get(key).into_iter().flat_map(|needed| &needed.needs));
            }
        }
        Some(seen.contains(wanted))
    }
}

impl JobDefinition {
    fn parse(key: &str, job: &Value) -> Self {
        let name = job["name"].as_str().unwrap_or(key);
        let needs = job["needs"].as_array().map_or(std::slice::from_ref(&job["needs"]), Vec::as_slice);
        let mut parsed = Self {
            label: name.split("${{").next().unwrap_or(name).into(),
            is_template: name.contains("${{"),
            needs: needs.iter().filter_map(Value::as_str).map(Into::into).collect(),
            limit_minutes: job["timeout-minutes"].as_f64(),
            ..Self::default()
        };
        for (key, values) in
            job["strategy"]["matrix"].as_object().into_iter().flatten().filter(|(key, _)| *key != "exclude")
        {
            match values.as_array() {
                Some(values) => values.iter().for_each(|value| parsed.add(key, value)),
                None => parsed.computed.push(key.clone()),
            }
        }
        parsed
    }

    fn add(&mut self, key: &str, value: &Value) {
        let text = match value {
            Value::Object(fields) => return fields.iter().for_each(|(key, value)| self.add(key, value)),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        self.listed.entry(text).or_default().insert(key.into());
    }

    /// Whether this value of its matrix numbers or counts its shards.
    pub(super) fn is_shard(&self, value: &str) -> bool {
        match self.listed.get(value) {
            Some(keys) => keys.iter().all(|key| is_shard_setting(key, value)),
            None => self.computed.iter().any(|key| is_shard_setting(key, value)),
        }
    }
}

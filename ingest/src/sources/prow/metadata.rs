//! What `started.json`, `finished.json` and `prowjob.json` say about a build.
//!
//! Three generations of uploaders wrote them, with other types for the same keys, so they are read as loose JSON.

use std::io::Read;

use model::{Origin, Problem, PullRequest, Run, RunKey, RunOutcome, Time, Trigger, text::full_commit};
use serde_json::Value;

use crate::{
    formats::read_whole_json,
    time::{self, parse_time, seconds_between},
};

pub(super) const FILES: [&str; 3] = ["started.json", "finished.json", "prowjob.json"];
pub(super) const FILE_BYTES: u64 = 16 << 20;
const MAX_FACTS: usize = 500;

#[derive(Debug, Default)]
pub(super) struct Metadata {
    started: Value,
    finished: Value,
    prowjob: Value,
    pub(super) problems: Vec<Problem>,
}

/// The code that a build tested.
#[derive(Debug, Default)]
struct Refs {
    repository: Option<String>,
    branch: Option<String>,
    base: Option<String>,
    pulls: Vec<PullRequest>,
}

impl Metadata {
    /// `name` is one of [`FILES`].
    pub(super) fn add(&mut self, name: &str, place: &str, bytes: impl Read) {
        match (read_whole_json(bytes, FILE_BYTES), name) {
            (Ok(value), "started.json") => self.started = value,
            (Ok(value), "finished.json") => self.finished = value,
            (Ok(value), _) => self.prowjob = value,
            (Err(error), _) => self.problems.push(Problem::new(place, format_args!("not readable JSON: {error}"))),
        }
    }

    /// The job's name and the build's id, for a folder whose path does not give them.
    pub(super) fn identity(&self) -> (Option<&str>, Option<&str>) {
        (self.prowjob["spec"]["job"].as_str(), self.prowjob["status"]["build_id"].as_str())
    }

    pub(super) fn start(&self) -> Option<Time> {
        unix_time(&self.started["timestamp"]).or_else(|| parse_time(self.prowjob["status"]["startTime"].as_str()?))
    }

    pub(super) fn end(&self) -> Option<Time> {
        unix_time(&self.finished["timestamp"])
            .or_else(|| parse_time(self.prowjob["status"]["completionTime"].as_str()?))
    }

    /// Nothing while the build is running, or was lost.
    pub(super) fn verdict(&self) -> Option<RunOutcome> {
        let named = |result: &Value| match result.as_str()?.to_ascii_lowercase().as_str() {
            "success" => Some(RunOutcome::Passed),
            "failure" | "error" | "failed" | "unstable" => Some(RunOutcome::Failed),
            "aborted" => Some(RunOutcome::Aborted),
            _ => None,
        };
        // `passed` is false for an aborted build too, so `result` comes first.
        let passed =
            || self.finished["passed"].as_bool().map(|ok| if ok { RunOutcome::Passed } else { RunOutcome::Failed });
        let has_ended = self.is_complete();
        let of_pod = named(&self.finished["result"]).or_else(passed).filter(|_| has_ended);
        of_pod.or_else(|| named(&self.prowjob["status"]["state"])).or(has_ended.then_some(RunOutcome::Unknown))
    }

    /// Whether the last file that a build uploads is there. Prow can mark a job as over before its pod has uploaded.
    pub(super) fn is_complete(&self) -> bool {
        unix_time(&self.finished["timestamp"]).is_some()
    }

    /// What Prow says went wrong with the job's pod, such as an eviction.
    pub(super) fn pod_failure(&self) -> Option<&str> {
        let description = self.prowjob["status"]["description"].as_str()?;
        description.to_ascii_lowercase().contains("pod").then_some(description)
    }

    pub(super) fn run(&self, key: RunKey, path: &str, started: Time) -> Run {
        let spec = &self.prowjob["spec"];
        let Refs { repository, branch, base, mut pulls } = self.prowjob_refs().unwrap_or_else(|| self.started_refs());
        let is_batch = spec["type"] == "batch" || pulls.len() > 1 || path.contains("pr-logs/pull/batch/");
        if pulls.is_empty() {
            pulls.extend(self.pull_number(path).map(|number| PullRequest { number, head: None }));
        }
        let is_unmerged =
            is_batch || !pulls.is_empty() || spec["type"] == "presubmit" || path.contains("pr-logs/pull/");
        // After a presubmit's checkout, HEAD is a merge that exists nowhere else.
        let checked_out = [
            &self.started["repo-commit"],
            &self.finished["metadata"]["repo-commit"],
            &self.started["repo-version"],
            &self.finished["revision"],
        ];
        let checked_out = checked_out.iter().find_map(|value| full_commit(value.as_str()?)).filter(|_| !is_unmerged);
        let rerun = spec["rerun_command"].as_str().filter(|command| !command.is_empty()).map(String::from);
        Run {
            origin: Origin::Prow,
            trigger: if is_unmerged { Trigger::PullRequest } else { Trigger::Branch },
            repository,
            branch,
            commit: base.or(checked_out),
            retry_command: rerun.or_else(|| (is_unmerged && !is_batch).then(|| format!("/test {}", key.job))),
            pull: pulls.pop().filter(|_| !is_batch),
            started,
            duration_s: self.end().and_then(|end| seconds_between(started, end)),
            url: self.prowjob["status"]["url"].as_str().and_then(model::text::web_link).map(String::from),
            key,
            ..Run::default()
        }
    }

    fn pull_number(&self, path: &str) -> Option<u64> {
        let in_path = || path.split_once("pr-logs/pull/")?.1.rsplit('/').nth(2)?.parse().ok();
        let stated = &self.started["pull"];
        stated.as_u64().or_else(|| stated.as_str()?.parse().ok()).or_else(in_path)
    }

    fn prowjob_refs(&self) -> Option<Refs> {
        let spec = &self.prowjob["spec"];
        let extra = spec["extra_refs"].as_array().into_iter().flatten().filter(|refs| refs["auxiliary"] != true);
        let refs = [&spec["refs"]].into_iter().chain(extra).find(|refs| refs["repo"].is_string())?;
        let commit = |value: &Value| full_commit(value.as_str()?);
        let pull = |pull: &Value| Some(PullRequest { number: pull["number"].as_u64()?, head: commit(&pull["sha"]) });
        Some(Refs {
            repository: Some(format!("{}/{}", refs["org"].as_str()?, refs["repo"].as_str()?)),
            branch: refs["base_ref"].as_str().map(String::from),
            base: commit(&refs["base_sha"]),
            pulls: refs["pulls"].as_array().into_iter().flatten().filter_map(pull).collect(),
        })
    }

    /// `repos` does not mark the main repository: it is the one with pulls, or the one that other keys point to.
    fn started_refs(&self) -> Refs {
        let listed =
            [&self.started["repos"], &self.finished["metadata"]["repos"]].into_iter().find_map(Value::as_object);
        let all = listed.into_iter().flatten().filter_map(|(name, refs)| Some((name, parse_refs(refs.as_str()?))));
        let weight = |(name, refs): &(&String, Refs)| {
            let matches = |value: &Value, own: &Option<String>| own.is_some() && value.as_str() == own.as_deref();
            [
                !refs.pulls.is_empty(),
                self.finished["metadata"]["repo"] == name.as_str(),
                matches(&self.started["repo-commit"], &refs.base),
                matches(&self.finished["revision"], &refs.branch),
                !name.ends_with("/test-infra"),
            ]
        };
        let (name, refs) = all.rev().max_by_key(weight).unzip();
        // Bootstrap put the whole refs string in `pull`.
        let in_pull = self.started["pull"].as_str().filter(|pull| pull.contains(':')).map(parse_refs);
        Refs { repository: name.map(|name| repository_name(name)), ..in_pull.or(refs).unwrap_or_default() }
    }

    /// Keys and values that may name a region or a dimension, each with the file that it is from.
    pub(super) fn facts(&self) -> Vec<(&'static str, &str, &str)> {
        let mut facts = Vec::new();
        for (file, metadata) in [(FILES[1], &self.finished["metadata"]), (FILES[0], &self.started["metadata"])] {
            let mut objects = vec![metadata];
            while let Some(object) = objects.pop() {
                for (key, value) in object.as_object().into_iter().flatten().filter(|(key, _)| *key != "repos") {
                    match value.as_str() {
                        Some(text) => facts.push((file, key.as_str(), text)),
                        None => objects.push(value),
                    }
                }
            }
        }
        let containers = self.prowjob["spec"]["pod_spec"]["containers"].as_array().into_iter().flatten();
        let variables = containers.filter_map(|container| container["env"].as_array()).flatten();
        facts.extend(variables.filter_map(|entry| Some((FILES[2], entry["name"].as_str()?, entry["value"].as_str()?))));
        facts.truncate(MAX_FACTS);
        facts
    }
}

/// `BRANCH[:SHA][,PULL:SHA[:REF]]…`
fn parse_refs(text: &str) -> Refs {
    let mut parts = text.split(',').map(|part| {
        let mut fields = part.trim().split(':');
        (fields.next().unwrap_or_default(), fields.next().and_then(full_commit))
    });
    let (branch, base) = parts.next().unwrap_or_default();
    Refs {
        repository: None,
        branch: (!branch.is_empty()).then(|| branch.into()),
        base,
        pulls: parts.filter_map(|(number, head)| Some(PullRequest { number: number.parse().ok()?, head })).collect(),
    }
}

/// Bootstrap named repositories by their Go import path.
fn repository_name(name: &str) -> String {
    match name.split_once('/') {
        Some(("k8s.io", rest)) => format!("kubernetes/{rest}"),
        Some(("sigs.k8s.io", rest)) => format!("kubernetes-sigs/{rest}"),
        Some(("github.com", rest)) => rest.into(),
        _ => name.into(),
    }
}

fn unix_time(value: &Value) -> Option<Time> {
    let seconds = value.as_f64().or_else(|| value.as_str()?.parse().ok())?;
    time::unix_time(seconds.trunc())
}

/// When a build's id was drawn, if it is one of the snowflakes that most Prow instances use.
pub(super) fn snowflake_time(build: &str) -> Option<Time> {
    let id: u64 = build.parse().ok().filter(|_| build.len() == 19)?;
    Time::from_timestamp_millis((id >> 22).cast_signed() + SNOWFLAKE_EPOCH_MS)
}

/// The lowest id that can be drawn at `time`, if ids had 19 digits by then.
pub(super) fn first_snowflake_at(time: Time) -> Option<String> {
    let id = u64::try_from(time.timestamp_millis() - SNOWFLAKE_EPOCH_MS).ok()?.checked_mul(1 << 22)?;
    Some(id.to_string()).filter(|id| id.len() == 19)
}

const SNOWFLAKE_EPOCH_MS: i64 = 1_288_834_974_657;

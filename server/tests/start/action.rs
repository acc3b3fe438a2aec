//! Runs the steps of `action.yml` as GitHub's runner would, with a folder in place of its cache.

use std::{collections::BTreeMap, fs};

use chrono::{TimeDelta, Utc};
use fakes::{
    files::{junit, zip},
    github::{self, GitHub, Pull, WorkflowRun},
    http::Server,
};
use regex::{Captures, Regex};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    files_in, in_repository,
    install::releases,
    read,
    support::{Flakescope, has},
};

struct Repository {
    github: GitHub,
    releases: Server,
    cache: TempDir,
}

#[derive(Debug, Default)]
struct Job {
    has_failed: bool,
    has_saved: bool,
    verdict: String,
    log: String,
}

/// Only as much of GitHub's expressions as the action uses: paths, comparisons with strings, `&&` and `always()`.
fn evaluate(expression: &str, context: &Value) -> String {
    let of = |part: &str| evaluate(part, context);
    match expression.trim() {
        both if let Some((a, b)) = both.split_once("&&") => (of(a) == "true" && of(b) == "true").to_string(),
        both if let Some((a, b)) = both.split_once("==") => (of(a) == of(b)).to_string(),
        both if let Some((a, b)) = both.split_once("!=") => (of(a) != of(b)).to_string(),
        "always()" => "true".into(),
        literal if literal.starts_with('\'') => literal.trim_matches('\'').into(),
        path => match path.split('.').fold(context, |value, key| &value[key]) {
            Value::Null => String::new(),
            value => value.as_str().map_or(value.to_string(), Into::into),
        },
    }
}

fn fill(template: &Value, context: &Value) -> String {
    let text = template.as_str().map_or(template.to_string(), Into::into);
    Regex::new(r"\$\{\{(.*?)\}\}")
        .unwrap()
        .replace_all(&text, |found: &Captures<'_>| evaluate(&found[1], context))
        .into()
}

impl Repository {
    fn new(is_tampered: bool) -> Self {
        Self { github: GitHub::with_history(30, 1), releases: releases(is_tampered), cache: TempDir::new().unwrap() }
    }

    /// The event of a fork's finished run, in which `checkout` fails so. Its workflow has a `run-name`.
    fn forks_run(&self, failure: Option<&str>) -> Value {
        let (head, base) = ("1".repeat(40), "b".repeat(40));
        let created = Utc::now() - TimeDelta::hours(1);
        let mut run = WorkflowRun {
            event: "pull_request",
            owner: "fork",
            branch: "fix".into(),
            sha: head.clone(),
            ..WorkflowRun::new(created)
        };
        if failure.is_some() {
            run.job("test", "failure");
            run.upload("junit", Some(zip(&[("junit.xml", &junit(&[("checkout", failure)]))])));
        }
        let (id, conclusion) = (run.id, if failure.is_some() { "failure" } else { "skipped" });
        let mut state = self.github.state();
        state.pulls =
            vec![Pull { number: 7, owner: "fork", branch: "fix".into(), head, base_branch: "main".into(), base }];
        state.runs.push(run);
        json!({"workflow_run": {
            "id": id, "name": "Tests of #7", "workflow_id": github::workflow_id("e2e.yaml"), "conclusion": conclusion,
            "head_repository": {"full_name": "fork/shop"},
        }})
    }

    fn run(&self, trigger: &str, event: &Value, with: &Value) -> Job {
        let (action, temp): (Value, _) = (serde_saphyr::from_str(&read("action.yml")).unwrap(), Flakescope::new());
        temp.write("event.json", event.to_string());
        let mut context = json!({
            "github": {"token": github::ACTIONS_TOKEN, "event": event, "run_id": 1, "run_attempt": 1},
            "runner": {"temp": temp.path("")},
        });
        for (name, input) in action["inputs"].as_object().unwrap() {
            context["inputs"][name] = fill(with.get(name).unwrap_or(&input["default"]), &context).into();
        }
        context["inputs"]["releases"] = self.releases.url().origin().ascii_serialization().into();
        let mut job = Job::default();
        for step in action["runs"]["steps"].as_array().unwrap() {
            let condition = step["if"].as_str().unwrap_or("'true'");
            if evaluate(condition, &context) != "true" || job.has_failed && !condition.contains("always()") {
                continue;
            }
            let outputs = match step["uses"].as_str() {
                Some(name) => self.use_cache(name, step, &context, &mut job),
                None => self.run_script(step, &context, trigger, &temp, &mut job),
            };
            context["steps"][step["id"].as_str().unwrap_or_default()] = json!({"outputs": outputs});
        }
        Job { verdict: fill(&action["outputs"]["verdict"]["value"], &context), ..job }
    }

    fn use_cache(&self, name: &str, step: &Value, context: &Value, job: &mut Job) -> Value {
        let (path, cache) = (fill(&step["with"]["path"], context), self.cache.path().display().to_string());
        let is_save = name.starts_with("actions/cache/save@");
        let (from, to) = if is_save { (path, cache) } else { (cache, path) };
        assert_eq!(Flakescope::new().bash(&format!("mkdir -p '{to}' && cp -r '{from}/.' '{to}'")).status, 0);
        job.has_saved |= is_save;
        json!({"cache-primary-key": fill(&step["with"]["key"], context)})
    }

    fn run_script(&self, step: &Value, context: &Value, trigger: &str, temp: &Flakescope, job: &mut Job) -> Value {
        let file = |name: &str| temp.path(name).display().to_string();
        let lines = |name| fs::read_to_string(temp.path(name)).unwrap_or_default().lines().map(String::from).collect();
        // The runner has no flakescope of its own.
        let own = std::env::split_paths(&std::env::var_os("PATH").unwrap())
            .filter(|at| !at.join("flakescope").exists())
            .collect();
        let added: Vec<String> = lines("path");
        let path = std::env::join_paths([added.iter().map(Into::into).collect::<Vec<_>>(), own].concat()).unwrap();
        let variables = [
            ("PATH", path.to_string_lossy().into()),
            ("RUNNER_TEMP", file("")),
            ("GITHUB_ACTION_PATH", in_repository("").display().to_string()),
            ("GITHUB_API_URL", self.github.api_url().into()),
            ("GITHUB_REPOSITORY", github::REPOSITORY.into()),
            ("GITHUB_EVENT_NAME", trigger.into()),
            ("GITHUB_EVENT_PATH", file("event.json")),
            ("GITHUB_OUTPUT", file("output")),
            ("GITHUB_PATH", file("path")),
            ("GITHUB_STEP_SUMMARY", file("summary.md")),
        ];
        let mut shell = variables.into_iter().fold(Flakescope::new(), |shell, (name, value)| shell.env(name, value));
        for (name, value) in step["env"].as_object().into_iter().flatten() {
            shell = shell.env(name, fill(value, context));
        }
        temp.write("output", "");
        let output = shell.bash(step["run"].as_str().unwrap());
        job.has_failed |= output.status != 0;
        job.log += &output.words();
        let outputs: Vec<String> = lines("output");
        json!(BTreeMap::from_iter(outputs.iter().filter_map(|line| line.split_once('='))))
    }
}

const FLAKE: &str = "expected the cart to hold one item, but it was empty";

#[test]
fn the_example_keeps_its_history_on_a_schedule_and_a_fork_reads_only_what_is_new() {
    if !has(&["curl", "jq"]) {
        return;
    }
    let (repository, example): (_, Value) =
        (Repository::new(false), serde_saphyr::from_str(&read("examples/workflows/comment.yml")).unwrap());
    let with = &example["jobs"]["comment"]["steps"][0]["with"];
    assert!(example["on"]["schedule"].is_array());
    let hourly = repository.run("schedule", &json!({"schedule": "17 * * * *"}), with);
    assert!(!hourly.has_failed && hourly.has_saved && hourly.verdict.is_empty(), "{hourly:?}");

    repository.github.api.take_requests();
    let after_fork = repository.run("workflow_run", &repository.forks_run(Some(FLAKE)), with);
    assert!(!after_fork.has_failed && !after_fork.has_saved && after_fork.verdict == "excused", "{after_fork:?}");
    assert_eq!(repository.github.api.count("/jobs?"), 1);
    assert!(repository.github.state().comments[0].body.contains("Known flake"));
}

#[test]
fn it_finds_the_workflow_of_a_named_run_and_can_fail_on_a_new_failure() {
    if !has(&["curl", "jq"]) {
        return;
    }
    let repository = Repository::new(false);
    let event = repository.forks_run(Some("expected a receipt, got none"));
    for fails in [false, true] {
        let job = repository.run("workflow_run", &event, &json!({"fail-on-new": fails}));
        assert!(job.has_failed == fails && job.verdict == "new", "{job:?}");
    }
}

#[test]
fn it_stays_green_after_a_run_that_had_no_jobs() {
    if !has(&["curl", "jq"]) {
        return;
    }
    let repository = Repository::new(false);
    let mut event = repository.forks_run(None);
    let skipped = repository.run("workflow_run", &event, &json!({}));
    assert!(
        !skipped.has_failed && repository.github.api.count("/") + repository.releases.count("/") == 0,
        "{skipped:?}"
    );
    event["workflow_run"]["conclusion"] = "cancelled".into();
    let cancelled = repository.run("workflow_run", &event, &json!({}));
    assert!(!cancelled.has_failed && cancelled.verdict.is_empty(), "{cancelled:?}");
}

#[test]
fn a_wrong_checksum_stops_it_before_the_token_is_used() {
    if !has(&["curl"]) {
        return;
    }
    for (is_tampered, with) in [(true, json!({})), (false, json!({"sha256": "0123"}))] {
        let repository = Repository::new(is_tampered);
        let job = repository.run("schedule", &json!({}), &with);
        assert!(job.has_failed && job.log.contains("checksum") && repository.github.api.count("/") == 0, "{job:?}");
    }
}

#[test]
fn no_workflow_uses_an_action_on_a_retired_node() {
    let first_on_node_24 =
        BTreeMap::from([("checkout", 5), ("cache", 5), ("upload-artifact", 6), ("download-artifact", 7)]);
    let files =
        [files_in("examples", "ml"), files_in(".github", "ml"), files_in("docs", ".md"), vec!["action.yml".into()]];
    let text = files.concat().iter().map(|path| read(path)).collect::<String>() + model::Failure::UPLOAD_STEP;
    let uses = Regex::new(r"uses: actions/([\w-]+)[\w/]*@v(\d+)").unwrap();
    assert!(uses.captures_iter(&text).count() > 5);
    for found in uses.captures_iter(&text) {
        assert!(found[2].parse::<u32>().unwrap() >= first_on_node_24[&found[1]], "{}", &found[0]);
    }
}

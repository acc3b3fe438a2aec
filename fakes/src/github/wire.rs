//! GitHub's JSON. It has only some of GitHub's fields, each under GitHub's name and with GitHub's type.

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use serde_json::{Value, json};

use super::{Artifact, Job, Pull, WorkflowRun};

pub(super) const WEB: &str = "https://github.example.test/acme/shop";

pub(super) fn time(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}

fn number_for(name: &str) -> u64 {
    name.bytes().fold(0, |sum, byte| (sum * 31 + u64::from(byte)) % 1_000_003)
}

pub fn workflow_id(file: &str) -> u64 {
    number_for(file)
}

pub(super) fn workflow(file: &str) -> Value {
    json!({"id": workflow_id(file), "name": file.to_uppercase(), "path": format!(".github/workflows/{file}"), "state": "active"})
}

fn repository(owner: &str) -> Value {
    json!({"id": number_for(owner), "name": "shop", "full_name": format!("{owner}/shop"), "fork": owner != "acme"})
}

pub(super) fn run(run: &WorkflowRun, pulls: &[Pull]) -> Value {
    let side = |branch: &str, sha: &str| json!({"ref": branch, "sha": sha, "repo": {"id": number_for("acme"), "name": "shop"}});
    let brief = |pull: &Pull| json!({"number": pull.number, "head": side(&pull.branch, &pull.head), "base": side(&pull.base_branch, &pull.base)});
    // GitHub leaves out the pull requests of forks.
    let own = pulls.iter().filter(|pull| run.owner == "acme" && pull.owner == "acme" && pull.branch == run.branch);
    let has_failed = run.jobs.iter().any(|job| job.attempt == run.attempt() && job.conclusion == "failure");
    let conclusion = if run.jobs.is_empty() {
        "skipped"
    } else if has_failed {
        "failure"
    } else {
        "success"
    };
    json!({
        "id": run.id,
        "name": run.workflow.to_uppercase(),
        "path": format!(".github/workflows/{}", run.workflow),
        "workflow_id": workflow_id(&run.workflow),
        "event": run.event,
        "status": if run.is_complete { "completed" } else { "in_progress" },
        "conclusion": run.is_complete.then_some(conclusion),
        "head_branch": run.branch,
        "head_sha": run.sha,
        "run_attempt": run.attempt(),
        "created_at": time(run.created),
        "run_started_at": time(run.jobs.iter().map(|job| job.started).max().filter(|_| run.attempt() > 1).unwrap_or(run.created)),
        "html_url": format!("{WEB}/actions/runs/{}", run.id),
        "pull_requests": own.map(brief).collect::<Value>(),
        "repository": repository("acme"),
        "head_repository": repository(run.owner),
    })
}

pub(super) fn job(run: &WorkflowRun, job: &Job) -> Value {
    let mut clock = job.started;
    let steps = job.steps.iter().zip(1..).map(|(step, number): (_, u32)| {
        let started = clock;
        clock += TimeDelta::seconds(step.seconds);
        let has_ended = !["in_progress", "pending"].contains(&step.conclusion);
        json!({
            "name": step.name,
            "number": number,
            "status": if has_ended { "completed" } else { step.conclusion },
            "conclusion": has_ended.then_some(step.conclusion),
            "started_at": (step.conclusion != "pending").then(|| time(started)),
            "completed_at": has_ended.then(|| time(clock)),
        })
    });
    json!({
        "id": job.id,
        "run_id": run.id,
        "run_attempt": job.attempt,
        "name": job.name,
        "status": "completed",
        "conclusion": job.conclusion,
        "started_at": time(job.started),
        "completed_at": time(job.ended),
        "html_url": format!("{WEB}/actions/runs/{}/job/{}", run.id, job.id),
        "steps": steps.collect::<Value>(),
    })
}

pub(super) fn annotations(job: &Job) -> impl Iterator<Item = Value> {
    let errors = job.log.iter().flat_map(|log| log.lines()).filter_map(|line| line.strip_prefix("##[error]"));
    let messages = job.annotations.iter().map(String::as_str).chain(errors);
    messages.map(|message| json!({"path": ".github", "annotation_level": "failure", "message": message}))
}

pub(super) fn artifact(artifact: &Artifact) -> Value {
    json!({
        "id": artifact.id,
        "name": artifact.name,
        "size_in_bytes": artifact.zip.as_ref().map_or(1000, Vec::len),
        "expired": artifact.zip.is_none(),
        "created_at": time(artifact.created),
        "expires_at": time(artifact.created + TimeDelta::days(artifact.retention_days)),
    })
}

pub(super) fn pull(pull: &Pull) -> Value {
    json!({
        "number": pull.number,
        "state": "open",
        "created_at": time(DateTime::UNIX_EPOCH),
        "updated_at": time(DateTime::UNIX_EPOCH),
        "closed_at": null,
        "head": {"ref": pull.branch, "sha": pull.head, "repo": repository(pull.owner)},
        "base": {"ref": pull.base_branch, "sha": pull.base, "repo": repository("acme")},
    })
}

pub(super) fn file(path: &str, base64: &str) -> Value {
    json!({"type": "file", "path": path, "encoding": "base64", "content": format!("{base64}\n")})
}

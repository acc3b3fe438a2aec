//! The parts of GitHub's replies that are read.

use base64::{Engine, prelude::BASE64_STANDARD};
use model::Time;
use serde::Deserialize;

use crate::time::seconds_between;

#[derive(Clone, Debug, Deserialize)]
pub(super) struct Workflow {
    pub(super) id: u64,
    pub(super) name: String,
    pub(super) path: String,
    pub(super) state: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub(super) struct RunPage {
    pub(super) total_count: usize,
    pub(super) workflow_runs: Vec<WorkflowRun>,
}

#[derive(Clone, Debug, Deserialize)]
pub(super) struct WorkflowRun {
    pub(super) id: u64,
    pub(super) name: Option<String>,
    #[serde(default)]
    pub(super) path: String,
    #[serde(default)]
    pub(super) workflow_id: u64,
    pub(super) event: String,
    pub(super) status: Option<String>,
    pub(super) conclusion: Option<String>,
    pub(super) head_branch: Option<String>,
    pub(super) head_sha: String,
    #[serde(default = "first")]
    pub(super) run_attempt: u32,
    pub(super) created_at: Time,
    /// Of its last attempt.
    pub(super) run_started_at: Option<Time>,
    pub(super) html_url: Option<String>,
    pub(super) pull_requests: Option<Vec<Pull>>,
    pub(super) repository: Option<Repository>,
    pub(super) head_repository: Option<Repository>,
}

fn first() -> u32 {
    1
}

impl WorkflowRun {
    pub(super) fn is_complete(&self) -> bool {
        self.status.as_deref() == Some("completed")
    }

    /// The workflow's file, without the ref that a required workflow's path ends in.
    pub(super) fn file(&self) -> &str {
        self.path.split('@').next().unwrap_or_default()
    }

    /// Whether that file is the repository's own, and safe to put in a URL.
    pub(super) fn has_own_file(&self) -> bool {
        self.file().starts_with(".github/") && !self.file().contains("..")
    }

    pub(super) fn is_of(&self, workflow: &str) -> bool {
        names_workflow(workflow, self.workflow_id, self.name.as_deref().unwrap_or_default(), self.file())
    }
}

pub(super) fn names_workflow(wanted: &str, id: u64, name: &str, path: &str) -> bool {
    [name, path, path.rsplit('/').next().unwrap_or(path), stem(path), &id.to_string()].contains(&wanted)
}

/// `e2e` for `.github/workflows/e2e.yaml`.
pub(super) fn stem(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path).trim_end_matches(".yaml").trim_end_matches(".yml")
}

#[derive(Clone, Debug, Deserialize)]
pub(super) struct Repository {
    pub(super) id: Option<u64>,
    pub(super) full_name: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub(super) struct Pull {
    pub(super) number: u64,
    pub(super) head: Ref,
    pub(super) base: Ref,
    pub(super) created_at: Option<Time>,
    pub(super) closed_at: Option<Time>,
}

#[derive(Clone, Debug, Deserialize)]
pub(super) struct Ref {
    #[serde(rename = "ref")]
    pub(super) branch: String,
    pub(super) sha: String,
    pub(super) repo: Option<Repository>,
}

#[derive(Clone, Debug, Deserialize)]
pub(super) struct Job {
    pub(super) id: u64,
    pub(super) name: String,
    #[serde(default = "first")]
    pub(super) run_attempt: u32,
    pub(super) status: String,
    pub(super) conclusion: Option<String>,
    pub(super) started_at: Option<Time>,
    pub(super) completed_at: Option<Time>,
    pub(super) html_url: Option<String>,
    pub(super) steps: Option<Vec<Step>>,
}

impl Job {
    pub(super) fn has_passed(&self) -> bool {
        self.conclusion.as_deref() == Some("success")
    }

    pub(super) fn duration_s(&self) -> Option<f64> {
        seconds_between(self.started_at?, self.completed_at?)
    }

    /// Those that ran.
    pub(super) fn steps(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().flatten().filter(|step| !step.was_skipped() && step.started_at.is_some())
    }

    /// The first that failed, was cancelled or never ended.
    pub(super) fn failed_step(&self) -> Option<&Step> {
        self.steps().find(|step| step.has_failed() || matches!(step.conclusion.as_deref(), Some("cancelled") | None))
    }
}

#[derive(Clone, Debug, Deserialize)]
pub(super) struct Step {
    pub(super) number: Option<u32>,
    pub(super) name: String,
    pub(super) conclusion: Option<String>,
    pub(super) started_at: Option<Time>,
    pub(super) completed_at: Option<Time>,
}

impl Step {
    pub(super) fn has_failed(&self) -> bool {
        matches!(self.conclusion.as_deref(), Some("failure" | "timed_out"))
    }

    pub(super) fn was_skipped(&self) -> bool {
        self.conclusion.as_deref() == Some("skipped")
    }

    pub(super) fn duration_s(&self) -> Option<f64> {
        seconds_between(self.started_at?, self.completed_at?)
    }

    /// By its name, which is all that the API has.
    pub(super) fn uploads(&self) -> bool {
        has_any(&self.name, &["upload", "artifact", "archive"]) && !has_any(&self.name, &["download"])
    }

    /// By its name, too.
    pub(super) fn runs_tests(&self) -> bool {
        const AROUND_TESTS: [&str; 16] = [
            "install", "setup", "set up", "prepare", "create", "cache", "load", "artifact", "archive", "report",
            "result", "merge", "publish", "clean", "dump", "post ",
        ];
        let name = self.name.to_lowercase().replace("latest", "");
        has_any(&name, &["test", "spec", "e2e", "suite", "tox"]) && !has_any(&name, &AROUND_TESTS)
    }
}

pub(super) fn words(text: &str) -> Vec<String> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

pub(super) fn has_any(name: &str, words: &[&str]) -> bool {
    let name = name.to_lowercase();
    words.iter().any(|word| name.contains(word))
}

#[derive(Debug, Deserialize)]
pub(super) struct Annotation {
    pub(super) message: Option<String>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Branch {
    #[serde(default)]
    pub(super) protected: bool,
}

#[derive(Clone, Debug, Deserialize)]
pub(super) struct Artifact {
    pub(super) id: u64,
    pub(super) name: String,
    pub(super) size_in_bytes: u64,
    pub(super) expired: bool,
    pub(super) created_at: Option<Time>,
    pub(super) expires_at: Option<Time>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Content {
    /// In Base64.
    content: String,
}

impl Content {
    pub(super) fn text(&self) -> String {
        String::from_utf8_lossy(&BASE64_STANDARD.decode(self.content.replace('\n', "")).unwrap_or_default()).into()
    }
}

//! The parts of GitHub's replies that are read.

use model::Time;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
pub(super) struct Workflow {
    pub(super) id: u64,
    pub(super) name: String,
    pub(super) path: String,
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

#[derive(Clone, Debug, Deserialize)]
pub(super) struct Step {
    pub(super) name: String,
    pub(super) conclusion: Option<String>,
    pub(super) started_at: Option<Time>,
    pub(super) completed_at: Option<Time>,
}

#[derive(Clone, Debug, Deserialize)]
pub(super) struct Artifact {
    pub(super) id: u64,
    pub(super) name: String,
    pub(super) size_in_bytes: u64,
    pub(super) expired: bool,
    pub(super) created_at: Option<Time>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Content {
    /// In Base64.
    pub(super) content: String,
}

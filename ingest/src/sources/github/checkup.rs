//! Tries each kind of request that reading a repository needs, and looks at how long its reports last.

use std::collections::BTreeMap;

use remote::github::GitHub;
use serde::de::IgnoredAny;

use super::{
    Options,
    artifacts::is_named_like_reports,
    listing::paths,
    matches_any,
    wire::{Artifact, Job, RunPage, WorkflowRun},
};
use crate::sources::Error;

/// Of each workflow, so many of the newest runs are looked at.
const RUNS: &str = "3";

#[derive(Debug, Default)]
pub struct Checkup {
    pub lacks_checks: bool,
    pub lacks_pull_requests: bool,
    pub lacks_contents: bool,
    /// For how many days each artifact that may hold reports is kept, by its name.
    pub retention_days: BTreeMap<String, i64>,
}

impl Checkup {
    /// An error where not even the runs can be listed.
    pub async fn of(github: &GitHub, options: &Options) -> Result<Self, Error> {
        let (mut found, mut runs) = (Self::default(), Vec::<WorkflowRun>::new());
        for path in paths(github, options).await? {
            let page: RunPage = github.get(&path, &[("status", "completed"), ("per_page", RUNS)]).await?;
            runs.extend(page.workflow_runs);
        }
        let holds_reports = |artifact: &&Artifact| match options.artifacts.is_empty() {
            true => is_named_like_reports(artifact),
            false => matches_any(&options.artifacts, &artifact.name),
        };
        let lifetime =
            |own: &Artifact| Some((own.name.clone(), ((own.expires_at? - own.created_at?).num_hours() + 12) / 24));
        let mut job = None;
        for run in &runs {
            let path = |list| format!("actions/runs/{}/{list}", run.id);
            let artifacts: Vec<Artifact> = github.paged(&path("artifacts"), &[], Some("artifacts")).await?;
            for (name, days) in artifacts.iter().filter(holds_reports).filter_map(lifetime) {
                // The newest run comes first, and shows the setting as it is now.
                found.retention_days.entry(name).or_insert(days);
            }
            if job.is_none() {
                job = github.paged::<Job>(&path("jobs"), &[], Some("jobs")).await?.pop();
            }
        }
        found.lacks_pull_requests = is_refused(github, "pulls").await?;
        if let Some(job) = job {
            found.lacks_checks = is_refused(github, &format!("check-runs/{}/annotations", job.id)).await?;
        }
        if let Some(run) = runs.iter().find(|run| run.has_own_file()) {
            found.lacks_contents = is_refused(github, &format!("contents/{}", run.file())).await?;
        }
        Ok(found)
    }
}

async fn is_refused(github: &GitHub, path: &str) -> Result<bool, Error> {
    match github.get::<IgnoredAny>(path, &[("per_page", "1")]).await {
        Err(error) if error.is_transient() => Err(error.into()),
        answer => Ok(answer.is_err_and(|error| error.status() == Some(403))),
    }
}

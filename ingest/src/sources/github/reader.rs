//! What the workflow runs of one repository share while they are read, and the small questions about them.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use foldhash::HashMap;
use model::Problem;
use remote::github::GitHub;
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;

use super::{
    Options,
    artifacts::is_named_like_reports,
    definition::Definition,
    green_logs::GreenLogs,
    stops_everything,
    wire::{Annotation, Artifact, Branch, Content, Job, WorkflowRun},
};
use crate::sources::{Error, Message, RunSender};

pub(super) struct Reader<'a> {
    pub(super) sender: &'a RunSender,
    pub(super) github: &'a GitHub,
    pub(super) options: &'a Options,
    pub(super) green_logs: Arc<GreenLogs>,
    /// By workflow file.
    definitions: Mutex<HashMap<String, Arc<Definition>>>,
    /// By branch.
    protections: Mutex<HashMap<String, bool>>,
    may_not_read_checks: AtomicBool,
}

impl<'a> Reader<'a> {
    pub(super) fn new(sender: &'a RunSender, github: &'a GitHub, options: &'a Options) -> Self {
        let (green_logs, definitions, protections, may_not_read_checks) = Default::default();
        Self { sender, github, options, green_logs, definitions, protections, may_not_read_checks }
    }

    pub(super) fn expects_reports_in(&self, artifact: &Artifact) -> bool {
        is_named_like_reports(artifact) || !self.options.artifacts.is_empty()
    }

    /// None where it does not exist, or the token may not see it. A passing fault is an error, since what a run is
    /// must not depend on one.
    async fn optional<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, Error> {
        match self.github.get(path, &[]).await {
            Err(error) if error.is_transient() || stops_everything(&error) => Err(error.into()),
            answer => Ok(answer.ok()),
        }
    }

    /// From the workflow's file as it is on the default branch.
    pub(super) async fn definition(&self, run: &WorkflowRun) -> Result<Arc<Definition>, Error> {
        if !run.has_own_file() {
            return Ok(Arc::default());
        }
        let mut known = self.definitions.lock().await;
        if !known.contains_key(run.file()) {
            let file = self.optional::<Content>(&format!("contents/{}", run.file())).await?;
            let definition = Definition::parse(&file.map(|file| file.text()).unwrap_or_default());
            known.insert(run.file().into(), Arc::new(definition));
        }
        Ok(known.get(run.file()).cloned().unwrap_or_default())
    }

    /// Whether it is a line of development, such as `develop`, and so more than the branch of a pull request.
    pub(super) async fn is_lasting(&self, branch: &str) -> Result<bool, Error> {
        let is_version =
            branch.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit()) && branch.contains('.');
        if matches!(branch, "main" | "master" | "trunk" | "develop" | "dev" | "next" | "staging")
            || ["release", "stable"].iter().any(|start| branch.starts_with(start))
            || is_version
        {
            return Ok(true);
        }
        let mut known = self.protections.lock().await;
        if !known.contains_key(branch) && !branch.contains("..") {
            let found = self.optional::<Branch>(&format!("branches/{branch}")).await?;
            known.insert(branch.into(), found.is_some_and(|found| found.protected));
        }
        Ok(known.get(branch) == Some(&true))
    }

    /// The messages of a job's annotations. None where they cannot be had.
    pub(super) async fn annotations(&self, job: &Job) -> Result<Option<Vec<String>>, Error> {
        if self.may_not_read_checks.load(Ordering::Relaxed) {
            return Ok(None);
        }
        match self.github.paged::<Annotation>(&format!("check-runs/{}/annotations", job.id), &[], None).await {
            Ok(all) => Ok(Some(all.into_iter().filter_map(|annotation| annotation.message).collect())),
            Err(error) if error.is_transient() || stops_everything(&error) => Err(error.into()),
            Err(error) => {
                if error.status() == Some(403) && !self.may_not_read_checks.swap(true, Ordering::Relaxed) {
                    let what =
                        format!("a job that ran out of time may be taken for one that was stopped: {}", error.what());
                    self.sender.send(Message::Problem(Problem::new(self.github.repository().as_str(), what))).await?;
                }
                Ok(None)
            }
        }
    }
}

//! What there is to say about one commit of a pull request.

use std::{collections::BTreeSet, sync::Arc};

use analysis::{Explanation, FailureVerdict};
use anyhow::Result;
use model::{Id, Origin, Run, RunOutcome};
use remote::github::Repository;
use serde::Serialize;

use super::{awaited, comment};
use crate::app::App;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::bots) struct Pull {
    pub(in crate::bots) project: String,
    pub(in crate::bots) repository: Repository,
    pub(in crate::bots) number: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::bots) enum Standing {
    /// At least one failure may be the change's doing.
    New,
    /// Nothing is new so far, but some job has no result.
    Waiting,
    Excused,
    Green,
}

pub(in crate::bots) struct Report {
    pub(in crate::bots) pull: Pull,
    pub(in crate::bots) head: Option<String>,
    /// The newest of each job.
    pub(super) runs: Vec<Run>,
    pub(in crate::bots) explanation: Explanation,
    /// Jobs with no result on this commit: stopped, still running, or with a leg last seen failing on an earlier one.
    pub(super) awaited: BTreeSet<String>,
    /// The comment.
    pub(in crate::bots) body: String,
}

impl Pull {
    /// Every stored run, oldest first.
    pub(super) async fn runs(&self, app: &App) -> Result<Vec<Run>> {
        let mut runs = app.store().await?.runs_of_pull(Some(&self.project), self.number).await?;
        runs.retain(|run| run.repository.is_none() || run.is_of_repository(self.repository.as_str()));
        Ok(runs)
    }

    /// The first line of its comment. Two projects that test one repository each keep their own.
    pub(super) fn marker(&self) -> String {
        format!("<!-- flakescope:pull:{} -->", Id::of([&self.project]))
    }
}

impl Report {
    /// On the given commit, or else on the newest that was tested. None where no run of it is stored.
    pub(in crate::bots) async fn of(app: &Arc<App>, pull: &Pull, head: Option<&str>) -> Result<Option<Self>> {
        let all = pull.runs(app).await?;
        let runs = analysis::newest_runs_of_pull(&all, head);
        let Some(head) = runs.first().map(|run| run.pull.as_ref().and_then(|pull| pull.head.clone())) else {
            return Ok(None);
        };
        let explanation = app.explain(&runs).await?;
        let awaited = awaited::jobs(&all, &runs, head.as_deref());
        let mut report = Self { pull: pull.clone(), head, runs, explanation, awaited, body: String::new() };
        // A job that stayed green, as it does when a failing test is quarantined, asks nothing of the contributor.
        let is_green = |id: Id| report.runs.iter().any(|run| run.id() == id && run.outcome == RunOutcome::Passed);
        report
            .explanation
            .failures
            .retain(|failure| failure.verdict == FailureVerdict::New || !is_green(failure.run_id));
        report.body = comment::write(app, &report);
        Ok(Some(report))
    }

    pub(in crate::bots) fn standing(&self) -> Standing {
        if self.explanation.has_new() {
            Standing::New
        } else if !self.awaited.is_empty() {
            Standing::Waiting
        } else if self.has_failures() {
            Standing::Excused
        } else {
            Standing::Green
        }
    }

    pub(in crate::bots) fn has_failures(&self) -> bool {
        !self.explanation.failures.is_empty()
    }

    pub(super) fn count(&self, verdict: FailureVerdict) -> usize {
        self.explanation.failures.iter().filter(|failure| failure.verdict == verdict).count()
    }

    pub(super) fn failed_runs(&self) -> impl Iterator<Item = &Run> {
        self.runs.iter().filter(|run| self.explanation.failures.iter().any(|failure| failure.run_id == run.id()))
    }
}

/// The GitHub Actions workflow run that a run is a job of.
pub(super) fn actions_run(run: &Run) -> Option<u64> {
    let is_on_actions =
        run.origin == Origin::GitHub || run.url.as_ref().is_some_and(|url| url.contains("/actions/runs/"));
    Explanation::workflow_run(run).filter(|_| is_on_actions)
}

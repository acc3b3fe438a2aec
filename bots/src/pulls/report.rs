//! What there is to say about one commit of a pull request.

use std::collections::BTreeSet;

use analysis::{Explanation, FailureVerdict, PullVerdict};
use model::{Id, Origin, Run};
use remote::github::Repository;
use service::{Queries, Result};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pull {
    pub project: String,
    pub repository: Repository,
    pub number: u64,
}

pub(super) struct Report {
    pub(super) pull: Pull,
    pub(super) head: Option<String>,
    /// The newest of each job.
    pub(super) runs: Vec<Run>,
    pub(super) explanation: Explanation,
    /// Jobs with no result on this commit: stopped, still running, or with a leg last seen failing on an earlier one.
    pub(super) awaited: BTreeSet<String>,
}

impl Pull {
    /// Every stored run, oldest first.
    pub(super) async fn runs(&self, queries: &Queries) -> Result<Vec<Run>> {
        let mut runs = queries.runs_of_pull(Some(&self.project), self.number).await?;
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
    pub(super) async fn of(queries: &Queries, pull: &Pull, head: Option<&str>) -> Result<Option<Self>> {
        let all = pull.runs(queries).await?;
        let runs = analysis::newest_runs_of_pull(&all, head);
        let Some(head) = runs.first().map(|run| run.pull.as_ref().and_then(|pull| pull.head.clone())) else {
            return Ok(None);
        };
        let mut explanation = queries.explain(&runs).await?;
        explanation.drop_excused_of_green(&runs);
        let awaited = analysis::awaited_jobs(&all, &runs, head.as_deref());
        Ok(Some(Self { pull: pull.clone(), head, runs, explanation, awaited }))
    }

    pub(super) fn verdict(&self) -> PullVerdict {
        self.explanation.verdict(!self.awaited.is_empty())
    }

    pub(super) fn has_failures(&self) -> bool {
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

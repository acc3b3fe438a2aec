//! A pull request's comment as an answer, for whoever wants to read it without having it posted.

use analysis::{ExplainedFailure, PullVerdict};
use remote::github::Repository;
use serde::{Deserialize, Serialize};
use service::{Error, Result};

use super::{Pull, Report};
use crate::Bots;

#[derive(Serialize, Deserialize)]
pub struct Annotation {
    pub repository: Repository,
    pub pr: u64,
    pub head: Option<String>,
    pub verdict: PullVerdict,
    /// As Markdown.
    pub comment: String,
    pub failures: Vec<ExplainedFailure>,
}

impl Annotation {
    /// Without a `repository`, of the one that its runs name.
    pub async fn of(bots: &Bots, project: &str, repository: Option<String>, number: u64) -> Result<Self> {
        let name = match repository {
            Some(name) => Some(name),
            None => bots
                .queries
                .newest_runs_of_pull(Some(project), None, number)
                .await?
                .into_iter()
                .find_map(|run| run.repository),
        };
        let unnamed = format!(
            "no stored run of pull request {number} names its repository: ingest its jobs, or pass --repository"
        );
        let repository: Repository = name.ok_or(Error::NotFound(unnamed))?.parse().map_err(Error::Invalid)?;
        let pull = Pull { project: project.into(), repository: repository.clone(), number };
        let missing =
            format!("no run of pull request {number} is stored in the project {project}: ingest its jobs first");
        let report = Report::of(&bots.queries, &pull, None).await?.ok_or(Error::NotFound(missing))?;
        let (verdict, comment) = (report.verdict(), report.comment(&bots.links));
        Ok(Self { repository, pr: number, head: report.head, verdict, comment, failures: report.explanation.failures })
    }
}

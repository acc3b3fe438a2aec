//! What a workflow run tested: a branch, a pull request, or code that it does not name.

use model::{Origin, PullRequest, Run, Trigger, text::full_commit};

use super::{
    reader::Reader,
    stops_everything,
    wire::{Pull, Repository, WorkflowRun},
};
use crate::sources::{Error, Message, problem_of};

impl Reader<'_> {
    /// What all of its runs have in common.
    pub(super) async fn template(&self, run: &WorkflowRun) -> Result<Run, Error> {
        let own = self.github.repository().as_str();
        let name_of = |repository: &Option<Repository>| repository.as_ref()?.full_name.clone();
        let is_fork = name_of(&run.head_repository)
            .is_some_and(|head| !head.eq_ignore_ascii_case(&name_of(&run.repository).unwrap_or(own.into())));
        let events = &self.options.branch_events;
        let speaks =
            if events.is_empty() { matches!(&*run.event, "push" | "schedule") } else { events.contains(&run.event) };
        let queued = run.head_branch.as_deref().and_then(|branch| branch.strip_prefix("gh-readonly-queue/"));
        let mut template = Run {
            origin: Origin::GitHub,
            trigger: if speaks { Trigger::Branch } else { Trigger::Other },
            pipeline: Some(run.id.to_string()),
            repository: Some(own.into()),
            branch: run.head_branch.clone(),
            commit: full_commit(&run.head_sha),
            started: run.created_at,
            url: run.html_url.clone(),
            ..Run::default()
        };
        if let Some((base, entry)) = queued.and_then(|queued| queued.rsplit_once("/pr-")) {
            // `gh-readonly-queue/BASE/pr-NUMBER-SHA`: the pull request, on top of those ahead of it in the queue.
            let number = entry.split('-').next().and_then(|number| number.parse().ok());
            template.pull = number.map(|number| PullRequest { number, head: template.commit.take() });
            (template.trigger, template.branch) = (Trigger::PullRequest, Some(base.into()));
        } else if is_fork || run.event.starts_with("pull_request") || run.event == "merge_group" {
            let pull = self.pull(run).await?;
            template.pull =
                pull.as_ref().map(|pull| PullRequest { number: pull.number, head: template.commit.clone() });
            template.commit = pull.as_ref().and_then(|pull| full_commit(&pull.base.sha));
            (template.trigger, template.branch) = (Trigger::PullRequest, pull.map(|pull| pull.base.branch));
        } else if let Some(pull) = own_pulls(run).next().filter(|_| run.event == "push")
            && !self.is_lasting(&pull.head.branch).await?
        {
            // It tested the pull request's commit alone, on no base.
            template.pull = Some(PullRequest { number: pull.number, head: template.commit.take() });
            (template.trigger, template.branch) = (Trigger::PullRequest, Some(pull.base.branch.clone()));
        }
        Ok(template)
    }

    async fn pull(&self, run: &WorkflowRun) -> Result<Option<Pull>, Error> {
        if let Some(pull) = own_pulls(run).next() {
            return Ok(Some(pull.clone()));
        }
        // It is empty for a fork, and for a pull request that has been closed.
        let owner = run.head_repository.as_ref().and_then(|head| head.full_name.as_deref()?.split('/').next());
        let head = owner.zip(run.head_branch.as_deref()).map(|(owner, branch)| format!("{owner}:{branch}"));
        let by_branch = head.as_deref().map(|head| ("pulls".to_owned(), vec![("state", "all"), ("head", head)]));
        let by_commit = full_commit(&run.head_sha).map(|sha| (format!("commits/{sha}/pulls"), Vec::new()));
        for (path, query) in [by_branch, by_commit].into_iter().flatten() {
            let pulls: Vec<Pull> = match self.github.paged(&path, &query, None).await {
                Ok(pulls) => pulls,
                Err(error) if error.is_transient() || stops_everything(&error) => return Err(error.into()),
                Err(error) => {
                    if error.status() == Some(403) {
                        self.sender.send(Message::Problem(problem_of(&error))).await?;
                    }
                    continue;
                }
            };
            // One branch can be used for several pull requests, one after another.
            let was_open = |pull: &&Pull| {
                pull.created_at <= Some(run.created_at) && pull.closed_at.is_none_or(|end| end >= run.created_at)
            };
            let found = pulls.iter().find(|pull| pull.head.sha == run.head_sha).or_else(|| pulls.iter().find(was_open));
            if found.is_some() {
                return Ok(found.cloned());
            }
        }
        Ok(None)
    }
}

/// The open pull requests that start from the run's branch. GitHub also lists those into other repositories.
fn own_pulls(run: &WorkflowRun) -> impl Iterator<Item = &Pull> {
    let own = run.repository.as_ref().and_then(|repository| repository.id);
    let is_own =
        move |pull: &&Pull| pull.base.repo.as_ref().and_then(|repo| repo.id).zip(own).is_none_or(|(a, b)| a == b);
    run.pull_requests.iter().flatten().filter(is_own)
}

//! One workflow run: what it tested, which of its jobs are runs, and whose its artifacts are.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use foldhash::{HashMap, HashSet};
use futures_util::{StreamExt, TryStreamExt, stream};
use model::{Origin, Phase, PullRequest, Run, RunKey, RunOutcome, Trigger, text::full_commit};
use remote::github::GitHub;
use tokio::sync::Mutex;

use super::{
    Options, artifacts,
    job::{self, Task},
    matches_any,
    matrix::{JobName, Keys},
    stops_everything,
    wire::{Artifact, Content, Job, Pull, WorkflowRun, stem},
};
use crate::sources::{Error, Feed, Message, problem_of};

const JOBS_AT_ONCE: usize = 4;
/// An artifact larger than this is fetched only if its name, or the config, says that it holds reports.
const UNNAMED_ARTIFACT_BYTES: u64 = 32 << 20;

pub(super) struct Reader<'a> {
    pub(super) feed: &'a Feed,
    pub(super) github: &'a GitHub,
    pub(super) options: &'a Options,
    /// By workflow file.
    matrix_keys: Mutex<HashMap<String, Arc<Keys>>>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(feed: &'a Feed, github: &'a GitHub, options: &'a Options) -> Self {
        Self { feed, github, options, matrix_keys: Mutex::default() }
    }

    /// Gives the workflow run's entry for the cursor, if it is done. A fault of its own is a problem, not an error.
    pub(super) async fn read_or_report(&self, run: &WorkflowRun) -> Result<Option<(u64, (u32, usize))>, Error> {
        let count = match self.read(run).await {
            Err(Error::Remote(error)) if !stops_everything(&error) => {
                self.feed.send(Message::Problem(problem_of(&error))).await?;
                error.is_final().then_some(0)
            }
            read => read?,
        };
        Ok(count.map(|count| (run.id, (run.run_attempt, count))))
    }

    /// How many runs it has, once all of them are stored whole.
    pub(super) async fn read(&self, run: &WorkflowRun) -> Result<Option<usize>, Error> {
        // A job's artifacts can be told from its neighbours' only when all jobs are known.
        if !run.is_complete() {
            return Ok(None);
        }
        if matches!(run.conclusion.as_deref(), Some("skipped" | "action_required")) {
            return Ok(Some(0));
        }
        let jobs =
            self.github.paged(&format!("actions/runs/{}/jobs", run.id), &[("filter", "all")], Some("jobs")).await?;
        let jobs = executed(jobs);
        let is_wanted = |job: &Job| self.options.jobs.is_empty() || matches_any(&self.options.jobs, &job.name);
        let keys = self.keys(run, &jobs).into_iter().enumerate().filter(|(index, _)| is_wanted(&jobs[*index]));
        let keys: Vec<(usize, RunKey)> = keys.collect();
        let count = keys.len();
        let unread = self.feed.sift(Origin::GitHub, keys, |(_, key)| key.id()).await?;
        if jobs.is_empty() && matches!(run.conclusion.as_deref(), Some("failure" | "startup_failure")) {
            self.store_failed_start(run).await?;
            return Ok(Some(1));
        }
        if unread.is_empty() {
            return Ok(Some(count));
        }

        let path = format!("actions/runs/{}/artifacts", run.id);
        let mut all: Vec<Artifact> = self.github.paged(&path, &[], Some("artifacts")).await?;
        all.retain(|artifact| match self.options.artifacts.is_empty() {
            true => artifact.size_in_bytes <= UNNAMED_ARTIFACT_BYTES || artifacts::is_named_like_reports(artifact),
            false => matches_any(&self.options.artifacts, &artifact.name),
        });
        let owners: Vec<Vec<usize>> = all.iter().map(|artifact| artifacts::owners(artifact, &jobs)).collect();
        let of = |index: usize, is_clear: bool| {
            let owned = all
                .iter()
                .zip(&owners)
                .filter(|(_, owners)| owners.contains(&index) && (owners.len() == 1) == is_clear);
            owned.map(|(artifact, _)| artifact.clone()).collect::<Vec<_>>()
        };
        let (template, matrix_keys) = (self.template(run).await?, self.matrix_keys(run, &jobs).await);
        let mut unclear: Vec<Artifact> = unread.iter().flat_map(|(index, _)| of(*index, false)).collect();
        unclear.sort_by_key(|artifact| artifact.id);
        unclear.dedup_by_key(|artifact| artifact.id);
        let unowned = Run { key: self.workflow_key(run), ..template.clone() };
        let (is_whole, held_reports) = job::read_unowned(self, unowned, &unclear).await?;

        let task = |(index, key): (usize, RunKey)| {
            let may_have_lost_reports = of(index, false).iter().any(|artifact| held_reports.contains(&artifact.id));
            let run = Run { key, provisional: !is_whole, ..template.clone() };
            job::read(
                self,
                Task { run, job: &jobs[index], artifacts: of(index, true), may_have_lost_reports, keys: &matrix_keys },
            )
        };
        let tasks: Vec<_> = unread.into_iter().map(task).collect();
        let settled: Vec<bool> = stream::iter(tasks).buffer_unordered(JOBS_AT_ONCE).try_collect().await?;
        Ok(settled.into_iter().all(|is_settled| is_settled).then_some(count))
    }

    /// The workflow's file names it, since its `name` can differ from run to run.
    fn workflow_name(run: &WorkflowRun) -> &str {
        Some(stem(run.file())).filter(|stem| !stem.is_empty()).or(run.name.as_deref()).unwrap_or("workflow")
    }

    fn workflow_key(&self, run: &WorkflowRun) -> RunKey {
        self.feed.key(Self::workflow_name(run), &run.id.to_string(), run.run_attempt)
    }

    fn keys(&self, run: &WorkflowRun, jobs: &[Job]) -> Vec<RunKey> {
        let mut taken = HashSet::default();
        let key = |job: &Job| {
            let (name, region) = JobName::parse(&job.name).without_region(&job.name);
            let build = region.map_or(run.id.to_string(), |region| format!("{}-{region}", run.id));
            let mut key = self.feed.key(&format!("{} / {name}", Self::workflow_name(run)), &build, job.run_attempt);
            // The legs of a matrix share one name where the workflow gives them a fixed one.
            if !taken.insert(key.id()) {
                key.build = format!("{build}-{}", job.id);
            }
            key
        };
        jobs.iter().map(key).collect()
    }

    /// What all of its runs have in common.
    async fn template(&self, run: &WorkflowRun) -> Result<Run, Error> {
        let own = self.github.repository().as_str();
        let name_of = |repository: &Option<super::wire::Repository>| repository.as_ref()?.full_name.clone();
        let is_fork = name_of(&run.head_repository)
            .is_some_and(|head| !head.eq_ignore_ascii_case(&name_of(&run.repository).unwrap_or(own.into())));
        let events = &self.options.branch_events;
        let speaks =
            if events.is_empty() { matches!(&*run.event, "push" | "schedule") } else { events.contains(&run.event) };
        let queued = run.head_branch.as_deref().and_then(|branch| branch.strip_prefix("gh-readonly-queue/"));
        let mut template = Run {
            origin: Origin::GitHub,
            trigger: if speaks { Trigger::Branch } else { Trigger::Other },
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
        }
        Ok(template)
    }

    async fn pull(&self, run: &WorkflowRun) -> Result<Option<Pull>, Error> {
        // The list also has pull requests of other repositories that start from this branch.
        let own = run.repository.as_ref().and_then(|repository| repository.id);
        let is_own =
            |pull: &&Pull| pull.base.repo.as_ref().and_then(|repo| repo.id).zip(own).is_none_or(|(a, b)| a == b);
        if let Some(pull) = run.pull_requests.iter().flatten().find(is_own) {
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
                        self.feed.send(Message::Problem(problem_of(&error))).await?;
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

    /// From the workflow's file as it is on the default branch. Where that cannot be read, there are none.
    async fn matrix_keys(&self, run: &WorkflowRun, jobs: &[Job]) -> Arc<Keys> {
        let has_matrix = jobs.iter().any(|job| !JobName::parse(&job.name).values.is_empty());
        if !has_matrix
            || !self.options.matrix.is_empty()
            || !run.file().starts_with(".github/")
            || run.file().contains("..")
        {
            return Arc::default();
        }
        let mut known = self.matrix_keys.lock().await;
        if !known.contains_key(run.file()) {
            let file = self.github.get::<Content>(&format!("contents/{}", run.file()), &[]).await.ok();
            let yaml = file.and_then(|file| BASE64_STANDARD.decode(file.content.replace('\n', "")).ok());
            let keys = Keys::from_workflow(&String::from_utf8_lossy(&yaml.unwrap_or_default()));
            known.insert(run.file().into(), Arc::new(keys));
        }
        known.get(run.file()).cloned().unwrap_or_default()
    }

    /// A workflow whose file is broken has no jobs, and must not pass for a quiet one.
    async fn store_failed_start(&self, run: &WorkflowRun) -> Result<(), Error> {
        let mut draft = self.feed.begin(Run { key: self.workflow_key(run), ..self.template(run).await? });
        draft.job_failure(Phase::Setup, None, Some("The workflow failed before any job started"));
        draft.conclude(Some(RunOutcome::Failed));
        self.feed.send(draft.finish().into()).await
    }
}

/// The jobs that ran. One that was not run again shows up in the next attempt too, with its old times.
fn executed(mut jobs: Vec<Job>) -> Vec<Job> {
    jobs.retain(|job| {
        job.status == "completed" && !matches!(job.conclusion.as_deref(), Some("skipped" | "action_required"))
    });
    jobs.sort_by_key(|job| (job.run_attempt, job.id));
    let mut first_attempts = HashMap::default();
    jobs.retain(|job| {
        let execution = (job.name.clone(), job.started_at, job.completed_at, job.conclusion.clone());
        *first_attempts.entry(execution).or_insert(job.run_attempt) == job.run_attempt
    });
    jobs
}

//! What the fake GitHub holds.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicU64, Ordering},
};

use chrono::{DateTime, SubsecRound, TimeDelta, Utc};

type Time = DateTime<Utc>;

#[derive(Debug)]
pub struct State {
    pub runs: Vec<WorkflowRun>,
    pub pulls: Vec<Pull>,
    /// The numbers of the pull requests that are closed.
    pub closed_pulls: Vec<u64>,
    pub comments: Vec<Comment>,
    pub issues: Vec<Issue>,
    /// As they were sent, with an `id` and an `app`.
    pub check_runs: Vec<serde_json::Value>,
    /// A bare repository, for the routes that make commits.
    pub git: Option<std::path::PathBuf>,
    /// The pull requests that were opened from it, with all that was sent about them.
    pub opened: Vec<serde_json::Value>,
    /// By path.
    pub files: BTreeMap<String, String>,
    /// Small, so that every list has several pages.
    pub page_size: usize,
    /// At zero, every request that counts is refused.
    pub requests_left: u64,
    pub protected_branches: Vec<String>,
    /// The permission Checks: read, which annotations need.
    pub may_read_checks: bool,
}

impl Default for State {
    fn default() -> Self {
        Self {
            runs: Vec::new(),
            pulls: Vec::new(),
            closed_pulls: Vec::new(),
            comments: Vec::new(),
            issues: Vec::new(),
            check_runs: Vec::new(),
            git: None,
            opened: Vec::new(),
            files: BTreeMap::new(),
            page_size: 2,
            requests_left: 5000,
            protected_branches: Vec::new(),
            may_read_checks: true,
        }
    }
}

pub(super) fn next_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1000);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

#[derive(Clone, Debug)]
pub struct WorkflowRun {
    pub id: u64,
    /// Its file's name.
    pub workflow: String,
    pub event: &'static str,
    pub is_complete: bool,
    /// Of the repository that the branch is in.
    pub owner: &'static str,
    pub branch: String,
    pub sha: String,
    pub created: Time,
    pub jobs: Vec<Job>,
    pub artifacts: Vec<Artifact>,
}

impl WorkflowRun {
    /// A finished push to `main`, so far without jobs.
    pub fn new(created: Time) -> Self {
        Self {
            id: next_id(),
            workflow: "e2e.yaml".into(),
            event: "push",
            is_complete: true,
            owner: "acme",
            branch: "main".into(),
            sha: "a".repeat(40),
            created: created.trunc_subsecs(0),
            jobs: Vec::new(),
            artifacts: Vec::new(),
        }
    }

    pub fn attempt(&self) -> u32 {
        self.jobs.iter().map(|job| job.attempt).max().unwrap_or(1)
    }

    /// Adds a job of the first attempt, which takes ten minutes.
    pub fn job(&mut self, name: &str, conclusion: &'static str) -> &mut Job {
        let (started, steps) = (self.created, vec![Step { name: "Run the suite".into(), conclusion, seconds: 600 }]);
        let ended = started + TimeDelta::minutes(10);
        self.jobs.push(Job {
            id: next_id(),
            name: name.into(),
            attempt: 1,
            conclusion,
            started,
            ended,
            steps,
            log: Some(String::new()),
            annotations: Vec::new(),
        });
        self.jobs.last_mut().unwrap()
    }

    /// Runs one job again, an hour later. The others are carried over under new ids, as GitHub does.
    pub fn rerun(&mut self, name: &str, conclusion: &'static str) {
        let attempt = self.attempt();
        for mut job in self.jobs.clone().into_iter().filter(|job| job.attempt == attempt) {
            (job.id, job.attempt) = (next_id(), attempt + 1);
            if job.name == name {
                job.delay(60);
                (job.conclusion, job.steps[0].conclusion) = (conclusion, conclusion);
            }
            self.jobs.push(job);
        }
    }

    /// Runs every job again, which deletes the artifacts of the earlier attempts.
    pub fn rerun_all(&mut self, conclusion: &'static str) {
        let attempt = self.attempt();
        for mut job in self.jobs.clone().into_iter().filter(|job| job.attempt == attempt) {
            (job.id, job.attempt, job.conclusion, job.steps[0].conclusion) =
                (next_id(), attempt + 1, conclusion, conclusion);
            job.delay(60);
            self.jobs.push(job);
        }
        self.artifacts.clear();
    }

    /// Adds an artifact of the job that was added last, with the step that uploads it and prints its id.
    pub fn upload(&mut self, name: &str, content: Option<Vec<u8>>) {
        let id = self.artifact(name, content);
        let job = self.jobs.last_mut().unwrap();
        job.step("Upload the reports", "success");
        *job.log.get_or_insert_default() +=
            &format!("Artifact {name} has been successfully uploaded! Artifact ID is {id}\n");
        self.artifacts.last_mut().unwrap().created = job.ended - TimeDelta::seconds(5);
    }

    /// Adds an artifact that was uploaded as the latest job to end was ending. Without a zip, it has expired.
    pub fn artifact(&mut self, name: &str, zip: Option<Vec<u8>>) -> u64 {
        let (id, created) = (next_id(), self.jobs.iter().map(|job| job.ended).max().unwrap() - TimeDelta::seconds(20));
        self.artifacts.push(Artifact { id, name: name.into(), created, retention_days: 90, zip });
        id
    }
}

#[derive(Clone, Debug)]
pub struct Job {
    pub id: u64,
    pub name: String,
    pub attempt: u32,
    pub conclusion: &'static str,
    pub started: Time,
    pub ended: Time,
    /// One after another, from the job's start.
    pub steps: Vec<Step>,
    /// Without timestamps.
    pub log: Option<String>,
    /// What the service decided. The log's errors are annotations too.
    pub annotations: Vec<String>,
}

impl Job {
    /// Adds a last step, which takes no time.
    pub fn step(&mut self, name: &str, conclusion: &'static str) -> &mut Self {
        self.steps.push(Step { name: name.into(), conclusion, seconds: 0 });
        self
    }

    pub fn delay(&mut self, minutes: i64) -> &mut Self {
        (self.started, self.ended) =
            (self.started + TimeDelta::minutes(minutes), self.ended + TimeDelta::minutes(minutes));
        self
    }

    /// Its limit, a person and a newer push all leave the same conclusion and the same log.
    pub fn cancel(&mut self, annotation: &str) {
        (self.conclusion, self.steps[0].conclusion) = ("cancelled", "cancelled");
        (self.log, self.annotations) = (Some("##[error]The operation was canceled.\n".into()), vec![annotation.into()]);
    }

    pub fn lose_runner(&mut self) {
        (self.conclusion, self.steps[0].conclusion, self.log) = ("failure", "in_progress", None);
        self.step("Complete job", "pending");
        self.annotations = vec!["The hosted runner lost communication with the server.".into()];
    }

    pub fn never_start(&mut self) {
        (self.conclusion, self.steps, self.log) = ("cancelled", Vec::new(), None);
        self.annotations =
            vec!["The job was not acquired by Runner of type hosted even after multiple attempts".into()];
    }
}

#[derive(Clone, Debug)]
pub struct Step {
    pub name: String,
    /// Or the status of one that never ended: `in_progress` or `pending`.
    pub conclusion: &'static str,
    pub seconds: i64,
}

#[derive(Clone, Debug)]
pub struct Artifact {
    pub id: u64,
    pub name: String,
    pub created: Time,
    pub retention_days: i64,
    /// Any other file where it was uploaded without archiving.
    pub zip: Option<Vec<u8>>,
}

#[derive(Clone, Debug)]
pub struct Pull {
    pub number: u64,
    /// Of the repository that the branch is in.
    pub owner: &'static str,
    pub branch: String,
    pub head: String,
    pub base_branch: String,
    pub base: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Comment {
    pub id: u64,
    /// Of its pull request or issue.
    pub number: u64,
    pub author: &'static str,
    pub body: String,
    pub created: Time,
}

impl Comment {
    pub fn new(number: u64, author: &'static str, body: &str) -> Self {
        Self { id: next_id(), number, author, body: body.into(), created: Utc::now() }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Issue {
    pub number: u64,
    pub author: &'static str,
    pub title: String,
    pub body: String,
    pub labels: Vec<String>,
    /// When, and for what reason.
    pub closed: Option<(Time, String)>,
}

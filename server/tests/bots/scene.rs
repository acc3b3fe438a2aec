//! A repository with one open pull request, and ways to make things happen to it.

use std::ops::Range;

use chrono::{TimeDelta, Utc};
use fakes::{
    files::{junit, zip},
    github::{self, GitHub, Pull, WorkflowRun},
};
use serde_json::json;

use crate::support::{Flakescope, Server, eventually};

pub(crate) const PULL: u64 = 7;
pub(crate) const FLAKE: &str = "expected the cart to hold one item, but it was empty";
pub(crate) const BUG: &str = "expected a positive price, but got a refund";
pub(crate) const BROKEN_SETUP: &str = "the cluster template names a network that does not exist";
pub(crate) const SECRET: &str = "shared";

pub(crate) struct Scene {
    pub(crate) github: GitHub,
    pub(crate) flakescope: Flakescope,
}

pub(crate) fn sha(digit: char) -> String {
    digit.to_string().repeat(40)
}

/// `checkout` fails with the message, if there is one.
pub(crate) fn report(failure: Option<&str>) -> String {
    junit(&[("checkout", failure), ("search", None)])
}

impl Scene {
    /// `bot` is the rest of the `[bot]` section.
    pub(crate) fn new(bot: &str) -> Self {
        let github = GitHub::start();
        let pull = Pull {
            number: PULL,
            owner: "fork",
            branch: "fix".into(),
            head: sha('1'),
            base_branch: "main".into(),
            base: sha('b'),
        };
        github.state().pulls.push(pull);
        let flakescope = Flakescope::new().env("GITHUB_API_URL", github.api_url()).env("GITHUB_TOKEN", github::TOKEN);
        flakescope.write("flakescope.toml", format!("[bot]\npoll_every = \"10ms\"\n{bot}"));
        Self { github, flakescope: flakescope.env("GITHUB_WEBHOOK_SECRET", SECRET) }
    }

    /// It comments on the repository, and reads a workflow run when a webhook asks.
    pub(crate) fn on_actions(bot: &str) -> Self {
        let rest = "[[sources]]\ngithub = \"acme/shop\"\n[serve]\nsync_every = \"0s\"\npublic_url = \"https://scope.example.test\"";
        Self::new(&format!("repositories = [\"acme/shop\"]\n{bot}\n{rest}"))
    }

    pub(crate) fn env(self, name: &str, value: impl ToString) -> Self {
        Self { flakescope: self.flakescope.env(name, value), ..self }
    }

    /// Stores one run of `main` for each hour that ended so long ago, as Prow would have left them.
    pub(crate) fn main_runs(&self, hours_ago: Range<i64>, failure: impl Fn(i64) -> Option<&'static str>) {
        self.main_reports(hours_ago, |hours| Some(report(failure(hours))));
    }

    /// The same with any report. A run without one failed in its setup.
    pub(crate) fn main_reports(&self, hours_ago: Range<i64>, report: impl Fn(i64) -> Option<String>) {
        let folder = format!("main{}", hours_ago.start);
        for hours in hours_ago {
            self.prow_build(&format!("{folder}/logs/periodic-e2e/{}", 5000 - hours), hours, None, report(hours));
        }
        self.flakescope.ask(&["ingest", "prow", &folder]);
    }

    /// `checkout` flakes in 4 of 12 runs.
    pub(crate) fn flaky_main(&self) {
        self.main_runs(10..22, |hours| (hours % 3 == 0).then_some(FLAKE));
    }

    /// Stores a Prow build of the pull request. Later builds have higher numbers, up to 9.
    pub(crate) fn presubmit(&self, job: &str, build: i64, head: char, failure: Option<&str>) {
        let folder = format!("pr-logs/pull/acme_shop/{PULL}/{job}/{build}");
        self.prow_build(&folder, 10 - build, Some(head), Some(report(failure)));
        self.flakescope.ask(&["ingest", "prow", &folder]);
    }

    fn prow_build(&self, folder: &str, hours_ago: i64, head: Option<char>, report: Option<String>) {
        let started = (Utc::now() - TimeDelta::hours(hours_ago)).timestamp();
        let base = if head.is_some() { sha('b') } else { format!("{:040x}", 0xabc000 - hours_ago) };
        let pulls: Vec<_> = head.iter().map(|head| json!({"number": PULL, "sha": sha(*head)})).collect();
        let refs = json!({"org": "acme", "repo": "shop", "base_ref": "main", "base_sha": base, "pulls": pulls});
        let spec = json!({"type": if head.is_some() { "presubmit" } else { "postsubmit" }, "job": folder.rsplit('/').nth(1), "refs": refs});
        let passed = report.as_ref().is_some_and(|report| !report.contains("<failure"));
        let result = if passed { "SUCCESS" } else { "FAILURE" };
        let write = |name: &str, content: String| self.flakescope.write(&format!("{folder}/{name}"), content);
        write("prowjob.json", json!({"spec": spec}).to_string());
        write("started.json", json!({"timestamp": started}).to_string());
        write("finished.json", json!({"timestamp": started + 60, "passed": passed, "result": result}).to_string());
        match report {
            Some(report) => write("artifacts/junit_01.xml", report),
            None => write("build-log.txt", format!("Creating the cluster\nERROR: {BROKEN_SETUP}\n")),
        };
    }

    /// Puts a finished workflow run of the pull request on GitHub, and gives its id.
    pub(crate) fn workflow_run(&self, head: char, report: &str) -> u64 {
        let mut state = self.github.state();
        let created = Utc::now() - TimeDelta::hours(8) + TimeDelta::minutes(state.runs.len() as i64);
        let mut run = WorkflowRun {
            event: "pull_request",
            owner: "fork",
            branch: "fix".into(),
            sha: sha(head),
            ..WorkflowRun::new(created)
        };
        run.job("test", if report.contains("<failure") { "failure" } else { "success" });
        run.artifact("junit", Some(zip(&[("junit.xml", report)])));
        state.runs.push(run);
        state.runs.last().unwrap().id
    }

    pub(crate) fn push(&self, head: char) {
        self.github.state().pulls[0].head = sha(head);
    }

    pub(crate) fn comments(&self) -> Vec<String> {
        self.github.state().comments.iter().map(|comment| comment.body.clone()).collect()
    }

    #[track_caller]
    pub(crate) fn comment_saying(&self, words: &str) -> String {
        eventually(words, || self.comments().into_iter().find(|comment| comment.contains(words)))
    }

    /// The methods of the requests that changed, or tried to change, a comment since the last call.
    pub(crate) fn writes(&self) -> Vec<String> {
        let requests = self.github.api.take_requests().into_iter();
        requests
            .filter(|request| request.method != "GET" && request.path.contains("comments"))
            .map(|request| request.method)
            .collect()
    }
}

pub(crate) fn deliver(server: &Server, id: u64) -> u16 {
    server.deliver(SECRET, id, 1)
}

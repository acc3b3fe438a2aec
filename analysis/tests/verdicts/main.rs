//! `explain` and `health`, on small histories whose truth is plain to see.
#![allow(clippy::unwrap_used, reason = "a test should stop at its first surprise")]

mod deprecated;
mod explain;
mod health;
mod repeats;
mod silence;

use std::sync::Arc;

use chrono::TimeDelta;
use flakescope_analysis::Analysis;
use model::{
    Category, Detail, Diagnosis, Failure, Id, Outcome, Phase, PullRequest, Reports, Run, RunKey, RunOutcome, RunRecord,
    Test, TestKind, TestResult, Time, Trigger,
};

const TESTS: [&str; 4] = ["checkout", "search", "login", "refund"];
const STEP: &str = "run the tests";
const HOOK: &str = "before all";

fn hour(hours: i64) -> Time {
    Time::from_timestamp(1_780_000_000, 0).unwrap() + TimeDelta::hours(hours)
}

fn failure(category: Category, message: &str) -> Failure {
    let symptom = Diagnosis { category, signature: Id::of([message]), ..Diagnosis::default() };
    Failure { message: message.into(), symptom, ..Failure::default() }
}

fn error(message: &str) -> Failure {
    failure(Category::Assertion, message)
}

fn passed(name: &str) -> TestResult {
    let kind = match name {
        STEP => TestKind::TestStep,
        HOOK => TestKind::Hook,
        _ => TestKind::Test,
    };
    TestResult {
        test: Arc::new(Test::new("e2e", "", name).with_kind(kind)),
        outcome: Outcome::Passed,
        duration_s: None,
        detail: None,
    }
}

#[derive(Clone)]
struct Build(RunRecord);

/// A green run of `main`, on a commit of its own.
fn build(at: i64) -> Build {
    let run = Run {
        key: RunKey { project: "shop".into(), job: "e2e".into(), build: at.to_string(), attempt: 1 },
        branch: Some("main".into()),
        commit: Some(format!("c{at}")),
        started: hour(at),
        outcome: RunOutcome::Passed,
        reports: Reports::Whole,
        ..Run::default()
    };
    Build(RunRecord { run, results: TESTS.map(passed).into(), failures: Vec::new() })
}

/// One an hour, in which `checkout` fails at the hours that `fails` picks.
fn builds(count: i64, fails: impl Fn(i64) -> bool, failure: &Failure) -> Vec<Build> {
    (0..count).map(|at| if fails(at) { build(at).fails("checkout", failure) } else { build(at) }).collect()
}

fn green(count: i64) -> Vec<Build> {
    (0..count).map(build).collect()
}

impl Build {
    fn with(mut self, change: impl FnOnce(&mut Run)) -> Self {
        change(&mut self.0.run);
        self
    }

    fn job(self, name: &str) -> Self {
        self.with(|run| run.key.job = name.into())
    }

    fn on(self, branch: &str) -> Self {
        self.with(|run| (run.branch, run.key.job) = (Some(branch.into()), format!("{}-{branch}", run.key.job)))
    }

    fn pull(self, number: u64, head: &str) -> Self {
        self.job("pull-e2e").with(|run| {
            (run.trigger, run.commit) = (Trigger::PullRequest, Some("base".into()));
            run.pull = Some(PullRequest { number, head: Some(head.into()) });
        })
    }

    fn fails(mut self, test: &str, failure: &Failure) -> Self {
        let detail = Some(Box::new(Detail { failure: Some(failure.clone()), ..Detail::default() }));
        self.0.results.retain(|result| result.test.name() != test);
        self.0.results.push(TestResult { outcome: Outcome::Failed, detail, ..passed(test) });
        self.with(|run| run.outcome = RunOutcome::Failed)
    }

    fn keeping(mut self, tests: usize) -> Self {
        self.0.results.truncate(tests);
        self.with(|run| run.reports = if tests == 0 { Reports::None } else { Reports::Whole })
    }

    fn setup_fails(mut self, failure: &Failure) -> Self {
        self.0.failures.push(Failure { phase: Phase::Setup, ..failure.clone() });
        self.keeping(0).with(|run| run.outcome = RunOutcome::Failed)
    }
}

fn analyse(builds: impl IntoIterator<Item = Build>) -> Analysis {
    Analysis::new(builds.into_iter().map(|build| build.0).collect())
}

//! Builds histories of four runs a day, with a commit for every two.

use std::sync::Arc;

use chrono::TimeDelta;
use flakescope_analysis::{Advice, AdviceKind, AdviceState, Analysis, Reason};
use model::*;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use statrs::distribution::{ContinuousCDF, Normal};

pub(crate) const REGIONS: [&str; 6] = ["eastus", "eastus2", "uksouth", "westus2", "westus3", "centralus"];
pub(crate) const INSTALL_STEP: &str = "install the cluster";
pub(crate) const TEST_STEP: &str = "run the tests";
pub(crate) const STEP: &str = "Waiting for nodes";

pub(crate) struct World {
    pub(crate) rng: StdRng,
    pub(crate) records: Vec<RunRecord>,
}

/// One run while it is made up.
pub(crate) struct Scene<'a> {
    /// Counts from 0 within its job.
    pub(crate) n: usize,
    pub(crate) region: &'static str,
    pub(crate) record: RunRecord,
    rng: &'a mut StdRng,
}

pub(crate) fn commit(n: usize) -> String {
    format!("{:040x}", n / 2)
}

pub(crate) fn failure(category: Category, message: &str) -> Failure {
    Failure {
        message: message.into(),
        symptom: Diagnosis { category, signature: Id::of([message]), ..Diagnosis::default() },
        ..Failure::default()
    }
}

impl World {
    pub(crate) fn new(seed: u64) -> Self {
        Self { rng: StdRng::seed_from_u64(seed), records: Vec::new() }
    }

    /// The job is named after the branch, unless `act` renames it.
    pub(crate) fn runs(mut self, branch: &str, count: usize, mut act: impl FnMut(&mut Scene<'_>)) -> Self {
        for n in 0..count {
            let run = Run {
                key: RunKey {
                    project: "shop".into(),
                    job: format!("e2e-{branch}"),
                    build: self.records.len().to_string(),
                    attempt: 1,
                },
                repository: Some("acme/shop".into()),
                branch: Some(branch.into()),
                commit: Some(commit(n)),
                started: Time::UNIX_EPOCH + TimeDelta::hours(6 * n as i64),
                duration_s: Some(3600.0),
                reports: Reports::Whole,
                ..Run::default()
            };
            let region = REGIONS[self.rng.random_range(0..REGIONS.len())];
            let mut scene = Scene { n, region, record: RunRecord { run, ..RunRecord::default() }, rng: &mut self.rng };
            act(&mut scene);
            let Scene { mut record, region, .. } = scene;
            let is_red =
                !record.failures.is_empty() || record.results.iter().any(|result| result.outcome == Outcome::Failed);
            if record.run.outcome == RunOutcome::Unknown {
                record.run.outcome = if is_red { RunOutcome::Failed } else { RunOutcome::Passed };
            }
            record.run.region = (!region.is_empty()).then(|| Dimension::new(region, "simulation"));
            self.records.push(record);
        }
        self
    }

    pub(crate) fn analysis(&self) -> Analysis {
        Analysis::new(self.records.iter().cloned().collect())
    }

    /// In every state.
    pub(crate) fn advice(&self) -> Vec<Advice> {
        self.analysis().recommend().advice
    }

    pub(crate) fn open(&self) -> Vec<(AdviceKind, Reason)> {
        self.advice()
            .iter()
            .filter(|advice| advice.state == AdviceState::Open)
            .map(|advice| (advice.kind, advice.reason))
            .collect()
    }
}

impl Scene<'_> {
    pub(crate) fn chance(&mut self, rate: f64) -> bool {
        self.rng.random_bool(rate)
    }

    pub(crate) fn uniform(&mut self) -> f64 {
        self.rng.random_range(1e-9..1.0)
    }

    pub(crate) fn log_normal(&mut self, median: f64, sigma: f64) -> f64 {
        median * (sigma * Normal::standard().inverse_cdf(self.uniform())).exp()
    }

    pub(crate) fn result(&mut self, test: &str, outcome: Outcome, seconds: f64, detail: Detail) {
        let kind = match test {
            INSTALL_STEP => model::TestKind::InstallStep,
            TEST_STEP => model::TestKind::TestStep,
            _ => model::TestKind::Test,
        };
        let (test, detail) = (
            Arc::new(Test::new("e2e", "", test).with_kind(kind)),
            (detail != Detail::default()).then(|| Box::new(detail)),
        );
        self.record.results.push(TestResult { test, outcome, duration_s: Some(seconds), detail });
    }

    pub(crate) fn fails_with(&mut self, test: &str, failure: Option<Failure>) {
        let outcome = if failure.is_some() { Outcome::Failed } else { Outcome::Passed };
        self.result(test, outcome, 10.0, Detail { failure, ..Detail::default() });
    }

    pub(crate) fn fails_if(&mut self, test: &str, fails: bool) {
        self.fails_with(test, fails.then(|| failure(Category::Assertion, test)));
    }

    pub(crate) fn flakes(&mut self, test: &str, rate: f64) {
        let fails = self.chance(rate);
        self.fails_if(test, fails);
    }

    /// A test of one step, which would take `seconds` if its limit allowed.
    pub(crate) fn waits(&mut self, test: &str, seconds: f64, limit_s: f64) {
        let (failed, waited) = (seconds >= limit_s, seconds.min(limit_s));
        let mut timeout = Failure { step: Some(STEP.into()), ..failure(Category::ProvisionTimeout, "Timed out") };
        timeout.symptom.timeout_s = Some(limit_s);
        let steps =
            vec![Step { text: STEP.into(), duration_s: Some(waited), limit_s: failed.then_some(limit_s), failed }];
        let outcome = if failed { Outcome::Failed } else { Outcome::Passed };
        self.result(
            test,
            outcome,
            waited + 30.0,
            Detail { steps, failure: failed.then_some(timeout), ..Detail::default() },
        );
    }

    pub(crate) fn waits_about(&mut self, test: &str, median: f64, limit_s: f64) {
        let seconds = self.log_normal(median, 0.25);
        self.waits(test, seconds, limit_s);
    }

    /// A wait that times out because the cloud refused the machine, where it did.
    pub(crate) fn needs_gpu(&mut self, test: &str, refusal: Option<Category>) {
        self.waits_about(test, if refusal.is_some() { 1e9 } else { 300.0 }, 1500.0);
        if let Some(category) = refusal {
            let diagnosis = Diagnosis { sku: Some("NV6".into()), ..failure(category, "refused").symptom };
            let root = RootCause {
                excerpt: "refused".into(),
                artifact: "machine.yaml".into(),
                diagnosis,
                ..RootCause::default()
            };
            self.record.results.last_mut().unwrap().detail.as_mut().unwrap().failure.as_mut().unwrap().root_cause =
                Some(Box::new(root));
        }
    }

    pub(crate) fn is_of_pull(&mut self, number: u64, head: &str) {
        let run = &mut self.record.run;
        (run.trigger, run.key.job, run.commit) = (Trigger::PullRequest, "pull-e2e".into(), Some(commit(0)));
        run.pull = Some(PullRequest { number, head: Some(head.into()) });
    }
}

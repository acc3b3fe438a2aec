//! What a missing result means: a pass, a test that did not run, or nothing.

use flakescope_analysis::{BranchVerdict, Policy, Rate, Status};
use model::{Outcome, Reports, RunOutcome};

use crate::{Build, HOOK, analyse, build, builds, error, green, hour};

impl Build {
    fn reporting(mut self, reports: Reports) -> Self {
        self.0.results.retain(|result| reports == Reports::FailuresOnly && result.outcome == Outcome::Failed);
        self.with(|run| run.reports = reports)
    }

    fn is_red(&self) -> bool {
        self.0.run.outcome == RunOutcome::Failed
    }
}

/// `checkout` fails in 5 of 20.
fn flaky() -> impl Iterator<Item = Build> {
    builds(20, |at| at % 4 == 1, &error("cart is empty")).into_iter()
}

fn judged(builds: impl IntoIterator<Item = Build>, name: &str) -> (Status, Rate) {
    let row = analyse(builds).tests().into_iter().find(|row| row.name == name).unwrap();
    (row.status, row.flakiness.rate())
}

#[test]
fn a_run_that_names_only_failures_counts_as_a_pass_of_the_rest() {
    let from_logs = || flaky().map(|build| build.reporting(Reports::FailuresOnly));
    assert_eq!(judged(from_logs(), "checkout"), (Status::Flaky, Rate::new(5, 20)));
    let analysis = analyse(from_logs());
    let row = &analysis.tests()[0];
    assert_eq!((row.failure_rate, analysis.recent(&analysis.index(), row.id, 99).len()), (Some(0.25), 20));
    assert_eq!(analysis.suite_rows()[0].rates.flakiness.rate(), Rate::new(5, 20));
    assert_eq!(analysis.rates("job")[0].rates.failure_rate, Some(0.25));
}

#[test]
fn reports_that_are_uploaded_only_on_failure_give_the_same_rates_and_gate_as_all_would() {
    let on_failure =
        || flaky().map(|build| if build.is_red() { build } else { build.reporting(Reports::FailuresOnly) });
    for name in ["checkout", "search"] {
        assert_eq!(judged(on_failure(), name), judged(flaky(), name));
    }
    let health = analyse(on_failure()).health("main", hour(20), &Policy::default());
    assert_eq!((health.verdict, health.last_green_commit.as_deref()), (BranchVerdict::Flaky, Some("c19")));
}

#[test]
fn reports_that_are_uploaded_only_on_success_give_no_rate() {
    let on_success = flaky().map(|build| if build.is_red() { build.reporting(Reports::Lost) } else { build });
    assert_eq!(judged(on_success, "checkout"), (Status::Unknown, Rate::new(0, 0)));
}

#[test]
fn expired_reports_count_for_nothing() {
    let expired =
        flaky().map(|build| if build.0.run.started < hour(8) { build.reporting(Reports::Lost) } else { build });
    assert_eq!(judged(expired, "search"), (Status::Healthy, Rate::new(0, 12)));
}

#[test]
fn a_hook_passed_wherever_the_tests_ran_without_it_but_a_test_did_not() {
    let failing = |name| {
        (0..20).map(move |at| if at % 4 == 1 { build(at).fails(name, &error("no database")) } else { build(at) })
    };
    let died_early = build(20).setup_fails(&error("no cluster"));
    assert_eq!(judged(failing(HOOK).chain([died_early]), HOOK), (Status::Flaky, Rate::new(5, 20)));
    assert_eq!(judged(failing("weekly export"), "weekly export"), (Status::Broken, Rate::new(0, 0)));
}

#[test]
fn another_jobs_silence_says_nothing() {
    let quiet = green(20).into_iter().map(|build| build.job("unit").reporting(Reports::FailuresOnly));
    assert_eq!(judged(flaky().chain(quiet), "checkout"), (Status::Flaky, Rate::new(5, 20)));
}

//! One name for several things: the legs of a matrix, a test in two reports, a retry, and a step that echoes a test.

use flakescope_analysis::{BranchVerdict, FailureVerdict, Health, Policy, newest_runs_of_pull};
use model::{Dimension, Failure, Run};

use crate::{Build, TESTS, analyse, build, error, green, hour, passed};

const STEP: &str = "Run multi-stage test e2e - e2e-test container test";

impl Build {
    fn leg(self, name: &str) -> Self {
        self.with(|run| run.key.build = format!("{}-{name}", run.key.build))
    }

    fn os(self, name: &str) -> Self {
        self.leg(name).with(|run| drop(run.dimensions.insert("os".into(), Dimension::new(name, "flag"))))
    }

    /// With a test's results side by side, as the store keeps them.
    fn also_passing(mut self, tests: &[&str]) -> Self {
        self.0.results.extend(tests.iter().map(|name| passed(name)));
        self.0.results.sort_by(|a, b| a.test.name().cmp(b.test.name()));
        self
    }

    fn broken(self) -> Self {
        self.fails("checkout", &error("cart is empty"))
    }
}

fn health(builds: impl IntoIterator<Item = Build>) -> Health {
    analyse(builds).health("main", hour(20), &Policy::default())
}

fn verdicts(history: impl IntoIterator<Item = Build>, accused: Build) -> Vec<FailureVerdict> {
    let run = accused.0.run.clone();
    let explained = analyse(history.into_iter().chain([accused])).explain(&[run]);
    explained.failures.iter().map(|failure| failure.verdict).collect()
}

#[test]
fn a_leg_that_always_fails_is_broken_whatever_the_others_do() {
    let health = health((0..8).flat_map(|at| [build(at).os("linux").broken(), build(at).os("windows")]));
    let jobs: Vec<_> = health.jobs.iter().map(|job| (job.leg.as_deref().unwrap(), job.verdict)).collect();
    assert_eq!(jobs, [("os=linux", BranchVerdict::Broken), ("os=windows", BranchVerdict::Healthy)]);
    assert_eq!(health.last_green_commit, None);
    assert!(health.reasons[0].starts_with("e2e (os=linux) is broken"), "{health:?}");
}

#[test]
fn legs_without_dimensions_give_neither_a_green_commit_nor_a_quarantine() {
    let builds = || (0..20).flat_map(|at| [build(at).leg("a").broken(), build(at).leg("b")]);
    assert_eq!(health(builds()).last_green_commit, None);
    let advice = analyse(builds()).recommend();
    assert!(advice.advice.is_empty() && advice.questions[0].summary.contains("One leg"), "{advice:?}");
}

#[test]
fn a_pass_in_another_leg_does_not_make_another_pull_request_a_witness() {
    for leg in [Build::leg, Build::os] {
        let other = [leg(build(10).pull(6, "h6"), "linux").broken(), leg(build(10).pull(6, "h6"), "windows")];
        let accused = leg(build(11).pull(7, "h7"), "linux").broken();
        assert_eq!(verdicts(green(5).into_iter().chain(other), accused), [FailureVerdict::New]);
    }
}

#[test]
fn one_leg_that_ran_again_does_not_answer_for_two() {
    let leg = |name, attempt| build(1).pull(7, "h").leg(name).with(|run| run.key.attempt = attempt);
    let failed_left = |legs: &[Build]| {
        let runs: Vec<Run> = legs.iter().map(|leg| leg.0.run.clone()).collect();
        newest_runs_of_pull(&runs, None).iter().filter(|run| run.key.attempt == 1).count()
    };
    let mut legs = vec![leg("a", 1).broken(), leg("b", 1).broken(), leg("c", 2)];
    assert_eq!(failed_left(&legs), 2);
    assert_eq!(verdicts(legs[1..].to_vec(), legs[0].clone()), [FailureVerdict::New]);
    legs.push(leg("d", 3));
    assert_eq!(failed_left(&legs), 0);
}

#[test]
fn where_every_test_runs_twice_a_new_one_that_fails_once_is_no_retry() {
    let twice = |build: Build| build.also_passing(&TESTS);
    let accused = twice(build(10).pull(7, "h").fails("gift", &error("no paper"))).also_passing(&["gift"]);
    assert_eq!(verdicts(green(5).into_iter().map(twice), accused), [FailureVerdict::New]);
}

#[test]
fn a_retry_hides_neither_the_failure_of_its_job_nor_that_of_its_step() {
    let retried = |at| build(at).broken().also_passing(&["checkout"]);
    let of_job = (0..5).map(retried).map(|mut build| {
        build.0.failures.push(Failure::default());
        build
    });
    assert_eq!(health(of_job).verdict, BranchVerdict::Broken);
    let of_step = (0..5).map(|at| retried(at).fails(STEP, &error("the monitor died")));
    assert_eq!(health(of_step).jobs[0].broken_tests, [STEP]);
}

#[test]
fn a_step_that_echoes_a_test_is_not_tried_beside_it() {
    let red = |build: Build| build.broken().fails(STEP, &error("1 test failed"));
    let base = green(3).into_iter().chain((3..7).map(build).map(red));
    assert_eq!(verdicts(base, red(build(8).pull(7, "h"))), [FailureVerdict::BrokenOnBase]);
}

#[test]
fn a_job_that_skips_every_test_is_not_green() {
    let mut builds = green(5);
    builds
        .iter_mut()
        .flat_map(|build| &mut build.0.results)
        .for_each(|result| result.outcome = model::Outcome::Skipped);
    assert_eq!(health(builds).verdict, BranchVerdict::Unknown);
}

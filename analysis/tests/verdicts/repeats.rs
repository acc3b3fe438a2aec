//! One name for several things: the legs of a matrix, a test in two reports, a retry, and a step that follows from a test.

use flakescope_analysis::{BranchVerdict, FailureVerdict, Health, Policy, Status, newest_runs_of_pull};
use model::{Dimension, Failure, Outcome, Part, Run, RunOutcome};

use crate::{Build, STEP, TESTS, analyse, build, error, green, hour, passed};

impl Build {
    fn leg(self, name: &str) -> Self {
        self.with(|run| {
            (run.pipeline, run.key.build) = (Some(run.key.build.clone()), format!("{}-{name}", run.key.build))
        })
    }

    fn os(self, name: &str) -> Self {
        let dimensions = [("os".into(), Dimension::new(name, Dimension::COMMAND_LINE))].into();
        self.leg(name).with(|run| (run.dimensions, run.axes) = (dimensions, vec!["os".into()]))
    }

    /// Of one attempt, with these shards and whether each passed.
    fn shards(self, attempt: u32, shards: &[(&str, bool)]) -> Self {
        let part = |&(name, passed): &(&str, bool)| Part {
            shard: Some(name.into()),
            outcome: if passed { RunOutcome::Passed } else { RunOutcome::Failed },
            ..Part::default()
        };
        self.with(|run| (run.key.attempt, run.parts) = (attempt, shards.iter().map(part).collect()))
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

fn verdicts(history: impl IntoIterator<Item = Build>, judged: Build) -> Vec<FailureVerdict> {
    let run = judged.0.run.clone();
    let explained = analyse(history.into_iter().chain([judged])).explain(&[run]);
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
fn a_leg_without_dimensions_that_always_fails_is_broken_too() {
    let builds = || (0..20).flat_map(|at| [build(at).leg("a").broken(), build(at).leg("b")]);
    let health = health(builds());
    assert_eq!((health.verdict, health.last_green_commit), (BranchVerdict::Broken, None));
    let kinds: Vec<_> = analyse(builds()).recommend().advice.iter().map(|advice| advice.kind).collect();
    assert_eq!(kinds, [flakescope_analysis::AdviceKind::FixBreakage]);
}

#[test]
fn a_rerun_makes_a_run_green_only_once_every_red_shard_has_passed() {
    let mut builds = green(19);
    builds.push(build(19).broken().shards(1, &[("1", false), ("2", false), ("3", true)]));
    builds.push(build(19).keeping(1).shards(2, &[("1", true)]));
    let standing = |builds: &[Build]| {
        let health = health(builds.to_vec());
        (health.verdict, health.last_green_commit.unwrap())
    };
    assert_eq!(standing(&builds), (BranchVerdict::Flaky, "c18".into()));
    builds.push(build(19).keeping(1).shards(3, &[("2", true)]));
    assert_eq!(standing(&builds), (BranchVerdict::Healthy, "c19".into()));
}

#[test]
fn a_test_that_fails_some_of_its_repeats_in_every_run_is_flaky_but_no_excuse_for_itself() {
    let mixed = |build: Build| {
        let mut build = build.broken();
        build.0.results.last_mut().unwrap().detail.as_mut().unwrap().attempts = vec![Outcome::Passed, Outcome::Failed];
        build
    };
    assert_eq!(analyse(green(12).into_iter().map(mixed)).tests()[0].status, Status::Flaky);
    assert_eq!(verdicts(green(12), mixed(build(13).pull(7, "h"))), [FailureVerdict::New]);
}

#[test]
fn another_repositorys_flake_and_pass_excuse_nothing() {
    let elsewhere = |build: Build| {
        build.with(|run| (run.namespace, run.qualifier) = (Some("acme/blog".into()), Some(model::Id::default())))
    };
    let flaky = crate::builds(20, |at| at % 4 == 0, &error("cart is empty"));
    let history = flaky.into_iter().chain([build(21).pull(7, "h")]).map(elsewhere).chain(green(20));
    assert_eq!(verdicts(history, build(22).pull(7, "h").broken()), [FailureVerdict::New]);
}

#[test]
fn a_job_that_sums_others_up_is_blamed_only_where_they_are_not_shown() {
    let summary = |at| {
        build(at).job("all green").keeping(0).with(|run| (run.outcome, run.secondary) = (RunOutcome::Failed, true))
    };
    let builds = || (0..6).flat_map(|at| [build(at).broken(), summary(at)]);
    assert_eq!(health(builds()).jobs.iter().map(|job| &job.job).collect::<Vec<_>>(), ["e2e"]);
    let (analysis, runs) = (analyse(builds()), [build(5).broken().0.run, summary(5).0.run]);
    assert_eq!(analysis.recommend().advice.len(), 1);
    assert_eq!(analysis.explain(&runs).failures.iter().map(|failure| &failure.test).collect::<Vec<_>>(), ["checkout"]);
    assert!(analysis.explain(&runs[1..]).has_new());
}

#[test]
fn a_chore_that_seldom_runs_does_not_close_the_gate_unless_it_is_required() {
    let builds = || green(20).into_iter().chain([build(-300).job("release notes").keeping(0)]);
    let open = health(builds());
    assert_eq!((open.verdict, open.last_green_commit.as_deref()), (BranchVerdict::Healthy, Some("c19")));
    let policy = Policy { required_jobs: vec!["release notes".into()], ..Policy::default() };
    assert_eq!(analyse(builds()).health("main", hour(20), &policy).verdict, BranchVerdict::Stale);
}

#[test]
fn shards_that_were_stored_as_jobs_give_way_to_the_run_that_has_them() {
    let old = (-400..-390).map(|at| build(at).job("e2e (1/2)"));
    let new = green(20)
        .into_iter()
        .map(|build| build.shards(1, &[("1", true)]).with(|run| run.parts[0].job = Some("e2e (1/2)".into())));
    let analysis = analyse(old.chain(new));
    for required_jobs in [vec![], vec!["e2e (1/2)".into()]] {
        let health = analysis.health("main", hour(20), &Policy { required_jobs, ..Policy::default() });
        assert_eq!((health.verdict, health.jobs.len()), (BranchVerdict::Healthy, 1));
    }
}

#[test]
fn a_pass_in_another_leg_does_not_make_another_pull_request_a_witness() {
    for leg in [Build::leg, Build::os] {
        let other = [leg(build(10).pull(6, "h6"), "linux").broken(), leg(build(10).pull(6, "h6"), "windows")];
        let judged = leg(build(11).pull(7, "h7"), "linux").broken();
        assert_eq!(verdicts(green(5).into_iter().chain(other), judged), [FailureVerdict::New]);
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
    let judged = twice(build(10).pull(7, "h").fails("gift", &error("no paper"))).also_passing(&["gift"]);
    assert_eq!(verdicts(green(5).into_iter().map(twice), judged), [FailureVerdict::New]);
}

#[test]
fn a_retry_hides_neither_the_failure_of_its_job_nor_that_of_its_step() {
    let retried = |at| {
        let mut build = build(at).broken();
        build.0.results.last_mut().unwrap().outcome = Outcome::Retried;
        build
    };
    let of_job = (0..5).map(retried).map(|mut build| {
        build.0.failures.push(Failure::default());
        build
    });
    assert_eq!(health(of_job).verdict, BranchVerdict::Broken);
    let of_step = (0..5).map(|at| retried(at).fails(STEP, &error("the monitor died")));
    assert_eq!(health(of_step).jobs[0].broken_tests, [STEP]);
}

#[test]
fn a_step_that_follows_from_a_test_is_not_tried_beside_it() {
    let red = |build: Build| build.broken().fails(STEP, &error("1 test failed"));
    let base = green(3).into_iter().chain((3..7).map(build).map(red));
    assert_eq!(verdicts(base, red(build(8).pull(7, "h"))), [FailureVerdict::BrokenOnBase]);
}

#[test]
fn a_job_that_skips_every_test_is_not_green() {
    let mut builds = green(5);
    builds.iter_mut().flat_map(|build| &mut build.0.results).for_each(|result| result.outcome = Outcome::Skipped);
    assert_eq!(health(builds).verdict, BranchVerdict::Unknown);
}

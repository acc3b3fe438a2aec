use std::time::Duration;

use flakescope_analysis::{Analysis, BranchPolicy, BranchVerdict::*, Health, Policy};
use model::{Category, Outcome, Reports, RunOutcome};

use crate::{Build, TESTS, analyse, build, builds, error, failure, green, hour};

fn judge(builds: Vec<Build>, policy: &Policy) -> Health {
    let end = builds.iter().map(|build| build.0.run.started).max().unwrap();
    analyse(builds).health("main", end, policy)
}

fn health(builds: Vec<Build>) -> Health {
    judge(builds, &Policy::default())
}

fn requiring(jobs: &[&str]) -> Policy {
    Policy { required_jobs: jobs.iter().map(|job| (*job).into()).collect(), ..Policy::default() }
}

fn of_job(name: &str, builds: Vec<Build>) -> Vec<Build> {
    builds.into_iter().map(|build| build.job(name)).collect()
}

#[test]
fn a_green_branch_is_healthy_whatever_its_pull_requests_do() {
    let pulls = (20..30).map(|at| build(at).pull(7, "h1").fails("checkout", &error("cart is empty")));
    let health = health(green(20).into_iter().chain(pulls).collect());
    assert_eq!((health.verdict, health.passes, health.green_chance), (Healthy, true, Some(1.0)));
}

#[test]
fn a_broken_job_is_named_with_its_commits_and_no_green_one_hides_it() {
    let health = health([builds(30, |at| at >= 24, &error("cart is empty")), of_job("unit", green(30))].concat());
    assert_eq!((health.verdict, health.passes, health.green_chance), (Broken, false, Some(0.0)));
    let job = &health.jobs[0];
    assert_eq!((&*job.job, &job.broken_tests[..]), ("e2e", &["checkout".to_owned()][..]));
    assert!(health.reasons[0].contains("in c23..c24"), "{:?}", health.reasons);
    assert_eq!(health.last_green_commit.as_deref(), Some("c23"));
}

#[test]
fn a_setup_that_always_fails_is_broken_and_a_fixed_breakage_is_not() {
    let setups = (20..25).map(|at| build(at).setup_fails(&failure(Category::Build, "undefined: cart")));
    assert_eq!(health(green(20).into_iter().chain(setups).collect()).verdict, Broken);
    assert_eq!(health(builds(40, |at| (10..16).contains(&at), &error("cart is empty"))).verdict, Healthy);
}

#[test]
fn the_chance_of_green_is_that_of_every_job_at_once() {
    let red = |every: i64| builds(20, |at| at % every == 0, &error("cart is empty"));
    let both = || [red(4), of_job("upgrade", red(5))].concat();
    let health = health(both());
    assert_eq!((health.verdict, health.passes), (Flaky, true));
    assert!((health.green_chance.unwrap() - 0.75 * 0.8).abs() < 1e-9);
    let passes = |max| judge(both(), &Policy { max_flake_rate: Some(max), ..Policy::default() }).passes;
    assert_eq!([0.3, 0.22].map(passes), [true, false]);
}

#[test]
fn a_regression_is_measured_against_the_previous_release() {
    let cart = error("cart is empty");
    let on = |branch: &str, builds: Vec<Build>| builds.into_iter().map(|build| build.on(branch)).collect::<Vec<_>>();
    let flaky = || builds(60, |at| at % 3 == 0, &cart);
    let all = || [flaky(), on("release-1.10", green(60)), on("release-1.9", flaky())].concat();
    let health = health(all());
    assert_eq!((health.against.as_deref(), &*health.regressions[0].name), (Some("release-1.10"), "checkout"));
    assert!(judge(all(), &Policy { against: Some("release-1.9".into()), ..Policy::default() }).regressions.is_empty());
}

#[test]
fn the_last_green_commit_needs_every_job_to_have_run_its_tests() {
    let upgrades = of_job("upgrade", vec![build(3), build(5), build(7).keeping(0)]);
    assert_eq!(health([green(10), upgrades].concat()).last_green_commit.as_deref(), Some("c5"));
    assert_eq!(judge(green(10), &requiring(&["e2e", "upgrade"])).last_green_commit, None);
}

#[test]
fn only_required_jobs_block_and_a_branch_may_have_its_own() {
    let all = || [green(20), of_job("nightly", builds(20, |at| at > 10, &error("cart is empty")))].concat();
    let mut policy = requiring(&["e2e"]);
    assert_eq!(judge(all(), &policy).verdict, Healthy);
    policy.branches.insert("main".into(), BranchPolicy { required_jobs: Some(vec!["nightly".into()]), against: None });
    assert_eq!(judge(all(), &policy).verdict, Broken);
}

#[test]
fn old_or_few_runs_are_never_healthy() {
    let at = |hours: i64, policy: &Policy| analyse(green(20)).health("main", hour(19 + hours), policy).verdict;
    assert_eq!([167, 168].map(|hours| at(hours, &Policy::default())), [Healthy, Stale]);
    assert_eq!(at(2, &Policy { max_age: Duration::from_secs(3600), ..Policy::default() }), Stale);
    assert_eq!(at(0, &Policy { min_runs: 21, ..Policy::default() }), Unknown);
    assert_eq!(health(green(2)).verdict, Unknown);
    assert_eq!(analyse(green(20)).health("other", hour(20), &Policy::default()).verdict, Unknown);
    assert_eq!(health([green(200), of_job("upgrade", green(10))].concat()).verdict, Stale);
    assert_eq!(judge(green(20), &requiring(&["e2e", "upgrade"])).verdict, Unknown);
}

#[test]
fn missing_reports_and_lost_tests_are_never_healthy() {
    let cut = build(20).with(|run| run.reports = Reports::Partial);
    let lost = (20..23).map(|at| build(at).keeping(0).with(|run| run.outcome = RunOutcome::Unknown)).collect();
    for newest in [vec![build(20).keeping(0)], vec![build(20).keeping(2)], vec![cut], lost] {
        let health = health([green(20), newest].concat());
        assert_eq!(
            (health.verdict, health.passes, health.green_chance),
            (Unknown, false, None),
            "{:?}",
            health.reasons
        );
    }
    let lint = || of_job("lint", (0..20).map(|at| build(at).keeping(0)).collect());
    assert_eq!(health(lint()).verdict, Unknown);
    assert_eq!(health([green(20), lint()].concat()).verdict, Healthy);
    assert_eq!(judge([green(20), lint()].concat(), &requiring(&["e2e", "lint"])).verdict, Unknown);
}

#[test]
fn newest_runs_that_were_aborted_or_have_no_outcome_leave_the_newest_code_untested() {
    use RunOutcome::{Aborted, Passed, Unknown as Lost};
    let ending = |outcomes: &[RunOutcome]| {
        let newest = (20..).zip(outcomes).map(|(at, outcome)| build(at).with(|run| run.outcome = *outcome));
        health(green(20).into_iter().chain(newest).collect())
    };
    for (outcomes, reason) in [
        (&[Lost][..], "e2e has no outcome for its newest run."),
        (&[Lost, Aborted], "e2e has no outcome for its newest run."),
        (&[Aborted; 3], "e2e was aborted in its newest runs."),
    ] {
        let health = ending(outcomes);
        assert_eq!((health.verdict, health.passes, health.reasons), (Unknown, false, vec![reason.to_owned()]));
    }
    for outcomes in [&[Aborted; 2][..], &[Aborted, Aborted, Aborted, Passed], &[Lost, Passed]] {
        assert_eq!(ending(outcomes).verdict, Healthy, "{outcomes:?}");
    }
    let running = build(20).with(|run| (run.outcome, run.provisional) = (Lost, true));
    assert_eq!(health([green(20), vec![running]].concat()).verdict, Healthy);
    let never_finished = green(20).into_iter().map(|build| build.with(|run| run.outcome = Aborted));
    assert_eq!(health(never_finished.collect()).reasons, ["e2e has no run that finished."]);
}

#[test]
fn a_green_run_that_skipped_every_test_proves_nothing() {
    let mut skipped = build(20);
    skipped.0.results.iter_mut().for_each(|result| result.outcome = Outcome::Skipped);
    let health = health([green(20), vec![skipped]].concat());
    assert_eq!((health.verdict, health.last_green_commit.as_deref()), (Unknown, Some("c19")));
}

#[test]
fn a_job_that_is_never_green_closes_the_gate_and_one_that_is_often_red_does_not() {
    let red_but = |is_green: fn(i64) -> bool| {
        let red = |at: i64| build(at).fails(TESTS[at as usize % 4], &error("it went wrong"));
        health((0..40).map(|at| if is_green(at) { build(at) } else { red(at) }).collect())
    };
    assert_eq!(red_but(|_| false).reasons, ["e2e is broken: it was red in all of its 40 runs."]);
    let verdicts = [|_| false, |at| at < 25, |at| at % 5 == 0].map(|is_green| red_but(is_green).verdict);
    assert_eq!(verdicts, [Broken, Broken, Flaky]);
}

#[test]
fn a_new_failure_that_repeats_holds_the_gate_and_is_named() {
    let since = |first: i64| health(builds(30, |at| at >= first, &error("cart is empty")));
    assert_eq!([29, 28, 27].map(|first| since(first).verdict), [Flaky, Unknown, Broken]);
    assert!(since(28).reasons.concat().contains("\"checkout\" failed in a new way, in the newest 2 runs"));
}

#[test]
fn a_job_that_blocks_nothing_holds_no_gate() {
    let all = [green(20), of_job("canary-arm", builds(20, |at| at > 10, &error("cart is empty")))].concat();
    let policy = Policy { non_blocking_jobs: vec!["canary-*".to_owned()].try_into().unwrap(), ..Policy::default() };
    let history = all.into_iter().map(|build| build.0).collect();
    let health =
        Analysis::showing(history, hour(0), &policy.non_blocking_jobs.clone().into()).health("main", hour(20), &policy);
    assert_eq!((health.verdict, health.jobs.len()), (Healthy, 1));
}

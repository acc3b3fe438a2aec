use flakescope_analysis::{ExplainedFailure, FailureVerdict::*};
use model::{Category, Dimension, Failure, Reports, RunOutcome, Trigger, Verification};

use crate::{Build, analyse, build, builds, error, failure, green};

fn explain(history: &[Build], judged: &Build) -> Vec<ExplainedFailure> {
    analyse(history.iter().chain([judged]).cloned()).explain(std::slice::from_ref(&judged.0.run)).failures
}

#[track_caller]
fn only(history: &[Build], judged: &Build) -> ExplainedFailure {
    let [failure] = explain(history, judged).try_into().unwrap();
    failure
}

/// `checkout` fails in 9 of 28 runs.
fn flaky() -> Vec<Build> {
    builds(28, |at| at % 3 == 1, &error("cart is empty"))
}

fn red(at: i64, message: &str) -> Build {
    build(at).pull(7, "h1").fails("checkout", &error(message))
}

#[test]
fn a_flake_of_the_base_is_excused_with_its_evidence() {
    let explained = only(&flaky(), &red(30, "cart is empty"));
    assert_eq!(
        (explained.verdict, &*explained.summary),
        (KnownFlake, "It failed the same way in 9 of the last 28 runs on main.")
    );
    assert_eq!(explained.evidence.iter().map(|run| &*run.build).collect::<Vec<_>>(), ["25", "22", "19"]);
}

#[test]
fn a_flaky_test_that_fails_in_a_new_way_is_new() {
    assert_eq!(only(&flaky(), &red(30, "price is negative")).verdict, New);
}

#[test]
fn a_generic_message_excuses_nothing() {
    let mut plain = error("exit status 1");
    plain.symptom.generic = true;
    assert_eq!(
        only(&builds(28, |at| at % 3 == 1, &plain), &build(30).pull(7, "h1").fails("checkout", &plain)).verdict,
        New
    );
}

#[test]
fn only_the_pull_requests_own_base_counts() {
    let history: Vec<_> =
        flaky().into_iter().chain(green(28).into_iter().map(|build| build.on("release-1.3"))).collect();
    assert_eq!(only(&history, &red(30, "cart is empty").on("release-1.3")).verdict, New);
}

#[test]
fn only_the_time_around_the_run_counts() {
    let cart = error("cart is empty");
    let stopped = builds(120, |at| at < 20 && at % 2 == 0, &cart);
    assert_eq!(only(&stopped, &red(130, "cart is empty")).verdict, New);
    let fixed = builds(40, |at| (10..20).contains(&at), &cart);
    assert_eq!([15, 45].map(|at| only(&fixed, &red(at, "cart is empty")).verdict), [BrokenOnBase, New]);
}

#[test]
fn what_the_base_does_after_the_merge_is_no_excuse() {
    let cart = error("cart is empty");
    assert_eq!(only(&builds(40, |at| at > 20, &cart), &red(20, "cart is empty")).verdict, New);
    assert_eq!(only(&builds(60, |at| at > 20 && at % 3 == 0, &cart), &red(20, "cart is empty")).verdict, New);
}

#[test]
fn its_own_failures_are_no_excuse_and_nor_are_those_of_unmerged_code() {
    let other = build(23).pull(8, "other").fails("checkout", &error("cart is empty"));
    let history = [green(20), vec![red(21, "cart is empty"), red(22, "cart is empty"), other]].concat();
    assert_eq!(only(&history, &red(30, "cart is empty")).verdict, New);
}

#[test]
fn a_pass_on_the_same_commit_is_an_excuse_and_one_on_another_is_not() {
    let verdict = |pass: Build| only(&[green(20), vec![pass]].concat(), &red(30, "cart is empty")).verdict;
    assert_eq!([29, 31].map(|at| verdict(build(at).pull(7, "h1"))), [KnownFlake; 2]);
    assert_eq!(verdict(build(29).pull(7, "h0")), New);
    assert_eq!(verdict(build(29).pull(7, "h1").job("pull-unit")), New);
    assert_eq!(verdict(build(29).pull(7, "h1").with(|run| run.commit = Some("older".into()))), New);
}

#[test]
fn another_leg_of_the_matrix_is_no_excuse() {
    let leg =
        |build: Build, name: &str| build.with(|run| (run.pipeline, run.key.build) = (Some("900".into()), name.into()));
    assert_eq!(only(&[leg(build(30).pull(7, "h1"), "900")], &leg(red(30, "no such drive"), "900-2")).verdict, New);
}

#[test]
fn a_rare_flake_does_not_account_for_a_commit_that_always_fails() {
    let mut history = builds(200, |at| at % 40 == 39, &error("cart is empty"));
    assert_eq!(only(&history, &red(210, "cart is empty")).verdict, KnownFlake);
    history.extend([red(208, "cart is empty"), red(209, "cart is empty")]);
    assert_eq!(only(&history, &red(210, "cart is empty")).verdict, New);
}

#[test]
fn a_new_test_that_fails_is_new_even_with_a_known_message() {
    assert_eq!(only(&flaky(), &build(30).pull(7, "h1").fails("gift cards", &error("cart is empty"))).verdict, New);
}

#[test]
fn a_job_with_no_report_is_explained_from_its_log_or_is_new() {
    let lost = build(30).pull(7, "h1").setup_fails(&failure(Category::RunnerLost, "the runner was shut down"));
    assert_eq!(only(&green(20), &lost).verdict, Infrastructure);
    let broken = build(30).pull(7, "h1").setup_fails(&failure(Category::Build, "undefined: cart"));
    assert_eq!(only(&green(20), &broken).verdict, New);
    let silent = |build: Build| build.keeping(0).with(|run| run.outcome = RunOutcome::Failed);
    let history: Vec<_> = (0..20).map(|at| if at % 3 == 0 { silent(build(at)) } else { build(at) }).collect();
    assert_eq!(only(&history, &silent(build(30).pull(7, "h1"))).verdict, New);
}

#[test]
fn a_jobs_failure_is_not_excused_by_a_run_that_stopped_before_it() {
    let mut leak = build(31).pull(7, "h1").with(|run| run.outcome = RunOutcome::Failed);
    leak.0.failures.push(error("the cluster leaked a disk"));
    assert_eq!(only(&[green(20), vec![red(30, "cart is empty")]].concat(), &leak).verdict, New);
}

#[test]
fn a_report_that_was_cut_off_may_hide_a_new_failure() {
    let cut = red(30, "cart is empty").with(|run| run.reports = Reports::Partial);
    assert_eq!(explain(&flaky(), &cut).iter().map(|failure| failure.verdict).collect::<Vec<_>>(), [New, KnownFlake]);
}

#[test]
fn a_missing_size_is_an_excuse_only_where_others_miss_the_same_one() {
    let missing = |sku: &str| {
        let mut failure = failure(Category::SkuUnavailable, "the size is not available");
        failure.symptom.sku = Some(sku.into());
        failure
    };
    let judged = build(30).pull(7, "h1").fails("checkout", &missing("huge"));
    assert_eq!(only(&green(20), &judged).verdict, New);
    assert_eq!(
        ["huge", "small"].map(|sku| only(&builds(20, |at| at % 4 == 1, &missing(sku)), &judged).verdict),
        [Infrastructure, New]
    );
}

#[test]
fn infrastructure_that_the_pull_request_keeps_hitting_is_new() {
    for generic in [false, true] {
        let mut lost = failure(Category::RunnerLost, "the runner was shut down");
        lost.symptom.generic = generic;
        let hit = |at| build(at).pull(7, "h1").setup_fails(&lost);
        assert_eq!(only(&green(20), &hit(30)).verdict, Infrastructure);
        assert_eq!(only(&[green(20), vec![hit(29)]].concat(), &hit(30)).verdict, New);
        let stray = build(25).pull(8, "other").setup_fails(&lost);
        assert_eq!(only(&[green(20), vec![stray, hit(28), hit(29)]].concat(), &hit(30)).verdict, New);
    }
}

#[test]
fn a_server_error_is_infrastructure_only_in_a_clouds_words() {
    let mut answer = failure(Category::CloudError, "500 Internal Server Error");
    assert_eq!(only(&green(20), &build(30).pull(7, "h1").fails("checkout", &answer)).verdict, New);
    answer.symptom.provider = Some(model::Provider::Azure);
    assert_eq!(only(&green(20), &build(30).pull(7, "h1").fails("checkout", &answer)).verdict, Infrastructure);
}

#[test]
fn an_experiment_is_no_excuse() {
    for dimension in ["mode", Verification::DIMENSION, "pull_request"] {
        for error in [error("the cluster did not come up"), failure(Category::Quota, "no cores are left")] {
            let experiment = |at: i64| {
                let build = if at % 3 == 1 { build(at).setup_fails(&error) } else { build(at) };
                build.job("by hand").with(|run| {
                    (run.trigger, run.commit) = (Trigger::Experiment, Some("h1".into()));
                    run.dimensions.insert(dimension.into(), Dimension::new("7", ""));
                })
            };
            let history = [green(20), (20..30).map(experiment).collect()].concat();
            assert_eq!(only(&history, &build(30).pull(7, "h1").setup_fails(&error)).verdict, New, "{dimension}");
        }
    }
}

/// Numbers are no part of a signature, and without them it could be said of any test.
fn assertion(message: &str, generic: bool) -> Failure {
    let mut failure = Failure { message: message.into(), ..error("assert * == *") };
    failure.symptom.generic = generic;
    failure
}

#[test]
fn a_plain_assertion_that_the_base_always_fails_is_broken_on_base_only_with_the_same_values() {
    let base = builds(30, |at| at >= 24, &assertion("assert 4 == 7", true));
    let verdict = |message| only(&base, &build(31).pull(7, "h1").fails("checkout", &assertion(message, true))).verdict;
    assert_eq!(["assert 4 == 7", "assert 13 == 7"].map(verdict), [BrokenOnBase, New]);
}

#[test]
fn a_flake_with_one_value_does_not_excuse_a_change_that_gives_another() {
    let base = builds(28, |at| at % 3 == 1, &assertion("assert 4 == 7", false));
    let verdict = |message| only(&base, &build(30).pull(7, "h1").fails("checkout", &assertion(message, false))).verdict;
    assert_eq!(["assert 4 == 7", "assert 13 == 7"].map(verdict), [KnownFlake, New]);
}

#[test]
fn a_flake_that_goes_on_in_pull_requests_has_not_stopped() {
    let base = builds(60, |at| at < 20 && at % 2 == 0, &error("cart is empty"));
    assert_eq!(only(&base, &red(70, "cart is empty")).verdict, New);
    let others = (61..64).map(|at| build(at).pull(at as u64, "other").fails("checkout", &error("cart is empty")));
    assert_eq!(only(&[base, others.collect()].concat(), &red(70, "cart is empty")).verdict, KnownFlake);
}

#[test]
fn a_new_failure_is_not_said_to_be_unheard_of_where_the_base_once_had_it() {
    let explained =
        only(&builds(120, |at| at < 20 && at % 2 == 0, &error("cart is empty")), &red(130, "cart is empty"));
    assert_eq!(explained.summary, "It failed this way in 10 of the last 120 runs on main, but not in the newest 101.");
}

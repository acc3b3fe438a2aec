//! What real runners print, read as a run.

use std::collections::BTreeSet;

use flakescope_ingest::{Case, formats};
use model::{Outcome, Reports};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::{folder, read, titles};

/// Each runner's failed tests, and those that it shows to have passed on a retry.
const LOGS: [(&str, &[&str], &[&str]); 16] = [
    ("cargo", &["breaks", "flakes"], &[]),
    ("ctest", &["breaks"], &["flakes"]),
    ("googletest", &["Breaks"], &[]),
    ("gotestsum", &["TestBreaks"], &["TestFlakes/totals"]),
    ("gradle", &["breaks", "classMethod (LedgerTest)", "flakes"], &[]),
    ("jest", &["Cart breaks", "src/broken.test.js"], &[]),
    ("minitest", &["test_breaks", "test_pays"], &[]),
    ("mocha", &["Cart breaks", "Login \"before each\" hook (test/cart.js)"], &[]),
    ("nextest", &["breaks"], &["flakes"]),
    ("phpunit", &["testBreaks", "testRounds with data set #0"], &[]),
    ("playwright", &["Cart › pays (mobile)"], &["Cart › flakes (desktop)", "Cart › flakes (mobile)"]),
    ("pytest", &["test_breaks", "test_flakes", "test_unmounts"], &[]),
    ("rspec", &["Cart breaks"], &[]),
    ("surefire", &["breaks", "shop.LedgerTest"], &["flakes"]),
    ("unittest", &["setUpClass (test_cart.LedgerTest)", "test_breaks"], &[]),
    ("vitest", &["Cart > breaks", "src/broken.test.js"], &["Cart > flakes"]),
];

fn path(runner: &str) -> String {
    format!("../logs/{runner}.log")
}

fn text(runner: &str) -> String {
    std::fs::read_to_string(folder().join(path(runner))).unwrap()
}

fn cases(log: &str) -> BTreeSet<(String, String, String)> {
    let mut cases: Vec<Case> = Vec::new();
    let _ = formats::read_log(log.as_bytes(), &mut cases);
    cases.into_iter().map(|case| (case.classname.to_string(), case.name, case.outcome.to_string())).collect()
}

#[test]
fn every_runner_s_failures_and_retries_are_named() {
    for (runner, failed, retried) in LOGS {
        assert_eq!(titles(&path(runner), Outcome::Failed), failed, "{runner}");
        assert_eq!(titles(&path(runner), Outcome::Retried), retried, "{runner}");
    }
}

#[test]
fn a_test_has_the_identity_that_its_report_gives_it() {
    for (runner, report) in [
        ("ctest", "ctest.xml"),
        ("googletest", "googletest.xml"),
        ("jest", "jest.xml"),
        ("mocha", "mocha.xml"),
        ("nextest", "nextest.xml"),
        ("cargo", "nextest.xml"),
        ("phpunit", "phpunit.xml"),
        ("playwright", "playwright.xml"),
        ("pytest", "pytest.xml"),
        ("rspec", "rspec.xml"),
        ("surefire", "surefire-cart.xml"),
        ("unittest", "unittest.xml"),
        ("vitest", "vitest.xml"),
    ] {
        let reported: BTreeSet<_> = read(&[report]).results.iter().map(|result| result.test.fingerprint()).collect();
        let mut tests: Vec<_> = read(&[&path(runner)]).results.into_iter().map(|result| result.test).collect();
        tests.retain(|test| test.kind() == model::TestKind::Test);
        assert!(!tests.is_empty(), "{runner}");
        tests.iter().for_each(|test| assert!(reported.contains(&test.fingerprint()), "{runner}: {test:?}"));
    }
}

#[test]
fn a_failure_has_its_message_and_its_place() {
    for (runner, test, said, place) in [
        ("jest", "Cart breaks", "Received: 2", "src/cart.test.js:9"),
        ("vitest", "Cart > breaks", "expected 2 to be 3", "src/cart.test.js:10"),
        ("rspec", "Cart breaks", "got: 2", "./spec/cart_spec.rb:3"),
        ("surefire", "breaks", "expected:<3> but was:<2>", "CartTest.java:12"),
        ("nextest", "breaks", "left: 2", "src/lib.rs:11"),
        ("unittest", "test_breaks", "AssertionError: 2 != 3", "/shop/test_cart.py:9"),
    ] {
        let failure = crate::failure(&path(runner), test);
        assert!(failure.message.contains(said), "{runner}: {}", failure.message);
        let location = failure.location.map(|place| format!("{}:{}", place.file, place.line.unwrap()));
        assert_eq!(location.as_deref(), Some(place), "{runner}");
    }
}

#[test]
fn only_a_runner_that_got_through_its_tests_lets_silence_mean_a_pass() {
    assert_eq!(read(&[&path("jest")]).run.reports, Reports::FailuresOnly);
    assert_eq!(read(&[&path("cargo")]).run.reports, Reports::Lost, "it runs no more binaries after one that failed");
    let reading = |log: &str| formats::read_log(log.as_bytes(), &mut Vec::new()).unwrap();
    assert_eq!(reading(text("jest").split("Test Suites:").next().unwrap()).reports, Reports::Lost);
    assert_eq!(reading("Tests:       2 failed, 3 passed, 5 total\n").status, formats::Status::Truncated);
}

#[test]
fn what_is_put_around_the_lines_changes_nothing() {
    for (runner, ..) in LOGS {
        let log = text(runner);
        for margin in
            ["2026-03-02T10:00:00.1234567Z ", "[2026-03-02T10:00:00.123Z] ", "shop:test: ", "#12 3.45 ", "app-1  | "]
        {
            let wrapped: String = log.lines().map(|line| format!("{margin}{line}\r\n")).collect();
            assert_eq!(cases(&wrapped), cases(&log), "{runner} after {margin:?}");
        }
    }
}

#[test]
fn runners_that_share_a_job_keep_their_own_failures() {
    let mut random = StdRng::seed_from_u64(16);
    let logs: Vec<_> = LOGS
        .iter()
        .filter(|(runner, ..)| !["pytest", "cargo"].contains(runner))
        .map(|(runner, ..)| text(runner))
        .collect();
    let all: BTreeSet<_> = logs.iter().flat_map(|log| cases(log)).collect();
    assert_eq!(cases(&logs.concat()), all, "one after another");
    let mut streams: Vec<_> = logs.iter().map(|log| log.lines()).enumerate().collect();
    let mut mixed = String::new();
    while !streams.is_empty() {
        let at = random.random_range(..streams.len());
        match streams[at].1.next() {
            Some(line) => mixed += &format!("part{}:test: {line}\n", streams[at].0),
            None => drop(streams.swap_remove(at)),
        }
    }
    assert_eq!(cases(&mixed), all, "at once");
}

#[test]
fn a_log_that_is_cut_between_lines_invents_no_test() {
    // The other runners name a test more fully in their summary than before it.
    for runner in
        ["cargo", "ctest", "googletest", "gotestsum", "gradle", "jest", "minitest", "nextest", "phpunit", "unittest"]
    {
        let log = text(runner);
        let names = |log: &str| BTreeSet::from_iter(cases(log).into_iter().map(|(class, name, _)| (class, name)));
        let whole = names(&log);
        log.match_indices('\n').for_each(|(at, _)| assert!(names(&log[..at]).is_subset(&whole), "{runner} at {at}"));
    }
}

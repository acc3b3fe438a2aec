//! What real runners write, read as a run. `fixtures/README.md` says how the reports were made.
#![allow(clippy::unwrap_used, reason = "a test should stop at its first surprise")]

mod logs;

use std::{
    collections::BTreeSet,
    path::PathBuf,
    sync::{Arc, LazyLock},
};

use flakescope_ingest::{
    normalize::{Normalizer, reread_test},
    sources::files,
};
use model::{Failure, Outcome, Reports, Run, RunRecord, Test, TestKind, TestResult};

static NORMALIZER: LazyLock<Arc<Normalizer>> = LazyLock::new(Arc::default);

fn folder() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/dialects/fixtures/reports")
}

fn read(names: &[&str]) -> RunRecord {
    let sources: Vec<_> = names.iter().map(|name| folder().join(name).into()).collect();
    files::read_run(&NORMALIZER, Run::default(), &sources, None)
}

/// The titles of the results with this outcome, in order.
fn titles(name: &str, outcome: Outcome) -> Vec<String> {
    let results = read(&[name]).results.into_iter().filter(|result| result.outcome == outcome);
    let mut titles: Vec<_> = results.map(|result| result.test.title()).collect();
    titles.sort();
    titles
}

fn result(report: &str, name: &str) -> TestResult {
    read(&[report]).results.into_iter().find(|result| result.test.name() == name).unwrap()
}

fn failure(report: &str, name: &str) -> Failure {
    result(report, name).detail.unwrap().failure.unwrap()
}

#[test]
fn a_pass_after_a_failure_is_one_retried_result() {
    for (report, retried) in [
        ("pytest.xml", &["test_flakes"][..]),
        ("pytest.json", &["test_flakes"]),
        ("gotestsum.xml", &["TestFlakes/totals"]),
        ("gotestsum.json", &["TestFlakes/totals"]),
        ("jest.json", &["Cart flakes"]),
        ("vitest.json", &["Cart > flakes"]),
        ("mocha.json", &["Cart flakes"]),
        ("playwright.xml", &["Cart › flakes (desktop)", "Cart › flakes (mobile)"]),
        ("playwright.json", &["Cart › flakes (desktop)", "Cart › flakes (mobile)"]),
        ("nextest.xml", &["flakes"]),
        ("surefire-cart.xml", &["flakes"]),
    ] {
        assert_eq!(titles(report, Outcome::Retried), retried, "{report}");
        assert_eq!(titles(report, Outcome::Failed).iter().filter(|title| retried.contains(&title.as_str())).count(), 0);
    }
}

#[test]
fn a_test_that_fails_its_rerun_too_has_only_failed() {
    for (report, name) in [("pytest.xml", "test_breaks"), ("gotestsum.xml", "TestBreaks")] {
        let results = read(&[report]).results.into_iter().filter(|result| result.test.name() == name);
        let found: Vec<_> = results.map(|result| (result.outcome, result.detail.unwrap().attempts)).collect();
        assert_eq!(found, [(Outcome::Failed, vec![Outcome::Failed; 2])], "{report}");
    }
}

#[test]
fn a_repeat_that_passes_does_not_make_a_failure_good() {
    let repeated = result("go-count.json", "TestFlakes/totals");
    assert_eq!(repeated.outcome, Outcome::Failed);
    assert_eq!(repeated.detail.unwrap().attempts, [Outcome::Failed, Outcome::Passed, Outcome::Passed]);
}

#[test]
fn a_runners_tests_are_the_same_in_every_format_and_count_once() {
    let ids = |name: &str| -> BTreeSet<_> {
        let tests = read(&[name]).results.into_iter().map(|result| result.test);
        tests.filter(|test| test.kind() == TestKind::Test).map(|test| test.fingerprint()).collect()
    };
    for runner in ["pytest", "gotestsum", "jest", "vitest", "mocha", "playwright"] {
        let [xml, json] = ["xml", "json"].map(|format| format!("{runner}.{format}"));
        assert_eq!(ids(&xml), ids(&json), "{runner}");
        let ran =
            |reports: &[&str]| read(reports).results.iter().filter(|each| each.outcome != Outcome::Skipped).count();
        assert_eq!(ran(&[&xml, &json]), ran(&[&xml]), "{runner}");
    }
    for (log, report) in [("pytest.log", "pytest.xml"), ("go.log", "gotestsum.xml")] {
        assert!(!ids(log).is_empty() && ids(log).is_subset(&ids(report)), "{log}");
    }
}

#[test]
fn a_log_stands_for_the_tests_that_it_leaves_out_only_if_they_all_ran() {
    let reports = ["pytest.log", "go.log", "pytest-stopped.log"].map(|log| read(&[log]).run.reports);
    assert_eq!(reports, [Reports::FailuresOnly, Reports::FailuresOnly, Reports::Lost]);
}

#[test]
fn a_row_for_a_file_or_a_class_is_a_hook() {
    for report in ["pytest.xml", "unittest.xml", "jest.xml", "vitest.xml", "mocha.xml", "surefire-ledger.xml"] {
        let hooks = read(&[report]).results.into_iter().filter(|result| result.test.kind() == TestKind::Hook);
        assert_eq!(hooks.map(|hook| hook.outcome).collect::<Vec<_>>(), [Outcome::Failed], "{report}");
    }
}

#[test]
fn an_expected_failure_is_no_failure() {
    for report in ["pytest.xml", "unittest.xml", "playwright.xml", "node.xml", "rspec.xml", "googletest.xml"] {
        let failed = titles(report, Outcome::Failed);
        assert!(!failed.is_empty() && failed.iter().all(|title| !title.to_lowercase().contains("exports")), "{report}");
    }
}

#[test]
fn identity_is_the_whole_path_without_what_one_run_adds() {
    let suites =
        |report| BTreeSet::from_iter(read(&[report]).results.iter().map(|result| result.test.suite().to_owned()));
    assert_eq!(Vec::from_iter(suites("node.xml")), ["Cart", "Cart > when empty", "Wishlist > when empty"]);
    assert!(suites("unittest.xml").contains("test_cart.CartTest"));
    assert_eq!(Vec::from_iter(suites("rspec.xml")), ["rspec"]);
    assert_eq!(titles("playwright.xml", Outcome::Failed), ["Cart › pays (mobile)"]);
}

#[test]
fn a_failure_keeps_what_a_fix_needs() {
    let place = failure("vitest.xml", "Cart > breaks").location.unwrap();
    assert!(place.file.ends_with("src/cart.test.js") && place.line.is_some(), "{place:?}");
    let java = failure("surefire-cart.xml", "breaks");
    assert!(java.message.contains("at shop.CartTest.breaks(CartTest.java:12)"), "{java:?}");
    assert_eq!(java.evidence.unwrap().error_type.unwrap(), "java.lang.AssertionError");
    assert!(failure("rspec.xml", "Cart breaks").evidence.unwrap().properties.contains_key("seed"));
}

#[test]
fn a_stored_test_is_read_again_as_itself() {
    for entry in std::fs::read_dir(folder()).unwrap() {
        for TestResult { test, .. } in read(&[entry.unwrap().file_name().to_str().unwrap()]).results {
            let again = reread_test(&Test::new(test.suite(), test.classname(), test.name()));
            assert_eq!((again.suite(), again.name(), again.kind()), (test.suite(), test.name(), test.kind()));
        }
    }
}

use flakescope_ingest::{Case, CaseDetail};
use model::{Category, Outcome::*, Phase};

use crate::{begin, case, failed, failure, finish};

fn names(reported: &[&str]) -> Vec<String> {
    let record = begin(reported.iter().map(|name| case(name, Passed))).finish();
    record.results.iter().map(|result| result.test.name().to_owned()).collect()
}

#[test]
fn prefixes_labels_and_random_parts_do_not_split_a_history() {
    for (reported, stable) in [
        ("[It] A cluster [OPTIONAL] scales [gpu, slow]", "A cluster [OPTIONAL] scales"),
        ("[sig-apps] Jobs run [Conformance] [Suite:k8s]", "[sig-apps] Jobs run"),
        ("TestPods/web-x7k2p", "TestPods/web-<id>"),
        ("restores backup-9f86d081", "restores backup-<id>"),
        ("reads 123e4567-e89b-42d3-a456-426614174000", "reads <id>"),
        ("adds(shop.Cart@1b6d3586)", "adds(shop.Cart@<id>)"),
    ] {
        assert_eq!(names(&[reported]), [stable]);
    }
}

#[test]
fn parameters_stay() {
    for name in [
        "test_login[chromium]",
        "adds numbers [1]",
        "renders [dark]",
        "mounts [Testpattern: Dynamic PV (ext4)]",
        "TestCipher/tls-aes256gcm",
        "TestSizes/m5.2xlarge",
        "TestServe/api-v1beta1",
        "test_rejects[password=short]",
    ] {
        assert_eq!(names(&[name]), [name]);
    }
    let alike =
        ["[It] routes [ipv4]", "[It] routes [ipv6]", "hashes x-9f86d081", "hashes x-60303ae2", "[It] pays [slow]"];
    assert_eq!(names(&alike), ["routes [ipv4]", "routes [ipv6]", "hashes x-9f86d081", "hashes x-60303ae2", "pays"]);
    assert_eq!(names(&["[It] pays [slow]", "[It] pays [slow]"]), ["pays", "pays"]);
}

#[test]
fn suite_nodes_are_failures_of_the_job_and_no_tests() {
    let record = begin([
        failed("[SynchronizedBeforeSuite]", "AADSTS7000215: bad secret", ""),
        failed("[SynchronizedBeforeSuite]", "SynchronizedBeforeSuite failed on Ginkgo parallel process #1", ""),
        failed("AfterSuite", "exit status 1", ""),
        case("[ReportAfterSuite] JUnit", Passed),
        failed("periodic-e2e.Overall", "Build failed outside of test results", ""),
        case("Pod", Passed),
    ])
    .finish();
    assert_eq!(record.results, []);
    let failures: Vec<_> = record.failures.iter().map(|failure| (failure.phase, failure.category())).collect();
    assert_eq!(failures, [(Phase::Setup, Category::Auth), (Phase::Cleanup, Category::Unknown)]);
}

#[test]
fn a_failed_run_without_a_failed_test_always_has_a_failure() {
    let categories = |cases: Vec<Case>, log: &str| -> Vec<Category> {
        finish(begin(cases), &[("build-log.txt", log)]).failures.iter().map(|failure| failure.category()).collect()
    };
    let evicted = || failed("Pod", "Job pod was evicted by the cluster.", "");
    assert_eq!(categories(vec![case("Overall", Failed), evicted()], ""), [Category::RunnerLost]);
    assert_eq!(categories(vec![evicted(), case("pays", Failed)], "error: no space left on device"), []);
    assert_eq!(categories(vec![case("pays", Passed)], ""), [Category::Unknown]);
    assert_eq!(
        categories(vec![], "warning: 429 Too Many Requests\n./a.go:3:1: undefined: b\nmake: Error 2"),
        [Category::Build]
    );
    let log = format!("Process did not finish before 2h0m0s timeout\n{}", "error: connection refused\n".repeat(500));
    assert_eq!(finish(begin([]), &[("build-log.txt", &log)]).failures[0].symptom.timeout_s, Some(7200.0));
}

#[test]
fn a_go_parent_fails_only_for_a_reason_of_its_own() {
    let record = begin([
        failed("TestA", "Failed", "a_test.go:3: loading"),
        failed("TestA/b", "Failed", ""),
        failed("TestA/b/c", "Failed", "a_test.go:9: got 1, want 2"),
        failed("TestD", "Failed", "d_test.go:4: cannot close the shop"),
        failed("TestD/e", "Failed", "d_test.go:9: got 1, want 2"),
    ])
    .finish();
    let outcomes: Vec<_> = record.results.iter().map(|result| result.outcome).collect();
    assert_eq!(outcomes, [Skipped, Skipped, Failed, Failed, Failed]);
}

#[test]
fn every_failed_result_has_a_failure_and_an_interrupted_one_is_skipped() {
    let with = |detail| Case { detail: Some(Box::new(detail)), ..case("pays", Failed) };
    let trace = "=== RUN   TestPay\n    pay_test.go:8: dial tcp: connection refused\n--- FAIL: TestPay (0.1s)".into();
    let record = begin([
        case("ships", Failed),
        with(CaseDetail { message: Some("Failed".into()), trace, ..CaseDetail::default() }),
        with(CaseDetail { interrupted: true, ..CaseDetail::default() }),
    ])
    .finish();
    assert!(failure(&record, 0).symptom.generic);
    assert_eq!(failure(&record, 1).message, "pay_test.go:8: dial tcp: connection refused");
    assert_eq!((record.results[2].outcome, &record.results[2].detail), (Skipped, &None));
}

use flakescope_ingest::formats::{self, Format, Status};

use crate::{Found, read, sample};

#[test]
fn ginkgos_json_gets_the_names_and_the_timeline_of_its_junit() {
    let (found, reading) = read(sample("ginkgo.json"));
    let expected = [
        "passed [BeforeSuite] (1)",
        "failed [It] Cart checks out [web, slow] (30.001): Timed out after 30.001s.",
        "retried [It] Cart recovers (0.2): first try",
        "skipped [It] Cart is pending (0)",
    ];
    assert_eq!(found.lines(), expected);
    assert_eq!((reading.format, &*found.cases[1].suite), (Format::GinkgoJson, "Shop Suite"));
    assert!(found.output(1).contains("STEP: Waiting for the payment @ 03/02/26 10:00:04.000\npolling\n[FAILED] Timed"));
}

#[test]
fn a_ginkgo_suite_that_did_not_compile_fails() {
    let (found, _) =
        read(r#"[{"SuitePath": "/s", "SpecialSuiteFailureReasons": ["Failed to compile s"], "SpecReports": null}]"#);
    assert_eq!(found.suite_failures, ["Failed to compile s"]);
}

#[test]
fn ctrf() {
    let (found, reading) = read(sample("ctrf.json"));
    let expected = [
        "passed adds an item (2.5)",
        "failed checks out (30.001): no receipt",
        "retried recovers (0.2): first try",
        "skipped is pending",
    ];
    assert_eq!(found.lines(), expected);
    assert_eq!((&*found.cases[0].suite, reading.started.unwrap().timestamp()), ("shop > cart", 1_772_445_600));
}

#[test]
fn trx() {
    let (found, reading) = read(sample("results.trx"));
    assert_eq!(
        found.lines(),
        ["passed AddsAnItem (62.5)", "failed ChecksOut (1) (0.25): Expected <3>", "skipped IsPending"]
    );
    assert_eq!((&*found.cases[1].classname, reading.started.unwrap().timestamp()), ("Shop.Cart", 1_772_445_600));
}

#[test]
fn go_test_gives_the_same_as_json_and_as_text() {
    for name in ["go-test.jsonl", "go-test.log"] {
        let (found, reading) = read(sample(name));
        let mut lines = found.lines();
        lines.sort();
        let expected = [
            "failed TestTable (0)",
            "failed TestTable/large (0): unit_test.go:9: got 2, want 3",
            "passed TestPasses (0)",
            "passed TestTable/small (0)",
            "skipped TestSkips (0): unit_test.go:6: not today",
        ];
        assert_eq!((lines, reading.status), (expected.map(String::from).into(), Status::Ok), "{name}");
        assert!(found.cases.iter().all(|case| &*case.suite == "example.test/shop/unit"));
        assert!(
            matches!(&found.suite_failures[..], [failure] if failure.contains("undefined: missing")),
            "{name}: {found:?}"
        );
    }
}

#[test]
fn a_go_test_that_was_running_when_its_package_died_has_failed() {
    let (found, _) = read(
        "=== RUN   TestWaits\n=== PAUSE TestWaits\n=== RUN   TestHangs\npanic: test timed out after 10m0s\nFAIL\tshop\t600s\n",
    );
    assert_eq!(found.lines(), ["failed TestHangs: panic: test timed out after 10m0s\nFAIL\tshop\t600s"]);
}

#[test]
fn ginkgo_v1s_console() {
    let expected = [
        "passed [It] Cart adds an item",
        "failed [It] Cart checks out (0.001): Timed out after 30.001s.\nno receipt",
        "failed [It] Cart recovers (0): first try",
        "skipped [It] Cart is skipped (0): no coupons",
        "skipped [It] Cart is pending",
        "failed [It] Cart panics (0): Test Panicked\nboom",
        "failed [It] Cart when empty says so (0): no database",
    ];
    assert_eq!(read(sample("ginkgo-v1.log")).0.lines(), expected);
}

#[test]
fn ginkgo_v2s_console_within_a_jobs_log() {
    let log = format!("{}{}", "Creating the cluster\n".repeat(5000), sample("ginkgo-v2.log"));
    let log: String =
        log.lines().map(|line| format!("2026-03-02T10:00:00.1234567Z \x1b[1m{line}\x1b[0m\r\n")).collect();
    let mut found = Found::default();
    assert_eq!(formats::read_log(log.as_bytes(), &mut found).unwrap().status, Status::Ok);
    let expected = [
        "passed [BeforeSuite] (1)",
        "passed [It] Cart adds an item [fast] (2.5)",
        "failed [It] Cart checks out (30.001): Timed out after 30.001s.\nno receipt",
        "retried [It] Cart recovers (0.2)",
        "skipped [It] Cart is pending",
        "failed [It] Cart when empty says so (0.1): no database",
    ];
    assert_eq!(found.lines(), expected);
    assert_eq!((&*found.cases[1].suite, found.suite_failures.len()), ("Shop Suite", 0));
    assert!(found.output(1).contains("STEP: Opening the page"));
}

#[test]
fn output_that_names_only_failures_says_so() {
    let ginkgo = "Running Suite: S - /s\nWill run 3 of 3 specs\n••\n------------------------------\n\
        • [FAILED] [0.1 seconds]\nCart [It] pays\n/s/a_test.go:3\n\n  [FAILED] no\n  In [It] at: /s/a_test.go:4\n\
        ------------------------------\nRan 3 of 3 Specs in 1 seconds\n--- FAIL: TestS (1.00s)\nFAIL\nFAIL\ts\t1s\n";
    let go = "--- FAIL: TestPays (0.10s)\n    a_test.go:4: no\nFAIL\nFAIL\ts\t1s\n";
    for (log, name) in [(ginkgo, "[It] Cart pays"), (go, "TestPays")] {
        let (found, reading) = read(log);
        assert_eq!((found.cases.len(), found.lone_failures, found.suite_failures.len()), (0, vec![name.into()], 0));
        assert_eq!((reading.reports, reading.flaws.len()), (model::Reports::FailuresOnly, 0));
    }
}

#[test]
fn a_log_that_stops_within_a_suite_is_truncated() {
    let log = sample("ginkgo-v2.log");
    let (found, reading) = read(&log[..log.find("  [FAILED] Timed").unwrap()]);
    assert_eq!((found.cases.len(), reading.status), (2, Status::Truncated));
}

#[test]
fn a_log_reads_the_same_whatever_ends_its_lines() {
    for name in ["go-test.log", "ginkgo-v1.log", "ginkgo-v2.log"] {
        let log = sample(name);
        for ending in ["\r", "\r\n", "  \n"] {
            assert_eq!(read(log.replace('\n', ending)).0.lines(), read(&log).0.lines(), "{name} {ending:?}");
        }
    }
}

#[test]
fn a_ctrf_status_that_is_unknown_does_not_pass_for_a_skip() {
    let report = |status: &str| {
        read(format!(r#"{{"results": {{"tests": [{{"name": "a", "status": "{status}", "duration": "500"}}]}}}}"#))
    };
    assert_eq!(report("timedOut").0.lines(), ["failed a (0.5)"]);
    assert_eq!(["other", "exploded"].map(|status| report(status).1.status), [Status::Ok, Status::Truncated]);
}

use flakescope_ingest::{Case, CaseDetail, TimedStep, formats};
use model::{Category, Outcome, Phase, RunRecord};

use crate::{NOT_TRUE, begin, case, detail, failed, failure, passed};

/// Text, duration and limit, with a star on a step that failed.
fn steps(record: &RunRecord, index: usize) -> Vec<String> {
    let time = |seconds: Option<f64>| seconds.map_or("?".into(), |seconds| format!("{seconds:.1}"));
    let show = |step: &model::Step| {
        let limit = step.limit_s.map(|limit| format!("/{limit}")).unwrap_or_default();
        format!("{} {}{limit}{}", step.text, time(step.duration_s), if step.failed { "*" } else { "" })
    };
    detail(record, index).steps.iter().map(show).collect()
}

/// What a real tool wrote for one of `fixtures/suites`.
fn real(report: &str) -> RunRecord {
    let mut cases = Vec::new();
    formats::read(report.as_bytes(), &mut cases).unwrap();
    begin(cases).finish()
}

#[test]
fn real_ginkgo_v2_says_the_same_in_each_of_its_formats() {
    use model::{Category::*, Outcome::*, Phase::*};

    let reports = [
        include_str!("fixtures/ginkgo-v2.xml"),
        include_str!("fixtures/ginkgo-v2.json"),
        include_str!("fixtures/ginkgo-v2.log"),
    ];
    let records = reports.map(real);
    for record in &records {
        let outcomes: Vec<_> = record.results.iter().map(|result| result.outcome).collect();
        assert_eq!(outcomes, [Passed, Failed, Retried, Failed, Failed, Skipped, Skipped, Failed]);
        assert_eq!(steps(record, 0)[0], "Opening the page 0.2");
        assert_eq!(steps(record, 1), ["Waiting for the payment 1.0/1*"]);
        assert_eq!(steps(record, 3), ["Waiting for the stock 0.5/0.5*"]);
        let failures = [1, 3, 4, 7].map(|at| failure(record, at));
        let kinds = failures.map(|each| (each.category(), each.phase));
        assert_eq!(kinds, [(Timeout, Body), (Timeout, Body), (Crash, Body), (Network, Cleanup)]);
        assert_eq!(failures.map(|each| each.signature()), [1, 3, 4, 7].map(|at| failure(&records[0], at).signature()));
    }
    // The console says neither when a spec's last step ended, nor why an attempt failed.
    assert_eq!(records.each_ref().map(|record| steps(record, 0).len()), [2, 2, 1]);
    assert!(records[2].results[2].detail.as_ref().is_none_or(|detail| detail.failure.is_none()));
}

#[test]
fn real_ginkgo_v1() {
    let record = real(include_str!("fixtures/ginkgo-v1.xml"));
    let (create, delete) = ("Creating namespace \"<name>\" 0.0", "Waiting for cluster <name> to be deleted ?");
    assert_eq!(steps(&record, 0), [create, "Waiting for the worker nodes to exist 1.0/1*", delete]);
    assert_eq!(steps(&record, 1), [create, "Serving a request 0.3", &format!("{delete}/2*")]);
    assert_eq!([0, 1].map(|at| failure(&record, at).category()), [Category::ProvisionTimeout, Category::DeleteTimeout]);
    assert_eq!(failure(&record, 0).location.as_ref().unwrap().line, Some(37));
}

#[test]
fn real_pytest() {
    let record = real(include_str!("fixtures/pytest.xml"));
    let found =
        [0, 1, 2].map(|at| failure(&record, at)).map(|each| (each.category(), each.phase, each.symptom.timeout_s));
    let (timeout, teardown) = ((Category::Timeout, Phase::Body, Some(1.5)), (Category::Network, Phase::Cleanup, None));
    assert_eq!(found, [timeout, teardown, (Category::Assertion, Phase::Body, None)]);
}

#[test]
fn real_go_test() {
    let events = include_str!("fixtures/go-test.json").lines().map(|line| serde_json::from_str(line).unwrap());
    let events: Vec<serde_json::Value> = events.collect();
    let record = begin(["TestPrices", "TestPrices/yen", "TestCheckout"].map(|name| {
        let trace =
            events.iter().filter(|event| event["Test"] == name).filter_map(|event| event["Output"].as_str()).collect();
        Case { detail: Some(Box::new(CaseDetail { trace, ..CaseDetail::default() })), ..case(name, Outcome::Failed) }
    }))
    .finish();
    let at = |name: &str| record.results.iter().position(|result| result.test.name() == name).unwrap();
    assert_eq!(record.results[at("TestPrices")].outcome, Outcome::Skipped);
    assert_eq!(failure(&record, at("TestPrices/yen")).category(), Category::Assertion);
    let hung = &failure(&record, at("TestCheckout")).symptom;
    assert_eq!((hung.category, hung.timeout_s), (Category::Timeout, Some(2.0)));
}

const CLEANUP: &str = "\
> Enter [AfterEach] Shop - /src/shop_test.go:20 @ 03/04/26 10:10:00
STEP: Waiting for cluster shop-qwerty/shop-qwerty-gpu to be deleted - /src/wait.go:3 @ 03/04/26 10:10:00
[FAILED] Timed out after 1800.002s.
Expected
    <bool>: false
to be true
In [AfterEach] at: /src/wait.go:4 @ 03/04/26 10:40:00.002
< Exit [AfterEach] Shop - /src/shop_test.go:20 @ 03/04/26 10:40:09 (30m9s)
";

#[test]
fn wrapping_steps_nest_and_a_failure_after_a_passing_body_is_one_of_cleanup() {
    let body = "\
> Enter [It] pays - /src/shop_test.go:9 @ 03/04/26 10:00:00
  STEP: Creating namespace \"shop-qwerty\" - /src/a.go:1 @ 03/04/26 10:00:00
  STEP: Installing v1.31.2 in westus2 - at last - /src/a.go:2 @ 03/04/26 10:00:01.5
  STEP: Starting pod web-5d78c9869d-x7k2p at 10.0.0.7 - /src/a.go:3 @ 03/04/26 10:01:00
  a log line
  END STEP: Installing v1.31.2 in westus2 - at last - /src/a.go:2 @ 03/04/26 10:05:00 (4m58.5s)
< Exit [It] pays - /src/shop_test.go:9 @ 03/04/26 10:10:00 (10m0s)
";
    let record =
        begin([failed("pays", &format!("Timed out after 1800.002s.\n{NOT_TRUE}"), &[body, CLEANUP].concat())]).finish();
    let expected = [
        "Creating namespace \"<name>\" 1.5",
        "Installing <version> in <region> - at last 298.5",
        "Starting pod web-<id> at <address> 240.0",
        "Waiting for cluster <name>/<name> to be deleted 1800.0/1800*",
    ];
    assert_eq!(steps(&record, 0), expected);
    assert_eq!((failure(&record, 0).phase, failure(&record, 0).category()), (Phase::Cleanup, Category::DeleteTimeout));
}

const FAILED_BODY: &str = "\
> Enter [It] pays - /src/shop_test.go:9 @ 03/04/26 10:00:00
STEP: Creating namespace \"shop-qwerty\" - /src/a.go:1 @ 03/04/26 10:00:00
STEP: Paying - /src/a.go:2 @ 03/04/26 10:00:00
[FAILED] connection refused
In [It] at: /src/a.go:3 @ 03/04/26 10:00:07
< Exit [It] pays - /src/shop_test.go:9 @ 03/04/26 10:00:08 (8s)
";

#[test]
fn the_first_failure_counts_and_a_later_one_keeps_its_limit() {
    let record = begin([failed("pays", "connection refused", &[FAILED_BODY, CLEANUP].concat())]).finish();
    assert_eq!(steps(&record, 0)[1..], ["Paying 7.0*", "Waiting for cluster <name>/<name> to be deleted 1800.0/1800*"]);
    assert_eq!((failure(&record, 0).phase, failure(&record, 0).step.as_deref()), (Phase::Body, Some("Paying")));
}

#[test]
fn a_pass_after_a_failed_attempt_is_a_retry() {
    let record =
        begin([passed("pays", &format!("{FAILED_BODY}Attempt #1 Failed.  Retrying ↺ @ 03/04/26 10:00:08\n"))]).finish();
    assert_eq!(
        (record.results[0].outcome, failure(&record, 0).message.as_str()),
        (Outcome::Retried, "connection refused")
    );
}

#[test]
fn the_limit_of_a_node_or_a_suite_is_not_that_of_the_step_that_it_cut_off() {
    let timed_out = |kind: &str| {
        let message = format!("A {kind} timeout occurred");
        let report = "In [It] at: /src/a.go:3 @ 03/04/26 10:00:07\n  pays (Spec Runtime: 12m0.002s)\n    In [It] (Node Runtime: 10m0.001s)";
        let output = FAILED_BODY.replace(
            "[FAILED] connection refused\nIn [It] at: /src/a.go:3 @ 03/04/26 10:00:07",
            &format!("[TIMEDOUT] {message}\n{report}"),
        );
        failed(kind, &message, &output)
    };
    let mut builder = begin(["node", "spec", "suite"].map(timed_out));
    builder.fact("report property", "SuiteTimeout", "4h0m0s");
    let record = builder.finish();
    assert_eq!([0, 1, 2].map(|at| failure(&record, at).symptom.timeout_s.unwrap()), [600.0, 720.0, 14_400.0]);
    assert_eq!(steps(&record, 0)[1], "Paying 7.0*");
}

#[test]
fn a_logs_own_times_and_a_formats_own_steps_are_used() {
    let log = "2026-03-04T10:00:00.0000000Z   STEP: Scaling to 3\n2026-03-04T10:00:42.0000000Z   STEP: Checking\n";
    let step = |text: &str, failed| TimedStep { text: text.into(), started: None, duration_s: Some(60.0), failed };
    let given = CaseDetail {
        message: Some("Timed out after 60.001s.".into()),
        steps: vec![step("Waiting for 2 nodes to be ready", true), step("Dumping logs", false)],
        ..CaseDetail::default()
    };
    let record =
        begin([passed("a", log), Case { detail: Some(Box::new(given)), ..case("b", Outcome::Failed) }]).finish();
    assert_eq!(steps(&record, 0), ["Scaling to 3 42.0"]);
    assert_eq!(steps(&record, 1), ["Waiting for 2 nodes to be ready 60.0/60*", "Dumping logs 60.0"]);
    assert_eq!(failure(&record, 1).category(), Category::ProvisionTimeout);
}

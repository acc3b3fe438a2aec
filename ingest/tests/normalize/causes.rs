use flakescope_ingest::normalize::Artifact;
use model::{Category, Outcome::*, RunRecord};

use crate::{begin, failed, failure, finish, spec};

const MACHINE: &str = "artifacts/clusters/bootstrap/resources/shop-failing/AWSMachine/a.yaml";
const LOG: &str = "artifacts/clusters/bootstrap/controllers/provider/pod/manager.log";

fn machine(status: &str) -> String {
    format!("metadata:\n  name: a\n  namespace: shop-failing\nstatus:\n{status}\n")
}

fn record(files: &[(&str, &str)]) -> RunRecord {
    finish(begin([spec("shop-failing", Failed, ""), spec("shop-passing", Passed, "")]), files)
}

fn category(files: &[(&str, &str)]) -> Category {
    failure(&record(files), 0).category()
}

#[test]
fn a_machines_failure_explains_the_timeout_and_links_to_its_line() {
    let status =
        "  ready: false\n  failureMessage: 'cannot launch p3.2xlarge in us-west-1a:\n    InsufficientInstanceCapacity'";
    let record = record(&[(MACHINE, &machine(status))]);
    let (symptom, root) = (&failure(&record, 0).symptom, failure(&record, 0).root_cause.as_ref().unwrap());
    assert_eq!((symptom.category, root.diagnosis.category), (Category::ProvisionTimeout, Category::Capacity));
    assert_eq!(root.excerpt, "cannot launch p3.2xlarge in us-west-1a: InsufficientInstanceCapacity");
    assert_eq!((root.artifact.as_str(), root.line), (MACHINE, Some(6)));
    assert_eq!(root.url, Some(format!("https://ci.example/{MACHINE}")));
}

#[test]
fn conditions_events_logs_and_the_tests_own_output_are_read() {
    let condition = machine("  conditions:\n  - status: \"False\"\n    reason: Failed\n    message: VcpuLimitExceeded");
    assert_eq!(category(&[(MACHINE, &condition)]), Category::Quota);
    let events = r#"{"items": [{"type": "Warning", "reason": "Failed", "message": "ErrImagePull", "metadata": {"namespace": "shop-failing"}}]}"#;
    assert_eq!(category(&[("artifacts/events.json", events)]), Category::ImagePull);
    let log = "I0304 10:01:00.0 fine\nE0304 10:05:00.1 \"Reconciler error\" err=<\n\tERROR CODE: SkuNotAvailable\n > machine=\"shop-failing-main-0\"\n";
    assert_eq!(failure(&record(&[(LOG, log)]), 0).root_cause.as_ref().unwrap().line, Some(2));
    assert_eq!(category(&[("build-log.txt", log)]), Category::SkuUnavailable);
    let own = begin([spec("shop-failing", Failed, "error: RequestLimitExceeded")]).finish();
    assert_eq!(failure(&own, 0).category(), Category::Throttled);
}

#[test]
fn an_error_of_another_test_another_time_or_every_test_is_no_cause() {
    let line =
        |time: &str, namespace: &str| format!("E0304 {time}.5 cluster {namespace}-main: error: RequestLimitExceeded\n");
    let own = line("10:05:00", "shop-failing");
    assert_eq!(category(&[(LOG, &own)]), Category::Throttled);
    for log in [
        line("10:05:00", "shop-failing2"),
        line("10:40:00", "shop-failing"),
        own.clone() + &line("10:06:00", "shop-passing"),
        own.replace("RequestLimitExceeded", "connection refused"),
    ] {
        assert_eq!(category(&[(LOG, &log)]), Category::ProvisionTimeout, "{log}");
    }
    let noisy = |namespace, outcome| spec(namespace, outcome, "warning: ErrImagePull of the optional add-on");
    let record = begin([noisy("shop-failing", Failed), noisy("shop-passing", Passed)]).finish();
    assert_eq!(failure(&record, 0).root_cause, None);
}

#[test]
fn a_wrong_value_is_never_explained_away() {
    let output = "STEP: Creating namespace \"shop-failing\"\nerror: QuotaExceeded";
    let builder = begin([failed("a", "Expected\n    <string>: Off\nto equal\n    <string>: On", output)]);
    let record = finish(builder, &[(MACHINE, &machine("  failureMessage: QuotaExceeded"))]);
    assert_eq!(failure(&record, 0).category(), Category::Assertion);
}

#[test]
fn only_failed_tests_cost_more_than_their_cluster() {
    let resources = "artifacts/clusters/bootstrap/resources";
    let [cluster, other, template] =
        ["shop-passing/AWSCluster", "shop-passing/AWSMachine", "shop-failing/AWSMachineTemplate"]
            .map(|folder| format!("{resources}/{folder}/a.yaml"));
    let paths = [LOG, MACHINE, &cluster, &other, &template, "artifacts/screenshot.png"];
    let wanted =
        |cases: Vec<_>| -> Vec<&str> { begin(cases).wanted(paths).into_iter().map(|(path, _)| path).collect() };
    assert_eq!(wanted(vec![spec("shop-passing", Passed, "")]), [&cluster]);
    assert_eq!(wanted(vec![spec("shop-failing", Failed, "")]), [&cluster, MACHINE, LOG]);

    let builder = begin([spec("shop-failing", Failed, "")]);
    for path in [&cluster, MACHINE, LOG] {
        assert!(path.match_indices('/').all(|(slash, _)| builder.wants_below(&path[..=slash])), "{path}");
    }
    assert!(!builder.wants_below(&format!("{resources}/shop-passing/AWSMachine/")));
}

#[test]
fn the_order_of_artifacts_does_not_matter() {
    let other = MACHINE.replace("a.yaml", "b.yaml");
    let mut files = [
        (MACHINE, machine("  failureMessage: VcpuLimitExceeded")),
        (&other, machine("  failureMessage: InstanceLimitExceeded")),
        (LOG, "E0304 10:05:00.5 shop-failing: error: InsufficientInstanceCapacity".into()),
    ];
    let mut records = Vec::new();
    for _ in 0..files.len() {
        let mut builder = begin([spec("shop-failing", Failed, "")]);
        for (path, text) in &files {
            builder.artifact(Artifact { path, url: None, bytes: text.as_bytes(), from_start: true });
        }
        records.push(builder.finish());
        files.rotate_left(1);
    }
    assert_eq!(failure(&records[0], 0).text(), "VcpuLimitExceeded");
    assert!(records.iter().all(|record| *record == records[0]));
}

/// It announces no namespace, runs from 10:00 to 10:20, and then prints `afterwards`.
fn nameless(name: &str, afterwards: &str) -> flakescope_ingest::Case {
    let output = format!(
        "> Enter [It] works - /src/e2e_test.go:5 @ 03/04/26 10:00:00\n[FAILED] Timed out after 1200.001s.\n\
         In [It] at: /src/wait.go:9 @ 03/04/26 10:20:00.001\n{afterwards}\n"
    );
    failed(name, "Timed out after 1200.001s.", &output)
}

#[test]
fn a_cause_that_is_printed_after_the_failure_counts_if_it_happened_before() {
    let printed = |line| failure(&begin([nameless("a", line)]).finish(), 0).category();
    assert_eq!(printed("E0304 10:05:00.5 error: RequestLimitExceeded"), Category::Throttled);
    assert_eq!(printed("Warning: VcpuLimitExceeded"), Category::Quota);
    // Of an earlier test, of the cleanup, and of no known time.
    for line in [
        "E0304 09:30:00.5 error: VcpuLimitExceeded",
        "E0304 10:40:00.5 error: VcpuLimitExceeded",
        "error: RequestLimitExceeded",
    ] {
        assert_eq!(printed(line), Category::Timeout, "{line}");
    }
}

#[test]
fn a_refusal_that_a_later_step_prints_explains_the_timeout_that_it_can_be_tied_to() {
    let category = |tests: &[&str], line: &str| {
        let log = format!("2026-03-04T11:00:00.0000000Z {line}\n");
        let builder = begin(tests.iter().map(|name| nameless(name, "")));
        failure(&finish(builder, &[("build-log.txt", &log)]), 0).category()
    };
    assert_eq!(category(&["a"], "Warning: VcpuLimitExceeded"), Category::Quota);
    assert_eq!(category(&["a", "b"], "E0304 10:05:00.5 error: VcpuLimitExceeded"), Category::Quota);
    assert_eq!(category(&["a", "b"], "Warning: VcpuLimitExceeded"), Category::Timeout);
    assert_eq!(category(&["a"], "E0304 10:50:00.5 error: VcpuLimitExceeded"), Category::Timeout);
    assert_eq!(category(&["a"], "E0304 10:05:00.5 error: RequestLimitExceeded"), Category::Timeout);
}

use fakes::{
    files::{gzip, junit},
    testgrid::Tab,
};
use model::{Origin, RunOutcome, Trigger};
use serde_json::json;

use crate::{counts, stored, support::Flakescope, words};

#[test]
fn parse_prints_each_case_and_stores_nothing() {
    let flakescope = Flakescope::new();
    let report = "<testsuite name='s'><testcase classname='c' name='a' time='1.5'><flakyFailure message='once'/></testcase><testc";
    let parsed = flakescope.write("cut.xml", report).write("pom.xml", "<project/>").ask(&words("parse cut.xml"));
    let case = json!({"suite": "s", "classname": "c", "name": "a", "outcome": "passed", "retried": true, "duration_s": 1.5, "message": "once"});
    assert_eq!((&parsed["status"], &parsed["cases"]), (&json!("truncated"), &json!([case])));

    let piped = flakescope.run_with_input(&words("parse - --format json"), b"<testsuites/>").json();
    assert_eq!((&piped["status"], &piped["cases"]), (&json!("ok"), &json!([])));
    let refused = flakescope.run(&words("parse pom.xml --format json"));
    assert_eq!((refused.status, refused.stdout.as_str()), (2, ""));
    assert!(refused.stderr.contains("pom.xml: not a test report"));
    assert!(!flakescope.path("flakescope.db").exists());
}

#[test]
fn flags_describe_a_run_and_ingesting_it_again_adds_nothing() {
    let flakescope = Flakescope::new();
    flakescope.write("out/a.xml", junit(&[("a", None), ("b", Some("boom"))]));
    let ingest = words(
        "ingest junit out/*.xml --job e2e --run-id 7 --branch main --region eastus --dim mode=managed --started 2026-03-02",
    );
    assert_eq!(counts(&flakescope.ask(&ingest)), [1, 0, 2, 0]);
    assert_eq!(counts(&flakescope.ask(&ingest)), [0, 1, 0, 0]);
    let run = stored(&flakescope, "default", "e2e", "7").unwrap();
    assert_eq!(
        (run.outcome, run.started.timestamp(), run.branch.as_deref()),
        (RunOutcome::Failed, 1_772_409_600, Some("main"))
    );
    assert_eq!(["region", "mode"].map(|name| run.dimension(name).unwrap().value.as_str()), ["eastus", "managed"]);
}

#[test]
fn nothing_readable_is_an_error_unless_the_jobs_outcome_is_given() {
    let flakescope = Flakescope::new();
    flakescope.write("empty.xml", "").write("out/notes.txt", "");
    for command in [
        "ingest junit empty.xml",
        "ingest junit gone.xml",
        "ingest junit out",
        "ingest prow out",
        "ingest testgrid empty.xml",
    ] {
        let output = flakescope.run(&words(command));
        assert_eq!(output.status, 2, "{command}");
        assert!(output.stderr.contains(words(command)[2]), "{output:?}");
    }
    assert!(!flakescope.path("flakescope.db").exists());
    assert_eq!(counts(&flakescope.ask(&words("ingest junit out --outcome failure"))), [1, 0, 0, 0]);
}

#[test]
fn the_jobs_of_a_github_matrix_without_dimensions_are_parts_of_one_run_of_the_pull_request() {
    let variables = [
        ("GITHUB_RUN_ID", "55"),
        ("GITHUB_WORKFLOW", "CI"),
        ("GITHUB_JOB", "e2e"),
        ("GITHUB_EVENT_NAME", "pull_request"),
        ("GITHUB_REF", "refs/pull/12/merge"),
        ("GITHUB_BASE_REF", "main"),
    ];
    let flakescope =
        variables.into_iter().fold(Flakescope::new(), |flakescope, (name, value)| flakescope.env(name, value));
    flakescope.write("a.xml", junit(&[("a", None)])).write("b.xml", junit(&[("b", None)]));
    let added = ["a.xml", "b.xml", "a.xml", "b.xml"].map(|file| counts(&flakescope.ask(&["ingest", "junit", file]))[2]);
    assert_eq!(added, [1, 1, 0, 0]);
    let run = stored(&flakescope, "default", "CI / e2e", "55").unwrap();
    assert_eq!(
        (run.trigger, run.pull.unwrap().number, run.branch.as_deref()),
        (Trigger::PullRequest, 12, Some("main"))
    );
}

#[test]
fn a_build_seen_through_testgrid_and_prow_is_one_run_in_either_order() {
    let rows = vec![("Overall".into(), vec![(1, "")]), ("e2e.a".into(), vec![(1, "")])];
    let tab = Tab { name: "tab".into(), folder: "b/logs/e2e".into(), columns: vec![("7".into(), 1_700_000_000)], rows };
    let (grid, prow) = (words("ingest testgrid table.json.gz"), words("ingest prow logs"));
    for order in [[&grid, &prow, &grid], [&prow, &grid, &prow]] {
        let flakescope = Flakescope::new();
        flakescope.write("table.json.gz", gzip(tab.table().to_string()));
        flakescope.write("logs/e2e/7/started.json", r#"{"timestamp": 1700000000}"#);
        flakescope.write("logs/e2e/7/finished.json", r#"{"timestamp": 1700000600.5, "passed": true}"#);
        flakescope.write("logs/e2e/7/artifacts/junit_01.xml", junit(&[("a", None)]));
        assert_eq!(order.map(|command| counts(&flakescope.ask(command)))[2], [0, 1, 0, 0]);
        assert_eq!(stored(&flakescope, "default", "e2e", "7").unwrap().origin, Origin::Prow);
    }
}

#[test]
fn runs_that_lost_their_dates_in_a_copy_are_ordered_by_their_numbers_or_warned_of() {
    let ingest = |name: fn(usize) -> String| {
        let flakescope = Flakescope::new();
        for nth in 1..=24 {
            let report = fakes::files::junit(&[("invoice", (nth > 18).then_some("expected a total"))]);
            flakescope.write(&format!("history/{}/junit.xml", name(nth)), report);
        }
        let output = flakescope.bash("touch history/* && flakescope ingest junit --each history/* --branch main");
        (output.stderr, flakescope.ask(&["report", "tests"])[0]["status"].take())
    };
    let (note, status) = ingest(|nth| format!("build-{nth}"));
    assert!(note.contains("ordered by the numbers in their names") && status == "broken", "{note} {status}");
    assert!(ingest(|nth| model::Id::of([nth.to_string()]).to_string()).0.contains("Their order is unknown"));
}

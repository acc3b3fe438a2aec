//! No page may look calmer than its runs are.

use chrono::{TimeDelta, Utc};
use fakes::files::junit;

use crate::{
    history::{self, rows},
    support::{Flakescope, eventually},
};

/// One run for each of the hours ago, with the cases that `cases` gives for it.
pub(crate) fn store(
    flakescope: &Flakescope,
    flags: &str,
    hours: impl IntoIterator<Item = i64>,
    report: impl Fn(i64) -> String,
) {
    for hour in hours {
        flakescope.write("report.xml", report(hour));
        let line = format!(
            "ingest junit report.xml {flags} --run-id={hour} --started={}",
            (Utc::now() - TimeDelta::hours(hour)).to_rfc3339()
        );
        flakescope.ask(&Vec::from_iter(line.split(' ')));
    }
}

pub(crate) fn pays(fails: bool) -> String {
    junit(&[("pays", fails.then_some("the till gave a refund for a sale")), ("lists", None), ("rates", None)])
}

#[test]
fn every_branch_can_be_reached_and_a_red_or_silent_one_comes_first() {
    let flakescope = Flakescope::new();
    for nth in 0..26 {
        store(&flakescope, &format!("--job=e2e-{nth} --branch=release-1.{nth}"), [1], |_| pays(false));
    }
    store(&flakescope, "--job=old --branch=zebra", 960..964, |_| pays(true));
    let server = flakescope.serve();
    let branches = rows(&server, "/branches");
    assert_eq!(
        (branches.len(), &branches[0]["branch"], &branches[0]["verdict"]),
        (27, &"zebra".into(), &"stale".into())
    );
    assert!(
        server.get("/").body.contains("All 27 branches")
            && server.get("/branches?offset=24").body.contains("release-1.0")
    );
}

#[test]
fn a_closed_gate_and_a_past_date_show_on_cards_and_badges() {
    let flakescope = Flakescope::new();
    store(&flakescope, "--job=e2e --branch=release/2.0", 1..21, |hour| pays(hour % 8 == 0));
    flakescope.write("flakescope.toml", "[health]\nmax_flake_rate = 0.05");
    let server = flakescope.serve();
    assert!(server.get("/badge/release%2F2.0.svg").body.contains("release/2.0: healthy, gate closed"));
    assert!(server.get("/branches").body.contains("gate closed"));
    let then = format!("until={}", Utc::now().date_naive());
    assert!(server.get(&format!("/branches?{then}")).body.contains("<b>As of"));
    assert!(server.get(&format!("/health?branch=release/2.0&{then}")).body.contains("This is the verdict as of"));
}

#[test]
fn a_failing_source_warns_on_every_page_and_only_its_own_branch_goes_stale() {
    let flakescope = history::plain();
    let started = Utc::now().timestamp() - 60;
    let refs = r#"{"spec": {"type": "postsubmit", "job": "late", "refs": {"org": "acme", "repo": "shop", "base_ref": "side"}}}"#;
    flakescope
        .write("logs/late/1/prowjob.json", refs)
        .write("logs/late/1/started.json", format!(r#"{{"timestamp": {started}}}"#));
    flakescope.write("logs/late/1/finished.json", r#"{"passed": true, "result": "SUCCESS"}"#);
    let source =
        |folder: &str| flakescope.write("flakescope.toml", format!("[[sources]]\nname = 'late'\nprow = '{folder}'"));
    source("logs").ask(&["sync"]);
    assert_eq!(source("mistyped").run(&["sync"]).status, 2);
    let server = flakescope.serve();
    for path in ["/tests", "/runs", "/grid", "/advice", "/quarantine", "/summary", "/health?branch=side"] {
        assert!(server.get(path).body.contains("Some runs may be missing."), "{path}");
    }
    let verdict = |branch: &str| server.get(&format!("/api/v1/health?branch={branch}")).json()["verdict"].clone();
    assert_eq!([verdict("side"), verdict("release-1")], ["stale", "healthy"]);

    let corrected = source("logs").serve();
    eventually("it is read at once", || (rows(&corrected, "/sources")[0]["state"] == "ok").then_some(()));
    flakescope.write("flakescope.toml", "[[sources]]\nprow = 'a/logs'\n[[sources]]\nprow = 'a/logs'");
    assert!(flakescope.run(&["serve", "--listen=127.0.0.1:0"]).stderr.contains("give each a `name`"));
}

#[test]
fn a_quarantined_test_is_marked_and_one_that_breaks_says_so() {
    let flakescope = Flakescope::new();
    store(&flakescope, "--job=e2e --branch=main", 1..25, |hour| pays(hour % 6 == 0));
    flakescope.ask(&["quarantine", "add", "PAYS", "--reason", "a race"]);
    // From after the quarantine began.
    store(&flakescope, "--job=e2e --branch=main", -20..0, |hour| pays(hour < -8));
    let row = &flakescope.ask(&["quarantine", "list"])[0];
    assert_eq!((&row["passes"], &row["broken"]), (&0.into(), &true.into()));
    assert!(flakescope.serve().get("/tests").body.contains(">quarantined<"));
}

#[test]
fn a_job_that_is_always_red_is_the_worst() {
    let flakescope = Flakescope::new();
    store(&flakescope, "--job=sometimes", 1..21, |hour| pays(hour % 4 == 0));
    store(&flakescope, "--job=always", 1..7, |_| pays(true));
    assert_eq!(flakescope.ask(&["report", "rates"])[0]["value"], "always");
}

#[test]
fn a_verification_whose_process_was_killed_is_interrupted() {
    let flakescope = Flakescope::new();
    flakescope
        .write("flakescope.toml", "[suites.e2e]\ncommand = 'touch begun; while kill -0 $PPID; do sleep 0.1; done'");
    let mut verify = flakescope.command(&["verify", "e2e", "--baseline=A=1", "--candidate=A=2"]);
    let mut verify = verify.stderr(std::process::Stdio::null()).spawn().unwrap();
    eventually("it has begun", || flakescope.path("begun").exists().then_some(()));
    let server = flakescope.serve();
    assert_eq!(rows(&server, "/verifications")[0]["state"], "running");
    verify.kill().and_then(|()| verify.wait()).unwrap();
    eventually("it is shown as interrupted", || {
        (rows(&server, "/verifications")[0]["state"] == "interrupted").then_some(())
    });
}

use std::fs;

use chrono::Utc;
use fakes::{
    bucket::{Bucket, snowflake},
    files::junit,
    github::{self, GitHub},
    http::Fault,
};
use serde_json::json;

use crate::{assert_says, checkout, signed_in, support::Flakescope};

/// With a `gh` that knows a token for that host, or none.
fn with_gh(flakescope: Flakescope, host: &str) -> Flakescope {
    flakescope
        .write("bin/gh", format!("#!/bin/sh\n[ \"$*\" = 'auth token --hostname {host}' ] && echo {}\n", github::TOKEN));
    flakescope.bash("chmod +x bin/gh");
    let path = format!("{}:{}", flakescope.path("bin").display(), std::env::var("PATH").unwrap());
    flakescope.env("PATH", path)
}

#[test]
fn in_a_checkout_it_finds_everything_and_prints_the_findings() {
    let github = GitHub::with_history(60, 1);
    let flakescope = with_gh(checkout(&github), "127.0.0.1");
    flakescope.bash("git remote rename origin upstream && git remote add origin https://github.example.test/fork/shop");
    let output = flakescope.run(&["init"]);
    let phrases = [
        "acme/shop, from the remote upstream",
        "run tests: e2e.yaml.",
        "reusable: shared.yaml",
        "chores: stale.yaml",
        "Added 60 runs",
        "\"refund\"",
        "\"checkout\"",
        "`flakescope serve`",
    ];
    assert_says(&output, 0, &phrases);
    let config = fs::read_to_string(flakescope.path("flakescope.toml")).unwrap();
    assert!(config.contains("\nworkflows = [\"e2e.yaml\"]\n") && !(config + &output.words()).contains(github::TOKEN));
    assert_eq!(flakescope.ask(&["sync"])["runs_known"], 60);
    assert_says(&flakescope.run(&["init"]), 2, &["flakescope.toml exists", "flakescope sync"]);
}

#[test]
fn at_its_deadline_it_answers_from_what_it_has_and_sync_reads_the_rest() {
    let github = GitHub::with_history(20, 1);
    let (flakescope, oldest) = (signed_in(&github), github.state().runs[18].id);
    github.api.fail(&format!("runs/{oldest}/jobs"), Fault::Hang, 1);
    let first = flakescope.ask(&["init", "--read-for", "5s"]);
    let [added, left] = ["runs_added", "runs_left"].map(|key| first[key].as_u64().unwrap());
    assert!(left > 0 && added + left >= 20, "{first}");
    assert_eq!(flakescope.ask(&["sync"])["runs_added"], 20 - added);
}

#[test]
fn where_it_cannot_start_it_says_why_and_leaves_nothing() {
    let github = GitHub::with_history(1, 1);
    let elsewhere = Flakescope::new().env("GITHUB_TOKEN", github::TOKEN);
    elsewhere.bash("git init -q . && git remote add origin https://user:hunter2@git.example.test/acme/shop.git");
    let cases = [
        (Flakescope::new(), "no Git checkout"),
        (with_gh(checkout(&github), "github.com"), "gh auth login"),
        (checkout(&github).env("GITHUB_TOKEN", "expired"), "wrong or has expired"),
        (elsewhere, "is on git.example.test. If that is GitHub Enterprise"),
    ];
    for (flakescope, why) in cases {
        let output = flakescope.run(&["init"]);
        assert_says(&output, 2, &[why]);
        assert!(!output.stderr.contains("hunter2") && !flakescope.path("flakescope.toml").exists());
    }
}

#[test]
fn with_little_history_it_reaches_further_back_once_and_says_so() {
    for (hours_apart, expected) in [(48, 45), (12, 60)] {
        let bucket = Bucket::start(1000);
        for started in (0..120).map(|nth| Utc::now().timestamp() - (3 + nth * hours_apart) * 3600) {
            let folder = format!("logs/e2e/{}", snowflake(started));
            bucket.put_build(&folder, started, Some("SUCCESS"), Some(&junit(&[("a", None)])));
        }
        let flakescope = Flakescope::new().env("STORAGE_EMULATOR_HOST", bucket.server.url().authority());
        let output = flakescope.run(&["init", "gs://ci-logs/logs/e2e", "--sync", "--format", "json"]);
        assert_eq!(json!([output.json()["runs_added"], output.json()["runs_known"]]), json!([expected, 0]));
        let note = "only 15 runs for each job in the last 30 days. flakescope read 90 days instead, and found 30 more";
        assert_eq!(output.stderr.contains(note), hours_apart == 48, "{output:?}");
        assert_eq!(flakescope.run(&["sync"]).stderr, "");
    }
}

#[test]
fn a_workflow_run_that_was_cut_short_is_finished_without_storing_a_report_twice() {
    let github = GitHub::with_history(1, 3);
    let (flakescope, artifact) = (signed_in(&github), github.state().runs[0].artifacts[1].id);
    let other = github.state().runs[0].artifacts[2].id;
    for id in [artifact, other] {
        github.api.fail(&format!("artifacts/{id}/zip"), Fault::Hang, 1);
    }
    flakescope.ask(&["init", "--read-for", "5s"]);
    assert_eq!(flakescope.ask(&["sync"])["problems"], json!([]));
    assert_eq!(flakescope.ask(&["report", "runs"]).as_array().unwrap().len(), 3);
}

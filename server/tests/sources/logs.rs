//! A repository that uploads no reports.

use chrono::{TimeDelta, Utc};
use fakes::{
    bucket::{Bucket, snowflake},
    github::{self, GitHub, WorkflowRun},
};
use serde_json::{Value, json};

use crate::{counts, support::Flakescope, words};

const GREEN: &str = "Tests:       5 passed, 5 total\n";
const RED: &str = "FAIL src/cart.test.js\n  ● Cart › pays by card\n\n    connect ECONNREFUSED 127.0.0.1:5432 while opening the till\n\n\
                   Tests:       1 failed, 4 passed, 5 total\n##[error]Process completed with exit code 1.\n";
const NOISE: &str = "Error: the metrics endpoint did not answer in 31ms\n";
const CAUSE: &str = "the schema shop_v7 is missing the table orders, password=hunter2hunter2";

/// One job in each workflow run, the newest first.
fn repository(jobs: impl IntoIterator<Item = (&'static str, String)>) -> (GitHub, Flakescope) {
    let server = GitHub::start();
    server.state().page_size = 100;
    for (age, (conclusion, log)) in (1..).zip(jobs) {
        let mut run = WorkflowRun::new(Utc::now() - TimeDelta::minutes(20 * age));
        run.job("unit", conclusion).log = Some(log);
        server.state().runs.push(run);
    }
    let flakescope = Flakescope::new().env("GITHUB_TOKEN", github::TOKEN);
    flakescope
        .write("flakescope.toml", format!("[[sources]]\ngithub = \"acme/shop\"\napi_url = \"{}\"\n", server.api_url()));
    (server, flakescope)
}

fn one_in(period: usize, count: usize) -> impl Iterator<Item = (&'static str, String)> {
    (0..count).map(move |at| if at % period == 3 { ("failure", RED.into()) } else { ("success", GREEN.into()) })
}

fn failed_run(flakescope: &Flakescope) -> String {
    let runs = flakescope.ask(&words("report runs"));
    runs.as_array().unwrap().iter().find(|run| run["outcome"] == "failed").unwrap()["id"].as_str().unwrap().into()
}

#[test]
fn a_first_sync_takes_two_and_a_half_requests_a_job_and_gives_true_rates() {
    let (server, flakescope) = repository(one_in(10, 400));
    server.state().requests_left = 1000;
    assert_eq!(counts(&flakescope.ask(&["sync"])), [400, 0, 40, 0]);
    let test = flakescope.ask(&words("report tests"))[0].take();
    assert_eq!(
        [&test["name"], &test["failed"], &test["silent_passes"]],
        [&json!("Cart pays by card"), &json!(40), &json!(360)]
    );
}

#[test]
fn green_logs_that_tell_nothing_are_only_sampled() {
    let (server, flakescope) = repository((0..100).map(|_| ("success", "built\n".into())));
    flakescope.ask(&["sync"]);
    assert!((2..=12).contains(&server.api.count("/logs")), "{}", server.api.count("/logs"));
}

#[test]
fn a_job_s_cause_is_what_its_passing_runs_do_not_print() {
    let (server, flakescope) = repository([("success", NOISE.into()), ("success", NOISE.into())]);
    flakescope.ask(&["sync"]);
    let mut run = WorkflowRun::new(Utc::now() - TimeDelta::minutes(15));
    let noise = NOISE.replace("31", "64");
    let log = format!(
        "##[group]Run ./check\n./check\n##[endgroup]\n{CAUSE}\nstopping\n{noise}##[error]Process completed with exit code 1.\n"
    );
    run.job("unit", "failure").log = Some(log);
    server.state().runs.push(run);
    flakescope.ask(&["sync"]);

    let id = failed_run(&flakescope);
    let explained = flakescope.run(&["explain", &id, "--format", "json"]);
    let failure = &explained.json()["failures"][0];
    assert_eq!(failure["message"], CAUSE.replace("hunter2hunter2", "[redacted]"));
    let log = &failure["details"]["log"];
    assert!(log["line"] == 4 && log["url"].as_str().unwrap().ends_with("#step:1:3"), "{log}");
    assert!(flakescope.run(&["explain", &id]).stdout.contains("   | stopping\n"));
    let page = flakescope.serve().get(&format!("/runs/{id}")).body;
    assert!(page.contains("#step:1:3") && page.contains("No failed test can be named"));
    assert!(!explained.stdout.contains("hunter2") && !page.contains("hunter2"));

    let status = flakescope.run(&["status"]).stdout;
    assert!(
        status.contains("no failed test can be named in e2e / unit") && status.contains("upload-artifact"),
        "{status}"
    );
}

#[test]
fn a_prow_build_needs_only_its_log() {
    let bucket = Bucket::start(10);
    for (hours, result, log) in [(3, "SUCCESS", GREEN), (2, "FAILURE", RED), (1, "SUCCESS", GREEN)] {
        let started = Utc::now().timestamp() - hours * 3600;
        let folder = format!("logs/unit/{}", snowflake(started));
        bucket.put_build(&folder, started, Some(result), None);
        bucket.put(&format!("{folder}/build-log.txt"), log);
    }
    let flakescope = Flakescope::new().env("STORAGE_EMULATOR_HOST", bucket.server.url().authority());
    flakescope.ask(&words("ingest prow gs://ci-logs/logs/unit"));
    let test = flakescope.ask(&words("report tests"))[0].take();
    assert_eq!([&test["failed"], &test["silent_passes"]], [1, 2]);
}

#[test]
fn a_log_that_is_ingested_gives_its_tests_or_else_its_cause() {
    let flakescope = Flakescope::new();
    flakescope.write("tests.log", RED).write("deploy.log", "applying\nError: no space left on device\ndone\n");
    flakescope.ask(&words("ingest junit tests.log --job unit --run-id 1"));
    assert_eq!(
        counts(&flakescope.ask(&words("ingest junit deploy.log --job deploy --run-id 1 --outcome failed"))),
        [1, 0, 0, 0]
    );
    let failures = flakescope.ask(&words("report failures"));
    let mut categories =
        Vec::from_iter(failures.as_array().unwrap().iter().map(|row| row["category"].as_str().unwrap()));
    categories.sort_unstable();
    assert_eq!(categories, ["network", "resource_exhausted"]);
}

#[test]
fn diagnose_counts_lines_by_newline_and_keeps_secrets_out() {
    let flakescope = Flakescope::new();
    let key = "-----BEGIN RSA PRIVATE KEY-----\n".to_owned()
        + &"c2VjcmV0c2VjcmV0\n".repeat(20)
        + "-----END RSA PRIVATE KEY-----\n";
    let long = "x".repeat(3 << 20);
    flakescope.write("red.log", format!("10%\r50%\r100%\n{long}\n{key}\x1b[31m{CAUSE}\x1b[0m\n{NOISE}exit status 1\n"));
    flakescope.write("green.log", NOISE.replace("31", "7")).write("empty.log", "");
    let line = |arguments: &str| flakescope.ask(&words(arguments))["line"].take();
    assert_eq!([line("diagnose red.log"), line("diagnose red.log --baseline green.log")], [26, 25]);
    let answer = flakescope.ask(&words("diagnose red.log --baseline green.log"));
    let length = |excerpt: &Value| excerpt["last_line"].as_u64().unwrap() - excerpt["first_line"].as_u64().unwrap() + 1;
    assert!(answer["excerpts"].as_array().unwrap().iter().map(length).sum::<u64>() <= 30);
    assert!(["hunter2", "c2VjcmV0", "\\u001b"].iter().all(|hidden| !answer.to_string().contains(hidden)), "{answer}");
    for (file, said) in [("empty.log", "empty.log is empty"), ("none.log", "cannot read none.log")] {
        let refused = flakescope.run(&["diagnose", file]);
        assert!(refused.status == 2 && refused.stderr.contains(said), "{refused:?}");
    }
    assert!(!flakescope.path("flakescope.db").exists());
}

#[test]
fn a_pasted_error_or_name_finds_its_cluster_or_its_test() {
    let (_server, flakescope) = repository(one_in(4, 8));
    flakescope.ask(&["sync"]);
    let error = "2026-03-02T10:00:00Z Error: connect ECONNREFUSED 10.1.2.3:6000 while opening the till\n    at open (till.js:7:3)";
    let found = flakescope.run_with_input(&words("search - --format json"), error.as_bytes()).json();
    assert_eq!([&found["nearest"], &found["clusters"][0]["category"]], [&json!(true), &json!("network")]);
    for name in ["● Cart › pays by card", "FAIL src/cart.test.js > Cart > pays by card (12 ms)"] {
        assert_eq!(flakescope.ask(&["search", name])["tests"][0]["name"], "Cart pays by card", "{name}");
    }
    assert_eq!(flakescope.run(&["search", "the disk of the till was full at noon"]).status, 1);
    let pasted: String = url::form_urlencoded::byte_serialize(error.as_bytes()).collect();
    let page = flakescope.serve().get(&format!("/failures?q={pasted}")).body;
    assert!(page.contains("These are the nearest") && page.contains("127.0.0.1:5432"));
}

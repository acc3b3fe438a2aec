//! Several uploads under one run id: shards, legs, copies and other repositories.

use std::thread;

use chrono::{TimeDelta, Utc};
use fakes::{
    files::{junit, zip},
    postgres::Database,
};
use serde_json::{Value, json};

use crate::{counts, support::Flakescope, words};

const RUN: &str = "--job e2e --run-id 7 --branch main";

/// These fields of each run, the oldest first.
fn runs(flakescope: &Flakescope, fields: &str) -> Value {
    let rows = flakescope.ask(&words("report runs"));
    let pick = |row: &Value| Value::from_iter(fields.split(' ').map(|field| row[field].clone()));
    rows.as_array().unwrap().iter().rev().map(pick).collect()
}

fn ingest(flakescope: &Flakescope, arguments: &str) -> [usize; 4] {
    counts(&flakescope.ask(&words(&format!("ingest junit {arguments}"))))
}

/// With `green.xml` and `red.xml`, which have different tests.
fn with_reports(flakescope: Flakescope) -> Flakescope {
    flakescope.write("green.xml", junit(&[("lists", None)])).write("red.xml", junit(&[("pays", Some("boom"))]));
    flakescope
}

#[test]
fn a_second_report_is_another_part_and_a_copy_is_not() {
    let flakescope = with_reports(Flakescope::new());
    let green = junit(&[("lists", None)]);
    flakescope.write("copy/junit.xml", &green).write("all.zip", zip(&[("out/junit.xml", &green)]));
    let added =
        ["green.xml copy", "red.xml", "copy", "all.zip"].map(|paths| ingest(&flakescope, &format!("{paths} {RUN}")));
    assert_eq!(added, [[1, 0, 1, 0], [1, 0, 1, 0], [0, 1, 0, 0], [0, 1, 0, 0]]);
    assert_eq!(runs(&flakescope, "outcome passed failed parts"), json!([["failed", 1, 1, 2]]));
}

#[test]
fn a_whole_report_replaces_its_cut_off_self_in_either_order() {
    let whole = junit(&[("lists", None), ("sorts", None), ("pays", Some("boom"))]);
    for order in [["cut.xml", "whole.xml"], ["whole.xml", "cut.xml"]] {
        let flakescope = Flakescope::new();
        flakescope.write("whole.xml", &whole).write("cut.xml", &whole[..whole.find("pays").unwrap()]);
        order.iter().for_each(|file| _ = ingest(&flakescope, &format!("{file} {RUN}")));
        assert_eq!(runs(&flakescope, "outcome reports passed failed"), json!([["failed", "whole", 2, 1]]), "{order:?}");
    }
}

#[test]
fn other_dimensions_make_another_leg_even_of_the_same_bytes() {
    let flakescope = with_reports(Flakescope::new());
    for (os, hour) in [("linux", 10), ("windows", 11), ("windows", 11)] {
        ingest(&flakescope, &format!("green.xml {RUN} --dim os={os} --started 2026-03-02T{hour}:00:00Z"));
    }
    assert_eq!(runs(&flakescope, "build leg passed"), json!([["7", "os=linux", 1], ["7", "os=windows", 1]]));
}

#[test]
fn two_repositories_share_no_run_no_test_and_no_pull_request() {
    let flakescope = Flakescope::new();
    for (repository, failure) in [("acme/shop", None), ("acme/blog", Some("boom"))] {
        flakescope.write("junit.xml", junit(&[("starts", failure)]));
        assert_eq!(
            ingest(&flakescope, &format!("junit.xml {RUN} --pr 4 --pr-head abc --repository {repository}"))[0],
            1
        );
    }
    assert_eq!(flakescope.ask(&words("report tests")).as_array().unwrap().len(), 2);
    assert_eq!(flakescope.ask(&words("report tests --repository acme/blog"))[0]["failed"], 1);
    let explain = ["", " --repository acme/shop", " --repository acme/blog"];
    assert_eq!(explain.map(|more| flakescope.run(&words(&format!("explain --pr 4{more}"))).status), [2, 0, 1]);
}

#[test]
fn each_systems_shards_are_one_run_that_passes_only_once_all_have() {
    let systems = [
        "CIRCLECI=true;CIRCLE_JOB=e2e;CIRCLE_BUILD_NUM=7;CIRCLE_NODE_INDEX={0};CIRCLE_NODE_TOTAL=2",
        "GITLAB_CI=true;CI_JOB_NAME=e2e {1}/2;CI_PIPELINE_ID=7;CI_JOB_ID=90{1};CI_NODE_INDEX={1};CI_NODE_TOTAL=2",
        "BUILDKITE=true;BUILDKITE_LABEL=e2e;BUILDKITE_BUILD_NUMBER=7;BUILDKITE_PARALLEL_JOB={0};BUILDKITE_PARALLEL_JOB_COUNT=2",
        "TF_BUILD=True;AGENT_JOBNAME=e2e {1};SYSTEM_PHASEDISPLAYNAME=e2e;BUILD_BUILDID=7;\
         SYSTEM_PARALLELEXECUTIONTYPE=MultiMachine;SYSTEM_JOBPOSITIONINPHASE={1};SYSTEM_TOTALJOBSINPHASE=2",
    ];
    for variables in systems {
        let database = Database::sqlite();
        let after = [0, 1].map(|index: u32| {
            let variables = variables.replace("{0}", &index.to_string()).replace("{1}", &(index + 1).to_string());
            let shard = Flakescope::new().env("FLAKESCOPE_DB", &database.address);
            let shard = variables
                .split(';')
                .filter_map(|pair| pair.split_once('='))
                .fold(shard, |all, (name, value)| all.env(name, value));
            ingest(shard.write("junit.xml", junit(&[(&format!("test {index}"), None)])), "junit.xml");
            runs(&shard, "job build outcome missing_shards")
        });
        assert_eq!(after, [json!([["e2e", "7", "unknown", 1]]), json!([["e2e", "7", "passed", 0]])], "{variables}");
    }
}

#[test]
fn shards_that_arrive_together_at_two_replicas_lose_nothing() {
    const SHARDS: usize = 24;
    for database in Database::both() {
        let flakescope = Flakescope::new().env("FLAKESCOPE_DB", &database.address).env("FLAKESCOPE_TOKEN", "secret");
        let replicas = [flakescope.serve(), flakescope.serve()];
        thread::scope(|scope| {
            // Each is sent to both, as after a lost reply.
            for (shard, replica) in (1..=SHARDS).flat_map(|shard| replicas.iter().map(move |replica| (shard, replica)))
            {
                let report = junit(&[(&format!("test {shard}"), (shard == 5).then_some("boom"))]);
                let path = format!("/api/v1/uploads?job=e2e&run_id=7&shard={shard}/{SHARDS}");
                scope.spawn(move || {
                    assert_eq!(replica.send("POST", &path, &[("authorization", "Bearer secret")], report).status, 200)
                });
            }
        });
        assert_eq!(runs(&flakescope, "outcome passed failed parts"), json!([["failed", SHARDS - 1, 1, SHARDS]]));
    }
}

#[test]
fn a_leftover_report_does_not_age_a_run_and_a_local_time_does_not_hide_it() {
    let report = |name: &str, hours: i64| {
        let stamp = (Utc::now() + TimeDelta::hours(hours)).format("%FT%T");
        format!("<testsuite name='{name}' timestamp='{stamp}' time='90'><testcase name='a'/></testsuite>")
    };
    for (own, minutes_ago) in [(-1, 60), (9, 0)] {
        let flakescope = Flakescope::new();
        flakescope.write("out/own.xml", report("own", own)).write("out/cached.xml", report("cached", -900));
        ingest(&flakescope, &format!("out {RUN}"));
        let run = &runs(&flakescope, "started duration_s")[0];
        let age = Utc::now() - run[0].as_str().unwrap().parse::<model::Time>().unwrap();
        assert!((minutes_ago..minutes_ago + 10).contains(&age.num_minutes()) && run[1] == 90.0, "{run}");
    }
}

#[test]
fn reports_that_are_written_only_on_failure_give_a_rate_when_that_is_said() {
    let flakescope = with_reports(Flakescope::new());
    for day in 10..22 {
        let (file, outcome) = if day % 4 == 0 { ("red.xml", "failure") } else { ("absent.xml", "success") };
        let run =
            format!("{file} --failures-only --outcome {outcome} --run-id {day} --branch main --started 2026-03-{day}");
        assert_eq!(ingest(&flakescope, &run)[3], 0);
    }
    let test = &flakescope.ask(&words("report tests"))[0];
    assert_eq!(json!([test["status"], test["flakes"], test["judged_runs"]]), json!(["flaky", 3, 12]));
}

#[test]
fn commits_link_to_the_repositorys_own_host_without_its_token() {
    for (address, page) in [
        ("https://ci:hunter2@git.example.test/acme/shop.git", "https://git.example.test/acme/shop/compare/"),
        ("git@gitlab.example.test:acme/shop.git", "https://gitlab.example.test/acme/shop/-/compare/"),
    ] {
        let flakescope = Flakescope::new().env("JENKINS_URL", "https://ci.example.test").env("GIT_URL", address);
        for day in 10..18 {
            flakescope.write("junit.xml", junit(&[("pays", (day > 13).then_some("boom"))]));
            ingest(
                &flakescope,
                &format!("junit.xml --run-id {day} --branch main --commit c{day} --started 2026-03-{day}"),
            );
        }
        assert_eq!(flakescope.ask(&["recommend"])[0]["commits"]["compare_url"], format!("{page}c13...c14"));
    }
}

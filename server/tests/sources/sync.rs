use std::process::Stdio;

use chrono::{TimeDelta, Utc};
use fakes::{
    bucket::{Bucket, snowflake},
    files::{junit, zip},
    github::{self, GitHub, WorkflowRun},
    http::{ALWAYS, Fault},
    postgres::Database,
};
use serde_json::Value;

use crate::{
    counts, stored,
    support::{Flakescope, eventually},
    words,
};

const PROW: &str = "[[sources]]\nprow = \"gs://ci-logs/logs/e2e\"\n";

/// Gives its id.
fn add_build(bucket: &Bucket, hours_ago: i64) -> String {
    let started = Utc::now().timestamp() - hours_ago * 3600;
    let build = snowflake(started).to_string();
    bucket.put_build(&format!("logs/e2e/{build}"), started, Some("SUCCESS"), Some(&junit(&[("a", None)])));
    build
}

fn with_bucket(bucket: &Bucket, config: &str) -> Flakescope {
    let flakescope = Flakescope::new().env("STORAGE_EMULATOR_HOST", bucket.server.url().authority());
    flakescope.write("flakescope.toml", config);
    flakescope
}

/// The exit status, and the only source.
fn status(flakescope: &Flakescope) -> (i32, Value) {
    let output = flakescope.run(&words("status --format json"));
    (output.status, output.json()[0].take())
}

pub(crate) fn passing_run() -> WorkflowRun {
    let mut run = WorkflowRun::new(Utc::now() - TimeDelta::hours(1));
    run.job("test", "success");
    run.artifact("junit", Some(zip(&[("junit.xml", &junit(&[("a", None)]))])));
    run
}

#[test]
fn a_killed_sync_loses_nothing_and_doubles_nothing() {
    for database in Database::both() {
        let bucket = Bucket::start(1000);
        let builds: Vec<_> = (1..=150).map(|hours| add_build(&bucket, hours)).collect();
        let flakescope = with_bucket(&bucket, PROW).env("FLAKESCOPE_DB", &database.address);
        bucket.server.fail(&format!("{}/artifacts/junit", builds[140]), Fault::Hang, 1);
        let mut killed = flakescope.command(&["sync"]).stdout(Stdio::null()).spawn().unwrap();
        eventually("most builds are read", || (bucket.server.count("junit_01") >= 140).then_some(()));
        killed.kill().and_then(|()| killed.wait()).unwrap();

        let [added, known, ..] = counts(&flakescope.ask(&["sync"]));
        assert!(added > 0 && added + known == 150);
        assert_eq!(counts(&flakescope.ask(&words("sync --full"))), [0, 150, 0, 0]);
    }
}

#[test]
fn a_source_that_is_new_quiet_or_failing_never_reads_as_healthy() {
    let bucket = Bucket::start(10);
    let flakescope = with_bucket(&bucket, PROW);
    let state = || {
        Some(status(&flakescope)).map(|(exit, source)| format!("{exit} {}", source["state"].as_str().unwrap())).unwrap()
    };
    assert_eq!(state(), "3 never_synced");

    add_build(&bucket, 10 * 24);
    flakescope.ask(&words("ingest prow gs://ci-logs/logs/e2e"));
    flakescope.ask(&["sync"]);
    assert_eq!(state(), "3 quiet");
    assert!(status(&flakescope).1["lag_s"].as_f64().unwrap() >= 864_000.0);

    let build = add_build(&bucket, 2);
    bucket.put(&format!("logs/e2e/{build}/artifacts/junit_02.xml"), "");
    flakescope.ask(&["sync"]);
    assert_eq!((state().as_str(), &status(&flakescope).1["partial_runs"]), ("0 degraded", &1.into()));
    flakescope.ask(&["sync"]);
    assert_eq!(state(), "0 ok");

    bucket.make_private();
    assert_eq!(flakescope.run(&["sync"]).status, 2);
    assert_eq!(state(), "1 failing");
    assert!(flakescope.run(&["status"]).stdout.contains("GOOGLE_APPLICATION_CREDENTIALS"));
}

#[test]
fn projects_share_a_database_and_one_broken_source_does_not_stop_the_rest() {
    let (bucket, server) = (Bucket::start(10), GitHub::start());
    let build = add_build(&bucket, 1);
    server.state().runs.push(passing_run());
    let github = format!("github = \"acme/shop\"\napi_url = \"{}\"\n", server.api_url());
    let config = format!(
        "[[sources]]\nname = \"locked\"\n{github}token_env = \"UNSET\"\n{PROW}project = \"a\"\n{PROW}project = \"b\"\nregion = \"eastus\"\n\
         [[sources]]\n{github}app_id = {}\n",
        github::APP_ID
    );
    let flakescope = with_bucket(&bucket, &config).env("GITHUB_APP_PRIVATE_KEY", fakes::keys::private_key_pem());
    let output = flakescope.run(&words("sync --format json"));
    assert_eq!((output.status, counts(&output.json())), (2, [3, 0, 3, 1]));
    assert!(output.stderr.contains("UNSET is not set"));
    assert_eq!(
        ["a", "b"].map(|project| stored(&flakescope, project, "e2e", &build).unwrap().region.is_some()),
        [false, true]
    );
    assert!(flakescope.run(&words("status --format json")).json()[3]["rate_limit_remaining"].as_u64().unwrap() < 5000);
    assert_eq!(counts(&flakescope.ask(&words("sync acme/shop"))), [0, 1, 0, 0]);
}

#[test]
fn ingest_github_reads_its_variables() {
    let server = GitHub::start();
    server.state().runs.push(passing_run());
    let flakescope = Flakescope::new().env("GITHUB_API_URL", server.api_url()).env("GITHUB_TOKEN", github::TOKEN);
    let ingest = words("ingest github acme/shop --workflow e2e.yaml");
    assert_eq!([(); 2].map(|()| counts(&flakescope.ask(&ingest))), [[1, 0, 1, 0], [0, 1, 0, 0]]);
    server.api.fail("/", Fault::Answer(github::error(401, "Bad credentials")), ALWAYS);
    let refused = flakescope.run(&ingest);
    assert!(refused.status == 2 && refused.stderr.contains("GITHUB_TOKEN") && !refused.stderr.contains(github::TOKEN));
}

#[test]
fn serve_keeps_its_sources_current() {
    let bucket = Bucket::start(10);
    add_build(&bucket, 2);
    let flakescope = with_bucket(&bucket, &format!("{PROW}[serve]\nsync_every = \"200ms\"\n"));
    let server = flakescope.serve();
    eventually("the source is synced", || (server.get("/api/v1/sources").json()[0]["state"] == "ok").then_some(()));
    let build = add_build(&bucket, 1);
    eventually("the new build is stored", || stored(&flakescope, "default", "e2e", &build));
}

#[test]
fn init_writes_a_config_that_is_read_back() {
    let flakescope = Flakescope::new();
    let init = words(
        "init acme/shop https://github.example.test/acme/tools/actions/workflows/e2e.yaml \
         https://prow.example.test/view/gs/b/pr-logs/pull/acme_shop/7/pull-e2e/12 https://grid.example.test/shop#main",
    );
    assert_eq!([(); 2].map(|()| flakescope.run(&init).status), [0, 2]);
    let places = |sources: Value| {
        sources.as_array().unwrap().iter().map(|source| source["locations"][0].clone()).collect::<Vec<_>>()
    };
    let expected =
        ["acme/shop", "acme/tools", "gs://b/pr-logs/directory/pull-e2e", "https://grid.example.test/shop#main"];
    assert_eq!(places(flakescope.run(&words("status --format json")).json()), expected);

    // Every setting that it suggests is one that exists.
    let config = std::fs::read_to_string(flakescope.path("flakescope.toml")).unwrap();
    let enabled = config.lines().map(|line| {
        line.strip_prefix("# ").filter(|rest| rest.contains(" = ") || rest.starts_with('[')).unwrap_or(line)
    });
    flakescope.write("flakescope.toml", enabled.collect::<Vec<_>>().join("\n"));
    assert_eq!(places(flakescope.run(&words("status --format json")).json()), expected);
}

#[test]
fn a_wrong_source_is_refused_with_its_line() {
    let mistakes = [
        ("prow = \"logs\"\nfolow = true", "line 3: unknown field `folow`"),
        ("name = \"x\"", "exactly one of"),
        (
            "prow = \"logs\"\nworkflows = \"e2e\"",
            "line 3: unknown field `workflows`, expected `prow` or `prow_url`; every",
        ),
        ("github = \"shop\"", "OWNER/NAME"),
        ("github = \"acme/shop\"\ntoken_env = \"pasted-value\"", "not its value"),
        ("prow = \"logs\"\n[[sources]]\nprow = \"other/logs\"", "two sources"),
    ];
    for (entry, what) in mistakes {
        let output = Flakescope::new().write("flakescope.toml", format!("[[sources]]\n{entry}")).run(&["status"]);
        assert!(
            output.status == 2 && output.stderr.contains(what) && !output.stderr.contains("pasted-value"),
            "{output:?}"
        );
    }
}

#[test]
fn a_source_that_lists_new_builds_and_cannot_read_them_is_behind() {
    let bucket = Bucket::start(10);
    let flakescope = with_bucket(&bucket, PROW);
    let (_, newest) = (add_build(&bucket, 3), add_build(&bucket, 1));
    bucket.server.fail(&newest, Fault::Answer(fakes::http::Reply::new(403, "")), ALWAYS);
    flakescope.run(&["sync"]);
    let (exit, source) = status(&flakescope);
    assert_eq!((exit, &source["state"], &source["unread_runs"]), (3, &"behind".into(), &1.into()), "{source}");
    bucket.server.heal();
    flakescope.ask(&["sync"]);
    assert_eq!(status(&flakescope).0, 0);
}

#[test]
fn ingest_goes_on_where_the_rate_limit_stopped_it_and_reads_a_deleted_run_again() {
    let fake = GitHub::start();
    fake.state().runs.extend((0..20).map(|_| passing_run()));
    fake.state().page_size = 100;
    let flakescope = Flakescope::new().env("GITHUB_API_URL", fake.api_url()).env("GITHUB_TOKEN", github::TOKEN);
    let ingest = || {
        fake.state().requests_left = 60;
        flakescope.run(&words("ingest github acme/shop --format json"))
    };
    let (first, second) = (ingest(), ingest());
    assert_eq!((first.status, second.status), (2, 0), "{second:?}");
    assert_eq!(counts(&first.json())[0] + counts(&second.json())[0], 20);
    assert_eq!((counts(&ingest().json())[0], fake.state().requests_left > 50), (0, true));

    flakescope.ask(&["db", "delete", "--run", flakescope.ask(&words("report runs"))[0]["id"].as_str().unwrap()]);
    assert_eq!(counts(&ingest().json())[0], 1);
}

//! Writes a small database with every kind of row and document, through the binary's own commands. Each new format gets
//! one before its release, and a released one is never written again:
//!
//! ```sh
//! FIXTURE=$PWD/server/tests/faults/fixtures/format-N.db cargo test --test faults -- --ignored write_the_fixture
//! ```

use chrono::{TimeDelta, Utc};
use fakes::{
    bucket::{Bucket, snowflake},
    files::{junit, zip},
    github::{self, Comment, GitHub, Pull, WorkflowRun},
    http::{self, ALWAYS, Fault, Reply},
    testgrid::Tab,
};
use serde_json::json;

use crate::{
    runs,
    support::{Flakescope, eventually},
    try_sql, words,
};

/// The comment whose command was answered.
pub(crate) const ANSWERED_COMMENT: u64 = 41;
/// The workflow run that a webhook named, and that could not be read yet.
pub(crate) const UNREAD_WORKFLOW_RUN: u64 = 77;
/// The one that was interrupted.
pub(crate) const VERIFICATION: &str = "verify e2e --baseline ARM=old --candidate ARM=newer --test pays";

const CONFIG: &str = r#"
project = "shop"

[[sources]]
github = "acme/shop"

[[failures.rules]]
name = "lab"
category = "capacity"
patterns = ["no free rig"]

[bot]
poll_every = "10ms"
issues = [{ repository = "acme/shop", branch = "main", after = "2h" }]

[[notifications]]
url_env = "HOOK"
format = "json"

[serve]
sync_every = "0s"

[runner]
comments = true
comments_every = "1h"

[suites.e2e]
matrix = { mode = ["managed", "self-hosted"] }
env = { MODE = "{mode}" }
command = """
echo $MODE >> ran
[ $ARM = newer ] && [ -e interrupt ] && [ $(wc -l < ran) -ge 14 ] && kill -INT $PPID && exec sleep 600
[ $ARM = old ] && failure='<failure message="no receipt"/>'
echo "<testsuite name='shop'><testcase name='pays'>$failure</testcase></testsuite>" > $ARTIFACTS/junit.xml
"""
"#;

/// What the writer and the readers share: the config, and a GitHub with one pull request.
pub(crate) fn configure(flakescope: Flakescope, hook: &http::Server, more: &str) -> (Flakescope, GitHub) {
    let github = GitHub::start();
    let (head, base) = ("1".repeat(40), "b".repeat(40));
    github.state().pulls.push(Pull {
        number: 7,
        owner: "fork",
        branch: "fix".into(),
        head,
        base_branch: "main".into(),
        base,
    });
    flakescope.write("flakescope.toml", format!("{CONFIG}\n{more}"));
    let flakescope = flakescope.env("GITHUB_API_URL", github.api_url()).env("GITHUB_TOKEN", github::TOKEN);
    (flakescope.env("HOOK", hook.url()).env("FLAKESCOPE_LOG", "flakescope=debug"), github)
}

/// The n-th of 40 hourly builds. `pays` flakes, `refunds` breaks in the 35th, and the 5th fails in its setup.
fn put_build(bucket: &Bucket, n: i64) {
    let started = Utc::now().timestamp() - (41 - n) * 3600;
    let put = |name: &str, text: &str| bucket.put(&format!("logs/e2e/{}/{name}", snowflake(started)), text);
    let about =
        json!({"timestamp": started, "repos": {"acme/shop": "main"}, "repo-commit": format!("{n:02}").repeat(20)});
    let (is_flaky, is_broken) = (n % 5 == 2, n >= 35);
    let result = if is_flaky || is_broken || [5, 11].contains(&n) { "FAILURE" } else { "SUCCESS" };
    put("started.json", &about.to_string());
    put("finished.json", &json!({"timestamp": started + 600, "result": result}).to_string());
    if n == 5 {
        return put("build-log.txt", "ERROR: QuotaExceeded: the request exceeds the approved cores quota in eastus\n");
    }
    let failure =
        |fails: bool, message: &str| if fails { format!("<failure message='{message}'/>") } else { String::new() };
    let [pays, refunds, ships] = [
        failure(is_flaky, "connection reset by peer"),
        failure(is_broken, "expected 3, got 4"),
        failure(n == 11, "Timed out after 90.000s."),
    ];
    let timeline = "&gt; Enter [It] ships - /src/e2e_test.go:5 @ 03/04/26 10:00:00\n\
                    STEP: Waiting for the parcel - /src/wait.go:7 @ 03/04/26 10:00:00\n\
                    &lt; Exit [It] ships - /src/e2e_test.go:5 @ 03/04/26 10:01:30 (1m30s)\n";
    let timeline =
        if n == 11 { "ERROR: SkuNotAvailable: Standard_NC6 is not available in location westus3" } else { timeline };
    let retry = if n == 9 { "<flakyFailure message='slow answer'/>" } else { "" };
    let report = format!(
        "<testsuite name='shop'><testcase name='pays' time='1.25'>{pays}</testcase>\
         <testcase name='refunds' time='2.5'>{refunds}</testcase>\
         <testcase name='ships' time='90'><properties><property name='region' value='westus3'/></properties>\
         {ships}<system-err>{timeline}</system-err></testcase>\
         <testcase name='lists'>{retry}</testcase><testcase name='später'><skipped/></testcase></testsuite>"
    );
    put("artifacts/junit_01.xml", &report);
}

#[test]
#[ignore = "it writes a fixture, and tests nothing"]
fn write_the_fixture() {
    let (bucket, hook) = (Bucket::start(1000), http::Server::start(|_| None));
    hook.fail("/", Fault::Answer(Reply::html(503)), ALWAYS);
    let flakescope = Flakescope::new().env("STORAGE_EMULATOR_HOST", bucket.server.url());
    let flakescope = flakescope.env("FLAKESCOPE_TOKEN", "secret").env("GITHUB_WEBHOOK_SECRET", "secret");
    let prow = "[[sources]]\nprow = 'gs://ci-logs/logs/e2e'\nregion = 'eastus'\ndimensions = { mode = 'managed' }";
    let (flakescope, github) = configure(flakescope, &hook, prow);
    let ask = |line: &str| flakescope.ask(&words(line));
    let hours_ago = |hours| Utc::now() - TimeDelta::hours(hours);

    // Runs of every origin.
    (1..35).for_each(|n| put_build(&bucket, n));
    let mut run = WorkflowRun {
        event: "pull_request",
        owner: "fork",
        branch: "fix".into(),
        sha: "1".repeat(40),
        ..WorkflowRun::new(hours_ago(9))
    };
    run.job("test", "failure");
    run.artifact("junit", Some(zip(&[("junit.xml", &junit(&[("books", Some("there is no free rig"))]))])));
    github.state().runs.push(run);
    ask("sync");
    let (columns, rows) = (vec![("8".into(), hours_ago(8).timestamp())], vec![("boots".into(), vec![(1, "")])]);
    let tab = Tab { name: "nightly".into(), folder: "ci-logs/logs/nightly".into(), columns, rows };
    flakescope.write("table.json", tab.table().to_string());
    ask("ingest testgrid table.json --project other");
    flakescope.write("cut.xml", "<testsuite name='unit'><testcase name='adds'/><testca");
    ask(&format!("ingest junit cut.xml --project other --job unit --started {}", hours_ago(7).to_rfc3339()));

    // A breakage that a server has seen begin, and work that it has left undone.
    flakescope.serve().logs("looked for changes");
    let release_leases = || try_sql(flakescope.path("flakescope.db").to_str().unwrap(), "DELETE FROM leases").unwrap();
    release_leases();
    (35..=40).for_each(|n| put_build(&bucket, n));
    let unfinished = hours_ago(0).timestamp() - 60;
    bucket.put_build(&format!("logs/e2e/{}", snowflake(unfinished)), unfinished, None, None);
    ask("sync");
    github
        .state()
        .comments
        .push(Comment { id: ANSWERED_COMMENT, ..Comment::new(7, "maintainer", "/flakescope run e2e") });
    github.api.fail(
        &format!("runs/{UNREAD_WORKFLOW_RUN}"),
        Fault::Answer(github::error(401, "Bad credentials")),
        ALWAYS,
    );
    let server = flakescope.serve();
    server.deliver("secret", UNREAD_WORKFLOW_RUN, 1);
    let order = json!({"suite": "e2e", "set": {"mode": "self-hosted"}}).to_string();
    assert_eq!(server.send("POST", "/api/v1/executions", &[("authorization", "Bearer secret")], order).status, 202);
    ["could not be read", "cannot notify yet", "open=2"].iter().for_each(|words| server.logs(words));
    eventually("the command is answered", || (github.state().comments.len() == 2).then_some(()));
    drop(server);

    // What people have decided and tried.
    flakescope.ask(&["quarantine", "add", "pays", "--reason", "a race in the till", "--days", "90"]);
    let advice = ask("recommend --project shop");
    let breakage = advice.as_array().unwrap().iter().find(|advice| advice["kind"] == "fix_breakage").unwrap();
    flakescope.ask(&["dismiss", breakage["id"].as_str().unwrap(), "--project", "shop", "--reason", "being fixed"]);
    ask("verify e2e --baseline ARM=old --candidate ARM=new");
    assert_eq!(flakescope.write("interrupt", "").run(&words(VERIFICATION)).status, 2);
    let first = runs(&flakescope).into_iter().find(|run| run["commit"] == "01".repeat(20)).unwrap();
    flakescope.ask(&["db", "delete", "--run", first["id"].as_str().unwrap()]);
    flakescope.ask(&["ingest", "junit", "cut.xml", "--started", &hours_ago(1000).to_rfc3339()]);
    ask("prune --keep-days 20");

    flakescope.ask(&["db", "backup", &std::env::var("FIXTURE").expect("FIXTURE must name the new file")]);
}

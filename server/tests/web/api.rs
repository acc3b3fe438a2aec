use serde_json::{Value, json};

use crate::{
    history::{self, RUNS, first_id, rows},
    support::Flakescope,
};

#[test]
fn the_api_answers_as_the_command_line_does() {
    let flakescope = history::plain();
    flakescope.ask(&["quarantine", "add", "gpu", "--reason", "no such size"]);
    let server = flakescope.serve();
    let (run, now) = (first_id(&server, "/runs?outcome=failed"), chrono::Utc::now().format("%FT%TZ"));
    for (path, command) in [
        ("tests".into(), "report tests".into()),
        (
            "tests?region=West+US+3&dim=mode=0&days=3".into(),
            "report tests --region westus3 --dim mode=0 --days 3".into(),
        ),
        ("suites".into(), "report suites".into()),
        ("regions".into(), "report regions".into()),
        ("rates?by=mode".into(), "report rates --by mode".into()),
        ("failures".into(), "report failures".into()),
        ("clusters".into(), "report clusters".into()),
        ("changes".into(), "report changes".into()),
        ("runs?branch=main".into(), "report runs --branch main".into()),
        ("recommendations".into(), "recommend".into()),
        ("quarantine".into(), "quarantine list".into()),
        ("compare?branch=main&against=release-1".into(), "compare --branch main --against release-1".into()),
        (format!("health?branch=main&at={now}"), format!("health --branch main --at {now}")),
        (format!("runs/{run}/explanation"), format!("explain {run}")),
    ] {
        let said = flakescope.run(&command.split(' ').chain(["--format", "json"]).collect::<Vec<_>>()).json();
        assert_ne!(said, json!([]), "{command}");
        assert_eq!(server.get(&format!("/api/v1/{path}")).json(), said, "{path}");
    }
    for runner in ["ginkgo", "go", "pytest", "nextest"] {
        let reply = server.get(&format!("/api/v1/quarantine?for={runner}"));
        assert_eq!(reply.body, flakescope.run(&["quarantine", "list", "--for", runner]).stdout);
        assert_eq!(reply.headers["content-type"], "text/plain; charset=utf-8");
    }
}

#[test]
fn the_views_count_what_happened() {
    let flakescope = history::plain();
    let server = flakescope.serve();
    let get = |path: &str| server.get(&format!("/api/v1{path}")).json();
    let gpu = first_id(&server, "/tests?q=GPU+shop");
    let test = get(&format!("/tests/{gpu}"));
    assert_eq!(test["history"][0]["failed"], json!({"count": 4, "total": RUNS}));
    assert_eq!(
        test["rates"][0],
        json!({"dimension": "region", "value": "westus3", "failed": {"count": 4, "total": 4}})
    );
    assert_eq!([&test["causes"][0]["count"], &test["durations"][0]["passes"]], [4, 15]);

    let skus: Vec<_> =
        rows(&server, "/skus").iter().map(|row| json!([row["region"], row["failed"], row["worked"]])).collect();
    assert_eq!(skus, [json!(["westus3", 4, 0]), json!(["eastus", 0, 15])]);

    let found = rows(&server, "/clusters?q=standard_nc6+AVAILABLE");
    let cluster = found[0]["cluster"].as_str().unwrap();
    let sum = |numbers: &Value| numbers.as_array().unwrap().iter().map(|n| n.as_u64().unwrap()).sum::<u64>();
    assert_eq!((found.len(), sum(&get(&format!("/clusters/{cluster}"))["daily"])), (1, 4));
    for (query, count) in [
        (format!("cluster={cluster}"), 4),
        (format!("test={gpu}&outcome=passed"), 15),
        ("suite=shop&outcome=failed".into(), 8),
    ] {
        assert_eq!(rows(&server, &format!("/runs?{query}")).len(), count, "{query}");
    }
    assert_eq!(sum(&rows(&server, "/trend").iter().map(|day| day["failed"].clone()).collect()), 8);

    let grid = get("/grid?branch=main&status=broken");
    let cells = grid["tests"][0]["cells"].as_array().unwrap();
    assert_eq!(
        [&cells[4], &cells[5]],
        [&json!({"outcome": "failed", "kind": "breakage"}), &json!({"outcome": "passed", "kind": null})]
    );
    assert_eq!(get(&format!("/runs/{}", grid["runs"][0]["id"].as_str().unwrap()))["failures"][0]["test"], "login");
    assert_eq!(server.get("/api/v1/grid?q=login&format=csv").body.matches(",failed,breakage\n").count(), 5);
    assert_eq!(rows(&server, "/tests?sort=name")[0]["name"], "=search");
}

#[test]
fn lists_are_paged_tagged_compressed_and_exported() {
    let flakescope = history::plain();
    let server = flakescope.serve();
    let (mut gathered, mut next) = (Vec::new(), Some("/api/v1/runs?limit=7&job=e2e".to_owned()));
    while let Some(path) = next {
        let page = server.get(&path);
        assert_eq!(page.headers["x-total-count"], "19");
        gathered.extend(page.json().as_array().unwrap().clone());
        next =
            page.headers["link"].to_str().unwrap().split_once(">; rel=\"next\"").map(|(link, _)| link[1..].to_owned());
    }
    assert_eq!(gathered, rows(&server, "/runs"));

    let tag = server.get("/api/v1/runs").headers["etag"].to_str().unwrap().to_owned();
    let again = || server.send("GET", "/api/v1/runs", &[("if-none-match", &tag)], "").status;
    assert_eq!(again(), 304);
    flakescope.ask(&[
        "ingest",
        "junit",
        "report.xml",
        "--run-id",
        "later",
        "--started",
        &chrono::Utc::now().format("%FT%TZ").to_string(),
    ]);
    assert_eq!(again(), 200);

    assert_eq!(
        server.send("GET", "/api/v1/runs", &[("accept-encoding", "gzip")], "").headers["content-encoding"],
        "gzip"
    );
    assert!(server.get("/api/v1/tests?format=csv").body.contains(",'=search,"));
}

#[test]
fn an_answer_holds_every_run_that_was_stored_before_the_question() {
    let flakescope = history::plain();
    let server = flakescope.serve();
    let get = |path: &str| server.get(&format!("/api/v1{path}")).json();
    let store_red_run = |project: &str, build: &str| {
        let flags = ["--project", project, "--job", "e2e", "--branch", "release-1", "--run-id", build];
        flakescope.write("red.xml", "<testsuite name='shop'><testcase name='login'><failure/></testcase></testsuite>");
        flakescope.ask(&[&["ingest", "junit", "red.xml"], &flags[..]].concat());
    };
    let verdict = || get("/health?project=default&branch=release-1")["verdict"].clone();
    assert_eq!((verdict(), &get("/filters?project=default")["projects"]), (json!("healthy"), &json!(["default"])));

    store_red_run("other", "1");
    assert_eq!(verdict(), "healthy");
    assert_eq!(get("/filters?project=default")["projects"], json!(["default", "other"]));

    for (build, expected) in [("a", "flaky"), ("b", "unknown"), ("c", "broken")] {
        store_red_run("default", build);
        assert_eq!(verdict(), expected);
        let explained = get(&format!("/runs/{}/explanation", first_id(&server, "/runs?project=default")));
        assert_eq!(explained["runs"][0]["build"], build);
    }
}

#[test]
fn a_bad_parameter_is_named() {
    let flakescope = Flakescope::new();
    let server = flakescope.serve();
    for (path, name) in [
        ("tests?days=0", "days"),
        ("tests?days=100000", "days"),
        ("tests?since=1971-01-01", "since"),
        ("tests?until=%2B262000-01-01", "until"),
        ("tests?limit=many", "limit"),
        ("tests?brnch=main", "brnch"),
        ("tests?job=a&job=b", "job"),
        ("tests?job=%00", "job"),
        ("tests?branch=", "branch"),
        ("tests?status=sad", "status"),
        ("tests/12", "id"),
        ("runs?dim=mode", "dim"),
        ("health", "branch"),
        ("quarantine?for=make", "for"),
    ] {
        let reply = server.get(&format!("/api/v1/{path}"));
        assert_eq!(
            (reply.status, reply.headers["content-type"].to_str().unwrap()),
            (400, "application/problem+json"),
            "{path}"
        );
        assert!(reply.json()["detail"].as_str().unwrap().contains(&format!("`{name}`")), "{reply:?}");
    }
    for (method, path, status) in
        [("GET", "runs/0123456789abcdef", 404), ("GET", "nothing", 404), ("POST", "tests", 405)]
    {
        assert_eq!(server.send(method, &format!("/api/v1/{path}"), &[], "").json()["status"], status, "{path}");
    }
}

#[test]
fn the_openapi_document_states_what_a_parameter_may_be() {
    let flakescope = Flakescope::new();
    let document = flakescope.serve().get("/api/v1/openapi.json").json();
    let parameters = document["paths"]["/api/v1/tests"]["get"]["parameters"].as_array().unwrap();
    let schema = |name: &str| &parameters.iter().find(|parameter| parameter["name"] == name).unwrap()["schema"];
    assert_eq!((&schema("job")["type"], &schema("job")["maxLength"]), (&json!("string"), &json!(1000)));
    assert_eq!(schema("format")["enum"], json!(["json", "csv"]));
    assert!(schema("status")["enum"].as_array().unwrap().contains(&json!("flaky")));
}

#[test]
fn every_reference_of_the_openapi_document_resolves() {
    let flakescope = Flakescope::new();
    let reply = flakescope.serve().get("/api/v1/openapi.json");
    let (document, references) = (reply.json(), reply.body.split("\"$ref\":\"#").skip(1).collect::<Vec<_>>());
    assert!(references.len() > 100);
    for pointer in references.iter().map(|rest| rest.split('"').next().unwrap()) {
        assert!(document.pointer(pointer).is_some(), "{pointer}");
    }
}

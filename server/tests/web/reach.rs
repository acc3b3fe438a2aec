//! What is stored can be found, and told apart.

use fakes::files::junit;

use crate::{
    calm::{pays, store},
    history::{self, first_id},
    support::Flakescope,
};

#[test]
fn an_old_pull_request_and_an_old_first_failure_are_found() {
    let flakescope = Flakescope::new();
    store(&flakescope, "--job=e2e --branch=main", [39 * 24 + 1, 2, 1], |hour| pays(hour > 1));
    store(&flakescope, "--job=e2e --branch=main --pr=77", [39 * 24], |_| pays(false));
    let server = flakescope.serve();
    assert!(server.get("/runs?pr=77").body.contains("id=\"total\">1 run<"));
    assert!(server.get("/failures").body.contains("39 days ago"));
    let first = (chrono::Utc::now() - chrono::TimeDelta::hours(39 * 24 + 1)).format("First failed on %-d %b");
    assert!(server.get(&format!("/tests/{}", first_id(&server, "/tests"))).body.contains(&first.to_string()));
}

#[test]
fn wrong_dates_keep_the_form_and_the_tabs_follow_the_search() {
    let flakescope = history::plain();
    let server = flakescope.serve();
    let reply = server.get("/tests?since=2020-02-01&until=2020-01-01");
    assert!(
        reply.status == 400
            && reply.body.contains("value=\"2020-02-01\"")
            && reply.body.contains("From must be before To")
    );
    assert!(server.get("/tests?q=search").body.contains("Broken <small>0</small>"));
}

#[test]
fn the_grid_reaches_every_failure_and_marks_unmerged_code() {
    let flakescope = Flakescope::new();
    let names = Vec::from_iter((0..260).map(|nth| format!("case {}", "x".repeat(nth + 1))));
    store(&flakescope, "--job=e2e --pr=7", [1], |_| {
        junit(&Vec::from_iter(names.iter().map(|name| (&**name, Some("no stock")))))
    });
    let started = format!(r#"{{"timestamp": {}}}"#, chrono::Utc::now().timestamp() - 7200);
    flakescope
        .write("logs/setup/1/started.json", started)
        .write("logs/setup/1/finished.json", r#"{"result": "FAILURE"}"#);
    flakescope.ask(&["ingest", "prow", "logs"]);
    let server = flakescope.serve();
    let grid = server.get("/grid?job=e2e&offset=250&sort=name").body;
    assert!(grid.contains("A pull request or an experiment"));
    let cell = regex::Regex::new("href=\"(/runs/[^\"]*)#(t-\\w+)").unwrap().captures(&grid).unwrap();
    assert!(server.get(&cell[1].replace("&#38;", "&")).body.contains(&format!("id=\"{}\"", &cell[2])));
    assert!(server.get("/grid?job=setup").body.contains("The newest 1 run,"));
}

#[test]
fn namesakes_projects_and_suites_are_told_apart() {
    let flakescope = Flakescope::new();
    let suite = |nth| format!("<testsuite name='suite{nth}'><testcase name='adds' classname='Cart{nth}'/></testsuite>");
    for project in ["east", "west"] {
        let flags = format!("--job=e2e --branch=main --region=eastus --project={project}");
        store(&flakescope, &flags, [1], |_| {
            format!("<testsuites>{}</testsuites>", String::from_iter((10..27).map(suite)))
        });
    }
    let server = flakescope.serve();
    assert!(server.get("/grid?project=east").body.contains(">Cart26<"));
    assert!(server.get("/regions?suite=suite26").body.contains("west: suite26"));
    for path in ["/regions", "/suites", "/suites?by=suite"] {
        let page = server.get(path).body;
        let mut counts = page.split("href=\"/runs?").skip(1).map(|rest| rest.split('"').next().unwrap());
        assert!(counts.all(|query| query.contains("project=")), "{path}");
    }
}

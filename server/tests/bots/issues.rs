use chrono::{TimeDelta, Utc};
use fakes::{
    files::junit,
    github::Issue,
    http::{Fault, Reply},
};

use crate::{
    scene::{BROKEN_SETUP, BUG, FLAKE, Scene, report},
    support::{Server, eventually},
};

const CONFIG: &str = r#"
[[bot.issues]]
repository = "acme/shop"
branch = "main"
after = "3h"
labels = ["kind/flake"]
owners = [{ contains = "search", mention = ["@acme/search"] }, { contains = "check", mention = ["@acme/payments"] }]
"#;

#[track_caller]
fn issue_where(scene: &Scene, holds: impl Fn(&Issue) -> bool) -> Issue {
    eventually("the issue is as expected", || scene.github.state().issues.iter().find(|issue| holds(issue)).cloned())
}

/// Waits until a whole round has begun and ended. It needs the debug log.
fn after_a_round(server: &Server) {
    let rounds = || server.log().matches("looked over the tracking issues").count();
    let before = rounds();
    eventually("a round has passed", || (rounds() >= before + 2).then_some(()));
}

#[test]
fn a_breakage_gets_one_issue_that_closes_with_the_fix() {
    let scene = Scene::new(CONFIG);
    scene.main_runs(30..50, |hours| (hours < 36).then_some(BUG));
    scene.github.api.fail("issues?labels", Fault::Answer(Reply::new(200, "[]")), 1);
    scene.github.api.fail("issues?", Fault::AnswerAfterwards(Reply::html(502)), 1);
    let _server = scene.flakescope.serve();
    let issue = issue_where(&scene, |_| true);
    assert_eq!((&*issue.title, issue.labels.join(" ")), ("Broken on main: checkout", "kind/flake flakescope".into()));
    assert!(
        issue.body.contains("Owners: @acme/payments")
            && issue.body.contains(BUG)
            && !issue.body.contains("@acme/search")
    );

    scene.main_runs(29..30, |_| Some("the till is on fire"));
    issue_where(&scene, |issue| issue.body.contains("on fire"));
    scene.main_runs(25..29, |_| None);
    assert!(issue_where(&scene, |issue| issue.closed.is_some()).body.contains("has passed its last"));
    assert_eq!(scene.github.state().issues.len(), 1);
}

#[test]
fn a_flake_that_outlives_its_closed_issue_opens_it_again() {
    let scene = Scene::new(CONFIG);
    scene.flaky_main();
    let _server = scene.flakescope.serve();
    assert_eq!(issue_where(&scene, |_| true).title, "Flaky on main: checkout");
    scene.github.state().issues[0].closed = Some((Utc::now() - TimeDelta::hours(11), "completed".into()));
    scene.main_runs(4..10, |hours| (hours % 3 == 0).then_some(FLAKE));
    issue_where(&scene, |issue| issue.closed.is_none());
    assert_eq!(scene.github.state().issues.len(), 1);
}

#[test]
fn an_issue_that_was_closed_as_not_planned_stays_closed() {
    let scene = Scene::new(CONFIG).env("FLAKESCOPE_LOG", "flakescope=debug");
    scene.flaky_main();
    let server = scene.flakescope.serve();
    issue_where(&scene, |_| true);
    let closed = Some((Utc::now() - TimeDelta::hours(11), "not_planned".into()));
    scene.github.state().issues[0].closed.clone_from(&closed);
    scene.github.api.take_requests();
    scene.main_runs(4..10, |hours| (hours % 3 == 0).then_some(FLAKE));
    eventually("the issue is read again", || (scene.github.api.count("issues/") > 0).then_some(()));
    after_a_round(&server);
    assert!(scene.github.api.take_requests().iter().all(|request| request.method == "GET"));
    assert_eq!(Vec::from_iter(scene.github.state().issues.iter().map(|issue| &issue.closed)), [&closed]);
}

#[test]
fn a_broken_setup_gets_one_issue_for_its_job_and_none_for_the_tests() {
    let scene = Scene::new(CONFIG);
    scene.main_reports(30..50, |hours| (hours >= 36).then(|| report(None)));
    let _server = scene.flakescope.serve();
    let issue = issue_where(&scene, |_| true);
    assert_eq!(issue.title, "Broken on main: periodic-e2e");
    assert!(
        issue.body.contains("The job periodic-e2e fails every time") && issue.body.contains(BROKEN_SETUP),
        "{issue:?}"
    );

    scene.main_runs(25..30, |_| None);
    assert_eq!(issue_where(&scene, |issue| issue.closed.is_some()).title, "Fixed on main: periodic-e2e");
    assert_eq!(scene.github.state().issues.len(), 1);
}

#[test]
fn no_more_than_max_open_are_open_and_one_that_people_close_makes_room() {
    let scene = Scene::new(&format!("{CONFIG}max_open = 2")).env("FLAKESCOPE_LOG", "flakescope=debug");
    let healthy = ["login", "logout", "search", "browse", "rate", "share"].map(|name| (name, None));
    scene.main_reports(20..50, |hours| {
        let failures = [("checkout", BUG, 0), ("refund", FLAKE, 1), ("ship", "no parcel was made", 2)];
        let failures = failures.map(|(name, message, turn)| (name, (hours % 4 == turn).then_some(message)));
        Some(junit(&[&failures[..], &healthy].concat()))
    });
    let server = scene.flakescope.serve();
    after_a_round(&server);
    assert_eq!(scene.github.state().issues.len(), 2);

    // No new run changes its text, as when its test has been deleted.
    scene.github.state().issues[0].closed = Some((Utc::now(), "completed".into()));
    after_a_round(&server);
    let is_open: Vec<_> = scene.github.state().issues.iter().map(|issue| issue.closed.is_none()).collect();
    assert_eq!(is_open, [false, true, true]);
}

#[test]
fn tests_with_one_cause_share_an_issue_that_follows_its_owner() {
    let scene = Scene::new(CONFIG);
    let healthy = ["login", "logout", "browse", "rate"].map(|name| (name, None));
    scene.main_reports(30..50, |hours| {
        Some(junit(&[&["checkout", "refund"].map(|name| (name, (hours < 36).then_some(BUG)))[..], &healthy].concat()))
    });
    let _server = scene.flakescope.serve();
    issue_where(&scene, |issue| {
        issue.body.contains("The same cause fails refund") && issue.body.contains("@acme/payments")
    });
    let cause = eventually("the cause links its issue", || {
        Some(scene.flakescope.ask(&["causes"])[0].clone()).filter(|cause| cause["ticket"].is_string())
    });
    scene.flakescope.ask(&["cause", "assign", cause["id"].as_str().unwrap(), "@acme/till"]);
    let issue = issue_where(&scene, |issue| issue.body.contains("Owners: @acme/till"));
    assert!(cause["ticket"].as_str().unwrap().ends_with(&format!("/issues/{}", issue.number)));
    assert_eq!(scene.github.state().issues.len(), 1);
}

use chrono::{TimeDelta, Utc};
use fakes::{
    github::Issue,
    http::{Fault, Reply},
};

use crate::{
    scene::{BUG, FLAKE, Scene},
    support::eventually,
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

use chrono::{TimeDelta, Utc};
use fakes::{files::zip, github::WorkflowRun};

use crate::scene::{BUG, FLAKE, Scene, report, sha};

/// The exit status, and one value of the JSON.
fn answer(scene: &Scene, command: &str, pointer: &str) -> String {
    let output = scene.flakescope.run(&command.split(' ').chain(["--format", "json"]).collect::<Vec<_>>());
    format!("{} {}", output.status, output.json().pointer(pointer).and_then(|value| value.as_str()).unwrap_or("none"))
}

#[test]
fn explain_takes_the_newest_run_of_each_job_on_the_newest_commit() {
    let scene = Scene::new("");
    scene.flaky_main();
    let verdict = || answer(&scene, "explain --pr 7", "/failures/0/verdict");
    scene.presubmit("pull-e2e", 1, '1', Some(BUG));
    assert_eq!(verdict(), "1 new");
    scene.presubmit("pull-e2e", 2, '2', Some(FLAKE));
    scene.presubmit("pull-e2e", 3, '1', Some(BUG));
    assert_eq!(verdict(), "0 known_flake");
    scene.presubmit("pull-e2e", 4, '2', None);
    assert_eq!(verdict(), "0 none");
    assert_eq!(scene.flakescope.run(&["explain", "--pr", "8"]).status, 2);
}

#[test]
fn a_leg_that_passed_does_not_hide_one_that_failed() {
    let scene = Scene::new("");
    let started = Utc::now() - TimeDelta::hours(2);
    let mut run = WorkflowRun {
        event: "pull_request",
        owner: "fork",
        branch: "fix".into(),
        sha: sha('1'),
        ..WorkflowRun::new(started)
    };
    run.job("test (eastus)", "failure");
    run.artifact("junit-eastus", Some(zip(&[("junit.xml", &report(Some(BUG)))])));
    run.job("test (westus2)", "success").started += TimeDelta::minutes(1);
    run.artifact("junit-westus2", Some(zip(&[("junit.xml", &report(None))])));
    scene.github.state().runs.push(run);
    scene.flakescope.ask(&["ingest", "github", "acme/shop"]);
    assert_eq!(answer(&scene, "explain --pr 7", "/failures/0/test"), "1 checkout");
}

#[test]
fn the_gate_answers_with_its_exit_status_and_follows_the_policy() {
    let scene = Scene::new("");
    scene.flaky_main();
    let gate = |more: &str| answer(&scene, &format!("health --branch main{more}"), "/verdict");
    assert_eq!(gate(""), "0 flaky");
    assert_eq!(gate(&format!(" --at {}", (Utc::now() + TimeDelta::days(90)).format("%F"))), "3 stale");
    scene.flakescope.write("flakescope.toml", "[health]\nmax_flake_rate = 0.1");
    assert_eq!(gate(""), "1 flaky");
    scene
        .flakescope
        .write("flakescope.toml", "[health]\nrequired_jobs = [\"upgrade\"]\nmin_runs = 5\nmax_age = \"2d\"");
    assert_eq!(gate(""), "3 unknown");
    scene.flakescope.write("flakescope.toml", "");
    scene.main_runs(5..10, |_| Some(BUG));
    assert_eq!(gate(""), "1 broken");
    let checklist = scene.flakescope.run(&["health", "--branch", "main", "--format", "markdown"]).stdout;
    assert!(checklist.contains("# main is broken") && checklist.contains("| periodic-e2e"), "{checklist}");
}

#[test]
fn a_source_that_is_not_current_closes_the_gate_on_the_present_only() {
    let scene = Scene::new(
        "[[sources]]\nprow = \"main10/logs/periodic-e2e\"\n[[sources]]\nprow = \"absent\"\nproject = \"other\"",
    );
    scene.main_runs(10..22, |_| None);
    assert_eq!(answer(&scene, "health --branch main", "/verdict"), "3 stale");
    let earlier = (Utc::now() - TimeDelta::hours(1)).format("%FT%TZ");
    assert_eq!(answer(&scene, &format!("health --branch main --at {earlier}"), "/verdict"), "0 healthy");
    scene.flakescope.ask(&["sync", "periodic-e2e"]);
    assert_eq!(answer(&scene, "health --branch main", "/verdict"), "0 healthy");
}

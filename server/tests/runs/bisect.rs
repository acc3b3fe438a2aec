use std::{fs, process::Stdio};

use chrono::{TimeDelta, Utc};
use serde_json::{Value, json};

use crate::{
    read, shell,
    support::{Flakescope, eventually},
};

/// It fails every `period`-th time, as the commit's file says. With the period `x` it does not build.
const SUITE: &str = r#"
echo >> "$1/count"; n=$(wc -l < "$1/count"); period=$(cat period)
[ -e "$1/hang-$n" ] && { touch "$1/hanging"; sleep 600; }
[ $period = x ] && { echo 'main.go:3:1: syntax error: unexpected }'; exit 2; }
[ $period != 0 ] && [ $((n % period)) = 0 ] && failure='<failure message="the node never joined the cluster"/>'
echo "<testsuite name='e2e'><testcase name='joins'>$failure</testcase></testsuite>" > $ARTIFACTS/junit.xml
[ -z "$failure" ]"#;

/// One commit for each character, which is its period.
pub(crate) fn repository(periods: &str) -> (Flakescope, Vec<String>) {
    let flakescope = Flakescope::new();
    let home = flakescope.path("").display().to_string();
    flakescope
        .write("suite.sh", SUITE)
        .write("flakescope.toml", format!("[suites.e2e]\ngrace = '200ms'\ncommand = 'sh {home}/suite.sh {home}'"));
    let commits = String::from_iter(periods.chars().map(|period| {
        format!("echo {period} > period; git add period; git commit -qm 'Set the period' --allow-empty; ")
    }));
    let listed = shell(&flakescope, &format!("git init -qb main; {commits} git rev-list --reverse HEAD"));
    (flakescope, listed.lines().map(Into::into).collect())
}

/// A run of CI for each of these commits, an hour apart.
pub(crate) fn store(flakescope: &Flakescope, runs: &[(&String, bool)]) {
    for (nth, (commit, failed)) in runs.iter().enumerate() {
        let failure = if *failed {
            "<failure message='the node never joined the cluster'/><system-out>dialling</system-out>"
        } else {
            "<system-out>joined</system-out>"
        };
        flakescope.write(
            "r.xml",
            format!(
                "<testsuite name='e2e' hostname='{}'><testcase name='joins'>{failure}</testcase></testsuite>",
                if *failed { "old" } else { "new" }
            ),
        );
        let started = (Utc::now() - TimeDelta::hours((runs.len() - nth) as i64)).to_rfc3339();
        flakescope.ask(&[
            "ingest",
            "junit",
            "r.xml",
            "--job=e2e",
            "--branch=main",
            "--repository=acme/shop",
            "--commit",
            commit,
            "--started",
            &started,
        ]);
    }
}

fn bisect(flakescope: &Flakescope, commits: &[String], more: &[&str]) -> (i32, Value) {
    let output = flakescope.run(
        &[&["bisect", "e2e", "--good", &commits[0], "--bad=main", "--test=joins", "--format=json"], more].concat(),
    );
    (output.status, output.json())
}

#[test]
fn a_flake_is_traced_past_commits_that_do_not_build_and_after_a_kill() {
    let (flakescope, commits) = repository("00x00x0333x33");
    let mut command =
        flakescope.write("hang-6", "").command(&["bisect", "e2e", "--good", &commits[0], "--bad=main", "--test=joins"]);
    let mut killed = command.stderr(Stdio::null()).spawn().unwrap();
    eventually("it hangs", || flakescope.path("hanging").exists().then_some(()));
    killed.kill().and_then(|()| killed.wait()).unwrap();

    let (status, short) = bisect(&flakescope, &commits, &["--max-runs=7"]);
    assert_eq!(
        json!([status, short["culprit"], short["runs"], read(&flakescope, "count").len()]),
        json!([3, null, 7, 8])
    );
    let (status, found) = bisect(&flakescope, &commits, &[]);
    assert_eq!(json!([status, found["culprit"], found["id"]]), json!([0, commits[7], short["id"]]), "{found}");
    assert_eq!(fs::read_dir(flakescope.path(".flakescope/worktrees")).unwrap().count(), 0);
    assert_eq!(shell(&flakescope, "git worktree list | wc -l"), "1");
}

#[test]
fn no_commit_is_named_that_may_be_innocent() {
    let (flakescope, commits) = repository("000xx111");
    let (status, hidden) = bisect(&flakescope, &commits, &[]);
    assert_eq!(json!([status, hidden["culprit"], hidden["suspects"]]), json!([3, null, commits[3..6]]), "{hidden}");

    // History says that it broke, but something outside the repository did.
    let (flakescope, commits) = repository("11111111");
    store(&flakescope, &Vec::from_iter(commits.iter().zip(0..).map(|(commit, nth)| (commit, nth > 3))));
    let (status, outside) = bisect(&flakescope, &commits, &[]);
    assert!(status == 3 && outside["summary"].as_str().unwrap().contains("no commit seems"), "{outside}");
    let backwards = flakescope.run(&["bisect", "e2e", "--good=main", "--bad", &commits[0]]);
    assert!(backwards.status == 2 && backwards.stderr.contains("does not come before"), "{backwards:?}");
}

/// Broken at its commit 6, which CI did not run.
pub(crate) fn broken() -> (Flakescope, Vec<String>, String) {
    let (flakescope, commits) = repository("0000001111");
    let runs = [0, 1, 1, 2, 2, 3, 3, 3, 4, 4]
        .map(|at| (&commits[at], false))
        .into_iter()
        .chain([8, 8, 9, 9, 9, 9].map(|at| (&commits[at], true)));
    store(&flakescope, &Vec::from_iter(runs));
    let id = flakescope.ask(&["recommend"])[0]["id"].as_str().unwrap().into();
    (flakescope, commits, id)
}

#[test]
fn a_queued_bisection_records_its_culprit_and_a_commit_that_cures_it_is_proven() {
    let (flakescope, commits, id) = broken();
    let server = flakescope.serve();
    flakescope.ask(&["cause", "bisect", &id]);
    assert!(server.get("/verifications").body.contains("Waiting for a worker"));
    flakescope.run(&["worker", "--drain"]);
    assert_eq!(flakescope.ask(&["recommend", &id])[0]["culprit"], commits[6]);
    assert!(server.get(&format!("/advice/{id}")).body.contains(&commits[6][..8]));
    assert_eq!(flakescope.ask(&["recommend"])[0]["kind"], "fix_breakage", "its runs are no evidence about the branch");

    shell(&flakescope, "echo 0 > period; git commit -qam cure");
    let proven =
        flakescope.ask(&["verify", "--recommendation", &id, "--baseline=commit=HEAD~1", "--candidate=commit=HEAD"]);
    assert_eq!(
        json!([proven["verdict"], proven["baseline"]["settings"]["commit"]]),
        json!(["improved", commits[9][..8]])
    );
}

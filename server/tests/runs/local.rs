use serde_json::{Value, json};

use crate::{read, with_suite};

const PASS: &str = r#"echo "<testsuite name='s'><testcase name='$REGION works' time='1'/></testsuite>""#;

fn column<'a>(rows: &'a Value, key: &str) -> Vec<&'a str> {
    let mut values: Vec<_> = rows.as_array().unwrap().iter().map(|row| row[key].as_str().unwrap_or("null")).collect();
    values.sort_unstable();
    values
}

#[test]
fn a_matrix_is_run_and_stored_as_experiments_that_no_branch_answers_for() {
    let flakescope = with_suite(&format!(
        "command = '''{PASS} > $ARTIFACTS/junit.xml; echo $NAME >> names'''\n\
         matrix = {{ region = ['eastus', 'West US 2'], mode = ['a', 'b'] }}\nenv = {{ REGION = '{{region}}', NAME = '{{name}}' }}"
    ));
    let rows = flakescope.ask(&["run", "e2e", "--set", "mode=b", "--repeat", "2", "--parallel", "3"]);
    assert_eq!(column(&rows, "outcome"), ["passed"; 4]);
    let names: std::collections::BTreeSet<_> = read(&flakescope, "names").lines().map(str::to_owned).collect();
    assert_eq!(Vec::from_iter(&names), column(&rows, "name"));

    let runs = flakescope.ask(&["report", "runs", "--dim", "mode=b"]);
    assert_eq!(column(&runs, "region"), ["eastus", "eastus", "westus2", "westus2"]);
    assert_eq!(column(&runs, "trigger"), ["experiment"; 4]);
    assert_eq!(flakescope.run(&["health", "--branch", "main"]).status, 3);
}

#[test]
fn a_value_is_never_read_by_the_shell_and_no_secret_is_inherited() {
    let flakescope = with_suite(
        "command = 'env > seen'\nmatrix = { mode = ['a'] }\nenv = { MODE = '{mode}', needs_env = 'CLOUD_KEY' }\n[[sources]]\ngithub = 'a/b'\ntoken_env = 'BOT_KEY'",
    );
    let flakescope = ["GITHUB_TOKEN", "FLAKESCOPE_TOKEN", "BOT_KEY"]
        .iter()
        .fold(flakescope, |flakescope, name| flakescope.env(name, "hunter2"));
    let flakescope = flakescope.env("FLAKESCOPE_DB", "hunter2.db").env("CLOUD_KEY", "needed");
    flakescope.ask(&["run", "e2e", "--set", "mode=$(touch pwned); `touch pwned`"]);
    let seen = read(&flakescope, "seen");
    assert!(
        seen.contains("MODE=$(touch pwned)") && seen.contains("CLOUD_KEY=needed") && !seen.contains("hunter2"),
        "{seen}"
    );
    assert!(!flakescope.path("pwned").exists());
}

#[test]
fn reports_of_an_earlier_or_a_parallel_execution_are_never_picked_up() {
    let flakescope = with_suite(&format!(
        "command = '''[ $REGION = none ] || {PASS} > out/$REGION.xml'''\nreports = '**/*.xml'\n\
         matrix = {{ region = ['eastus', 'uksouth', 'none'] }}\nenv = {{ REGION = '{{region}}' }}"
    ));
    flakescope.write("out/old.xml", "<testsuite><testcase name='stale'/></testsuite>");
    let output = flakescope.run(&["run", "e2e", "--parallel", "3", "--format", "json"]);
    assert!(output.status == 1 && output.stderr.contains("take turns"), "{output:?}");
    assert_eq!(column(&output.json(), "outcome"), ["no_report", "passed", "passed"]);
    let tests = flakescope.ask(&["report", "tests"]);
    assert_eq!(column(&tests, "name"), ["eastus works", "uksouth works"]);
    assert_eq!((&tests[0]["passed"], &tests[1]["passed"]), (&json!(1), &json!(1)));
}

#[test]
fn each_way_to_go_wrong_has_its_own_outcome() {
    let hidden =
        r#"command = '''echo "<testsuite><testcase name='t'><failure/></testcase></testsuite>" > $ARTIFACTS/r.xml'''"#;
    for (keys, outcome, status) in [
        ("command = 'true'", "passed", 0),
        ("command = 'exit 3'", "failed", 1),
        ("command = 'no-such-program'", "not_started", 1),
        ("setup = 'false'\ncommand = 'true'", "setup_failed", 1),
        ("command = 'sleep 600'\ntimeout = '100ms'", "timed_out", 1),
        (hidden, "failed", 1),
    ] {
        let output = with_suite(keys).run(&["run", "e2e", "--format", "json"]);
        assert_eq!((output.json()[0]["outcome"].as_str().unwrap(), output.status), (outcome, status), "{keys}");
    }
}

#[test]
fn endless_output_fills_neither_the_disk_nor_hides_the_end() {
    let flakescope = with_suite("command = 'yes | head -c 60000000; echo last words'");
    let log = std::fs::read_to_string(flakescope.ask(&["run", "e2e"])[0]["log"].as_str().unwrap()).unwrap();
    assert!(log.len() < 35 << 20 && log.contains("were left out") && log.ends_with("last words\n"), "{}", log.len());
}

#[test]
fn mistakes_are_named_and_nothing_is_run() {
    for (keys, arguments, words) in [
        ("command = 'touch ran'", &["run", "nope"][..], "The config has e2e"),
        ("command = 'touch ran'\nmatrix = { region = ['a'] }", &["run", "e2e", "--set", "regoin=b"], "It has region"),
        ("cleanup = 'touch ran'", &["run", "e2e"], "needs exactly one of `command`"),
        ("command = 'touch ran'\nenv = { A = '{zone}' }", &["run", "e2e"], "{zone}"),
        ("command = 'touch ran {mode}'\nmatrix = { mode = ['a'] }", &["run", "e2e"], "pass it through `env`"),
    ] {
        let flakescope = with_suite(keys);
        let output = flakescope.run(arguments);
        assert!(output.status == 2 && output.stderr.contains(words) && !flakescope.path("ran").exists(), "{output:?}");
    }
}

#[test]
fn a_dry_run_prints_the_plan_and_touches_nothing() {
    let flakescope = with_suite("command = 'touch ran'\nmatrix = { mode = ['a', 'b'] }\nenv = { MODE = '{mode}' }");
    let plan = flakescope.ask(&["run", "e2e", "--dry-run"]);
    assert_eq!((&plan[0]["env"], &plan[1]["env"]), (&json!({"MODE": "a"}), &json!({"MODE": "b"})));
    assert_eq!(flakescope.ask(&["verify", "e2e", "--candidate", "FIX=1", "--dry-run"]).as_array().unwrap().len(), 4);
    assert_eq!(std::fs::read_dir(flakescope.path("")).unwrap().count(), 1);
}

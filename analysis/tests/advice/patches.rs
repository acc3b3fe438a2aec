use flakescope_analysis::{
    Advice, AdviceKind, Reason,
    patch::{self, Patch, Setting},
};
use serde_json::{Value, json};

use crate::simulation::World;

/// To raise a step of one test from 20 minutes to 30.
fn raise() -> Advice {
    World::new(1).runs("main", 150, |run| run.waits_about("ha cluster", 930.0, 1200.0)).advice().remove(0)
}

fn of_job() -> Advice {
    Advice { tests: Vec::new(), step: None, ..raise() }
}

fn avoid(regions: &[&str]) -> Advice {
    Advice {
        kind: AdviceKind::AvoidRegion,
        current_s: None,
        proposed_s: None,
        regions: regions.iter().map(|region| (*region).into()).collect(),
        ..raise()
    }
}

fn make(advice: &[Advice], settings: &[Value], text: &str) -> Patch {
    let setting = |mut setting: Value| -> Setting {
        setting["file"] = "f".into();
        serde_json::from_value(setting).unwrap()
    };
    let settings: Vec<Setting> = settings.iter().cloned().map(setting).collect();
    patch::make(&advice.iter().collect::<Vec<_>>(), advice, &settings, &[("f".to_owned(), text.to_owned())].into())
}

/// The lines that go and come.
fn changes(advice: Advice, setting: Value, text: &str) -> Vec<String> {
    let patch = make(&[advice], &[setting], text);
    assert!(patch.diff.starts_with("--- a/f\n+++ b/f\n"), "{patch:?}");
    patch.diff.split('\n').skip(2).filter(|line| line.starts_with(['+', '-'])).map(Into::into).collect()
}

const INTERVALS: &str = "intervals:\r\n  # default/wait-nodes: [\"20m\"]\r\n  default/wait-nodes: [\"20m\", \"10s\"]  # slow\r\n  default/wait-nodes-gpu:\r\n  - 1200s\r\n  - 10s\r\n";

fn interval(key: &str) -> Value {
    json!({"type": "interval", "key": key, "steps": ["for NODES"]})
}

#[test]
fn an_interval_keeps_its_unit_comment_and_line_ending() {
    assert_eq!(
        changes(raise(), interval("default/wait-nodes"), INTERVALS),
        ["-  default/wait-nodes: [\"20m\", \"10s\"]  # slow\r", "+  default/wait-nodes: [\"30m\", \"10s\"]  # slow\r"]
    );
    assert_eq!(changes(raise(), interval("default/wait-nodes-gpu"), INTERVALS), ["-  - 1200s\r", "+  - 1800s\r"]);
}

#[test]
fn a_jobs_limit_is_found_in_a_workflow_and_in_prows_config() {
    let workflow = "jobs:\n  lint:\n    timeout-minutes: 20\n  e2e:\n    steps:\n      - timeout-minutes: 20 # step\n        name: Make a cluster\n    timeout-minutes: 20 # job\n";
    assert_eq!(
        changes(of_job(), json!({"type": "timeout-minutes", "key": "e2e"}), workflow)[1],
        "+    timeout-minutes: 30 # job"
    );
    assert_eq!(
        changes(of_job(), json!({"type": "timeout-minutes", "key": "Make a cluster"}), workflow)[1],
        "+      - timeout-minutes: 30 # step"
    );
    let prow = "periodics:\n- name: a\n  decoration_config:\n    timeout: 20m\n- interval: 6h\n  decoration_config:\n    grace_period: 20m\n    timeout: 0h20m0s\n  name: b\n";
    assert_eq!(
        changes(of_job(), json!({"type": "prow-timeout", "key": "b"}), prow),
        ["-    timeout: 0h20m0s", "+    timeout: 30m"]
    );
    let pattern =
        json!({"type": "timeout-pattern", "key": r"wait = (\d+) \* time.Second", "unit": "s", "tests": ["ha"]});
    assert_eq!(changes(raise(), pattern, "const wait = 1200 * time.Second\n")[1], "+const wait = 1800 * time.Second");
}

#[test]
fn regions_go_from_arrays_and_matrices_with_all_their_repeats() {
    let script = "a::any() {\n  local REGIONS=(\"westus3\" \"eastus\")\n}\na::gpu() {\n  local REGIONS=(\"westus3\" \"eastus\" \"eastus\" \"westus3\") # (weights)\n}\n";
    let array = json!({"type": "shell-array", "key": "REGIONS", "within": "a::gpu"});
    assert_eq!(changes(avoid(&["westus3"]), array, script)[1], "+  local REGIONS=(\"eastus\" \"eastus\") # (weights)");
    let lines = "REGIONS=(\n  eastus # (cheap)\n  westus3 # no GPUs\n)\n";
    assert_eq!(
        changes(avoid(&["westus3"]), json!({"type": "shell-array", "key": "REGIONS"}), lines),
        ["-  westus3 # no GPUs"]
    );

    let matrix = || json!({"type": "matrix", "key": "region"});
    let flow = "env:\n  region: westus3\nstrategy:\n  matrix:\n    region: [eastus, 'West US 3', uksouth, westus30]\n";
    assert_eq!(changes(avoid(&["westus3", "uksouth"]), matrix(), flow)[1], "+    region: [eastus, westus30]");
    assert_eq!(
        changes(avoid(&["westus3"]), matrix(), "matrix:\n  region:\n  - westus3\n  - eastus\n  mode: [westus3]\n"),
        ["-  - westus3"]
    );
}

#[test]
fn in_doubt_it_says_why_and_changes_nothing() {
    let keep = Advice {
        kind: AdviceKind::KeepTimeout,
        reason: Reason::Regression,
        proposed_s: None,
        tests: vec!["other".into()],
        ..raise()
    };
    let array = json!({"type": "shell-array", "key": "R"});
    for (advice, setting, text, words) in [
        (
            vec![raise()],
            interval("default/wait-nodes"),
            "default/wait-nodes: [25m]\n",
            "it says 25m, but the runs timed out at 20m",
        ),
        (vec![raise(), keep], interval("default/wait-nodes"), INTERVALS, "whose timeout must stay"),
        (vec![raise()], interval("default/gone"), INTERVALS, "default/gone was not found"),
        (vec![avoid(&["eastus"])], array.clone(), "R=(eastus eastus)\n", "no region would be left"),
        (vec![avoid(&["eastus"])], array, "R=(eastus a)\nR=(eastus b)\n", "R is there 2 times"),
        (
            vec![raise()],
            json!({"type": "timeout-pattern", "key": "(", "tests": ["ha"]}),
            "",
            "the pattern is not valid",
        ),
    ] {
        let patch = make(&advice, &[setting], text);
        assert!(patch.diff.is_empty() && patch.notes.concat().contains(words), "{patch:?}");
    }
}

#[test]
fn two_pieces_of_advice_for_one_line_make_one_diff() {
    let patch = make(
        &[avoid(&["a"]), avoid(&["c"])],
        &[json!({"type": "shell-array", "key": "R", "tests": ["ha"]})],
        "R=(a b c)\n",
    );
    assert_eq!(patch, Patch { diff: "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-R=(a b c)\n+R=(b)\n".into(), notes: Vec::new() });
}

#[test]
fn a_tie_is_suggested_where_the_limit_matches_one_value() {
    let suggested = make(&[raise()], &[], "intervals:\n  default/wait-a: [10m, 10s]\n  default/wait-b: [20m, 10s]\n");
    assert!(suggested.diff.is_empty());
    assert!(
        suggested.notes[0].ends_with("type = \"interval\"\nkey = \"default/wait-b\"\nsteps = [\"Waiting for nodes\"]"),
        "{suggested:?}"
    );
    let chosen = make(&[raise()], &[], INTERVALS);
    assert!(chosen.diff.contains("+  default/wait-nodes: ") && !chosen.diff.contains("-  - 1200s"), "{chosen:?}");
}

#[test]
fn yaml_is_read_however_it_is_written() {
    let job = || json!({"type": "timeout-minutes", "key": "e2e", "within": "jobs"});
    for text in [
        "\u{feff}# café\njobs:\n  e2e:\n    timeout-minutes: '20'\n",
        "jobs: {lint: {timeout-minutes: 5}, e2e: {needs: [e2e], timeout-minutes: 20}}\n",
        "a: &a 1\n---\njobs:\n  e2e:\n    run: |\n      timeout-minutes: 7\n    timeout-minutes: &limit 20\n",
    ] {
        let [old, new] = changes(of_job(), job(), text).try_into().unwrap();
        assert_eq!(old[1..].replace("20", "30"), new[1..]);
    }
    assert!(make(&[of_job()], &[job()], "jobs: [\n").notes[0].contains("not valid YAML"));
}

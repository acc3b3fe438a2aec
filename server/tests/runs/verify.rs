use serde_json::{Value, json};

use crate::{read, support::Flakescope, with_suite};

/// The n-th execution of an arm acts on the n-th letter of its script, which repeats: `p` passes, `f` fails the
/// target, `o` fails another test, `k` skips the target, `s` fails the setup, and `i` interrupts flakescope.
fn scripted(baseline: &str, candidate: &str) -> Flakescope {
    let flakescope = with_suite("setup = 'sh act.sh setup'\ncommand = 'FLAKESCOPE=$PPID sh act.sh'");
    let act = r#"
        [ "$1" = setup ] && printf . >> $ARM.count && printf %s $ARM | cut -c1 | tr -d '\n' >> order
        script=$(cat $ARM.script)
        case $(echo $script | cut -c$(( ($(wc -c < $ARM.count) - 1) % ${#script} + 1 )))$1 in
            ssetup) exit 1 ;;
            *setup) exit 0 ;;
            f) target='<failure message="node is not ready"/>' ;;
            o) other='<failure message="disk is full"/>' ;;
            k) target='<skipped/>' ;;
            i) kill -INT $FLAKESCOPE; exec sleep 600 ;;
        esac
        echo "<testsuite><testcase name='joins'>$target</testcase><testcase name='mounts'>$other</testcase></testsuite>" > $ARTIFACTS/junit.xml"#;
    flakescope.write("act.sh", act).write("old.script", baseline).write("new.script", candidate);
    flakescope
}

fn verify(flakescope: &Flakescope, more: &[&str]) -> (i32, Value, String) {
    let output = flakescope.run(
        &[&["verify", "e2e", "--baseline", "ARM=old", "--candidate", "ARM=new", "--format", "json"], more].concat(),
    );
    (output.status, output.json(), output.stderr)
}

fn counts(answer: &Value) -> [[u64; 3]; 2] {
    ["baseline", "candidate"].map(|arm| ["runs", "failed", "discarded"].map(|key| answer[arm][key].as_u64().unwrap()))
}

#[test]
fn a_cure_is_confirmed_as_soon_as_it_can_be_and_the_arms_take_turns() {
    let flakescope = scripted("f", "p");
    let (status, answer, stderr) = verify(&flakescope, &[]);
    assert_eq!((status, &answer["verdict"], counts(&answer)), (0, &json!("improved"), [[5, 5, 0], [5, 0, 0]]));
    assert_eq!(read(&flakescope, "order"), "onnoonnoon");
    assert!(stderr.lines().next().unwrap().contains("a full cure takes about"), "{stderr}");
}

#[test]
fn a_worse_candidate_is_refused_and_a_quiet_pair_is_inconclusive() {
    let (status, answer, _) = verify(&scripted("p", "f"), &[]);
    assert_eq!((status, &answer["verdict"]), (1, &json!("not_improved")));
    let (status, answer, _) = verify(&scripted("p", "p"), &["--max-runs", "14"]);
    assert_eq!((status, &answer["verdict"], counts(&answer)), (3, &json!("inconclusive"), [[3, 0, 0], [3, 0, 0]]));
}

#[test]
fn a_failed_setup_and_a_skipped_target_are_no_evidence() {
    let (_, answer, _) = verify(&scripted("sf", "kp"), &["--test", "joins"]);
    assert_eq!((&answer["verdict"], counts(&answer)), (&json!("improved"), [[5, 5, 5], [5, 0, 5]]));
    let (status, answer, _) = verify(&scripted("f", "k"), &["--test", "joins"]);
    assert_eq!((status, counts(&answer)[1]), (3, [0, 0, 4]));
}

#[test]
fn a_candidate_that_brings_another_failure_has_not_improved() {
    let (status, answer, _) = verify(&scripted("f", "o"), &["--test", "joins"]);
    assert_eq!((status, counts(&answer)[1]), (1, [5, 0, 0]));
    assert!(answer["summary"].as_str().unwrap().contains("other tests fail more"));

    // It is no better for having been seen once before.
    let flakescope = scripted("f", "o");
    flakescope.run(&["run", "e2e", "--set", "ARM=new"]);
    assert_eq!(verify(&flakescope, &["--test", "joins"]).0, 1);
}

#[test]
fn skipping_the_test_that_fails_is_no_cure() {
    let (status, answer, _) = verify(&scripted("f", "k"), &[]);
    assert_eq!((status, counts(&answer)[1]), (3, [0, 0, 4]));
}

#[test]
fn an_interrupted_verification_resumes() {
    let flakescope = scripted("f", "pppippp");
    let (status, first, _) = verify(&flakescope, &[]);
    assert_eq!((status, &first["state"], &first["verdict"]), (2, &json!("interrupted"), &Value::Null));
    let (status, second, stderr) = verify(&flakescope, &[]);
    assert_eq!((status, &second["id"], counts(&second)), (0, &first["id"], [[5, 5, 0], [5, 0, 0]]));
    assert!(stderr.contains("Resuming after 6 runs"), "{stderr}");
}

#[test]
fn against_history_runs_only_the_candidate_and_says_that_it_is_weaker() {
    let flakescope = scripted("ffp", "p");
    let arguments = ["verify", "e2e", "--candidate", "ARM=new", "--against-history"];
    assert!(flakescope.run(&arguments).stderr.contains("too few to compare with"));
    flakescope.run(&["run", "e2e", "--set", "ARM=old", "--repeat", "12"]);
    let answer = flakescope.ask(&arguments);
    assert_eq!((counts(&answer)[0], read(&flakescope, "old.count").len()), ([12, 8, 0], 12));
    assert!(answer["summary"].as_str().unwrap().contains("weaker"));
}

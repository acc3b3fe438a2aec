use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::{
    read,
    support::{Flakescope, eventually},
    with_suite,
};

/// Leaves a child that ignores SIGTERM and holds the log's pipe.
const HANG: &str =
    "command = '''(trap '' TERM; exec sleep 600) & echo $$ $! > pids; wait'''\ncleanup = 'echo cleanup >> done'";

fn start_hanging(flakescope: &Flakescope) -> Child {
    let child = flakescope.command(&["run", "e2e"]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    eventually("the command runs", || read(flakescope, "pids").ends_with('\n').then_some(()));
    child
}

fn survivors(flakescope: &Flakescope) -> usize {
    let is_alive = |pid: &&str| {
        let state = std::process::Command::new("ps").args(["-o", "stat=", "-p", pid]).output().unwrap().stdout;
        !matches!(String::from_utf8_lossy(&state).trim().chars().next(), None | Some('Z'))
    };
    read(flakescope, "pids").split_whitespace().filter(is_alive).count()
}

#[test]
fn a_signal_ends_every_process_and_the_cleanup_still_runs() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT] {
        let flakescope = with_suite(HANG);
        let mut child = start_hanging(&flakescope);
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(2));
        assert_eq!((read(&flakescope, "done").as_str(), survivors(&flakescope)), ("cleanup\n", 0));
        assert_eq!(flakescope.ask(&["report", "runs"])[0]["outcome"], "aborted");
    }
}

#[test]
fn after_a_crash_the_cleanup_runs_once_and_a_live_execution_is_left_alone() {
    let flakescope = with_suite(HANG);
    let mut child = start_hanging(&flakescope);
    assert_eq!((flakescope.ask(&["cleanup"]), survivors(&flakescope)), (serde_json::json!([]), 2));
    child.kill().unwrap();
    child.wait().unwrap();
    flakescope.write("flakescope.toml", "a mistake");
    assert_eq!(flakescope.ask(&["cleanup"]).as_array().unwrap().len(), 1);
    flakescope.ask(&["cleanup"]);
    assert_eq!((read(&flakescope, "done").as_str(), survivors(&flakescope)), ("cleanup\n", 0));
}

#[test]
fn logs_are_collected_after_a_failure_and_before_the_cleanup() {
    let steps = "collect = 'echo collect >> done'\ncleanup = 'echo cleanup >> done'";
    for (keys, expected) in [
        ("command = 'true'", "cleanup\n"),
        ("command = 'false'", "collect\ncleanup\n"),
        ("setup = 'false'\ncommand = 'echo command >> done'", "collect\ncleanup\n"),
        ("command = 'sleep 600'\ntimeout = '100ms'", "collect\ncleanup\n"),
    ] {
        let flakescope = with_suite(&format!("{keys}\n{steps}"));
        flakescope.run(&["run", "e2e"]);
        assert_eq!(read(&flakescope, "done"), expected, "{keys}");
    }
}

#[test]
fn what_the_setup_leaves_running_serves_the_tests_and_then_ends() {
    let flakescope = with_suite(
        "setup = 'sleep 600 & echo $! > pids'\ncommand = 'kill -0 $(cat pids) && { sleep 600 & echo $! >> pids; }'",
    );
    flakescope.ask(&["run", "e2e"]);
    assert_eq!((read(&flakescope, "pids").lines().count(), survivors(&flakescope)), (2, 0));
}

#[test]
fn a_cleanup_that_keeps_failing_is_loud_stops_the_rest_and_stays_pending() {
    let flakescope = with_suite("command = 'echo command >> done'\ncleanup = 'echo cleanup >> done; test -e mended'");
    let output = flakescope.run(&["run", "e2e", "--repeat", "3"]);
    assert!(output.status == 2 && output.stderr.contains("CLEANUP FAILED"), "{output:?}");
    assert_eq!(read(&flakescope, "done"), "command\ncleanup\ncleanup\ncleanup\n");
    assert_eq!(flakescope.write("done", "").run(&["run", "e2e"]).status, 2);
    assert!(!read(&flakescope, "done").contains("command"));
    flakescope.write("mended", "").write("done", "");
    flakescope.ask(&["run", "e2e"]);
    assert_eq!(read(&flakescope, "done"), "cleanup\ncommand\ncleanup\n");
}

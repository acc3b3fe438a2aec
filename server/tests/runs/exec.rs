//! What `exec` lets pass, with commands that only write reports. `runners.rs` has real ones.

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::{
    read,
    support::{Flakescope, Output, free_port},
};

const RACE: &str = "expected 3 replicas, got 2 after the restart";

fn report(others: usize, failures: &[(&str, &str)]) -> String {
    let passes = (0..others).map(|nth| format!("<testcase classname='shop' name='steady {nth}'/>"));
    let failure =
        |message: &str| if message.is_empty() { String::new() } else { format!("<failure message='{message}'/>") };
    let failed = failures
        .iter()
        .map(|(name, message)| format!("<testcase classname='shop' name='{name}'>{}</testcase>", failure(message)));
    format!("<testsuite name='shop'>{}</testsuite>", String::from_iter(passes.chain(failed)))
}

fn exec(flakescope: &Flakescope, report: &str, status: u8) -> Output {
    let script = format!("cp prepared out.xml; exit {status}");
    flakescope.write("prepared", report).run(&["exec", "--job=e2e", "--branch=main", "--", "sh", "-c", &script])
}

fn quarantined() -> Flakescope {
    let flakescope = Flakescope::new();
    for run in 0..16 {
        let message = if run % 4 == 1 { RACE } else { "" };
        assert_eq!(
            exec(&flakescope, &report(5, &[("races", message)]), u8::from(run % 4 == 1)).status,
            i32::from(run % 4 == 1)
        );
    }
    flakescope.ask(&["quarantine", "add", "races", "--reason", "a race"]);
    flakescope
}

#[test]
fn only_a_quarantined_tests_known_failure_passes() {
    let flakescope = quarantined();
    for (others, failures, why) in [
        (5, &[("races", "panic: assignment to entry in nil map")][..], "failed in a new way"),
        (5, &[("races", "expected 3 replicas, got 0 after the restart")], "other values"),
        (5, &[("races", RACE), ("adds", "expected 5, got 4")], "\"adds\" is not quarantined"),
        (4, &[("races", RACE)], "only 5 tests ran"),
    ] {
        let output = exec(&flakescope, &report(others, failures), 7);
        assert!(output.status == 7 && output.stderr.contains(why), "{output:?}");
        exec(&flakescope, &report(5, &[("races", "")]), 0);
    }
    let known = report(5, &[("races", RACE)]);
    assert_eq!(exec(&flakescope, &known[..known.len() - 5], 7).status, 7, "its report is cut off");
    assert_eq!(exec(&flakescope, &report(5, &[("races", "")]), 7).status, 7, "no test failed");
    assert_eq!(exec(&flakescope, &known, 7).status, 0);
    let newest = &flakescope.ask(&["report", "runs"])[0];
    assert_eq!(json!([newest["outcome"], newest["failed"]]), json!(["passed", 1]));
    assert_eq!(
        flakescope.run(&["exec", "--job=e2e", "--", "sh", "-c", "exit 7"]).status,
        7,
        "the report is an old one"
    );

    let blocked = (0..20).map(|_| exec(&flakescope, &known, 7)).find(|output| output.status == 7).unwrap();
    assert!(blocked.stderr.contains("now fails every time"), "{blocked:?}");
}

#[test]
fn a_server_excuses_for_an_uploaders_token_and_nothing_is_excused_without_it() {
    let home = quarantined();
    home.write("flakescope.toml", "[serve]\nread = 'roles'");
    let (server, token) = (home.serve(), home.ask(&["token", "create", "ci", "--role", "uploader"])["secret"].clone());
    let job = |url: &str| Flakescope::new().env("FLAKESCOPE_URL", url).env("FLAKESCOPE_TOKEN", token.as_str().unwrap());
    let known = report(5, &[("races", RACE)]);
    assert_eq!(exec(&job(&server.url), &known, 7).status, 0);
    assert_eq!(home.ask(&["report", "runs"]).as_array().unwrap().len(), 17);
    assert_eq!(job(&server.url).run(&["exec", "--", "sh", "-c", "printf %s $FLAKESCOPE_TOKEN"]).stdout, "");

    let cut_off = job(&format!("http://127.0.0.1:{}", free_port()));
    assert_eq!([exec(&cut_off, &known, 7).status, exec(&cut_off, &report(5, &[]), 0).status], [7, 0]);
}

#[test]
fn another_runner_gets_the_names_as_text_and_keeps_its_first_report() {
    let (flakescope, name) = (Flakescope::new(), "$(touch owned); `touch owned`");
    flakescope.write("first", report(3, &[(name, RACE)])).write("again", report(0, &[(name, "")]));
    let script = r#"if [ -z "$FLAKESCOPE_TESTS" ]; then cp first out.xml; exit 1; fi; printf %s "$FLAKESCOPE_TESTS"; cp again out.xml"#;
    let output = flakescope.run(&["exec", "--retry=3", "--", "sh", "-c", script]);
    assert_eq!((output.status, &*output.stdout, flakescope.path("owned").exists()), (0, name, false));
    assert_eq!(read(&flakescope, "out.xml"), read(&flakescope, "first"));
    assert_eq!(flakescope.ask(&["report", "tests"])[0]["status"], "flaky");
    // A retry that did not run the test has not passed it.
    flakescope.write("again", report(3, &[]));
    assert_eq!(flakescope.run(&["exec", "--retry=1", "--", "sh", "-c", script]).status, 1);
}

#[test]
fn input_output_and_signals_pass_through() {
    let flakescope = Flakescope::new();
    let echoed =
        flakescope.run_with_input(&["exec", "--", "sh", "-c", "cat; printf '\\033[1mbold' >&2; exit 42"], b"a\r\nb");
    assert!(
        (echoed.status, &*echoed.stdout) == (42, "a\r\nb") && echoed.stderr.starts_with("\x1b[1mbold"),
        "{echoed:?}"
    );
    assert_eq!(flakescope.run(&["exec", "--", "no-such-runner"]).status, 127);

    let mut command = flakescope.command(&[
        "exec",
        "--retry=2",
        "--",
        "sh",
        "-c",
        "trap 'touch cleaned; exit 9' TERM; sh -c 'echo ready; exec sleep 600'",
    ]);
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    assert_eq!((child.wait().unwrap().code(), flakescope.path("cleaned").exists()), (Some(9), true));
    assert_eq!(flakescope.ask(&["report", "runs"])[0]["outcome"], "aborted");
}

//! `run`, `verify`, `cleanup` and `worker`, through the binary and with real processes.
#![allow(clippy::unwrap_used)]

mod ci;
mod cleanup;
mod example;
mod local;
mod queue;
#[path = "../support/mod.rs"]
mod support;
mod verify;

use support::Flakescope;

/// A folder whose config has the one suite `e2e`.
fn with_suite(keys: &str) -> Flakescope {
    let flakescope = Flakescope::new();
    flakescope.write("flakescope.toml", format!("[suites.e2e]\ngrace = '200ms'\n{keys}\n"));
    flakescope
}

fn read(flakescope: &Flakescope, name: &str) -> String {
    std::fs::read_to_string(flakescope.path(name)).unwrap_or_default()
}

/// Commits all that is in the folder, and gives the commit's id.
fn commit(flakescope: &Flakescope) -> String {
    let script = "git init -q . && git add -A && git -c user.name=test -c user.email=test@example.org commit -qm test && git rev-parse HEAD";
    let output =
        std::process::Command::new("sh").args(["-c", script]).current_dir(flakescope.path("")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().trim().into()
}

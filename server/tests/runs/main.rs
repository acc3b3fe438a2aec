//! `exec`, `run`, `verify`, `bisect`, `fix`, `cleanup` and `worker`, through the binary and with real processes.
#![allow(clippy::unwrap_used)]

mod bisect;
mod ci;
mod cleanup;
mod example;
mod exec;
mod fix;
mod local;
mod queue;
mod runners;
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
    shell(flakescope, "git init -qb main . 2>/dev/null; git add -A && git commit -qm test && git rev-parse HEAD")
}

/// What it prints, in the folder.
#[track_caller]
fn shell(flakescope: &Flakescope, script: &str) -> String {
    let output = flakescope.bash(script);
    assert_eq!(output.status, 0, "{output:?}");
    output.stdout.trim().into()
}

//! `exec` with real test runners. Each suite counts its tests' runs in files: `shaky` fails the first time, and `fresh`
//! exists only with `FRESH` set, and fails the third time.

use std::{fs, os::unix::fs::symlink, path::Path};

use crate::{
    read,
    support::{Flakescope, program, skip},
};

const TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests");

fn retries_and_vets(suite: &str, command: &str, stops_early: &str) {
    let command = Vec::from_iter(command.split(' '));
    if program(&[command[0]]).is_none() && !Path::new(TESTS).join("browser").join(command[0]).exists() {
        return skip(&format!("{}, which .ci/run installs", command[0]));
    }
    let inherited = ["HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "GOPATH"]
        .into_iter()
        .filter_map(|name| Some((name, std::env::var(name).ok()?)));
    let flakescope = inherited.fold(Flakescope::new(), |flakescope, (name, value)| flakescope.env(name, value));
    for entry in fs::read_dir(Path::new(TESTS).join("runs/fixtures").join(suite)).unwrap().flatten() {
        flakescope.write(entry.file_name().to_str().unwrap().trim_end_matches(".in"), fs::read(entry.path()).unwrap());
    }
    symlink(Path::new(TESTS).join("browser/node_modules"), flakescope.path("node_modules")).unwrap();
    let flakescope = flakescope.env("GO111MODULE", if suite == "ginkgo" { "off" } else { "on" }).env("CI", "true");
    let exec = |flakescope: &Flakescope, flags: &[&str], more: &[&str]| {
        flakescope.run(&[&["exec", "--branch=main"], flags, &["--"], &command, more].concat())
    };
    let counts = |flakescope: &Flakescope| ["steady", "shaky", "fresh"].map(|name| read(flakescope, name).len());

    let retried = exec(&flakescope, &["--retry=2", "--vet=3"], &[]);
    assert_eq!((retried.status, counts(&flakescope)), (0, [1, 2, 0]), "{retried:#?}");
    let tests = flakescope.ask(&["report", "tests"]);
    assert!(tests[0]["name"].as_str().unwrap().contains("shaky") && tests[0]["status"] == "flaky", "{tests:#}");
    assert!(
        tests.as_array().unwrap()[1..].iter().all(|test| test["status"] != "flaky" && test["failed"] == 0),
        "{tests:#}"
    );

    let flakescope = flakescope.env("FRESH", "1");
    let vetted = exec(&flakescope, &["--vet=5", "--pr=7"], &[]);
    assert_eq!((vetted.status, counts(&flakescope)), (1, [2, 3, 3]), "{vetted:#?}");
    assert_eq!(flakescope.run(&["explain", "--pr=7"]).status, 1);

    fs::remove_file(flakescope.path("shaky")).unwrap();
    let stopped = exec(&flakescope, &["--retry=2"], &Vec::from_iter(stops_early.split(' ')));
    assert!(stopped.status != 0 && stopped.stderr.contains("did not run"), "{stopped:#?}");
}

#[test]
fn pytest() {
    // It stops by its config, which only its output shows.
    retries_and_vets("pytest", "pytest", "-o addopts=-x");
}

#[test]
fn go() {
    retries_and_vets("go", "go test -count=1 ./...", "-failfast");
}

#[test]
fn ginkgo() {
    retries_and_vets("ginkgo", "ginkgo --focus=Shop", "--fail-fast");
}

#[test]
fn nextest() {
    retries_and_vets("nextest", "cargo-nextest nextest run -E all()", "--fail-fast");
}

#[test]
fn jest() {
    retries_and_vets("jest", "node_modules/.bin/jest", "--bail");
}

#[test]
fn vitest() {
    retries_and_vets("vitest", "node_modules/.bin/vitest run", "--bail=1");
}

#[test]
fn playwright() {
    retries_and_vets("playwright", "node_modules/.bin/playwright test", "-x");
}

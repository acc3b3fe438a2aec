//! A newcomer's first minutes: installing, `init`, `doctor`, the GitHub Action and the manual's commands.
#![allow(clippy::unwrap_used, reason = "a test should stop at its first surprise")]

#[path = "../support/mod.rs"]
mod support;

mod action;
mod doctor;
mod guides;
mod init;
mod install;
mod manual;

use std::path::{Path, PathBuf};

use fakes::github::{self, GitHub};
use support::{Flakescope, Output};

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().join(path)
}

fn read(path: &str) -> String {
    std::fs::read_to_string(in_repository(path)).unwrap()
}

/// The files at any depth whose names end so, by their paths from the repository's root.
fn files_in(folder: &str, ending: &str) -> Vec<String> {
    let found = |entry: std::fs::DirEntry| match format!("{folder}/{}", entry.file_name().to_string_lossy()) {
        path if entry.path().is_dir() => files_in(&path, ending),
        path => Vec::from_iter(path.ends_with(ending).then_some(path)),
    };
    std::fs::read_dir(in_repository(folder)).unwrap().flatten().flat_map(found).collect()
}

/// A clone of `acme/shop`, with no token yet.
fn checkout(github: &GitHub) -> Flakescope {
    let flakescope = Flakescope::new().env("GITHUB_API_URL", github.api_url());
    flakescope.bash("git init -qb main . && git remote add origin git@github.example.test:acme/shop.git");
    flakescope
}

fn signed_in(github: &GitHub) -> Flakescope {
    checkout(github).env("GITHUB_TOKEN", github::TOKEN)
}

#[track_caller]
fn assert_says(output: &Output, status: i32, phrases: &[&str]) {
    let missing = Vec::from_iter(phrases.iter().filter(|phrase| !output.words().contains(**phrase)));
    assert!(
        output.status == status && missing.is_empty(),
        "{missing:?} in {}\n{}{}",
        output.status,
        output.stdout,
        output.stderr
    );
}

//! Getting runs in, through the built binary.
#![allow(clippy::unwrap_used, reason = "a test should stop at its first surprise")]

#[path = "../support/mod.rs"]
mod support;

mod local;
mod logs;
mod parts;
mod push;
mod sync;

use model::{Run, RunKey};
use serde_json::Value;
use store::{Access, Store};
use support::Flakescope;

/// Runs added, runs known, results added and problems.
fn counts(summary: &Value) -> [usize; 4] {
    let count = |key: &str| summary[key].as_u64().unwrap() as usize;
    [count("runs_added"), count("runs_known"), count("results_added"), summary["problems"].as_array().unwrap().len()]
}

/// The first attempt of a build, from the default database.
fn stored(flakescope: &Flakescope, project: &str, job: &str, build: &str) -> Option<Run> {
    let address = flakescope.path("flakescope.db").to_str().unwrap().parse().unwrap();
    let key = RunKey { project: project.into(), job: job.into(), build: build.into(), attempt: 1 };
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let store = Store::open(&address, Access::Existing).await.unwrap();
        let run = store.run(key.id()).await.unwrap();
        store.close().await;
        run
    })
}

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

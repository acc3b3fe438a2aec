//! A small history whose truth is known.

use chrono::{SecondsFormat, TimeDelta, Utc};
use serde_json::Value;

use crate::support::{Flakescope, Server};

pub(crate) const RUNS: usize = 16;
const SKU: &str = "SkuNotAvailable: The requested VM size Standard_NC6 is not available in location 'westus3'";

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;")
}

/// On `main`, `gpu` fails in the four runs in westus3, and `login` in the last five runs. `release-1` has three green
/// runs. Every name and message ends with `tail`.
pub(crate) fn stored(flakescope: Flakescope, tail: &str) -> Flakescope {
    let case = |name: &str, seconds: usize, failure: Option<&str>| {
        let failure = failure.map(|text| format!("<failure message=\"{}\"/>", escaped(&format!("{text}{tail}"))));
        let name = escaped(&format!("{name}{tail}"));
        format!("<testcase name=\"{name}\" time=\"{seconds}\">{}</testcase>", failure.unwrap_or_default())
    };
    for run in 0..RUNS + 3 {
        let (on_main, in_westus3) = (run < RUNS, run < RUNS && run % 4 == 0);
        let cases = [
            case("gpu", 60 + run, in_westus3.then_some(SKU)),
            case("login", 5, (on_main && run >= RUNS - 5).then_some("expected the dashboard, got the sign-in form")),
            case("=search", 2, None),
        ];
        flakescope
            .write("report.xml", format!("<testsuite name=\"shop{}\">{}</testsuite>", escaped(tail), cases.concat()));
        let flags = [
            format!("--job=e2e{tail}"),
            format!("--run-id={run}{tail}"),
            format!("--branch={}{tail}", if on_main { "main" } else { "release-1" }),
            format!("--commit={run:08}{tail}"),
            format!("--region={}", if in_westus3 { "westus3" } else { "eastus" }),
            format!("--dim=mode={}{tail}", run % 2),
            format!(
                "--started={}",
                (Utc::now() - TimeDelta::hours(6 * (20 - run) as i64)).to_rfc3339_opts(SecondsFormat::Nanos, true)
            ),
        ];
        flakescope.ask(&[&["ingest", "junit", "report.xml"], &flags.each_ref().map(String::as_str)[..]].concat());
    }
    flakescope
}

pub(crate) fn plain() -> Flakescope {
    stored(Flakescope::new(), "")
}

/// The rows of a list.
#[track_caller]
pub(crate) fn rows(server: &Server, path: &str) -> Vec<Value> {
    let reply = server.get(&format!("/api/v1{path}"));
    reply.json().as_array().unwrap_or_else(|| panic!("no list in {reply:#?}")).clone()
}

#[track_caller]
pub(crate) fn first_id(server: &Server, path: &str) -> String {
    rows(server, path)[0]["id"].as_str().unwrap().to_owned()
}

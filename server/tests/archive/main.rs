//! The archive, through the built binary. DuckDB reads its files, and a real Trino cluster answers from them.
#![allow(clippy::unwrap_used, reason = "a test should stop at its first surprise")]

#[path = "../support/mod.rs"]
mod support;

mod engine;
mod files;

use chrono::{TimeDelta, Utc};
use serde_json::json;
use support::Flakescope;

/// In each build.
const CASES: usize = 8;
const HOSTILE_JOB: &str = "it's \"e2e\" --ü";

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

/// A Prow build for each of these ages in days. They have flakes, a breakage, retries, skips, steps, regions, a failure
/// of the job itself, and a test that comes and goes.
fn write_builds(flakescope: &Flakescope, folder: &str, job: &str, ages: impl IntoIterator<Item = i64>) {
    for age in ages {
        let started = Utc::now() - TimeDelta::days(age) - TimeDelta::hours(2);
        let (region, waited) = (["eastus", "westus2", "uksouth"][age as usize % 3], 200 + age * 37 % 90);
        let failure = |fails: bool, text: &str| match fails {
            true => format!("<failure message=\"{text}\">{text}\n at shop.Cart.add(Cart.java:{age})</failure>"),
            false => String::new(),
        };
        let clock = |after: i64| (started + TimeDelta::seconds(after)).format("%m/%d/%y %H:%M:%S%.3f");
        let timeline = format!(
            "<system-err>STEP: Waiting for nodes @ {}\nSTEP: Deleting the cluster @ {}\nSTEP: Done @ {}</system-err>",
            clock(0),
            clock(waited),
            clock(waited + 31),
        );
        let cases = [
            ("steady", String::new()),
            ("flaky", failure(age % 7 == 1, "connection reset by peer")),
            ("was broken", failure((60..70).contains(&age), "expected 3, got 4")),
            ("gpu", failure(region == "westus2", "SkuNotAvailable: Standard_NV6 is not available in location westus2")),
            ("waits", failure(age % 11 == 2, "Timed out after 300.001s.") + &timeline),
            ("retried", if age % 5 == 0 { "<flakyFailure message=\"no route to host\"/>" } else { "" }.into()),
            ("sometimes skipped", if age % 4 == 0 { "<skipped/>" } else { "" }.into()),
            (if age > 50 { "old" } else { "new" }, String::new()),
        ];
        let case =
            |(name, body): &(&str, String)| format!("<testcase name=\"{name}\" time=\"{waited}.25\">{body}</testcase>");
        let report = format!("<testsuite name=\"e2e\">{}</testsuite>", String::from_iter(cases.iter().map(case)));
        let (file, is_green) =
            (|name| format!("{folder}/logs/{job}/{}/{name}", 9000 - age), !report.contains("<failure"));
        let start = json!({"timestamp": started.timestamp(), "repos": {"acme/shop": "main"}, "repo-commit": format!("{age:040x}")});
        let end = json!({"timestamp": started.timestamp() + 900, "passed": is_green && age % 13 != 0, "metadata": {"region": region}});
        flakescope.write(&file("started.json"), start.to_string()).write(&file("finished.json"), end.to_string());
        flakescope.write(&file("artifacts/junit_01.xml"), report);
    }
}

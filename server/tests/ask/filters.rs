//! Filters and windows choose what is shown, and the config what is judged.

use serde_json::json;

use crate::{history, support::Flakescope};

/// One build a day, whose one test fails with the message that `fails` gives.
fn add_job(flakescope: &Flakescope, job: &str, days: u32, fails: impl Fn(u32) -> (f64, Option<&'static str>)) {
    for day in 0..days {
        let (folder, at, (seconds, message)) =
            (format!("bucket/logs/{job}/{}", 100 + day), 1_700_000_000 + 86_400 * day, fails(day));
        let started = json!({"timestamp": at, "repos": {"acme/shop": "main"}, "repo-commit": format!("{day:040x}")});
        let failure = message.map_or(String::new(), |message| format!("<failure message='{message}'/>"));
        let report =
            format!("<testsuite><testcase name='{job} works' time='{seconds}'>{failure}</testcase></testsuite>");
        let finished = json!({"timestamp": at + 900, "passed": message.is_none()});
        flakescope
            .write(&format!("{folder}/started.json"), started.to_string())
            .write(&format!("{folder}/finished.json"), finished.to_string())
            .write(&format!("{folder}/artifacts/junit.xml"), report);
    }
    flakescope.ask(&["ingest", "prow", "bucket"]);
}

#[test]
fn no_filter_opens_the_gate_and_the_config_can() {
    let flakescope = Flakescope::new();
    add_job(&flakescope, "unit", 20, |_| (1.0, None));
    add_job(&flakescope, "canary", 20, |day| (1.0, (day > 12).then_some("no dashboard")));
    let health = |filter: &[&str]| {
        let output = flakescope
            .run(&[&["health", "--branch", "main", "--at", "2023-12-04", "--format", "json"], filter].concat());
        (output.status, output.json()["verdict"].clone())
    };
    for filter in [&[][..], &["--job", "unit"], &["--days", "1"], &["--region", "eastus"], &["--dim", "os=linux"]] {
        assert_eq!(health(filter), (1, json!("broken")), "{filter:?}");
    }
    flakescope.write("flakescope.toml", "[health]\nnon_blocking_jobs = ['can*']");
    assert_eq!(health(&[]), (0, json!("healthy")));
    assert_eq!(flakescope.ask(&["recommend"])[0]["failed_runs_per_week"], 0.0);
}

#[test]
fn a_regression_from_before_the_window_still_keeps_its_timeout() {
    let flakescope = Flakescope::new();
    add_job(&flakescope, "e2e", 85, |day| match f64::from(day * 37 % 20) {
        spread if day < 30 => (200.0 + 5.0 * spread, None),
        spread if spread < 16.0 => (440.0 + 10.0 * spread, None),
        _ => (600.0, Some("Timed out after 600s")),
    });
    for days in ["14", "30", "90"] {
        let advice = flakescope.ask(&["recommend", "--days", days]);
        assert_eq!([&advice[0]["kind"], &advice[0]["reason"]], ["keep_timeout", "regression"], "{days} days");
    }
}

#[test]
fn recommend_says_what_share_of_the_red_runs_it_has_shown() {
    let flakescope = history();
    let says = |arguments: &[&str], share: &str| {
        let text = flakescope.run(arguments).stdout.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(text.contains(&format!("accounts for {share} red runs")), "{text}");
    };
    says(&["recommend"], "20 of 20 (100%)");
    says(&["recommend", "--limit", "1"], "12 of 20 (60%)");
    assert_eq!(flakescope.serve().get("/api/v1/coverage").json()["red_runs"], 20);
}

#[test]
fn a_setting_outside_its_range_is_an_error_with_its_line() {
    for (config, complaint) in [
        ("[health]\nmax_flake_rate = 20", "`max_flake_rate` must be a share from 0 to 1"),
        ("[health]\nmax_flake_rate = nan", "`max_flake_rate` must be a share from 0 to 1"),
        ("[health]\nmin_runs = 0", "`min_runs` must be a whole number from 1"),
        ("[bot]\npoll_every = '0s'", "`poll_every` must be a duration from 1ms"),
        ("[suites.e2e]\ntimeout = '0s'\ncommand = 'true'", "`timeout` must be a duration"),
        ("[health]\nnon_blocking_jobs = ['e*']\nrequired_jobs = ['e2e']", "\"e2e\" is in both"),
    ] {
        let output = Flakescope::new().write("flakescope.toml", config).run(&["report", "tests"]);
        assert!(output.status == 2 && output.stderr.contains(&format!("line 2: {complaint}")), "{output:?}");
    }
}

//! `report`, `recommend`, `compare` and `quarantine`, through the binary.
#![allow(clippy::unwrap_used)]

mod filters;
#[path = "../support/mod.rs"]
mod support;
mod wording;

use serde_json::{Value, json};
use support::Flakescope;

const HOSTILE: &str = "=cmd|' /C calc'!A0 <img src=x> @everyone [a](http://b) \u{9b}31m";

/// Forty daily builds on each of two branches. On `main`, the GPU test meets a region without its machine size;
/// on both, the test with the hostile name fails every fifth time.
fn history() -> Flakescope {
    let flakescope = Flakescope::new();
    for (branch, regions) in [("main", &["eastus", "uksouth", "centralus"][..]), ("release-1", &["eastus", "uksouth"])]
    {
        for day in 0..40 {
            let (folder, region) = (format!("bucket/logs/e2e-{branch}/{}", 100 + day), regions[day % regions.len()]);
            let gpu = (region == "centralus")
                .then(|| format!("SkuNotAvailable: Standard_NV6 is currently not available in location '{region}'"));
            let flake = (day % 5 == 1).then(|| "expected 3 pods, got 2".to_owned());
            let case = |name: &str, failure: &Option<String>| {
                let failure =
                    failure.as_ref().map_or(String::new(), |message| format!("<failure message=\"{message}\"/>"));
                format!("<testcase name=\"{}\" time=\"1\">{failure}</testcase>", name.replace('<', "&lt;"))
            };
            let started = json!({"timestamp": 1_700_000_000 + 86_400 * day, "repos": {"acme/shop": branch}, "repo-commit": format!("{day:040x}")});
            let finished = json!({"timestamp": 1_700_003_600 + 86_400 * day, "passed": gpu.is_none() && flake.is_none(), "metadata": {"region": region}});
            let cases = [case("runs on a GPU", &gpu), case(HOSTILE, &flake), case("always passes", &None)].concat();
            flakescope
                .write(&format!("{folder}/started.json"), started.to_string())
                .write(&format!("{folder}/finished.json"), finished.to_string());
            flakescope.write(
                &format!("{folder}/artifacts/junit.xml"),
                format!("<testsuite name=\"e2e\">{cases}</testsuite>"),
            );
        }
    }
    flakescope.ask(&["ingest", "prow", "bucket"]);
    flakescope
}

fn find<'a>(rows: &'a Value, key: &str, value: &str) -> &'a Value {
    rows.as_array()
        .unwrap()
        .iter()
        .find(|row| row[key] == value)
        .unwrap_or_else(|| panic!("no {key} of {value} in {rows}"))
}

#[test]
fn reports_honour_the_filters_wherever_they_stand() {
    let flakescope = history();
    let gpu = |arguments: &[&str]| {
        let rows = flakescope.ask(arguments);
        ["passed", "failed"].map(|key| find(&rows, "name", "runs on a GPU")[key].as_u64().unwrap())
    };
    assert_eq!(gpu(&["report", "tests"]), [52, 10]);
    assert_eq!(gpu(&["--days", "99", "--branch", "main", "report", "tests"]), [27, 13]);
    assert_eq!(gpu(&["report", "tests", "--region", "Central US", "--until", "2023-11-19"]), [0, 2]);
    assert_eq!(gpu(&["report", "tests", "--job", "e2e-release-1", "--since", "2023-12-22"]), [2, 0]);
    assert_eq!(find(&flakescope.ask(&["report", "regions"]), "region", "centralus")["flake_rate"], 1.0);
    assert_eq!(
        find(&flakescope.ask(&["report", "failures"]), "category", "sku_unavailable")["regions"],
        json!(["centralus"])
    );
    assert_eq!(flakescope.ask(&["report", "suites"])[0]["runs"], 62);
    assert_eq!(flakescope.ask(&["report", "runs", "--limit", "3"]).as_array().unwrap().len(), 3);
    assert!(flakescope.run(&["report", "tests", "--job", "typo"]).stdout.contains("No stored run"));
}

#[test]
fn text_is_short_and_worst_first_and_hostile_names_stay_text_in_every_form() {
    let flakescope = history();
    let print = |format| flakescope.run(&["report", "tests", "--format", format]).stdout;
    let text = print("text");
    assert!(text.lines().nth(1).unwrap().contains("12 of 62 (19%)") && !text.contains("always passes"), "{text}");
    assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
    assert!(print("csv").contains(",'=cmd|"));
    for markdown in [print("markdown"), flakescope.run(&["recommend", "--format", "markdown"]).stdout] {
        assert!(
            markdown.contains("cmd\\|") && !["<img", "@everyone", "[a]("].iter().any(|live| markdown.contains(live)),
            "{markdown}"
        );
    }
}

#[test]
fn a_missing_database_and_a_bad_config_say_what_to_do() {
    let flakescope = Flakescope::new();
    let output = flakescope.run(&["report", "tests"]);
    assert!(
        output.status == 2 && output.stderr.contains("flakescope ingest") && !flakescope.path("flakescope.db").exists(),
        "{output:?}"
    );
    let output = flakescope.write("flakescope.toml", "project = 'a'\n\nprojekt = 'hunter2'\n").run(&["recommend"]);
    assert!(output.status == 2 && output.stderr.contains("line 3") && !output.stderr.contains("hunter2"), "{output:?}");
}

#[test]
fn advice_comes_as_a_patch_that_git_applies_and_can_be_dismissed() {
    let flakescope = history();
    let git = |arguments: &[&str]| {
        assert!(
            std::process::Command::new("git")
                .args(arguments)
                .current_dir(flakescope.path(""))
                .status()
                .unwrap()
                .success()
        )
    };
    flakescope.write("hack/util.sh", "pick() {\n  local REGIONS=(\"eastus\" \"centralus\" \"uksouth\") # weighted\n}");
    git(&["init", "-q"]);
    git(&["add", "hack"]);
    let untied = flakescope.run(&["recommend", "--patch"]);
    assert_eq!((untied.status, untied.stdout.as_str()), (1, ""));
    let suggested: Vec<_> = untied.stderr.lines().skip_while(|line| *line != "[[settings]]").take(4).collect();
    flakescope
        .write("flakescope.toml", suggested.join("\n"))
        .write("fix.patch", flakescope.run(&["recommend", "--patch"]).stdout);
    git(&["apply", "fix.patch"]);
    assert_eq!(
        std::fs::read_to_string(flakescope.path("hack/util.sh")).unwrap(),
        "pick() {\n  local REGIONS=(\"eastus\" \"uksouth\") # weighted\n}"
    );

    let id = find(&flakescope.ask(&["recommend"]), "kind", "avoid_region")["id"].as_str().unwrap().to_owned();
    flakescope.ask(&["dismiss", &id, "--reason", "the size arrives next week"]);
    assert!(!flakescope.ask(&["recommend"]).to_string().contains(&id));
    assert_eq!(
        find(&flakescope.ask(&["recommend", "--all"]), "id", &id)["dismissed_because"],
        "the size arrives next week"
    );
    assert_eq!(flakescope.ask(&["dismiss", &id, "--undo"])["state"], "open");
}

#[test]
fn a_comparison_needs_runs_on_both_sides() {
    let flakescope = history();
    assert_eq!(flakescope.ask(&["compare", "--branch", "main", "--against", "release-1"])["region_mix_share"], 1.0);
    assert_eq!(flakescope.run(&["compare", "--branch", "main", "--against", "typo"]).status, 3);
}

#[test]
fn a_quarantined_test_is_skipped_until_it_has_earned_its_way_out() {
    let flakescope = history();
    let skipped = || flakescope.run(&["quarantine", "list", "--for", "ginkgo"]).stdout;
    assert!(flakescope.run(&["quarantine", "add", "a", "--reason", "r"]).stderr.contains("3 tests match"));
    let refused = flakescope.run(&["quarantine", "add", "always passes", "--reason", "r"]);
    assert!(refused.status == 2 && refused.stderr.contains("not known to flake"), "{refused:?}");
    let added = flakescope.run(&["quarantine", "add", "GPU", "--reason", "no stock", "--format", "json"]);
    assert!(added.stderr.contains("hides a known cause (sku_unavailable)"), "{added:?}");
    let needed = added.json()[0]["passes_to_exit"].as_u64().unwrap();
    assert!(skipped().contains(r"runs\s+on\s+a\s+GPU") && needed == 18, "{} {needed}", skipped());
    assert_eq!(flakescope.run(&["quarantine", "list", "--for", "go"]).stdout, "\\b\\B\n", "it is no Go test");

    let passing = "<testsuite name='e2e'><testcase name='runs on a GPU'/></testsuite>";
    let files: Vec<String> = (0..needed).map(|n| format!("{n}.xml")).collect();
    let started = (chrono::Utc::now() + chrono::TimeDelta::minutes(1)).to_rfc3339();
    for (count, state) in [(files.len() - 1, "active"), (files.len(), "released")] {
        let names = files[..count].iter().inspect(|name| _ = flakescope.write(name, passing)).map(String::as_str);
        flakescope
            .ask(&["ingest", "junit", "--each", "--started", &started].into_iter().chain(names).collect::<Vec<_>>());
        assert_eq!(flakescope.ask(&["quarantine", "list"])[0]["state"], state);
    }
    assert_eq!(skipped(), "\\b\\B\n");
}

#[test]
fn a_filter_chooses_among_the_advice_and_never_changes_it() {
    let flakescope = history();
    let (all, main) = (flakescope.ask(&["recommend"]), flakescope.ask(&["recommend", "--branch", "main"]));
    assert_eq!(find(&main, "kind", "align_regions"), find(&all, "kind", "align_regions"));
    assert!(!flakescope.ask(&["recommend", "--branch", "release-1"]).to_string().contains("centralus"));
}

#[test]
fn a_run_from_the_future_does_not_move_the_window() {
    let flakescope = Flakescope::new();
    flakescope.write("a.xml", "<testsuite><testcase name='today'/></testsuite>").ask(&["ingest", "junit", "a.xml"]);
    flakescope.write("b.xml", "<testsuite><testcase name='later'/></testsuite>").ask(&[
        "ingest",
        "junit",
        "b.xml",
        "--started",
        "2999-01-01",
    ]);
    assert_eq!(flakescope.ask(&["report", "tests"])[0]["name"], "today");
}

#[test]
fn dismissing_a_breakage_does_not_hide_the_next_one() {
    let (flakescope, mut hours) = (Flakescope::new(), 0..);
    let mut store = |count: usize, failure: &str| {
        for hour in hours.by_ref().take(count) {
            let (folder, started) = (format!("bucket/logs/e2e/{}", 100 + hour), 1_700_000_000 + 3600 * hour);
            let report = format!("<testsuite><testcase name='login'>{failure}</testcase></testsuite>");
            let finished = json!({"timestamp": started + 60, "passed": failure.is_empty()});
            flakescope
                .write(&format!("{folder}/started.json"), json!({"timestamp": started}).to_string())
                .write(&format!("{folder}/finished.json"), finished.to_string())
                .write(&format!("{folder}/artifacts/junit.xml"), report);
        }
        flakescope.ask(&["ingest", "prow", "bucket"]);
        flakescope.ask(&["recommend", "--all"])[0].clone()
    };
    let red = "<failure message='no dashboard'/>";
    store(20, "");
    let id = store(6, red)["id"].clone();
    flakescope.ask(&["dismiss", id.as_str().unwrap(), "--reason", "the fix is in review"]);
    assert_eq!(store(3, red)["state"], "dismissed");
    store(20, "");
    let again = store(6, red);
    assert_eq!([&again["id"], &again["state"], &again["dismissed_because"]], [&id, &json!("open"), &Value::Null]);
}

#[test]
fn a_dismissal_outlasts_the_window_only_for_the_same_error() {
    let (flakescope, mut days) = (Flakescope::new(), 1..);
    let mut store = |count: usize, failure: &str| {
        let mut since = String::new();
        for day in days.by_ref().take(count) {
            let (file, started) = (format!("{day}.xml"), format!("2024-01-{day:02}"));
            flakescope.write(&file, format!("<testsuite><testcase name='login'>{failure}</testcase></testsuite>"));
            flakescope.ask(&["ingest", "junit", &file, "--job", "e2e", "--branch", "main", "--started", &started]);
            if since.is_empty() {
                since = started;
            }
        }
        // A window that holds only these runs, and so not the start of the breakage.
        flakescope.ask(&["recommend", "--all", "--since", &since])[0].clone()
    };
    let red = "<failure message='no dashboard'/>";
    store(5, "");
    let id = store(6, red)["id"].clone();
    flakescope.ask(&["dismiss", id.as_str().unwrap(), "--reason", "the fix is in review"]);
    assert_eq!(store(6, red)["state"], "dismissed");
    store(6, "");
    let again = store(6, "<failure message='panic: nil pointer dereference in payments'/>");
    assert_eq!([&again["id"], &again["state"]], [&id, &json!("open")]);
}

#[test]
fn passes_with_an_unmerged_fix_do_not_end_a_quarantine() {
    let flakescope = history();
    flakescope.ask(&["quarantine", "add", "GPU", "--reason", "no stock"]);
    let suite = r#"
        [suites.e2e]
        command = """echo '<testsuite name="e2e"><testcase name="runs on a GPU"/></testsuite>' > $ARTIFACTS/junit.xml"""
        [suites.of-a-pull]
        command = """echo '<testsuite name="e2e"><testcase name="runs on a GPU"/></testsuite>' > $ARTIFACTS/junit.xml"""
        matrix = { pull_request = ["7"] }"#;
    flakescope.write("flakescope.toml", suite);
    let stored = || flakescope.ask(&["report", "runs", "--job", "e2e"]).as_array().unwrap().len();
    let passes = || flakescope.ask(&["quarantine", "list"])[0]["passes"].clone();
    // Runs are stored to the second.
    let added = chrono::Utc::now().timestamp();
    support::eventually("the next second", || (chrono::Utc::now().timestamp() > added).then_some(()));
    flakescope.run(&["verify", "e2e", "--baseline", "FIX=0", "--candidate", "FIX=1"]);
    flakescope.ask(&["run", "of-a-pull"]);
    assert!(stored() > 0);
    assert_eq!(passes(), 0);
    flakescope.ask(&["run", "e2e"]);
    assert_eq!(passes(), 1);
}

#[test]
fn a_quarantine_warns_of_the_tests_that_would_be_skipped_with_it() {
    let flakescope = Flakescope::new();
    let names = ["mounts [xfs]", "mounts [fs=xfs]", "mounts twice", "test_pay_late"];
    for run in 0..6 {
        let flake = (run % 2 == 0).then_some("expected 3 pods, got 2");
        let cases = [("mounts", flake), ("test_pay", flake)].into_iter().chain(names.map(|name| (name, None)));
        flakescope.write("junit.xml", fakes::files::junit(&Vec::from_iter(cases)));
        flakescope.ask(&[
            "ingest",
            "junit",
            "junit.xml",
            "--job",
            "e2e",
            "--run-id",
            &run.to_string(),
            "--branch",
            "main",
        ]);
    }
    for (test, other) in [("mounts", "mounts [xfs]"), ("test_pay", "test_pay_late")] {
        let warnings = flakescope.run(&["quarantine", "add", test, "--reason", "r"]).stderr;
        assert_eq!(Vec::from_iter(names.into_iter().filter(|name| warnings.contains(name))), [other], "{warnings}");
    }
}

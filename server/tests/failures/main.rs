//! `classify`, `reclassify` and the `[failures]` config, through the binary.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

use fakes::postgres::Database;
use model::{Category, Failure};
use serde_json::{Value, json};
use store::{Access, Store};
use support::Flakescope;

const LAB_RULE: &str = "[[failures.rules]]\nname = 'lab'\ncategory = 'capacity'\npatterns = ['no free rig']\n";

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn each_line_gets_an_answer_with_null_for_what_is_unknown() {
    let input = br#"{"id": "a", "text": "SkuNotAvailable: Standard_NC6 in location 'UK South'"}
{"id": 2, "text": "Timed out after 90.001s.", "more": true}"#;
    let output = Flakescope::new().run_with_input(&["classify"], input);
    let mut answers = lines(&output.stdout);
    assert_eq!(answers[0].as_object_mut().unwrap().remove("signature").unwrap().as_str().unwrap().len(), 16);
    let expected = json!({
        "id": "a", "category": "sku_unavailable", "provider": "azure", "region": "uksouth", "sku": "Standard_NC6",
        "timeout_s": null, "code": "SkuNotAvailable", "generic": false,
    });
    assert_eq!((output.status, &answers[0]), (0, &expected));
    assert_eq!((&answers[1]["id"], &answers[1]["timeout_s"]), (&json!(2), &json!(90.0)));
}

#[test]
fn a_bad_line_costs_only_itself() {
    let huge = ["x", r#"\"\\\u00e9"#]
        .map(|filler| format!(r#"{{"text": "{} disk full", "id": 5}}"#, filler.repeat(3_000_001)));
    let input = [
        b"\xef\xbb\xbf{\"id\": 1, \"text\": \"\xff\\udc80 disk full\"}\r",
        &b"\x00\x01 junk"[..],
        b"",
        b"{\"id\": 4}",
        huge[0].as_bytes(),
        huge[1].as_bytes(),
    ];
    let output = Flakescope::new().run_with_input(&["classify"], &input.join(&b'\n'));
    let categories: Vec<_> = lines(&output.stdout).iter().map(|answer| answer["category"].clone()).collect();
    assert_eq!((output.status, categories), (2, vec![json!("resource_exhausted"); 3]), "{}", output.stderr);
    assert!(output.stderr.contains("line 2") && output.stderr.contains("line 4") && output.stderr.lines().count() == 2);
}

#[test]
fn explain_shows_which_rule_matched_what() {
    let flakescope = Flakescope::new();
    flakescope.write("flakescope.toml", LAB_RULE);
    let message = "TestPay/QuotaExceeded timed out: No free rig";
    let answer = flakescope.ask(&["classify", "--explain", message]);
    let summary =
        |found: &Value| json!([found["rule"], found["matched"], found["decided"], found["ignored"].is_string()]);
    let matches: Vec<_> = answer["matches"].as_array().unwrap().iter().map(summary).collect();
    let expected = json!([
        ["lab", "No free rig", true, false],
        ["quota", "QuotaExceeded", false, true],
        ["timeout", "timed out", false, false]
    ]);
    assert_eq!(json!(matches), expected);
    let text = flakescope.run(&["classify", "--explain", message]).stdout;
    assert!(text.lines().any(|line| line.starts_with("lab") && line.contains("decides")), "{text}");
}

#[test]
fn a_bad_rule_is_a_config_error_with_its_line() {
    let second = |rest: &str| format!("{LAB_RULE}\n[[failures.rules]]\nname = 'b'\n{rest}");
    for (config, line, what) in [
        (second("category = 'quota'\npatterns = ['(open']"), 6, "unclosed group"),
        (second("category = 'quota'\npatterns = ['x*']"), 6, "matches everything"),
        (second("category = 'quota'\ncodes = ['Full']\nexamples = ['Empty']"), 6, "its example"),
        (second("category = 'quota'"), 6, "needs `codes` or `patterns`"),
        (second("category = 'gremlins'"), 8, "gremlins"),
        (second("category = 'quota'\npattern = 'a'"), 9, "unknown field"),
        ("[failures]\nredact = [\n  'ok',\n  '[',\n]".into(), 4, "not a regular expression"),
    ] {
        let flakescope = Flakescope::new();
        let output = flakescope.write("flakescope.toml", config).run(&["classify", "x"]);
        let named = output.stderr.contains(&format!("flakescope.toml, line {line}:")) && output.stderr.contains(what);
        assert!(output.status == 2 && named, "{output:?}");
    }
}

async fn stored(database: &Database) -> Vec<Failure> {
    let store = Store::open(&database.address.parse().unwrap(), Access::Existing).await.unwrap();
    let failures = store.failures_of(None, None).await.unwrap().into_iter().map(|each| each.failure).collect();
    store.close().await;
    failures
}

#[tokio::test]
async fn history_follows_the_rules_and_clusters_outlive_the_process() {
    let chain = "the lab could not book the hardware that this test asked for, since the scheduler of the lab says \
                 that there is no free rig in any of its rooms for the rest of the day";
    for database in Database::both() {
        let flakescope = Flakescope::new().env("FLAKESCOPE_DB", &database.address);
        let ingest = |id: &str, wrapper: &str, more: &[&str]| {
            let report = format!(
                r#"<testsuite><testcase name="a"><failure message="{wrapper} {chain}"/></testcase></testsuite>"#
            );
            flakescope
                .write("report.xml", report)
                .ask(&[&["ingest", "junit", "report.xml", "--run-id", id], more].concat());
        };
        let capacity =
            async || stored(&database).await.iter().filter(|each| each.category() == Category::Capacity).count();
        ingest("1", "first", &[]);
        ingest("2", "second", &[]);
        let [a, b] = &stored(&database).await[..] else { panic!("two failures were stored") };
        assert!(a.signature() != b.signature() && a.cluster.is_some() && a.cluster == b.cluster);

        flakescope.write("team.toml", LAB_RULE);
        ingest("3", "third", &["--config", "team.toml"]);
        assert_eq!(capacity().await, 3);
        // Without the team's config, its rules stay in force for what is stored.
        ingest("4", "fourth", &[]);
        assert_eq!(capacity().await, 3);
        assert_eq!(flakescope.ask(&["reclassify", "--config", "team.toml"]), json!({"failures": 4, "changed": 1}));
        assert_eq!(flakescope.ask(&["reclassify"]), json!({"failures": 4, "changed": 4}));
        assert_eq!(capacity().await, 0);
    }
}

#[test]
fn only_reclassify_redacts_what_is_stored_and_only_in_the_configs_own_projects() {
    let flakescope = Flakescope::new();
    let report = "<testsuite><testcase name='a'><failure message='card 4242: no free rig'/></testcase></testsuite>";
    let config = format!("project = 'shop'\n[failures]\nredact = ['card (\\d+)']\n{LAB_RULE}");
    flakescope.write("a.xml", report).write("b.xml", report.replace("card 4242", "again")).write("team.toml", config);
    let ask = |line: &str| flakescope.ask(&line.split(' ').collect::<Vec<_>>());
    // Each project's first failure: its category, and whether it still has the number.
    let seen = || {
        let of = |project: &str| {
            let rows = ask(&format!("report failures --project {project}"));
            let text = |row: &Value| row["example"].as_str().unwrap().to_owned();
            let row = rows.as_array().unwrap().iter().find(|row| text(row).starts_with("card")).unwrap();
            (row["category"] == "capacity", text(row).contains("4242"))
        };
        [of("shop"), of("other")]
    };
    for project in ["shop", "other"] {
        ask(&format!("ingest junit a.xml --project {project}"));
    }
    for line in ["report runs", "recommend", "export all.parquet"] {
        ask(&format!("{line} --config team.toml"));
    }
    assert_eq!(seen(), [(false, true), (false, true)]);
    ask("ingest junit b.xml --config team.toml");
    assert_eq!(seen(), [(true, true), (false, true)]);
    ask("reclassify --config team.toml");
    assert_eq!(seen(), [(true, false), (false, true)]);
}

#[test]
fn a_server_brings_its_projects_categories_up_to_date_before_it_is_ready() {
    let flakescope = Flakescope::new();
    flakescope.write("a.xml", "<testsuite><testcase name='a'><failure message='no free rig'/></testcase></testsuite>");
    flakescope.ask(&["ingest", "junit", "a.xml"]);
    let server = flakescope.write("flakescope.toml", LAB_RULE).serve();
    support::eventually("it is ready", || (server.get("/readyz").status == 200).then_some(()));
    assert_eq!(server.get("/api/v1/failures").json()[0]["category"], "capacity");
}

#[test]
fn lines_in_utf_16_are_read_too() {
    let input: Vec<u8> = "\u{feff}{\"text\": \"disk full\"}\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(Flakescope::new().run_with_input(&["classify"], &input).json()["category"], "resource_exhausted");
}

//! Known issues, waivers and incidents: none may hide a real bug.

use chrono::{TimeDelta, Utc};
use serde_json::json;

use crate::{
    shop::{LOCKED, MOUNTS, PAYS, Shop, commit},
    support::Flakescope,
};

const TICKET: &str = "https://tickets.example/7";
const REFUND: &str = "the till gave a refund for a sale";

#[test]
fn a_known_issue_links_its_ticket_and_excuses_nothing() {
    let shop = Shop::new(Flakescope::new());
    shop.add(&[(PAYS, Some("Process completed with exit code 1")), (MOUNTS, None)]);
    shop.add(&[
        (PAYS, Some("while paying the bill: connection refused")),
        (MOUNTS, Some("while paying the bill: quota exceeded")),
    ]);
    for (pattern, why) in [
        ("*", "says too little"),
        ("the*e*a", "says too little"),
        ("nothing has ever said this", "matches no failure"),
        ("while paying the bill", "different kinds"),
        ("completed with exit code", "so plain"),
    ] {
        let preview = shop.run(&["known-issue", "--pattern", pattern]);
        assert!(preview.status == 1 && preview.stdout.contains(why), "{preview:?}");
        shop.refuses(&["known-issue", "--pattern", pattern, "--ticket", TICKET], why);
    }
    let pattern = "LEDGER  lease * by another";
    assert_eq!(shop.ask(&["known-issue", "--pattern", pattern])["failures"], 6);
    shop.refuses(&["known-issue", "--pattern", pattern, "--ticket", TICKET, "--days", "91"], "expire");
    let entry = shop.does(&["known-issue", "--pattern", pattern, "--ticket", TICKET]);

    // Another test has never failed so, and the known issue must not clear this change.
    shop.add_with(&["--pr", "7", "--commit", &commit(19)], &[(MOUNTS, Some(LOCKED))]);
    let explained = shop.run(&["explain", "--pr", "7", "--format", "json"]);
    let failure = &explained.json()["failures"][0];
    assert_eq!(json!([explained.status, failure["verdict"], failure["ticket"]]), json!([1, "new", TICKET]));
    let comment = || shop.run(&["annotate", "--pr", "7", "--dry-run"]).stdout;
    assert!(comment().contains(&format!("[known issue]({TICKET})")));
    shop.ask(&["undo", &entry]);
    assert!(!comment().contains(TICKET));
}

#[test]
fn a_waiver_opens_one_gate_for_one_failure_and_shows_beside_the_verdict() {
    let shop = Shop::empty(Flakescope::new());
    shop.add_green(12);
    (0..6).for_each(|_| shop.add(&[(PAYS, Some(REFUND)), (MOUNTS, None)]));
    let gate = |more: &[&str]| {
        let output = shop.run(&[&["health", "--branch", "main", "--format", "json"], more].concat());
        json!([output.status, output.json()["verdict"], output.json()["waived"]])
    };
    let day = |days| (Utc::now() + TimeDelta::days(days)).date_naive().to_string();
    let waive = |failure: &str, branch: &str, until: &str| {
        shop.run(&["waive", failure, "--branch", branch, "--until", until, "--reason", "refunds are off"]).status
    };
    assert_eq!([waive(PAYS, "other", &day(1)), waive(MOUNTS, "main", &day(1)), waive(PAYS, "main", &day(-2))], [2; 3]);
    let server = shop.serve();
    assert_eq!(server.get("/api/v1/health?branch=main").json()["passes"], false);
    assert_eq!(waive(&shop.id(PAYS), "main", &day(1)), 0);
    assert_eq!(gate(&[]), json!([0, "broken", true]));
    assert_eq!(
        [gate(&["--at", &day(2)]), gate(&["--at", &day(-1)])],
        [json!([1, "broken", false]), json!([1, "broken", false])]
    );
    for path in ["/", "/branches", "/health?branch=main", "/api/v1/health?branch=main", "/api/v1/branches"] {
        assert!(server.get(path).body.contains("refunds are off"), "{path}");
    }
    assert!(server.get("/badge/main.svg").body.contains("main: broken, waived"));
    assert!(shop.run(&["health", "--branch", "main"]).stdout.contains("only because of a waiver"));

    // The same test in another way is another failure.
    (0..6).for_each(|_| shop.add(&[(PAYS, Some("the card was charged twice over")), (MOUNTS, None)]));
    assert_eq!(gate(&[]), json!([1, "broken", false]));
}

#[test]
fn an_incident_leaves_the_rates_once_its_job_has_passed_again() {
    let shop = Shop::empty(Flakescope::new());
    shop.add_green(12);
    (0..6).for_each(|_| shop.add(&[(PAYS, Some(REFUND)), (MOUNTS, None)]));
    let (since, until, server) = (shop.time_of(12), shop.time_of(17), shop.serve());
    shop.refuses(&["incident", "--since", "2020-01-01", "--until", &until, "--reason", "all of it"], "at most 7 days");
    let entry = shop.does(&["incident", "--since", &since, "--until", &until, "--reason", "the bank was down"]);
    let red = || server.get("/api/v1/rates").json()[0]["failed_runs"].clone();
    assert_eq!((red(), shop.run(&["health", "--branch", "main"]).status), (json!(6), 1));

    shop.add_green(1);
    assert_eq!((red(), shop.ask(&["health", "--branch", "main"])["verdict"].clone()), (json!(0), json!("healthy")));
    assert_eq!(server.get("/api/v1/tests?q=pays").json()[0]["failures"], json!({"count": 0, "total": 13}));
    assert_eq!(server.get("/api/v1/runs?among=incidents").headers["x-total-count"], "6");
    shop.ask(&["undo", &entry]);
    assert_eq!(red(), 6);
}

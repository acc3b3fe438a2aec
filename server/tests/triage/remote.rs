//! The command line with `FLAKESCOPE_URL`.

use serde_json::json;

use crate::{
    shop::{LOCKED, MOUNTS, PAYS, Shop, commit},
    support::Flakescope,
};

#[test]
fn every_command_that_asks_prints_what_it_would_at_the_database() {
    let shop = Shop::new(Flakescope::new());
    shop.add_with(&["--pr", "7", "--commit", &commit(17), "--region", "eastus"], &[(PAYS, Some(LOCKED))]);
    shop.ask(&["quarantine", "add", MOUNTS, "--reason", "a race"]);
    let (server, cause) = (shop.serve(), shop.id(PAYS));
    let laptop = Flakescope::new().env("FLAKESCOPE_URL", &server.url);
    let reports =
        "tests suites regions rates failures clusters changes runs".split(' ').map(|name| format!("report {name}"));
    let others = [
        "recommend",
        "recommend --all --limit 1",
        "recommend --questions",
        "report tests --days 1 --job e2e",
        "causes --all",
        "summary",
        "activity",
        "rename",
        "quarantine list",
        "quarantine list --for go",
        "status",
        "explain --pr 7",
        "annotate --pr 7 --dry-run",
        "search ledger lease",
        "compare --branch main --against old",
        &format!("cause show {cause}"),
        &format!("recommend {cause}"),
        &format!("health --branch main --at {}", shop.time_of(20)),
    ]
    .map(String::from);
    for line in reports.chain(others) {
        for format in ["text", "json"] {
            let arguments = Vec::from_iter(line.split(' ').chain(["--format", format]));
            let (here, there) = (shop.run(&arguments), laptop.run(&arguments));
            assert!(here.status != 2 && !here.stdout.is_empty(), "{line}: {here:?}");
            assert_eq!((there.status, &there.stdout), (here.status, &here.stdout), "{line}: {}", there.stderr);
        }
    }
    assert!(!laptop.path("flakescope.db").exists());
    assert!(laptop.run(&["report", "tests", "--db", "own.db"]).stderr.contains("there is no database at own.db"));
}

#[test]
fn a_decision_takes_a_token_and_is_recorded_under_its_name() {
    let shop = Shop::new(Flakescope::new());
    let (server, cause) = (shop.serve(), shop.id(PAYS));
    let with = |token: &str| Flakescope::new().env("FLAKESCOPE_URL", &server.url).env("FLAKESCOPE_TOKEN", token);
    let admin = with(&shop.token("keeper", "admin", &[]));
    let made = admin.ask(&["token", "create", "laptop", "--role", "triager"]);
    let laptop = with(made["secret"].as_str().unwrap());
    assert_eq!(laptop.ask(&["cause", "take", &cause])["by"], "laptop (token)");
    assert_eq!(laptop.ask(&["causes", "--mine"])[0]["id"], json!(cause));
    assert_eq!(laptop.ask(&["dismiss", &cause, "--reason", "retired"])["state"], "dismissed");
    assert_eq!(laptop.ask(&["quarantine", "add", MOUNTS, "--reason", "a race"])[0]["name"], MOUNTS);
    let incident =
        laptop.run(&["incident", "--since", &shop.time_of(1), "--until", &shop.time_of(2), "--reason", "down"]);
    assert!(incident.stderr.contains("takes the role admin"), "{incident:?}");
    assert!(laptop.run(&["token", "list"]).stderr.contains("Only an admin"));

    admin.ask(&["token", "revoke", "laptop"]);
    assert!(laptop.run(&["cause", "take", &cause]).stderr.contains("was revoked"));
    assert_eq!(admin.ask(&["token", "list"]).as_array().unwrap().len(), 1);
}

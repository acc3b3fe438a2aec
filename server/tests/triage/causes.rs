use std::thread;

use fakes::postgres::Database;
use serde_json::{Value, json};

use crate::{
    shop::{MOUNTS, PAYS, Shop},
    support::{Flakescope, Reply, Server},
};

fn post(server: &Server, token: &str, body: &Value) -> Reply {
    let headers = [("content-type", "application/json"), ("authorization", &format!("bearer {token}"))];
    server.send("POST", "/api/v1/actions", &headers, body.to_string())
}

#[test]
fn an_owner_comes_from_codeowners_a_label_the_config_or_a_person() {
    let shop = Shop::new(Flakescope::new());
    assert_eq!(
        [&shop.cause(PAYS)["owners"], &shop.cause(MOUNTS)["owners"]],
        [&json!(["@acme/payments"]), &json!(["sig-storage"])]
    );
    let rules = "[owners]\nrules = [{ contains = 'a card', owners = ['cards'] }]\nteams = { sig-storage = ['first'] }";
    shop.write("flakescope.toml", rules);
    assert_eq!(shop.cause(PAYS)["owners"], json!(["cards"]));
    let listed = |flag: &str| {
        Vec::from_iter(shop.ask(&["causes", flag]).as_array().unwrap().iter().map(|cause| cause["id"].clone()))
    };
    assert_eq!((listed("--mine"), listed("--team")), (vec![], vec![json!(shop.id(MOUNTS))]));

    let entry = shop.does(&["cause", "assign", &shop.id(PAYS), "@First"]);
    assert_eq!(listed("--mine"), [json!(shop.id(PAYS))]);
    shop.ask(&["undo", &entry]);
    assert_eq!(shop.cause(PAYS)["owners"], json!(["cards"]));
}

#[test]
fn each_action_is_recorded_and_can_be_undone() {
    for database in Database::both() {
        let shop = Shop::new(Flakescope::new().env("FLAKESCOPE_DB", &database.address));
        let (pays, mounts, before) = (shop.id(PAYS), shop.id(MOUNTS), shop.ask(&["causes", "--all"]));
        let cases: [(&[&str], &str, Value); 7] = [
            (&["cause", "take", &pays], "taken_by", json!("first")),
            (&["cause", "comment", &pays, "seen it"], "comments", json!(1)),
            (&["cause", "link", &pays, "https://tickets.example/7"], "ticket", json!("https://tickets.example/7")),
            (&["cause", "merge", &mounts, "--into", &pays], "merged", json!([mounts])),
            (&["cause", "fix", &pays, "abcdef12"], "stage", json!("fixed")),
            (&["dismiss", &pays, "--reason", "being retired"], "stage", json!("dismissed")),
            (&["quarantine", "add", "PAYS WITH", "--reason", "a race"], "stage", json!("taken")),
        ];
        for (arguments, field, value) in cases {
            shop.ask(arguments);
            assert_eq!(shop.cause(PAYS)[field], value, "{arguments:?}");
            let entry = shop.ask(&["activity"])[0].clone();
            shop.ask(&["undo", entry["id"].as_str().unwrap(), "--reason", "by mistake"]);
            assert_eq!(shop.ask(&["causes", "--all"]), before, "{arguments:?}");
            assert_eq!(shop.ask(&["activity"])[1]["undone_by"], "first");
            shop.refuses(&["undo", entry["id"].as_str().unwrap()], "taken that back already");
        }
        assert_eq!(shop.ask(&["quarantine", "list"]), json!([]));
        shop.refuses(&["quarantine", "add", PAYS, "--reason", " "], "give a reason");
        shop.refuses(&["cause", "link", &pays, "javascript:alert(1)"], "https://");

        shop.ask(&["cause", "merge", &mounts, "--into", &pays]);
        shop.refuses(&["cause", "merge", &pays, "--into", &mounts], "one cause already");
        shop.refuses(&["cause", "take", &mounts], "merged into");
        let said = shop.ask(&["cause", "comment", &pays, "try password=hunter2hunter2"]);
        assert!(!said["reason"].as_str().unwrap().contains("hunter2"), "{said}");
    }
}

#[test]
fn of_edits_at_once_none_is_lost_silently() {
    for database in Database::both() {
        let shop = Shop::new(Flakescope::new().env("FLAKESCOPE_DB", &database.address));
        let (cause, replicas) = (shop.id(PAYS), [shop.serve(), shop.serve()]);
        let tokens = Vec::from_iter((0..8).map(|nth| shop.token(&format!("person-{nth}"), "triager", &[])));
        let all_at_once = |body: &(dyn Fn(usize) -> Value + Sync)| {
            let mut statuses = thread::scope(|scope| {
                let (tokens, replicas) = (&tokens, &replicas);
                let send = |nth: usize| scope.spawn(move || post(&replicas[nth % 2], &tokens[nth], &body(nth)).status);
                Vec::from_iter(Vec::from_iter((0..8).map(send)).into_iter().map(|sent| sent.join().unwrap()))
            });
            statuses.sort_unstable();
            statuses
        };
        let only_one = [200, 409, 409, 409, 409, 409, 409, 409];
        assert_eq!(
            all_at_once(&|nth| json!({"action": "comment", "cause": cause, "reason": nth.to_string(), "seen": 0})),
            [200; 8]
        );
        assert_eq!(all_at_once(&|_| json!({"action": "take", "cause": cause})), only_one);
        let seen = &shop.ask(&["cause", "show", &cause])["version"];
        assert_eq!(
            all_at_once(&|nth| json!({"action": "assign", "cause": cause, "owner": nth.to_string(), "seen": seen})),
            only_one
        );
        assert_eq!(shop.ask(&["activity"]).as_array().unwrap().len(), 10);
        assert_eq!(post(&replicas[0], &tokens[0], &json!({"action": "take", "cause": cause, "sen": 1})).status, 400);
    }
}

#[test]
fn a_suggested_rename_joins_two_histories_until_it_is_undone() {
    let shop = Shop::new(Flakescope::new());
    (0..2).for_each(|_| shop.add(&[("pays with a gift card", None), (MOUNTS, None), ("prints a label", None)]));
    let (server, suggested) = (shop.serve(), shop.ask(&["rename"]));
    assert_eq!((suggested.as_array().unwrap().len(), &suggested[0]["from"]), (1, &json!(PAYS)));
    let failed = || server.get("/api/v1/tests?q=gift").json()[0]["failed"].clone();
    assert_eq!(failed(), 0);
    let former = suggested[0]["from_id"].as_str().unwrap();
    let entry = shop.does(&["rename", former]);
    assert_eq!((failed(), shop.ask(&["rename"])), (json!(6), json!([])));
    assert_eq!(server.get(&format!("/api/v1/tests/{former}")).json()["name"], "pays with a gift card");
    shop.ask(&["undo", &entry]);
    assert_eq!(failed(), 0);
}

#[test]
fn a_verification_is_queued_and_cancelled() {
    let shop = Shop::empty(Flakescope::new());
    let missing = "SkuNotAvailable: The requested VM size Standard_NC6 is not available in location 'westus3'";
    for run in 0..12 {
        let region = if run % 3 == 0 { "westus3" } else { "eastus" };
        shop.add_with(&["--region", region], &[(PAYS, (run % 3 == 0).then_some(missing))]);
    }
    shop.write("flakescope.toml", "[suites.e2e]\ncommand = 'touch ran'\nmatrix = { region = ['eastus', 'westus3'] }");
    let (server, entry) = (shop.serve(), shop.does(&["cause", "verify", &shop.id(PAYS)]));
    let state = || server.get("/api/v1/verifications").json()[0]["state"].clone();
    assert_eq!(state(), "queued");
    shop.ask(&["undo", &entry]);
    assert_eq!((state(), shop.run(&["worker", "--drain"]).status), (json!("interrupted"), 0));
    assert!(!shop.path("ran").exists());
}

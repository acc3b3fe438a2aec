use std::sync::{Arc, Mutex};

use fakes::{
    http::{ALWAYS, Fault, Reply, Request, Server},
    postgres::Database,
};
use serde_json::Value;

use crate::{
    scene::{BUG, Scene},
    support::eventually,
};

const CONFIG: &str = r#"
[[notifications]]
url_env = "HOOK"
format = "json"
[[notifications]]
url_env = "SLACK"
on = ["verdict"]
"#;

#[test]
fn each_change_is_told_once_in_order_even_after_an_outage() {
    for database in Database::both() {
        let received = Arc::<Mutex<Vec<Value>>>::default();
        let inbox = received.clone();
        let hook = Server::start(move |request| {
            inbox.lock().unwrap().push(serde_json::from_slice(&request.body).unwrap());
            Some(Reply::new(200, "ok"))
        });
        let [json_url, slack_url] = ["private-json", "private-slack"].map(|path| hook.url().join(path).unwrap());
        let scene =
            Scene::new(CONFIG).env("HOOK", json_url).env("SLACK", slack_url).env("FLAKESCOPE_DB", &database.address);
        let scene = scene.env("FLAKESCOPE_LOG", "flakescope=debug");
        scene.main_runs(40..60, |_| None);
        hook.fail("/", Fault::Answer(Reply::new(500, "cannot serve /private-json")), ALWAYS);
        let replicas = [scene.flakescope.serve(), scene.flakescope.serve()];
        let log = || replicas[0].log() + &replicas[1].log();
        eventually("both channels have looked", || (log().contains("HOOK") && log().contains("SLACK")).then_some(()));

        scene.main_runs(35..40, |_| Some(BUG));
        eventually("both deliveries fail", || {
            ["HOOK", "SLACK"].iter().all(|name| log().contains(&format!("webhook in {name}: HTTP 500"))).then_some(())
        });
        scene.main_runs(10..35, |_| None);
        hook.heal();
        let field = |key: &str| -> Vec<String> {
            received.lock().unwrap().iter().filter_map(|message| Some(message[key].as_str()?.to_owned())).collect()
        };
        eventually("all is delivered", || (field("verdict").len() >= 2 && field("text").len() >= 2).then_some(()));
        assert_eq!(field("event"), ["verdict", "advice", "verdict"]);
        assert_eq!(field("verdict"), ["broken", "healthy"]);
        assert!(field("text")[0].starts_with("*main is now broken* (it was healthy)\n• periodic-e2e is broken"));
        assert!(field("text").len() == 2 && !log().contains("private-"), "{}", log());
    }
}

#[test]
fn a_missing_url_is_named_and_its_message_kept() {
    let scene = Scene::new("[[notifications]]\nurl_env = \"SLACK\"\non = [\"verdict\"]")
        .env("FLAKESCOPE_LOG", "flakescope=debug");
    scene.main_runs(40..60, |_| None);
    let server = scene.flakescope.serve();
    server.logs("SLACK");
    scene.main_runs(35..40, |_| Some(BUG));
    server.logs("SLACK is not set");

    let hook = Server::start(|_| Some(Reply::new(200, "ok")));
    let scene = scene.env("SLACK", hook.url());
    let _replica = scene.flakescope.serve();
    eventually("the message arrives", || (hook.count("/") == 1).then_some(()));
}

#[test]
fn a_refused_message_is_dropped_and_does_not_hold_up_the_next() {
    let hook = Server::start(|_| Some(Reply::new(200, "ok")));
    hook.fail("/", Fault::Answer(Reply::new(400, "invalid_payload")), 1);
    let scene = Scene::new("[[notifications]]\nurl_env = 'HOOK'\nformat = 'json'\non = ['verdict']");
    let scene = scene.env("HOOK", hook.url()).env("FLAKESCOPE_LOG", "flakescope=debug");
    scene.main_runs(40..60, |_| None);
    let server = scene.flakescope.serve();
    server.logs("looked for changes");
    scene.main_runs(35..40, |_| Some(BUG));
    server.logs("a notification was refused");
    scene.main_runs(10..35, |_| None);
    eventually("the next one is sent", || (hook.count("/") >= 2).then_some(()));
    let verdict = |request: &Request| serde_json::from_slice::<Value>(&request.body).unwrap()["verdict"].take();
    let verdicts: Vec<_> = hook.take_requests().iter().map(verdict).collect();
    assert!(verdicts[0] == "broken" && !verdicts[1..].contains(&verdicts[0]), "{verdicts:?}");
}

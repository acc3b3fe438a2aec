use aws_lc_rs::hmac;
use fakes::{
    files::{gzip, junit},
    github::{self, GitHub},
    http::Fault,
};
use model::RunOutcome;
use serde_json::json;

use crate::{
    counts, stored,
    support::{Flakescope, Server, eventually},
    sync::passing_run,
    words,
};

const TOKEN: &str = "write-token";
const BEARER: (&str, &str) = ("authorization", "Bearer write-token");

#[test]
fn upload_sends_a_run_once() {
    let service = Flakescope::new().env("FLAKESCOPE_TOKEN", TOKEN);
    let server = service.serve();
    let client = |token| Flakescope::new().env("FLAKESCOPE_URL", &server.url).env("FLAKESCOPE_TOKEN", token);
    let upload = words(
        "upload out --project shop --job e2e --run-id 7 --region eastus --dim mode=a&b --started 2026-03-02 --pr 4",
    );
    let (allowed, refused) = (client(TOKEN), client("wrong"));
    allowed.write("out/junit.xml", junit(&[("a", Some("boom"))]));
    assert_eq!([(); 2].map(|()| counts(&allowed.ask(&upload))), [[1, 0, 1, 0], [0, 1, 0, 0]]);
    let run = stored(&service, "shop", "e2e", "7").unwrap();
    assert_eq!((run.outcome, &*run.dimensions["mode"].value, run.pull.unwrap().number), (RunOutcome::Failed, "a&b", 4));
    assert_eq!(run.started.timestamp(), 1_772_409_600);

    let output = refused.run(&upload);
    assert!(output.status == 2 && output.stderr.contains("FLAKESCOPE_TOKEN must hold a token"), "{output:?}");
}

#[test]
fn the_upload_route_takes_a_bare_report_and_refuses_the_rest() {
    let service = Flakescope::new().env("FLAKESCOPE_TOKEN", TOKEN);
    let (server, report) = (service.serve(), gzip(junit(&[("a", None)])));
    let post = |query: &str, headers: &[_], body: &[u8]| {
        server.send("POST", &format!("/api/v1/uploads?{query}"), headers, body)
    };
    assert_eq!(post("job=e2e", &[], &report).status, 401);
    assert_eq!(server.send("DELETE", "/api/v1/uploads", &[BEARER], "").status, 405);
    assert_eq!(post("jbo=e2e", &[BEARER], &report).status, 400);
    assert_eq!(post("job=e2e", &[BEARER], b"<html></html>").status, 422);
    let form = ("content-type", "application/x-www-form-urlencoded");
    assert_eq!(counts(&post("job=e2e&pr=", &[BEARER, form], &report).json()), [1, 0, 1, 0]);
}

fn deliver(server: &Server, secret: &str, event: &str, repository: &str, id: u64) -> u16 {
    let body =
        json!({"action": "completed", "workflow_run": {"id": id}, "repository": {"full_name": repository}}).to_string();
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), body.as_bytes());
    let headers = [("x-github-event", event), ("x-hub-signature-256", &format!("sha256={}", hex::encode(tag)))];
    server.send("POST", "/api/v1/webhooks/github", &headers, body).status
}

#[test]
fn a_signed_webhook_is_stored_before_it_is_answered() {
    let (fake, run) = (GitHub::start(), passing_run());
    let id = run.id;
    fake.state().runs.push(run);
    let service = Flakescope::new().env("GITHUB_TOKEN", github::TOKEN).env("GITHUB_WEBHOOK_SECRET", "shared");
    let source = format!("[[sources]]\ngithub = \"acme/shop\"\napi_url = \"{}\"\n", fake.api_url());
    service.write("flakescope.toml", source + "[serve]\nsync_every = \"0s\"\n");

    let server = service.serve();
    assert_eq!(deliver(&server, "guessed", "workflow_run", "acme/shop", id), 401);
    assert_eq!(deliver(&server, "shared", "ping", "acme/shop", id), 204);
    assert_eq!(deliver(&server, "shared", "workflow_run", "other/shop", id), 204);
    assert_eq!(fake.api.count("/"), 0);

    // The first reading fails and the server dies. The next server has only the queue to go by.
    fake.api.fail("/", Fault::Answer(github::error(401, "Bad credentials")), 1);
    assert_eq!([(); 2].map(|()| deliver(&server, "shared", "workflow_run", "Acme/Shop", id)), [202; 2]);
    eventually("the reading fails", || server.log().contains("could not be read").then_some(()));
    drop(server);
    let _server = service.serve();
    assert_eq!(
        eventually("the run is stored", || stored(&service, "default", "e2e / test", &id.to_string())).outcome,
        RunOutcome::Passed
    );
}

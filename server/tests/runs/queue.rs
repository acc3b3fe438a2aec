use std::{
    process::Stdio,
    sync::{Arc, Mutex},
};

use chrono::{TimeDelta, Utc};
use fakes::{
    github::{self, GitHub},
    http::Reply,
    postgres::Database,
};
use serde_json::{Value, json};

use crate::{
    commit, read,
    support::{Server, eventually},
    with_suite,
};

const SUITE: &str = "matrix = { mode = ['managed', 'self-hosted'] }\nenv = { MODE = '{mode}' }";

fn post(server: &Server, body: &Value) -> u16 {
    server.send("POST", "/api/v1/executions", &[("authorization", "Bearer secret")], body.to_string()).status
}

#[test]
fn a_request_can_choose_a_suite_and_listed_values_and_nothing_more() {
    let flakescope = with_suite(&format!("command = 'echo $MODE >> ran'\n{SUITE}")).env("FLAKESCOPE_TOKEN", "secret");
    let server = flakescope.serve();
    assert_eq!(server.send("POST", "/api/v1/executions", &[], "{}").status, 401);
    for (body, status) in [
        (json!({"suite": "e2e", "set": {"mode": "managed"}}), 202),
        (json!({"suite": "other"}), 404),
        (json!({"suite": "e2e", "set": {"mode": "; reboot"}}), 400),
        (json!({"suite": "e2e", "set": {"LD_PRELOAD": "x"}}), 400),
        (json!({"suite": "e2e", "command": "reboot"}), 400),
        (json!({"suite": "e2e", "commit": "--upload-pack=reboot"}), 400),
    ] {
        assert_eq!(post(&server, &body), status, "{body}");
    }
    assert_eq!((flakescope.run(&["worker", "--drain"]).status, read(&flakescope, "ran").as_str()), (0, "managed\n"));
}

#[test]
fn the_order_of_a_dead_worker_is_cleaned_up_and_taken_over() {
    for database in Database::both() {
        let keys = format!(
            "command = 'echo command >> ran; test -e second || exec sleep 600'\ncleanup = 'echo cleanup >> ran'\n{SUITE}"
        );
        let flakescope = with_suite(&keys).env("FLAKESCOPE_TOKEN", "secret").env("FLAKESCOPE_DB", &database.address);
        assert_eq!(post(&flakescope.serve(), &json!({"suite": "e2e", "set": {"mode": "managed"}})), 202);
        let mut first = flakescope.command(&["worker", "--lease", "2s"]).stderr(Stdio::null()).spawn().unwrap();
        eventually("the first worker runs it", || (read(&flakescope, "ran") == "command\n").then_some(()));
        first.kill().unwrap();
        first.wait().unwrap();
        flakescope.write("second", "");
        eventually("another has run it", || {
            (flakescope.run(&["worker", "--drain"]).stderr.contains("finished an order")).then_some(())
        });
        assert_eq!(read(&flakescope, "ran"), "command\ncleanup\ncommand\ncleanup\n");
    }
}

#[test]
fn a_comment_is_obeyed_only_from_a_writer_and_only_for_the_commit_that_they_saw() {
    let flakescope = with_suite("").env("GITHUB_TOKEN", github::TOKEN);
    let reviewed = commit(flakescope.write("version", "reviewed"));
    commit(flakescope.write("version", "later"));

    let (now, replies) = (Utc::now(), Arc::<Mutex<Vec<String>>>::default());
    let comment = |id: u64, pull: u64, login: &str, body: &str, edited_after: i64| {
        let (issue_url, html_url) =
            (format!("https://github.example/issues/{pull}"), format!("https://github.example/pull/{pull}"));
        json!({"id": id, "body": body, "user": {"login": login}, "issue_url": issue_url, "html_url": html_url, "created_at": now, "updated_at": now + TimeDelta::seconds(edited_after)})
    };
    let comments = json!([
        comment(1, 7, "visitor", "/flakescope run e2e", 0),
        comment(2, 7, "maintainer", "/flakescope run e2e mode=self-hosted", 5),
        comment(3, 8, "maintainer", "/flakescope run e2e mode=self-hosted", 0),
        comment(4, 7, "maintainer", "/flakescope run e2e mode=/close", 0),
        comment(5, 7, "maintainer", "Thanks!\n/flakescope run e2e mode=managed", 0),
    ]);
    let (head, posted) = (reviewed.clone(), replies.clone());
    let github = GitHub::start_with(move |_, request| {
        let pull = |changed_after| json!({"state": "open", "head": {"sha": head}, "updated_at": now + TimeDelta::seconds(changed_after)});
        let body = match (request.method.as_str(), request.path.rsplit_once("/acme/shop/")?.1) {
            ("GET", "issues/comments") => comments.clone(),
            ("GET", "collaborators/maintainer/permission") => json!({"permission": "write"}),
            ("GET", "collaborators/visitor/permission") => json!({"permission": "read"}),
            ("GET", "pulls/7") => pull(0),
            ("GET", "pulls/8") => pull(20),
            ("POST", "issues/7/comments" | "issues/8/comments") => {
                posted
                    .lock()
                    .unwrap()
                    .push(serde_json::from_slice::<Value>(&request.body).unwrap()["body"].as_str().unwrap().into());
                json!({})
            }
            _ => return None,
        };
        Some(Reply::json(200, &body))
    });
    let config = format!(
        "[suites.e2e]\ncommand = 'echo $MODE $(cat version) >> {}'\n{SUITE}\n[runner]\ncomments = true\ncomments_every = '20ms'\n\
         [[sources]]\ngithub = 'acme/shop'\napi_url = '{}'",
        flakescope.path("ran").display(),
        github.api_url()
    );
    let server = flakescope.write("flakescope.toml", config).serve();
    eventually("the comments were read again and again", || (github.api.count("issues/comments?") > 3).then_some(()));
    drop(server);
    flakescope.run(&["worker", "--drain"]);

    assert_eq!(read(&flakescope, "ran"), "managed reviewed\n");
    let (replies, short) = (replies.lock().unwrap(), &reviewed[..8]);
    let expected = [
        &format!("add commit={reviewed}"),
        "mode can be managed or self-hosted",
        &format!("On {short}: Queued 1 run"),
        "e2e passed in 1 of 1",
    ];
    assert!(
        replies.len() == 4 && replies.iter().zip(expected).all(|(reply, words)| reply.contains(words)),
        "{replies:#?}"
    );
}

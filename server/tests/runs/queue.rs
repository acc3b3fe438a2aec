use std::{
    process::Stdio,
    sync::{Arc, Barrier, Mutex},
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
    assert_eq!(server.get("/api/v1/executions").status, 405);
    for (body, status) in [
        (json!({"suite": "e2e", "set": {"mode": "managed"}}), 202),
        (json!({"suite": "other"}), 404),
        (json!({"suite": "e2e", "set": {"mode": "; reboot"}}), 400),
        (json!({"suite": "e2e", "set": {"LD_PRELOAD": "x"}}), 400),
        (json!({"suite": "e2e", "command": "reboot"}), 400),
        (json!({"suite": "e2e", "commit": "--upload-pack=reboot"}), 400),
        (json!({"suite": "e2e", "commit": "a".repeat(41)}), 400),
        (json!({"suite": "e".repeat(70_000)}), 413),
    ] {
        assert_eq!(post(&server, &body), status, "{body}");
    }
    assert_eq!((flakescope.run(&["worker", "--drain"]).status, read(&flakescope, "ran").as_str()), (0, "managed\n"));
}

#[test]
fn workers_share_the_queue_and_execute_each_order_once() {
    for database in Database::both() {
        let flakescope = with_suite("command = 'echo >> ran'").env("FLAKESCOPE_TOKEN", "secret");
        let flakescope = flakescope.env("FLAKESCOPE_DB", &database.address);
        let server = flakescope.serve();
        assert_eq!([(); 8].map(|()| post(&server, &json!({"suite": "e2e"}))), [202; 8]);
        std::thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(|| flakescope.run(&["worker", "--drain"])))));
        assert_eq!(read(&flakescope, "ran").len(), 8);
    }
}

#[test]
fn a_matrix_that_a_failed_cleanup_cut_short_is_not_reported_as_all_green() {
    let flakescope =
        with_suite(&format!("command = 'true'\ncleanup = 'false'\n{SUITE}")).env("FLAKESCOPE_TOKEN", "secret");
    assert_eq!(post(&flakescope.serve(), &json!({"suite": "e2e"})), 202);
    let log = flakescope.run(&["worker", "--drain"]).stderr;
    assert!(log.contains("passed in 1 of 2 (50%) runs. 1 run did not start. A cleanup failed"), "{log}");
}

#[test]
fn a_verification_is_queued_once_and_can_be_asked_for_again_after_its_order_failed() {
    let suite = r#"
        command = '''
        [ $REGION = eastus ] || failure='<failure message="SkuNotAvailable: Standard_NC6 in location uksouth"/>'
        echo "<testsuite><testcase name='gpu'>$failure</testcase></testsuite>" > $ARTIFACTS/junit.xml'''
        matrix = { region = ["eastus", "uksouth"] }
        env = { REGION = "{region}" }"#;
    let flakescope = with_suite(suite).env("FLAKESCOPE_TOKEN", "secret");
    flakescope.run(&["run", "e2e", "--repeat", "5"]);
    let request = json!({"recommendation": flakescope.ask(&["recommend"])[0]["id"]});
    let server = flakescope.serve();
    let drain = |config: &str| {
        let together = Barrier::new(4);
        let ask = || {
            together.wait();
            post(&server, &request)
        };
        let statuses =
            std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(ask)).map(|asked| asked.join().unwrap()));
        assert_eq!((statuses, post(&server, &request)), ([202; 4], 202));
        let log = flakescope.run(&["worker", "--drain", "--config", config]).stderr;
        let verifications = server.get("/api/v1/verifications").json();
        json!([
            log.matches("took an order").count(),
            verifications.as_array().unwrap().len(),
            verifications[0]["state"],
            verifications[0]["verdict"]
        ])
    };
    flakescope.write("no-suites.toml", "");
    assert_eq!(drain("no-suites.toml"), json!([1, 1, "interrupted", null]));
    assert_eq!(drain("flakescope.toml"), json!([1, 1, "finished", "improved"]));
    assert_eq!(drain("no-suites.toml"), json!([1, 2, "interrupted", null]));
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
        comment(6, 9, "maintainer", "/flakescope run e2e mode=self-hosted", 0),
        comment(7, 10, "maintainer", "/flakescope run e2e mode=self-hosted", 0),
        comment(5, 7, "maintainer", "Thanks!\n/flakescope run e2e mode=managed", 0),
    ]);
    // The pull request's own report says that its head was tested long before the comment.
    let early = (now - TimeDelta::hours(1)).to_rfc3339();
    flakescope.write("r.xml", "<testsuite><testcase name='a'/></testsuite>");
    flakescope.ask(&["ingest", "junit", "r.xml", "--pr=8", "--pr-head", &reviewed, "--started", &early]);
    let (head, posted) = (reviewed.clone(), replies.clone());
    let github = GitHub::start_with(move |_, request| {
        let pull = |branch: &str, changed_after| {
            let head = json!({"sha": head, "ref": branch, "repo": {"id": 1}});
            json!({"state": "open", "head": head, "updated_at": now + TimeDelta::seconds(changed_after)})
        };
        let run = |branch: &str, fork: u64, seconds| json!({"head_branch": branch, "head_repository": {"id": fork}, "created_at": now + TimeDelta::seconds(seconds)});
        let body = match (request.method.as_str(), request.path.rsplit_once("/acme/shop/")?.1) {
            ("GET", "issues/comments") => comments.clone(),
            ("GET", "collaborators/maintainer/permission") => json!({"permission": "write"}),
            ("GET", "collaborators/visitor/permission") => json!({"permission": "read"}),
            ("GET", "pulls/7") => pull("quiet", 0),
            ("GET", "pulls/8") => pull("late", 20),
            ("GET", "pulls/9") => pull("swapped", 20),
            ("GET", "pulls/10") => pull("labelled", 20),
            ("GET", "actions/runs") => {
                json!({"workflow_runs": [run("late", 1, 10), run("late", 2, -60), run("swapped", 1, -60), run("labelled", 1, -60)]})
            }
            ("GET", "issues/9/events") => {
                json!([{"event": "head_ref_force_pushed", "created_at": now - TimeDelta::seconds(30)}])
            }
            ("GET", "issues/10/events") => json!([{"event": "labeled", "created_at": now + TimeDelta::seconds(20)}]),
            ("POST", path) if path.ends_with("/comments") => {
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

    assert_eq!(read(&flakescope, "ran"), "self-hosted reviewed\nmanaged reviewed\n");
    assert_eq!(flakescope.ask(&["report", "runs"])[0]["dimensions"]["pull_request"], "7");
    let (replies, short) = (replies.lock().unwrap(), &reviewed[..8]);
    let expected = [
        &format!("add commit={reviewed}"),
        "mode can be managed or self-hosted",
        &format!("add commit={reviewed}"),
        &format!("On {short}: Queued 1 run"),
        &format!("On {short}: Queued 1 run"),
        "e2e passed in 1 of 1",
        "e2e passed in 1 of 1",
    ];
    assert!(
        replies.len() == 7 && replies.iter().zip(expected).all(|(reply, words)| reply.contains(words)),
        "{replies:#?}"
    );
}

//! All that a server does unasked, done by three at once.

use std::{sync::mpsc, thread};

use chrono::{TimeDelta, Utc};
use fakes::{
    files::zip,
    github::{Comment, WorkflowRun},
    http::{self, Reply},
    postgres::Database,
};

use crate::{
    scene::{BUG, FLAKE, PULL, Scene, report},
    support::{Server, eventually},
};

const CONFIG: &str = r#"
repositories = ["acme/shop"]
issues = [{ repository = "acme/shop", branch = "main", after = "3h" }]

[[sources]]
github = "acme/shop"

[[notifications]]
url_env = "HOOK"
on = ["verdict"]

[serve]
sync_every = "200ms"

[runner]
comments = true
comments_every = "100ms"

[suites.e2e]
command = "true"
"#;

#[test]
fn replicas_on_postgres_serve_sync_comment_and_notify_at_once_and_do_nothing_twice() {
    let Some(database) = Database::postgres() else { return };
    let (inbox, told) = mpsc::channel();
    let hook = http::Server::start(move |request| {
        let _ = inbox.send(String::from_utf8_lossy(&request.body).into_owned());
        Some(Reply::new(200, "ok"))
    });
    let scene = Scene::new(CONFIG).env("FLAKESCOPE_DB", &database.address).env("HOOK", hook.url());
    let scene = scene.env("FLAKESCOPE_LOG", "flakescope=debug");
    let push_to_main = |hours: i64, failure: Option<&str>| {
        let mut run =
            WorkflowRun { sha: format!("{hours:040x}"), ..WorkflowRun::new(Utc::now() - TimeDelta::hours(hours)) };
        run.job("test", if failure.is_some() { "failure" } else { "success" });
        run.artifact("junit", Some(zip(&[("junit.xml", &report(failure))])));
        run
    };
    scene.github.state().page_size = 100;
    scene.github.state().runs.extend((20..30).map(|hours| push_to_main(hours, None)));
    let replicas = thread::scope(|scope| {
        [(); 3].map(|()| scope.spawn(|| scene.flakescope.serve())).map(|start| start.join().unwrap())
    });
    let logged = |words: &str| replicas.iter().map(|replica| replica.log().matches(words).count()).sum::<usize>();
    eventually("one has taken note of the branch", || (logged("branches=1") > 0).then_some(()));

    scene.github.state().runs.extend((12..18).map(|hours| push_to_main(hours, Some(FLAKE))));
    scene.workflow_run('1', &report(Some(BUG)));
    scene.github.state().comments.push(Comment::new(PULL, "maintainer", "/flakescope run e2e"));
    scene.comment_saying("may come from this change");
    scene.comment_saying("Queued 1 run");
    let breakages = || told.try_iter().filter(|message| message.contains("is now broken")).count();
    assert_eq!(eventually("the breakage is told of", || Some(breakages()).filter(|count| *count > 0)), 1);
    eventually("it has an issue", || scene.github.state().issues.first().cloned());
    let has_done_everything = |replica: &Server| {
        let log = replica.log();
        let turns = ["the comment", "looked over the tracking issues", "looked for changes"];
        turns.iter().all(|words| log.contains(words)) && replica.get("/api/v1/runs").headers["x-total-count"] == "17"
    };
    eventually("each has had its turns", || replicas.iter().all(has_done_everything).then_some(()));

    assert_eq!(scene.github.blobs.count("artifacts/"), 17);
    let requests = scene.github.api.take_requests();
    let posts = |path: &str| requests.iter().filter(|sent| sent.method == "POST" && sent.path.ends_with(path)).count();
    assert_eq!([posts("/comments"), posts("/issues")], [2, 1], "one comment, one reply and one issue");
    assert_eq!(breakages(), 0);
}

//! The promise that a released database opens in every later release, and that nothing in it is forgotten.

use std::{collections::BTreeSet, fs};

use chrono::TimeDelta;
use fakes::{
    files::junit,
    github::{Comment, Issue, WorkflowRun},
    http::{self, Reply},
    postgres::Database,
};
use ingest::sources::Cursor;
use model::{Failure, Run, Time};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use store::{
    admin::Removals,
    sources::{Health, SavedCursor},
};

use crate::{
    column,
    fixture::{ANSWERED_COMMENT, UNREAD_WORKFLOW_RUN, VERIFICATION, configure},
    on, runs, sql,
    support::{Flakescope, eventually},
    words, write_builds,
};

/// See `fixture.rs`. It is never written again: a later format gets a file of its own. Its clock was set back, since
/// runs that lie in the future are in no window.
const FORMAT_2: &[u8] = include_bytes!("fixtures/format-2.db");

/// The file itself, as no later release has touched it.
fn original() -> Database {
    let database = Database::sqlite();
    fs::write(&database.address, FORMAT_2).unwrap();
    database
}

/// The file, and a copy of it on PostgreSQL.
fn on_both_engines() -> Vec<Database> {
    let copy = Database::postgres().inspect(|copy| drop(on(&original()).ask(&["db", "copy", &copy.address])));
    [original()].into_iter().chain(copy).collect()
}

fn values(database: &Database, select: &str) -> Vec<Value> {
    let texts = column::<String>(&database.address, select).unwrap();
    texts.iter().map(|text| serde_json::from_str(text).unwrap()).collect()
}

fn documents(database: &Database, kind: &str) -> Vec<Value> {
    values(database, &format!("SELECT body FROM documents WHERE kind = '{kind}' ORDER BY project, name"))
}

/// Whether `new` has all that `old` has. It may have more fields.
fn keeps(old: &Value, new: &Value) -> bool {
    match (old, new) {
        (Value::Object(old), _) => old.iter().all(|(key, old)| keeps(old, &new[key])),
        (Value::Array(old), Value::Array(new)) => {
            old.len() == new.len() && old.iter().zip(new).all(|(old, new)| keeps(old, new))
        }
        _ => old == new,
    }
}

/// Most fields have a default, so one that was renamed would be read without an error, and lost.
#[track_caller]
fn assert_read_whole<T: Serialize + DeserializeOwned>(stored: &[Value]) {
    assert!(!stored.is_empty());
    for old in stored {
        let new = json!(serde_json::from_value::<T>(old.clone()).unwrap());
        assert!(keeps(old, &new), "{old} is read as {new}");
    }
}

/// The kinds of its documents, and the queues of its tasks.
fn kinds(database: &Database) -> BTreeSet<String> {
    BTreeSet::from_iter(column(&database.address, "SELECT kind FROM documents UNION SELECT queue FROM tasks").unwrap())
}

#[test]
fn the_fixture_has_rows_in_every_table() {
    let database = original();
    for table in column::<String>(&database.address, "SELECT name FROM sqlite_master WHERE type = 'table'").unwrap() {
        assert_ne!(sql(&database, &format!("SELECT count(*) FROM {table}")), [0], "{table}");
    }
}

#[test]
fn its_runs_failures_and_sources_are_read_without_losing_a_field() {
    let database = original();
    let (runs, failures) =
        (values(&database, "SELECT record FROM runs"), values(&database, "SELECT record FROM failures"));
    let origins = BTreeSet::from_iter(runs.iter().filter_map(|run| run["origin"].as_str()));
    assert_eq!(Vec::from_iter(origins), ["files", "github", "prow", "runner", "testgrid"]);
    assert!(failures.iter().any(|failure| failure["root_cause"].is_object()));
    assert_read_whole::<Run>(&runs);
    assert_read_whole::<Failure>(&failures);
    assert_read_whole::<SavedCursor<Cursor>>(&documents(&database, "source_cursor"));
    assert_read_whole::<Health>(&documents(&database, "source_health"));
    assert_read_whole::<Removals>(&documents(&database, "removals"));
}

#[test]
fn it_answers_and_takes_new_runs_on_either_engine() {
    for database in on_both_engines() {
        let flakescope = on(&database);
        let find = |line: &str, key: &str, value: &str| -> Value {
            let rows = flakescope.ask(&words(line));
            rows.as_array().unwrap().iter().find(|row| row[key] == value).unwrap_or_else(|| panic!("{rows}")).clone()
        };
        assert_eq!(runs(&flakescope).len(), 59);
        let refunds = find("report tests --project shop", "id", "c0f07cffea2e4c7f");
        assert_eq!(json!([refunds["name"], refunds["passed"], refunds["failed"]]), json!(["refunds", 32, 6]));
        assert_eq!(find("report tests --project shop", "name", "lists")["retried"], 1);
        assert_eq!(find("report tests --project shop --region westus3", "name", "ships")["passed"], 37);
        assert_eq!(find("report runs", "category", "quota")["dimensions"]["mode"], "managed");
        // By a rule of the team's own, which holds without its config.
        assert_eq!(find("report runs", "category", "capacity")["pr"], 7);
        assert_eq!(find("quarantine list", "name", "pays")["reason"], "a race in the till");
        assert_eq!(find("recommend --all --project shop", "kind", "fix_breakage")["dismissed_because"], "being fixed");
        assert_eq!(flakescope.ask(&words("export all.parquet"))["results"], 208);

        // New tests and a new signature, whose numbers must follow the old ones.
        write_builds(&flakescope, "logs", [1001]);
        assert_eq!(flakescope.ask(&words("ingest prow logs"))["runs_added"], 1);
    }
}

#[test]
fn the_work_that_it_left_undone_is_finished_and_none_is_done_again() {
    for database in on_both_engines() {
        let hook = http::Server::start(|_| Some(Reply::new(200, "ok")));
        let (flakescope, github) = configure(on(&database), &hook, "");
        // Whatever the clock says, its leases have ended and its tasks are due.
        sql(&database, "UPDATE leases SET expires_ms = 0");
        sql(&database, "UPDATE tasks SET due_ms = 0");
        let rewritten = ["notifications", "tracking_issue", "comment_cursor", "verification"];
        let before = rewritten.map(|kind| documents(&database, kind));
        let [told, tracked, ..] = &before;

        let mut state = github.state();
        let issue = |tracked: &Value| Issue { number: tracked["number"].as_u64().unwrap(), ..Issue::default() };
        state.issues.extend(tracked.iter().map(issue));
        state.comments.push(Comment { id: ANSWERED_COMMENT, ..Comment::new(7, "maintainer", "/flakescope run e2e") });
        state.comments.push(Comment::new(7, "maintainer", "/flakescope help"));
        // On a branch of its own, and no later than the rest, so that it moves no window.
        let newest: Time =
            runs(&flakescope).iter().filter_map(|run| run["started"].as_str()?.parse().ok()).max().unwrap();
        state.runs.push(WorkflowRun { id: UNREAD_WORKFLOW_RUN, branch: "side".into(), ..WorkflowRun::new(newest) });
        state.runs[0].job("unread", "success");
        drop(state);
        fail_again(&flakescope, newest + TimeDelta::minutes(1));

        let server = flakescope.serve();
        ["read a webhook's run", "looked over the tracking issues", "waiting=0"]
            .iter()
            .for_each(|words| server.logs(words));
        eventually("the new comment is answered", || (github.state().comments.len() > 2).then_some(()));
        assert_eq!(server.get("/api/v1/verifications?project=shop").json()[1]["verdict"], "improved");
        drop(server);
        assert_eq!(github.api.count("permission"), 1, "the old comment is not obeyed again");
        let titles = BTreeSet::from_iter(github.state().issues.iter().map(|issue| issue.title.clone()));
        assert_eq!(Vec::from_iter(titles), ["Broken on main: refunds", "Flaky on main: pays"]);
        let sent = hook.take_requests().into_iter().map(|request| serde_json::from_slice(&request.body).unwrap());
        assert!(keeps(&told[0]["outbox"], &sent.take(2).collect::<Vec<Value>>().into()));

        flakescope.run(&words("worker --drain"));
        assert_eq!(fs::read_to_string(flakescope.path("ran")).unwrap(), "self-hosted\n");
        // Its commit is in no repository here.
        assert!(github.state().comments[3].body.contains("On 11111111: It could not be run"));
        let resumed = flakescope.run(&words(VERIFICATION));
        assert!(resumed.status == 0 && resumed.stderr.contains("Resuming after 5 runs"), "{resumed:?}");

        for (kind, before) in rewritten.iter().zip(&before) {
            let after = documents(&database, kind);
            let has_same_fields =
                |old: &Value| old.as_object().unwrap().keys().all(|key| after.iter().all(|new| new.get(key).is_some()));
            assert!(*before != after && before.iter().all(has_same_fields), "{before:?} became {after:?}");
        }
        // What is now written under another name would no longer be read under the old one.
        let new = Vec::from_iter(kinds(&database).difference(&kinds(&original())).cloned());
        assert_eq!(new, ["baselines"]);
    }
}

/// One more run of the branch, which changes the text of both issues.
fn fail_again(flakescope: &Flakescope, started: Time) {
    let report = junit(&[("pays", Some("connection reset by peer")), ("refunds", Some("expected 3, got 4"))]);
    flakescope.write("junit.xml", report.replace("\"e2e\"", "\"shop\""));
    flakescope
        .ask(&words(&format!("ingest junit junit.xml --job e2e --branch main --started {}", started.to_rfc3339())));
}

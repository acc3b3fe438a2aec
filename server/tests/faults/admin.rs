use std::{fs, process::Stdio};

use fakes::{bucket::Bucket, postgres::Database};
use rustix::process::{Pid, Signal, kill_process};

use crate::{
    CASES, assert_whole, on, replicas, runs, sql,
    support::{Flakescope, eventually},
    try_sql, words, write_builds,
};

#[test]
fn a_backup_of_either_engine_answers_alike_and_replaces_nothing() {
    for database in Database::both() {
        let flakescope = on(&database);
        write_builds(&flakescope, "logs", 1..=120);
        flakescope.ask(&words("ingest prow logs"));
        assert_eq!(flakescope.ask(&words("db backup copy.db"))["rows"]["runs"], 120);
        assert_eq!(flakescope.ask(&words("report tests --db copy.db")), flakescope.ask(&words("report tests")));
        assert_eq!(flakescope.run(&words("db backup copy.db")).status, 2);
        let refused = flakescope.run(&["db", "copy", &database.address, "--db", "copy.db"]);
        assert!(refused.status == 2 && refused.stderr.contains("not empty"), "{refused:?}");
        assert_whole(&flakescope, 120);
    }
}

#[test]
fn a_deleted_run_comes_back_only_when_asked_and_a_deleted_project_starts_afresh() {
    for database in Database::both() {
        let bucket = Bucket::start(1000);
        (1..=3).for_each(|hours| drop(replicas::add_build(&bucket, hours)));
        let flakescope = replicas::syncing(&database, &bucket);
        let added = |line| flakescope.ask(&words(line))["runs_added"].as_u64().unwrap();
        write_builds(&flakescope, "logs", [9]);
        assert_eq!([added("sync"), added("ingest prow logs --project other")], [3, 1]);

        let run = runs(&flakescope).into_iter().find(|run| run["project"] != "other").unwrap();
        let delete = ["db", "delete", "--run", run["id"].as_str().unwrap()];
        assert_eq!(flakescope.run(&[&delete[..], &["--project", "other"]].concat()).status, 2);
        assert_eq!(flakescope.ask(&delete)["runs"], 1);
        assert_eq!([flakescope.run(&delete).status, flakescope.run(&words("db delete")).status], [2, 2]);
        assert_eq!(sql(&database, "SELECT count(*) FROM results"), [3]);
        sql(&database, "DELETE FROM documents WHERE kind = 'source_cursor'");
        assert_eq!([added("sync"), added("sync --full")], [0, 1]);

        assert_eq!(flakescope.ask(&["db", "delete", "--project", run["project"].as_str().unwrap()])["runs"], 3);
        assert_whole(&flakescope, 1);
        assert_eq!(added("sync"), 3);
    }
}

#[test]
fn a_running_server_stores_the_tests_of_a_deleted_project_again() {
    for database in Database::both() {
        let flakescope = on(&database);
        flakescope
            .write("flakescope.toml", "project = 'shop'\n[[sources]]\nprow = 'logs'\n[serve]\nsync_every = '300ms'");
        write_builds(&flakescope, "logs", 1..=2);
        let server = flakescope.serve();
        eventually("it has synced", || (replicas::runs_of(&server)? == 2).then_some(()));
        flakescope.ask(&words("db delete --project shop"));
        eventually("it has synced again", || (sql(&database, "SELECT count(*) FROM runs") == [2]).then_some(()));
        assert_whole(&flakescope, 2);
    }
}

#[test]
fn prune_removes_old_runs_and_what_only_they_used() {
    for database in Database::both() {
        let flakescope = on(&database);
        flakescope.write("flakescope.toml", "[[sources]]\nprow = 'logs'\n[retention]\ndays = 10\n");
        write_builds(&flakescope, "logs", [1, 2, 300, 2000]);
        flakescope.ask(&["sync"]);
        let now = chrono::Utc::now().timestamp_millis();
        let tasks = format!("('q', 'old', '', 0, 1, 1), ('q', 'waiting', '', 0, 0, 0), ('q', 'new', '', {now}, 1, 1)");
        sql(&database, &format!("INSERT INTO tasks VALUES {tasks}"));
        sql(&database, &format!("INSERT INTO leases VALUES ('over', '', 0), ('held', '', {})", 2 * now));
        let documents = sql(&database, "SELECT count(*) FROM documents");

        assert_eq!(flakescope.ask(&words("prune --keep-days 1 --dry-run"))["runs"], 2);
        assert_eq!(flakescope.ask(&words("prune --keep-days 30 --project other --dry-run"))["runs"], 0);
        let deleted = flakescope.ask(&words("prune --keep-days 30"));
        assert_eq!(["runs", "tests", "signatures", "tasks", "leases"].map(|key| deleted[key].as_u64()), [Some(1); 5]);
        assert_eq!(sql(&database, "SELECT count(*) FROM documents WHERE kind <> 'removals'"), documents);
        assert_eq!(flakescope.ask(&["sync"])["runs_added"], 0);
        assert_whole(&flakescope, 3);

        let server = flakescope.serve();
        eventually("the server prunes by the config", || server.log().contains("pruned").then_some(()));
        assert_whole(&flakescope, 2);
    }
}

#[test]
fn export_writes_each_selected_result_once() {
    let flakescope = Flakescope::new();
    write_builds(&flakescope, "logs", [1, 25, 49, 2000]);
    flakescope.ask(&words("ingest prow logs"));
    let rows = |line| flakescope.ask(&words(line))["results"].as_u64().unwrap() as usize;
    assert_eq!(rows("export all.parquet"), 3 * CASES);
    assert_eq!([rows("export all.parquet --days 100"), rows("export none.parquet --job other")], [4 * CASES, 0]);
    let file = fs::read(flakescope.path("all.parquet")).unwrap();
    assert!(file.starts_with(b"PAR1") && file.ends_with(b"PAR1"));

    assert_eq!(rows("export days/ --partition-by day"), 3 * CASES);
    assert_eq!(fs::read_dir(flakescope.path("days")).unwrap().count(), 3);
    for line in ["export days --partition-by day", "export days", "export flakescope.db", "export no/such.parquet"] {
        assert_eq!(flakescope.run(&words(line)).status, 2, "{line}");
    }
}

#[test]
fn an_export_or_a_backup_that_is_stopped_leaves_nothing_behind() {
    let Some(database) = Database::postgres() else { return };
    let flakescope = on(&database);
    write_builds(&flakescope, "logs", [1]);
    flakescope.ask(&words("ingest prow logs"));
    flakescope.ask(&words("db backup copy.db"));
    let files_starting = |start: &str| {
        let names = fs::read_dir(flakescope.path("")).unwrap().map(|entry| entry.unwrap().file_name());
        names.filter(|name| name.to_string_lossy().starts_with(start)).count()
    };
    let staged = || files_starting(".flakescope-");
    let is_halted =
        || sql(&database, "SELECT count(*) FROM pg_locks WHERE relation = 'failures'::regclass AND NOT granted");

    // This lock halts both commands after they have begun to write.
    let (address, lock) = (database.address.clone(), "DO $$ BEGIN LOCK failures; PERFORM pg_sleep(600); END $$");
    std::thread::spawn(move || try_sql(&address, lock));
    let holders =
        "SELECT count(*) FROM pg_locks WHERE relation = 'failures'::regclass AND mode = 'AccessExclusiveLock'";
    eventually("the table is locked", || (sql(&database, holders) == [1]).then_some(()));
    for (line, gentle) in [("export all.parquet", Signal::INT), ("db backup all.db", Signal::TERM)] {
        for signal in [gentle, Signal::KILL] {
            let waiting = is_halted();
            let mut child = flakescope.command(&words(line)).stderr(Stdio::null()).spawn().unwrap();
            eventually("it is halted", || (is_halted() > waiting).then_some(()));
            let another = || flakescope.ask(&words("export other.parquet --db copy.db"));
            another();
            assert_eq!(staged(), 1, "the work of a living process is left alone");
            kill_process(Pid::from_child(&child), signal).unwrap();
            if eventually("it has ended", || child.try_wait().unwrap()).code() != Some(2) {
                assert_eq!((signal, staged()), (Signal::KILL, 1));
                another();
            }
            assert_eq!((staged(), files_starting("all.")), (0, 0), "{line} {signal:?}");
        }
    }
}

#[test]
fn with_json_logs_the_error_that_ends_a_command_is_json_too() {
    let output = Flakescope::new().env("FLAKESCOPE_LOG_FORMAT", "json").run(&["prune"]);
    let record: serde_json::Value = serde_json::from_str(&output.stderr).unwrap();
    assert!(output.status == 2 && record["message"].as_str().unwrap().contains("no database"), "{output:?}");
}

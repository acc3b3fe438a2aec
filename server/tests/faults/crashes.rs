use std::{
    process::{Child, Command, Stdio},
    thread,
    time::Instant,
};

use fakes::postgres::{Database, Server};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::{
    assert_whole, on, replicas, runs, sql,
    support::{Flakescope, eventually},
    try_sql, words, write_builds,
};

fn start(flakescope: &Flakescope, line: &str) -> Child {
    flakescope.command(&words(line)).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

#[test]
fn an_ingest_that_is_killed_at_any_moment_loses_and_doubles_nothing() {
    let mut random = StdRng::seed_from_u64(9);
    for database in Database::both() {
        let flakescope = on(&database);
        write_builds(&flakescope, "first", 1..=40);
        write_builds(&flakescope, "rest", 41..=160);
        let began = Instant::now();
        flakescope.ask(&words("ingest prow first"));
        let (took, mut stored) = (began.elapsed(), 40);
        for _ in 0..6 {
            let mut ingest = start(&flakescope, "ingest prow rest");
            thread::sleep(took.mul_f64(random.random_range(0.2..1.6)));
            ingest.kill().and_then(|()| ingest.wait()).unwrap();
            let [all, whole] = sql(
                &database,
                "SELECT (SELECT count(*) FROM runs) UNION ALL SELECT count(*) FROM results JOIN failures USING (run_id)",
            )[..] else {
                panic!("two counts")
            };
            assert!(all >= stored && all == whole, "{all} runs after {stored}, and {whole} of them whole");
            stored = all;
        }
        flakescope.ask(&words("ingest prow rest"));
        assert_whole(&flakescope, 160);
    }
}

#[test]
fn a_first_migration_that_is_killed_is_finished_by_the_next_start() {
    let mut random = StdRng::seed_from_u64(3);
    for round in 0..5 {
        for database in Database::both() {
            let flakescope = on(&database);
            write_builds(&flakescope, "logs", [1]);
            let mut server = start(&flakescope, "serve --listen 127.0.0.1:0");
            // Not `eventually`, whose pauses are as long as a migration.
            let has_begun = || match database.address.contains("://") {
                true => try_sql(&database.address, "SELECT version FROM _sqlx_migrations").is_ok(),
                false => std::path::Path::new(&database.address).exists(),
            };
            while !has_begun() {
                assert!(server.try_wait().unwrap().is_none());
                thread::yield_now();
            }
            thread::sleep(std::time::Duration::from_micros(random.random_range(0..=round * 4000)));
            server.kill().and_then(|()| server.wait()).unwrap();
            assert_eq!(flakescope.ask(&words("ingest prow logs"))["runs_added"], 1);
            assert_eq!(sql(&database, "SELECT count(*) FROM revision"), [1]);
        }
    }
}

#[test]
fn a_full_disk_is_an_error_that_harms_nothing() {
    let flakescope = Flakescope::new();
    write_builds(&flakescope, "first", 1..=5);
    write_builds(&flakescope, "rest", 6..=200);
    flakescope.ask(&words("ingest prow first"));
    let with_room = |blocks: u32, line: &str| {
        let script = format!(r#"trap "" XFSZ; ulimit -f {blocks}; exec "$0" {line}"#);
        let mut shell = Command::new("sh");
        shell.args(["-c", &script, env!("CARGO_BIN_EXE_flakescope")]).env_remove("FLAKESCOPE_DB");
        let output = shell.current_dir(flakescope.path("")).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{line}: {output:?}");
        String::from_utf8(output.stderr).unwrap()
    };
    let error = with_room(200, "ingest prow rest");
    assert!(error.contains("database") && error.contains("disk"), "{error}");
    let stored = runs(&flakescope).len();
    assert!((5..200).contains(&stored));
    assert_whole(&flakescope, stored);

    flakescope.ask(&words("ingest prow rest"));
    assert_whole(&flakescope, 200);
    assert!(with_room(400, "db backup copy.db").contains("copy.db"));
    assert!(!flakescope.path("copy.db").exists(), "half a backup must not look like one");
}

#[test]
fn processes_that_share_a_new_database_store_each_run_once() {
    for database in Database::both() {
        let flakescope = on(&database);
        write_builds(&flakescope, "logs", 1..=60);
        let added: u64 = thread::scope(|scope| {
            let ingests = [(); 3].map(|()| scope.spawn(|| flakescope.ask(&words("ingest prow logs"))));
            ingests.map(|ingest| ingest.join().unwrap()["runs_added"].as_u64().unwrap()).iter().sum()
        });
        assert_eq!(added, 60);
        assert_whole(&flakescope, 60);
    }
}

#[test]
fn a_server_outlives_a_crash_of_postgres_and_an_ingest_can_be_run_again() {
    let Some(postgres) = Server::start() else { return };
    let database = postgres.database();
    let flakescope = on(&database);
    flakescope.write("flakescope.toml", "[[sources]]\nprow = 'logs'\n[serve]\nsync_every = '1s'\n");
    write_builds(&flakescope, "logs", [30]);
    write_builds(&flakescope, "more", 1..=20);
    let server = flakescope.serve();
    eventually("it has synced", || (replicas::runs_of(&server)? == 1).then_some(()));

    // This lock halts the ingest in the middle of its transaction, where the crash then finds it.
    let (address, lock) =
        (database.address.clone(), "DO $$ BEGIN LOCK failures IN SHARE MODE; PERFORM pg_sleep(600); END $$");
    thread::spawn(move || try_sql(&address, lock));
    let has_lock = |which: &str| {
        let locks = format!("SELECT count(*) FROM pg_locks WHERE relation = 'failures'::regclass AND {which}");
        (sql(&database, &locks) == [1]).then_some(())
    };
    eventually("the table is locked", || has_lock("mode = 'ShareLock' AND granted"));
    let mut ingest = start(&flakescope, "ingest prow more");
    eventually("the ingest is writing", || has_lock("NOT granted"));
    postgres.crash();
    assert_eq!([server.get("/readyz").status, server.get("/healthz").status], [503, 200]);
    postgres.resume();
    assert_eq!(ingest.wait().unwrap().code(), Some(2));
    eventually("it is ready again", || (server.get("/readyz").status == 200).then_some(()));
    assert_whole(&flakescope, 1);

    assert_eq!(flakescope.ask(&words("ingest prow more"))["runs_added"], 20);
    write_builds(&flakescope, "logs", [31]);
    eventually("the server syncs again", || (replicas::runs_of(&server)? == 22).then_some(()));
    assert_whole(&flakescope, 22);
}

#[test]
fn a_project_does_not_wait_for_another_that_is_being_written() {
    let Some(postgres) = Server::start() else { return };
    let database = postgres.database();
    let flakescope = on(&database);
    write_builds(&flakescope, "first", [1]);
    write_builds(&flakescope, "second", [2]);
    flakescope.ask(&words("ingest prow first --project busy"));
    // The locks that a writer of that project holds.
    let hold = "DO $$ BEGIN PERFORM 1 FROM revision FOR SHARE; UPDATE revisions SET number = number + 1; \
                PERFORM pg_sleep(600); END $$";
    let address = database.address.clone();
    thread::spawn(move || try_sql(&address, hold));
    let waits = |event: &str| {
        sql(&database, &format!("SELECT count(*) FROM pg_stat_activity WHERE wait_event = '{event}'")) == [1]
    };
    eventually("the project is locked", || waits("PgSleep").then_some(()));
    let mut same = start(&flakescope, "ingest prow second --project busy");
    eventually("its next writer waits", || waits("transactionid").then_some(()));
    assert_eq!(flakescope.ask(&words("ingest prow second --project other"))["runs_added"], 1);
    same.kill().and_then(|()| same.wait()).unwrap();
}

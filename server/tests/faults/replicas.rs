use chrono::Utc;
use fakes::{
    bucket::{Bucket, snowflake},
    files::junit,
    http::Fault,
    postgres::Database,
};

use crate::{
    on, sql,
    support::{Flakescope, Server, eventually},
};

/// Gives its id.
pub(crate) fn add_build(bucket: &Bucket, hours_ago: i64) -> String {
    let started = Utc::now().timestamp() - hours_ago * 3600;
    let build = snowflake(started).to_string();
    bucket.put_build(&format!("logs/e2e/{build}"), started, Some("SUCCESS"), Some(&junit(&[("a", None)])));
    build
}

pub(crate) fn runs_of(server: &Server) -> Option<usize> {
    server.get("/api/v1/runs").headers.get("x-total-count")?.to_str().ok()?.parse().ok()
}

pub(crate) fn syncing(database: &Database, bucket: &Bucket) -> Flakescope {
    let flakescope = on(database).env("STORAGE_EMULATOR_HOST", bucket.server.url().authority());
    let config = "[[sources]]\nprow = 'gs://ci-logs/logs/e2e'\n[serve]\nsync_every = '400ms'\n";
    flakescope.write("flakescope.toml", config);
    flakescope
}

#[test]
fn replicas_read_each_build_once_and_see_each_others_runs() {
    for database in Database::both() {
        let bucket = Bucket::start(1000);
        (2..=20).for_each(|hours| drop(add_build(&bucket, hours)));
        let flakescope = syncing(&database, &bucket);
        let replicas = [flakescope.serve(), flakescope.serve()];
        eventually("both have all runs", || replicas.iter().all(|each| runs_of(each) == Some(19)).then_some(()));
        assert_eq!(bucket.server.count("junit_01"), 19);
        add_build(&bucket, 1);
        eventually("both have the new run", || replicas.iter().all(|each| runs_of(each) == Some(20)).then_some(()));
    }
}

#[test]
fn the_source_of_a_dead_replica_is_taken_over_when_its_lease_ends() {
    for database in Database::both() {
        let bucket = Bucket::start(1000);
        let builds: Vec<_> = (1..=10).map(|hours| add_build(&bucket, hours)).collect();
        let (flakescope, hanging) = (syncing(&database, &bucket), format!("{}/artifacts/junit", builds[4]));
        bucket.server.fail(&hanging, Fault::Hang, 1);
        let first = flakescope.serve();
        eventually("the first is in its sync", || (bucket.server.count(&hanging) == 1).then_some(()));
        drop(first);

        let second = flakescope.serve();
        eventually("the second is ready", || (second.get("/readyz").status == 200).then_some(()));
        assert_eq!(bucket.server.count(&hanging), 1, "the lease still holds");
        let ends = sql(&database, "SELECT expires_ms FROM leases WHERE name LIKE 'sync/%'");
        assert!(matches!(ends[..], [end] if end <= Utc::now().timestamp_millis() + 60_000), "{ends:?}");
        // As if that minute had passed.
        sql(&database, "UPDATE leases SET expires_ms = expires_ms - 60000");
        eventually("the second has all runs", || (runs_of(&second)? == 10).then_some(()));
    }
}

use std::{
    fs,
    process::{Command, Stdio},
    thread,
    time::Instant,
};

use fakes::{files::junit, postgres::Database};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};
use sqlx::{AnyConnection, Connection};

use crate::{
    CASES,
    support::{Flakescope, eventually, program, skip},
    words, write_builds,
};

fn archiving(database: &Database, more: &str) -> Option<Flakescope> {
    if program(&["duckdb"]).is_none() {
        skip("duckdb");
        return None;
    }
    let flakescope = Flakescope::new().env("FLAKESCOPE_DB", &database.address);
    flakescope.write("flakescope.toml", format!("[archive]\nlocation = 'archive'\n{more}"));
    Some(flakescope)
}

#[track_caller]
fn duckdb(flakescope: &Flakescope, query: &str) -> Vec<Value> {
    let output = Command::new("duckdb").args(["-json", "-c", query]).current_dir(flakescope.path("")).output().unwrap();
    assert!(output.status.success(), "{query}: {output:?}");
    serde_json::from_slice(&output.stdout).unwrap_or_default()
}

/// So many runs are there, each once, and every table agrees with what `runs` says of them.
#[track_caller]
fn assert_holds(flakescope: &Flakescope, runs: usize, results: usize) {
    let query = "SELECT count(*) AS runs, count(DISTINCT run_id) AS distinct_runs,
            sum(passed + failed + skipped + retried)::int AS said, (FROM 'archive/results/*/*.parquet' SELECT count(*)) AS results,
            sum(failures) = (FROM 'archive/failures/*/*.parquet' SELECT count(*)) AS has_failures
        FROM 'archive/runs/*/*.parquet'";
    let expected =
        json!({"runs": runs, "distinct_runs": runs, "said": results, "results": results, "has_failures": true});
    let mut found = duckdb(flakescope, query).remove(0);
    found["has_failures"] = json!(found["has_failures"] == true || found["has_failures"] == "true");
    assert_eq!(found, expected);
}

fn files_of(flakescope: &Flakescope, table: &str) -> usize {
    duckdb(flakescope, &format!("FROM glob('archive/{table}/*/*.parquet')")).len()
}

#[test]
fn each_run_is_there_once_through_late_parts_deletions_and_pruning() {
    for database in Database::both() {
        let Some(flakescope) = archiving(&database, "") else { return };
        let ask = |line: &str| flakescope.ask(&words(line));
        for job in ["e2e", "upgrade", "scale"] {
            write_builds(&flakescope, job, job, [1, 2, 60, 61]);
            ask(&format!("ingest prow {job}"));
            ask(&format!("ingest prow {job} --days 99"));
            ask("archive sync");
        }
        assert_holds(&flakescope, 12, 12 * CASES);
        assert_eq!(files_of(&flakescope, "results"), 4, "a day's runs are gathered in one file");
        assert_eq!(ask("archive sync")["runs_written"], 0);

        // The second shard began on the day before.
        let upload = |shard: u32, started: &str| {
            flakescope.write("junit.xml", junit(&[(&format!("in shard {shard}"), None)]));
            ask(&format!("ingest junit junit.xml --job unit --run-id 7 --shard {shard}/3 --started {started}"))
        };
        upload(1, "2026-01-02T00:10:00Z");
        ask("archive sync");
        upload(2, "2026-01-01T23:50:00Z");
        ask("archive sync");
        assert_holds(&flakescope, 13, 12 * CASES + 2);

        let old = ask("report runs --days 99 --job scale").as_array().unwrap().last().unwrap()["id"].clone();
        assert_eq!(ask("prune --keep-days 30")["runs"], 7);
        assert_eq!(ask("ingest prow e2e --days 99")["runs_added"], 0, "what is pruned is not stored again");
        assert!(upload(3, "2026-01-01T23:55:00Z")["problems"][0]["what"].as_str().unwrap().contains("archive"));
        ask(&format!("db delete --run {}", old.as_str().unwrap()));
        write_builds(&flakescope, "late", "late", [61]);
        ask("ingest prow late --days 99 --project other");
        let synced = ask("archive sync");
        assert_eq!([&synced["runs_written"], &synced["runs_removed"], &synced["pruned_runs"]], [1, 1, 6]);
        assert_holds(&flakescope, 13, 12 * CASES + 2);

        ask("db delete --project default");
        ask("archive sync");
        assert_holds(&flakescope, 1, CASES);
        assert_eq!(files_of(&flakescope, "steps"), 1);
    }
}

#[test]
fn nothing_is_pruned_before_it_is_archived() {
    let database = Database::sqlite();
    let Some(flakescope) = archiving(&database, "") else { return };
    write_builds(&flakescope, "first", "e2e", [60]);
    write_builds(&flakescope, "second", "e2e", [61]);
    flakescope.ask(&words("ingest prow first --days 99"));
    flakescope.write("archive", "a file is in the way");
    assert_eq!(flakescope.run(&words("prune --keep-days 1")).status, 2);
    fs::remove_file(flakescope.path("archive")).unwrap();
    assert_eq!(flakescope.ask(&words("archive sync"))["runs_written"], 1);

    // Someone without the config cannot prune what is not archived either.
    flakescope.write("other.toml", "").ask(&words("ingest prow second --days 99"));
    assert_eq!(flakescope.ask(&words("prune --keep-days 1 --config other.toml"))["runs"], 1);
    assert_eq!(flakescope.ask(&words("archive status"))["waiting_runs"], 1);

    let moved = flakescope
        .write("other.toml", "[archive]\nlocation = 'new'")
        .run(&words("prune --keep-days 1 --config other.toml"));
    assert!(moved.status == 2 && moved.stderr.contains("only copy"), "{moved:?}");
    flakescope.ask(&words("ingest prow first --days 99 --db other.db"));
    let foreign = flakescope.run(&words("archive sync --db other.db"));
    assert!(foreign.status == 2 && foreign.stderr.contains("another database"), "{foreign:?}");
    flakescope.ask(&words("archive detach"));
    assert_eq!(flakescope.ask(&words("archive sync --config other.toml"))["archived_runs"], 1);
}

#[tokio::test]
async fn a_sync_that_is_killed_at_any_moment_is_finished_by_serve() {
    let (database, mut random) = (Database::sqlite(), StdRng::seed_from_u64(4));
    let Some(flakescope) = archiving(&database, "results_per_file = 150\nevery = '200ms'") else { return };
    sqlx::any::install_default_drivers();
    let mut took = None;
    for round in 0..7 {
        let job = format!("job-{round}");
        write_builds(&flakescope, &job, &job, 1..=6);
        flakescope.ask(&["ingest", "prow", &job]);
        let began = Instant::now();
        let mut sync = flakescope.command(&words("archive sync")).stdout(Stdio::null()).spawn().unwrap();
        if let Some(took) = took {
            thread::sleep(std::time::Duration::mul_f64(took, random.random_range(0.3..1.2)));
            sync.kill().unwrap();
        }
        sync.wait().unwrap();
        took.get_or_insert(began.elapsed());
        let twice = "FROM 'archive/results/*/*.parquet' SELECT run_id GROUP BY run_id, position HAVING count(*) > 1";
        assert_eq!(duckdb(&flakescope, twice), [(); 0].map(|()| json!(0)));
        // As if its lease had run out.
        let mut connection = AnyConnection::connect(&format!("sqlite://{}", database.address)).await.unwrap();
        sqlx::query("DELETE FROM leases").execute(&mut connection).await.unwrap();
    }
    let _server = flakescope.serve();
    eventually("all is archived", || (flakescope.ask(&words("archive status"))["waiting_runs"] == 0).then_some(()));
    assert_holds(&flakescope, 42, 42 * CASES);
    assert_eq!(files_of(&flakescope, "runs"), 6 * 3);
}

#[test]
fn the_manuals_queries_run_and_an_export_has_the_same_rows() {
    let database = Database::sqlite();
    let Some(flakescope) = archiving(&database, "") else { return };
    write_builds(&flakescope, "all", "e2e", 1..=28);
    flakescope.ask(&words("ingest prow all"));
    flakescope.ask(&words("archive sync"));
    let queries = include_str!("../../../docs/reference/archive.md").split("```sql\n").skip(1);
    let answers = Vec::from_iter(queries.map(|query| duckdb(&flakescope, query.split("```").next().unwrap())));
    assert_eq!(answers.len(), 5);
    assert_eq!(
        [&answers[0][0]["test"], &answers[1][0]["category"], &answers[2][0]["region"]],
        ["gpu", "sku_unavailable", "westus2"]
    );
    assert_eq!([&answers[3][0]["step"], &answers[4][0]["job"]], ["Waiting for nodes", "e2e"]);

    for table in ["results", "runs", "failures", "steps"] {
        let rows = flakescope.ask(&words(&format!("export {table}.parquet --table {table}")))[table].clone();
        let both =
            format!("FROM '{table}.parquet' INTERSECT ALL FROM 'archive/{table}/*/*.parquet' SELECT * EXCLUDE day");
        assert_eq!(json!(duckdb(&flakescope, &both).len()), rows, "{table}");
        assert_ne!(rows, 0);
    }
}

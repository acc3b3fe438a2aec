//! A database of format 2 whose tests are now read in another way, upgraded in place on each engine.

use std::fs;

use fakes::postgres::Database;
use serde_json::{Value, json};
use sqlx::{AnyConnection, Connection};

use crate::{block_on, column, on, runs, sql, support::Flakescope, words};

/// See `fixtures/write-format-2-dialects`. It has 12 runs each of unittest, gotestsum, Mocha and Playwright.
const FORMAT_2: &[u8] = include_bytes!("fixtures/format-2-dialects.db");

/// The file, and the same rows in a PostgreSQL database that no later release has touched.
fn released_databases() -> Vec<Database> {
    let file = Database::sqlite();
    fs::write(&file.address, FORMAT_2).unwrap();
    let copy = Database::postgres().inspect(|copy| {
        sqlx::any::install_default_drivers();
        block_on(async {
            let mut connection = AnyConnection::connect(&copy.address).await.unwrap();
            migrations::POSTGRES.run_to(2, &mut connection).await.unwrap();
        });
        sql(copy, "DELETE FROM revision");
        for table in ["revision", "tests", "runs", "results", "failures", "documents", "signatures"] {
            let texts = |select: String| column::<String>(&file.address, &select).unwrap();
            let literal =
                |name: &String| format!("iif(typeof({name}) = 'blob', '''\\x' || hex({name}) || '''', quote({name}))");
            let names = texts(format!("SELECT name FROM pragma_table_info('{table}')"));
            let row = names.iter().map(literal).collect::<Vec<_>>().join(" || ', ' || ");
            for values in texts(format!("SELECT {row} FROM {table}")) {
                sql(copy, &format!("INSERT INTO {table} ({}) VALUES ({values})", names.join(", ")));
            }
        }
        for table in ["tests", "signatures"] {
            sql(copy, &format!("SELECT setval(pg_get_serial_sequence('{table}', 'number'), max(number)) FROM {table}"));
        }
    });
    [file].into_iter().chain(copy).collect()
}

fn ids(database: &Database, table: &str) -> Vec<String> {
    sql(database, &format!("SELECT id FROM {table} ORDER BY id")).iter().map(|id| format!("{id:016x}")).collect()
}

fn tests_named(flakescope: &Flakescope, name: &str) -> Vec<Value> {
    let rows = flakescope.ask(&words("report tests"));
    rows.as_array().unwrap().iter().filter(|row| row["name"] == name).cloned().collect()
}

fn ingest(flakescope: &Flakescope, job: &str, day: u32) -> Value {
    let report = format!("{}/../ingest/tests/dialects/fixtures/reports/{job}.xml", env!("CARGO_MANIFEST_DIR"));
    let run = format!("--job {job} --run-id {day} --branch main --commit c{day} --started 2026-03-{day}");
    flakescope.ask(&[&["ingest", "junit", &report][..], &words(&run)].concat())
}

#[test]
fn every_id_and_decision_outlives_the_upgrade_and_the_reports_that_follow() {
    for database in released_databases() {
        let (flakescope, run_ids, test_ids) = (on(&database), ids(&database, "runs"), ids(&database, "tests"));
        let assert_kept = || {
            let server = flakescope.serve();
            for (list, id) in run_ids.iter().map(|id| ("runs", id)).chain(test_ids.iter().map(|id| ("tests", id))) {
                assert_eq!(server.get(&format!("/api/v1/{list}/{id}")).status, 200, "{list} {id}");
            }
            assert_eq!(flakescope.ask(&words("quarantine list"))[0]["reason"], "a race in the till");
            let advice = flakescope.ask(&words("recommend --all"));
            let dismissed =
                advice.as_array().unwrap().iter().filter(|advice| advice["dismissed_because"] == "being fixed");
            assert_eq!(dismissed.count(), 1, "{advice:#}");
        };
        assert_kept();
        assert_eq!(
            json!(tests_named(&flakescope, "test_breaks").iter().map(|row| &row["failed"]).collect::<Vec<_>>()),
            json!([12])
        );

        for job in ["unittest", "gotestsum", "mocha", "playwright"] {
            let [again, next] = [21, 22].map(|day| ingest(&flakescope, job, day));
            assert_eq!(
                json!([again["runs_added"], again["results_added"], next["runs_added"]]),
                json!([0, 0, 1]),
                "{job}"
            );
        }
        assert_kept();
        assert_eq!(runs(&flakescope).len(), run_ids.len() + 4);
        for name in ["test_adds", "TestAdds", "Cart when empty adds"] {
            assert_eq!(
                json!(tests_named(&flakescope, name).iter().map(|row| &row["passed"]).collect::<Vec<_>>()),
                json!([13]),
                "{name}"
            );
        }
        let retried = &tests_named(&flakescope, "TestFlakes/totals")[0];
        assert_eq!(json!([retried["status"], retried["flakes"]]), json!(["flaky", 13]));
    }
}

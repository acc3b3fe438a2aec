//! Migrations: the same on both engines, never edited, and never run backwards.

use std::fs;

use fakes::postgres::Database;
use store::{Access, Store};

use crate::{block_on, on, sql, words, write_builds};

#[test]
fn both_engines_have_the_same_tables_and_columns() {
    let schemas = Database::both().into_iter().map(|database| {
        block_on(async {
            let store = Store::open(&database.address.parse().unwrap(), Access::Create).await.unwrap();
            let schema = store.schema().await.unwrap();
            store.close().await;
            schema
        })
    });
    let schemas: Vec<_> = schemas.collect();
    assert!(schemas[0].contains_key("runs"));
    assert_eq!(schemas.first(), schemas.last());
}

#[test]
fn a_database_from_a_newer_release_is_refused_untouched() {
    for database in Database::both() {
        let flakescope = on(&database);
        write_builds(&flakescope, "old", [2]);
        write_builds(&flakescope, "new", [1]);
        flakescope.ask(&words("ingest prow old"));
        let future = "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
                      SELECT 9999, 'future', success, checksum, 0 FROM _sqlx_migrations WHERE version = 1";
        sql(&database, future);
        let state = || (sql(&database, "SELECT number FROM revision"), fs::read(&database.address).ok());
        let before = state();
        for line in ["ingest prow new", "report tests", "prune --keep-days 1", "serve --listen 127.0.0.1:0"] {
            let output = flakescope.run(&words(line));
            assert!(output.status == 2 && output.stderr.contains("upgrade flakescope"), "{line}: {output:?}");
        }
        assert!(before == state());
    }
}

/// The start of each released migration's SHA-384. Add to these lists; never change an entry.
const SQLITE_MIGRATIONS: [&str; 2] = ["57ca081b9c05b854", "2775b6c51a8d9459"];
const POSTGRES_MIGRATIONS: [&str; 2] = ["6b9b34c944c50a62", "3b5e955978c64930"];

#[test]
fn no_released_migration_was_edited() {
    let engines = [(&SQLITE_MIGRATIONS, "lower(hex(checksum))"), (&POSTGRES_MIGRATIONS, "encode(checksum, 'hex')")];
    for (database, (released, checksum)) in Database::both().iter().zip(engines) {
        let flakescope = on(database);
        write_builds(&flakescope, "logs", [1]);
        flakescope.ask(&words("ingest prow logs"));
        for (start, version) in released.iter().zip(1..) {
            let found =
                sql(database, &format!("SELECT version FROM _sqlx_migrations WHERE {checksum} LIKE '{start}%'"));
            assert_eq!(found, [version], "put the change into a new migration");
        }
    }
}

//! What goes wrong in production, and the commands that look after a database, through the built binary.
#![allow(clippy::unwrap_used, reason = "a test should stop at its first surprise")]

#[path = "../support/mod.rs"]
mod support;

mod admin;
mod crashes;
mod fixture;
mod formats;
mod released;
mod replicas;
mod upgrade;

use chrono::Utc;
use fakes::{files::junit, postgres::Database};
use serde_json::{Value, json};
use sqlx::{Any, AnyConnection, AssertSqlSafe, Connection, Decode, Type};
use support::Flakescope;

/// In each build.
const CASES: usize = 40;

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

fn on(database: &Database) -> Flakescope {
    Flakescope::new().env("FLAKESCOPE_DB", &database.address)
}

/// Prow builds of the job `e2e` below `folder`, each named by its age in hours, with one failing test of its own.
fn write_builds(flakescope: &Flakescope, folder: &str, ages: impl IntoIterator<Item = i64>) {
    for hours in ages {
        let (started, own) = (Utc::now().timestamp() - hours * 3600, format!("only in {hours}"));
        let names: Vec<_> = (1..CASES).map(|number| format!("test {number}")).collect();
        let message = if hours > 1000 { "the old disk is full" } else { "connection refused" };
        let cases: Vec<_> = names.iter().map(|name| (name.as_str(), None)).chain([(&*own, Some(message))]).collect();
        let file = |name| format!("{folder}/logs/e2e/{hours}/{name}");
        flakescope
            .write(&file("started.json"), json!({ "timestamp": started }).to_string())
            .write(&file("finished.json"), json!({ "timestamp": started + 60, "result": "FAILURE" }).to_string())
            .write(&file("artifacts/junit_01.xml"), junit(&cases));
    }
}

fn runs(flakescope: &Flakescope) -> Vec<Value> {
    serde_json::from_value(flakescope.ask(&words("report runs --days 9999"))).unwrap()
}

/// Exactly that many builds are stored, each with all of its results.
#[track_caller]
fn assert_whole(flakescope: &Flakescope, count: usize) {
    let runs = runs(flakescope);
    assert_eq!(runs.len(), count);
    assert!(runs.iter().all(|run| run["passed"] == CASES - 1 && run["failed"] == 1), "{runs:?}");
}

fn block_on<F: Future>(work: F) -> F::Output {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

/// Behind the binary's back. Gives the first column.
fn try_sql(address: &str, statement: &str) -> sqlx::Result<Vec<i64>> {
    column(address, statement)
}

fn column<T>(address: &str, statement: &str) -> sqlx::Result<Vec<T>>
where
    T: for<'r> Decode<'r, Any> + Type<Any> + Send + Unpin,
{
    sqlx::any::install_default_drivers();
    let url = if address.contains("://") { address.into() } else { format!("sqlite://{address}") };
    block_on(async {
        let mut connection = AnyConnection::connect(&url).await?;
        let rows = sqlx::query_scalar(AssertSqlSafe(statement)).fetch_all(&mut connection).await;
        connection.close().await.and(rows)
    })
}

#[track_caller]
fn sql(database: &Database, statement: &str) -> Vec<i64> {
    try_sql(&database.address, statement).unwrap()
}

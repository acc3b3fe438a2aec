//! Storing and loading runs, on both engines.
#![allow(clippy::unwrap_used)]

use std::sync::Arc;

use chrono::TimeDelta;
use fakes::postgres::Database;
use flakescope_store::{Access, Document, Error, HistoryLoader, Inserted, Job, Rename, Selection, Store};
use model::*;
use serde::{Deserialize, Serialize};

async fn open(database: &Database) -> Store {
    Store::open(&database.address.parse().unwrap(), Access::Create).await.unwrap()
}

fn day(number: i64) -> Time {
    Time::UNIX_EPOCH + TimeDelta::days(20_000 + number)
}

fn record(build: i64, tests: &[(&str, Outcome)]) -> RunRecord {
    let result = |(name, outcome): &(&str, Outcome)| TestResult {
        test: Arc::new(Test::new("e2e", "e2e", *name)),
        outcome: *outcome,
        duration_s: (*outcome != Outcome::Skipped).then_some(12.5),
        detail: (*outcome == Outcome::Failed).then(|| {
            Box::new(Detail {
                region: Some(Dimension::new("eastus", "resource")),
                steps: vec![Step { text: "wait".into(), duration_s: Some(60.0), limit_s: Some(60.0), failed: true }],
                failure: Some(Failure { message: format!("{name}: '); DROP TABLE runs; --\0"), ..Failure::default() }),
                ..Detail::default()
            })
        }),
    };
    let key = RunKey { project: "widgets".into(), job: "periodic".into(), build: build.to_string(), attempt: 1 };
    RunRecord {
        run: Run { key, origin: Origin::Prow, branch: Some("main".into()), started: day(build), ..Run::default() },
        results: tests.iter().map(result).collect(),
        failures: ["first", "second"].map(|message| Failure { message: message.into(), ..Failure::default() }).into(),
    }
}

async fn everything(store: &Store) -> History {
    HistoryLoader::default().load(store, &Window::ALL.into()).await.unwrap()
}

const MIXED: &[(&str, Outcome)] =
    &[("a", Outcome::Passed), ("b", Outcome::Failed), ("b", Outcome::Retried), ("c", Outcome::Skipped)];

#[tokio::test]
async fn a_run_comes_back_whole_and_is_stored_once() {
    for database in Database::both() {
        let store = open(&database).await;
        let inserted = store.insert(vec![record(1, MIXED), record(1, MIXED), record(2, &[])]).await.unwrap();
        assert_eq!(inserted, Inserted { runs_added: 2, runs_known: 1, results_added: 4, refused: Vec::new() });
        let revision = store.revision().await.unwrap();
        let again = open(&database).await.insert(vec![record(1, MIXED)]).await.unwrap();
        assert_eq!(again, Inserted { runs_known: 1, ..Inserted::default() });
        assert_eq!(store.revision().await.unwrap(), revision);

        let (loaded, expected) = (everything(&store).await, History::from_iter([record(1, MIXED), record(2, &[])]));
        assert_eq!(loaded.tests, expected.tests);
        // Through Debug, since an unknown duration is NaN.
        assert_eq!(format!("{:?}", loaded.runs), format!("{:?}", expected.runs));
        assert_eq!(store.run(record(2, &[]).run.id()).await.unwrap(), Some(record(2, &[]).run));
    }
}

#[tokio::test]
async fn the_richer_reading_wins_in_either_order() {
    let grid = || {
        let mut record = record(1, &[("a", Outcome::Passed)]);
        record.run.origin = Origin::TestGrid;
        record
    };
    for order in [[grid(), record(1, MIXED)], [record(1, MIXED), grid()]] {
        for database in Database::both() {
            let (store, mut loader) = (open(&database).await, HistoryLoader::default());
            let mut history = History::default();
            for record in order.clone() {
                store.insert(vec![record]).await.unwrap();
                history = loader.load(&store, &Window::ALL.into()).await.unwrap();
            }
            let runs: Vec<_> = history.runs.iter().map(|stored| (stored.run.origin, stored.outcomes.len())).collect();
            assert_eq!(runs, [(Origin::Prow, 4)]);
        }
    }
}

#[tokio::test]
async fn a_selection_keeps_projects_and_times_apart() {
    for database in Database::both() {
        let store = open(&database).await;
        let mut other = record(9, MIXED);
        other.run.key.project = "gadgets".into();
        other.run.pull = Some(PullRequest { number: 7, head: None });
        store.insert(vec![record(1, MIXED), record(5, MIXED), other]).await.unwrap();
        assert_eq!(everything(&store).await.tests.len(), 6);
        assert_eq!(store.newest_start(Some("widgets")).await.unwrap(), Some(day(5)));
        assert_eq!(store.newest_start(None).await.unwrap(), Some(day(9)));
        assert_eq!(store.newest_start_on(None, "main", day(99)).await.unwrap(), Some(day(5)));
        assert_eq!(store.newest_start_on(None, "main", day(0)).await.unwrap(), None);
        assert_eq!(store.projects().await.unwrap(), ["gadgets", "widgets"]);
        assert_eq!(store.runs_of_pull(None, 7).await.unwrap().len(), 1);
        assert_eq!(store.runs_of_pull(Some("widgets"), 7).await.unwrap().len(), 0);

        let selection = Selection { project: Some("widgets".into()), ..Window::ending(day(9), 5).into() };
        let history = HistoryLoader::default().without_durations().load(&store, &selection).await.unwrap();
        assert_eq!(history.runs.iter().map(|stored| stored.run.started).collect::<Vec<_>>(), [day(5)]);
        assert_eq!(history.runs[0].result(0).duration_s(), None);
    }
}

#[tokio::test]
async fn a_renamed_test_keeps_its_past() {
    for database in Database::both() {
        let store = open(&database).await;
        let runs =
            ["old", "newer", "newest"].iter().zip(1..).map(|(name, build)| record(build, &[(name, Outcome::Passed)]));
        store.insert(runs.collect()).await.unwrap();
        let renames =
            [("newer", "newest"), ("old", "newer")].map(|(from, to)| Rename { from: from.into(), to: to.into() });
        let history = HistoryLoader::new(renames.into()).load(&store, &Window::ALL.into()).await.unwrap();
        assert_eq!(history.tests.iter().map(|stored| stored.test.name()).collect::<Vec<_>>(), ["newest"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn writers_that_race_from_the_first_migration_store_each_run_once() {
    for database in Database::both() {
        let write = async || open(&database).await.insert((0..20).map(|build| record(build, MIXED)).collect()).await;
        let (a, b, c) = tokio::join!(write(), write(), write());
        assert_eq!([a, b, c].into_iter().map(|inserted| inserted.unwrap().runs_added).sum::<usize>(), 20);
    }
}

#[tokio::test]
async fn reading_a_missing_database_says_how_to_fill_it() {
    for database in Database::both() {
        let error = Store::open(&database.address.parse().unwrap(), Access::Existing).await.unwrap_err();
        assert!(matches!(error, Error::Missing { .. }) && error.to_string().contains("flakescope ingest"), "{error}");
    }
}

#[tokio::test]
async fn a_database_from_a_newer_release_is_refused() {
    for database in Database::both() {
        open(&database).await.close().await;
        let url = if database.address.contains("://") {
            database.address.clone()
        } else {
            format!("sqlite://{}", database.address)
        };
        let pool = sqlx::AnyPool::connect(&url).await.unwrap();
        sqlx::query("UPDATE _sqlx_migrations SET version = 9999 WHERE version = 1").execute(&pool).await.unwrap();
        pool.close().await;
        let before = std::fs::read(&database.address).ok();
        let error = Store::open(&database.address.parse().unwrap(), Access::Create).await.unwrap_err();
        assert!(matches!(error, Error::Newer { found: 9999, .. }), "{error}");
        assert_eq!(std::fs::read(&database.address).ok(), before);
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Note(String);

impl Document for Note {
    const KIND: &'static str = "note";
}

impl Job for Note {
    const QUEUE: &'static str = "notes";
}

#[tokio::test]
async fn documents_are_kept_by_project_and_name() {
    for database in Database::both() {
        let store = open(&database).await;
        for (project, text) in [("a", "old"), ("a", "new"), ("b", "other")] {
            store.put(project, "name", &Note(text.into())).await.unwrap();
        }
        assert_eq!(store.get("a", "name").await.unwrap(), Some(Note("new".into())));
        store.remove::<Note>("a", "name").await.unwrap();
        assert_eq!(store.all::<Note>(None).await.unwrap(), [Note("other".into())]);
        assert_eq!(store.all::<Note>(Some("a")).await.unwrap(), []);
    }
}

#[tokio::test]
async fn the_task_of_a_dead_worker_is_taken_over_once_its_lease_ends() {
    for database in Database::both() {
        let store = open(&database).await;
        assert!(store.enqueue("delivery", &Note("x".into()), day(0)).await.unwrap());
        let dead = store.claim::<Note>(day(0), day(2)).await.unwrap().unwrap();
        assert!(store.claim::<Note>(day(1), day(3)).await.unwrap().is_none());
        let heir = store.claim::<Note>(day(2), day(4)).await.unwrap().unwrap();
        assert!(!store.finish(&dead, day(3)).await.unwrap());
        assert!(store.postpone(&heir, day(5)).await.unwrap());
        assert!(store.claim::<Note>(day(4), day(6)).await.unwrap().is_none());
        assert!(store.finish(&heir, day(3)).await.unwrap());
        assert!(!store.enqueue("delivery", &Note("x".into()), day(0)).await.unwrap());
        assert!(store.claim::<Note>(day(9), day(10)).await.unwrap().is_none());
    }
}

#[tokio::test]
async fn a_lease_has_one_holder_at_a_time() {
    for database in Database::both() {
        let store = open(&database).await;
        let take = async |holder, now| store.lease("sync", holder, day(now), day(now + 2)).await.unwrap();
        assert!(take("a", 0).await && take("a", 1).await);
        assert!(!take("b", 2).await);
        assert!(take("b", 3).await);
        store.release("sync", "a").await.unwrap();
        assert!(!take("a", 3).await);
        store.release("sync", "b").await.unwrap();
        assert!(take("a", 3).await);
    }
}

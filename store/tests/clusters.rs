//! Cluster memberships and the rewriting of failures, on both engines.
#![allow(clippy::unwrap_used)]

use fakes::postgres::Database;
use flakescope_store::{
    Access, HistoryLoader, Store,
    clusters::{Bookmark, Membership},
};
use model::{Category, Failure, Id, Run, RunKey, RunRecord, Window};

async fn open(database: &Database) -> Store {
    Store::open(&database.address.parse().unwrap(), Access::Create).await.unwrap()
}

fn member(signature: &str, cluster: &str, sketch: &[u8]) -> Membership {
    Membership { signature: Id::of([signature]), cluster: Id::of([cluster]), sketch: sketch.into() }
}

fn record(build: u32, failures: usize, provisional: bool) -> RunRecord {
    let failure = |n| Failure { message: format!("error {n}, provisional: {provisional}"), ..Failure::default() };
    let run = Run { key: RunKey { build: build.to_string(), ..RunKey::default() }, provisional, ..Run::default() };
    RunRecord { run, results: Vec::new(), failures: (0..failures).map(failure).collect() }
}

#[tokio::test]
async fn the_first_cluster_of_a_signature_stands() {
    for database in Database::both() {
        let (one, other, mut bookmark) = (open(&database).await, open(&database).await, Bookmark::default());
        let first = member("a", "a", &[1, 0, 255]);
        one.add_memberships(vec![first.clone(), first.clone()]).await.unwrap();
        assert_eq!(other.memberships(&mut bookmark).await.unwrap(), std::slice::from_ref(&first));

        let stored = other.add_memberships(vec![member("a", "z", &[]), member("b", "a", &[])]).await.unwrap();
        assert!(stored.contains(&first) && stored.len() == 2, "{stored:?}");
        assert_eq!(other.memberships(&mut bookmark).await.unwrap(), [member("b", "a", &[])]);
        assert_eq!(other.memberships(&mut bookmark).await.unwrap(), []);
    }
}

#[tokio::test]
async fn every_failure_is_visited_once_and_a_loaded_history_sees_the_change() {
    for database in Database::both() {
        let (store, mut loader) = (open(&database).await, HistoryLoader::default());
        store.insert((0..3).map(|build| record(build, 250, false)).collect()).await.unwrap();
        loader.load(&store, &Window::ALL.into()).await.unwrap();

        let (mut page, mut visited) = (store.failures_of(None, None).await.unwrap(), 0);
        let revision = store.revision().await.unwrap();
        assert_eq!((store.update_failures(&page).await.unwrap(), store.revision().await.unwrap()), (0, revision));
        while !page.is_empty() {
            page.iter_mut().for_each(|each| each.failure.symptom.category = Category::Quota);
            visited += page.len();
            assert_eq!(store.update_failures(&page).await.unwrap(), page.len());
            page = store.failures_of(None, page.last()).await.unwrap();
        }
        assert_eq!(visited, 750);
        let history = loader.load(&store, &Window::ALL.into()).await.unwrap();
        let failures = history.runs.iter().flat_map(|run| &run.failures);
        assert_eq!(failures.filter(|failure| failure.category() == Category::Quota).count(), 750);
    }
}

#[tokio::test]
async fn a_run_that_was_replaced_meanwhile_keeps_its_new_failures() {
    for database in Database::both() {
        let store = open(&database).await;
        store.insert(vec![record(1, 1, true)]).await.unwrap();
        let mut page = store.failures_of(None, None).await.unwrap();
        page[0].failure.symptom.category = Category::Quota;
        store.insert(vec![record(1, 1, false)]).await.unwrap();
        assert_eq!(store.update_failures(&page).await.unwrap(), 0);
        assert_eq!(store.failures_of(None, None).await.unwrap()[0].failure, record(1, 1, false).failures[0]);
    }
}

use fakes::{
    bucket::Bucket,
    files::junit,
    testgrid::{State, Tab, TestGrid},
};
use flakescope_ingest::sources::{Error, prow, testgrid};
use model::{Origin, Outcome};

use crate::{Kept, hours_ago, http};

fn tab() -> Tab {
    let row = |name: &str, cells: [(u8, &'static str); 4]| (name.to_owned(), cells.to_vec());
    Tab {
        name: "e2e 1.2".into(),
        folder: "ci-logs/logs/e2e-1.2".into(),
        columns: [("4", 1), ("3", 2), ("2", 3), ("1", 900)]
            .map(|(id, hours)| (id.into(), hours_ago(hours).timestamp()))
            .into(),
        rows: vec![
            row("e2e-1.2.Overall", [(4, ""), (12, ""), (1, ""), (1, "")]),
            row("Shop suite.pays with v1.2", [(0, ""), (12, "no receipt"), (13, "1/2 runs passed: slow"), (1, "")]),
            row("[shop.io] has no suite", [(0, ""), (0, ""), (3, "skipped"), (1, "")]),
            row("example.test/shop.TestCart", [(0, ""), (1, ""), (1, ""), (1, "")]),
        ],
    }
}

async fn sync(
    kept: &mut Kept,
    grid: &TestGrid,
    path: &str,
    follow: Option<prow::Access>,
) -> Result<Vec<String>, Error> {
    let (location, options) =
        (format!("{}{path}", grid.server.url()).parse().unwrap(), testgrid::Options { api: None, follow });
    kept.pass(
        |sender, mut cursor| async move { testgrid::ingest(&sender, &http(), &location, &options, &mut cursor).await },
    )
    .await
}

#[tokio::test]
async fn the_table_endpoint_and_the_v1_api_give_the_same_runs() {
    for (has_only_v1, path) in [(false, "shop"), (false, "shop#e2e%201.2"), (true, "shop")] {
        let (grid, mut kept) =
            (TestGrid::start(State { tabs: vec![tab()], has_only_v1, update: None }), Kept::default());
        let folders = sync(&mut kept, &grid, path, None).await.unwrap();
        assert_eq!(kept.outcomes(), ["passed whole 3", "failed whole 2", "unknown none 0"]);
        assert!(kept.records.iter().all(|record| record.run.key.job == "e2e-1.2") && kept.records[2].run.provisional);
        let results: Vec<_> =
            kept.records[0].results.iter().map(|r| (r.test.suite(), r.test.name(), r.outcome)).collect();
        let expected = [
            ("Shop suite", "pays with v1.2", Outcome::Retried),
            ("", "[shop.io] has no suite", Outcome::Skipped),
            ("example.test/shop", "TestCart", Outcome::Passed),
        ];
        assert_eq!(results, expected);
        assert_eq!(kept.records[1].results[0].detail.as_ref().unwrap().failure.as_ref().unwrap().message, "no receipt");
        if !has_only_v1 {
            let run = &kept.records[0].run;
            assert_eq!(folders, ["gs://ci-logs/logs/e2e-1.2"]);
            assert_eq!(run.url.as_deref(), Some("https://prow.example.test/view/gs/ci-logs/logs/e2e-1.2/2"));
            assert_eq!(run.commit.as_deref(), Some("abc1234def"));
        }
    }
}

#[tokio::test]
async fn a_grid_that_shifts_between_two_calls_is_read_again() {
    let mut earlier = tab();
    earlier.columns.remove(0);
    let (grid, mut kept) =
        (TestGrid::start(State { tabs: vec![earlier], has_only_v1: true, update: Some(tab()) }), Kept::default());
    sync(&mut kept, &grid, "shop", None).await.unwrap();
    assert_eq!(kept.outcomes(), ["passed whole 3", "failed whole 2", "unknown none 0"]);
}

#[tokio::test]
async fn following_takes_from_the_tab_only_what_the_bucket_lacks() {
    let (grid, bucket, mut kept) =
        (TestGrid::start(State { tabs: vec![tab()], ..State::default() }), Bucket::start(9), Kept::default());
    bucket.put_build("logs/e2e-1.2/2", hours_ago(3).timestamp(), Some("SUCCESS"), Some(&junit(&[("a", None)])));
    sync(&mut kept, &grid, "shop", Some(crate::prow::access(&bucket))).await.unwrap();
    let origins: Vec<_> = kept.records.iter().map(|record| record.run.origin).collect();
    assert_eq!(origins, [Origin::Prow, Origin::TestGrid, Origin::TestGrid]);
}

#[tokio::test]
async fn a_wrong_tab_says_what_to_check() {
    let grid = TestGrid::start(State { tabs: vec![tab()], ..State::default() });
    let error = sync(&mut Kept::default(), &grid, "shop#other", None).await.unwrap_err();
    assert!(error.to_string().contains("Check the names of the dashboard and the tab"), "{error}");
}

use std::sync::Arc;

use chrono::TimeDelta;
use fakes::{
    bucket::{ACCESS_KEY, Bucket, snowflake},
    files::{gzip, junit},
    http::{ALWAYS, Fault, Reply},
};
use flakescope_ingest::sources::{Error, prow};
use model::{Category, PullRequest, Secret, Trigger};
use remote::bucket::{Gcs, GoogleCredentials, S3, Service};
use serde_json::json;

use crate::{Kept, hours_ago, http};

const JOB: &str = "gs://ci-logs/logs/e2e";

pub(crate) fn access(bucket: &Bucket) -> prow::Access {
    prow::Access {
        http: http(),
        service: Some(Service::Gcs(Arc::new(Gcs::new(bucket.server.url(), None)))),
        deck: None,
    }
}

async fn sync_with(kept: &mut Kept, access: prow::Access, location: &str) -> Result<(), Error> {
    kept.pass(|sender, mut cursor| async move {
        prow::ingest(&sender, &access, &location.parse().unwrap(), &mut cursor).await
    })
    .await
}

async fn sync(kept: &mut Kept, bucket: &Bucket, location: &str) {
    sync_with(kept, access(bucket), location).await.unwrap();
}

fn passing() -> String {
    junit(&[("a", None)])
}

/// Gives its folder.
fn add(bucket: &Bucket, hours: i64, result: Option<&str>, report: Option<&str>) -> String {
    let started = hours_ago(hours).timestamp();
    let folder = format!("logs/e2e/{}", snowflake(started));
    bucket.put_build(&folder, started, result, report);
    folder
}

#[tokio::test]
async fn each_kind_of_build_has_its_own_outcome() {
    let (bucket, mut kept, report) = (Bucket::start(3), Kept::default(), passing());
    add(&bucket, 40 * 24, Some("SUCCESS"), Some(&report));
    add(&bucket, 90, None, None);
    add(&bucket, 9, Some("SUCCESS"), Some(&report));
    add(&bucket, 8, Some("FAILURE"), Some(&junit(&[("a", Some("boom"))])));
    add(&bucket, 7, Some("ABORTED"), None);
    add(&bucket, 6, Some("SUCCESS"), Some(&report[..report.len() - 5]));
    let packed = add(&bucket, 5, Some("success"), None);
    bucket.put_packed(&format!("{packed}/artifacts/deep/junit #1.xml"), report.clone());
    bucket.put(&format!("{packed}/artifacts/junit_2.xml"), gzip(junit(&[("b", None)])));
    let evicted = add(&bucket, 4, Some("error"), None);
    bucket.put(
        &format!("{evicted}/prowjob.json"),
        json!({"status": {"description": "Job pod was evicted by the cluster."}}).to_string(),
    );

    sync(&mut kept, &bucket, JOB).await;
    let expected = [
        "unknown none 0",
        "passed whole 1",
        "failed whole 1",
        "aborted none 0",
        "unknown partial 1",
        "passed whole 2",
        "failed none 0",
    ];
    assert_eq!(kept.outcomes(), expected);
    assert_eq!(kept.records[6].failures[0].category(), Category::RunnerLost);
    kept.assert_problem("never finished");
    let run = &kept.records[1].run;
    assert_eq!(
        (run.branch.as_deref(), run.repository.as_deref(), run.duration_s),
        (Some("main"), Some("acme/shop"), Some(600.0))
    );
    assert!(run.speaks_for_branch() && run.commit == Some("c".repeat(40)));
}

#[tokio::test]
async fn presubmits_and_batches_never_speak_for_the_branch() {
    let (bucket, mut kept, started) = (Bucket::start(10), Kept::default(), hours_ago(2).timestamp());
    let [base, head, merge] = ["b", "d", "e"].map(|digit| digit.repeat(40));
    let builds = [
        (
            "pr-logs/pull/acme_shop/12/pull-e2e/1",
            json!({"pull": "12", "repos": {"acme/tools": "main", "acme/shop": format!("main:{base},12:{head}")}}),
        ),
        (
            "pr-logs/pull/13/pull-e2e/2",
            json!({"pull": format!("master:{base},13:{head}"), "repos": {"k8s.io/shop": "master"}}),
        ),
        (
            "pr-logs/pull/batch/pull-e2e/3",
            json!({"pull": "12", "repos": {"acme/shop": format!("main:{base},12:{head},13:{head}")}}),
        ),
    ];
    for (folder, mut about) in builds {
        bucket.put_build(folder, started, Some("SUCCESS"), Some(&passing()));
        (about["timestamp"], about["repo-commit"]) = (started.into(), merge.clone().into());
        bucket.put(&format!("{folder}/started.json"), about.to_string());
    }
    bucket.put_link("pr-logs/directory/pull-e2e/1.txt", "gs://former-bucket/pr-logs/pull/acme_shop/12/pull-e2e/1");
    bucket.put("pr-logs/directory/pull-e2e/2.txt", "gs://ci-logs/pr-logs/pull/13/pull-e2e/2");
    bucket.put("pr-logs/directory/pull-e2e/latest-build.txt", "3");

    sync(&mut kept, &bucket, "gs://ci-logs/pr-logs/directory/pull-e2e").await;
    let pull = |number| Some(PullRequest { number, head: Some(head.clone()) });
    let found: Vec<_> = kept.records.iter().map(|r| (r.run.branch.as_deref().unwrap(), r.run.pull.clone())).collect();
    assert_eq!(found, [("main", pull(12)), ("master", pull(13)), ("main", None)]);
    assert!(kept.records.iter().all(|r| r.run.trigger == Trigger::PullRequest && r.run.commit.as_ref() == Some(&base)));
    assert_eq!(kept.records[0].run.retry_command.as_deref(), Some("/test pull-e2e"));

    for (location, builds) in
        [("gs://ci-logs", 3), ("gs://ci-logs/pr-logs/pull/13", 1), ("gs://ci-logs/pr-logs/pull/13/pull-e2e/2", 1)]
    {
        let mut kept = Kept::default();
        sync(&mut kept, &bucket, location).await;
        assert_eq!(kept.records.len(), builds, "{location}");
    }
}

#[tokio::test]
async fn the_cursor_waits_for_late_builds_and_passing_faults() {
    let (bucket, mut kept, report) = (Bucket::start(120), Kept::default(), passing());
    let late = add(&bucket, 200, None, None);
    let faulty = add(&bucket, 199, Some("SUCCESS"), Some(&report));
    let unlisted = add(&bucket, 198, Some("SUCCESS"), Some(&report));
    (1..=130).for_each(|hours| drop(add(&bucket, hours, Some("SUCCESS"), None)));
    bucket.server.fail(&format!("{faulty}/artifacts/junit_01.xml"), Fault::Cut, ALWAYS);
    bucket.server.fail(&format!("prefix={unlisted}"), Fault::Answer(Reply::html(200)), ALWAYS);
    sync(&mut kept, &bucket, JOB).await;
    assert_eq!(
        (kept.records.len(), &kept.outcomes()[..2]),
        (132, &["unknown none 0".into(), "unknown partial 0".into()][..])
    );
    kept.assert_problem("a web page");

    bucket.server.heal();
    bucket.put_build(&late, hours_ago(200).timestamp(), Some("SUCCESS"), Some(&report));
    sync(&mut kept, &bucket, JOB).await;
    assert_eq!((kept.read, &kept.outcomes()[..3]), (3, &["passed whole 1"; 3].map(String::from)[..]));

    bucket.server.take_requests();
    sync(&mut kept, &bucket, JOB).await;
    assert_eq!((kept.read, bucket.server.take_requests().len()), (0, 2));
}

#[tokio::test]
async fn a_build_that_never_finishes_is_given_up_on() {
    let (bucket, mut kept) = (Bucket::start(10), Kept::default());
    add(&bucket, 1, None, None);
    for (hours, read) in [(0, 1), (2, 1), (26, 0)] {
        kept.later = TimeDelta::hours(hours);
        sync(&mut kept, &bucket, JOB).await;
        assert_eq!(kept.read, read, "after {hours} hours");
    }
}

#[tokio::test]
async fn counted_ids_are_ordered_as_numbers_and_old_ones_are_not_read() {
    let (bucket, mut kept) = (Bucket::start(70), Kept::default());
    for number in 1..=102 {
        bucket.put_build(
            &format!("logs/e2e/{number}"),
            hours_ago((103 - number) * 7 * 24).timestamp(),
            Some("SUCCESS"),
            None,
        );
    }
    sync(&mut kept, &bucket, JOB).await;
    assert_eq!(
        kept.records.iter().map(|record| &*record.run.key.build).collect::<Vec<_>>(),
        ["100", "101", "102", "99"]
    );
    bucket.server.take_requests();
    sync(&mut kept, &bucket, JOB).await;
    assert_eq!(bucket.server.take_requests().len(), 3);
}

#[tokio::test]
async fn a_large_build_costs_few_requests_and_only_the_ends_of_its_log() {
    let (bucket, mut kept) = (Bucket::start(20), Kept::default());
    let folder = add(&bucket, 1, Some("FAILURE"), None);
    (0..2000).for_each(|node| bucket.put(&format!("{folder}/artifacts/by-node/kubelet-{node}.log"), "noise"));
    bucket.put(&format!("{folder}/artifacts/z/junit.xml"), passing());
    let timeout = r#"{"component":"entrypoint","level":"error","msg":"Process did not finish before 4h0m0s timeout"}"#;
    bucket.put(
        &format!("{folder}/build-log.txt"),
        format!("{}{timeout}\n", format!("{}\n", "x".repeat(999)).repeat(20_000)),
    );

    sync(&mut kept, &bucket, JOB).await;
    assert_eq!(kept.outcomes(), ["failed whole 1"]);
    assert!(kept.records[0].failures[0].message.contains("4h0m0s"));
    let requests = bucket.server.take_requests();
    assert!(requests.len() < 20 && requests.iter().any(|request| request.header("range").starts_with("bytes=-")));
}

#[tokio::test]
async fn a_private_bucket_is_read_with_each_kind_of_credentials() {
    let bucket = Bucket::start(2);
    (1..4).for_each(|hours| drop(add(&bucket, hours, Some("SUCCESS"), Some(&passing()))));
    bucket.make_private();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bucket.service_account()).unwrap();
    let gcs = |credentials| Service::Gcs(Arc::new(Gcs::new(bucket.server.url(), credentials)));
    let s3 = |key| {
        Service::S3(Arc::new(S3 { endpoint: Some(bucket.server.url()), region: "r".into(), key, session_token: None }))
    };
    let services = [
        (gcs(Some(GoogleCredentials::from_file(file.path()).unwrap())), None),
        (gcs(Some(GoogleCredentials::from_metadata_server(bucket.server.url()))), None),
        (s3(Some((ACCESS_KEY.into(), Secret::new("secret")))), None),
        (gcs(None), Some("GOOGLE_APPLICATION_CREDENTIALS")),
        (s3(None), Some("AWS_ACCESS_KEY_ID")),
    ];
    for (service, advice) in services {
        let mut kept = Kept::default();
        let result = sync_with(&mut kept, prow::Access { service: Some(service), ..access(&bucket) }, JOB).await;
        match advice {
            None => assert_eq!(kept.outcomes(), ["passed whole 1"; 3], "{result:?}"),
            Some(advice) => assert!(result.unwrap_err().to_string().contains(advice)),
        }
    }
    assert_eq!(bucket.server.count("/token?"), 2);
}

#[tokio::test]
async fn a_wrong_name_says_what_to_check() {
    let bucket = Bucket::start(2);
    for (location, advice) in [("gs://nowhere/logs/e2e", "the bucket's name"), (JOB, "the job's name")] {
        let error = sync_with(&mut Kept::default(), access(&bucket), location).await.unwrap_err().to_string();
        assert!(error.contains(advice) && error.contains(location), "{error}");
    }
}

#[tokio::test]
async fn a_failed_build_says_that_some_of_its_folders_were_not_searched() {
    let (bucket, mut kept) = (Bucket::start(300), Kept::default());
    for (hours, result) in [(1, "FAILURE"), (2, "SUCCESS")] {
        let folder = add(&bucket, hours, Some(result), Some(&passing()));
        for (cluster, node) in (0..250).flat_map(|cluster| (0..3).map(move |node| (cluster, node))) {
            bucket.put(&format!("{folder}/artifacts/clusters/{cluster}/{node}.log"), "noise");
        }
    }
    sync(&mut kept, &bucket, JOB).await;
    kept.assert_problem("only 200 of its folders were searched for the cause, and at least 52 more were not");
    assert_eq!(kept.records.iter().map(|record| record.run.problems.len()).collect::<Vec<_>>(), [0, 1]);
}

#[tokio::test]
async fn a_bucket_that_refuses_globs_is_listed_plainly() {
    for status in [400, 403, 501] {
        let (bucket, mut kept) = (Bucket::start(2), Kept::default());
        (1..=40).for_each(|hours| drop(add(&bucket, hours, Some("SUCCESS"), Some(&passing()))));
        bucket.server.fail("matchGlob", Fault::Answer(Reply::new(status, "no globs here")), ALWAYS);
        sync(&mut kept, &bucket, JOB).await;
        assert_eq!((kept.outcomes(), kept.problems.len()), (vec!["passed whole 1".to_owned(); 40], 0));
        assert!(bucket.server.count("matchGlob") < 40, "it remembers the refusal");
    }
}

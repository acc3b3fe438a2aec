//! How a job on GitHub ended, and what it means that it left no report.

use fakes::{
    files::{gzip, junit},
    github::{GitHub, Job, WorkflowRun},
};
use model::{Category, RunOutcome};

use crate::{
    Kept,
    github::{report, sync, synced},
    hours_ago,
};

const OVERRAN: &str = "The job has exceeded the maximum execution time of 10m0s";

fn run_of(conclusion: &'static str, change: impl FnOnce(&mut Job)) -> WorkflowRun {
    let mut run = WorkflowRun::new(hours_ago(3));
    change(run.job("e2e", conclusion));
    run
}

fn endings(kept: &Kept) -> Vec<(RunOutcome, Option<Category>)> {
    let category = |record: &model::RunRecord| record.failures.first().map(model::Failure::category);
    kept.records.iter().map(|record| (record.run.outcome, category(record))).collect()
}

#[tokio::test]
async fn a_cancelled_job_has_failed_unless_it_was_stopped_on_purpose() {
    let (_, kept) = synced([
        run_of("success", |job| job.cancel(OVERRAN)),
        run_of("success", Job::never_start),
        run_of("success", Job::lose_runner),
        run_of("success", |job| job.cancel("Canceling since a higher priority waiting request for ci exists")),
        run_of("success", |job| job.cancel("The strategy configuration was canceled because \"e2e\" failed")),
    ])
    .await;
    let (lost, stopped) = ((RunOutcome::Failed, Some(Category::RunnerLost)), (RunOutcome::Aborted, None));
    assert_eq!(endings(&kept), [(RunOutcome::Failed, Some(Category::Timeout)), lost, lost, stopped, stopped]);
    assert_eq!(kept.records[0].failures[0].symptom.timeout_s, Some(600.0));
    assert!(
        kept.records.iter().all(|record| !record.run.provisional) && kept.problems.is_empty(),
        "{:?}",
        kept.problems
    );
}

#[tokio::test]
async fn without_annotations_the_workflows_limit_tells_and_the_missing_permission_is_named() {
    let (server, mut kept) = (GitHub::start(), Kept::default());
    server.state().may_read_checks = false;
    server.state().files.insert(".github/workflows/e2e.yaml".into(), "jobs:\n  e2e:\n    timeout-minutes: 10\n".into());
    server.state().runs.push(run_of("success", |job| job.cancel(OVERRAN)));
    sync(&mut kept, &server).await;
    assert_eq!(endings(&kept), [(RunOutcome::Failed, Some(Category::Timeout))]);
    kept.assert_problem("Checks");
}

#[tokio::test]
async fn a_missing_report_is_read_by_why_it_is_missing() {
    let skips_upload = |job: &mut Job| _ = job.step("Upload the reports", "skipped");
    let mut expired = run_of("success", |_| {});
    expired.upload("junit", None);
    let mut run_again = run_of("failure", |_| {});
    run_again.upload("junit", report("pays", Some("boom")));
    run_again.rerun_all("success");
    run_again.upload("junit", report("pays", None));
    let runs = [
        expired,
        run_again,
        run_of("success", skips_upload),
        run_of("failure", skips_upload),
        run_of("success", |_| {}),
    ];
    let expected = [
        "passed lost 0",
        "failed lost 0",
        "passed whole 1",
        "passed failures_only 0",
        "failed lost 0",
        "passed none 0",
    ];
    assert_eq!(synced(runs).await.1.outcomes(), expected);
}

#[tokio::test]
async fn an_artifact_that_is_no_zip_is_a_report_or_no_problem() {
    let mut run = run_of("success", |_| {});
    run.upload("acme~shop~A1B2C3.dockerbuild", Some(gzip("a build record")));
    run.upload("junit.xml", Some(junit(&[("pays", None)]).into()));
    let (server, mut kept) = synced([run]).await;
    assert_eq!((kept.outcomes(), kept.problems.len()), (vec!["passed whole 1".into()], 0));
    server.blobs.take_requests();
    sync(&mut kept, &server).await;
    assert_eq!(server.blobs.count("/"), 0);
}

//! Which of a workflow run's jobs are runs, and in what order they are read.

use chrono::TimeDelta;
use fakes::{
    github::{GitHub, Pull, WorkflowRun},
    http::{ALWAYS, Fault, Reply},
};
use flakescope_ingest::sources::github::Options;
use model::Trigger;

use crate::{
    Kept,
    github::{passing, report, sync, sync_with, synced},
    hours_ago,
};

#[tokio::test]
async fn shards_are_one_run_that_is_red_if_any_is_and_their_logs_say_whose_an_artifact_is() {
    let mut run = WorkflowRun::new(hours_ago(3));
    for (name, test, failure) in [("e2e (1/2)", "lists", None), ("e2e (2/2)", "pays", Some("boom"))] {
        run.job(name, if failure.is_some() { "failure" } else { "success" });
        run.upload(&format!("results-{test}"), report(test, failure));
    }
    let (_, kept) = synced([run]).await;
    let whole = &kept.records[0].run;
    assert_eq!((kept.outcomes(), &*whole.key.job), (vec!["failed whole 2".into()], "e2e / e2e"));
    let parts: Vec<_> =
        whole.parts.iter().map(|part| format!("{} {}", part.shard.as_ref().unwrap(), part.outcome)).collect();
    assert_eq!(parts, ["1 passed", "2 failed"]);
}

#[tokio::test]
async fn a_later_job_that_merges_reports_or_sums_up_adds_no_result_and_no_failure() {
    let mut run = WorkflowRun::new(hours_ago(3));
    run.job("e2e", "failure");
    run.upload("junit-e2e", report("pays", Some("boom")));
    run.job("merge reports", "success").delay(11).steps[0].name = "Download the reports".into();
    run.upload("junit-merged", report("pays", Some("boom")));
    let summary = run.job("all green", "failure").delay(30);
    (summary.ended, summary.steps[0].name) = (summary.started + TimeDelta::seconds(4), "Look at the others".into());
    let (_, kept) = synced([run]).await;
    assert_eq!(kept.outcomes(), ["failed none 0", "failed whole 1", "passed none 0"]);
    assert_eq!(kept.records.iter().map(|record| record.run.secondary).collect::<Vec<_>>(), [true, false, false]);
    assert!(kept.records.iter().all(|record| record.failures.is_empty()));
}

#[tokio::test]
async fn a_push_to_a_pull_requests_branch_tests_that_pull_request_unless_the_branch_is_protected() {
    let (server, mut kept) = (GitHub::start(), Kept::default());
    server.state().protected_branches.push("integration".into());
    for (number, branch) in [(7, "feature"), (8, "integration")] {
        let (branch, head, base) = (branch.to_owned(), "a".repeat(40), "b".repeat(40));
        server.state().runs.push(WorkflowRun { branch: branch.clone(), ..passing(2) });
        server.state().pulls.push(Pull { number, owner: "acme", branch, head, base_branch: "main".into(), base });
    }
    sync(&mut kept, &server).await;
    let found: Vec<_> =
        kept.records.iter().map(|record| (record.run.trigger, record.run.branch.as_deref().unwrap())).collect();
    assert_eq!(found, [(Trigger::PullRequest, "main"), (Trigger::Branch, "integration")]);
}

#[tokio::test]
async fn under_a_rate_limit_the_newest_runs_come_first_and_each_pass_gets_further() {
    let (server, mut kept) = (GitHub::start(), Kept::default());
    server.state().page_size = 100;
    server.state().runs.extend((1..=40).map(passing));
    let mut passes = 0;
    loop {
        (server.state().requests_left, passes) = (70, passes + 1);
        let ended = sync_with(&mut kept, &server, Options::default()).await;
        let (count, oldest) =
            (kept.records.len() as i64, kept.records.iter().map(|record| record.run.started).min().unwrap());
        assert!(oldest > hours_ago(count + 5), "{count} runs reach back to {oldest}");
        if ended.is_ok() || passes == 6 {
            break;
        }
    }
    assert!((2..6).contains(&passes) && kept.records.len() == 40, "{} runs in {passes} passes", kept.records.len());
}

#[tokio::test]
async fn only_unreadable_runs_that_are_the_newest_put_a_source_behind() {
    let (server, mut kept) = (GitHub::start(), Kept::default());
    server.state().runs.extend([4, 3, 2, 1].map(passing));
    for at in [0, 2, 3] {
        let id = server.state().runs[at].id;
        server.api.fail(&format!("runs/{id}/jobs"), Fault::Answer(Reply::html(502)), ALWAYS);
    }
    sync(&mut kept, &server).await;
    assert_eq!(kept.unread, 2);
    server.api.heal();
    sync(&mut kept, &server).await;
    assert_eq!((kept.unread, kept.records.len()), (0, 4));
}

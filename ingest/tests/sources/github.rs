use chrono::TimeDelta;
use fakes::{
    files::{junit, zip},
    github::{self as fake, GitHub, Pull, Step, WorkflowRun},
    http::{ALWAYS, Fault, Reply},
};
use flakescope_ingest::sources::{
    Error,
    github::{self, Options},
};
use model::{Category, Phase, PullRequest, RunRecord, Secret, Trigger};
use remote::github::Auth;

use crate::{Kept, hours_ago, http};

pub(crate) async fn sync_with(kept: &mut Kept, server: &GitHub, options: Options) -> Result<(), Error> {
    let auth = Auth::Token(Secret::new(fake::TOKEN));
    let client = remote::github::GitHub::new(http(), server.api_url(), fake::REPOSITORY.parse().unwrap(), auth);
    kept.pass(|sender, mut cursor| async move { github::ingest(&sender, &client, &options, &mut cursor).await }).await
}

pub(crate) async fn sync(kept: &mut Kept, server: &GitHub) {
    sync_with(kept, server, Options::default()).await.unwrap();
}

pub(crate) async fn synced(runs: impl IntoIterator<Item = WorkflowRun>) -> (GitHub, Kept) {
    let (server, mut kept) = (GitHub::start(), Kept::default());
    server.state().runs.extend(runs);
    sync(&mut kept, &server).await;
    (server, kept)
}

pub(crate) fn report(test: &str, failure: Option<&str>) -> Option<Vec<u8>> {
    Some(zip(&[("junit.xml", &junit(&[(test, failure)]))]))
}

pub(crate) fn passing(hours: i64) -> WorkflowRun {
    let mut run = WorkflowRun::new(hours_ago(hours));
    run.job("e2e", "success");
    run.artifact("junit", report("a", None));
    run
}

fn dimension<'r>(record: &'r RunRecord, name: &str) -> &'r str {
    record.run.dimension(name).map_or("-", |dimension| &dimension.value)
}

#[tokio::test]
async fn each_matrix_job_gets_its_own_artifact_and_dimensions() {
    let mut run = WorkflowRun::new(hours_ago(3));
    for (suite, region) in [("GPU", "eastus"), ("GPU", "westus2"), ("GPU-large", "eastus")] {
        run.job(&format!("e2e ({suite}, {region}, managed)"), "success");
        run.artifact(&format!("junit-{}-{region}", suite.to_lowercase()), report(&format!("{suite} {region}"), None));
    }
    run.job("docs", "skipped");
    let (server, mut kept) = (GitHub::start(), Kept::default());
    let workflow = "on: push\njobs:\n  e2e:\n    strategy:\n      matrix:\n        suite: [GPU, GPU-large]\n        include:\n          - mode: managed\n";
    server.state().files.insert(".github/workflows/e2e.yaml".into(), workflow.into());
    server.state().runs.push(run);
    sync(&mut kept, &server).await;

    let line = |r: &RunRecord| {
        let [suite, region, mode] = ["suite", "region", "mode"].map(|name| dimension(r, name));
        format!("{}: {suite} {region} {mode}: {}", r.run.key.job, r.results[0].test.name())
    };
    let expected = [
        "e2e / e2e (GPU, managed): GPU eastus managed: GPU eastus",
        "e2e / e2e (GPU, managed): GPU westus2 managed: GPU westus2",
        "e2e / e2e (GPU-large, managed): GPU-large eastus managed: GPU-large eastus",
    ];
    assert_eq!(kept.records.iter().map(line).collect::<Vec<_>>(), expected);
    assert_eq!(kept.outcomes(), ["passed whole 1"; 3]);
}

#[tokio::test]
async fn an_artifact_that_could_be_either_jobs_stays_on_the_workflow_run() {
    let mut run = WorkflowRun::new(hours_ago(3));
    run.job("e2e (a)", "success");
    run.job("e2e (b)", "failure");
    run.artifact("results", report("pays", Some("boom")));
    let (_, kept) = synced([run]).await;
    assert_eq!(kept.outcomes(), ["failed whole 1", "unknown partial 0", "failed partial 0"]);
    assert_eq!(kept.records[0].run.key.job, "e2e");
    kept.assert_problem("no one job matches");
}

#[tokio::test]
async fn a_rerun_of_an_old_run_adds_only_the_job_that_ran_again() {
    let mut run = WorkflowRun::new(hours_ago(20 * 24));
    run.job("lint", "success");
    run.job("e2e", "failure");
    run.artifact("e2e-results", report("pays", Some("boom")));
    let (server, mut kept) = synced([run]).await;
    {
        let run = &mut server.state().runs[0];
        run.rerun("e2e", "success");
        run.artifact("e2e-results", report("pays", None));
    }
    sync(&mut kept, &server).await;
    assert_eq!(
        (kept.read, kept.outcomes()),
        (1, ["failed whole 1", "passed whole 1", "passed none 0"].map(String::from).into())
    );
    let [first, second] = [&kept.records[0].run, &kept.records[1].run];
    assert_eq!((first.key.attempt, second.key.attempt, &first.commit), (1, 2, &second.commit));
}

#[tokio::test]
async fn only_pushes_and_schedules_of_the_repository_speak_for_a_branch() {
    let (server, mut kept) = (GitHub::start(), Kept::default());
    let runs = [
        ("schedule", "acme", "main"),
        ("pull_request", "acme", "feature"),
        ("pull_request", "fork", "main"),
        ("workflow_run", "gone", "main"),
        ("issue_comment", "acme", "main"),
        ("merge_group", "acme", "gh-readonly-queue/main/pr-9-abc"),
    ];
    for (event, owner, branch) in runs {
        server.state().runs.push(WorkflowRun { event, owner, branch: branch.into(), ..passing(2) });
    }
    for (number, owner, branch) in [(7, "acme", "feature"), (8, "fork", "main")] {
        let (head, base) = ("a".repeat(40), "b".repeat(40));
        server.state().pulls.push(Pull {
            number,
            owner,
            branch: branch.into(),
            head,
            base_branch: "release".into(),
            base,
        });
    }
    sync(&mut kept, &server).await;
    let found: Vec<_> =
        kept.records.iter().map(|r| (r.run.trigger, r.run.branch.as_deref(), r.run.pull.clone())).collect();
    let pull = |number| Some(PullRequest { number, head: Some("a".repeat(40)) });
    let expected = [
        (Trigger::Branch, Some("main"), None),
        (Trigger::PullRequest, Some("release"), pull(7)),
        (Trigger::PullRequest, Some("release"), pull(8)),
        (Trigger::PullRequest, None, None),
        (Trigger::Other, Some("main"), None),
        (Trigger::PullRequest, Some("main"), pull(9)),
    ];
    assert_eq!(found, expected);
    assert_eq!(kept.records[2].run.commit, Some("b".repeat(40)));
}

#[tokio::test]
async fn a_job_without_reports_is_read_from_its_log() {
    let inputs = "##[group] Inputs\n  suite: GPU\n  location: westus2\n  provision_mode: managed\n##[endgroup]\n";
    let mut run = WorkflowRun::new(hours_ago(3));
    run.job("e2e (GPU) / suite-GPU", "failure").log =
        Some(inputs.to_owned() + include_str!("../formats/samples/ginkgo-v2.log"));
    let early = run.job("e2e (Spot) / suite-Spot", "failure");
    let steps = [("Create the cluster", "failure", 300), ("Run the suite", "skipped", 0), ("Clean up", "success", 60)];
    early.steps = steps.map(|(name, conclusion, seconds)| Step { name: name.into(), conclusion, seconds }).into();
    let error = "ERROR: (QuotaExceeded) Operation could not be completed as it results in exceeding approved Total Regional Cores quota.";
    early.log =
        Some(format!("Creating\n{error}\n##[error]Process completed with exit code 1.\nerror: nothing to delete\n"));

    let (_, kept) = synced([run]).await;
    assert_eq!(kept.outcomes(), ["failed whole 5", "failed none 0"]);
    let [tested, early] = &kept.records[..] else { panic!() };
    assert_eq!(["suite", "region", "mode"].map(|name| dimension(tested, name)), ["GPU", "westus2", "managed"]);
    assert_eq!((tested.failures.len(), tested.results[0].detail.as_ref().unwrap().steps[0].duration_s), (0, Some(2.5)));
    let failure = &early.failures[0];
    assert_eq!(
        (failure.phase, failure.step.as_deref(), failure.category()),
        (Phase::Setup, Some("Create the cluster"), Category::Quota)
    );
    assert_eq!(
        early.run.steps.iter().map(|step| (step.duration_s, step.failed)).collect::<Vec<_>>(),
        [(Some(300.0), true), (Some(60.0), false)]
    );
}

#[tokio::test]
async fn lasting_faults_are_recorded_and_passing_ones_are_tried_again() {
    let (server, mut kept) = (GitHub::start(), Kept::default());
    let mut runs: Vec<_> = (1..=7).map(passing).collect();
    runs[0].artifacts[0].zip = None;
    runs[1].artifacts[0].zip = Some(b"PK and no more".into());
    let download = |index: usize| format!("artifacts/{}?", runs[index].artifacts[0].id);
    server.blobs.fail(&download(2), Fault::Answer(Reply::new(404, "")), ALWAYS);
    server.blobs.fail(&download(3), Fault::Cut, ALWAYS);
    server.blobs.fail(&download(4), Fault::Answer(Reply::html(200)), ALWAYS);
    server.api.fail(&format!("runs/{}/jobs", runs[5].id), Fault::Answer(Reply::html(502)), ALWAYS);
    runs[6].is_complete = false;
    server.state().runs = runs;

    sync(&mut kept, &server).await;
    assert_eq!(kept.outcomes()[0], "passed lost 0");
    assert_eq!(kept.outcomes()[1..], ["unknown partial 0"; 4]);
    ["expired", "not a readable zip", "HTTP 404", "connection failed", "a web page", "HTTP 502"]
        .iter()
        .for_each(|part| kept.assert_problem(part));
    assert!(!format!("{:?}", kept.problems).contains("signature"));

    [&server.api, &server.blobs].iter().for_each(|server| server.heal());
    server.state().runs[6].is_complete = true;
    sync(&mut kept, &server).await;
    assert_eq!((kept.read, &kept.outcomes()[3..]), (4, &["passed whole 1"; 4].map(String::from)[..]));
}

#[tokio::test]
async fn a_sync_with_nothing_new_costs_no_rate_limit() {
    let (server, mut kept) = synced((1..=5).map(|days| passing(days * 100))).await;
    let left = server.state().requests_left;
    sync(&mut kept, &server).await;
    assert_eq!((kept.records.len(), kept.read, server.state().requests_left), (5, 0, left));
}

#[tokio::test]
async fn a_used_up_rate_limit_stops_the_sync_and_the_next_one_goes_on() {
    let (server, mut kept) = (GitHub::start(), Kept::default());
    server.state().runs.extend((1..=12).map(passing));
    let last = server.state().runs[11].id;
    server.api.fail(&format!("runs/{last}/jobs"), Fault::Answer(fake::rate_limited(3000)), 1);
    let error = sync_with(&mut kept, &server, Options::default()).await.unwrap_err();
    assert!(error.to_string().contains("rate limited until"), "{error}");
    server.api.take_requests();
    sync(&mut kept, &server).await;
    assert_eq!(kept.outcomes(), ["passed whole 1"; 12]);
    assert!(server.api.count("/jobs?") <= 4);
}

#[tokio::test]
async fn runs_past_the_cap_of_a_listing_are_found() {
    let (server, mut kept, start) = (GitHub::start(), Kept::default(), hours_ago(50));
    server.state().page_size = 100;
    server.state().runs.push(passing(51));
    server.state().runs.extend((0..1100).map(|seconds| WorkflowRun::new(start + TimeDelta::seconds(seconds * 60))));
    sync(&mut kept, &server).await;
    assert_eq!(kept.outcomes(), ["passed whole 1"]);
}

#[tokio::test]
async fn workflows_are_chosen_by_file_or_by_name() {
    let server = GitHub::start();
    server.state().runs.extend([passing(1), WorkflowRun { workflow: "lint.yml".into(), ..passing(1) }]);
    let only = |workflow: &str| Options { workflows: vec![workflow.into()], ..Options::default() };
    for workflow in ["lint.yml", "LINT.YML"] {
        let mut kept = Kept::default();
        sync_with(&mut kept, &server, only(workflow)).await.unwrap();
        assert_eq!(kept.records.iter().map(|record| &*record.run.key.job).collect::<Vec<_>>(), ["lint / e2e"]);
    }
    let error = sync_with(&mut Kept::default(), &server, only("test.yml")).await.unwrap_err();
    assert!(error.to_string().contains("It has: e2e.yaml and lint.yml"), "{error}");
}

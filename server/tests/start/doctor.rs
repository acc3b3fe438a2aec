use chrono::{TimeDelta, Utc};
use fakes::{
    files::junit,
    github::{self, GitHub, WorkflowRun},
    http::{ALWAYS, Fault},
};

use crate::{assert_says, signed_in, support::Flakescope};

/// The exit status, and the kinds of the gaps that matter now.
fn pressing(flakescope: &Flakescope) -> (i32, String) {
    let output = flakescope.run(&["doctor", "--format", "json"]);
    let gaps = output.json().as_array().unwrap().clone();
    let kinds = gaps.iter().filter(|gap| gap["matters_now"] == true).map(|gap| gap["kind"].as_str().unwrap());
    (output.status, Vec::from_iter(kinds).join(" "))
}

#[test]
fn a_sound_setup_passes_and_each_lack_on_github_is_named() {
    let github = GitHub::with_history(12, 1);
    let flakescope = signed_in(&github);
    assert_eq!(pressing(&flakescope), (1, "no_runs".into()));
    flakescope.ask(&["init"]);
    assert_eq!(pressing(&flakescope), (0, String::new()));

    github.state().may_read_checks = false;
    github.api.fail("/pulls?", Fault::Answer(github::error(403, "Resource not accessible")), ALWAYS);
    github.state().runs[0].artifacts[0].retention_days = 3;
    assert_eq!(pressing(&flakescope), (1, "permission permission short_retention".into()));
    let phrases =
        ["\"Checks: read\"", "\"Pull requests: read\"", "keeps junit for as little as 3 days", "retention-days: 30"];
    assert_says(&flakescope.run(&["doctor"]), 1, &phrases);

    github.api.fail("/actions/", Fault::Answer(github::error(403, "Resource not accessible")), ALWAYS);
    assert_says(&flakescope.run(&["doctor"]), 1, &["cannot be read", "\"Actions: read\""]);
}

#[test]
fn a_job_without_reports_and_one_whose_reports_expired() {
    let github = GitHub::with_history(12, 1);
    for hours in 1..5 {
        let mut run = WorkflowRun::new(Utc::now() - TimeDelta::hours(hours));
        run.job("browser", "failure").log = Some("##[error]Process completed with exit code 1.\n".into());
        run.job("test", "failure");
        run.upload("junit", None);
        github.state().runs.push(run);
    }
    let flakescope = signed_in(&github);
    flakescope.ask(&["init"]);
    assert_eq!(pressing(&flakescope), (1, "no_reports lost_reports".into()));
    assert_says(
        &flakescope.run(&["doctor"]),
        1,
        &["a test in e2e / browser.", "upload-artifact", "had expired, in e2e / test."],
    );
}

#[test]
fn plain_reports_lack_what_their_failures_call_for_until_it_is_given() {
    let store = |flags: &str| {
        let flakescope = Flakescope::new();
        for nth in 0..12 {
            let failure =
                ["Timed out after 600s", "SkuNotAvailable: Standard_NV6 is not available"].get(nth % 6).copied();
            flakescope.write(&format!("reports/{nth}.xml"), junit(&[("scales", failure)]) + &" ".repeat(nth));
        }
        assert_says(&flakescope.bash(&format!("flakescope ingest junit --each reports/* {flags}")), 0, &["12 runs"]);
        flakescope
    };
    assert_eq!(pressing(&store("")).1, "no_branch_runs no_commits no_step_timings no_regions");
    let described = store("--branch main --commit abc1234 --region eastus");
    assert_eq!(pressing(&described).1, "no_step_timings");
    let server = described.serve();
    assert_eq!(pressing(&Flakescope::new().env("FLAKESCOPE_URL", &server.url)).1, "no_step_timings");
}

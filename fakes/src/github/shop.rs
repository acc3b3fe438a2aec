//! A small team's month: one workflow with tests among others, one flaky test, and one that broke.

use chrono::{TimeDelta, Utc};

use super::{GitHub, WorkflowRun};
use crate::files::{junit, zip};

const WORKFLOWS: [(&str, &str); 3] = [
    ("e2e.yaml", "on: [push, pull_request]\njobs:\n  test:\n    uses: ./.github/workflows/shared.yaml\n"),
    ("shared.yaml", "on: workflow_call\njobs:\n  run:\n    steps:\n      - run: pytest --junitxml junit.xml\n"),
    (
        "stale.yaml",
        "on: {schedule: [{cron: '0 0 * * *'}]}\njobs:\n  close:\n    steps:\n      - uses: actions/stale@v10\n",
    ),
];

impl GitHub {
    /// Four weeks of so many runs on `main`, each with so many jobs. In the first job, `checkout` fails in one run of
    /// five, and `refund` in the newest four.
    pub fn with_history(runs: i32, jobs: usize) -> Self {
        let github = Self::start();
        let mut state = github.state();
        state.page_size = 100;
        state.files.extend(WORKFLOWS.map(|(name, text)| (format!(".github/workflows/{name}"), text.into())));
        for age in 0..runs {
            let created = Utc::now() - TimeDelta::hours(12) - TimeDelta::days(28) / runs * age;
            let mut run = WorkflowRun {
                sha: format!("{:08x}", 0xabc0_0000_u32 - age as u32).repeat(5),
                ..WorkflowRun::new(created)
            };
            let flake = (age % 5 == 4).then_some("expected the cart to hold one item, but it was empty");
            let bug = (age < 4).then_some("expected the status refunded, but got pending");
            run.job("test", if flake.or(bug).is_some() { "failure" } else { "success" });
            run.upload(
                "junit",
                Some(zip(&[("junit.xml", &junit(&[("checkout", flake), ("refund", bug), ("search", None)]))])),
            );
            for area in 1..jobs {
                run.job(&format!("area-{area}"), "success");
                let report = junit(&[(&format!("opens area {area}"), None)]);
                run.upload(&format!("junit-area-{area}"), Some(zip(&[("junit.xml", &report)])));
            }
            state.runs.push(run);
        }
        let mut chore =
            WorkflowRun { workflow: "stale.yaml".into(), ..WorkflowRun::new(Utc::now() - TimeDelta::days(1)) };
        chore.job("close", "failure");
        state.runs.push(chore);
        drop(state);
        github
    }
}

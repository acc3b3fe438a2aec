use std::{
    collections::BTreeMap,
    process::Stdio,
    sync::{Arc, Mutex},
};

use chrono::Utc;
use fakes::{
    bucket::{self, Bucket},
    github::{self, GitHub, WorkflowRun},
    http::{Fault, Reply, Server},
};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::{
    support::{Flakescope, eventually},
    with_suite,
};

#[derive(Clone, Copy, PartialEq)]
enum Behaviour {
    Current,
    /// Refuses `return_run_details`, and answers a dispatch with nothing.
    Old,
    NeverEnds,
}

/// The inputs of each dispatched run are kept by its id.
fn actions(behaviour: Behaviour) -> (GitHub, Arc<Mutex<BTreeMap<u64, Value>>>, Flakescope) {
    let dispatched = Arc::<Mutex<BTreeMap<u64, Value>>>::default();
    let inputs = dispatched.clone();
    let github = GitHub::start_with(move |state, request| {
        let mut inputs = inputs.lock().unwrap();
        Some(match request.path.rsplit_once("/actions/")?.1 {
            "workflows/e2e.yaml/dispatches" => {
                let body: Value = serde_json::from_slice(&request.body).unwrap();
                if behaviour == Behaviour::Old && body.get("return_run_details").is_some() {
                    return Some(github::error(422, "Invalid request. \"return_run_details\" is not a permitted key."));
                }
                let mut run = WorkflowRun {
                    event: "workflow_dispatch",
                    is_complete: behaviour != Behaviour::NeverEnds,
                    ..WorkflowRun::new(Utc::now())
                };
                run.job("e2e", "success").log =
                    Some("=== RUN   TestJoin\n--- PASS: TestJoin (1.00s)\nPASS\nok  \texample.org/e2e\t1.0s".into());
                inputs.insert(run.id, body["inputs"].clone());
                let details = json!({"workflow_run_id": run.id});
                state.runs.push(run);
                if behaviour == Behaviour::Old { Reply::new(204, "") } else { Reply::json(200, &details) }
            }
            "workflows/e2e.yaml/runs" => {
                let titled = inputs.iter().map(|(id, inputs)| json!({"id": id, "display_title": format!("e2e {}", inputs["name"]), "html_url": ""}));
                let someone_elses = json!({"id": 1, "display_title": "e2e by hand", "html_url": ""});
                Reply::json(
                    200,
                    &json!({"workflow_runs": std::iter::once(someone_elses).chain(titled).collect::<Vec<_>>()}),
                )
            }
            route if route.ends_with("/cancel") => Reply::json(202, &json!({})),
            _ => return None,
        })
    });
    let flakescope = with_suite(&format!(
        "matrix = {{ mode = ['managed'] }}\n\
         github = {{ repository = 'acme/shop', workflow = 'e2e.yaml', ref = 'main', poll = '20ms', inputs = {{ mode = '{{mode}}', name = '{{name}}' }} }}\n\
         [[sources]]\ngithub = 'acme/shop'\napi_url = '{}'",
        github.api_url()
    ));
    (github, dispatched, flakescope.env("GITHUB_TOKEN", github::TOKEN))
}

#[test]
fn a_workflow_is_dispatched_once_followed_and_stored_as_an_experiment() {
    for (behaviour, reply_is_lost) in [(Behaviour::Current, false), (Behaviour::Old, false), (Behaviour::Current, true)]
    {
        let (github, dispatched, flakescope) = actions(behaviour);
        github.api.fail("dispatches", Fault::AnswerAfterwards(Reply::html(502)), reply_is_lost.into());
        let row = &flakescope.ask(&["run", "e2e"])[0];
        assert_eq!(
            Vec::from_iter(dispatched.lock().unwrap().values()),
            [&json!({"mode": "managed", "name": row["name"]})]
        );
        let run = &flakescope.ask(&["report", "runs"])[0];
        assert_eq!(
            (&run["trigger"], &run["dimensions"]["mode"], &run["passed"]),
            (&json!("experiment"), &json!("managed"), &json!(1))
        );
    }
}

#[test]
fn a_dispatch_that_was_certainly_refused_says_why_and_looks_for_no_run() {
    for (refusal, words) in [(github::rate_limited(3000), "rate limited"), (github::error(403, "No"), "Actions: write")]
    {
        let (github, _, flakescope) = actions(Behaviour::Current);
        github.api.fail("dispatches", Fault::Answer(refusal), 1);
        let output = flakescope.run(&["run", "e2e"]);
        assert!(output.status == 2 && output.stderr.contains(words) && github.api.count("/") == 1, "{output:?}");
    }
}

#[test]
fn an_interrupt_cancels_that_very_run() {
    let (github, dispatched, flakescope) = actions(Behaviour::NeverEnds);
    let mut child = flakescope.command(&["run", "e2e"]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let id = eventually("it is dispatched", || dispatched.lock().unwrap().keys().next().copied());
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    assert_eq!((child.wait().unwrap().code(), github.api.count(&format!("runs/{id}/cancel"))), (Some(2), 1));
}

#[test]
fn a_prow_job_is_started_through_gangway_and_speaks_for_no_branch_even_if_a_sync_saw_it_first() {
    let (bucket, folder) = (Bucket::start(100), "logs/periodic-e2e/17");
    bucket.put_build(
        folder,
        Utc::now().timestamp() - 60,
        Some("SUCCESS"),
        Some("<testsuite><testcase name='joins'/></testsuite>"),
    );
    let polls = Mutex::new(0);
    let gangway = Server::start(move |request| {
        let mut polls = polls.lock().unwrap();
        *polls += 1;
        let url = format!("https://prow.example.org/view/gs/{}/{folder}", bucket::NAME);
        let status = if *polls > 2 {
            json!({"id": "j1", "jobStatus": "SUCCESS", "jobUrl": url})
        } else {
            json!({"id": "j1", "job_status": "PENDING"})
        };
        (request.bearer() == "secret" && request.path.starts_with("/v1/executions")).then(|| Reply::json(200, &status))
    });
    let flakescope = with_suite(&format!(
        "matrix = {{ region = ['eastus'] }}\nenv = {{ LOCATION = '{{region}}', FOCUS = '{{focus}}' }}\n\
         prow = {{ gangway = '{}', job = 'periodic-e2e', poll = '10ms' }}",
        gangway.url()
    ));
    let flakescope = flakescope.env("GANGWAY_TOKEN", "secret").env("STORAGE_EMULATOR_HOST", bucket.server.url());
    flakescope.ask(&["ingest", "prow", &format!("gs://{}/{folder}", bucket::NAME)]);
    assert_eq!(flakescope.ask(&["run", "e2e"])[0]["passed"], 1);

    let posted: Value = serde_json::from_slice(&gangway.take_requests()[0].body).unwrap();
    assert_eq!(
        posted,
        json!({"job_name": "periodic-e2e", "job_execution_type": "PERIODIC", "pod_spec_options": {"envs": {"LOCATION": "eastus"}}})
    );
    let runs = flakescope.ask(&["report", "runs"]);
    assert_eq!(
        (runs.as_array().unwrap().len(), &runs[0]["trigger"], &runs[0]["region"]),
        (1, &json!("experiment"), &json!("eastus"))
    );
}

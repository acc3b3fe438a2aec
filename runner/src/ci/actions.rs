use std::time::Duration;

use ingest::sources::github;
use remote::{Method, github::GitHub};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{poll, read, within};
use crate::{Ending, Error, Execution, Finished, Runner, suite::Workflow};

/// How many polls a dispatched run gets to show up in the list.
const POLLS_TO_APPEAR: u32 = 20;

#[derive(Deserialize)]
struct Dispatched {
    workflow_run_id: u64,
}

#[derive(Deserialize)]
struct WorkflowRun {
    id: u64,
    #[serde(default)]
    display_title: String,
    status: Option<String>,
    html_url: String,
}

#[derive(Deserialize)]
struct Listing {
    workflow_runs: Vec<WorkflowRun>,
}

pub(crate) async fn dispatch_workflow(
    runner: &Runner,
    execution: &Execution,
    workflow: &Workflow,
    stop: &CancellationToken,
) -> Result<Finished, Error> {
    let missing = || Error::Invalid(format!("the runner has no client for {}", workflow.repository));
    let client = runner.github.as_ref().ok_or_else(missing)?;
    runner.say(execution, "dispatching the workflow");
    // Not interruptible: a run whose id is unknown could not be cancelled.
    let id = dispatch(client, execution, workflow).await?;
    let path = format!("actions/runs/{id}");
    let found = || async {
        client
            .get::<WorkflowRun>(&path, &[])
            .await
            .map(Some)
            .or_else(|error| if error.status() == Some(404) { Ok(None) } else { Err(error) })
    };
    let completed = || {
        poll(workflow.poll, || async { Ok(found().await?.filter(|run| run.status.as_deref() == Some("completed"))) })
    };
    runner.say(execution, &format!("following workflow run {id}"));
    let (ending, run) = match within(execution, stop, completed()).await {
        Ok(run) => (Ending::Completed, Some(run?)),
        Err(ending) => {
            runner.say(execution, &format!("cancelling workflow run {id}"));
            match client.send::<Value>(Method::POST, &format!("{path}/cancel"), &json!({})).await {
                // It ended by itself meanwhile.
                Err(error) if error.status() != Some(409) => return Err(error.into()),
                _ => {}
            }
            // The workflow's own cleanup runs now, on GitHub, whether or not anyone waits for it.
            let patience = if ending == Ending::Interrupted { Duration::ZERO } else { execution.suite.cleanup_timeout };
            (ending, stop.run_until_cancelled(timeout(patience, completed())).await.and_then(Result::ok).transpose()?)
        }
    };
    let Some(run) = run else {
        return Ok(Finished { ending, records: Vec::new(), log: format!("workflow run {id}"), cleanup: None });
    };
    let options = github::Options::default();
    let records =
        read(runner, execution, |sender| async move { github::ingest_run(&sender, client, &options, id).await })
            .await?;
    Ok(Finished { ending, records, log: run.html_url, cleanup: None })
}

async fn dispatch(client: &GitHub, execution: &Execution, workflow: &Workflow) -> Result<u64, Error> {
    let base = format!("actions/workflows/{}", workflow.workflow);
    let (path, plain) =
        (format!("{base}/dispatches"), json!({"ref": workflow.git_ref, "inputs": execution.variables()}));
    let mut asking = plain.clone();
    asking["return_run_details"] = true.into();
    let sent = match client.send::<Option<Dispatched>>(Method::POST, &path, &asking).await {
        // An older server refuses a field that it does not know.
        Err(error) if error.status() == Some(422) && error.to_string().contains("return_run_details") => {
            client.send(Method::POST, &path, &plain).await
        }
        sent => sent,
    };
    match sent {
        Ok(Some(dispatched)) => return Ok(dispatched.workflow_run_id),
        Err(error) if !error.may_have_had_effect() => return Err(error.into()),
        // It gave no id, or the reply was lost. Sending it again could start a second run, so look for the first.
        Ok(None) | Err(_) => {}
    }
    let lost = || {
        Error::Lost(format!(
            "GitHub did not say which run it started, and none has {} in its title. Pass \"{{name}}\" as an input and \
             put that in the workflow's run-name. A run of {} may be going on",
            execution.name, workflow.workflow
        ))
    };
    let runs = format!("{base}/runs");
    let find = || async {
        let listing: Listing = client.get(&runs, &[("event", "workflow_dispatch"), ("per_page", "100")]).await?;
        Ok(listing.workflow_runs.iter().find(|run| run.display_title.contains(&execution.name)).map(|run| run.id))
    };
    if !execution.suite.passes_on("name") {
        return Err(lost());
    }
    timeout(workflow.poll.max(Duration::from_secs(1)) * POLLS_TO_APPEAR, poll(workflow.poll, find))
        .await
        .map_err(|_| lost())?
}

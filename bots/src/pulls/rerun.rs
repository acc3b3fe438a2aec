//! Starts failed GitHub Actions jobs again, where nothing points at the change and a retry can help.

use std::collections::BTreeSet;

use analysis::{FailureVerdict, PullVerdict};
use remote::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use service::Result;

use super::{Report, report::actions_run};
use crate::github::Bot;

#[derive(Deserialize)]
struct WorkflowRun {
    status: String,
    run_attempt: u32,
}

pub(super) async fn failed_jobs(bot: &Bot, report: &Report, max_reruns: u32) -> Result<()> {
    if report.verdict() == PullVerdict::New || report.count(FailureVerdict::BrokenOnBase) > 0 {
        return Ok(());
    }
    for id in report.failed_runs().filter_map(actions_run).collect::<BTreeSet<_>>() {
        let attempts = report.runs.iter().filter(|run| actions_run(run) == Some(id)).map(|run| run.key.attempt);
        let Some(judged) = attempts.max().filter(|attempt| *attempt <= max_reruns) else { continue };
        // GitHub's own count of attempts is the record, so no lost reply or restart can get past the cap.
        let now: WorkflowRun = bot.github.get(&format!("actions/runs/{id}"), &[]).await?;
        if now.status == "completed" && now.run_attempt == judged {
            bot.github.send::<Value>(Method::POST, &format!("actions/runs/{id}/rerun-failed-jobs"), &json!({})).await?;
            tracing::info!(repository = %report.pull.repository, run = id, "started the failed jobs again");
        }
    }
    Ok(())
}

use std::collections::BTreeMap;

use ingest::sources::{Cursor, prow};
use model::Secret;
use remote::{Http, Method, Policy, Request};
use serde::Deserialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{poll, read, within};
use crate::{Ending, Error, Execution, Finished, Runner, suite::Gangway};

/// Proxies differ in how they spell the fields.
#[derive(Deserialize)]
struct JobExecution {
    id: String,
    #[serde(default, alias = "jobStatus")]
    job_status: String,
    #[serde(default, alias = "jobUrl")]
    job_url: String,
}

pub(crate) async fn start_prow_job(
    runner: &Runner,
    execution: &Execution,
    gangway: &Gangway,
    stop: &CancellationToken,
) -> Result<Finished, Error> {
    let unset = || Error::Invalid(format!("{} is not set, and Gangway needs it", gangway.token_env));
    let token = remote::variable(&gangway.token_env).map(Secret::new).ok_or_else(unset)?;
    let http = Http::new(Policy::default())?;
    let request = |method: Method, id: Option<&str>| {
        let mut url = gangway.gangway.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(["v1", "executions"]).extend(id);
        }
        Request::new(method, url).bearer(Some(token.clone()))
    };
    // Gangway refuses an empty value.
    let envs: BTreeMap<_, _> = execution.variables().into_iter().filter(|(_, value)| !value.is_empty()).collect();
    let body = json!({"job_name": gangway.job, "job_execution_type": "PERIODIC", "pod_spec_options": {"envs": envs}});
    runner.say(execution, "starting the Prow job");
    let started: JobExecution = http.json(&request(Method::POST, None).json(&body)?).await?;

    runner.say(execution, &format!("following Prow job {}", started.id));
    let status = request(Method::GET, Some(&started.id));
    let is_over = |job: &JobExecution| ["SUCCESS", "FAILURE", "ABORTED", "ERROR"].contains(&job.job_status.as_str());
    let over = poll(gangway.poll, || async { Ok(Some(http.json::<JobExecution>(&status).await?).filter(is_over)) });
    let job = match within(execution, stop, over).await {
        Ok(job) => job?,
        // Gangway aborts jobs only in bulk, by their state, type, cluster and start, which could hit other people's.
        Err(ending) => {
            let log = format!("Prow job {}, which Gangway cannot stop: abort it on Prow's own page", started.id);
            runner.say(execution, &format!("no longer following {log}"));
            return Ok(Finished { ending, records: Vec::new(), log, cleanup: None });
        }
    };
    let Ok(location @ prow::Location::Bucket { .. }) = job.job_url.parse() else {
        let log = format!("Prow job {} ended as {}, and names no build", job.id, job.job_status);
        return Ok(Finished { ending: Ending::NotStarted, records: Vec::new(), log, cleanup: None });
    };
    let access = prow::Access { http, service: None, deck: None };
    let source = |sender| async move { prow::ingest(&sender, &access, &location, &mut Cursor::default()).await };
    let records = read(runner, execution, source).await?;
    Ok(Finished { ending: Ending::Completed, records, log: job.job_url, cleanup: None })
}

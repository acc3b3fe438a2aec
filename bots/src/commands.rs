//! `/flakescope run SUITE KEY=VALUE…`, `/flakescope verify ID` and `/flakescope bisect ID` in the comments of pull requests.
//!
//! A command runs a pull request's code with the worker's credentials. So it is taken only from someone who could
//! merge that code, and only for the commit that they can be shown to have seen.

use std::{collections::BTreeMap, time::Duration};

use chrono::{SecondsFormat, TimeDelta, Utc};
use model::{Filter, Time, text};
use remote::{Method, github::GitHub};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use service::{
    Error, Executions, Result, Sources,
    executions::{ExecutionRequest, Thread},
};

use crate::fixes::BRANCHES;

const USAGE: &str = "write `/flakescope run SUITE KEY=VALUE`, `/flakescope verify ID` or `/flakescope bisect ID`";
/// A command that is older than this when it is first seen is no longer wanted.
const MAX_AGE: TimeDelta = TimeDelta::hours(1);
/// GitHub's listing can show a comment a little late.
const OVERLAP: TimeDelta = TimeDelta::minutes(2);
const LEASE_SLACK: Duration = Duration::from_secs(120);
/// Fewer digits of a commit's id could be forged.
const MIN_COMMIT_DIGITS: usize = 12;

#[derive(Deserialize)]
struct Comment {
    id: u64,
    #[serde(default)]
    body: String,
    user: Option<User>,
    issue_url: String,
    html_url: String,
    created_at: Time,
    updated_at: Time,
}

#[derive(Deserialize)]
struct User {
    login: String,
}

#[derive(Deserialize)]
struct Pull {
    state: String,
    head: Head,
    #[serde(default)]
    base: Head,
    updated_at: Time,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Head {
    sha: String,
    #[serde(rename = "ref")]
    branch: String,
    repo: Value,
}

#[derive(Deserialize)]
struct WorkflowRun {
    created_at: Time,
    head_branch: Option<String>,
    head_repository: Value,
}

#[derive(Deserialize)]
struct Event {
    event: String,
    created_at: Time,
}

#[derive(Deserialize)]
struct Permission {
    permission: String,
}

/// How far a repository's comments have been read.
#[derive(Default, Serialize, Deserialize)]
struct Cursor {
    since: Time,
    answered: Vec<(u64, Time)>,
}

impl service::Document for Cursor {
    const KIND: &'static str = "comment_cursor";
}

/// Never ends, unless the config takes no commands.
pub async fn watch(executions: &Executions) {
    if !executions.config.comments {
        return;
    }
    // The first source of a repository speaks for it.
    let mut clients = BTreeMap::new();
    for (entry, source) in executions.queries.sources.entries.iter().filter_map(|entry| Some((entry, entry.github()?)))
    {
        match source.access.client(source.repository.clone()) {
            Ok(client) => drop(
                clients.entry(source.repository.as_str().to_lowercase()).or_insert((&entry.labels.project, client)),
            ),
            Err(error) => tracing::error!(%error, "a source's comments are not read"),
        }
    }
    loop {
        for (repository, (project, client)) in &clients {
            if let Err(error) = read_once(executions, project, client).await {
                tracing::warn!(repository, error = error.in_full(), "cannot read the comments");
            }
        }
        tokio::time::sleep(executions.config.comments_every).await;
    }
}

async fn read_once(executions: &Executions, project: &str, client: &GitHub) -> Result<()> {
    let (store, repository, now) = (&executions.queries.database, client.repository().as_str(), Utc::now());
    if !store.lease(&format!("comments/{repository}"), executions.config.comments_every + LEASE_SLACK).await? {
        return Ok(());
    }
    let mut cursor: Cursor = store.get(project, repository).await?.unwrap_or_default();
    let since = cursor.since.max(now - MAX_AGE);
    let listed: Vec<Comment> =
        client.paged("issues/comments", &[("since", &since.to_rfc3339_opts(SecondsFormat::Secs, true))], None).await?;
    // Anyone with write access can edit another's comment, and an edit can be made long after a review.
    for comment in
        listed.iter().filter(|comment| comment.created_at == comment.updated_at && comment.html_url.contains("/pull/"))
    {
        let number = comment.issue_url.rsplit('/').next().and_then(|number| number.parse().ok());
        let Some((words, number)) =
            command_in(&comment.body).zip(number).filter(|_| cursor.answered.iter().all(|(id, _)| *id != comment.id))
        else {
            continue;
        };
        let thread = Thread { repository: repository.into(), number };
        let answer = match obey(executions, project, client, comment, &words, &thread).await {
            Ok(answer) => answer,
            Err(Error::NotFound(why) | Error::Invalid(why)) => Some(format!("Not started: {why}.")),
            Err(error) => return Err(error),
        };
        cursor.answered.push((comment.id, comment.created_at));
        store.put(project, repository, &cursor).await?;
        if let Some(answer) = answer {
            reply(&executions.queries.sources, &thread, &answer).await;
        }
    }
    cursor.since = now - OVERLAP;
    cursor.answered.retain(|(_, created)| *created >= now - MAX_AGE - OVERLAP);
    store.put(project, repository, &cursor).await
}

/// The words after `/flakescope` at the start of a line, outside fenced code.
fn command_in(body: &str) -> Option<Vec<&str>> {
    let mut is_fenced = false;
    let mut lines = body.lines().filter(|line| {
        is_fenced ^= line.trim_start().starts_with("```") || line.trim_start().starts_with("~~~");
        !is_fenced
    });
    lines
        .find_map(|line| line.strip_prefix("/flakescope").filter(|rest| rest.is_empty() || rest.starts_with(' ')))
        .map(|rest| rest.split_whitespace().collect())
}

/// The answer to give, if any. Someone without write access gets none, so that they cannot make the bot talk.
async fn obey(
    executions: &Executions,
    project: &str,
    client: &GitHub,
    comment: &Comment,
    words: &[&str],
    thread: &Thread,
) -> Result<Option<String>> {
    let is_name = |login: &&String| login.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    let Some(login) = comment.user.as_ref().map(|user| &user.login).filter(is_name) else { return Ok(None) };
    match client.get::<Permission>(&format!("collaborators/{login}/permission"), &[]).await {
        Ok(Permission { permission }) if ["admin", "write"].contains(&permission.as_str()) => {}
        Err(error) if error.status() != Some(404) => return Err(error.into()),
        _ => return Ok(None),
    }
    let mut request = parse(words).ok_or_else(|| Error::Invalid(USAGE.into()))?;
    let (order, project) = (format!("comment/{}/{}", thread.repository, comment.id), Some(project));
    request.project = project.map(Into::into);
    if request.bisect {
        // It runs the branch's own commits, and none of the pull request's.
        return Ok(Some(executions.enqueue(order, request, Some(thread.clone())).await?.summary));
    }
    let pull: Pull = client.get(&format!("pulls/{}", thread.number), &[]).await?;
    if pull.state != "open" {
        return Err(Error::Invalid("the pull request is closed".into()));
    }
    let head = pull.head.sha.clone();
    let was_seen = match request.set.remove("commit") {
        Some(named) => named.len() >= MIN_COMMIT_DIGITS && head.starts_with(&named),
        // Nothing has happened since the comment.
        None if pull.updated_at <= comment.created_at + TimeDelta::seconds(1) => true,
        None => was_head_by(client, thread.number, &pull.head, comment.created_at).await?,
    };
    if !was_seen {
        let why = format!(
            "the pull request may have changed since that comment. Review its head, and add commit={head} to the command"
        );
        return Err(Error::Invalid(why));
    }
    let short = text::short_commit(&head).to_owned();
    if let Some(id) = request.recommendation {
        // Where the advice has no change of its own, or the pull request holds that already, the pull request is the fix.
        if pull.head.branch.starts_with(BRANCHES)
            || executions.experiment_for(&Filter::of(project), id, None).await.is_err()
        {
            request.baseline = Some(pull.base.sha.try_into()?);
        }
    }
    request.commit = Some(head.try_into()?);
    Ok(Some(format!("On {short}: {}", executions.enqueue(order, request, Some(thread.clone())).await?.summary)))
}

/// Whether GitHub shows that the head has been this commit ever since some time before `then`: a workflow run began
/// for it on this branch, and nothing was pushed by force after that. No stored run can show it, since the times of an
/// upload are whatever the pull request's own code wrote.
async fn was_head_by(client: &GitHub, number: u64, head: &Head, then: Time) -> Result<bool> {
    let runs: Vec<WorkflowRun> =
        client.paged("actions/runs", &[("head_sha", &head.sha)], Some("workflow_runs")).await?;
    let is_here = |run: &&WorkflowRun| {
        run.head_branch.as_ref() == Some(&head.branch)
            && !head.repo["id"].is_null()
            && run.head_repository["id"] == head.repo["id"]
    };
    let Some(pushed) = runs.iter().filter(is_here).map(|run| run.created_at).filter(|created| *created < then).max()
    else {
        return Ok(false);
    };
    let events: Vec<Event> = client.paged(&format!("issues/{number}/events"), &[], None).await?;
    Ok(events.iter().all(|event| event.event != "head_ref_force_pushed" || event.created_at <= pushed))
}

fn parse(words: &[&str]) -> Option<ExecutionRequest> {
    let ([verb, subject], pairs) = words.split_first_chunk()?;
    let set = pairs
        .iter()
        .map(|pair| pair.split_once('=').map(|(key, value)| (key.into(), value.into())))
        .collect::<Option<_>>()?;
    match *verb {
        "run" => Some(ExecutionRequest { suite: Some((*subject).into()), set, ..ExecutionRequest::default() }),
        "verify" | "bisect" => Some(ExecutionRequest {
            recommendation: Some(subject.parse().ok()?),
            set,
            bisect: *verb == "bisect",
            ..ExecutionRequest::default()
        }),
        _ => None,
    }
}

/// Tried once: a reply that is lost is a smaller harm than one that is doubled.
pub async fn reply(sources: &Sources, thread: &Thread, words: &str) {
    let body = json!({"body": format!("**flakescope:** {}", text::markdown(&text::elide(words, 4000)))});
    let path = format!("issues/{}/comments", thread.number);
    let send = async { Ok(sources.client(&thread.repository)?.send::<Value>(Method::POST, &path, &body).await?) };
    if let Err(error) = send.await.map_err(|error: Error| error.in_full()) {
        tracing::warn!(repository = thread.repository, pull = thread.number, error, "cannot reply");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_line_of_its_own_is_a_command() {
        assert_eq!(
            command_in("Looks good.\r\n/flakescope run e2e mode=managed\r\n"),
            Some(vec!["run", "e2e", "mode=managed"])
        );
        for quoted in
            ["> /flakescope run e2e", "try /flakescope run e2e", "```\n/flakescope run e2e\n```", "/flakescopes run"]
        {
            assert_eq!(command_in(quoted), None, "{quoted}");
        }
        assert_eq!(parse(&["run", "e2e", "; rm"]), None);
        assert_eq!(parse(&["verify", "nonsense"]), None);
    }
}

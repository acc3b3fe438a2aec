//! What a bot reads and writes: pull requests, comments, issues, check runs and re-runs.

use chrono::Utc;
use serde_json::{Value, json};

use super::{ACTIONS_TOKEN, APP_ID, Comment, INSTALLATION_TOKEN, Issue, State, TOKEN, error, model::next_id, wire};
use crate::http::{Reply, Request};

const APP_LOGIN: &str = "scope-app[bot]";
const MAX_BODY: usize = 65_536;

fn author(request: &Request) -> &'static str {
    match request.bearer() {
        INSTALLATION_TOKEN => APP_LOGIN,
        ACTIONS_TOKEN => "github-actions[bot]",
        _ => "acme-robot",
    }
}

fn forbidden() -> Reply {
    error(403, "Resource not accessible by integration")
}

pub(super) fn user(request: &Request) -> Reply {
    if request.bearer() == TOKEN { Reply::json(200, &json!({"login": author(request)})) } else { forbidden() }
}

fn app() -> Value {
    json!({"id": APP_ID.parse::<u64>().unwrap()})
}

fn post(id: u64, author: &str, body: &str) -> Value {
    json!({"id": id, "body": body, "user": {"login": author}, "performed_via_github_app": (author == APP_LOGIN).then(app)})
}

fn comment(comment: &Comment) -> Value {
    let mut wire = post(comment.id, comment.author, &comment.body);
    wire["issue_url"] = format!("{}/issues/{}", wire::WEB, comment.number).into();
    wire["html_url"] = format!("{}/pull/{}#issuecomment-{}", wire::WEB, comment.number, comment.id).into();
    wire["created_at"] = wire::time(comment.created).into();
    wire["updated_at"] = wire["created_at"].clone();
    wire
}

fn issue(issue: &Issue) -> Value {
    let mut wire = post(issue.number + 1_000_000, issue.author, &issue.body);
    wire["number"] = issue.number.into();
    wire["html_url"] = format!("{}/issues/{}", wire::WEB, issue.number).into();
    wire["closed_at"] = issue.closed.as_ref().map(|(at, _)| wire::time(*at)).into();
    wire["state_reason"] = issue.closed.as_ref().map(|(_, reason)| reason.clone()).into();
    wire
}

impl State {
    pub(super) fn read_posts(&self, route: &[&str], request: &Request) -> Option<Reply> {
        let found = match route {
            ["pulls", number] => self.pulls.iter().find(|pull| pull.number.to_string() == *number).map(|pull| {
                let mut wire = wire::pull(pull);
                wire["state"] = if self.closed_pulls.contains(&pull.number) { "closed" } else { "open" }.into();
                Reply::json(200, &wire)
            }),
            ["issues", number, "comments"] => {
                let comments = self.comments.iter().filter(|comment| comment.number.to_string() == *number);
                Some(self.page(request, None, comments.map(comment)))
            }
            ["issues", "comments"] => Some(self.page(request, None, self.comments.iter().map(comment))),
            ["collaborators", login, "permission"] => {
                Some(Reply::json(200, &json!({"permission": if *login == "maintainer" { "write" } else { "read" }})))
            }
            ["issues"] => {
                let label = request.param("labels");
                let issues = (self.issues.iter())
                    .filter(|issue| label.is_empty() || issue.labels.iter().any(|own| own == label))
                    .filter(|issue| issue.closed.is_none() || request.param("state") == "all");
                Some(self.page(request, None, issues.map(issue)))
            }
            ["issues", number] => self
                .issues
                .iter()
                .find(|issue| issue.number.to_string() == *number)
                .map(|found| Reply::json(200, &issue(found))),
            ["commits", sha, "check-runs"] => {
                let checks = self
                    .check_runs
                    .iter()
                    .filter(|check| check["head_sha"] == *sha && check["name"] == request.param("check_name"));
                Some(self.page(request, Some("check_runs"), checks.cloned()))
            }
            _ => return None,
        };
        Some(found.unwrap_or_else(|| error(404, "Not Found")))
    }

    pub(super) fn write(&mut self, route: &[&str], request: &Request) -> Option<Reply> {
        let mut sent: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        let text = |key: &str| sent[key].as_str().unwrap_or_default().to_owned();
        if text("body").chars().count() > MAX_BODY {
            return Some(error(422, "Body is too long (maximum is 65536 characters)"));
        }
        Some(match (request.method.as_str(), route) {
            ("POST", ["issues", number, "comments"]) => {
                self.comments.push(Comment::new(number.parse().ok()?, author(request), &text("body")));
                Reply::json(201, &comment(self.comments.last()?))
            }
            // As on GitHub, write access is enough to change anybody's comment.
            ("PATCH", ["issues", "comments", id]) => {
                let found = self.comments.iter_mut().find(|comment| comment.id.to_string() == *id)?;
                found.body = text("body");
                Reply::json(200, &comment(found))
            }
            ("DELETE", ["issues", "comments", id]) => {
                self.comments.retain(|comment| comment.id.to_string() != *id);
                Reply::new(204, "")
            }
            ("POST", ["issues"]) => {
                let (title, body, labels) =
                    (text("title"), text("body"), serde_json::from_value(sent["labels"].take()).ok()?);
                self.issues.push(Issue {
                    number: next_id(),
                    author: author(request),
                    title,
                    body,
                    labels,
                    closed: None,
                });
                Reply::json(201, &issue(self.issues.last()?))
            }
            ("PATCH", ["issues", number]) => {
                let found = self.issues.iter_mut().find(|issue| issue.number.to_string() == *number)?;
                (found.title, found.body) = (text("title"), text("body"));
                if let Some(state) = sent["state"].as_str() {
                    found.closed = (state == "closed").then(|| (Utc::now(), text("state_reason")));
                }
                Reply::json(200, &issue(found))
            }
            ("POST", ["check-runs"]) if author(request) == "acme-robot" => forbidden(),
            ("POST", ["check-runs"]) => {
                let output = &sent["output"];
                if output["summary"].as_str()?.len() >= MAX_BODY || output["annotations"].as_array()?.len() > 50 {
                    return Some(error(422, "Validation Failed"));
                }
                (sent["id"], sent["app"]) = (next_id().into(), app());
                self.check_runs.push(sent.clone());
                Reply::json(201, &sent)
            }
            // The run is under way until the test gives it its next attempt.
            ("POST", ["actions", "runs", id, "rerun-failed-jobs"]) => {
                let run = self.runs.iter_mut().find(|run| run.id.to_string() == *id)?;
                match std::mem::take(&mut run.is_complete) {
                    true => Reply::json(201, &json!({})),
                    false => error(403, "This workflow is already running"),
                }
            }
            _ => return None,
        })
    }
}

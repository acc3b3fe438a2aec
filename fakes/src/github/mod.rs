//! GitHub Enterprise Server with one repository, `acme/shop`, and the blob store that its downloads redirect to.

mod git;
mod model;
mod posts;
mod shop;
mod wire;

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::{Arc, Mutex, MutexGuard},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use chrono::{DateTime, TimeDelta, Utc};
use serde_json::{Value, json};
use url::Url;

pub use self::{
    model::{Artifact, Comment, Issue, Job, Pull, State, Step, WorkflowRun},
    wire::workflow_id,
};
use crate::{
    http::{Reply, Request, Server},
    keys,
};

pub const REPOSITORY: &str = "acme/shop";
pub const TOKEN: &str = "personal-token";
/// A workflow's own token.
pub const ACTIONS_TOKEN: &str = "actions-token";
pub const APP_ID: &str = "4711";
/// What the App is given when it signs in.
pub const INSTALLATION_TOKEN: &str = "installation-token";
/// A filtered listing of runs shows no more than this.
const RESULT_CAP: usize = 1000;

pub struct GitHub {
    pub api: Server,
    pub blobs: Server,
    state: Arc<Mutex<State>>,
}

impl GitHub {
    pub fn start() -> Self {
        Self::start_with(|_, _| None)
    }

    /// `more` answers first, for a test that needs routes of its own.
    pub fn start_with(more: impl Fn(&mut State, &Request) -> Option<Reply> + Send + Sync + 'static) -> Self {
        let state = Arc::new(Mutex::new(State::default()));
        let (for_blobs, for_api) = (state.clone(), state.clone());
        let blobs = Server::start(move |request| for_blobs.lock().unwrap().blob(request));
        let store = blobs.url();
        let api = Server::start(move |request| {
            let mut state = for_api.lock().unwrap();
            more(&mut state, request).or_else(|| state.answer(request, &store))
        });
        Self { api, blobs, state }
    }

    pub fn api_url(&self) -> Url {
        self.api.url().join("api/v3").unwrap()
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

pub fn error(status: u16, message: &str) -> Reply {
    Reply::json(status, &json!({"message": message, "status": status.to_string()}))
}

/// The primary rate limit, used up until that many seconds from now.
pub fn rate_limited(seconds: i64) -> Reply {
    let reply = error(403, "API rate limit exceeded").header("x-ratelimit-remaining", 0);
    reply.header("x-ratelimit-reset", Utc::now().timestamp() + seconds)
}

impl State {
    fn answer(&mut self, request: &Request, blobs: &Url) -> Option<Reply> {
        let parts = request.parts();
        let parts: Vec<&str> = parts.iter().map(String::as_str).collect();
        let is_app = || keys::verified_claims(request.bearer()).is_some_and(|claims| claims["iss"] == APP_ID);
        let reply = match (request.method.as_str(), parts.strip_prefix(&["api", "v3"])?) {
            (_, ["repos", .., "installation"] | ["app", ..]) if !is_app() => {
                error(401, "A JSON web token could not be decoded")
            }
            ("GET", ["repos", "acme", "shop", "installation"]) => Reply::json(200, &json!({"id": 7})),
            ("POST", ["app", "installations", "7", "access_tokens"]) => Reply::json(
                201,
                &json!({"token": INSTALLATION_TOKEN, "expires_at": wire::time(Utc::now() + TimeDelta::hours(1))}),
            ),
            _ if ![TOKEN, ACTIONS_TOKEN, INSTALLATION_TOKEN].contains(&request.bearer()) => {
                error(401, "Bad credentials")
            }
            ("GET", ["user"]) => posts::user(request),
            (_, ["repos", "acme", "shop", route @ ..]) if let Some(reply) = self.answer_for_git(route, request) => {
                reply
            }
            ("GET", ["repos", "acme", "shop", route @ ..]) => {
                self.read(route, request, blobs).or_else(|| self.read_posts(route, request))?
            }
            (_, ["repos", "acme", "shop", route @ ..]) => self.write(route, request)?,
            _ => error(404, "Not Found"),
        };
        let mut hasher = DefaultHasher::new();
        reply.body.hash(&mut hasher);
        let etag = format!("W/\"{:x}\"", hasher.finish());
        let reply = if request.header("if-none-match") == etag { Reply::new(304, "") } else { reply };
        if self.requests_left == 0 && reply.status != 304 {
            return Some(rate_limited(3000));
        }
        self.requests_left -= u64::from(reply.status != 304);
        Some(reply.header("etag", etag).header("x-ratelimit-remaining", self.requests_left))
    }

    fn read(&self, route: &[&str], request: &Request, blobs: &Url) -> Option<Reply> {
        let run = |id: &str| self.runs.iter().find(|run| run.id.to_string() == id);
        let redirect = |path: String| Reply::new(302, "").header("location", format!("{blobs}{path}?signature=secret"));
        let found = match route {
            ["actions", "workflows"] => {
                Some(self.page(request, Some("workflows"), self.workflows().iter().map(|file| wire::workflow(file))))
            }
            ["actions", "runs"] => Some(self.list_runs(request, None)),
            ["actions", "workflows", id, "runs"] => Some(self.list_runs(request, Some(id))),
            ["actions", "runs", id] => run(id).map(|run| Reply::json(200, &wire::run(run, &self.pulls))),
            ["actions", "runs", id, "jobs"] => run(id).map(|run| {
                let jobs =
                    run.jobs.iter().filter(|job| request.param("filter") == "all" || job.attempt == run.attempt());
                self.page(request, Some("jobs"), jobs.map(|job| wire::job(run, job)))
            }),
            ["actions", "runs", id, "artifacts"] => {
                run(id).map(|run| self.page(request, Some("artifacts"), run.artifacts.iter().map(wire::artifact)))
            }
            ["actions", "artifacts", id, "zip"] => self.artifact(id).map(|artifact| match artifact.zip {
                Some(_) => redirect(format!("artifacts/{id}")),
                None => error(410, "Artifact has expired"),
            }),
            ["actions", "jobs", id, "logs"] => self.job(id).map(|_| redirect(format!("logs/{id}"))),
            ["check-runs", _, "annotations"] if !self.may_read_checks => {
                Some(error(403, "Resource not accessible by integration"))
            }
            ["check-runs", id, "annotations"] => {
                self.job(id).map(|job| self.page(request, None, wire::annotations(job)))
            }
            ["branches", name @ ..] => {
                let name = name.join("/");
                Some(Reply::json(200, &json!({"protected": self.protected_branches.contains(&name), "name": name})))
            }
            ["pulls"] => {
                let pulls =
                    self.pulls.iter().filter(|pull| format!("{}:{}", pull.owner, pull.branch) == request.param("head"));
                Some(self.page(request, None, pulls.map(wire::pull)))
            }
            // Like GitHub's, it does not find the commits of forks.
            ["commits", _, "pulls"] => Some(Reply::json(200, &json!([]))),
            ["contents", path @ ..] => self
                .files
                .get(&path.join("/"))
                .map(|text| Reply::json(200, &wire::file(&path.join("/"), &BASE64_STANDARD.encode(text)))),
            _ => return None,
        };
        Some(found.unwrap_or_else(|| error(404, "Not Found")))
    }

    fn list_runs(&self, request: &Request, workflow: Option<&str>) -> Reply {
        let range = request.param("created").split_once("..").map(|(from, to)| {
            let [from, to] = [from, to].map(|time| time.parse::<DateTime<Utc>>().unwrap().timestamp());
            from..=to
        });
        let mut runs: Vec<_> = (self.runs.iter())
            .filter(|run| range.as_ref().is_none_or(|range| range.contains(&run.created.timestamp())))
            .filter(|run| workflow.is_none_or(|id| wire::workflow_id(&run.workflow).to_string() == id))
            .collect();
        runs.sort_by_key(|run| std::cmp::Reverse(run.created));
        let total = runs.len();
        runs.truncate(if range.is_some() { RESULT_CAP } else { total });
        self.page_of(request, Some(("workflow_runs", total)), &runs, |run| wire::run(run, &self.pulls))
    }

    fn page(&self, request: &Request, field: Option<&str>, items: impl Iterator<Item = Value>) -> Reply {
        let items: Vec<Value> = items.collect();
        self.page_of(request, field.map(|field| (field, items.len())), &items, Value::clone)
    }

    fn page_of<T>(
        &self,
        request: &Request,
        field: Option<(&str, usize)>,
        items: &[T],
        wire: impl Fn(&T) -> Value,
    ) -> Reply {
        let size = request.param("per_page").parse().unwrap_or(30).min(self.page_size);
        let number: usize = request.param("page").parse().unwrap_or(1);
        let page: Value = items.iter().skip((number - 1) * size).take(size).map(wire).collect();
        let reply =
            Reply::json(200, &field.map_or(page.clone(), |(field, total)| json!({"total_count": total, field: page})));
        if number * size >= items.len() {
            return reply;
        }
        let mut next: Url = format!("{}{}", request.origin, request.path).parse().unwrap();
        let kept = request.query.iter().filter(|(key, _)| *key != "page");
        next.query_pairs_mut().extend_pairs(kept).append_pair("page", &(number + 1).to_string());
        reply.header("link", format!("<{next}>; rel=\"next\", <{next}>; rel=\"last\""))
    }

    /// Like Azure's blob store, it refuses a request that also has a token.
    fn blob(&self, request: &Request) -> Option<Reply> {
        if !request.header("authorization").is_empty() {
            return Some(Reply::new(400, "Authentication information is not given in the correct format."));
        }
        match &request.parts()[..] {
            [kind, id] if kind == "artifacts" => Some(Reply::new(200, self.artifact(id)?.zip.clone()?)),
            [kind, id] if kind == "logs" => {
                Some(self.log(id).map_or(Reply::new(404, "BlobNotFound"), |log| Reply::new(200, log)))
            }
            _ => None,
        }
    }

    fn workflows(&self) -> std::collections::BTreeSet<&str> {
        let files = self.files.keys().filter_map(|path| path.strip_prefix(".github/workflows/"));
        self.runs.iter().map(|run| run.workflow.as_str()).chain(files).collect()
    }

    fn artifact(&self, id: &str) -> Option<&Artifact> {
        self.runs.iter().flat_map(|run| &run.artifacts).find(|artifact| artifact.id.to_string() == id)
    }

    fn job(&self, id: &str) -> Option<&Job> {
        self.runs.iter().flat_map(|run| &run.jobs).find(|job| job.id.to_string() == id)
    }

    fn log(&self, id: &str) -> Option<String> {
        let job = self.job(id)?;
        let stamp = job.ended.format("%Y-%m-%dT%H:%M:%S.0000000Z");
        Some(job.log.as_ref()?.lines().map(|line| format!("{stamp} {line}\n")).collect())
    }
}

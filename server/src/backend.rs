//! Where a command's questions and decisions go: to the database, or to the server that `FLAKESCOPE_URL` names.

use std::{sync::Arc, time::Duration};

use analysis::views::Scope;
use anyhow::{Context, Result};
use model::{Filter, Secret};
use remote::{Fault, Http, Method, Policy, Request, secret, variable};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use service::{
    Triage,
    queries::Views,
    triage::{self, Done},
};
use url::Url;

use crate::questions::{self, Answer, Form, MAX_LIMIT, Page, Params, Question};

const URL: &str = "FLAKESCOPE_URL";
const TOKEN: &str = "FLAKESCOPE_TOKEN";

pub(crate) enum Backend {
    Database { views: Arc<Views>, triage: Arc<Triage> },
    Server(Server),
}

pub(crate) struct Server {
    url: Url,
    token: Option<Secret>,
    http: Http,
}

impl Server {
    pub(crate) fn from_environment() -> Result<Option<Self>> {
        let Some(url) = variable(URL) else { return Ok(None) };
        let url = url.parse().ok().filter(|url: &Url| matches!(url.scheme(), "http" | "https"));
        Self::at(
            url.with_context(|| format!("{URL} must be the server's address, such as https://flakescope.example.com"))?,
        )
        .map(Some)
    }

    pub(crate) fn at(url: Url) -> Result<Self> {
        let http = Http::new(Policy { timeout: Duration::from_secs(600), ..Policy::default() })?;
        Ok(Self { url, token: secret(TOKEN).or_else(|| secret("FLAKESCOPE_READ_TOKEN")), http })
    }

    /// `path` is below `/api/v1`.
    pub(crate) fn request(&self, method: Method, path: &str, params: &Params) -> Request {
        let mut url = self.url.clone();
        url.set_path(&format!("{}/api/v1{path}", self.url.path().trim_end_matches('/')));
        url.query_pairs_mut().clear().extend_pairs(&params.0);
        Request::new(method, url).bearer(self.token.clone())
    }

    pub(crate) async fn json<T: DeserializeOwned>(&self, request: &Request) -> Result<T> {
        self.http.json(request).await.map_err(explained)
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, path: &str, params: &Params) -> Result<T> {
        self.json(&self.request(Method::GET, path, params)).await
    }

    pub(crate) async fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        params: &Params,
        body: &impl Serialize,
    ) -> Result<T> {
        self.json(&self.request(Method::POST, path, params).json(body)?).await
    }

    async fn ask(&self, question: &Question, mut params: Params) -> Result<Answer> {
        let mut path = question.path.to_owned();
        params.0.retain(|(name, value)| {
            let (place, is_plain) = (format!("{{{name}}}"), value.bytes().all(|byte| byte.is_ascii_alphanumeric()));
            let is_in_path = is_plain && path.contains(&place);
            path = if is_in_path { path.replace(&place, value) } else { std::mem::take(&mut path) };
            !is_in_path
        });
        let mut reply = self.http.send(&self.request(Method::GET, &path, &params)).await.map_err(explained)?;
        let number = |text: Option<&str>| text?.parse().ok();
        let page = number(reply.header("x-total-count")).map(|total| Page {
            offset: number(params.get("offset")).unwrap_or(0),
            limit: number(params.get("limit")).unwrap_or(total),
            total,
        });
        Ok(Answer { body: reply.text()?, form: Form::Json, page })
    }
}

fn explained(error: remote::Error) -> anyhow::Error {
    match &error.fault {
        Fault::Status { code: 401, .. } => error.advise(format!("{TOKEN} must hold a token of that server")).into(),
        Fault::Status { code: 404 | 405, message }
            if message.is_empty() || message.starts_with("There is no such route") =>
        {
            error
                .advise(format!(
                    "Check the server's address in {URL} or --url, and that it is no older than this command"
                ))
                .into()
        }
        Fault::Unreachable(_) | Fault::Unexpected(_) => {
            error.advise(format!("Check the server's address in {URL} or --url")).into()
        }
        _ => error.into(),
    }
}

impl Backend {
    pub(crate) fn server(&self) -> Option<&Server> {
        if let Self::Server(server) = self { Some(server) } else { None }
    }

    pub(crate) async fn answer(&self, question: &Question, params: Params) -> Result<Answer> {
        match self {
            Self::Database { views, .. } => Ok(question.ask(views.clone(), params).await?),
            Self::Server(server) => server.ask(question, params).await,
        }
    }

    /// The question of this name.
    pub(crate) async fn text(&self, name: &str, params: Params) -> Result<Answer> {
        self.answer(questions::find(name).with_context(|| format!("there is no question {name}"))?, params).await
    }

    pub(crate) async fn ask<T: DeserializeOwned>(&self, name: &str, params: Params) -> Result<T> {
        read(&self.text(name, params).await?)
    }

    /// Every page of a list.
    pub(crate) async fn list<T: DeserializeOwned>(&self, name: &str, params: Params) -> Result<Vec<T>> {
        let (mut rows, mut next) = (Vec::new(), Some(0));
        while let Some(offset) = next {
            let answer = self.text(name, params.clone().with("limit", MAX_LIMIT).with("offset", offset)).await?;
            rows.extend(read::<Vec<T>>(&answer)?);
            next = answer.page.and_then(Page::next);
        }
        Ok(rows)
    }

    pub(crate) async fn scope(&self, params: Params) -> Result<Option<Scope>> {
        #[derive(Deserialize)]
        struct Reply {
            scope: Option<Scope>,
        }
        Ok(self.ask::<Reply>("scope", params).await?.scope)
    }

    pub(crate) async fn act(&self, filter: Filter, request: triage::Request) -> Result<Done> {
        match self {
            Self::Database { views, triage } => Ok(triage.act(&views.caller, &filter, &request).await?),
            Self::Server(server) => server.post("/actions", &Params::of(filter), &request).await,
        }
    }
}

fn read<T: DeserializeOwned>(answer: &Answer) -> Result<T> {
    serde_json::from_str(&answer.body).with_context(|| {
        format!("the answer cannot be read: check that {URL} names a flakescope server of this release")
    })
}

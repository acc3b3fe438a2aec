//! The one GitHub client, for github.com and Enterprise Server, with a token or as an App.

use std::{fmt, str::FromStr, sync::Arc};

use chrono::Utc;
use model::{Secret, Time};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use url::Url;

use crate::{
    Download, Error, Fault, Http, Method, Policy, Request, Response,
    token::{self, TokenCache},
};

pub const PUBLIC_API: &str = "https://api.github.com";
/// Far more pages than any list has: a server whose pages link in a circle is stopped here.
const MAX_PAGES: usize = 1000;

/// GitHub's secondary limits punish bursts, so it gets fewer requests at once than a bucket does.
pub fn policy() -> Policy {
    Policy { concurrency: 8, ..Policy::default() }
}

/// `OWNER/NAME`, safe to put in a URL's path.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Repository(String);

impl Repository {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Repository {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_name = |part: &str| {
            !matches!(part, "" | "." | "..") && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        match text.split_once('/') {
            Some((owner, name)) if is_name(owner) && is_name(name) => Ok(Self(text.into())),
            _ => Err(format!("{text:?} is not a repository: write OWNER/NAME")),
        }
    }
}

impl TryFrom<String> for Repository {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Debug)]
pub enum Auth {
    /// Enough to list a public repository's runs, but not for their artifacts and logs.
    Anonymous,
    Token(Secret),
    /// The installation is looked up from the repository.
    App {
        id: String,
        private_key: Secret,
    },
}

/// One page of a list.
#[derive(Debug)]
pub struct Page<T> {
    /// Absent where the page still has the ETag that was sent.
    pub body: Option<T>,
    pub etag: Option<String>,
    pub has_next: bool,
}

/// A client for one repository. A path is relative to `repos/OWNER/NAME/`, or to the API if it starts with a slash.
#[derive(Clone, Debug)]
pub struct GitHub {
    http: Http,
    api: Url,
    repository: Repository,
    auth: Auth,
    installation_token: Arc<TokenCache>,
}

impl GitHub {
    /// `api` is [`PUBLIC_API`], or `https://HOST/api/v3`.
    pub fn new(http: Http, api: Url, repository: Repository, auth: Auth) -> Self {
        Self { http, api, repository, auth, installation_token: Arc::default() }
    }

    pub fn repository(&self) -> &Repository {
        &self.repository
    }

    pub fn is_app(&self) -> bool {
        matches!(self.auth, Auth::App { .. })
    }

    pub fn is_anonymous(&self) -> bool {
        matches!(self.auth, Auth::Anonymous)
    }

    pub fn app_id(&self) -> Option<&str> {
        match &self.auth {
            Auth::App { id, .. } => Some(id),
            _ => None,
        }
    }

    pub fn remaining_requests(&self) -> Option<u64> {
        self.http.remaining_requests()
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str, query: &[(&str, &str)]) -> Result<T, Error> {
        let request = self.request(Method::GET, self.url(path, query)).await?;
        self.http.json(&request).await.map_err(|error| self.advise(error, &Method::GET, path))
    }

    /// One page. With an `etag` the request is conditional, and costs no rate limit if nothing changed.
    pub async fn page<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &[(&str, &str)],
        etag: Option<&str>,
    ) -> Result<Page<T>, Error> {
        let mut request = self.request(Method::GET, self.url(path, query)).await?;
        if let Some(etag) = etag {
            request = request.header("if-none-match", etag);
        }
        let page = self.http.send_and(&request, |mut response| {
            let body = if response.status == 304 { None } else { Some(response.json()?) };
            let etag = response.header("etag").or(etag).map(String::from);
            Ok(Page { body, etag, has_next: next_link(&response).is_some() })
        });
        page.await.map_err(|error| self.advise(error, &Method::GET, path))
    }

    /// Every item of a list. `field` names the array, where each page is an object.
    pub async fn paged<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &[(&str, &str)],
        field: Option<&str>,
    ) -> Result<Vec<T>, Error> {
        let mut url = self.url(path, &[query, &[("per_page", "100")]].concat());
        let mut items = Vec::new();
        for _ in 0..MAX_PAGES {
            let request = self.request(Method::GET, url.clone()).await?;
            let page = self.http.send_and(&request, |mut response| {
                let page: Value = response.json()?;
                let list = Vec::<T>::deserialize(field.map_or(&page, |field| &page[field]));
                let unexpected = |error| Fault::Unexpected(format!("not the list that was expected ({error})"));
                Ok((list.map_err(|error| Error::at(&url, unexpected(error)))?, next_link(&response)))
            });
            let (page, next) = page.await.map_err(|error| self.advise(error, &Method::GET, path))?;
            items.extend(page);
            // Only the query is taken, so that no link can lead the token to another host.
            let Some(next) = next else { return Ok(items) };
            url.set_query(next.query());
        }
        Err(Error::at(&url, Fault::Unexpected("a list without an end".into())))
    }

    /// Changes something. A POST is not sent again once it may have had its effect: after such an error, look
    /// whether it did. A reply without a body reads as `()` or `None`.
    pub async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T, Error> {
        let request = self.request(method.clone(), self.url(path, &[])).await?.json(body)?;
        self.http.json(&request).await.map_err(|error| self.advise(error, &method, path))
    }

    /// An artifact's zip or a job's log, of at most `limit` bytes.
    pub async fn download(&self, path: &str, limit: u64) -> Result<Download, Error> {
        self.fetch(path, |request| request.at_most(limit)).await
    }

    /// The first `count` bytes of a download.
    pub async fn download_start(&self, path: &str, count: u64) -> Result<Download, Error> {
        self.fetch(path, |request| request.first(count)).await
    }

    async fn fetch(&self, path: &str, bound: impl FnOnce(Request) -> Request) -> Result<Download, Error> {
        let url = self.url(path, &[]);
        let request = bound(self.request(Method::GET, url.clone()).await?.through_signed_url());
        let body = self.http.send_and(&request, |response| match response.header("content-type") {
            Some(kind) if kind.starts_with("text/html") => {
                Err(Error::at(&url, Fault::Unexpected("a web page, not the file".into())))
            }
            _ => Ok(response.body),
        });
        body.await.map_err(|error| if error.is_final() { error } else { self.advise(error, &Method::GET, path) })
    }

    fn url(&self, path: &str, query: &[(&str, &str)]) -> Url {
        let (mut url, base) = (self.api.clone(), self.api.path().trim_end_matches('/'));
        match path.starts_with('/') {
            true => url.set_path(&format!("{base}{path}")),
            false => url.set_path(format!("{base}/repos/{}/{path}", self.repository).trim_end_matches('/')),
        }
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        url
    }

    async fn request(&self, method: Method, url: Url) -> Result<Request, Error> {
        let token = match &self.auth {
            Auth::Anonymous => None,
            Auth::Token(token) => Some(token.clone()),
            Auth::App { id, private_key } => Some(self.installation_token.get(self.sign_in(id, private_key)).await?),
        };
        Ok(api_request(method, url, token))
    }

    async fn sign_in(&self, app: &str, private_key: &Secret) -> Result<(Secret, Time), Error> {
        #[derive(Deserialize)]
        struct Installation {
            id: u64,
        }
        #[derive(Deserialize)]
        struct Grant {
            token: String,
            expires_at: Time,
        }

        // Dated a minute back, in case this clock is ahead of GitHub's.
        let now = Utc::now().timestamp();
        let claims = json!({"iss": app, "iat": now - 60, "exp": now + 8 * 60});
        let proof = token::sign(&claims, private_key, "the GitHub App's private key")?;
        let advise = |error: Error| match error.status() {
            Some(401) => error.advise(format!("Check that the private key belongs to the App {app}")),
            Some(404) => error.advise(format!("Install the App {app} on {}", self.repository)),
            _ => error,
        };
        let find = api_request(Method::GET, self.url("installation", &[]), Some(proof.clone()));
        let Installation { id } = self.http.json(&find).await.map_err(advise)?;
        let url = self.url(&format!("/app/installations/{id}/access_tokens"), &[]);
        let ask = api_request(Method::POST, url, Some(proof)).json(&json!({}))?.repeatable();
        let grant: Grant = self.http.json(&ask).await.map_err(advise)?;
        Ok((Secret::new(grant.token), grant.expires_at))
    }

    fn advise(&self, error: Error, method: &Method, path: &str) -> Error {
        let permission = match path.split('/').next() {
            Some("actions") => "Actions",
            Some("issues") if !path.contains("comments") => "Issues",
            Some("pulls" | "issues") => "Pull requests",
            Some("commits") if path.ends_with("/check-runs") => "Checks",
            Some("commits") if path.ends_with("/pulls") => "Pull requests",
            Some("check-runs") => "Checks",
            Some("statuses") => "Commit statuses",
            Some("contents" | "commits" | "git" | "compare") => "Contents",
            _ => "Metadata",
        };
        let access = if method == Method::GET { "read" } else { "write" };
        let (needed, repository) = (format!("the permission \"{permission}: {access}\""), &self.repository);
        let holder = if self.is_app() { "App" } else { "token" };
        let advice = match (&error.fault, error.status()) {
            (Fault::RateLimited { .. }, _) | (_, Some(401 | 403)) if self.is_anonymous() => {
                format!("Set GITHUB_TOKEN to a token with {needed}, or run `gh auth login`")
            }
            (_, Some(404)) if self.is_anonymous() => {
                format!("Check the name {repository}; if it is private, set GITHUB_TOKEN")
            }
            (_, Some(401)) => {
                "The token is wrong or has expired: set GITHUB_TOKEN, or the variable in `token_env`".into()
            }
            (_, Some(403)) => format!("Give the {holder} {needed} on {repository}"),
            (_, Some(404)) => format!("Check the name {repository}, and that the {holder} has {needed} on it"),
            (Fault::Unreachable(_) | Fault::Unexpected(_), _) => {
                "Check GITHUB_API_URL or `api_url`: on Enterprise Server it ends in /api/v3".into()
            }
            _ => return error,
        };
        error.advise(advice)
    }
}

fn api_request(method: Method, url: Url, token: Option<Secret>) -> Request {
    let request = Request::new(method, url).bearer(token);
    request.header("accept", "application/vnd.github+json").header("x-github-api-version", "2022-11-28")
}

fn next_link(response: &Response) -> Option<Url> {
    let link = response.header("link")?.split('<').find(|link| link.contains("rel=\"next\""))?;
    response.url.join(link.split_once('>')?.0).ok()
}

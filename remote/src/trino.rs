//! Trino's client protocol: a statement is posted, and its rows are fetched page by page.

use std::{fmt::Write, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use chrono::NaiveDate;
use model::Secret;
use serde::{Deserialize, de::DeserializeOwned};
use url::Url;

use crate::{Error, Fault, Http, Method, Policy, Request};

#[derive(Clone, Debug)]
pub struct Trino {
    http: Http,
    url: Url,
    headers: Vec<(&'static str, Secret)>,
}

/// The value of a `?`.
#[derive(Clone, Debug)]
pub enum Parameter {
    Text(String),
    Day(NaiveDate),
}

impl Parameter {
    /// The protocol takes parameters as literals. All but letters and digits go by number, so none can end its literal.
    fn literal(&self) -> String {
        match self {
            Self::Day(day) => format!("DATE '{day}'"),
            Self::Text(text) => {
                let escaped = text.chars().fold(String::new(), |mut all, c| {
                    let _ = if c.is_ascii_alphanumeric() {
                        write!(all, "{c}")
                    } else {
                        write!(all, "\\+{:06X}", u32::from(c))
                    };
                    all
                });
                format!("U&'{escaped}'")
            }
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page<R> {
    next_uri: Option<Url>,
    data: Option<Vec<R>>,
    error: Option<Refusal>,
}

#[derive(Deserialize)]
struct Refusal {
    message: String,
}

/// A query that is dropped before its last page is cancelled, so that the cluster does not go on with it.
struct Running<'a>(&'a Trino, Option<Url>);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        if let Some((next, runtime)) = self.1.take().zip(tokio::runtime::Handle::try_current().ok()) {
            let (http, request) = (self.0.http.clone(), self.0.request(Method::DELETE, next.path()));
            runtime.spawn(async move { http.send(&request).await });
        }
    }
}

impl Trino {
    pub fn new(url: Url, user: &str, password: Option<Secret>, catalog: &str, schema: &str) -> Result<Self, Error> {
        let named = [("x-trino-user", user), ("x-trino-catalog", catalog), ("x-trino-schema", schema)];
        let mut headers = Vec::from(named.map(|(name, value)| (name, Secret::new(value))));
        let basic = password.map(|password| BASE64_STANDARD.encode(format!("{user}:{}", password.expose())));
        headers.extend(basic.map(|basic| ("authorization", Secret::new(format!("Basic {basic}")))));
        let http = Http::new(Policy { retries: 2, timeout: Duration::from_secs(30), ..Policy::default() })?;
        Ok(Self { http, url, headers })
    }

    /// Only ever to the configured server, whatever host a page names.
    fn request(&self, method: Method, path: &str) -> Request {
        let mut url = self.url.clone();
        url.set_path(path);
        self.headers
            .iter()
            .fold(Request::new(method, url), |request, (name, value)| request.header(name, value.expose()))
    }

    /// Gives each row to `take`, in no order.
    pub async fn query<R: DeserializeOwned>(
        &self,
        statement: &str,
        parameters: &[Parameter],
        mut take: impl FnMut(R),
    ) -> Result<(), Error> {
        let mut request = self.request(Method::POST, "/v1/statement");
        request = if parameters.is_empty() {
            request.body("text/plain", statement.to_owned())
        } else {
            let prepared = String::from_iter(url::form_urlencoded::byte_serialize(statement.as_bytes()));
            let values = Vec::from_iter(parameters.iter().map(Parameter::literal)).join(", ");
            let request = request.header("x-trino-prepared-statement", format!("question={prepared}"));
            request.body("text/plain", format!("EXECUTE question USING {values}"))
        };
        let mut running = Running(self, None);
        loop {
            let Page { next_uri, data, error } = self.http.json::<Page<R>>(&request).await?;
            running.1 = next_uri;
            if let Some(Refusal { message }) = error {
                return Err(Error::at(&self.url, Fault::Unexpected(format!("a refusal: {message}"))));
            }
            data.into_iter().flatten().for_each(&mut take);
            let Some(next) = &running.1 else { return Ok(()) };
            request = self.request(Method::GET, next.path());
        }
    }

    /// For a statement whose rows do not matter.
    pub async fn execute(&self, statement: &str, parameters: &[Parameter]) -> Result<(), Error> {
        self.query::<serde::de::IgnoredAny>(statement, parameters, drop).await
    }
}

//! Signing in with GitHub. A person's groups are their organisations, and their teams as `ORGANISATION/TEAM`.

use std::time::Duration;

use anyhow::Result;
use model::Secret;
use remote::{Http, Method, Policy, Request};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;
use service::access::Person;
use url::Url;

use super::attempt::{Attempt, Denial, Vouched};
use crate::config::serve::GitHubSignIn;

const PAGE: usize = 100;
const MOST_PAGES: usize = 10;

pub(in crate::http) struct GitHub {
    pub(super) web: Url,
    api: Url,
    client_id: String,
    secret: Secret,
    back: String,
    http: Http,
}

#[derive(Deserialize)]
struct Account {
    login: String,
}

#[derive(Deserialize)]
struct Team {
    slug: String,
    organization: Account,
}

/// GitHub answers 200 either way.
#[derive(Deserialize)]
struct Exchanged {
    access_token: Option<String>,
    #[serde(default)]
    error: String,
}

fn at(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    url.set_path(&format!("{}/{path}", base.path().trim_end_matches('/')));
    url
}

impl GitHub {
    pub(super) fn new(config: &GitHubSignIn, secret: Secret, back: String) -> Result<Self> {
        let (web, api) = match &config.url {
            Some(url) => (url.clone(), at(url, "api/v3")),
            None => ("https://github.com".parse()?, "https://api.github.com".parse()?),
        };
        let patience = Duration::from_secs(10);
        let http =
            Http::new(Policy { retries: 1, timeout: patience, longest_wait: Duration::ZERO, ..Policy::default() })?;
        Ok(Self { web, api, client_id: config.client_id.clone(), secret, back, http })
    }

    pub(super) fn begin(&self, attempt: &Attempt) -> Url {
        let mut url = at(&self.web, "login/oauth/authorize");
        url.query_pairs_mut().extend_pairs([
            ("client_id", self.client_id.as_str()),
            ("redirect_uri", &self.back),
            ("scope", "read:org"),
            ("state", &attempt.state),
            ("code_challenge", attempt.challenge().as_str()),
            ("code_challenge_method", "S256"),
        ]);
        url
    }

    pub(super) async fn finish(&self, attempt: &Attempt, code: &str) -> Vouched {
        let body = json!({
            "client_id": self.client_id,
            "client_secret": self.secret.expose(),
            "code": code,
            "redirect_uri": self.back,
            "code_verifier": attempt.verifier,
        });
        let request =
            Request::new(Method::POST, at(&self.web, "login/oauth/access_token")).header("accept", "application/json");
        let request = request.json(&body).map_err(Denial::unavailable)?;
        match self.http.json(&request).await.map_err(Denial::unavailable)? {
            Exchanged { access_token: Some(token), .. } => self.person_of(Secret::new(token)).await,
            Exchanged { error, .. } => Err(Denial::Refused(format!("GitHub refused: {error}."))),
        }
    }

    pub(super) async fn person_of(&self, token: Secret) -> Vouched {
        let Account { login } = self.get(at(&self.api, "user"), &token).await?;
        let organisations = self.list::<Account>("user/orgs", &token).await?.into_iter().map(|own| own.login);
        let teams = self.list::<Team>("user/teams", &token).await?;
        let teams = teams.into_iter().map(|team| format!("{}/{}", team.organization.login, team.slug));
        Ok((Person { name: login, groups: organisations.chain(teams).collect() }, token))
    }

    async fn list<T: DeserializeOwned>(&self, path: &str, token: &Secret) -> Result<Vec<T>, Denial> {
        let mut all = Vec::new();
        for page in 1..=MOST_PAGES {
            let mut url = at(&self.api, path);
            url.set_query(Some(&format!("per_page={PAGE}&page={page}")));
            all.extend(self.get::<Vec<T>>(url, token).await?);
            if all.len() < page * PAGE {
                break;
            }
        }
        Ok(all)
    }

    async fn get<T: DeserializeOwned>(&self, url: Url, token: &Secret) -> Result<T, Denial> {
        self.http.json(&Request::get(url).bearer(Some(token.clone()))).await.map_err(|error| match error.status() {
            Some(401) => Denial::Refused("GitHub no longer knows this sign-in.".into()),
            _ => Denial::unavailable(error),
        })
    }
}

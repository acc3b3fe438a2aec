//! Where GitHub is, and the variables that hold the credentials for it.

use std::{
    collections::BTreeMap,
    process::{Command, Stdio},
    sync::{Mutex, PoisonError},
};

use model::Secret;
use url::Url;

use crate::{
    Error, Http,
    environment::{secret, variable},
    github::{Auth, GitHub, PUBLIC_API, Repository, policy},
};

/// What is left out is taken from the variables that GitHub's own tools read.
#[derive(Clone, Debug, Default)]
pub struct GitHubAccess {
    pub api_url: Option<Url>,
    pub token_env: Option<String>,
    pub app_id: Option<u64>,
    pub app_key_env: Option<String>,
}

impl GitHubAccess {
    /// Takes the address, and the credentials as a whole, from `other` where it has none.
    pub fn or(self, other: Self) -> Self {
        let api_url = self.api_url.clone().or(other.api_url.clone());
        let has_credentials = self.token_env.is_some() || self.app_id.is_some() || self.app_key_env.is_some();
        Self { api_url, ..if has_credentials { self } else { other } }
    }

    pub fn client(&self, repository: Repository) -> Result<GitHub, Error> {
        let of_environment = || variable("GITHUB_API_URL").as_deref().unwrap_or(PUBLIC_API).parse();
        let api = self.api_url.clone().map_or_else(of_environment, Ok);
        let api: Url = api.map_err(|error| Error::setting("GITHUB_API_URL", format_args!("not a URL: {error}")))?;
        let required =
            |name| secret(name).ok_or_else(|| Error::setting(repository.as_str(), format_args!("{name} is not set")));
        let key = self.app_key_env.as_deref().unwrap_or("GITHUB_APP_PRIVATE_KEY");
        let app_id = self.app_id.map(|id| id.to_string());
        let auth = match (
            app_id.or_else(|| variable("GITHUB_APP_ID").filter(|_| self.token_env.is_none())),
            &self.token_env,
        ) {
            (Some(id), _) => Auth::App { id, private_key: required(key)? },
            (None, Some(name)) => Auth::Token(required(name)?),
            (None, None) => {
                let token = secret("GITHUB_TOKEN").or_else(|| secret("GH_TOKEN")).or_else(|| token_of_gh(&api));
                token.map_or(Auth::Anonymous, Auth::Token)
            }
        };
        Ok(GitHub::new(Http::new(policy())?, api, repository, auth))
    }
}

/// The token with which GitHub's command line is signed in to this API's host. It is asked once for each.
fn token_of_gh(api: &Url) -> Option<Secret> {
    static ASKED: Mutex<BTreeMap<String, Option<Secret>>> = Mutex::new(BTreeMap::new());
    let host = api.host_str()?.trim_start_matches("api.");
    let ask = || {
        let output =
            Command::new("gh").args(["auth", "token", "--hostname", host]).stdin(Stdio::null()).output().ok()?;
        let token = String::from_utf8_lossy(&output.stdout).trim().to_owned();
        (output.status.success() && !token.is_empty()).then(|| Secret::new(token))
    };
    ASKED.lock().unwrap_or_else(PoisonError::into_inner).entry(host.into()).or_insert_with(ask).clone()
}

//! Where GitHub is, and the variables that hold the credentials for it.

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
        let api = api.map_err(|error| Error::setting("GITHUB_API_URL", format_args!("not a URL: {error}")))?;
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
            (None, None) => secret("GITHUB_TOKEN").or_else(|| secret("GH_TOKEN")).map_or(Auth::Anonymous, Auth::Token),
        };
        Ok(GitHub::new(Http::new(policy())?, api, repository, auth))
    }
}

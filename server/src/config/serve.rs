use std::{net::IpAddr, time::Duration};

use ipnet::IpNet;
use serde::{Deserialize, Deserializer, de::Error as _};
use service::access::Grant;

/// `[serve]`.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    /// Where people reach the pages, for links in comments and notifications. Its path is the pages' prefix.
    pub(crate) public_url: Option<url::Url>,
    #[serde(with = "humantime_serde")]
    pub(crate) sync_every: Duration,
    pub(crate) read: Readers,
    pub(crate) proxy: Option<Proxy>,
    pub(crate) oidc: Option<Oidc>,
    pub(crate) github: Option<GitHubSignIn>,
    pub(crate) roles: Vec<Grant>,
    /// How long a sign-in lasts.
    #[serde(with = "humantime_serde")]
    pub(crate) session: Duration,
    /// How often the provider is asked whether it still knows a signed-in person, and for their groups.
    #[serde(with = "humantime_serde")]
    pub(crate) recheck: Duration,
    /// More requests than this at once are refused.
    pub(crate) max_requests: usize,
    /// A request whose body falls silent for this long is ended.
    #[serde(with = "humantime_serde")]
    pub(crate) body_timeout: Duration,
    /// The memory for the history and the analyses that are kept between requests.
    pub(crate) cache_mb: Option<u32>,
    /// The longest window that a request may ask for.
    pub(crate) max_days: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Readers {
    #[default]
    Open,
    Token,
    /// The proxy's signed-in users, and holders of a token.
    Proxy,
    /// Only those who have a role, and holders of a token.
    Roles,
}

/// `[serve.proxy]`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Proxy {
    /// Only a connection from one of these is believed.
    #[serde(deserialize_with = "networks")]
    pub(crate) addresses: Vec<IpNet>,
    /// In which the proxy names the user.
    pub(crate) user_header: String,
    /// Empty admits every user that the proxy names.
    #[serde(default)]
    pub(crate) users: Vec<String>,
    /// In which the proxy lists the user's groups, with commas between.
    pub(crate) groups_header: Option<String>,
}

/// `[serve.oidc]`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Oidc {
    /// Exactly as the provider writes it, with or without a last slash.
    pub(crate) issuer: String,
    pub(crate) client_id: String,
    pub(crate) client_secret_env: String,
    /// Besides `openid`. By default `email` and `profile`.
    pub(crate) scopes: Option<Vec<String>>,
    /// By default `email`.
    pub(crate) name_claim: Option<String>,
    /// By default `groups`.
    pub(crate) groups_claim: Option<String>,
}

/// `[serve.github]`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GitHubSignIn {
    pub(crate) client_id: String,
    pub(crate) client_secret_env: String,
    /// Of a GitHub Enterprise Server.
    pub(crate) url: Option<url::Url>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            public_url: None,
            sync_every: Duration::from_secs(600),
            read: Readers::Open,
            proxy: None,
            oidc: None,
            github: None,
            roles: Vec::new(),
            session: Duration::from_secs(12 * 3600),
            recheck: Duration::from_secs(300),
            max_requests: 256,
            body_timeout: Duration::from_secs(30),
            cache_mb: None,
            max_days: 400,
        }
    }
}

impl Config {
    /// Empty, or like `/flakescope`.
    pub(crate) fn prefix(&self) -> &str {
        self.public_url.as_ref().map_or("", |url| url.path().trim_end_matches('/'))
    }
}

/// Each is an address, or a range such as `10.0.0.0/8`.
fn networks<'de, D: Deserializer<'de>>(list: D) -> Result<Vec<IpNet>, D::Error> {
    let parse = |text: String| text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)).ok();
    let networks = Vec::deserialize(list)?.into_iter().map(parse).collect::<Option<_>>();
    networks.ok_or_else(|| D::Error::custom("write an address like 127.0.0.1, or a range like 10.0.0.0/8"))
}

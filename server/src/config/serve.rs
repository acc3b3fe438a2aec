use std::{net::IpAddr, time::Duration};

use ipnet::IpNet;
use serde::{Deserialize, Deserializer, de::Error as _};
use service::access::Grant;

/// `[serve]`.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    /// Where people reach the pages, for links in comments and notifications. Its path is the prefix of every page.
    pub(crate) public_url: Option<url::Url>,
    /// How often the sources are read. The default is `"10m"`, and `"0s"` turns it off.
    #[serde(with = "humantime_serde")]
    pub(crate) sync_every: Duration,
    /// Who may read: `"open"` (the default), `"roles"`, `"token"` or `"proxy"`.
    pub(crate) read: Readers,
    pub(crate) proxy: Option<Proxy>,
    pub(crate) oidc: Option<Oidc>,
    pub(crate) github: Option<GitHubSignIn>,
    pub(crate) roles: Vec<Grant>,
    /// How long a sign-in lasts. The default is `"12h"`.
    #[serde(with = "humantime_serde")]
    pub(crate) session: Duration,
    /// How often the provider is asked whether it still knows a signed-in person, and for their groups. The default is
    /// `"5m"`.
    #[serde(with = "humantime_serde")]
    pub(crate) recheck: Duration,
    /// More requests than this at once are refused. Uploads may take half of them. The default is 256.
    pub(crate) max_requests: usize,
    /// A request whose body falls silent for this long is ended. The default is `"30s"`.
    #[serde(with = "humantime_serde")]
    pub(crate) body_timeout: Duration,
    /// The memory for the history and the analyses that are kept between requests. The default is 1024. If you set it,
    /// a question about all projects at once is refused where they would not fit.
    pub(crate) cache_mb: Option<u32>,
    /// The longest window that a request may ask for. The default is 400.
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
    /// The headers are believed only on connections from these addresses or ranges. Required.
    #[serde(deserialize_with = "networks")]
    pub(crate) addresses: Vec<IpNet>,
    /// The header in which the proxy names the user. The proxy must replace it, and not pass on the client's. Required.
    pub(crate) user_header: String,
    /// The users who are admitted. By default, that is everyone whom the proxy names.
    #[serde(default)]
    pub(crate) users: Vec<String>,
    /// The header in which the proxy lists the user's groups, with commas between them.
    pub(crate) groups_header: Option<String>,
}

/// `[serve.oidc]`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Oidc {
    /// The provider's URL, exactly as it writes it, with or without a last slash. Required.
    pub(crate) issuer: String,
    /// The id of the application that you registered. Required.
    pub(crate) client_id: String,
    /// The variable that holds the application's secret. Required.
    pub(crate) client_secret_env: String,
    /// What to ask for besides `openid`. The default is `["email", "profile"]`.
    pub(crate) scopes: Option<Vec<String>>,
    /// The claim that names a person. The default is `"email"`.
    pub(crate) name_claim: Option<String>,
    /// The claim that lists their groups. The default is `"groups"`.
    pub(crate) groups_claim: Option<String>,
}

/// `[serve.github]`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GitHubSignIn {
    /// The id of the application that you registered. Required.
    pub(crate) client_id: String,
    /// The variable that holds the application's secret. Required.
    pub(crate) client_secret_env: String,
    /// The address of a GitHub Enterprise Server.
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

//! Whoever vouches for people.

use model::Secret;
use service::access::Person;
use url::Url;

use super::{
    attempt::{Attempt, Denial, Vouched},
    github::GitHub,
    oidc::Oidc,
};

pub(in crate::http) enum Provider {
    Oidc(Box<Oidc>),
    GitHub(Box<GitHub>),
}

impl Provider {
    /// Stored with each session.
    pub(in crate::http) fn id(&self) -> &str {
        match self {
            Self::Oidc(oidc) => &oidc.config.issuer,
            Self::GitHub(github) => github.web.as_str(),
        }
    }

    pub(in crate::http) fn name(&self) -> String {
        match self {
            Self::Oidc(oidc) => oidc.issuer.url().host_str().unwrap_or_default().into(),
            Self::GitHub(_) => "GitHub".into(),
        }
    }

    /// Where to send the browser.
    pub(in crate::http) async fn begin(&self, attempt: &Attempt) -> Result<Url, Denial> {
        match self {
            Self::Oidc(oidc) => oidc.begin(attempt).await,
            Self::GitHub(github) => Ok(github.begin(attempt)),
        }
    }

    pub(in crate::http) async fn finish(&self, attempt: &Attempt, code: &str) -> Vouched {
        match self {
            Self::Oidc(oidc) => oidc.finish(attempt, code).await,
            Self::GitHub(github) => github.finish(attempt, code).await,
        }
    }

    pub(super) async fn recheck(&self, person: &Person, proof: &Secret) -> Vouched {
        match self {
            Self::Oidc(oidc) => oidc.recheck(person, proof).await,
            Self::GitHub(github) => github.person_of(proof.clone()).await,
        }
    }
}

//! Whoever vouches for people.

use model::Secret;
use openidconnect::{PkceCodeChallenge, PkceCodeVerifier};
use serde::{Deserialize, Serialize};
use service::access::{Person, new_secret};
use url::Url;

use super::{github::GitHub, oidc::Oidc};

pub(in crate::http) enum Provider {
    Oidc(Box<Oidc>),
    GitHub(Box<GitHub>),
}

/// One try at signing in. It waits in a cookie, so that any replica can finish it, and only in this browser.
#[derive(Serialize, Deserialize)]
pub(in crate::http) struct Attempt {
    pub(in crate::http) state: String,
    pub(super) nonce: String,
    pub(super) verifier: String,
    /// The page to return to.
    pub(in crate::http) next: String,
}

pub(in crate::http) enum Denial {
    /// For the person to read.
    Refused(String),
    /// For the log.
    Unavailable(String),
}

/// Someone who was vouched for, and what the provider takes when it is asked about them again.
pub(super) type Vouched = Result<(Person, Secret), Denial>;

impl Attempt {
    pub(in crate::http) fn new(next: String) -> Self {
        let [state, nonce, verifier] = [(); 3].map(|()| new_secret().expose().to_owned());
        Self { state, nonce, verifier, next }
    }

    pub(super) fn challenge(&self) -> PkceCodeChallenge {
        PkceCodeChallenge::from_code_verifier_sha256(&PkceCodeVerifier::new(self.verifier.clone()))
    }
}

impl Denial {
    pub(super) fn unavailable(error: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::Unavailable(format!("{:#}", anyhow::Error::from(error)))
    }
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

use model::Secret;
use openidconnect::{PkceCodeChallenge, PkceCodeVerifier};
use serde::{Deserialize, Serialize};
use service::access::{Person, new_secret};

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

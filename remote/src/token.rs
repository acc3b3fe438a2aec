//! Short-lived tokens.

use chrono::{TimeDelta, Utc};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use model::{Secret, Time};
use serde::Serialize;
use tokio::sync::Mutex;

use crate::Error;

/// Holds a token until shortly before it expires. Callers that arrive during a renewal wait for it.
#[derive(Debug, Default)]
pub(crate) struct TokenCache(Mutex<Option<(Secret, Time)>>);

impl TokenCache {
    pub(crate) async fn get(
        &self,
        renew: impl Future<Output = Result<(Secret, Time), Error>>,
    ) -> Result<Secret, Error> {
        let mut cached = self.0.lock().await;
        match &*cached {
            Some((token, expires)) if *expires > Utc::now() + TimeDelta::minutes(5) => Ok(token.clone()),
            _ => Ok(cached.insert(renew.await?).0.clone()),
        }
    }
}

/// An RS256 JSON Web Token. `setting` names the key in an error.
pub(crate) fn sign(claims: &impl Serialize, pem: &Secret, setting: &str) -> Result<Secret, Error> {
    // Secret stores often keep a key on one line.
    EncodingKey::from_rsa_pem(pem.expose().replace("\\n", "\n").as_bytes())
        .and_then(|key| jsonwebtoken::encode(&Header::new(Algorithm::RS256), claims, &key))
        .map(Secret::new)
        .map_err(|_| Error::setting(setting, "not an RSA private key in PEM form"))
}

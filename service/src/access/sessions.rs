//! A browser's session. Its secret is only ever in the cookie.

use std::time::Duration;

use aws_lc_rs::{
    aead::{AES_256_GCM, Aad, Nonce, RandomizedNonceKey},
    hmac,
};
use chrono::Utc;
use model::{Secret, Time};
use serde::{Deserialize, Serialize};

use super::{Credentials, digest_of, new_secret};
use crate::{Error, Result};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Person {
    pub name: String,
    pub groups: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Session {
    pub person: Person,
    /// Who vouched for them. It ends with a change of provider.
    pub provider: String,
    /// When the provider was last asked about them.
    pub checked: Time,
    /// What the provider must be shown for that, under a key that only the cookie gives.
    sealed: String,
}

impl Session {
    pub fn new(cookie: &Secret, person: Person, provider: String, proof: &Secret) -> Result<Self> {
        let mut bytes = proof.expose().as_bytes().to_vec();
        let nonce = key(cookie).and_then(|key| key.seal_in_place_append_tag(Aad::empty(), &mut bytes).ok());
        let nonce = nonce.ok_or_else(|| Error::Blocked("a session cannot be sealed".into()))?;
        Ok(Self { person, provider, checked: Utc::now(), sealed: hex::encode([nonce.as_ref(), &bytes[..]].concat()) })
    }

    pub fn proof(&self, cookie: &Secret) -> Option<Secret> {
        let mut bytes = hex::decode(&self.sealed).ok()?;
        let (nonce, sealed) = bytes.split_first_chunk_mut::<12>()?;
        let opened = key(cookie)?.open_in_place(Nonce::from(&*nonce), Aad::empty(), sealed).ok()?;
        Some(Secret::new(str::from_utf8(opened).ok()?))
    }
}

fn key(cookie: &Secret) -> Option<RandomizedNonceKey> {
    let key = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, cookie.expose().as_bytes()), b"session");
    RandomizedNonceKey::new(&AES_256_GCM, key.as_ref()).ok()
}

impl Credentials {
    /// Gives the cookie's value.
    pub async fn begin_session(
        &self,
        person: Person,
        provider: String,
        proof: &Secret,
        length: Duration,
    ) -> Result<Secret> {
        let (cookie, now) = (new_secret(), Utc::now());
        let session = Session::new(&cookie, person, provider, proof)?;
        self.0.store().await?.add_credential(&digest_of(cookie.expose()), None, now, now + length, &session).await?;
        Ok(cookie)
    }

    pub async fn session(&self, cookie: &Secret) -> Result<Option<Session>> {
        Ok(self.0.store().await?.credential(&digest_of(cookie.expose()), false, Utc::now()).await?)
    }

    /// False where another request has changed or ended it first.
    pub async fn replace_session(&self, cookie: &Secret, old: &Session, new: &Session) -> Result<bool> {
        Ok(self.0.store().await?.replace_credential(&digest_of(cookie.expose()), old, new).await?)
    }

    pub async fn end_session(&self, cookie: &Secret) -> Result<()> {
        match self.session(cookie).await? {
            Some(_) => Ok(self.0.store().await?.remove_credential(&digest_of(cookie.expose())).await?),
            None => Ok(()),
        }
    }
}

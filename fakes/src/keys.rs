//! An RSA key that is made afresh for each test program, so that none is committed.

use std::sync::LazyLock;

use aws_lc_rs::{
    encoding::AsDer,
    rsa::{KeyPair, KeySize},
    signature::KeyPair as _,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde_json::Value;

static KEY: LazyLock<KeyPair> = LazyLock::new(|| KeyPair::generate(KeySize::Rsa2048).unwrap());

pub fn private_key_pem() -> String {
    let label = "PRIVATE KEY";
    format!(
        "-----BEGIN {label}-----\n{}\n-----END {label}-----\n",
        BASE64_STANDARD.encode(KEY.as_der().unwrap().as_ref())
    )
}

/// The claims of a token that the key signed and that has not expired.
pub fn verified_claims(token: &str) -> Option<Value> {
    let mut validation = Validation::new(Algorithm::RS256);
    validation.validate_aud = false;
    Some(jsonwebtoken::decode(token, &DecodingKey::from_rsa_der(KEY.public_key().as_ref()), &validation).ok()?.claims)
}

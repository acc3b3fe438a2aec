//! Named tokens, for CI and for the command line.

use std::num::NonZeroU16;

use chrono::{TimeDelta, Utc};
use model::Time;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Caller, Credentials, Role, digest_of, new_secret};
use crate::{Error, Result};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Token {
    pub name: String,
    pub role: Role,
    /// Null for every project.
    pub project: Option<String>,
    pub created_by: String,
    #[schema(value_type = String, format = DateTime)]
    pub created: Time,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires: Option<Time>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TokenRequest {
    /// What it does is recorded under this name.
    pub name: String,
    pub role: Role,
    /// Without it, for every project.
    pub project: Option<String>,
    /// Without it, until it is revoked.
    #[schema(value_type = Option<u16>, minimum = 1)]
    pub days: Option<NonZeroU16>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct NewToken {
    #[serde(flatten)]
    pub token: Token,
    /// It is shown this once, and not stored.
    pub secret: String,
}

impl Token {
    /// Lets a scanner for leaked secrets tell one.
    pub const PREFIX: &str = "fst_";
}

impl Credentials {
    pub async fn create_token(&self, caller: &Caller, request: TokenRequest) -> Result<NewToken> {
        let TokenRequest { name, role, project, days } = request;
        caller.need(Role::Admin, project.as_deref())?;
        if !(1..=100).contains(&name.len()) || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.@+".contains(c)) {
            return Err(Error::Invalid(
                "A token's name is up to 100 letters, digits and -_.@+, such as ci-shop.".into(),
            ));
        }
        let (secret, created) = (format!("{}{}", Token::PREFIX, new_secret().expose()), Utc::now());
        let expires = days.map(|days| created + TimeDelta::days(days.get().into()));
        let token =
            Token { name, role, project, created_by: caller.name.clone().unwrap_or_default(), created, expires };
        let (digest, end) = (digest_of(&secret), expires.unwrap_or(Time::MAX_UTC));
        match self.0.store().await?.add_credential(&digest, Some(&token.name), created, end, &token).await? {
            true => Ok(NewToken { token, secret }),
            false => {
                Err(Error::Conflict(format!("The name {} is taken: choose another, or revoke that token.", token.name)))
            }
        }
    }

    /// Those of the projects that the caller is an admin of, by name.
    pub async fn tokens(&self, caller: &Caller) -> Result<Vec<Token>> {
        let mut tokens: Vec<_> = self.with_digests(caller).await?.into_iter().map(|(_, token)| token).collect();
        tokens.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(tokens)
    }

    pub async fn revoke_token(&self, caller: &Caller, name: &str) -> Result<Token> {
        let found = self.with_digests(caller).await?.into_iter().find(|(_, token)| token.name == name);
        let (digest, token) = found.ok_or_else(|| Error::NotFound(format!("There is no token {name:?}.")))?;
        self.0.store().await?.remove_credential(&digest).await?;
        Ok(token)
    }

    async fn with_digests(&self, caller: &Caller) -> Result<Vec<(String, Token)>> {
        if !caller.has_anywhere(Role::Admin) {
            return Err(Error::Forbidden("Only an admin may see and change tokens.".into()));
        }
        let mut all: Vec<(String, Token)> = self.0.store().await?.tokens(Utc::now()).await?;
        all.retain(|(_, token)| caller.has(Role::Admin, token.project.as_deref()));
        Ok(all)
    }

    /// None where it is unknown, revoked or expired. Its name says that it is a token, so it cannot pass for a person.
    pub async fn bearer_of(&self, secret: &str) -> Result<Option<Caller>> {
        let token: Option<Token> = self.0.store().await?.credential(&digest_of(secret), true, Utc::now()).await?;
        Ok(token.map(|Token { name, role, project, .. }| Caller {
            groups: vec![name.clone()],
            ..Caller::named(format!("{name} (token)")).with(role, project.as_deref())
        }))
    }
}

//! Named tokens. Each route takes an admin, who sees those of their own projects.

use actix_web::web::{Data, Json, Query};
use serde::Deserialize;
use service::access::{Credentials, NewToken, Token, TokenRequest};

use crate::http::{access::Writer, problem::Problem};

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Named {
    /// The token's name
    name: String,
}

/// The named tokens, without their secrets
#[utoipa::path(get, path = "/api/v1/tokens", tag = "access", responses((status = OK, description = "By name", body = [Token])))]
pub(super) async fn list_tokens(
    Writer(caller): Writer,
    credentials: Data<Credentials>,
) -> Result<Json<Vec<Token>>, Problem> {
    Ok(Json(credentials.tokens(&caller).await?))
}

/// Make a named token
#[utoipa::path(
    post,
    path = "/api/v1/tokens",
    tag = "access",
    request_body = TokenRequest,
    responses((status = OK, description = "With its secret, this once", body = NewToken)),
)]
pub(super) async fn create_token(
    Writer(caller): Writer,
    credentials: Data<Credentials>,
    body: Json<TokenRequest>,
) -> Result<Json<NewToken>, Problem> {
    Ok(Json(credentials.create_token(&caller, body.0).await?))
}

/// Revoke a named token
#[utoipa::path(
    delete,
    path = "/api/v1/tokens",
    tag = "access",
    params(Named),
    responses((status = OK, description = "The token that has ended", body = Token)),
)]
pub(super) async fn revoke_token(
    Writer(caller): Writer,
    credentials: Data<Credentials>,
    named: Query<Named>,
) -> Result<Json<Token>, Problem> {
    Ok(Json(credentials.revoke_token(&caller, &named.name).await?))
}

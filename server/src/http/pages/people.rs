//! Signing in and out, and an admin's tokens.

use ::web::{
    Submitted, Ui,
    pages::{SignIn, TokenRow, Tokens},
    render,
};
use actix_web::{
    HttpRequest, HttpResponse, ResponseError,
    cookie::Cookie,
    http::{StatusCode, header},
    web::{self, Bytes, Data, ServiceConfig},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use model::Secret;
use service::access::{Credentials, Token};

use super::{
    forms,
    visit::{frame, html},
};
use crate::http::{
    access::Visitor,
    problem::Problem,
    sign_in::{Attempt, Denial, is_same},
    site::{Site, params_of, reads},
};

const ATTEMPT_COOKIE: &str = "flakescope_sign_in";
const ATTEMPT_SECONDS: u64 = 600;
/// A cookie holds 4 KiB.
const MAX_NEXT: usize = 2000;

type Reply = Result<HttpResponse, Problem>;

pub(super) fn routes(config: &mut ServiceConfig) {
    config
        .service(web::resource("/sign-in").route(reads().to(form)).route(web::post().to(by_token)))
        .route("/sign-in/link", web::get().to(by_link))
        .route("/sign-in/begin", web::get().to(begin))
        .route("/sign-in/callback", web::get().to(callback))
        .route("/sign-out", web::post().to(sign_out))
        .service(web::resource("/tokens").route(reads().to(tokens)).route(web::post().to(tokens)));
}

pub(super) fn see_other(address: &str) -> HttpResponse {
    HttpResponse::SeeOther().insert_header((header::LOCATION, address)).finish()
}

fn on_to(address: &str, cookies: &[Cookie<'_>]) -> Reply {
    let mut response = see_other(address);
    cookies.iter().try_for_each(|cookie| response.add_cookie(cookie)).map_err(anyhow::Error::from)?;
    Ok(response)
}

/// Only ever a page of this site.
fn next_of(site: &Site, request: &HttpRequest) -> String {
    let home = format!("{}/", site.config.prefix());
    let is_here = |next: &&str| {
        let is_plain = next.len() <= MAX_NEXT && next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
        is_plain && next.starts_with(&home) && !next.starts_with("//") && !next[home.len()..].starts_with("sign-")
    };
    params_of(request).get("next").filter(is_here).map_or(home.clone(), Into::into)
}

fn show(site: &Site, ui: &Ui, next: &str, status: StatusCode, why: Option<&str>) -> HttpResponse {
    let provider = site.sign_in.provider.as_ref().map(|provider| provider.name());
    match render(&SignIn { ui, provider: provider.as_deref(), has_link: site.sign_in.has_link(), next, why }) {
        Ok(page) => html(HttpResponse::build(status).finish(), page),
        Err(error) => Problem::from(error).error_response(),
    }
}

/// For a browser that asked for a page which it may not see.
pub(in crate::http) fn turn_away(site: &Site, request: &HttpRequest, refusal: &Problem) -> HttpResponse {
    let (ui, status) = (frame(site, request), refusal.status_code());
    let why =
        if status == StatusCode::UNAUTHORIZED { "These pages are not public.".into() } else { refusal.to_string() };
    show(site, &ui, &ui.address(), status, Some(&why))
}

fn failed(site: &Site, request: &HttpRequest, denial: Denial) -> HttpResponse {
    let (status, why) = match denial {
        Denial::Refused(why) => (StatusCode::BAD_REQUEST, why),
        Denial::Unavailable(error) => {
            tracing::error!(error, "cannot sign someone in");
            (
                StatusCode::BAD_GATEWAY,
                "The provider cannot be reached, or is set up wrongly. The server's log says more.".into(),
            )
        }
    };
    // Without its parameters, which hold a code or a key.
    let ui = Ui { params: Vec::new(), ..frame(site, request) };
    show(site, &ui, &next_of(site, request), status, Some(&why))
}

async fn form(site: Data<Site>, request: HttpRequest) -> HttpResponse {
    show(&site, &frame(&site, &request), &next_of(&site, &request), StatusCode::OK, None)
}

async fn by_token(site: Data<Site>, request: HttpRequest, body: Bytes) -> Reply {
    let (fields, next) = (forms::fields_of(&body), next_of(&site, &request));
    if let Some(cookie) = site.sign_in.by_token(fields.get("token").unwrap_or_default().trim()).await? {
        return on_to(&next, &[cookie]);
    }
    let refusal = Some("This server does not know that token.".into());
    let submitted = Submitted { fields: vec![("action".into(), "sign_in".into())], refusal, ..Submitted::default() };
    Ok(show(&site, &Ui { submitted, ..frame(&site, &request) }, &next, StatusCode::UNAUTHORIZED, None))
}

async fn by_link(site: Data<Site>, request: HttpRequest) -> Reply {
    let cookie = site.sign_in.by_link(params_of(&request).get("key").unwrap_or_default()).await?;
    match (cookie, Visitor::of(&request).caller.name) {
        (None, None) => {
            Ok(failed(&site, &request, Denial::Refused("That link has been used, or is of an earlier start.".into())))
        }
        (cookie, _) => on_to(&next_of(&site, &request), cookie.as_slice()),
    }
}

async fn begin(site: Data<Site>, request: HttpRequest) -> Reply {
    let Some(provider) = &site.sign_in.provider else { return Ok(form(site, request).await) };
    let attempt = Attempt::new(next_of(&site, &request));
    let kept = BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(&attempt).map_err(anyhow::Error::from)?);
    match provider.begin(&attempt).await {
        Ok(url) => on_to(url.as_str(), &[site.sign_in.cookie(ATTEMPT_COOKIE, kept, ATTEMPT_SECONDS)]),
        Err(denial) => Ok(failed(&site, &request, denial)),
    }
}

async fn callback(site: Data<Site>, request: HttpRequest) -> Reply {
    let (params, refuse) = (params_of(&request), |why: &str| Ok(failed(&site, &request, Denial::Refused(why.into()))));
    let kept = request.cookie(ATTEMPT_COOKIE).and_then(|cookie| BASE64_URL_SAFE_NO_PAD.decode(cookie.value()).ok());
    let attempt = kept.and_then(|json| serde_json::from_slice::<Attempt>(&json).ok());
    let is_ours = |attempt: &Attempt| is_same(params.get("state").unwrap_or_default(), &Secret::new(&attempt.state));
    let Some((provider, attempt)) = site.sign_in.provider.as_ref().zip(attempt.filter(is_ours)) else {
        return refuse("That sign-in was not begun in this browser, or was begun too long ago. Begin again.");
    };
    let Some(code) = params.get("code") else { return refuse("The provider did not sign you in.") };
    match provider.finish(&attempt, code).await {
        Ok((person, proof)) => {
            let session = site.sign_in.begin(person, provider.id().into(), &proof).await?;
            on_to(&attempt.next, &[session, site.sign_in.cookie(ATTEMPT_COOKIE, String::new(), 0)])
        }
        Err(denial) => Ok(failed(&site, &request, denial)),
    }
}

async fn sign_out(site: Data<Site>, request: HttpRequest) -> Reply {
    on_to(&next_of(&site, &request), &[site.sign_in.end(&request).await?])
}

async fn tokens(site: Data<Site>, credentials: Data<Credentials>, request: HttpRequest, body: Bytes) -> Reply {
    let (caller, mut ui) = (Visitor::of(&request).caller, frame(&site, &request));
    let fields = forms::fields_of(if request.method().is_safe() { &[] } else { &body });
    let done = match fields.get("action") {
        Some("create") => {
            async { credentials.create_token(&caller, forms::read(&fields, "action")?).await }.await.map(Some)
        }
        Some(_) => credentials.revoke_token(&caller, fields.get("name").unwrap_or_default()).await.map(|_| None),
        None => Ok(None),
    };
    let (mut status, mut secret) = (StatusCode::OK, None);
    match done {
        Ok(None) if fields.get("action").is_some() => return Ok(see_other(&ui.address())),
        Ok(made) => secret = made.map(|made| made.secret),
        Err(error) => (status, ui.submitted) = forms::refused(fields, error),
    }
    let row = |Token { name, role, project, created_by, created, expires }| TokenRow {
        name,
        role: role.to_string(),
        project,
        created_by,
        created,
        expires,
    };
    let tokens: Vec<_> = match credentials.tokens(&caller).await {
        Ok(tokens) => tokens.into_iter().map(row).collect(),
        Err(error) => return Ok(turn_away(&site, &request, &error.into())),
    };
    let page = render(&Tokens { ui: &ui, tokens: &tokens, secret: secret.as_deref() })?;
    Ok(html(HttpResponse::build(status).insert_header((header::CACHE_CONTROL, "no-store")).finish(), page))
}

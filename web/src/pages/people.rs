use model::Time;

use super::prelude::*;

#[derive(Template)]
#[template(path = "pages/sign_in.html")]
pub struct SignIn<'a> {
    pub ui: &'a Ui,
    /// Who signs people in, where anyone does.
    pub provider: Option<&'a str>,
    /// The server has printed a link for whoever started it.
    pub has_link: bool,
    /// Where to go afterwards.
    pub next: &'a str,
    /// Why they are here, where they did not ask to be.
    pub why: Option<&'a str>,
}

pub struct TokenRow {
    pub name: String,
    pub role: String,
    pub project: Option<String>,
    pub created_by: String,
    pub created: Time,
    pub expires: Option<Time>,
}

#[derive(Template)]
#[template(path = "pages/tokens.html")]
pub struct Tokens<'a> {
    pub ui: &'a Ui,
    pub tokens: &'a [TokenRow],
    /// Of the one that has just been made.
    pub secret: Option<&'a str>,
}

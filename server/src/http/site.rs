use std::sync::{Arc, atomic::AtomicBool};

use actix_web::{HttpRequest, Route, guard, web};
use tokio::sync::{Semaphore, watch};

use super::sign_in::SignIn;
use crate::{config::serve::Config, questions::Params};

/// What the requests of one process share.
pub(super) struct Site {
    pub(super) config: Config,
    /// The data is made up, and every page must say so.
    pub(super) is_simulated: bool,
    pub(super) sign_in: SignIn,
    pub(super) executions: Arc<service::Executions>,
    /// For a reader on this machine. None where the database cannot be named without its password.
    pub(super) terminal: Option<::web::Terminal>,
    /// One for each request that is being answered.
    pub(super) turns: Arc<Semaphore>,
    /// Half as many, and one more for each request that may have a body, so that those cannot crowd readers out.
    pub(super) writers: Arc<Semaphore>,
    pub(super) is_database_up: watch::Sender<bool>,
    /// History is loaded, and no signal has come.
    pub(super) is_ready: AtomicBool,
}

impl Site {
    /// A proxy may pass the prefix on, or strip it.
    pub(super) fn without_prefix<'a>(&self, path: &'a str) -> &'a str {
        match path.strip_prefix(self.config.prefix()) {
            Some("") => "/",
            Some(rest) if rest.starts_with('/') => rest,
            _ => path,
        }
    }
}

/// GET and HEAD.
pub(super) fn reads() -> Route {
    web::route().guard(guard::Any(guard::Get()).or(guard::Head()))
}

/// What the path holds comes first, so the query cannot replace it.
pub(super) fn params_of(request: &HttpRequest) -> Params {
    // The router leaves `/`, `%` and `+` escaped.
    let decoded = |value| percent_encoding::percent_decode_str(value).decode_utf8_lossy().into_owned();
    let in_path = request.match_info().iter().map(|(name, value)| (name.to_owned(), decoded(value)));
    Params(in_path.chain(url::form_urlencoded::parse(request.query_string().as_bytes()).into_owned()).collect())
}

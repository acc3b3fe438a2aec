//! Pieces of GitHub Markdown. None starts a line, so nothing from CI can become a command to Prow.

use analysis::RunLink;
use model::{Id, text};

use crate::app::App;

/// CI text, of at most about `max` characters before escaping.
pub(super) fn plain(words: &str, max: usize) -> String {
    text::markdown(&text::elide(&text::one_line(words), max))
}

/// A code span, which keeps a command fit to be copied.
pub(super) fn code(words: &str) -> String {
    format!("`{}`", text::elide(&text::one_line(words), 300).replace('`', "'"))
}

/// The label is Markdown already.
pub(super) fn link(label: &str, url: Option<&str>) -> String {
    match url.and_then(text::web_link).filter(|url| url.len() <= 1000) {
        Some(url) => format!("[{label}]({url})"),
        None => label.into(),
    }
}

/// A page of this server, where it has a public address.
pub(super) fn page(app: &App, kind: &str, id: Id) -> Option<String> {
    Some(format!("{}/{kind}/{id}", public_url(app)?))
}

pub(super) fn public_url(app: &App) -> Option<&str> {
    Some(app.config.serve.public_url.as_ref()?.as_str().trim_end_matches('/'))
}

pub(super) fn run_link(app: &App, run: &RunLink) -> String {
    let url = run.url.clone().or_else(|| page(app, "runs", run.id));
    link(&run.started.format("%b %-d %H:%M").to_string(), url.as_deref())
}

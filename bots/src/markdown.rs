//! Pieces of GitHub Markdown. None starts a line, so nothing from CI can become a command to Prow.

use analysis::RunLink;
use model::{Id, text};
use url::Url;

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

/// Links to the server's pages, where it has a public address.
pub struct Links(pub Option<Url>);

impl Links {
    pub(super) fn to(&self, path: &str) -> Option<String> {
        Some(format!("{}/{path}", self.0.as_ref()?.as_str().trim_end_matches('/')))
    }

    pub(super) fn page(&self, kind: &str, id: Id) -> Option<String> {
        self.to(&format!("{kind}/{id}"))
    }

    /// As Markdown, and to the CI system where the run has a page there.
    pub(super) fn run(&self, run: &RunLink) -> String {
        let url = run.url.clone().or_else(|| self.page("runs", run.id));
        link(&run.started.format("%b %-d %H:%M").to_string(), url.as_deref())
    }
}

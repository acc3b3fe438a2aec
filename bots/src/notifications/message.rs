//! A notification, as JSON and as Slack's text.

use analysis::BranchVerdict;
use chrono::Utc;
use model::{Id, Time, text};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::config::MessageFormat;

const LINES: usize = 8;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Message {
    /// The same in every attempt to deliver it.
    pub(super) id: Id,
    at: Time,
    project: String,
    #[serde(flatten)]
    event: Event,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub(super) enum Event {
    Verdict {
        branch: String,
        previous: BranchVerdict,
        verdict: BranchVerdict,
        passes: bool,
        reasons: Vec<String>,
        url: Option<String>,
    },
    Advice {
        advice: Vec<NewAdvice>,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct NewAdvice {
    pub(super) id: Id,
    pub(super) kind: String,
    pub(super) summary: String,
    pub(super) url: Option<String>,
}

impl Message {
    pub(super) fn new(project: &str, event: Event) -> Self {
        Self { id: Id::from_bits(rand::random()), at: Utc::now(), project: project.into(), event }
    }

    pub(super) fn payload(&self, format: MessageFormat) -> Value {
        match format {
            MessageFormat::Json => json!(self),
            MessageFormat::Slack => json!({"text": self.slack(), "unfurl_links": false, "unfurl_media": false}),
        }
    }

    fn slack(&self) -> String {
        let (headline, lines): (_, Vec<_>) = match &self.event {
            Event::Verdict { branch, previous, verdict, reasons, url, .. } => (
                format!("*{} is now {verdict}* (it was {previous}){}", escaped(branch), details(url)),
                reasons.iter().map(|reason| escaped(reason)).collect(),
            ),
            Event::Advice { advice } => (
                "*New advice*".into(),
                advice.iter().map(|advice| format!("{}{}", escaped(&advice.summary), details(&advice.url))).collect(),
            ),
        };
        let project = Some(&self.project).filter(|project| *project != model::DEFAULT_PROJECT);
        let mut text = project.map(|project| format!("{}: ", escaped(project))).unwrap_or_default() + &headline;
        text.extend(lines.iter().take(LINES).map(|line| format!("\n• {line}")));
        text.extend((lines.len() > LINES).then(|| format!("\n… and {} more", lines.len() - LINES)));
        text
    }
}

/// Slack's mentions and links are all in angle brackets, and some of its imitators take a bare `@` too.
fn escaped(words: &str) -> String {
    let line = text::one_line(words);
    text::elide(&line, 400).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('@', "@\u{200b}")
}

fn details(url: &Option<String>) -> String {
    url.as_deref().and_then(text::web_link).map(|url| format!(" <{url}|details>")).unwrap_or_default()
}

//! A notification, as JSON and as Slack's text.

use analysis::{
    BranchVerdict, WaiverNote,
    triage::{Activity, Week},
};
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
        #[serde(default)]
        waivers: Vec<WaiverNote>,
    },
    Advice {
        advice: Vec<NewAdvice>,
    },
    /// Something was done about a cause, or has become of its fix.
    Cause {
        activity: Box<Activity>,
        summary: String,
        owners: Vec<String>,
        taken_by: Option<String>,
        url: Option<String>,
    },
    Summary {
        week: Week,
        url: Option<String>,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct NewAdvice {
    pub(super) id: Id,
    pub(super) kind: String,
    pub(super) summary: String,
    pub(super) url: Option<String>,
    #[serde(default)]
    pub(super) owners: Vec<String>,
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
            Event::Verdict { branch, previous, verdict, reasons, url, waivers, .. } => (
                format!("*{} is now {verdict}* (it was {previous}){}", escaped(branch), details(url)),
                waivers.iter().map(ToString::to_string).chain(reasons.clone()).map(|line| escaped(&line)).collect(),
            ),
            Event::Advice { advice } => (
                "*New advice*".into(),
                advice
                    .iter()
                    .map(|own| format!("{}{}{}", escaped(&own.summary), whose(&own.owners), details(&own.url)))
                    .collect(),
            ),
            Event::Cause { activity, summary, owners, taken_by, url } => {
                let Activity { by, what, title, reason, .. } = &**activity;
                let people: Vec<_> = taken_by.iter().chain(owners).cloned().collect();
                (
                    format!(
                        "*{}:* {} {}.{}{}",
                        escaped(title),
                        escaped(by),
                        escaped(what),
                        whose(&people),
                        details(url)
                    ),
                    reason.iter().chain([summary]).map(|line| escaped(line)).collect(),
                )
            }
            Event::Summary { week, url } => (
                format!("*{}:* {}{}", week.title(), week.headline(), details(url)),
                week.savings().iter().chain(&week.losses()).map(|line| escaped(line)).collect(),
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

fn whose(people: &[String]) -> String {
    if people.is_empty() { String::new() } else { format!(" For {}.", escaped(&text::list(people))) }
}

fn details(url: &Option<String>) -> String {
    url.as_deref().and_then(text::web_link).map(|url| format!(" <{url}|details>")).unwrap_or_default()
}

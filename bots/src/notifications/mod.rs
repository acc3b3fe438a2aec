//! Tells Slack, or any webhook, when a branch's verdict changes or new advice appears.

mod message;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

use analysis::{AdviceState, BranchVerdict};
use chrono::{DurationRound, TimeDelta, Utc};
use model::{Filter, Id, Time};
use remote::{Http, Method, Policy, Request, secret};
use serde::{Deserialize, Serialize};
use service::{Error, Result, queries::Freshness, sources};

use self::message::{Event, Message, NewAdvice};
use crate::{
    Bots,
    config::{NotificationConfig, Topic},
    turns::exclusively,
};

const POLLS_PER_ROUND: u32 = 12;
/// Past this many undelivered messages, the oldest go.
const MAX_OUTBOX: usize = 500;
/// Advice that comes and goes at the edge of significance is new only after it has been away this long.
const FORGET_AFTER: TimeDelta = TimeDelta::days(30);

/// One write records a change as seen and queues its message, so a crash can neither lose nor double it.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Told {
    verdicts: BTreeMap<String, BranchVerdict>,
    /// With the day on which each last stood. None before the first look.
    advice: Option<BTreeMap<Id, Time>>,
    outbox: VecDeque<Message>,
}

impl service::Document for Told {
    const KIND: &'static str = "notifications";
}

struct Channel<'a> {
    bots: &'a Bots,
    config: &'a NotificationConfig,
    project: &'a str,
    name: String,
    http: Http,
}

pub(super) async fn watch(bots: &Bots) {
    let watch_one = |config| async move {
        let channel = match Channel::new(bots, config) {
            Ok(channel) => channel,
            Err(error) => return tracing::error!(error = error.in_full(), "notifications are off"),
        };
        loop {
            let lease = format!("notifications/{}/{}", channel.project, channel.name);
            if let Err(error) = exclusively(&bots.queries.database, &lease, channel.round()).await {
                tracing::warn!(error = error.in_full(), "cannot notify yet");
            }
            tokio::time::sleep(bots.config.polls(POLLS_PER_ROUND)).await;
        }
    };
    futures_util::future::join_all(bots.notifications.iter().map(watch_one).collect::<Vec<_>>()).await;
}

impl<'a> Channel<'a> {
    fn new(bots: &'a Bots, config: &'a NotificationConfig) -> Result<Self> {
        let topics = config.on.iter().map(|topic| <&str>::from(*topic));
        let name = format!("{}/{}", config.url_env, Id::of(topics.chain(config.branches.iter().map(String::as_str))));
        let http = Http::new(Policy {
            timeout: Duration::from_secs(20),
            longest_wait: Duration::from_secs(20),
            ..Policy::default()
        })?;
        Ok(Self { bots, config, project: config.project.as_deref().unwrap_or(&bots.project), name, http })
    }

    async fn round(&self) -> Result<()> {
        let store = &self.bots.queries.database;
        let mut told: Told = store.get(self.project, &self.name).await?.unwrap_or_default();
        self.look(&mut told).await?;
        told.outbox.drain(..told.outbox.len().saturating_sub(MAX_OUTBOX));
        store.put(self.project, &self.name, &told).await?;
        let (branches, waiting) = (told.verdicts.len(), told.outbox.len());
        tracing::debug!(channel = self.name, branches, waiting, "looked for changes to tell of");
        while let Some(message) = told.outbox.pop_front() {
            self.deliver(&message).await?;
            store.put(self.project, &self.name, &told).await?;
        }
        Ok(())
    }

    /// The first look only takes note: what was so all along is no news.
    async fn look(&self, told: &mut Told) -> Result<()> {
        let filter = Filter::of(Some(self.project));
        let snapshot = self.bots.queries.snapshots.get(&filter, Freshness::Recent).await?;
        let is_first = told.verdicts.is_empty() && told.advice.is_none();
        let statuses = self.bots.queries.sources.statuses(Some(self.project)).await?;
        let is_filling = statuses.iter().any(|source| source.state == sources::State::NeverSynced);
        if is_first && (is_filling || snapshot.analysis.history().runs.is_empty()) {
            return Ok(());
        }
        let mut events = Vec::new();
        if self.config.on.contains(&Topic::Verdict) {
            let mut branches: BTreeSet<String> =
                self.config.branches.iter().chain(told.verdicts.keys()).cloned().collect();
            if branches.is_empty() {
                branches.extend(snapshot.analysis.branches().first().map(|branch| (*branch).to_owned()));
            }
            for branch in branches {
                let health = self.bots.queries.health(&filter, &branch, None, Freshness::Exact).await?;
                if let Some(previous) =
                    told.verdicts.insert(branch.clone(), health.verdict).filter(|old| *old != health.verdict)
                {
                    let query = url::form_urlencoded::Serializer::new(String::new())
                        .extend_pairs([("project", self.project), ("branch", &branch)])
                        .finish();
                    let url = self.bots.links.to(&format!("health?{query}"));
                    let analysis::Health { verdict, passes, reasons, .. } = health;
                    events.push(Event::Verdict { branch, previous, verdict, passes, reasons, url });
                }
            }
        }
        if self.config.on.contains(&Topic::Advice) {
            let (today, mut new) = (Utc::now().duration_trunc(TimeDelta::days(1)).unwrap_or_default(), Vec::new());
            let (is_news, seen) = (told.advice.is_some(), told.advice.get_or_insert_default());
            let concerns = |branch: &String| self.config.branches.is_empty() || self.config.branches.contains(branch);
            for advice in self.bots.queries.advice(&snapshot).await?.advice {
                let is_open = advice.state == AdviceState::Open && advice.branch.as_ref().is_none_or(concerns);
                if seen.insert(advice.id, today).is_none() && is_news && is_open {
                    let url = self.bots.links.page("advice", advice.id);
                    new.push(NewAdvice { id: advice.id, kind: advice.kind.to_string(), summary: advice.summary, url });
                }
            }
            seen.retain(|_, stood| today - *stood <= FORGET_AFTER);
            events.extend((!new.is_empty()).then_some(Event::Advice { advice: new }));
        }
        told.outbox.extend(events.into_iter().map(|event| Message::new(self.project, event)));
        Ok(())
    }

    async fn deliver(&self, message: &Message) -> Result<()> {
        let variable = &self.config.url_env;
        let unusable = |why: &str| Error::Blocked(format!("{variable} {why}"));
        let url = secret(variable).ok_or_else(|| unusable("is not set: give it the webhook's URL"))?;
        let url = url.expose().parse().map_err(|_| unusable("does not hold a URL"))?;
        let request = Request::new(Method::POST, url).known_as(format!("the webhook in {variable}"));
        let request = request.header("idempotency-key", message.id.to_string()).first(1 << 10);
        match self.http.send(&request.json(&message.payload(self.config.format))?).await {
            // The receiver will never take this one, which must not hold up the rest.
            Err(error) if matches!(error.status(), Some(400 | 413 | 422)) => {
                tracing::error!(%error, "a notification was refused, and is dropped: check its `format`");
                Ok(())
            }
            sent => Ok(sent.map(drop)?),
        }
    }
}

//! Tells Slack, or any webhook, when a branch's verdict changes, about causes, and how the week went.

mod message;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

use analysis::{
    Advice, AdviceState, BranchVerdict,
    triage::{Act, Cause, Entry, Journal, is_same_name},
};
use chrono::{DurationRound, NaiveTime, TimeDelta, Utc, Weekday};
use model::{Filter, Id, Time};
use remote::{Http, Method, Policy, Request, secret};
use serde::{Deserialize, Serialize};
use service::{
    Error, Result,
    queries::{Freshness, Snapshot},
    sources,
};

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
    /// The number of the newest entry of the journal that was looked at.
    journal: Option<u64>,
    /// The end of the newest week that was summed up.
    week: Option<Time>,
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
        let limits = config.branches.iter().chain(&config.owners).map(String::as_str);
        let name = format!("{}/{}", config.url_env, Id::of(topics.chain(limits)));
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
        let is_first = told.verdicts.is_empty() && told.advice.is_none() && told.journal.is_none();
        let statuses = self.bots.queries.sources.statuses(Some(self.project)).await?;
        let is_filling = statuses.iter().any(|source| source.state == sources::State::NeverSynced);
        if is_first && (is_filling || snapshot.analysis.history().runs.is_empty()) {
            return Ok(());
        }
        let (queries, mut events) = (&self.bots.queries, Vec::new());
        if self.is_on(Topic::Verdict) {
            events.extend(self.verdicts(told, &filter, &snapshot).await?);
        }
        // Before the causes, so that each of its entries has its cause among them.
        let journal = queries.database.journal().await?;
        if self.is_on(Topic::Advice) || self.is_on(Topic::Triage) {
            let mut causes = queries.causes(&snapshot, &filter, Freshness::Recent).await?;
            causes.retain(|cause| self.concerns(cause));
            if self.is_on(Topic::Advice) {
                events.extend(self.new_advice(told, &queries.advice(&snapshot).await?.advice, &causes));
            }
            events.extend(self.deeds(told, &journal, &causes));
        }
        told.journal = Some(journal.version(self.project));
        if self.is_on(Topic::Summary) {
            events.extend(self.summary(told).await?);
        }
        told.outbox.extend(events.into_iter().map(|event| Message::new(self.project, event)));
        Ok(())
    }

    fn is_on(&self, topic: Topic) -> bool {
        self.config.on.contains(&topic)
    }

    fn concerns(&self, cause: &Cause) -> bool {
        let is_ours = |name: &String| self.config.owners.iter().any(|owner| is_same_name(owner, name));
        self.config.owners.is_empty() || cause.owners.iter().chain(&cause.taken_by).any(is_ours)
    }

    async fn verdicts(&self, told: &mut Told, filter: &Filter, snapshot: &Snapshot) -> Result<Vec<Event>> {
        let mut events = Vec::new();
        let mut branches: BTreeSet<String> = self.config.branches.iter().chain(told.verdicts.keys()).cloned().collect();
        if branches.is_empty() {
            branches.extend(snapshot.analysis.branches().first().map(|branch| (*branch).to_owned()));
        }
        for branch in branches {
            let health = self.bots.queries.health(filter, &branch, None, Freshness::Exact).await?;
            if let Some(previous) =
                told.verdicts.insert(branch.clone(), health.verdict).filter(|old| *old != health.verdict)
            {
                let query = url::form_urlencoded::Serializer::new(String::new())
                    .extend_pairs([("project", self.project), ("branch", &branch)])
                    .finish();
                let url = self.bots.links.to(&format!("health?{query}"));
                let analysis::Health { verdict, passes, reasons, waivers, .. } = health;
                events.push(Event::Verdict { branch, previous, verdict, passes, reasons, url, waivers });
            }
        }
        Ok(events)
    }

    fn new_advice(&self, told: &mut Told, advice: &[Advice], causes: &[Cause]) -> Option<Event> {
        let (today, mut new) = (Utc::now().duration_trunc(TimeDelta::days(1)).unwrap_or_default(), Vec::new());
        let (is_news, seen) = (told.advice.is_some(), told.advice.get_or_insert_default());
        let is_watched = |branch: &String| self.config.branches.is_empty() || self.config.branches.contains(branch);
        for Advice { id, kind, state, branch, summary, .. } in advice {
            // One that is reassigned is new to its new owner.
            let Some(Cause { owners, .. }) = causes.iter().find(|cause| cause.id == *id) else { continue };
            let is_open = *state == AdviceState::Open && branch.as_ref().is_none_or(is_watched);
            if seen.insert(*id, today).is_none() && is_news && is_open {
                let (url, kind) = (self.bots.links.page("advice", *id), kind.to_string());
                new.push(NewAdvice { id: *id, kind, summary: summary.clone(), url, owners: owners.clone() });
            }
        }
        seen.retain(|_, stood| today - *stood <= FORGET_AFTER);
        (!new.is_empty()).then_some(Event::Advice { advice: new })
    }

    fn deeds(&self, told: &Told, journal: &Journal, causes: &[Cause]) -> Vec<Event> {
        let is_news = |entry: &&Entry| {
            told.journal.is_some_and(|seen| entry.number > seen)
                && (self.is_on(Topic::Triage) || matches!(entry.act, Act::FailAgain { .. }))
        };
        let event = |entry: &Entry| {
            let cause = causes.iter().find(|cause| cause.subjects.contains(&entry.subject))?;
            let Cause { id, summary, owners, taken_by, .. } = cause.clone();
            let (activity, url) = (journal.activity(entry).into(), self.bots.links.page("advice", id));
            Some(Event::Cause { activity, summary, owners, taken_by, url })
        };
        journal.entries(Some(self.project)).filter(is_news).filter_map(event).collect()
    }

    /// Of the week that ended last Sunday, in UTC.
    async fn summary(&self, told: &mut Told) -> Result<Option<Event>> {
        let monday = Utc::now().date_naive().week(Weekday::Mon).first_day().and_time(NaiveTime::MIN).and_utc();
        let until = monday - TimeDelta::milliseconds(1);
        if told.week.replace(until) >= Some(until) {
            return Ok(None);
        }
        let filter = Filter { until: Some(until), ..Filter::of(Some(self.project)) };
        let query = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("project", self.project), ("until", &until.date_naive().to_string())])
            .finish();
        let week = self.bots.queries.week(&filter, &self.config.owners).await?;
        Ok(Some(Event::Summary { week, url: self.bots.links.to(&format!("summary?{query}")) }))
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

//! Tracking issues: one for each cause of a lasting flake or breakage, kept current, and closed on evidence.

mod subjects;
mod text;

use analysis::{
    tracking::{self, State},
    triage::Stage,
};
use chrono::{SecondsFormat, TimeDelta, Utc};
use model::{Filter, Id, Time};
use remote::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use service::{Result, compute, queries::Freshness};

use self::subjects::Subject;
use crate::{
    Bots,
    config::IssuesConfig,
    github::{Bot, Post},
    turns::exclusively,
};

const LABEL: &str = "flakescope";
const POLLS_PER_ROUND: u32 = 60;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Tracked {
    /// The repository and the branch.
    scope: String,
    subject: Id,
    /// Written before the issue is asked for, so that one whose reply was lost is looked for.
    asked_at: Option<Time>,
    number: Option<u64>,
    is_open: bool,
    /// Of the text that it was last brought up to date with.
    digest: Id,
}

impl service::Document for Tracked {
    const KIND: &'static str = "tracking_issue";
}

struct Tracker<'a> {
    bots: &'a Bots,
    config: &'a IssuesConfig,
    bot: Bot,
    project: &'a str,
    scope: String,
}

pub(super) async fn watch(bots: &Bots) {
    let mut trackers = Vec::new();
    for config in &bots.config.issues {
        let project = config.project.as_deref().unwrap_or(&bots.project);
        let scope = format!("{}/{}", config.repository.as_str().to_lowercase(), config.branch);
        match Bot::new(bots, &config.repository) {
            Ok(bot) => trackers.push(Tracker { bots, config, bot, project, scope }),
            Err(error) => tracing::error!(error = error.in_full(), "tracking issues are off"),
        }
    }
    while !trackers.is_empty() {
        for tracker in &trackers {
            if let Err(error) =
                exclusively(&bots.queries.database, &format!("issues/{}", tracker.scope), tracker.round()).await
            {
                tracing::warn!(error = error.in_full(), "cannot update the tracking issues yet");
            }
        }
        tokio::time::sleep(bots.config.polls(POLLS_PER_ROUND)).await;
    }
}

fn count_open(all: &[Tracked]) -> usize {
    all.iter().filter(|tracked| tracked.is_open).count()
}

impl Tracker<'_> {
    async fn round(&self) -> Result<()> {
        let mut all: Vec<Tracked> = self.bots.queries.database.all(Some(self.project)).await?;
        all.retain(|tracked| tracked.scope == self.scope);
        let filter = Filter { branch: Some(self.config.branch.clone()), ..Filter::of(Some(self.project)) };
        let snapshot = self.bots.queries.snapshots.get(&filter, Freshness::Recent).await?;
        let advice = self.bots.queries.advice(&snapshot).await?.advice;
        let causes = self.bots.queries.causes(&snapshot, &filter, Freshness::Recent).await?;
        let (after, subjects) = (self.after(), all.iter().map(|tracked| tracked.subject).collect::<Vec<_>>());
        let findings = compute(move || {
            tracking::findings(
                &snapshot.analysis,
                snapshot.index(),
                snapshot.tests(),
                snapshot.changes(),
                after,
                &subjects,
            )
        })
        .await?;
        let issue_of =
            |subject: Id| all.iter().find(|tracked| tracked.subject == subject).map(|tracked| tracked.is_open);
        let subjects = Subject::gather(findings, &causes, &self.config.branch, issue_of);
        let wanted =
            subjects.iter().filter(|own| own.calls_for_issue() && issue_of(own.lead.subject) != Some(true)).count();
        if wanted > self.config.max_open.saturating_sub(count_open(&all)) {
            self.notice_closed(&mut all).await?;
        }
        let mut open = count_open(&all);
        for subject in subjects {
            let finding = &subject.lead;
            let known = all.iter().find(|tracked| tracked.subject == finding.subject).cloned();
            let mut tracked =
                known.unwrap_or(Tracked { scope: self.scope.clone(), subject: finding.subject, ..Tracked::default() });
            let (title, body) = text::write(&self.bots.links, self.config, &subject, &advice);
            let is_needed = subject.calls_for_issue() || (tracked.number.is_some() && finding.state != State::Fixed);
            let may_open = is_needed && open < self.config.max_open;
            let is_wanted = tracked.is_open || may_open || (tracked.number.is_none() && tracked.asked_at.is_some());
            if !is_wanted || tracked.digest == Id::of([&title, &body]) {
                continue;
            }
            open -= usize::from(tracked.is_open);
            if self.bots.config.dry_run {
                tracing::info!(repository = %self.config.repository, ?title, "dry run: would write a tracking issue");
                tracked.is_open = true;
            } else {
                self.bring_up_to_date(&mut tracked, &subject, &title, &body).await?;
                tracked.digest = Id::of([&title, &body]);
                self.save(&tracked).await?;
            }
            open += usize::from(tracked.is_open);
        }
        tracing::debug!(scope = self.scope, open, "looked over the tracking issues");
        Ok(())
    }

    /// An issue is otherwise read only when its text changes, so one whose test is no longer run would keep its place
    /// under `max_open` for ever.
    async fn notice_closed(&self, all: &mut [Tracked]) -> Result<()> {
        for tracked in all.iter_mut().filter(|tracked| tracked.is_open) {
            if self.find(tracked).await?.is_none_or(|issue| issue.closed_at.is_some()) {
                tracked.is_open = false;
                self.save(tracked).await?;
            }
        }
        Ok(())
    }

    fn after(&self) -> TimeDelta {
        TimeDelta::from_std(self.config.after).unwrap_or(TimeDelta::MAX)
    }

    async fn save(&self, tracked: &Tracked) -> Result<()> {
        self.bots.queries.database.put(self.project, &format!("{}/{}", self.scope, tracked.subject), tracked).await
    }

    async fn bring_up_to_date(
        &self,
        tracked: &mut Tracked,
        subject: &Subject<'_>,
        title: &str,
        body: &str,
    ) -> Result<()> {
        let (github, finding, is_fixed) = (&self.bot.github, &subject.lead, subject.lead.state == State::Fixed);
        let Some(issue) = self.find(tracked).await? else {
            // One that people deleted stays deleted.
            tracked.is_open = false;
            if tracked.number.is_none() && !is_fixed {
                tracked.asked_at.get_or_insert_with(Utc::now);
                self.save(tracked).await?;
                let labels: Vec<&str> = self.config.labels.iter().map(String::as_str).chain([LABEL]).collect();
                let issue: Post = github
                    .send(Method::POST, "issues", &json!({"title": title, "body": body, "labels": labels}))
                    .await?;
                (tracked.number, tracked.is_open) = (Some(issue.number), true);
                self.link(subject, &issue).await?;
            }
            return Ok(());
        };
        // Whoever closed it gets time for a fix to land, and the last word where they chose not to make one.
        let patience = if subject.is_at(Stage::FailedAgain) { TimeDelta::zero() } else { self.after() };
        let has_outlived = |closed: Time| finding.last_failure.is_some_and(|failed| failed - closed > patience);
        let was_declined = matches!(issue.state_reason.as_deref(), Some("not_planned" | "duplicate"));
        let stays_closed = issue.closed_at.is_some_and(|closed| is_fixed || was_declined || !has_outlived(closed));
        (tracked.number, tracked.is_open) = (Some(issue.number), !stays_closed && !is_fixed);
        if !stays_closed {
            let mut change = json!({"title": title, "body": body});
            match (is_fixed, issue.closed_at) {
                (true, _) => (change["state"], change["state_reason"]) = ("closed".into(), "completed".into()),
                (false, Some(_)) => change["state"] = "open".into(),
                (false, None) => {}
            }
            github.send::<Value>(Method::PATCH, &format!("issues/{}", issue.number), &change).await?;
            self.link(subject, &issue).await?;
        }
        Ok(())
    }

    async fn link(&self, subject: &Subject<'_>, issue: &Post) -> Result<()> {
        match subject.cause.zip(issue.html_url.as_deref().and_then(model::text::web_link)) {
            Some((cause, link)) => self.bots.triage.link_tracking_issue(cause, link).await,
            None => Ok(()),
        }
    }

    async fn find(&self, tracked: &Tracked) -> Result<Option<Post>> {
        if let Some(number) = tracked.number {
            return match self.bot.github.get(&format!("issues/{number}"), &[]).await {
                Err(error) if error.is_final() => Ok(None),
                issue => Ok(Some(issue?)),
            };
        }
        // GitHub drops the labels of an author who may not set them, so a lost reply is looked for by its time.
        let since =
            tracked.asked_at.map(|asked| (asked - TimeDelta::hours(1)).to_rfc3339_opts(SecondsFormat::Secs, true));
        let query = [("state", "all"), since.as_deref().map_or(("labels", LABEL), |since| ("since", since))];
        let marker = text::marker(self.config, tracked.subject);
        Ok(self.bot.own_posts("issues", &query, &marker).await?.into_iter().next())
    }
}

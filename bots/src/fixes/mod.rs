//! Draft pull requests that follow advice: one for each cause, kept current until its fix is confirmed. None is merged.

mod branch;
mod text;
mod watch;

use analysis::{
    Advice, AdviceState,
    triage::{Cause, Entry, Stage},
};
use model::{Filter, Id};
use remote::{Method, github::Repository};
use runner::{ChangedFile, Commit};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use service::{
    Error, Result,
    access::{Caller, Role},
    compute,
    queries::Freshness,
    triage::{Action, Request},
};

pub(crate) use self::watch::watch;
use crate::{Bots, github::Bot, turns::exclusively};

/// How the name of each one's branch starts.
pub(crate) const BRANCHES: &str = "flakescope/";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FixState {
    /// There is no change that flakescope can make itself.
    NoChange,
    Planned,
    Open,
    Merged,
    Closed,
}

/// A pull request as it is, or as it would be.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Proposal {
    pub id: Id,
    pub state: FixState,
    pub repository: Option<String>,
    pub base: Option<String>,
    pub branch: String,
    pub title: String,
    /// Markdown, without what has happened since.
    pub body: String,
    pub diff: String,
    /// The commit that it reverts.
    pub reverts: Option<String>,
    pub reviewers: Vec<String>,
    /// Why something could not be patched or asked for.
    pub notes: Vec<String>,
    pub url: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Posted {
    proposal: Proposal,
    project: String,
    /// The commit that flakescope last pushed. Once the branch has another, it is someone else's.
    head: String,
    /// The last that a comment has told of.
    told: Option<Stage>,
}

impl service::Document for Posted {
    const KIND: &'static str = "fix_pull";
}

#[derive(Deserialize)]
struct Pull {
    number: u64,
    state: String,
    html_url: String,
    body: Option<String>,
    merged_at: Option<String>,
    merge_commit_sha: Option<String>,
}

/// What someone asks for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FixRequest {
    /// By default that of the cause's newest run.
    pub repository: Option<String>,
    /// By default the branch of that run.
    pub base: Option<String>,
    pub post: bool,
}

struct Fixing<'a> {
    bots: &'a Bots,
    cause: Cause,
    /// None once the runs no longer call for it.
    advice: Option<Advice>,
    standing: Vec<Advice>,
    posted: Option<Posted>,
}

/// Plans the pull request for a cause, or opens it, or brings it up to date.
pub async fn propose(
    bots: &Bots,
    caller: &Caller,
    project: Option<&str>,
    id: Id,
    request: &FixRequest,
) -> Result<Proposal> {
    let (queries, filter) = (&bots.queries, Filter::of(project));
    let snapshot = queries.snapshots.get(&filter, Freshness::Exact).await?;
    let cause = queries.cause(&snapshot, &filter, id, Freshness::Exact).await?.cause;
    caller.need(if request.post { Role::Triager } else { Role::Viewer }, Some(&cause.project))?;
    let standing = queries.standing_advice(&snapshot).await?.advice;
    let advice = standing.iter().find(|advice| advice.id == cause.id).cloned();
    let (name, by) = (format!("fix/{}", cause.id), caller.name.as_deref().unwrap_or(Entry::FLAKESCOPE));
    let work = async {
        let posted = queries.database.get(&cause.project, &cause.id.to_string()).await?;
        let mut fixing = Fixing { bots, cause, advice, standing, posted };
        let proposal = fixing.plan(request).await?;
        if request.post && proposal.state != FixState::NoChange {
            fixing.post(proposal, by).await
        } else {
            Ok(proposal)
        }
    };
    if !request.post {
        return work.await;
    }
    let busy = || Error::Conflict("its pull request is being written just now: try again in a moment".into());
    exclusively(&queries.database, &name, work).await?.ok_or_else(busy)
}

impl Fixing<'_> {
    async fn plan(&self, request: &FixRequest) -> Result<Proposal> {
        let before = self.posted.as_ref().map(|posted| posted.proposal.clone());
        let is_due = |advice: &&Advice| {
            advice.state == AdviceState::Open && before.as_ref().is_none_or(|own| own.state == FixState::Open)
        };
        let Some(advice) = self.advice.as_ref().filter(is_due) else {
            return before.ok_or_else(|| {
                Error::Invalid(format!("advice {} is not open, so there is nothing to propose", self.cause.id))
            });
        };
        let (patches, own, standing) = (self.bots.queries.patches.clone(), advice.clone(), self.standing.clone());
        let patch = compute(move || patches.make(&[&own], &standing)).await?;
        let (mut place, reverts) = ((None, None), advice.culprit.clone().filter(|_| patch.diff.is_empty()));
        for run in &advice.runs {
            let run = self.bots.queries.find_run(run.id).await?;
            place = (place.0.or(run.repository), place.1.or(run.branch));
        }
        let title = match reverts.clone() {
            None => text::title(advice),
            Some(id) => {
                let home = self.bots.triage.executions.home()?;
                text::title_of_revert(&compute(move || Commit::named(&home, &id)?.subject(&home)).await??)
            }
        };
        let is_login =
            |owner: &&str| !owner.is_empty() && owner.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
        let proposal = Proposal {
            id: advice.id,
            state: if patch.diff.is_empty() && reverts.is_none() { FixState::NoChange } else { FixState::Planned },
            repository: request.repository.clone().or(place.0),
            base: request.base.clone().or(advice.branch.clone()).or(place.1),
            branch: format!("{BRANCHES}{}", advice.id),
            title,
            body: text::body(&self.bots.links, advice, reverts.as_deref()),
            diff: patch.diff,
            reverts,
            reviewers: self
                .cause
                .owners
                .iter()
                .filter_map(|owner| owner.strip_prefix('@'))
                .filter(is_login)
                .map(Into::into)
                .collect(),
            notes: patch.notes,
            url: None,
        };
        Ok(match before {
            // The checkout may be on its very branch by now.
            Some(before) if proposal.state == FixState::NoChange => before,
            Some(Proposal { state, url, repository, base, .. }) => {
                Proposal { state, url, repository, base, ..proposal }
            }
            None => proposal,
        })
    }

    async fn post(&mut self, mut proposal: Proposal, by: &str) -> Result<Proposal> {
        let unknown = |what: &str| Error::Invalid(format!("its runs name no {what}: give it with --{what}"));
        let repository = proposal.repository.as_deref().ok_or_else(|| unknown("repository"))?;
        let repository: Repository =
            repository.parse().map_err(|_| Error::Invalid(format!("{repository:?} is not OWNER/NAME")))?;
        let (base, bot) = (proposal.base.clone().ok_or_else(|| unknown("base"))?, Bot::new(self.bots, &repository)?);
        let owner = repository.as_str().split('/').next().unwrap_or_default();
        // GitHub is asked, since the reply that opened it may have been lost, or the database be another.
        let query = [("head", &*format!("{owner}:{}", proposal.branch)), ("state", "all")];
        let found = bot.github.paged::<Pull>("pulls", &query, None).await?.into_iter().max_by_key(|pull| pull.number);
        let (mut head, mut told) = self.posted.as_ref().map(|own| (own.head.clone(), own.told)).unwrap_or_default();
        let is_changed = self
            .posted
            .as_ref()
            .is_some_and(|own| (&own.proposal.diff, &own.proposal.reverts) != (&proposal.diff, &proposal.reverts));
        let may_push = match &found {
            None => true,
            Some(pull) => {
                pull.state == "open"
                    && is_changed
                    && branch::tip(&bot.github, &proposal.branch).await?.as_ref() == Some(&head)
            }
        };
        if may_push {
            let tip = branch::tip(&bot.github, &base)
                .await?
                .ok_or_else(|| Error::Invalid(format!("{repository} has no branch {base}")))?;
            let files = self.changes(&tip, &proposal).await?;
            head = branch::push(&bot.github, &proposal.branch, &tip, &proposal.title, &files).await?;
        }
        let body = text::with_news(&proposal.body, self.advice.as_ref(), &self.cause);
        let pull = match found {
            Some(pull) => pull,
            None => {
                let new = json!({"title": proposal.title, "body": body, "head": proposal.branch, "base": base, "draft": true});
                let pull: Pull = bot.github.send(Method::POST, "pulls", &new).await?;
                proposal.notes.extend(ask_for_review(&bot, pull.number, &proposal.reviewers).await);
                pull
            }
        };
        proposal.url = Some(pull.html_url.clone());
        proposal.state = match (&pull.merged_at, &*pull.state) {
            (Some(_), _) => FixState::Merged,
            (None, "open") => FixState::Open,
            (None, _) => FixState::Closed,
        };
        if proposal.state == FixState::Open && pull.body.as_ref() != Some(&body) {
            bot.github
                .send::<Value>(
                    Method::PATCH,
                    &format!("pulls/{}", pull.number),
                    &json!({"title": proposal.title, "body": body}),
                )
                .await?;
        }
        self.bots.triage.note_pull_request(&self.cause, &pull.html_url, by).await?;
        if let Some(commit) = pull.merge_commit_sha.filter(|_| proposal.state == FixState::Merged) {
            told = self.follow_merge(&bot, pull.number, commit, told).await?;
        }
        let posted = Posted { proposal, project: self.cause.project.clone(), head, told };
        self.bots.queries.database.put(&posted.project, &self.cause.id.to_string(), &posted).await?;
        Ok(posted.proposal)
    }

    /// On the base as GitHub has it, whatever the checkout is at.
    async fn changes(&self, base: &str, proposal: &Proposal) -> Result<Vec<ChangedFile>> {
        let (home, base, Proposal { diff, reverts, .. }) =
            (self.bots.triage.executions.home()?, base.to_owned(), proposal.clone());
        let change = move || {
            let reverted = reverts.map(|id| Commit::named(&home, &id)).transpose()?;
            Commit::named(&home, &base)?.with_changes(&home, &diff, reverted.as_ref())
        };
        match compute(change).await? {
            Ok(files) if files.is_empty() => Err(Error::Invalid("its base has that change already".into())),
            changed => changed.map_err(|error| {
                Error::Invalid(format!(
                    "the change does not apply to its base, so update the checkout or make it by hand: {error}"
                ))
            }),
        }
    }

    /// Has the merged commit watched, and says once how that ends. Gives the stage that was last told of.
    async fn follow_merge(
        &mut self,
        bot: &Bot,
        number: u64,
        commit: String,
        told: Option<Stage>,
    ) -> Result<Option<Stage>> {
        let (queries, filter) = (&self.bots.queries, Filter::of(Some(&self.cause.project)));
        let mut refusal = None;
        if told.is_none() && self.cause.fix.as_ref().is_none_or(|watch| watch.commit != commit) {
            let request = Request { action: Action::Fix { cause: self.cause.id, commit }, reason: None, seen: None };
            let flakescope = Caller::named(Entry::FLAKESCOPE).with(Role::Triager, None);
            match self.bots.triage.act(&flakescope, &filter, &request).await {
                // It has failed again already.
                Err(Error::Invalid(why)) => refusal = Some((Stage::FailedAgain, why)),
                done => drop(done?),
            }
            let snapshot = queries.snapshots.get(&filter, Freshness::Exact).await?;
            self.cause = queries.cause(&snapshot, &filter, self.cause.id, Freshness::Exact).await?.cause;
        }
        let watched = self.cause.fix.as_ref().map(|watch| (self.cause.stage, watch.to_string()));
        let Some((stage, words)) = refusal.or(watched) else { return Ok(told) };
        if let Some(comment) = text::outcome(stage, &words).filter(|_| told != Some(stage)) {
            let (path, marker) = (format!("issues/{number}/comments"), comment.lines().next().unwrap_or_default());
            if bot.own_posts(&path, &[], marker).await?.is_empty() {
                bot.github.send::<Value>(Method::POST, &path, &json!({"body": comment})).await?;
            }
        }
        Ok(Some(stage))
    }
}

/// Says why, where GitHub refuses: an owner may have no access, and the pull request is worth having all the same.
async fn ask_for_review(bot: &Bot, number: u64, reviewers: &[String]) -> Option<String> {
    let people = Vec::from_iter(reviewers.iter().filter(|name| !name.contains('/')));
    let teams = Vec::from_iter(reviewers.iter().filter_map(|name| Some(name.split_once('/')?.1)));
    let (path, asked) =
        (format!("pulls/{number}/requested_reviewers"), json!({"reviewers": people, "team_reviewers": teams}));
    reviewers.first()?;
    let error = bot.github.send::<Value>(Method::POST, &path, &asked).await.err()?;
    Some(format!("no review could be asked for: {error}"))
}

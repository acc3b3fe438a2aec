//! Causes as pieces of work: the inbox, one cause with its record, and the week in summary.

use std::{collections::HashSet, sync::Arc};

use analysis::{
    Recommendations,
    triage::{Activity, Ancestry, Cause, Stage, Week, is_same_name},
};
use chrono::{TimeDelta, Utc};
use model::{Filter, Id, Time, Window};
use serde::{Deserialize, Serialize};

use super::{Freshness, Queries, Snapshot};
use crate::{Error, Result, access::Caller, compute};

#[derive(Clone, Debug, Default)]
pub struct CauseQuery {
    /// With none, and without `all`, those that are open.
    pub stage: Option<Stage>,
    pub all: bool,
    pub owner: Option<String>,
    /// Those that they took, and those that they own and nobody else took.
    pub mine: bool,
    /// Those that they, or one of their groups or teams, own or took.
    pub team: bool,
}

#[derive(Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct CauseDetail {
    #[serde(flatten)]
    pub cause: Cause,
    /// Oldest first, with that of the causes that were merged into it.
    pub activity: Vec<Activity>,
    /// Send it as `seen` with an action.
    pub version: u64,
}

/// What a repository has said about one fix, under its commit.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Placed(pub(crate) Ancestry);

impl store::Document for Placed {
    const KIND: &'static str = "ancestry";
}

impl Queries {
    /// In every stage, the costliest first. The filter hides new causes of other runs, but the window hides no work.
    pub async fn causes(&self, snapshot: &Arc<Snapshot>, filter: &Filter, freshness: Freshness) -> Result<Vec<Cause>> {
        let (mut causes, mut found) = self.all_causes(snapshot, filter, freshness).await?;
        snapshot.narrow(&mut found);
        let shown: HashSet<Id> = found.advice.iter().map(|advice| advice.id).collect();
        causes.retain(|cause| {
            cause.merged.iter().chain([&cause.id]).any(|id| shown.contains(id))
                || (cause.stage != Stage::New && cause.footprint.is_in(filter.job.as_deref(), filter.branch.as_deref()))
        });
        Ok(causes)
    }

    /// Of the filter's project, with the advice that they are made from.
    pub(crate) async fn all_causes(
        &self,
        snapshot: &Arc<Snapshot>,
        filter: &Filter,
        freshness: Freshness,
    ) -> Result<(Vec<Cause>, Recommendations)> {
        let (found, journal) = (self.standing_advice(snapshot).await?, self.database.journal().await?);
        let (files, project, is_only) = (self.owners.clone(), filter.project.clone(), snapshot.projects.len() == 1);
        let (mut causes, found) = compute(move || {
            let owners = files.read(found.advice.iter().map(|advice| &advice.project).collect(), is_only);
            (journal.causes(project.as_deref(), &found.advice, &owners), found)
        })
        .await?;
        let is_recent = |settled: Time| Utc::now() - settled < TimeDelta::days(Recommendations::DAYS.into());
        for cause in causes.iter_mut().filter(|cause| cause.has_advice || cause.settled.is_none_or(is_recent)) {
            let Some((_, fix)) = cause.said_fixed.clone() else { continue };
            let Placed(told) = self.database.get(&cause.project, &fix.commit).await?.unwrap_or_default();
            let (whole, footprint) = (self.whole(&cause.project, freshness).await?, cause.footprint.clone());
            let confirmed = cause.settled.filter(|_| cause.stage == Stage::Confirmed);
            let key = Id::of([serde_json::to_string(&(&footprint, &fix, &told, confirmed))?]);
            let watch =
                move || whole.watches.get_with(key, || whole.analysis.watch(&footprint, &fix, &told, confirmed));
            cause.watched(compute(watch).await?);
        }
        Ok((causes, found))
    }

    /// A project as far back as advice looks.
    pub(crate) async fn whole(&self, project: &str, freshness: Freshness) -> Result<Arc<Snapshot>> {
        self.snapshots.get(&Filter { days: Some(Recommendations::DAYS), ..Filter::of(Some(project)) }, freshness).await
    }

    /// By its id, or by one that it has had.
    pub async fn cause(
        &self,
        snapshot: &Arc<Snapshot>,
        filter: &Filter,
        id: Id,
        freshness: Freshness,
    ) -> Result<CauseDetail> {
        // First, so that nothing which is added meanwhile counts as seen.
        let journal = self.database.journal().await?;
        let (causes, _) = self.all_causes(snapshot, filter, freshness).await?;
        let cause = Self::find_cause(&causes, id)?.clone();
        let parts = causes.iter().filter(|other| other.id == cause.id || cause.merged.contains(&other.id));
        let entries = journal.about(&cause.project, parts.flat_map(|part| part.subjects.iter().copied()));
        let activity = entries.into_iter().map(|entry| journal.activity(entry)).collect();
        Ok(CauseDetail { activity, version: journal.version(&cause.project), cause })
    }

    pub(crate) fn find_cause(causes: &[Cause], id: Id) -> Result<&Cause> {
        let missing = || {
            Error::NotFound(format!(
                "there is no advice {id} in this window: `flakescope recommend --all` lists the ids"
            ))
        };
        causes.iter().find(|cause| cause.subjects.contains(&id)).ok_or_else(missing)
    }

    /// By stage, and within one as they were.
    pub fn select_causes<'a>(&self, causes: &'a [Cause], query: &CauseQuery, caller: &Caller) -> Vec<&'a Cause> {
        let (config, names) = (&self.owners.config, caller.names());
        let is_me = |name: &String| caller.name.as_ref().is_some_and(|own| is_same_name(own, name));
        let is_mine = |cause: &Cause| cause.taken_by.as_ref().map_or_else(|| cause.owners.iter().any(is_me), is_me);
        let is_wanted = |cause: &&Cause| {
            query.stage.map_or(query.all || cause.stage.is_open(), |stage| stage == cause.stage)
                && query.owner.iter().all(|wanted| cause.owners.iter().any(|owner| is_same_name(owner, wanted)))
                && (!query.mine || is_mine(cause))
                && (!query.team || is_mine(cause) || cause.owners.iter().any(|owner| config.is_among(owner, &names)))
        };
        let mut selected: Vec<_> = causes.iter().filter(is_wanted).collect();
        selected.sort_by_key(|cause| cause.stage);
        selected
    }

    /// The seven days that end with the filter's window. With `owners`, only their losses and fixes are listed.
    pub async fn week(&self, filter: &Filter, owners: &[String]) -> Result<Week> {
        let filter = Filter { days: None, since: None, ..filter.clone() };
        let snapshot = self.snapshots.get(&filter, Freshness::Recent).await?;
        let (mut causes, now) = (self.all_causes(&snapshot, &filter, Freshness::Recent).await?.0, Utc::now());
        // Only a server or a sync records a confirmation.
        causes.iter_mut().for_each(|cause| cause.settled = cause.settled.or(Some(now)));
        let is_theirs = |owner: &String| owners.iter().any(|wanted| is_same_name(wanted, owner));
        let theirs: HashSet<Id> =
            causes.iter().filter(|own| own.owners.iter().any(is_theirs)).map(|own| own.id).collect();
        let window = Window::ending(snapshot.window.until, 7);
        let mut week = compute(move || snapshot.analysis.week(window, &causes, filter.until.unwrap_or(now))).await?;
        if !owners.is_empty() {
            week.owners.retain(|own| own.owner.as_ref().is_some_and(is_theirs));
            week.fixed.retain(|fixed| theirs.contains(&fixed.id));
        }
        Ok(week)
    }

    /// Newest first.
    pub async fn activity(&self, project: Option<&str>) -> Result<Vec<Activity>> {
        let journal = self.database.journal().await?;
        let mut all: Vec<_> = journal.entries(project).rev().map(|entry| journal.activity(entry)).collect();
        all.sort_by_key(|each| std::cmp::Reverse(each.at));
        Ok(all)
    }
}

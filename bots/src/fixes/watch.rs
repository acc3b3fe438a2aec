//! Opens pull requests unasked, and keeps all of a repository's current.

use analysis::{
    AdviceKind,
    triage::{Entry, Stage},
};
use model::{Filter, Id};
use service::{
    Result,
    access::{Caller, Role},
    queries::Freshness,
};

use super::{FixRequest, FixState, Posted, propose};
use crate::{Bots, config::FixesConfig, turns::exclusively};

const POLLS_PER_ROUND: u32 = 60;

pub(crate) async fn watch(bots: &Bots) {
    while !bots.config.fixes.is_empty() {
        for config in &bots.config.fixes {
            let name = format!("fixes/{}", config.repository.as_str().to_lowercase());
            if let Err(error) = exclusively(&bots.queries.database, &name, round(bots, config)).await {
                tracing::warn!(error = error.in_full(), "cannot look over the pull requests of fixes yet");
            }
        }
        tokio::time::sleep(bots.config.polls(POLLS_PER_ROUND)).await;
    }
}

async fn round(bots: &Bots, config: &FixesConfig) -> Result<()> {
    let (queries, project) = (&bots.queries, config.project.as_deref().unwrap_or(&bots.project));
    let flakescope = Caller::named(Entry::FLAKESCOPE).with(Role::Triager, None);
    let request = FixRequest {
        repository: Some(config.repository.to_string()),
        base: Some(config.branch.clone()),
        post: !bots.config.dry_run,
    };
    // One that cannot be made must not keep the others waiting.
    let state_after = async |id: Id| {
        let proposed = propose(bots, &flakescope, Some(project), id, &request).await;
        proposed
            .inspect_err(|error| tracing::warn!(advice = %id, error = error.in_full(), "cannot propose a fix"))
            .ok()
            .map(|own| own.state)
    };
    let (posted, mut open) = (queries.database.all::<Posted>(Some(project)).await?, 0);
    let is_here = |own: &&Posted| {
        own.proposal.repository.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(config.repository.as_str()))
    };
    for Posted { proposal, told, .. } in posted.iter().filter(is_here) {
        if proposal.state == FixState::Open
            || proposal.state == FixState::Merged && told.is_none_or(|stage| stage == Stage::Fixed)
        {
            open += usize::from(state_after(proposal.id).await.unwrap_or(proposal.state) == FixState::Open);
        }
    }
    let filter = Filter { branch: Some(config.branch.clone()), ..Filter::of(Some(project)) };
    let snapshot = queries.snapshots.get(&filter, Freshness::Recent).await?;
    let (causes, found) =
        (queries.causes(&snapshot, &filter, Freshness::Recent).await?, queries.advice(&snapshot).await?);
    for advice in found.open().iter().filter(|advice| advice.changes_a_setting() || advice.culprit.is_some()) {
        // What someone has taken is theirs, and a lower limit cures nothing.
        let is_waiting = causes.iter().any(|cause| cause.id == advice.id && cause.stage == Stage::New)
            && advice.kind != AdviceKind::LowerTimeout;
        if open < config.max_open && is_waiting && posted.iter().all(|own| own.proposal.id != advice.id) {
            let state = state_after(advice.id).await;
            if state == Some(FixState::Planned) {
                tracing::info!(advice = %advice.id, "dry run: would open a pull request");
            }
            open += usize::from(matches!(state, Some(FixState::Open | FixState::Planned)));
        }
    }
    tracing::debug!(open, "looked over the pull requests of fixes");
    Ok(())
}

//! Makes one piece of advice of the drafts that have one cause, and ranks the pieces.

use std::{cmp::Reverse, collections::BTreeSet};

use foldhash::HashSet;
use model::{Failure, Id, text};

use super::{
    Advice, AdviceKind, Reason,
    draft::{Draft, WHO},
    red_runs::Ledger,
};
use crate::{
    Analysis, group_by,
    judge::{Observation, Track},
    most_common,
};

const LINKED_RUNS: usize = 8;
const NAME_LENGTH: usize = 200;

pub(super) fn merge(analysis: &Analysis, drafts: Vec<Draft<'_>>, ledger: &Ledger) -> Vec<Advice> {
    let groups = group_by(drafts, |d| {
        let scope = d.tracks.first().map(|track| analysis.scope(track));
        // One breakage stops different tests at different steps.
        let setting = (d.kind != AdviceKind::FixBreakage).then(|| (d.step, d.current_s.map(|s| s.round() as u64)));
        (scope, d.state, d.kind, d.reason, setting, d.branch, d.sku, d.regions.clone(), d.cause.clone())
    });
    let mut advice: Vec<Advice> = groups.into_values().filter_map(|group| finish(analysis, group, ledger)).collect();
    // Ids leave out what drifts as runs arrive. Where that makes two alike, their tests and regions tell them apart.
    let mut taken = HashSet::default();
    for each in &mut advice {
        while !taken.insert(each.id) {
            each.id = Id::of([each.id.to_string(), each.tests.concat(), each.regions.concat()]);
        }
    }
    advice.sort_by(|a, b| {
        // A fix that can be made comes before the warning that shares its failures.
        let rank = |advice: &Advice| (advice.state, advice.reason == Reason::MaskedCause);
        let tie = |advice: &Advice| (advice.kind, Reverse(advice.failed_runs.len()), advice.id);
        rank(a).cmp(&rank(b)).then(b.cost.weight().total_cmp(&a.cost.weight())).then(tie(a).cmp(&tie(b)))
    });
    advice
}

fn finish(analysis: &Analysis, mut group: Vec<Draft<'_>>, ledger: &Ledger) -> Option<Advice> {
    // The words come from the draft that asks for the most, or else from the one with the most evidence.
    let asks_for = |draft: &Draft<'_>| draft.proposed_s.unwrap_or(0.0);
    group.sort_by(|a, b| asks_for(b).total_cmp(&asks_for(a)).then(b.failures.len().cmp(&a.failures.len())));
    let lead = group.first()?;
    let mut seen = HashSet::default();
    let tracks: Vec<&Track> =
        group.iter().flat_map(|draft| &draft.tracks).copied().filter(|track| seen.insert(track.subject)).collect();
    let tests: Vec<_> = tracks.iter().filter_map(|track| Some(analysis.history.test(track.test()?))).collect();
    let mut failures: Vec<&Observation> = group.iter().flat_map(|draft| &draft.failures).copied().collect();
    failures.sort_by_key(|observation| Reverse((observation.run, observation.position)));
    failures.dedup_by_key(|observation| (observation.run, observation.position));
    let runs: Vec<_> = failures.chunk_by(|a, b| a.run == b.run).map(|same| analysis.run(same[0])).collect();
    let jobs: BTreeSet<&str> = runs.iter().map(|run| run.key.job.as_str()).collect();
    let errors = || failures.iter().filter_map(|observation| analysis.failure(observation));
    let of_lead = lead.failures.iter().filter_map(|observation| analysis.failure(observation));

    let (id, former_ids) = ids(analysis, &group, &tracks)?;
    let mut evidence = lead.evidence.clone();
    if group.len() > 1 && !evidence.is_empty() {
        evidence.push(format!(
            "These figures are for {}. In all there are {} in {} of {}.",
            who(analysis, &tracks[..1]),
            text::count(failures.len(), "failure"),
            text::count(runs.len(), "run"),
            text::first_few(jobs.iter().map(|job| (*job).to_owned()), "job")
        ));
    }
    let passes_all = |region: &&&str| group.iter().all(|draft| draft.passing_regions.contains(region));
    Some(Advice {
        id,
        former_ids,
        project: analysis.scope(tracks[0]).0.into(),
        kind: lead.kind,
        reason: lead.reason,
        state: lead.state,
        tests: tests.iter().map(|stored| stored.test.name().into()).collect(),
        test_ids: tests.iter().map(|stored| stored.id).collect(),
        jobs: jobs.into_iter().map(Into::into).collect(),
        step: lead.step.map(Into::into),
        branch: lead.branch.map(Into::into),
        current_s: lead.current_s,
        proposed_s: lead.proposed_s,
        regions: lead.regions.iter().map(|region| (*region).into()).collect(),
        passing_regions: lead.passing_regions.iter().filter(passes_all).map(|region| (*region).into()).collect(),
        sku: lead.sku.map(Into::into),
        commits: lead.commits.clone(),
        cluster: most_common(of_lead.filter(|failure| !failure.text().is_empty()).map(Failure::cluster_id)),
        summary: lead.summary.replace(WHO, &who(analysis, &tracks)),
        evidence,
        effect: lead.effect,
        tradeoff: lead.tradeoff.clone(),
        cost: analysis.cost_of_shares(ledger.shares(analysis, &failures)),
        runs: runs.iter().take(LINKED_RUNS).map(|run| (*run).into()).collect(),
        failed_runs: runs.iter().map(|run| run.id()).collect(),
        first_seen: runs.last().map(|run| run.started),
        began: group.iter().filter_map(|draft| draft.began).max(),
        errors: (errors().filter(|_| matches!(lead.reason, Reason::Broken | Reason::Regression)))
            .flat_map(|failure| [failure.signature(), failure.cluster_id()])
            .collect(),
        dismissed_because: None,
        verification: None,
    })
}

/// The first of the tracks, and how many more there are of its sort.
fn who(analysis: &Analysis, tracks: &[&Track]) -> String {
    let is_test = tracks[0].test().is_some();
    let first = format!("\"{}\"", text::elide(&analysis.title_of(tracks[0]), NAME_LENGTH));
    match (is_test, tracks[1..].iter().filter(|track| track.test().is_some() == is_test).count()) {
        (true, 0) => first,
        (true, more) => format!("{first} and {}", text::count(more, "more test")),
        (false, 0) => format!("the job {first}"),
        (false, more) => format!("the job {first} and {more} more"),
    }
}

/// Its id, and those under which someone may have decided about it.
fn ids(analysis: &Analysis, group: &[Draft<'_>], tracks: &[&Track]) -> Option<(Id, Vec<Id>)> {
    let (lead, (project, namespace)) = (group.first()?, analysis.scope(tracks.first()?));
    let id_of = |draft: &Draft<'_>, name: &str| {
        let (kind, reason) = (draft.kind.to_string(), draft.reason.to_string());
        let limit = format!("{:.0}", draft.current_s.unwrap_or(0.0));
        // A raise keeps its id while it is carried from branch to branch.
        let branch = draft.branch.filter(|_| draft.kind != AdviceKind::RaiseTimeout);
        // A step or a machine size names the cause by itself, whichever tests meet it.
        let name = (draft.step.or(draft.sku).is_none() && draft.kind != AdviceKind::AlignRegions).then_some(name);
        let parts = [Some(project), Some(&kind), Some(&reason), Some(&limit), draft.step, draft.sku, branch, name];
        Id::of(parts.map(Option::unwrap_or_default)).within(namespace)
    };
    let mut of_cause = lead.names.iter().map(|name| Id::of([project, "cause", &name.to_string()]).within(namespace));
    let id = match lead.kind {
        AdviceKind::FixCause => of_cause.next()?,
        _ => id_of(lead, tracks.iter().map(|track| analysis.name_of(track)).min()?),
    };
    let mut former: BTreeSet<Id> = of_cause.collect();
    // The same flake is one to quarantine or one to fix as its figures drift.
    let as_quarantine = Draft::new(AdviceKind::Quarantine, Reason::Flaky, Vec::new(), Vec::new());
    for (draft, track) in group.iter().flat_map(|draft| draft.tracks.iter().map(move |track| (draft, track))) {
        let draft = match draft.kind {
            AdviceKind::FixCause if tracks.len() > 1 => continue,
            AdviceKind::FixCause => &as_quarantine,
            _ => draft,
        };
        let earlier = track.test().into_iter().flat_map(|test| &analysis.history.test(test).former);
        let names = earlier.map(|former| former.name.as_str()).chain([analysis.name_of(track)]);
        former.extend(names.map(|name| id_of(draft, name)));
    }
    former.remove(&id);
    Some((id, former.into_iter().collect()))
}

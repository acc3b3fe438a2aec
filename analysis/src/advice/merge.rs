//! Makes one piece of advice of the candidates that have one cause, and ranks the pieces.

use std::{cmp::Reverse, collections::BTreeSet};

use foldhash::HashSet;
use model::{Failure, Id, Location, text};

use super::{
    Advice, AdviceKind, Reason,
    candidate::{Candidate, WHO},
    red_runs::Ledger,
};
use crate::{
    Analysis, Site, group_by,
    judge::{Observation, TestHistory},
    most_common,
};

const LINKED_RUNS: usize = 8;
const NAME_LENGTH: usize = 200;

pub(super) fn merge(analysis: &Analysis, candidates: Vec<Candidate<'_>>, ledger: &Ledger) -> Vec<Advice> {
    let groups = group_by(candidates, |d| {
        let scope = d.histories.first().map(|record| analysis.scope(record));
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

fn finish(analysis: &Analysis, mut group: Vec<Candidate<'_>>, ledger: &Ledger) -> Option<Advice> {
    // The words come from the candidate that asks for the most, or else from the one with the most evidence.
    let asks_for = |candidate: &Candidate<'_>| candidate.proposed_s.unwrap_or(0.0);
    group.sort_by(|a, b| asks_for(b).total_cmp(&asks_for(a)).then(b.failures.len().cmp(&a.failures.len())));
    let lead = group.first()?;
    let mut seen = HashSet::default();
    let histories: Vec<&TestHistory> = group
        .iter()
        .flat_map(|candidate| &candidate.histories)
        .copied()
        .filter(|record| seen.insert(record.subject))
        .collect();
    let tests: Vec<_> = histories.iter().filter_map(|record| Some(analysis.history.test(record.test()?))).collect();
    let mut failures: Vec<&Observation> = group.iter().flat_map(|candidate| &candidate.failures).copied().collect();
    failures.sort_by_key(|observation| Reverse((observation.run, observation.position)));
    failures.dedup_by_key(|observation| (observation.run, observation.position));
    let runs: Vec<_> = failures.chunk_by(|a, b| a.run == b.run).map(|same| analysis.run(same[0])).collect();
    let jobs: BTreeSet<&str> = runs.iter().map(|run| run.key.job.as_str()).collect();
    let errors = || failures.iter().filter_map(|observation| analysis.failure(observation));
    let of_lead = lead.failures.iter().filter_map(|observation| analysis.failure(observation));

    let (id, former_ids) = ids(analysis, &group, &histories)?;
    let mut evidence = lead.evidence.clone();
    if group.len() > 1 && !evidence.is_empty() {
        evidence.push(format!(
            "These figures are for {}. In all there are {} in {} of {}.",
            who(analysis, &histories[..1]),
            text::count(failures.len(), "failure"),
            text::count(runs.len(), "run"),
            text::first_few(jobs.iter().map(|job| (*job).to_owned()), "job")
        ));
    }
    let passes_all = |region: &&&str| group.iter().all(|candidate| candidate.passing_regions.contains(region));
    Some(Advice {
        id,
        former_ids,
        project: analysis.scope(histories[0]).0.into(),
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
        summary: lead.summary.replace(WHO, &who(analysis, &histories)),
        evidence,
        effect: lead.effect,
        tradeoff: lead.tradeoff.clone(),
        cost: analysis.cost_of_shares(ledger.shares(analysis, &failures)),
        runs: runs.iter().take(LINKED_RUNS).map(|run| (*run).into()).collect(),
        failed_runs: runs.iter().map(|run| run.id()).collect(),
        first_seen: runs.last().map(|run| run.started),
        began: group.iter().filter_map(|candidate| candidate.began).max(),
        errors: (errors().filter(|_| matches!(lead.reason, Reason::Broken | Reason::Regression)))
            .flat_map(|failure| [failure.signature(), failure.cluster_id()])
            .collect(),
        footprint: analysis.footprint(&failures).into(),
        files: files(analysis, &failures),
        dismissed_because: None,
        verification: None,
        culprit: None,
        sites: if lead.current_s.is_some() { sites(analysis, &failures).into() } else { Default::default() },
    })
}

/// `failures` are the newest first.
fn sites(analysis: &Analysis, failures: &[&Observation]) -> Vec<Site> {
    let site = |observation: &&Observation| {
        let test = analysis.history.test(analysis.result(observation)?.test()).test.clone();
        let failure = analysis.failure(observation)?;
        let trace = failure.evidence.as_ref().and_then(|evidence| evidence.trace.clone()).unwrap_or_default();
        Some(Site { test, location: failure.location.clone(), text: format!("{}\n{trace}", failure.message) })
    };
    let mut seen = BTreeSet::new();
    failures
        .iter()
        .filter(|own| seen.insert(analysis.result(own).map(|result| result.test())))
        .filter_map(site)
        .collect()
}

/// The most frequent first.
fn files(analysis: &Analysis, failures: &[&Observation]) -> Vec<String> {
    let file_of = |observation: &&Observation| {
        let (test, run) =
            (&analysis.history.test(analysis.result(observation)?.test()).test, analysis.run(observation));
        let repository = run.repository.as_deref().unwrap_or_default();
        let located = analysis.failure(observation).and_then(|failure| failure.location.as_ref()?.within(repository));
        // Many runners name a suite or a class after its file.
        let is_file =
            |name: &&str| !name.contains(' ') && name.rsplit_once('/').is_some_and(|(_, end)| end.contains('.'));
        let named = [test.classname(), test.suite()].into_iter().find(is_file);
        // pytest names the class after the module.
        let module = test.classname().split('.').take_while(|part| !part.starts_with(char::is_uppercase));
        let of_module = || (test.suite() == "pytest").then(|| Vec::from_iter(module).join("/") + ".py");
        named
            .and_then(|file| Location { file: file.into(), line: None }.within(repository))
            .or(located)
            .or_else(of_module)
    };
    let mut files = Vec::from_iter(group_by(failures.iter().filter_map(file_of), String::clone));
    files.sort_by_key(|(_, all)| Reverse(all.len()));
    files.into_iter().map(|(file, _)| file).collect()
}

/// The first of the histories, and how many more there are of its sort.
fn who(analysis: &Analysis, histories: &[&TestHistory]) -> String {
    let is_test = histories[0].test().is_some();
    let first = format!("\"{}\"", text::elide(&analysis.title_of(histories[0]), NAME_LENGTH));
    match (is_test, histories[1..].iter().filter(|record| record.test().is_some() == is_test).count()) {
        (true, 0) => first,
        (true, more) => format!("{first} and {}", text::count(more, "more test")),
        (false, 0) => format!("the job {first}"),
        (false, more) => format!("the job {first} and {more} more"),
    }
}

/// Its id, and those under which someone may have decided about it.
fn ids(analysis: &Analysis, group: &[Candidate<'_>], histories: &[&TestHistory]) -> Option<(Id, Vec<Id>)> {
    let (lead, (project, namespace)) = (group.first()?, analysis.scope(histories.first()?));
    let id_of = |candidate: &Candidate<'_>, name: &str| {
        let (kind, reason) = (candidate.kind.to_string(), candidate.reason.to_string());
        let limit = format!("{:.0}", candidate.current_s.unwrap_or(0.0));
        // A raise keeps its id while it is carried from branch to branch.
        let branch = candidate.branch.filter(|_| candidate.kind != AdviceKind::RaiseTimeout);
        // A step or a machine size names the cause by itself, whichever tests meet it.
        let name =
            (candidate.step.or(candidate.sku).is_none() && candidate.kind != AdviceKind::AlignRegions).then_some(name);
        let parts =
            [Some(project), Some(&kind), Some(&reason), Some(&limit), candidate.step, candidate.sku, branch, name];
        Id::of(parts.map(Option::unwrap_or_default)).within(namespace)
    };
    let mut of_cause = lead.names.iter().map(|name| Id::of([project, "cause", &name.to_string()]).within(namespace));
    let id = match lead.kind {
        AdviceKind::FixCause => of_cause.next()?,
        _ => id_of(lead, histories.iter().map(|record| analysis.name_of(record)).min()?),
    };
    let mut former: BTreeSet<Id> = of_cause.collect();
    // The same flake is one to quarantine or one to fix as its figures drift.
    let as_quarantine = Candidate::new(AdviceKind::Quarantine, Reason::Flaky, Vec::new(), Vec::new());
    for (candidate, record) in
        group.iter().flat_map(|candidate| candidate.histories.iter().map(move |record| (candidate, record)))
    {
        let candidate = match candidate.kind {
            AdviceKind::FixCause if histories.len() > 1 => continue,
            AdviceKind::FixCause => &as_quarantine,
            _ => candidate,
        };
        let earlier = record.test().into_iter().flat_map(|test| &analysis.history.test(test).former);
        let names = earlier.map(|former| former.name.as_str()).chain([analysis.name_of(record)]);
        former.extend(names.map(|name| id_of(candidate, name)));
    }
    former.remove(&id);
    Some((id, former.into_iter().collect()))
}

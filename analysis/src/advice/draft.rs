use std::collections::BTreeSet;

use foldhash::HashSet;
use model::{Failure, Id, Time, text};

use super::{Advice, AdviceKind, AdviceState, Effect, OpenQuestion, Reason};
use crate::{
    Analysis, Commits, Rate, group_by,
    judge::{MIN_RUNS, Observation, Track},
    stats::{Table, excess_p_value},
};

const LINKED_RUNS: usize = 8;
const NAME_LENGTH: usize = 200;
/// Stands in a summary for the tests that it is about, which are known only after merging.
pub(super) const WHO: &str = "\u{0}who";

/// Advice for one test or job.
#[derive(Clone)]
pub(super) struct Draft<'a> {
    pub(super) kind: AdviceKind,
    pub(super) reason: Reason,
    pub(super) state: AdviceState,
    pub(super) tracks: Vec<&'a Track>,
    /// The failures that it would cure or explain.
    pub(super) failures: Vec<&'a Observation>,
    /// Drafts that are otherwise alike are one cause only if this is equal too.
    pub(super) cause: String,
    pub(super) step: Option<&'a str>,
    pub(super) branch: Option<&'a str>,
    pub(super) current_s: Option<f64>,
    pub(super) proposed_s: Option<f64>,
    pub(super) regions: Vec<&'a str>,
    pub(super) passing_regions: Vec<&'a str>,
    pub(super) sku: Option<&'a str>,
    pub(super) commits: Option<Commits>,
    pub(super) began: Option<Time>,
    pub(super) summary: String,
    pub(super) evidence: Vec<String>,
    pub(super) effect: Option<Effect>,
    pub(super) tradeoff: Option<String>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(
        kind: AdviceKind,
        reason: Reason,
        tracks: Vec<&'a Track>,
        failures: Vec<&'a Observation>,
    ) -> Self {
        Self {
            kind,
            reason,
            state: AdviceState::Open,
            tracks,
            failures,
            cause: String::new(),
            step: None,
            branch: None,
            current_s: None,
            proposed_s: None,
            regions: Vec::new(),
            passing_regions: Vec::new(),
            sku: None,
            commits: None,
            began: None,
            summary: String::new(),
            evidence: Vec::new(),
            effect: None,
            tradeoff: None,
        }
    }

    pub(super) fn is_about(&self, track: &Track) -> bool {
        self.tracks.iter().any(|own| own.subject == track.subject)
    }

    /// Marks it as followed, and judges the result by the failure rates before and since.
    pub(super) fn applied(&mut self, before: Rate, since: Rate) {
        let fell = excess_p_value([Table { group: before, others: since }]) < 0.05;
        self.state = match () {
            () if fell => AdviceState::Confirmed,
            () if since.total >= 2 * MIN_RUNS && since.or_zero() >= before.or_zero() / 2.0 => AdviceState::NotConfirmed,
            () => AdviceState::Applied,
        };
        self.evidence.insert(0, format!("Since the change it has failed in {since}, against {before} before."));
    }
}

impl Analysis {
    /// A test's name, or a job's.
    fn name_of(&self, track: &Track) -> &str {
        match track.test() {
            Some(test) => self.history.test(test).test.name(),
            None => track.series.first().map_or("", |series| &self.lane(series).job),
        }
    }

    /// What a sentence calls it.
    fn title_of(&self, track: &Track) -> String {
        track.test().map_or_else(|| self.name_of(track).into(), |test| self.history.test(test).test.title())
    }

    pub(super) fn question<'a>(
        &self,
        track: &Track,
        failures: impl IntoIterator<Item = &'a Observation>,
        summary: String,
        runs_needed: Option<usize>,
    ) -> OpenQuestion {
        let failures: Vec<&Observation> = failures.into_iter().collect();
        OpenQuestion {
            failed_runs: failures.iter().map(|observation| self.run(observation).id()).collect(),
            project: self.scope(track).0.into(),
            test_id: track.test().map(|test| self.history.test(test).id),
            subject: self.name_of(track).into(),
            summary,
            runs_needed,
            cost: self.cost(failures),
        }
    }
}

pub(super) fn merge(analysis: &Analysis, drafts: Vec<Draft<'_>>) -> Vec<Advice> {
    let groups = group_by(drafts, |d| {
        let (scope, limit) =
            (d.tracks.first().map(|track| analysis.scope(track)), d.current_s.map(|s| s.round() as u64));
        (scope, d.state, d.kind, d.reason, d.step, d.branch, limit, d.sku, d.regions.clone(), d.cause.clone())
    });
    let mut advice: Vec<Advice> = groups.into_values().filter_map(|group| finish(analysis, group)).collect();
    // Ids leave out what drifts as runs arrive. Where that makes two alike, their tests and regions tell them apart.
    let mut taken = HashSet::default();
    for each in &mut advice {
        while !taken.insert(each.id) {
            each.id = Id::of([each.id.to_string(), each.tests.concat(), each.regions.concat()]);
        }
    }
    // A young breakage has cost little so far, and will cost every run from now on.
    let blocks_every_run = |advice: &Advice| advice.kind == AdviceKind::FixBreakage && advice.cost.weight() > 0.0;
    advice.sort_by(|a, b| {
        // A fix that can be made comes before the warning that shares its failures.
        let by_value = b.cost.weight().total_cmp(&a.cost.weight()).then(a.kind.cmp(&b.kind));
        let rank = |advice: &Advice| {
            (
                advice.state,
                !blocks_every_run(advice),
                advice.kind == AdviceKind::Quarantine,
                advice.reason == Reason::MaskedCause,
            )
        };
        rank(a).cmp(&rank(b)).then(by_value).then(a.id.cmp(&b.id))
    });
    advice
}

fn finish(analysis: &Analysis, mut group: Vec<Draft<'_>>) -> Option<Advice> {
    // The words come from the draft that asks for the most, or else from the one with the most evidence.
    group.sort_by(|a, b| {
        b.proposed_s
            .unwrap_or(0.0)
            .total_cmp(&a.proposed_s.unwrap_or(0.0))
            .then(b.failures.len().cmp(&a.failures.len()))
    });
    let lead = group.first()?;
    let mut seen = HashSet::default();
    let tracks: Vec<&Track> =
        group.iter().flat_map(|draft| &draft.tracks).copied().filter(|track| seen.insert(track.subject)).collect();
    let tests: Vec<_> = tracks.iter().filter_map(|track| Some(analysis.history.test(track.test()?))).collect();
    let mut failures: Vec<&Observation> = group.iter().flat_map(|draft| &draft.failures).copied().collect();
    failures.sort_by_key(|observation| std::cmp::Reverse((observation.run, observation.position)));
    failures.dedup_by_key(|observation| (observation.run, observation.position));
    let jobs: BTreeSet<&str> = failures.iter().map(|observation| analysis.run(observation).key.job.as_str()).collect();
    let (project, namespace) = analysis.scope(tracks.first()?);

    let first = format!("\"{}\"", text::elide(&analysis.title_of(tracks[0]), NAME_LENGTH));
    let who = match (tracks[0].test(), tracks.len() - 1) {
        (Some(_), 0) => first.clone(),
        (Some(_), more) => format!("{first} and {}", text::count(more, "more test")),
        (None, 0) => format!("the job {first}"),
        (None, more) => format!("the job {first} and {more} more"),
    };
    let mut evidence = lead.evidence.clone();
    if group.len() > 1 && !evidence.is_empty() {
        evidence.push(format!(
            "These figures are for {first}. With the others there are {}.",
            text::count(failures.len(), "failure")
        ));
    }
    // A step or a machine size names the cause by itself, whichever tests meet it.
    let anchor = match (lead.step, lead.sku, lead.kind) {
        (None, None, kind) if kind != AdviceKind::AlignRegions => {
            tracks.iter().map(|track| analysis.name_of(track)).min()
        }
        _ => None,
    };
    let (kind, reason, limit) =
        (lead.kind.to_string(), lead.reason.to_string(), format!("{:.0}", lead.current_s.unwrap_or(0.0)));
    // A raise keeps its id while it is carried from branch to branch.
    let branch = lead.branch.filter(|_| lead.kind != AdviceKind::RaiseTimeout);
    let id_with = |anchor| {
        let parts = [Some(project), Some(&kind), Some(&reason), Some(&limit), lead.step, lead.sku, branch, anchor];
        Id::of(parts.map(Option::unwrap_or_default))
    };
    let former_names = tests.iter().flat_map(|stored| &stored.former).map(|former| anchor.and(Some(&*former.name)));
    let (id, former_ids) = (id_with(anchor).within(namespace), former_names.map(id_with).collect());
    let cost = analysis.cost(failures.iter().copied());
    let errors = (failures.iter().filter(|_| matches!(lead.reason, Reason::Broken | Reason::Regression)))
        .filter_map(|observation| analysis.failure(observation))
        .flat_map(|failure| [failure.signature(), failure.cluster_id()])
        .collect();
    failures.dedup_by_key(|observation| observation.run);
    let passes_all = |region: &&&str| group.iter().all(|draft| draft.passing_regions.contains(region));
    Some(Advice {
        id,
        former_ids,
        project: project.into(),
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
        summary: lead.summary.replace(WHO, &who),
        evidence,
        effect: lead.effect,
        tradeoff: lead.tradeoff.clone(),
        cost,
        runs: failures.iter().take(LINKED_RUNS).map(|observation| analysis.run(observation).into()).collect(),
        failed_runs: failures.iter().map(|observation| analysis.run(observation).id()).collect(),
        began: group.iter().filter_map(|draft| draft.began).max(),
        errors,
        dismissed_because: None,
        verification: None,
    })
}

/// A failure's text, short enough to quote in a sentence.
pub(crate) fn quote(failure: &Failure) -> String {
    format!("\"{}\"", text::elide(&text::one_line(failure.text()), 240))
}

/// None where the failure has no text.
pub(super) fn newest_says(failure: &Failure) -> Option<String> {
    (!failure.text().is_empty()).then(|| format!("The newest failure says {}.", quote(failure)))
}

/// " on main", or nothing where the branch is not known.
pub(crate) fn on_branch(branch: Option<&str>) -> String {
    branch.map_or(String::new(), |branch| format!(" on {branch}"))
}

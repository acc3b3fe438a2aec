//! The verdict on one failure. The excuses are tried in order, and without one it is new.

use std::cell::OnceCell;

use foldhash::{HashMap, HashSet};
use model::{Category, Failure, Id, Outcome, Phase, Run, RunOutcome, text};

use super::{FailureVerdict, NEARBY, figures};
use crate::{
    Analysis, FailureKind, Rate,
    advice::{on_branch, quote},
    group_by,
    judge::{Observation, Role, TestHistory},
    stats::{MIN_SEGMENT, has_stopped},
};

/// The chance of so many failures in a row, below which a known flake no longer accounts for them.
const TOO_UNLUCKY: f64 = 0.002;

/// By signature: each run that had it, oldest first, once for each machine size. Gathered when it is first needed.
pub(super) type Sightings = OnceCell<HashMap<Id, Vec<(usize, Option<String>)>>>;

fn sightings_in(analysis: &Analysis) -> HashMap<Id, Vec<(usize, Option<String>)>> {
    let (mut all, mut seen) = (HashMap::<_, Vec<_>>::default(), HashSet::default());
    for (run, diagnosis) in analysis.occurrences().map(|each| (each.run, each.failure.diagnosis())) {
        if seen.insert((run, diagnosis.signature, &diagnosis.sku)) {
            all.entry(diagnosis.signature).or_default().push((run, diagnosis.sku.clone()));
        }
    }
    all
}

/// One failure on trial.
pub(super) struct Examined<'a> {
    pub(super) analysis: &'a Analysis,
    pub(super) sightings: &'a Sightings,
    /// Of its run in the history.
    pub(super) index: usize,
    pub(super) run: &'a Run,
    pub(super) failure: &'a Failure,
    pub(super) record: Option<&'a TestHistory>,
}

/// The verdict, the evidence in words, and the runs that it rests on.
pub(super) type Ruling<'a> = (FailureVerdict, String, Vec<&'a Run>);

impl<'a> Examined<'a> {
    pub(super) fn rule(&self) -> Ruling<'a> {
        (self.passed_on_same_code())
            .or_else(|| self.broken_on_base())
            .or_else(|| self.known_flake())
            .or_else(|| self.infrastructure())
            .unwrap_or_else(|| (FailureVerdict::New, self.why_new(), Vec::new()))
    }

    /// The program under test can answer 500 or 429 too, so those must be in a cloud's own words.
    fn is_infrastructure(&self) -> bool {
        let diagnosis = self.failure.diagnosis();
        let is_ambiguous = matches!(diagnosis.category, Category::CloudError | Category::Throttled);
        diagnosis.category.is_infrastructure() && (!is_ambiguous || diagnosis.provider.is_some())
    }

    fn excuse(&self) -> FailureVerdict {
        if self.is_infrastructure() { FailureVerdict::Infrastructure } else { FailureVerdict::KnownFlake }
    }

    /// Whether the run is of the change that is on trial.
    fn is_own(&self, other: &Run) -> bool {
        let number = |run: &Run| run.pull.as_ref().map(|pull| pull.number);
        let is_of_pull = number(self.run).is_some() && number(other) == number(self.run);
        let is_attempt = other.key.build == self.run.key.build && other.key.job == self.run.key.job;
        other.scope() == self.run.scope() && (is_of_pull || is_attempt)
    }

    /// A size is not part of a signature, and a pull request may have asked for another one.
    fn is_alike(&self, other: &Failure) -> bool {
        self.failure.is_specific() && self.reads_like(other)
    }

    /// Even where both could be said of any failure.
    fn reads_like(&self, other: &Failure) -> bool {
        let (ours, theirs) = (self.failure.diagnosis(), other.diagnosis());
        ours.signature == theirs.signature && ours.sku == theirs.sku
    }

    /// A job can fail for several reasons at once.
    fn failures_in(&self, observation: &Observation) -> impl Iterator<Item = &'a Failure> + use<'a> {
        let of_job = observation.is_of_job() && observation.outcome != Outcome::Passed;
        let of_job = of_job.then_some(&self.analysis.history.runs[observation.run].failures).into_iter().flatten();
        self.analysis.failure(observation).filter(|_| observation.position.is_some()).into_iter().chain(of_job)
    }

    fn failed_alike(&self, observation: &Observation) -> bool {
        self.failures_in(observation).any(|other| self.is_alike(other))
    }

    /// Whether its assertion saw other numbers than it ever did in `alike`, and not because they vary all the time.
    fn has_other_figures(&self, alike: &[&Observation]) -> bool {
        let Some(ours) = figures(self.failure) else { return false };
        let figures_in = |o: &Observation| self.failures_in(o).filter(|other| self.reads_like(other)).find_map(figures);
        let theirs: HashSet<Vec<&str>> = alike.iter().filter_map(|observation| figures_in(observation)).collect();
        let repeats = self.failures_of_commit().filter(|own| figures_in(own).as_ref() == Some(&ours)).count() > 1;
        !theirs.contains(&ours) && (repeats || theirs.len() == 1 && alike.len() >= MIN_SEGMENT)
    }

    fn with_other_figures(&self, alike: &[&Observation]) -> Option<Ruling<'a>> {
        let (times, place) = (text::count(alike.len(), "time"), on_branch(self.run.branch.as_deref()));
        let summary =
            format!("The same assertion failed {times}{place} without this change, but never with these values.");
        self.has_other_figures(alike).then_some((FailureVerdict::New, summary, Vec::new()))
    }

    /// What the test did on the base branch, in its own runs and in other pull requests', oldest first.
    fn on_base(&self) -> Vec<&'a Observation> {
        let is_base = |observation: &&Observation| {
            let run = self.analysis.run(observation);
            run.branch == self.run.branch
                && !self.is_own(run)
                && !self.analysis.groups.role_of_run(observation.run).has_chosen_settings()
        };
        // A job's setup is shared with the other jobs of the branch, which go by other names.
        let histories: Vec<&TestHistory> = match self.record {
            Some(record) if record.test().is_some() => vec![record],
            _ => self.analysis.jobs.iter().filter(|record| self.analysis.scope(record) == self.run.scope()).collect(),
        };
        let mut observations: Vec<_> =
            histories.into_iter().flat_map(TestHistory::observations).filter(is_base).collect();
        observations.sort_by_key(|observation| observation.run);
        observations
    }

    fn observations(&self) -> impl Iterator<Item = (&'a Observation, &'a Run)> {
        self.record
            .into_iter()
            .flat_map(TestHistory::observations)
            .map(|observation| (observation, self.analysis.run(observation)))
    }

    /// A pull request's commit is the same on any base.
    fn failures_of_commit(&self) -> impl Iterator<Item = &'a Observation> {
        let group = |run: usize| self.analysis.groups.of_run[run];
        let is_of_head = |run: &Run| run.pull_head().is_some() && run.pull_head() == self.run.pull_head();
        let is_same = move |(o, run): &(&Observation, &Run)| {
            group(o.run) == group(self.index) && (is_of_head(run) || run.is_repeat_of(self.run))
        };
        self.observations()
            .filter(is_same)
            .map(|(observation, _)| observation)
            .filter(|observation| observation.failed())
    }

    /// A job whose tests failed got through its setup, and perhaps no further.
    fn got_as_far(&self, pass: &Observation) -> bool {
        let stored = &self.analysis.history.runs[pass.run];
        !pass.is_of_job()
            || stored.run.outcome == RunOutcome::Passed
            || (self.failure.phase == Phase::Setup && stored.failures.is_empty())
    }

    fn passed_on_same_code(&self) -> Option<Ruling<'a>> {
        let same = || self.observations().filter(|(o, run)| o.run == self.index || run.is_repeat_of(self.run));
        // On a branch, a commit that passed and now always fails was broken from outside.
        let in_breakage = same().any(|(o, _)| o.run == self.index && o.kind == Some(FailureKind::Breakage));
        let passes: Vec<_> = same().filter(|(o, _)| !o.failed() && self.got_as_far(o)).map(|(_, run)| run).collect();
        (!passes.is_empty() && !in_breakage)
            .then(|| (self.excuse(), "It also passed on this very commit.".into(), passes))
    }

    fn broken_on_base(&self) -> Option<Ruling<'a>> {
        let base: Vec<_> = self
            .on_base()
            .into_iter()
            .filter(|o| self.analysis.groups.role_of_run(o.run) == Role::Branch && !o.is_set_aside())
            .collect();
        // A plain assertion tells little, but enough where the base fails it every time with the same values.
        let is_same_assertion = |other: &Failure| {
            self.reads_like(other) && figures(other).is_some_and(|theirs| Some(theirs) == figures(self.failure))
        };
        let is_broken = |o: &&&Observation| match o.kind {
            Some(FailureKind::Breakage) => self.failed_alike(o) || self.failures_in(o).any(is_same_assertion),
            kind => kind == Some(FailureKind::Undecided) && self.failed_alike(o),
        };
        // The base's runs just before and just after, or one of the very commit that the change sits on.
        let at = base.partition_point(|observation| observation.run < self.index);
        let neighbours = group_by(&base, |o| self.analysis.groups.of_run[o.run]).into_values().flat_map(|group| {
            let at = group.partition_point(|observation| observation.run < self.index);
            [at.checked_sub(1), Some(at)].into_iter().flatten().filter_map(move |at| group.get(at).copied())
        });
        let on_commit = |o: &&&Observation| self.run.commit.is_some() && self.analysis.run(o).commit == self.run.commit;
        // After it in time, the base may hold this very change, merged.
        let may_be_ours = |o: &&&Observation| o.run > self.index && !on_commit(o);
        let fixed_on_commit = base.iter().filter(on_commit).any(|observation| !observation.failed());
        let mut witnesses =
            neighbours.filter(|o| !fixed_on_commit && !may_be_ours(o)).chain(base.iter().filter(on_commit));
        let witness = witnesses.find(is_broken)?;
        let broken: Vec<_> =
            base[..at.max(base.partition_point(|o| o.run <= witness.run))].iter().filter(is_broken).copied().collect();
        if let Some(ruling) = self.with_other_figures(&broken) {
            return Some(ruling);
        }
        let summary = format!(
            "It fails the same way{} without this change, in {} so far.",
            on_branch(self.run.branch.as_deref()),
            text::count(broken.len(), "run")
        );
        Some((
            FailureVerdict::BrokenOnBase,
            summary,
            broken.into_iter().map(|observation| self.analysis.run(observation)).collect(),
        ))
    }

    fn known_flake(&self) -> Option<Ruling<'a>> {
        // Once the change is merged, the base's failures may be its doing, so later ones count only on the same base.
        let is_independent = |o: &Observation| {
            o.run < self.index || (self.run.commit.is_some() && self.analysis.run(o).commit == self.run.commit)
        };
        let mut base = self.on_base();
        base.retain(|observation| is_independent(observation));
        let flakes: Vec<&Observation> = base.iter().copied().filter(|o| o.is_flake() && self.failed_alike(o)).collect();
        // Nothing proves these to be flakes, but when several pull requests meet a known one, it has not stopped.
        let is_unproven = |o: &Observation| o.kind == Some(FailureKind::PullRequest) && self.failed_alike(o);
        let pulls = base.iter().filter(|o| is_unproven(o)).filter_map(|o| self.analysis.run(o).pull.as_ref());
        let goes_on = pulls.map(|pull| pull.number).collect::<HashSet<_>>().len() > 1;
        let counted = base.iter().filter(|o| o.is_judged() || goes_on && is_unproven(o));
        let struck: Vec<bool> = counted.map(|observation| self.failed_alike(observation)).collect();
        let last = struck.iter().rposition(|struck| *struck).filter(|_| !flakes.is_empty())?;
        if has_stopped(struck[..=last].iter().copied().collect(), struck.len() - last - 1) {
            return None;
        }
        let (rate, streak) = (struck.into_iter().collect::<Rate>(), self.failures_of_commit().count());
        if streak >= MIN_SEGMENT && rate.high().powi(streak as i32) < TOO_UNLUCKY {
            let summary =
                format!("It has failed {streak} times on this commit, and this way in only {rate} runs without it.");
            return Some((FailureVerdict::New, summary, Vec::new()));
        }
        if let Some(ruling) = self.with_other_figures(&flakes) {
            return Some(ruling);
        }
        let own = self.of_branch_itself(&base);
        let summary = match own.iter().filter(|observation| self.failed_alike(observation)).count() {
            0 => format!(
                "It failed the same way in {} of other code, which also passed unchanged.",
                text::count(flakes.len(), "run")
            ),
            count => format!(
                "It failed the same way in {count} of the last {}{}.",
                text::count(own.len(), "run"),
                on_branch(self.run.branch.as_deref())
            ),
        };
        Some((self.excuse(), summary, flakes.into_iter().map(|o| self.analysis.run(o)).collect()))
    }

    /// What a sentence may count as its runs on the branch. For a job those are its own, where it has any there.
    fn of_branch_itself(&self, base: &[&'a Observation]) -> Vec<&'a Observation> {
        let mut own: Vec<_> =
            base.iter().copied().filter(|o| self.analysis.groups.role_of_run(o.run) == Role::Branch).collect();
        let is_of_its_job = |o: &&Observation| o.is_of_job() && self.analysis.run(o).key.job == self.run.key.job;
        let alike_elsewhere =
            own.iter().any(|o| self.failed_alike(o)) && !own.iter().any(|o| is_of_its_job(o) && self.failed_alike(o));
        if own.iter().any(is_of_its_job) && !alike_elsewhere {
            own.retain(is_of_its_job);
        }
        own
    }

    fn infrastructure(&self) -> Option<Ruling<'a>> {
        let (analysis, category) = (self.analysis, self.failure.category());
        let run_of = |index: usize| &analysis.history.runs[index].run;
        let is_near = |index: usize| (run_of(index).started - self.run.started).abs() <= NEARBY;
        // A text too plain to excuse the change still counts against it when it keeps coming back.
        let counts = |(run, sku): &&(usize, Option<String>)| {
            let is_alike = self.failure.is_specific() && *sku == self.failure.diagnosis().sku;
            run_of(*run).scope() == self.run.scope() && (is_alike || self.is_own(run_of(*run)))
        };
        let alike = self.sightings.get_or_init(|| sightings_in(analysis)).get(&self.failure.signature());
        let mut indexes: Vec<usize> = alike.into_iter().flatten().filter(counts).map(|(run, _)| *run).collect();
        indexes.dedup();
        let (own, others): (Vec<usize>, Vec<usize>) =
            indexes.into_iter().partition(|index| self.is_own(run_of(*index)));
        let is_witness = |index: &usize| match category {
            // A missing size or quota lasts, and a later run may have it from this very change.
            Category::SkuUnavailable | Category::Quota => {
                *index < self.index || run_of(*index).commit == self.run.commit
            }
            _ if self.is_infrastructure() => is_near(*index),
            _ => {
                is_near(*index)
                    && (analysis.outages[*index] || analysis.groups.role_of_run(*index) == Role::Incident)
                    && run_of(*index).speaks_for_branch()
                    && (*index < self.index || run_of(*index).commit == self.run.commit)
            }
        };
        // An experiment may have been set up to meet the error, or have run this very change.
        let is_ordinary = |index: &usize| !analysis.groups.role_of_run(*index).has_chosen_settings();
        let witnesses: Vec<&Run> = others.into_iter().filter(is_ordinary).filter(is_witness).map(run_of).collect();
        // A stray loss elsewhere does not account for a change that meets the error again and again.
        let is_mostly_ours = own.len() >= MIN_SEGMENT && witnesses.len() < own.len();
        if !witnesses.is_empty() && !is_mostly_ours {
            let summary = format!(
                "{} without this change met the same error: {}.",
                text::count(witnesses.len(), "run"),
                quote(self.failure)
            );
            return Some((FailureVerdict::Infrastructure, summary, witnesses));
        }
        let passes_by_itself =
            self.is_infrastructure() && !matches!(category, Category::SkuUnavailable | Category::Quota);
        match own.len() {
            0 | 1 if passes_by_itself => Some((
                FailureVerdict::Infrastructure,
                format!("The cloud or the CI system failed: {}.", quote(self.failure)),
                Vec::new(),
            )),
            _ if self.is_infrastructure() => {
                let summary = format!(
                    "It looks like infrastructure, but it is this change that meets it, so it may have asked for it: {}.",
                    quote(self.failure)
                );
                Some((FailureVerdict::New, summary, Vec::new()))
            }
            _ => None,
        }
    }

    fn why_new(&self) -> String {
        let mut base = self.on_base();
        base.retain(|observation| observation.run < self.index);
        let base = self.of_branch_itself(&base);
        let (place, runs) = (on_branch(self.run.branch.as_deref()), text::count(base.len(), "run"));
        let reads_alike = |o: &&Observation| self.failures_in(o).any(|other| self.reads_like(other));
        let (failed, alike) =
            (base.iter().filter(|o| o.kind.is_some()).count(), base.iter().copied().filter(reads_alike).count());
        match base.iter().rev().position(reads_alike) {
            _ if base.is_empty() => format!("It has no earlier runs{place} to compare with."),
            None if failed == 0 => format!("It has not failed this way in the last {runs}{place}."),
            None => format!("It failed in {failed} of the last {runs}{place}, but never in this way."),
            Some(_) if !self.failure.is_specific() => format!(
                "It failed with these words in {alike} of the last {runs}{place}, but they are too plain to show that the cause is the same."
            ),
            Some(0) => format!(
                "It failed this way in {alike} of the last {runs}{place}, but not as a flake or on this change's base."
            ),
            Some(since) => {
                format!("It failed this way in {alike} of the last {runs}{place}, but not in the newest {since}.")
            }
        }
    }
}

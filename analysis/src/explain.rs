//! Was it my change? A failure is excused only on evidence from code that is not the change.

use chrono::TimeDelta;
use model::{
    Category, Failure, Id, Location, Origin, Outcome, Phase, Reports, Run, RunOutcome, StoredRun, Time, Window, text,
};
use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    Analysis, FailureKind, Rate, RunLink, RunRow,
    advice::{on_branch, quote},
    judge::{Observation, Role, Subject, Track},
    stats::{MIN_SEGMENT, has_stopped},
};

/// How far from a run an outage or an error of the cloud still says something about it.
const NEARBY: TimeDelta = TimeDelta::days(1);
/// The chance of so many failures in a row, below which a known flake no longer accounts for them.
const TOO_UNLUCKY: f64 = 0.002;
const LINKED_RUNS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FailureVerdict {
    /// The change may have caused it.
    New,
    BrokenOnBase,
    KnownFlake,
    Infrastructure,
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct ExplainedFailure {
    /// The test's name; for a failure of the job itself, the job's.
    pub test: String,
    /// Null for a failure of the job itself.
    pub test_id: Option<Id>,
    pub verdict: FailureVerdict,
    pub category: Category,
    /// The evidence for the verdict.
    pub summary: String,
    pub run_id: Id,
    pub job: String,
    /// The root cause where one was found, and otherwise the symptom.
    pub message: String,
    pub step: Option<String>,
    pub location: Option<Location>,
    /// The runs that the verdict rests on.
    pub evidence: Vec<RunLink>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, ToSchema)]
pub struct Explanation {
    /// New ones first.
    pub failures: Vec<ExplainedFailure>,
    pub runs: Vec<RunRow>,
}

impl Explanation {
    /// The history that an explanation of runs which started between these times should be given.
    pub fn window(first: Time, last: Time) -> Window {
        let until = last.checked_add_signed(NEARBY * 3).unwrap_or(last);
        Window { since: Window::ending(first, Window::DEFAULT_DAYS).since, until }
    }

    /// The workflow run that a run was one job of, where its build names one. The legs of a matrix can share a job's
    /// name, and their builds then differ only in a suffix.
    pub fn workflow_run(run: &Run) -> Option<u64> {
        let stem = run.key.build.split('-').next().filter(|_| matches!(run.origin, Origin::GitHub | Origin::Files));
        stem?.parse().ok()
    }

    pub fn has_new(&self) -> bool {
        self.failures.iter().any(|failure| failure.verdict == FailureVerdict::New)
    }
}

/// One failure on trial.
struct Accused<'a> {
    analysis: &'a Analysis,
    index: usize,
    run: &'a Run,
    failure: &'a Failure,
    track: Option<&'a Track>,
}

type Ruling<'a> = (FailureVerdict, String, Vec<&'a Run>);

impl Analysis {
    /// Runs that are not in the history are left out.
    pub fn explain(&self, runs: &[Run]) -> Explanation {
        let mut explanation = Explanation::default();
        for (index, stored) in
            self.history.runs.iter().enumerate().filter(|(_, stored)| runs.iter().any(|run| run.key == stored.run.key))
        {
            explanation.runs.push(self.run_row(index));
            explanation.failures.extend(self.explain_run(index, stored));
        }
        explanation.failures.sort_by_key(|failure| failure.verdict);
        explanation
    }

    fn explain_run(&self, index: usize, stored: &StoredRun) -> Vec<ExplainedFailure> {
        let (run, blank) = (&stored.run, Failure::default());
        let entry = |test: Option<&model::StoredTest>, failure: &Failure, (verdict, summary, evidence): Ruling<'_>| {
            ExplainedFailure {
                test: test.map_or(run.key.job.as_str(), |stored| stored.test.name()).into(),
                test_id: test.map(|stored| stored.id),
                verdict,
                category: failure.category(),
                summary,
                run_id: run.id(),
                job: run.key.job.clone(),
                message: failure.text().into(),
                step: failure.step.clone(),
                location: failure.location.clone(),
                evidence: evidence.into_iter().rev().take(LINKED_RUNS).map(Into::into).collect(),
            }
        };
        let mut entries = Vec::new();
        let mut seen = foldhash::HashSet::default();
        for result in stored.results().filter(|result| result.outcome() == Outcome::Failed) {
            let (test, failure) = (self.history.test(result.test()), result.failure().unwrap_or(&blank));
            if seen.insert((test.id, failure.signature())) {
                let accused = Accused { analysis: self, index, run, failure, track: self.track(result.test()) };
                entries.push(entry(Some(test), failure, accused.rule()));
            }
        }
        if run.outcome == RunOutcome::Passed {
            return entries;
        }
        let job = Subject::Job(self.lanes.all[self.lanes.of_run[index]].job_index);
        for failure in &stored.failures {
            let accused = Accused {
                analysis: self,
                index,
                run,
                failure,
                track: self.jobs.iter().find(|track| track.subject == job),
            };
            entries.push(entry(None, failure, accused.rule()));
        }
        let unexplained = match (run.outcome, run.reports) {
            (RunOutcome::Aborted, _) => None,
            _ if run.provisional && run.outcome == RunOutcome::Unknown => None,
            (_, Reports::Partial) => {
                Some("A report could not be read whole, so there may be failures that are not shown.")
            }
            _ if entries.is_empty() => Some("The job did not pass, and left nothing that says why."),
            _ => None,
        };
        entries
            .extend(unexplained.map(|summary| entry(None, &blank, (FailureVerdict::New, summary.into(), Vec::new()))));
        entries
    }
}

impl<'a> Accused<'a> {
    fn rule(&self) -> Ruling<'a> {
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
        (number(self.run).is_some() && number(other) == number(self.run))
            || (other.key.build == self.run.key.build && other.key.job == self.run.key.job)
    }

    /// A size is not part of a signature, and a pull request may have asked for another one.
    fn is_alike(&self, other: &Failure) -> bool {
        let (ours, theirs) = (self.failure.diagnosis(), other.diagnosis());
        let says_something = !ours.generic && !self.failure.text().is_empty();
        says_something && ours.signature == theirs.signature && ours.sku == theirs.sku
    }

    fn failed_alike(&self, observation: &Observation) -> bool {
        let of_job = || self.analysis.history.runs[observation.run].failures.iter().any(|other| self.is_alike(other));
        observation.outcome != Outcome::Passed
            && if observation.position.is_some() {
                self.analysis.failure(observation).is_some_and(|other| self.is_alike(other))
            } else {
                of_job()
            }
    }

    /// What the test did on the base branch, in its own runs and in other pull requests', oldest first.
    fn on_base(&self) -> Vec<&'a Observation> {
        let is_base = |observation: &&Observation| {
            let run = self.analysis.run(observation);
            run.branch == self.run.branch
                && !self.is_own(run)
                && self.analysis.lanes.role_of_run(observation.run) != Role::Experiment
        };
        // A job's setup is shared with the other jobs of the branch, which go by other names.
        let tracks: Vec<&Track> = match self.track {
            Some(track) if track.test().is_some() => vec![track],
            _ => {
                self.analysis.jobs.iter().filter(|track| self.analysis.project(track) == self.run.key.project).collect()
            }
        };
        let mut observations: Vec<_> = tracks.into_iter().flat_map(Track::observations).filter(is_base).collect();
        observations.sort_by_key(|observation| observation.run);
        observations
    }

    /// This job's runs of this very commit, under the same settings.
    fn on_same_code(&self) -> Vec<&'a Observation> {
        let code = |run: &'a Run| match &run.pull {
            Some(pull) => pull.head.as_deref(),
            None if run.speaks_for_branch() => run.commit.as_deref(),
            None => Some(run.key.build.as_str()),
        };
        let settings = |run: &'a Run| run.dimensions.iter().map(|(name, found)| (name, &found.value));
        let is_same = |observation: &&Observation| {
            let run = self.analysis.run(observation);
            let same_code = code(run).is_some() && code(run) == code(self.run) && run.trigger == self.run.trigger;
            observation.run == self.index
                || (same_code && run.key.job == self.run.key.job && settings(run).eq(settings(self.run)))
        };
        self.track.into_iter().flat_map(Track::observations).filter(is_same).collect()
    }

    /// Whether a pass on the same commit shows that what failed here can pass.
    fn vouches(&self, pass: &Observation) -> bool {
        let stored = &self.analysis.history.runs[pass.run];
        let (ours, theirs) = (self.run, &stored.run);
        // The change may conflict with what the base has gained since.
        let on_older_base = pass.run < self.index && theirs.commit != ours.commit;
        // Another leg of the matrix has other settings, and the change may break only these.
        let is_other_leg = theirs.key.build != ours.key.build
            && Explanation::workflow_run(ours).is_some_and(|id| Explanation::workflow_run(theirs) == Some(id))
            && theirs.key.attempt == ours.key.attempt;
        // A job whose tests failed got through its setup, and perhaps no further.
        let got_as_far = pass.position.is_some()
            || theirs.outcome == RunOutcome::Passed
            || (self.failure.phase == Phase::Setup && stored.failures.is_empty());
        got_as_far && !on_older_base && !is_other_leg
    }

    fn passed_on_same_code(&self) -> Option<Ruling<'a>> {
        let same = self.on_same_code();
        // On a branch, a commit that passed and now always fails was broken from outside.
        let in_breakage = same.iter().any(|o| o.run == self.index && o.kind == Some(FailureKind::Breakage));
        let is_pass = |o: &&Observation| !o.failed() && self.vouches(o);
        let passes: Vec<_> =
            same.into_iter().filter(is_pass).map(|observation| self.analysis.run(observation)).collect();
        (!passes.is_empty() && !in_breakage)
            .then(|| (self.excuse(), "It also passed on this very commit.".into(), passes))
    }

    fn broken_on_base(&self) -> Option<Ruling<'a>> {
        let base: Vec<_> = self
            .on_base()
            .into_iter()
            .filter(|o| self.analysis.lanes.role_of_run(o.run) == Role::Branch && !o.is_outage())
            .collect();
        let is_broken = |o: &&&Observation| {
            matches!(o.kind, Some(FailureKind::Breakage | FailureKind::Undecided)) && self.failed_alike(o)
        };
        // The base's runs just before and just after, or one of the very commit that the change sits on.
        let at = base.partition_point(|observation| observation.run < self.index);
        let neighbours = crate::group_by(&base, |o| self.analysis.lanes.of_run[o.run]).into_values().flat_map(|lane| {
            let at = lane.partition_point(|observation| observation.run < self.index);
            [at.checked_sub(1), Some(at)].into_iter().flatten().filter_map(move |at| lane.get(at).copied())
        });
        let on_commit = |o: &&&Observation| self.run.commit.is_some() && self.analysis.run(o).commit == self.run.commit;
        // After it in time, the base may hold this very change, merged.
        let may_be_ours = |o: &&&Observation| o.run > self.index && !on_commit(o);
        let fixed_on_commit = base.iter().filter(on_commit).any(|observation| !observation.failed());
        let mut witnesses =
            neighbours.filter(|o| !fixed_on_commit && !may_be_ours(o)).chain(base.iter().filter(on_commit));
        let witness = witnesses.find(is_broken)?;
        let broken: Vec<_> =
            base[..at.max(base.partition_point(|o| o.run <= witness.run))].iter().filter(is_broken).collect();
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
        let is_independent = |o: &&Observation| {
            o.run < self.index || (self.run.commit.is_some() && self.analysis.run(o).commit == self.run.commit)
        };
        let base: Vec<_> = self.on_base().into_iter().filter(|o| o.is_judged()).filter(is_independent).collect();
        let last = base.iter().rposition(|observation| self.failed_alike(observation))?;
        if has_stopped(base[..=last].iter().map(|o| self.failed_alike(o)).collect(), base.len() - last - 1) {
            return None;
        }
        let rate: Rate = base.iter().map(|observation| self.failed_alike(observation)).collect();
        let streak = self.on_same_code().len();
        if streak >= MIN_SEGMENT && rate.high().powi(streak as i32) < TOO_UNLUCKY {
            let summary =
                format!("It has failed in all {streak} runs of this commit, and in only {rate} without the change.");
            return Some((FailureVerdict::New, summary, Vec::new()));
        }
        let own: Vec<_> = base.iter().filter(|o| self.analysis.lanes.role_of_run(o.run) == Role::Branch).collect();
        let on_branch_itself: Rate = own.iter().map(|observation| self.failed_alike(observation)).collect();
        let summary = match (on_branch_itself, self.run.branch.as_deref()) {
            (Rate { count: count @ 1.., total }, branch) => {
                format!("It failed the same way in {count} of the last {total} runs{}.", on_branch(branch))
            }
            _ => format!(
                "It failed the same way in {} of other pull requests, which then passed unchanged.",
                text::count(rate.count, "run")
            ),
        };
        Some((
            self.excuse(),
            summary,
            base.into_iter().filter(|o| self.failed_alike(o)).map(|o| self.analysis.run(o)).collect(),
        ))
    }

    fn infrastructure(&self) -> Option<Ruling<'a>> {
        let (analysis, category) = (self.analysis, self.failure.category());
        let run_of = |index: usize| &analysis.history.runs[index].run;
        let is_near = |index: usize| (run_of(index).started - self.run.started).abs() <= NEARBY;
        // A text too plain to excuse the change still counts against it when it keeps coming back.
        let counts = |run: &Run, failure: &Failure| {
            self.is_alike(failure) || (self.is_own(run) && failure.signature() == self.failure.signature())
        };
        let alike = analysis.occurrences().filter(|each| {
            run_of(each.run).key.project == self.run.key.project && counts(run_of(each.run), each.failure)
        });
        let mut indexes: Vec<usize> = alike.map(|each| each.run).collect();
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
                    && analysis.outages[*index]
                    && run_of(*index).speaks_for_branch()
                    && (*index < self.index || run_of(*index).commit == self.run.commit)
            }
        };
        let witnesses: Vec<&Run> = others.into_iter().filter(is_witness).map(run_of).collect();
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
        let base: Vec<_> = self
            .on_base()
            .into_iter()
            .filter(|o| self.analysis.lanes.role_of_run(o.run) == Role::Branch && o.run < self.index)
            .collect();
        let (place, runs) = (on_branch(self.run.branch.as_deref()), text::count(base.len(), "run"));
        match base.iter().filter(|observation| observation.is_flake()).count() {
            _ if base.is_empty() => format!("It has no earlier runs{place} to compare with."),
            0 => format!("It has not failed this way in the last {runs}{place}."),
            _ if self.failure.diagnosis().generic => {
                format!("It is flaky{place}, but this message is too plain to show that it is the same flake.")
            }
            _ if base.iter().any(|observation| self.failed_alike(observation)) => {
                format!("It used to fail this way{place}, but that had stopped.")
            }
            flakes => format!("It flaked in {flakes} of the last {runs}{place}, but never in this way."),
        }
    }
}

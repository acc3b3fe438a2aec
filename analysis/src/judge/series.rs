use std::ops::Range;

use foldhash::{HashMap, HashSet};
use model::{Failure, History, Outcome, Run};
use serde::Serialize;

use super::{Role, outages};
use crate::stats::{MIN_SEGMENT, Rate, change_points, has_ended};

/// With fewer passes than this, a test is unknown and not healthy.
pub(crate) const MIN_RUNS: usize = 10;
/// A segment that fails at least this often is broken: a stray pass does not make it a flake.
const BROKEN_RATE: f64 = 0.9;

/// What a failure was judged to be. Only a flake counts towards a flake rate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, utoipa::ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FailureKind {
    Flake,
    /// In a stretch in which it always failed.
    Breakage,
    /// Most of the run's tests failed with it.
    Outage,
    /// It follows from another row's failure: the install failed, or a test of the step that this row stands for.
    #[serde(rename = "echo")]
    #[strum(to_string = "echo")]
    Secondary,
    /// On unmerged code, and nothing shows that the code was sound.
    PullRequest,
    /// So new that it may yet turn out to be a breakage.
    Undecided,
}

impl FailureKind {
    /// It says nothing about the test itself.
    pub(crate) fn is_set_aside(self) -> bool {
        matches!(self, Self::Outage | Self::Secondary)
    }
}

/// What a test, or a job, did in one run.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Observation {
    /// Index into the history.
    pub(crate) run: usize,
    /// The place of the test's result in the run; absent for a job, and for a silent pass.
    pub(crate) position: Option<u32>,
    /// Never skipped.
    pub(crate) outcome: Outcome,
    /// Absent for a pass.
    pub(crate) kind: Option<FailureKind>,
    /// A pass that the run does not name, since it names only failures.
    pub(crate) is_silent: bool,
    /// It was repeated, as with `go test -count`, and passed some of the times.
    pub(crate) also_passed: bool,
}

impl Observation {
    pub(super) fn new(run: usize, outcome: Outcome) -> Self {
        Self { run, position: None, outcome, kind: None, is_silent: false, also_passed: false }
    }

    pub(crate) fn is_of_job(&self) -> bool {
        self.position.is_none() && !self.is_silent
    }

    /// For a job, its own failure, or else the error of its outage.
    pub(super) fn failure<'h>(&self, history: &'h History) -> Option<&'h Failure> {
        let stored = &history.runs[self.run];
        match self.position {
            _ if self.outcome == Outcome::Passed => None,
            Some(at) => stored.result(at as usize).failure(),
            None if outages::is_outage(stored) => outages::common_failure(stored).map(|(failure, _)| failure),
            None => stored.failures.first(),
        }
    }

    fn only_failed(&self) -> bool {
        self.failed() && !self.also_passed
    }

    pub(crate) fn is_flake(&self) -> bool {
        self.kind == Some(FailureKind::Flake)
    }

    pub(crate) fn failed(&self) -> bool {
        self.outcome == Outcome::Failed
    }

    /// Whether it belongs in a flake rate's denominator.
    pub(crate) fn is_judged(&self) -> bool {
        self.kind.is_none() || self.is_flake()
    }

    /// It failed along with others, and not by its own doing.
    pub(crate) fn is_set_aside(&self) -> bool {
        self.kind.is_some_and(FailureKind::is_set_aside)
    }
}

/// A stretch of a series with one failure rate.
#[derive(Clone, Debug)]
pub(crate) struct Segment {
    pub(crate) observations: Range<usize>,
    pub(crate) is_breakage: bool,
}

/// The observations of one test or job in one group, oldest first.
#[derive(Clone, Debug, Default)]
pub(crate) struct Series {
    pub(crate) group: usize,
    pub(crate) observations: Vec<Observation>,
    /// They cover the observations, in order.
    pub(crate) segments: Vec<Segment>,
    /// Where [`Self::present`] begins.
    pub(crate) present_from: usize,
    /// How many of its newest runs have failed in a new way, on code that has not passed too.
    pub(crate) new_failures: usize,
    /// False for a test that was removed or renamed, for a job that was retired, and for trials that are meant to
    /// fail: they need no advice.
    pub(crate) is_still_run: bool,
}

/// One subject's series while they are gathered, by group.
#[derive(Clone, Default)]
pub(super) struct Gathered(HashMap<usize, Series>);

impl Gathered {
    pub(super) fn in_group(&mut self, group: usize) -> &mut Series {
        self.0.entry(group).or_insert_with(|| Series { group, ..Series::default() })
    }

    /// In the order of their groups.
    pub(super) fn finish(self) -> Vec<Series> {
        let mut all = Vec::from_iter(self.0.into_values());
        all.sort_unstable_by_key(|series| series.group);
        all
    }
}

impl Series {
    /// A name that a run has twice is one observation, with the worse outcome.
    pub(super) fn observe(&mut self, next: Observation) {
        match self.observations.last_mut().filter(|last| last.run == next.run) {
            Some(last) if last.outcome == Outcome::Passed || (next.failed() && !last.failed()) => *last = next,
            Some(_) => {}
            None => self.observations.push(next),
        }
    }

    pub(crate) fn at(&self, run: usize) -> Option<&Observation> {
        self.observations
            .binary_search_by_key(&run, |observation| observation.run)
            .ok()
            .map(|at| &self.observations[at])
    }

    pub(crate) fn during(&self, segment: &Segment) -> &[Observation] {
        &self.observations[segment.observations.clone()]
    }

    /// Since the last change point. It reaches back to flakes that are not shown to have ended.
    pub(crate) fn present(&self) -> &[Observation] {
        &self.observations[self.present_from..]
    }

    /// What is left of it from the run of this index on, where the history begins there.
    pub(super) fn since(&self, first: usize, group_of_run: &[usize]) -> Option<Self> {
        let cut = self.observations.partition_point(|observation| observation.run < first);
        let observations: Vec<_> =
            self.observations[cut..].iter().map(|o| Observation { run: o.run - first, ..*o }).collect();
        let segments = self.segments.iter().filter(|segment| segment.observations.end > cut).map(|segment| Segment {
            observations: segment.observations.start.saturating_sub(cut)..segment.observations.end - cut,
            ..*segment
        });
        Some(Self {
            group: group_of_run[observations.first()?.run],
            observations,
            segments: segments.collect(),
            present_from: self.present_from.saturating_sub(cut),
            ..*self
        })
    }

    /// The breakage that it is in now.
    pub(crate) fn breakage(&self) -> Option<&Segment> {
        self.segments.last().filter(|segment| segment.is_breakage)
    }

    pub(super) fn judge(&mut self, role: Role, history: &History, set_aside: impl Fn(usize) -> Option<FailureKind>) {
        for observation in self.observations.iter_mut().filter(|observation| observation.outcome != Outcome::Passed) {
            observation.kind = set_aside(observation.run).filter(|_| observation.failed()).or(Some(FailureKind::Flake));
        }
        if role.is_unmerged() {
            self.segments = vec![Segment { observations: 0..self.observations.len(), is_breakage: false }];
            self.doubt_unproven(0, FailureKind::PullRequest, history);
            return;
        }
        self.segments = self.split(&[], history);
        let bursts = self.bursts(history);
        if !bursts.is_empty() {
            self.segments = self.split(&bursts, history);
        }
        for segment in self.segments.iter().filter(|segment| segment.is_breakage) {
            let during = self.observations[segment.observations.clone()].iter_mut();
            during.filter(|o| o.only_failed() && o.is_flake()).for_each(|o| o.kind = Some(FailureKind::Breakage));
        }
        // Failures at the very end, of a sort that it has not recovered from before, may be a new breakage.
        let streak = self.streak_start();
        if self.is_novel(streak, history) {
            self.doubt_unproven(streak, FailureKind::Undecided, history);
            self.new_failures =
                self.observations[streak..].iter().filter(|o| !o.is_set_aside() && !o.is_flake()).count();
        }
        self.settle_present();
    }

    /// The stretches that look like a breakage which was fixed, though all the code that failed in them has passed too.
    fn bursts(&self, history: &History) -> Vec<Range<usize>> {
        let has_ended = |segment: &&Segment| segment.is_breakage && segment.observations.end < self.observations.len();
        let ended: Vec<&Segment> = self.segments.iter().filter(has_ended).collect();
        let code = |observation: &Observation| history.runs[observation.run].run.code();
        let passes = self.observations.iter().filter(|o| !ended.is_empty() && !o.failed());
        let passed: HashSet<_> = passes.filter_map(code).collect();
        let is_burst = |segment: &&Segment| {
            self.observations[..segment.observations.start].iter().any(|o| !o.failed())
                && self.during(segment).iter().all(|o| code(o).is_some_and(|code| passed.contains(&code)))
        };
        ended.into_iter().filter(is_burst).map(|segment| segment.observations.clone()).collect()
    }

    /// A flake that is on a lucky streak, or was hidden by a breakage, is still there.
    fn settle_present(&mut self) {
        let Some(last) = self.segments.last() else { return };
        self.present_from = last.observations.start;
        let has_flakes =
            |segment: &Segment| !segment.is_breakage && self.during(segment).iter().any(Observation::is_flake);
        let Some(flaky) = self.segments.iter().rposition(has_flakes).filter(|_| !last.is_breakage) else { return };
        let start = self.segments[flaky].observations.start;
        let flaked: Vec<bool> =
            self.observations[start..].iter().filter(|o| o.is_judged()).map(Observation::is_flake).collect();
        if start < self.present_from && !has_ended(&flaked) {
            self.present_from = start;
            if !self.segments[flaky..].iter().any(|segment| segment.is_breakage) {
                self.segments.truncate(flaky + 1);
                self.segments[flaky].observations.end = self.observations.len();
            }
        }
    }

    /// From `start` on, a failure stays a flake only if the same code also passed.
    fn doubt_unproven(&mut self, start: usize, kind: FailureKind, history: &History) {
        let run = |observation: &Observation| &history.runs[observation.run].run;
        let mut passes: HashMap<_, Vec<&Run>> = HashMap::default();
        for pass in self.observations.iter().filter(|o| !o.failed()).map(run) {
            passes.entry(pass.code()).or_default().push(pass);
        }
        for observation in self.observations[start..].iter_mut().filter(|o| o.failed() && o.is_flake()) {
            let failed = run(observation);
            if !passes.get(&failed.code()).into_iter().flatten().any(|pass| pass.is_repeat_of(failed)) {
                observation.kind = Some(kind);
            }
        }
    }

    /// Where the failures that it ends with begin.
    fn streak_start(&self) -> usize {
        self.observations.iter().rposition(|observation| !observation.only_failed()).map_or(0, |at| at + 1)
    }

    /// Whether the failures from `start` on differ from every earlier flake, so far as that can be told.
    fn is_novel(&self, start: usize, history: &History) -> bool {
        let cluster_of = |observation: &Observation| observation.failure(history).map(Failure::cluster_id);
        let (before, since) = self.observations.split_at(start);
        let new: HashSet<_> = since.iter().filter(|o| o.is_flake()).map(cluster_of).collect();
        if new.is_empty() {
            return false;
        }
        let mut old: HashMap<_, usize> = HashMap::default();
        for observation in before.iter().filter(|observation| observation.is_flake()) {
            *old.entry(cluster_of(observation)).or_default() += 1;
        }
        // Where most earlier failures were one of a kind, one more that is new says nothing.
        let varied = old.len() > MIN_SEGMENT && 2 * old.len() > old.values().sum();
        !varied && new.iter().all(|cluster| !old.contains_key(cluster))
    }

    /// Each of the `bursts` counts as one failure.
    fn split(&self, bursts: &[Range<usize>], history: &History) -> Vec<Segment> {
        let mut counts: Vec<bool> = self.observations.iter().map(|observation| !observation.is_set_aside()).collect();
        bursts.iter().for_each(|burst| counts[burst.start + 1..burst.end].fill(false));
        let positions: Vec<usize> = (0..counts.len()).filter(|at| counts[*at]).collect();
        let flags = |is: fn(&Observation) -> bool| -> Vec<bool> {
            positions.iter().map(|at| is(&self.observations[*at])).collect()
        };
        let (failed, troubled) = (flags(Observation::only_failed), flags(Observation::is_flake));
        let mut starts = vec![0];
        starts.extend(change_points(&failed));
        // A flaky test that starts to fail every time, and in a new way, need not fail for long to be broken.
        let streak = failed.iter().rposition(|failed| !failed).map_or(0, |at| at + 1);
        if failed.len() - streak >= MIN_SEGMENT
            && self.is_novel(positions[streak], history)
            && starts.last() < Some(&streak)
        {
            starts.push(streak);
        }
        let mut pieces: Vec<(usize, bool)> = Vec::new();
        for (index, &start) in starts.iter().enumerate() {
            let end = starts.get(index + 1).copied().unwrap_or(failed.len());
            match breakage_within(&failed[start..end]) {
                Some(broken) => {
                    pieces.extend([(start, false), (start + broken.start, true), (start + broken.end, false)])
                }
                None if failed[start..end] == troubled[start..end] => pieces.push((start, false)),
                // Retried passes have change points of their own.
                None => pieces
                    .extend([0].into_iter().chain(change_points(&troubled[start..end])).map(|at| (start + at, false))),
            }
        }
        // What was set aside joins the segment that it falls in.
        let place = |at: usize| if at == 0 { 0 } else { positions.get(at).copied().unwrap_or(self.observations.len()) };
        let ends = pieces.iter().skip(1).map(|(start, _)| place(*start)).chain([self.observations.len()]);
        let segments = pieces
            .iter()
            .zip(ends)
            .map(|(&(start, is_breakage), end)| Segment { observations: place(start)..end, is_breakage });
        segments.filter(|segment| !segment.observations.is_empty()).collect()
    }

    /// Whether it shows flakes now, and enough to say so.
    pub(super) fn is_flaky(&self, history: &History) -> bool {
        let flakes: Vec<_> = self.present().iter().filter(|observation| observation.is_flake()).collect();
        let run = |observation: &Observation| &history.runs[observation.run].run;
        let passed_on_same_code = |flake: &Observation| {
            !flake.only_failed() || self.observations.iter().any(|o| !o.failed() && run(o).is_repeat_of(run(flake)))
        };
        match flakes[..] {
            [] => false,
            [only] => self.observations.len() >= MIN_RUNS || passed_on_same_code(only),
            _ => true,
        }
    }
}

/// The part of a segment that is a breakage, from its first failure to its last.
fn breakage_within(failed: &[bool]) -> Option<Range<usize>> {
    let (first, last) = (failed.iter().position(|failed| *failed)?, failed.iter().rposition(|failed| *failed)?);
    let rate: Rate = failed[first..=last].iter().copied().collect();
    // Where it has passed now and then all along, one more pass is not yet a fix.
    let is_fixed = rate.rest() == 0 || failed.len() - last > MIN_SEGMENT;
    let broken = first..if is_fixed { last + 1 } else { failed.len() };
    (rate.count >= MIN_SEGMENT && Rate::new(rate.count, broken.len()).or_zero() >= BROKEN_RATE).then_some(broken)
}

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use model::{History, Id, Outcome, Run};
use serde::Serialize;

use super::{Role, track::MIN_RUNS};
use crate::stats::{MIN_SEGMENT, Rate, change_points};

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
    Echo,
    /// On unmerged code, and nothing shows that the code was sound.
    PullRequest,
    /// So new that it may yet turn out to be a breakage.
    Undecided,
}

impl FailureKind {
    /// It says nothing about the test itself.
    pub(crate) fn is_set_aside(self) -> bool {
        matches!(self, Self::Outage | Self::Echo)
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

/// The observations of one test or job in one lane, oldest first.
#[derive(Clone, Debug)]
pub(crate) struct Series {
    pub(crate) lane: usize,
    pub(crate) observations: Vec<Observation>,
    /// They cover the observations, in order.
    pub(crate) segments: Vec<Segment>,
}

impl Series {
    pub(super) fn in_lane(all: &mut Vec<Self>, lane: usize) -> &mut Self {
        let at = all.iter().position(|series| series.lane == lane).unwrap_or_else(|| {
            all.push(Self { lane, observations: Vec::new(), segments: Vec::new() });
            all.len() - 1
        });
        &mut all[at]
    }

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

    /// Since the last change point.
    pub(crate) fn present(&self) -> &[Observation] {
        self.segments.last().map_or(&[], |segment| self.during(segment))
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
        self.segments = self.split(history);
        for segment in self.segments.iter().filter(|segment| segment.is_breakage) {
            let during = self.observations[segment.observations.clone()].iter_mut();
            during.filter(|o| o.only_failed() && o.is_flake()).for_each(|o| o.kind = Some(FailureKind::Breakage));
        }
        // Failures at the very end, of a sort that it has not recovered from before, may be a new breakage.
        let streak = self.streak_start();
        if self.is_novel(streak, history) {
            self.doubt_unproven(streak, FailureKind::Undecided, history);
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
        let (before, since) = self.observations.split_at(start);
        let new: HashSet<_> = since.iter().filter(|o| o.is_flake()).map(|o| cluster_of(o, history)).collect();
        if new.is_empty() {
            return false;
        }
        let mut old: HashMap<_, usize> = HashMap::default();
        for observation in before.iter().filter(|observation| observation.is_flake()) {
            *old.entry(cluster_of(observation, history)).or_default() += 1;
        }
        // Where most earlier failures were one of a kind, one more that is new says nothing.
        let varied = old.len() > MIN_SEGMENT && 2 * old.len() > old.values().sum();
        !varied && new.iter().all(|cluster| !old.contains_key(cluster))
    }

    fn split(&self, history: &History) -> Vec<Segment> {
        let places: Vec<usize> =
            (0..self.observations.len()).filter(|at| !self.observations[*at].is_set_aside()).collect();
        let flags = |is: fn(&Observation) -> bool| -> Vec<bool> {
            places.iter().map(|at| is(&self.observations[*at])).collect()
        };
        let (failed, troubled) = (flags(Observation::only_failed), flags(Observation::is_flake));
        let mut starts = vec![0];
        starts.extend(change_points(&failed));
        // A flaky test that starts to fail every time, and in a new way, need not fail for long to be broken.
        let streak = failed.iter().rposition(|failed| !failed).map_or(0, |at| at + 1);
        if failed.len() - streak >= MIN_SEGMENT
            && self.is_novel(places[streak], history)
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
        let place = |at: usize| if at == 0 { 0 } else { places.get(at).copied().unwrap_or(self.observations.len()) };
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
    (rate.count >= MIN_SEGMENT && rate.or_zero() >= BROKEN_RATE)
        .then_some(first..if is_fixed { last + 1 } else { failed.len() })
}

fn cluster_of(observation: &Observation, history: &History) -> Option<Id> {
    let stored = &history.runs[observation.run];
    let failure = observation.position.map_or(stored.failures.first(), |at| stored.result(at as usize).failure());
    failure.map(model::Failure::cluster_id)
}

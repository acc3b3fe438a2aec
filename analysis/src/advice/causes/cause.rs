//! Which failures have one cause: those with one error, and those that come together.

use std::{cmp::Reverse, collections::BTreeMap};

use foldhash::{HashMap, HashSet};
use model::{Category, Failure, Id, text};

use crate::{
    Analysis, FailureKind, Rate,
    advice::together,
    group_by,
    judge::{Observation, Subject, TestHistory},
    most_common,
    stats::{Table, excess_p_value, has_ended},
};

/// An error that only one test has is a cause of its own from this share of that test's failures.
const OWN_ERROR: f64 = 0.2;
const MOSTLY: f64 = 0.5;
/// A cause goes with another where this share of its runs have that one too, and chance would hardly do that.
const WITHIN: f64 = 0.8;
const BY_CHANCE: f64 = 0.001;

/// A failure that turned its run red.
#[derive(Clone, Copy)]
pub(super) struct Fault<'a> {
    pub(super) record: &'a TestHistory,
    pub(super) observation: &'a Observation,
    /// None where it has no text.
    pub(super) failure: Option<&'a Failure>,
}

impl<'a> Fault<'a> {
    pub(super) fn all_of(analysis: &'a Analysis, record: &'a TestHistory) -> impl Iterator<Item = Self> {
        record.observations().filter(|observation| analysis.is_at_fault(observation)).map(move |observation| Self {
            record,
            observation,
            failure: analysis.failure(observation).filter(|failure| !failure.text().is_empty()),
        })
    }

    /// It was part of a breakage that was fixed, or its test is no longer run there.
    pub(super) fn is_over(&self, analysis: &Analysis) -> bool {
        let series = self.record.series_of(self.observation.run, &analysis.groups);
        self.observation.kind == Some(FailureKind::Breakage) || !series.is_some_and(|series| series.is_still_run)
    }

    /// All that is known is that the job failed.
    pub(super) fn is_silent(&self) -> bool {
        let says_nothing = |failure: &Failure| !failure.is_specific() && failure.category() == Category::Unknown;
        self.record.test().is_none() && self.failure.is_none_or(says_nothing)
    }

    /// Its text is missing, or has lost its middle, and is too little to show a second cause in one test.
    fn is_unsure(&self) -> bool {
        self.failure.is_none_or(|failure| text::cut_in_two(failure.text()).is_some())
    }

    pub(super) fn error(&self) -> Option<Id> {
        self.failure.filter(|failure| failure.is_specific()).map(Failure::cluster_id)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Error(Id),
    /// The failures of one test or job that have no error in common.
    Varied(Subject),
    Silent(Subject),
}

pub(super) struct Cause<'a> {
    /// The cluster that it is known by. None where it is known only by its test or job.
    pub(super) error: Option<Id>,
    /// Oldest first.
    pub(super) faults: Vec<Fault<'a>>,
    /// Ascending.
    pub(super) runs: Vec<usize>,
    /// The most affected first.
    pub(super) histories: Vec<&'a TestHistory>,
    /// What comes with it, the most frequent first. Their faults are among its own.
    pub(super) companions: Vec<Self>,
}

impl<'a> Cause<'a> {
    pub(super) fn gather(analysis: &'a Analysis, faults: Vec<Fault<'a>>) -> Vec<Self> {
        let by_repository = group_by(faults, |fault| analysis.scope(fault.record));
        let gather = |faults: Vec<Fault<'a>>| {
            let groups = together::group(
                by_error(faults),
                |cause| &cause.runs,
                |cause, larger, shared| {
                    shared as f64 >= WITHIN * cause.runs.len() as f64
                        && cause.chance_of_meeting(larger, analysis) < BY_CHANCE
                },
            );
            groups.into_iter().map(Self::joined)
        };
        by_repository.into_values().flat_map(gather).collect()
    }

    fn new(error: Option<Id>, mut faults: Vec<Fault<'a>>) -> Self {
        faults.sort_by_key(|fault| (fault.observation.run, fault.observation.position));
        let runs = faults
            .chunk_by(|a, b| a.observation.run == b.observation.run)
            .map(|same| same[0].observation.run)
            .collect();
        let mut by_subject: Vec<_> = group_by(&faults, |fault| fault.record.subject).into_values().collect();
        by_subject.sort_by_key(|own| Reverse(own.len()));
        let histories = by_subject.iter().map(|own| own[0].record).collect();
        Self { error, faults, runs, histories, companions: Vec::new() }
    }

    fn joined(mut group: Vec<Self>) -> Self {
        let all = Self::new(group[0].error, group.iter().flat_map(|cause| &cause.faults).copied().collect());
        let (companions, lead) = (group.split_off(1), group[0].histories[0]);
        let others = all.histories.iter().copied().filter(|record| record.subject != lead.subject);
        Self { histories: [lead].into_iter().chain(others).collect(), companions, ..all }
    }

    pub(super) fn failures(&self) -> Vec<&'a Observation> {
        self.faults.iter().map(|fault| fault.observation).collect()
    }

    pub(super) fn is_silent(&self) -> bool {
        self.faults.iter().all(Fault::is_silent)
    }

    /// Each run in which one of its tests could have shown it, oldest first, and whether one did.
    pub(super) fn trials(&self, analysis: &Analysis) -> Vec<(usize, bool)> {
        let mut trials = vec![None; analysis.history.runs.len()];
        for observation in self.histories.iter().flat_map(|record| record.observations()).filter(|o| o.is_judged()) {
            trials[observation.run] = Some(false);
        }
        self.runs.iter().for_each(|run| trials[*run] = Some(true));
        trials.into_iter().enumerate().filter_map(|(run, struck)| Some((run, struck?))).collect()
    }

    /// Those of [`Self::trials`] that are of a job and branch in which it has been seen.
    pub(super) fn trials_where_seen(&self, analysis: &Analysis) -> Vec<(usize, bool)> {
        let groups: HashSet<usize> = self.runs.iter().map(|run| analysis.groups.of_run[*run]).collect();
        self.trials(analysis).into_iter().filter(|(run, _)| groups.contains(&analysis.groups.of_run[*run])).collect()
    }

    pub(super) fn has_ended(&self, analysis: &Analysis) -> bool {
        let is_present =
            |o: &Observation| analysis.weekly(o.run, analysis.result(o).map(|result| result.test())).is_some();
        let flags = || self.trials_where_seen(analysis).into_iter().map(|(_, struck)| struck).collect::<Vec<_>>();
        !self.faults.iter().any(|fault| is_present(fault.observation)) || self.runs.len() > 1 && has_ended(&flags())
    }

    /// The chance that it is in so many of the other's runs, job by job, if they have nothing to do with each other.
    fn chance_of_meeting(&self, other: &Self, analysis: &Analysis) -> f64 {
        let mut tables: BTreeMap<usize, Table> = BTreeMap::new();
        for (run, struck) in self.trials_where_seen(analysis) {
            let table = tables.entry(analysis.groups.of_run[run]).or_default();
            let side = if other.runs.binary_search(&run).is_ok() { &mut table.group } else { &mut table.others };
            *side = *side + Rate::new(struck.into(), 1);
        }
        excess_p_value(tables.into_values())
    }
}

fn by_error(faults: Vec<Fault<'_>>) -> Vec<Cause<'_>> {
    let with_text = group_by(faults.iter().filter(|fault| fault.failure.is_some()), |fault| fault.record.subject);
    let recurs = |(error, alike): (Option<Id>, Vec<&Fault<'_>>)| {
        let (first, others) = alike.split_first()?;
        let is_shared = others.iter().any(|fault| fault.record.subject != first.record.subject);
        let share = alike.len() as f64 / with_text.get(&first.record.subject)?.len() as f64;
        let is_own_cause = if first.is_unsure() { share > MOSTLY } else { share >= OWN_ERROR };
        error.filter(|_| {
            others.iter().any(|fault| fault.observation.run != first.observation.run) && (is_shared || is_own_cause)
        })
    };
    let recurring: HashSet<Id> = group_by(&faults, |fault| fault.error()).into_iter().filter_map(recurs).collect();
    let usual_error = |(subject, own): (&Subject, &Vec<&Fault<'_>>)| {
        let error =
            most_common(own.iter().filter_map(|fault| fault.error())).filter(|error| recurring.contains(error))?;
        let share: Rate = own.iter().map(|fault| fault.error() == Some(error)).collect();
        (share.or_zero() > MOSTLY).then_some((*subject, error))
    };
    let usual: HashMap<Subject, Id> = with_text.iter().filter_map(usual_error).collect();
    let key = |fault: &Fault<'_>| {
        let presumed = || usual.get(&fault.record.subject).copied().filter(|_| fault.is_unsure());
        match fault.error().filter(|error| recurring.contains(error)).or_else(presumed) {
            _ if fault.is_silent() => Key::Silent(fault.record.subject),
            Some(error) => Key::Error(error),
            None => Key::Varied(fault.record.subject),
        }
    };
    let cause = |(key, faults)| Cause::new(if let Key::Error(error) = key { Some(error) } else { None }, faults);
    group_by(faults.iter().copied(), key).into_iter().map(cause).collect()
}

use model::{History, Outcome};

use super::{Role, RunGroups, Silence};

/// The counts of one test. This is the only pass over every result, so it does little for each.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    results: [u32; 4],
    /// The results that are not of experiments: see [`RunGroups::is_heard`].
    heard: [u32; 4],
    /// The runs in which it ran and that count in a rate: the others, and those of a branch.
    runs: [u32; 2],
    /// The runs that name only their failures, and not this test.
    silent_passes: u32,
    /// The index of the newest run that names it as run, plus one.
    newest: u32,
}

impl Tally {
    pub(crate) fn count(&self, outcome: Outcome) -> usize {
        self.results[outcome as usize] as usize
    }

    pub(crate) fn heard(&self, outcome: Outcome) -> usize {
        self.heard[outcome as usize] as usize
    }

    /// On branches, and elsewhere.
    pub(crate) fn runs(&self) -> (usize, usize) {
        (self.runs[1] as usize, self.runs[0] as usize)
    }

    pub(crate) fn is_heard(&self) -> bool {
        self.heard != [0; 4]
    }

    pub(crate) fn silent_passes(&self) -> usize {
        self.silent_passes as usize
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.results == [0; 4]
    }

    pub(crate) fn newest_run(&self) -> Option<usize> {
        (self.newest as usize).checked_sub(1)
    }
}

pub(super) fn of(history: &History, groups: &RunGroups, silence: &Silence) -> Vec<Tally> {
    let mut tallies = vec![Tally::default(); history.tests.len()];
    for (index, stored) in history.runs.iter().enumerate() {
        let (role, newest) = (usize::from(groups.role_of_run(index) == Role::Branch), index as u32 + 1);
        let (is_heard, counts) = (groups.is_heard(index), groups.is_heard(index) && !silence.is_blind(index));
        for (test, outcome) in stored.tests.iter().zip(&stored.outcomes) {
            let tally = &mut tallies[*test as usize];
            tally.results[*outcome as usize] += 1;
            tally.heard[*outcome as usize] += u32::from(is_heard);
            if *outcome != Outcome::Skipped {
                tally.runs[role] += u32::from(counts && tally.newest != newest);
                tally.newest = newest;
            }
        }
        for test in silence.presumed_in(index, history) {
            let tally = &mut tallies[*test as usize];
            tally.silent_passes += u32::from(tally.newest != newest);
            tally.runs[role] += u32::from(counts && tally.newest != newest);
        }
    }
    tallies
}

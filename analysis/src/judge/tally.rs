use model::{History, Outcome};
use strum::EnumCount;

use super::{Lanes, Role, Silence};

/// The counts of one test. This is the only pass over every result, so it does little for each.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    results: [u32; 4],
    /// The runs in which it ran and that count in a rate, by role.
    runs: [u32; Role::COUNT],
    /// The runs that name only their failures, and not this test.
    silent_passes: u32,
    /// The index of the newest run that names it as run, plus one.
    newest: u32,
}

impl Tally {
    pub(crate) fn count(&self, outcome: Outcome) -> usize {
        self.results[outcome as usize] as usize
    }

    pub(crate) fn runs(&self, role: Role) -> usize {
        self.runs[role as usize] as usize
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

pub(super) fn of(history: &History, lanes: &Lanes, silence: &Silence) -> Vec<Tally> {
    let mut tallies = vec![Tally::default(); history.tests.len()];
    for (index, stored) in history.runs.iter().enumerate() {
        let (role, newest) = (lanes.role_of_run(index) as usize, index as u32 + 1);
        let counts = !silence.is_blind(index);
        for (test, outcome) in stored.tests.iter().zip(&stored.outcomes) {
            let tally = &mut tallies[*test as usize];
            tally.results[*outcome as usize] += 1;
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

//! What a test prints when it passes. Passes are too many to keep their output, so one is kept after each failure.

use std::{
    collections::BTreeMap,
    sync::{PoisonError, RwLock},
};

use model::{Evidence, Id};
use serde::{Deserialize, Serialize};

const MOST_TESTS: usize = 200;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Passes(RwLock<Kept>);

#[derive(Debug, Default, Serialize, Deserialize)]
struct Kept {
    /// By the test's fingerprint.
    tests: BTreeMap<Id, Sample>,
    changes: u64,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Sample {
    pass: Option<Evidence>,
    has_failed_since: bool,
    /// The count of changes at its last failure.
    failed_at: u64,
}

impl Passes {
    pub fn of(&self, test: Id) -> Option<Evidence> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).tests.get(&test)?.pass.clone()
    }

    pub(super) fn changes(&self) -> u64 {
        self.0.read().unwrap_or_else(PoisonError::into_inner).changes
    }

    pub(in crate::normalize) fn want(&self, test: Id) {
        let Kept { tests, changes } = &mut *self.0.write().unwrap_or_else(PoisonError::into_inner);
        *changes += 1;
        let sample = tests.entry(test).or_default();
        (sample.has_failed_since, sample.failed_at) = (true, *changes);
        if tests.len() > MOST_TESTS {
            let oldest = tests.iter().min_by_key(|(_, sample)| sample.failed_at).map(|(test, _)| *test);
            oldest.map(|test| tests.remove(&test));
        }
    }

    pub(in crate::normalize) fn offer(&self, test: Id, pass: impl FnOnce() -> Evidence) {
        if !self
            .0
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .tests
            .get(&test)
            .is_some_and(|own| own.has_failed_since)
        {
            return;
        }
        let pass = Some(pass());
        let Kept { tests, changes } = &mut *self.0.write().unwrap_or_else(PoisonError::into_inner);
        *changes += 1;
        tests.entry(test).and_modify(|sample| (sample.pass, sample.has_failed_since) = (pass, false));
    }
}

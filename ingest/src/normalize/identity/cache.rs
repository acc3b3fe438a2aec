//! Remembers what each case of a report stands for, so that the next run of the job need not work it out again.

use std::sync::{Arc, Mutex, PoisonError};

use foldhash::{HashMap, HashSet};
use model::{Id, Outcome, Test};

use super::{
    Scope,
    dialect::{self, Meaning},
    identities,
};
use crate::{Case, normalize::redact::Redactor};

/// What is remembered between runs: about 100 MB at the very most.
const MOST_CACHES: usize = 8;
const MOST_ROWS: usize = 30_000;
const MOST_SPELLINGS: usize = 2 * MOST_ROWS;
const READ_AHEAD: usize = 32;

#[derive(Clone, Debug)]
pub(in crate::normalize) enum Row {
    Test(Arc<Test>),
    /// Something of the whole suite or job.
    Other(Meaning),
}

#[derive(Debug)]
struct Entry {
    row: Row,
    /// Its identity as reported, where the stable one left something out.
    in_full: Option<Arc<Test>>,
    /// The number of the last run that had it.
    run: u32,
    /// The last spelling that was remembered for it, and the outcome in that.
    spelled: Option<(Id, Outcome)>,
}

/// The rows met so far. Each job reports the same ones in every run, so that most cases cost one hash.
#[derive(Debug, Default)]
pub(in crate::normalize) struct IdentityCache {
    positions: HashMap<Id, usize>,
    entries: Vec<Entry>,
    /// The place and outcome of the cases that need not be parsed again.
    spellings: HashMap<Id, (usize, Outcome)>,
    /// Where the next case is, if the report keeps the order of the first one.
    expected: usize,
    /// How many results the last run had.
    usual_size: usize,
    /// Counts the runs that have borrowed it.
    run: u32,
    /// This run has had one of the entries twice.
    has_repeats: bool,
    tests: HashSet<Id>,
    /// Tests that more than one reported name has led to.
    shared: HashSet<Id>,
}

/// A run borrows a cache for as long as it is built, so that threads meet twice a run and not once a case.
#[derive(Debug, Default)]
pub(in crate::normalize) struct IdentityCaches(Mutex<Vec<IdentityCache>>);

impl IdentityCaches {
    pub(in crate::normalize) fn borrow(&self) -> IdentityCache {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).pop().unwrap_or_default()
    }

    pub(in crate::normalize) fn give_back(&self, cache: IdentityCache) {
        let mut idle = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if idle.len() < MOST_CACHES && (1..=MOST_ROWS).contains(&cache.entries.len()) {
            idle.push(cache);
        }
    }
}

impl IdentityCache {
    /// Gives the number of results to expect.
    pub(in crate::normalize) fn begin_run(&mut self) -> usize {
        (self.run, self.has_repeats) = (self.run.wrapping_add(1), false);
        self.usual_size
    }

    pub(in crate::normalize) fn end_run(&mut self, size: usize) {
        self.usual_size = size;
    }

    /// False where no two cases of this run are of one test.
    pub(in crate::normalize) fn may_have_repeats(&self) -> bool {
        self.has_repeats || !self.shared.is_empty()
    }

    /// The row of a case, and its place in the cache.
    pub(in crate::normalize) fn find(&mut self, case: &Case, scope: &Scope, redactor: &Redactor) -> (Row, usize) {
        let place = self.place_of(case, scope, redactor);
        (self.row_at(place), place)
    }

    pub(in crate::normalize) fn remember(&mut self, spelling: Id, scope: &Scope, place: usize, outcome: Outcome) {
        let spelling = within(spelling, scope);
        // The reason for a skip may be new in every run.
        if self.spellings.len() == MOST_SPELLINGS {
            self.spellings.clear();
        }
        self.spellings.insert(spelling, (place, outcome));
        self.entries[place].spelled = Some((spelling, outcome));
    }

    /// The test of a case that was remembered, its place and its outcome.
    #[inline]
    pub(in crate::normalize) fn spelled(&mut self, spelling: Id, scope: &Scope) -> Option<(Arc<Test>, usize, Outcome)> {
        let spelling = within(spelling, scope);
        // The next entry is in the cache, and the map is not.
        let (place, outcome) = match self.entries.get(self.expected).and_then(|entry| entry.spelled) {
            Some((expected, outcome)) if expected == spelling => (self.expected, outcome),
            _ => *self.spellings.get(&spelling)?,
        };
        let Row::Test(test) = self.row_at(place) else { return None };
        Some((test, place, outcome))
    }

    #[inline]
    fn row_at(&mut self, place: usize) -> Row {
        if place == self.expected && place.is_multiple_of(READ_AHEAD) {
            self.read_ahead(place);
        }
        self.expected = place + 1;
        let entry = &mut self.entries[place];
        self.has_repeats |= std::mem::replace(&mut entry.run, self.run) == self.run;
        entry.row.clone()
    }

    /// Cloning a test waits for its count to arrive in the cache. Reading several first lets them arrive together.
    fn read_ahead(&self, from: usize) {
        for entry in self.entries[from..].iter().take(READ_AHEAD) {
            if let Row::Test(test) = &entry.row {
                std::hint::black_box(Arc::strong_count(test));
            }
        }
    }

    fn place_of(&mut self, case: &Case, scope: &Scope, redactor: &Redactor) -> usize {
        let key = within(Id::of([&*case.suite, &*case.classname, &case.name]), scope);
        *self.positions.entry(key).or_insert_with(|| {
            let entry = Entry::of(case, scope, redactor);
            if let Row::Test(test) = &entry.row
                && !self.tests.insert(test.fingerprint())
            {
                self.shared.insert(test.fingerprint());
            }
            self.entries.push(entry);
            self.entries.len() - 1
        })
    }

    /// Where paths of one run differ only in what was left out, that was a parameter. Returns the results, by
    /// position in `positions`, that take their full path back.
    pub(in crate::normalize) fn told_apart(&self, positions: &[usize]) -> Vec<(usize, Arc<Test>)> {
        if self.shared.is_empty() {
            return Vec::new();
        }
        let suspects = || {
            positions.iter().enumerate().filter_map(|(at, place)| match &self.entries[*place] {
                Entry { row: Row::Test(test), in_full, .. } if self.shared.contains(&test.fingerprint()) => {
                    Some((at, test.fingerprint(), in_full.as_ref().unwrap_or(test)))
                }
                _ => None,
            })
        };
        let mut firsts = HashMap::default();
        let clashing: HashSet<Id> = suspects()
            .filter(|(_, stable, full)| *firsts.entry(*stable).or_insert(full.fingerprint()) != full.fingerprint())
            .map(|(_, stable, _)| stable)
            .collect();
        suspects().filter(|(_, stable, _)| clashing.contains(stable)).map(|(at, _, full)| (at, full.clone())).collect()
    }
}

/// Both are hashes already.
#[inline]
fn within(id: Id, scope: &Scope) -> Id {
    Id::from_bits(id.to_bits() ^ scope.key.to_bits())
}

impl Entry {
    fn of(case: &Case, scope: &Scope, redactor: &Redactor) -> Self {
        let (path, as_reported) = (scope.path_of(case), Test::new(&*case.suite, &*case.classname, &case.name));
        let [stable, full] = identities(&path, redactor);
        let (row, in_full) = match dialect::meaning(&full) {
            Meaning::Row(kind) => {
                let former = (path != as_reported).then(|| identities(&as_reported, redactor));
                let finish = |test: Test, nth: usize| {
                    let test = test.with_kind(kind);
                    Arc::new(if let Some(former) = &former { test.formerly(&former[nth]) } else { test })
                };
                let in_full = (full != stable).then(|| finish(full, 1));
                (Row::Test(finish(stable, 0)), in_full)
            }
            other => (Row::Other(other), None),
        };
        Self { row, in_full, run: 0, spelled: None }
    }
}

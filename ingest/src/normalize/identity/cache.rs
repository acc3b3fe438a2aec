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

/// A cache holds this many rows, or the rows of this many runs where that is more, so no suite is too large for it.
const MOST_ROWS: usize = 30_000;
const MOST_RUNS_OF_ROWS: usize = 8;
const MOST_CACHES: usize = 8;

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
    /// The last spelling that was remembered for it, and the outcome in that.
    spelled: Option<(Id, Outcome)>,
}

/// The rows met so far. Each job reports the same ones in every run, so that most cases cost one hash.
#[derive(Debug, Default)]
pub(in crate::normalize) struct IdentityCache {
    positions: HashMap<Id, usize>,
    entries: Vec<Entry>,
    /// The place and outcome of the cases that need not be parsed again.
    spellings: HashMap<Id, (u32, Outcome)>,
    /// The place of the last case, and that of the next while the report keeps the order of the first one.
    last: usize,
    expected: Option<usize>,
    /// How many results the last run had.
    usual_size: usize,
    largest_size: usize,
    /// By place: whether this run has had it.
    seen: Vec<bool>,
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
        if cache.entries.len() > cache.most_rows() {
            tracing::debug!(names = cache.entries.len(), "few test names repeat, so they are read afresh");
        } else if idle.len() < MOST_CACHES && !cache.entries.is_empty() {
            idle.push(cache);
        }
    }
}

impl IdentityCache {
    /// Gives the number of results to expect.
    pub(in crate::normalize) fn begin_run(&mut self) -> usize {
        self.seen.fill(false);
        self.has_repeats = false;
        self.usual_size
    }

    pub(in crate::normalize) fn end_run(&mut self, size: usize) {
        (self.usual_size, self.largest_size) = (size, size.max(self.largest_size));
    }

    fn most_rows(&self) -> usize {
        MOST_ROWS.max(MOST_RUNS_OF_ROWS * self.largest_size)
    }

    /// False where no two cases of this run are of one test.
    pub(in crate::normalize) fn may_have_repeats(&self) -> bool {
        self.has_repeats || !self.shared.is_empty()
    }

    /// The row of a case, and its place in the cache.
    pub(in crate::normalize) fn find(&mut self, case: &Case, scope: &Scope, redactor: &Redactor) -> (Row, usize) {
        let place = self.place_of(case, scope, redactor);
        self.visit(place);
        (self.entries[place].row.clone(), place)
    }

    pub(in crate::normalize) fn remember(&mut self, spelling: Id, scope: &Scope, place: usize, outcome: Outcome) {
        let spelling = within(spelling, scope);
        // The reason for a skip may be new in every run.
        if self.spellings.len() >= 2 * self.entries.len().max(MOST_ROWS) {
            self.spellings.clear();
        }
        self.spellings.insert(spelling, (place as u32, outcome));
        self.entries[place].spelled = Some((spelling, outcome));
    }

    /// The place and the outcome of a case that was remembered.
    #[inline]
    pub(in crate::normalize) fn spelled(&mut self, spelling: Id, scope: &Scope) -> Option<(usize, Outcome)> {
        let spelling = within(spelling, scope);
        // Where the order is kept, the next entry is in the processor's cache, and the map is not.
        let (place, outcome) = match self.expected.and_then(|place| Some((place, self.entries.get(place)?.spelled?))) {
            Some((place, (expected, outcome))) if expected == spelling => (place, outcome),
            _ => self.spellings.get(&spelling).map(|(place, outcome)| (*place as usize, *outcome))?,
        };
        self.visit(place);
        Some((place, outcome))
    }

    #[inline]
    fn visit(&mut self, place: usize) {
        self.expected = Some(place + 1).filter(|_| std::mem::replace(&mut self.last, place) + 1 == place);
        self.has_repeats |= std::mem::replace(&mut self.seen[place], true);
    }

    /// Cloning a test waits for its count to arrive from memory. Reading all first lets them arrive together.
    pub(in crate::normalize) fn tests_at(&self, places: &[usize]) -> impl Iterator<Item = Option<Arc<Test>>> {
        let test = |place: &usize| if let Row::Test(test) = &self.entries[*place].row { Some(test) } else { None };
        std::hint::black_box(places.iter().filter_map(test).map(Arc::strong_count).sum::<usize>());
        places.iter().map(move |place| test(place).cloned())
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
            self.seen.push(false);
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
        Self { row, in_full, spelled: None }
    }
}

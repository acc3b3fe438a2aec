//! Test identity: which rows of a report are tests, and under what name each keeps its history.

use std::{
    borrow::Cow,
    sync::{Arc, Mutex, PoisonError},
};

use foldhash::{HashMap, HashSet};
use model::{Id, Outcome, Phase, Test};

use crate::{
    Case,
    console::printable,
    normalize::{names::without_random_parts, redact::Redactor, text::bounded},
};

const NAME_BYTES: usize = 2000;
/// What is remembered between runs: about 100 MB at the very most.
const MOST_ROSTERS: usize = 8;
const MOST_ROWS: usize = 30_000;
const MOST_SPELLINGS: usize = 2 * MOST_ROWS;
const READ_AHEAD: usize = 32;

#[derive(Clone, Debug)]
pub(super) enum Row {
    Test(Arc<Test>),
    /// Setup or cleanup of a whole suite.
    Node(Phase),
    /// The outcome of the job, dressed as a test.
    Summary,
}

#[derive(Debug)]
struct Entry {
    row: Row,
    /// The name as reported, where the stable one left something out.
    full_name: Option<Box<str>>,
    /// The last spelling that was remembered for it, and the outcome in that.
    spelled: Option<(Id, Outcome)>,
}

/// The rows met so far. Each job reports the same ones in every run, so that most cases cost one hash.
#[derive(Debug, Default)]
pub(super) struct Roster {
    places: HashMap<Id, usize>,
    entries: Vec<Entry>,
    /// The place and outcome of the cases that need not be parsed again.
    spellings: HashMap<Id, (usize, Outcome)>,
    /// Where the next case is, if the report keeps the order of the first one.
    expected: usize,
    /// How many results the last run had.
    pub(super) usual_size: usize,
    tests: HashSet<Id>,
    /// Tests that more than one reported name has led to.
    shared: HashSet<Id>,
}

/// A run borrows a roster for as long as it is built, so that threads meet twice a run and not once a case.
#[derive(Debug, Default)]
pub(in crate::normalize) struct Rosters(Mutex<Vec<Roster>>);

impl Rosters {
    pub(super) fn borrow(&self) -> Roster {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).pop().unwrap_or_default()
    }

    pub(super) fn give_back(&self, roster: Roster) {
        let mut idle = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if idle.len() < MOST_ROSTERS && (1..=MOST_ROWS).contains(&roster.entries.len()) {
            idle.push(roster);
        }
    }
}

impl Roster {
    /// The row of a case, and its place in the roster.
    pub(super) fn find(&mut self, case: &Case, redactor: &Redactor) -> (Row, usize) {
        let place = self.place_of(case, redactor);
        (self.row_at(place), place)
    }

    pub(super) fn remember(&mut self, spelling: Id, place: usize, outcome: Outcome) {
        // The reason for a skip may be new in every run.
        if self.spellings.len() == MOST_SPELLINGS {
            self.spellings.clear();
        }
        self.spellings.insert(spelling, (place, outcome));
        self.entries[place].spelled = Some((spelling, outcome));
    }

    /// The test of a case that was remembered, its place and its outcome.
    #[inline]
    pub(super) fn spelled(&mut self, spelling: Id) -> Option<(Arc<Test>, usize, Outcome)> {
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
        self.entries[place].row.clone()
    }

    /// Cloning a test waits for its count to arrive in the cache. Reading several first lets them arrive together.
    fn read_ahead(&self, from: usize) {
        for entry in self.entries[from..].iter().take(READ_AHEAD) {
            if let Row::Test(test) = &entry.row {
                std::hint::black_box(Arc::strong_count(test));
            }
        }
    }

    fn place_of(&mut self, case: &Case, redactor: &Redactor) -> usize {
        let key = Id::of([&*case.suite, &*case.classname, &case.name]);
        *self.places.entry(key).or_insert_with(|| {
            let entry = Entry::of(case, redactor);
            if let Row::Test(test) = &entry.row
                && !self.tests.insert(test.fingerprint())
            {
                self.shared.insert(test.fingerprint());
            }
            self.entries.push(entry);
            self.entries.len() - 1
        })
    }

    /// Where names of one run differ only in what was left out, that was a parameter. Returns the results, by
    /// position in `places`, that take their full name back.
    pub(super) fn told_apart(&self, places: &[usize]) -> Vec<(usize, Arc<Test>)> {
        if self.shared.is_empty() {
            return Vec::new();
        }
        let suspects = || {
            places.iter().enumerate().filter_map(|(at, place)| match &self.entries[*place] {
                Entry { row: Row::Test(test), full_name, .. } if self.shared.contains(&test.fingerprint()) => {
                    Some((at, test, full_name.as_deref()))
                }
                _ => None,
            })
        };
        let mut first_names = HashMap::default();
        let clashing: HashSet<Id> = suspects()
            .filter(|(_, test, name)| first_names.entry(test.fingerprint()).or_insert(*name) != name)
            .map(|(_, test, _)| test.fingerprint())
            .collect();
        suspects()
            .filter(|(_, test, _)| clashing.contains(&test.fingerprint()))
            .filter_map(|(at, test, name)| Some((at, Arc::new(Test::new(test.suite(), test.classname(), name?)))))
            .collect()
    }
}

impl Entry {
    fn of(case: &Case, redactor: &Redactor) -> Self {
        if let Some(row) = other_than_test(case) {
            return Self { row, full_name: None, spelled: None };
        }
        let clean = |text: &str| {
            let text = redactor.name(&printable(&bounded(text, NAME_BYTES * 4))).into_owned();
            bounded(text.trim(), NAME_BYTES).into_owned()
        };
        let name = clean(&case.name);
        let (full, is_ginkgo) = name.strip_prefix("[It] ").map_or((name.as_str(), false), |rest| (rest, true));
        let stable: Cow<'_, str> = without_random_parts(without_labels(full, is_ginkgo));
        let full_name = (stable != full).then(|| full.into());
        let test = Test::new(clean(&case.suite), clean(&case.classname), stable);
        Self { row: Row::Test(Arc::new(test)), full_name, spelled: None }
    }
}

/// Brackets at the end hold labels in Ginkgo. Elsewhere they hold parameters, apart from Kubernetes' own tags.
fn without_labels(mut name: &str, is_ginkgo: bool) -> &str {
    const TAGS: [&str; 10] = [
        "Conformance",
        "NodeConformance",
        "Serial",
        "Slow",
        "Disruptive",
        "Flaky",
        "LinuxOnly",
        "Early",
        "Late",
        "Alpha",
    ];
    const KEYS: [&str; 7] = ["sig-", "Suite:", "Skipped:", "Feature:", "NodeFeature:", "FeatureGate:", "Timeout:"];
    while let Some((rest, tag)) = name.strip_suffix(']').and_then(|rest| rest.rsplit_once('[')) {
        let well_known = TAGS.contains(&tag) || KEYS.iter().any(|key| tag.starts_with(key));
        let parameter = tag.contains(": ") || tag.contains(['=', '(', '"', ']']) || tag.parse::<f64>().is_ok();
        if !rest.ends_with([' ', ']']) || !(well_known || (is_ginkgo && !parameter)) {
            break;
        }
        name = rest.trim_end();
    }
    name
}

fn other_than_test(case: &Case) -> Option<Row> {
    let name = case.name.trim();
    let node = name.strip_prefix('[').and_then(|rest| rest.split_once(']')).map_or(name, |(node, _)| node);
    let classless = case.classname.is_empty() || case.classname == case.suite;
    let of_kubetest = matches!(&*case.classname, "e2e.go" | "kubetest2");
    Some(match node {
        "BeforeSuite" | "SynchronizedBeforeSuite" | "ReportBeforeSuite" => Row::Node(Phase::Setup),
        "AfterSuite" | "SynchronizedAfterSuite" | "ReportAfterSuite" | "DeferCleanup (Suite)" => {
            Row::Node(Phase::Cleanup)
        }
        "TestMain" | "build failed" | "setup failed" | "initializationError" => Row::Node(Phase::Setup),
        "Build" | "Stage" | "Extract" | "Up" | "IsUp" if of_kubetest => Row::Node(Phase::Setup),
        "Down" | "TearDown" | "DumpClusterLogs" if of_kubetest => Row::Node(Phase::Cleanup),
        _ if of_kubetest => Row::Summary,
        _ if name.contains("\"before all\" hook") => Row::Node(Phase::Setup),
        _ if name.contains("\"after all\" hook") => Row::Node(Phase::Cleanup),
        _ if classless && matches!(name.rsplit('.').next(), Some("Overall" | "Pod")) && !name.contains(' ') => {
            Row::Summary
        }
        _ => return None,
    })
}

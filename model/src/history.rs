use std::sync::Arc;

use foldhash::HashMap;

use crate::{Detail, Dimension, Failure, Id, Outcome, Repetition, Run, RunRecord, Step, Test};

/// A test's place in [`History::tests`].
pub type TestIndex = u32;

#[derive(Clone, Debug, PartialEq)]
pub struct StoredTest {
    pub id: Id,
    pub project: Arc<str>,
    pub test: Test,
    /// What it was stored as before its identity was read better. Those ids still lead to it.
    pub former: Vec<FormerName>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FormerName {
    pub id: Id,
    pub name: String,
}

/// A run with its results as columns, one entry for each result.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StoredRun {
    pub run: Run,
    /// Runs that ran the same tests share one list.
    pub tests: Arc<[TestIndex]>,
    pub outcomes: Vec<Outcome>,
    /// NaN where the report gave no time. Empty where the history was loaded without durations.
    pub durations_s: Vec<f32>,
    /// By position in the columns, ascending.
    pub details: Vec<(u32, Detail)>,
    /// See [`RunRecord::failures`].
    pub failures: Vec<Failure>,
}

/// One row of a [`StoredRun`].
#[derive(Clone, Copy, Debug)]
pub struct StoredResult<'a> {
    run: &'a StoredRun,
    position: usize,
}

impl StoredRun {
    /// The result at a position of the columns.
    pub fn result(&self, position: usize) -> StoredResult<'_> {
        StoredResult { run: self, position }
    }

    pub fn results(&self) -> impl Iterator<Item = StoredResult<'_>> {
        (0..self.outcomes.len()).map(|position| self.result(position))
    }

    /// The results that carry a failure, retried ones included.
    pub fn test_failures(&self) -> impl Iterator<Item = (StoredResult<'_>, &Failure)> {
        self.details.iter().filter_map(|(at, detail)| Some((self.result(*at as usize), detail.failure.as_ref()?)))
    }

    pub fn count(&self, outcome: Outcome) -> usize {
        // Summing in bytes lets the compiler compare a whole vector of outcomes at a time.
        let in_block = |block: &[Outcome]| block.iter().map(|each| u8::from(*each == outcome)).sum::<u8>();
        self.outcomes.chunks(128).map(|block| usize::from(in_block(block))).sum()
    }

    /// The same run with only some of its results.
    pub(crate) fn retaining(&self, keep: impl Fn(StoredResult<'_>) -> bool) -> Self {
        let kept: Vec<_> = self.results().filter(|result| keep(*result)).collect();
        Self {
            run: self.run.clone(),
            tests: kept.iter().map(|result| result.test()).collect(),
            outcomes: kept.iter().map(|result| result.outcome()).collect(),
            durations_s: kept.iter().filter_map(|result| self.durations_s.get(result.position).copied()).collect(),
            details: kept.iter().zip(0..).filter_map(|(result, at)| Some((at, result.detail()?.clone()))).collect(),
            failures: self.failures.clone(),
        }
    }
}

impl<'a> StoredResult<'a> {
    pub fn run(self) -> &'a Run {
        &self.run.run
    }

    pub fn test(self) -> TestIndex {
        self.run.tests[self.position]
    }

    pub fn outcome(self) -> Outcome {
        self.run.outcomes[self.position]
    }

    pub fn duration_s(self) -> Option<f64> {
        let seconds = self.run.durations_s.get(self.position).filter(|seconds| !seconds.is_nan())?;
        // Times are stored in milliseconds; the digits that widening would add are noise.
        Some((f64::from(*seconds) * 1000.0).round() / 1000.0)
    }

    pub fn detail(self) -> Option<&'a Detail> {
        let details = &self.run.details;
        details.binary_search_by_key(&self.position, |(at, _)| *at as usize).ok().map(|found| &details[found].1)
    }

    /// As [`Self::outcome`], but a failure whose retry has a result of its own counts as retried.
    pub fn final_outcome(self) -> Outcome {
        match self.outcome() {
            Outcome::Failed if self.detail().is_some_and(|own| own.repetition == Some(Repetition::UnjoinedRetry)) => {
                Outcome::Retried
            }
            outcome => outcome,
        }
    }

    pub fn failure(self) -> Option<&'a Failure> {
        self.detail()?.failure.as_ref()
    }

    pub fn steps(self) -> &'a [Step] {
        self.detail().map_or(&[], |detail| &detail.steps)
    }

    /// Its own region, or else its run's.
    pub fn region(self) -> Option<&'a Dimension> {
        self.detail().and_then(|detail| detail.region.as_ref()).or(self.run.run.region.as_ref())
    }

    /// The region, or another dimension, by name.
    pub fn dimension(self, name: &str) -> Option<&'a Dimension> {
        if name == "region" { self.region() } else { self.run().dimensions.get(name) }
    }
}

/// Runs, oldest first, and the tests that they name. Cheap to clone.
#[derive(Clone, Debug, Default)]
pub struct History {
    /// May hold tests that none of the runs has.
    pub tests: Arc<Vec<Arc<StoredTest>>>,
    pub runs: Vec<Arc<StoredRun>>,
}

impl History {
    pub fn new(tests: Arc<Vec<Arc<StoredTest>>>, mut runs: Vec<Arc<StoredRun>>) -> Self {
        fn order(run: &Run) -> impl Ord {
            (run.started, &run.key.job, run.key.build.len(), &run.key.build, run.key.attempt, run.qualifier)
        }
        runs.sort_by(|a, b| order(&a.run).cmp(&order(&b.run)));
        Self { tests, runs }
    }

    pub fn test(&self, index: TestIndex) -> &StoredTest {
        &self.tests[index as usize]
    }

    pub fn find_test(&self, id: Id) -> Option<TestIndex> {
        let find = |has: &dyn Fn(&StoredTest) -> bool| self.tests.iter().zip(0..).find(|(test, _)| has(test));
        let found = find(&|test| test.id == id).or_else(|| find(&|test| test.former.iter().any(|old| old.id == id)));
        found.map(|(_, index)| index)
    }

    pub fn find_run(&self, id: Id) -> Option<&Arc<StoredRun>> {
        self.runs.iter().rev().find(|stored| stored.run.id() == id)
    }

    /// The same tests, with only some of the runs.
    pub fn retaining(&self, keep: impl Fn(&Run) -> bool) -> Self {
        Self { tests: self.tests.clone(), runs: self.runs.iter().filter(|stored| keep(&stored.run)).cloned().collect() }
    }
}

/// A history of runs that were never stored, such as simulated ones.
impl FromIterator<RunRecord> for History {
    fn from_iter<I: IntoIterator<Item = RunRecord>>(records: I) -> Self {
        let (mut tests, mut indexes, mut runs) = (Vec::new(), HashMap::default(), Vec::new());
        for RunRecord { run, results, failures } in records {
            let (project, namespace) = run.scope();
            let mut index_of = |test: &Test| {
                *indexes.entry(test.id_in(project).within(namespace)).or_insert_with_key(|id| {
                    let (project, test, former) = (project.into(), test.clone(), Vec::new());
                    tests.push(Arc::new(StoredTest { id: *id, project, test, former }));
                    (tests.len() - 1) as TestIndex
                })
            };
            runs.push(Arc::new(StoredRun {
                tests: results.iter().map(|result| index_of(&result.test)).collect(),
                outcomes: results.iter().map(|result| result.outcome).collect(),
                durations_s: results.iter().map(|result| result.duration_s.map_or(f32::NAN, |s| s as f32)).collect(),
                details: results.into_iter().zip(0..).filter_map(|(result, at)| Some((at, *result.detail?))).collect(),
                run,
                failures,
            }));
        }
        Self::new(Arc::new(tests), runs)
    }
}

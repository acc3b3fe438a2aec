//! The four tables. Their columns' names, types and order are a promise to whoever queries the files: only append.

use model::{
    Detail, Diagnosis, Dimension, Failure, History, Id, Outcome, Repetition, Step, StoredResult, StoredRun, StoredTest,
    TestIndex,
};
use serde::{Deserialize, Serialize};

use super::buffer::{
    Cell,
    Kind::{self, Number, Text, Time, Whole},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Table {
    #[default]
    Results,
    Runs,
    Failures,
    Steps,
}

/// The column `detail`: what a result has besides its failure and its steps.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Particulars {
    pub region: Option<Dimension>,
    pub attempts: Vec<Outcome>,
    pub repetition: Option<Repetition>,
}

/// Equal for runs that list the same tests in the same order, and skipped the same ones.
pub fn shape_of(results: impl Iterator<Item = (Id, bool)>) -> Id {
    let bytes =
        results.flat_map(|(test, is_skipped)| test.to_bits().to_le_bytes().into_iter().chain([is_skipped.into()]));
    Id::of([Vec::from_iter(bytes)])
}

#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    pub(super) stored: &'a StoredRun,
    /// Of the result in its run. Below zero for a failure of the job itself, and none for the job's own steps.
    position: Option<i64>,
    detail: Option<&'a Detail>,
    failure: Option<&'a Failure>,
    step: Option<(usize, &'a Step)>,
}

impl<'a> Row<'a> {
    fn result(&self) -> Option<StoredResult<'a>> {
        Some(self.stored.result(usize::try_from(self.position?).ok()?))
    }

    pub(super) fn test(&self) -> Option<TestIndex> {
        self.result().map(StoredResult::test)
    }

    fn of_failure(&self, cell: impl FnOnce(&Failure) -> Option<Cell>) -> Cell {
        self.failure.and_then(cell).into()
    }

    fn of_diagnosis(&self, text: fn(&Diagnosis) -> &Option<String>) -> Cell {
        self.of_failure(|own| text(own.diagnosis()).as_ref().map(Cell::text))
    }

    fn of_step(&self, cell: fn(&Step) -> Option<Cell>) -> Cell {
        self.step.and_then(|(_, step)| cell(step)).into()
    }
}

/// What a column's value depends on, and so how often it is worked out.
pub(super) enum Source {
    Run(fn(&StoredRun, &History) -> Cell),
    Test(fn(&StoredTest) -> Cell),
    Row(fn(&Row<'_>) -> Cell),
}

type Column = (&'static str, Kind, Source);

fn optional(text: Option<impl ToString>) -> Cell {
    text.map(Cell::text).into()
}

fn count(stored: &StoredRun, outcome: Outcome) -> Cell {
    Cell::Whole(stored.count(outcome) as i64)
}

const PROJECT: Column = ("project", Text, Source::Run(|own, _| Cell::text(&own.run.key.project)));
const JOB: Column = ("job", Text, Source::Run(|own, _| Cell::text(&own.run.key.job)));
const BUILD: Column = ("build", Text, Source::Run(|own, _| Cell::text(&own.run.key.build)));
const ATTEMPT: Column = ("attempt", Whole, Source::Run(|own, _| Cell::Whole(own.run.key.attempt.into())));
const RUN_ID: Column = ("run_id", Text, Source::Run(|own, _| Cell::text(own.run.id())));
const STARTED: Column = ("started", Time, Source::Run(|own, _| Cell::Whole(own.run.started.timestamp_millis())));
const TRIGGER: Column = ("trigger", Text, Source::Run(|own, _| Cell::text(own.run.trigger)));
const RUN_OUTCOME: Column = ("run_outcome", Text, Source::Run(|own, _| Cell::text(own.run.outcome)));
const BRANCH: Column = ("branch", Text, Source::Run(|own, _| optional(own.run.branch.as_ref())));
const COMMIT: Column = ("commit", Text, Source::Run(|own, _| optional(own.run.commit.as_ref())));
const REPOSITORY: Column = ("repository", Text, Source::Run(|own, _| optional(own.run.repository.as_ref())));
const REPORTS: Column = ("reports", Text, Source::Run(|own, _| Cell::text(own.run.reports)));
const PR: Column = (
    "pr",
    Whole,
    Source::Run(|own, _| own.run.pull.as_ref().map(|pull| Cell::Whole(pull.number.cast_signed())).into()),
);
const DIMENSIONS: Column = (
    "dimensions",
    Text,
    Source::Run(|own, _| {
        Cell::text(serde_json::Value::from_iter(
            own.run.dimensions.iter().map(|(name, own)| (name, own.value.as_str())),
        ))
    }),
);
const REGION: Column = (
    "region",
    Text,
    Source::Row(|row| {
        let own = row.detail.and_then(|detail| detail.region.as_ref());
        optional(own.or(row.stored.run.region.as_ref()).map(|region| &region.value))
    }),
);
const TEST: Column = ("test", Text, Source::Test(|own| Cell::text(own.test.name())));
const TEST_ID: Column = ("test_id", Text, Source::Test(|own| Cell::text(own.id)));
const POSITION: Column = ("position", Whole, Source::Row(|row| row.position.map(Cell::Whole).into()));
const CATEGORY: Column =
    ("category", Text, Source::Row(|row| row.of_failure(|own| Some(Cell::word(own.category().into())))));
const CLUSTER: Column = ("cluster", Text, Source::Row(|row| optional(row.failure.map(Failure::cluster_id))));
const SIGNATURE: Column = ("signature", Text, Source::Row(|row| optional(row.failure.map(Failure::signature))));
const MESSAGE: Column = ("message", Text, Source::Row(|row| optional(row.failure.map(|own| &own.message))));

#[rustfmt::skip]
const RESULTS: &[Column] = &[
    PROJECT, JOB, BUILD, ATTEMPT, RUN_ID, STARTED, TRIGGER, RUN_OUTCOME, BRANCH, COMMIT, PR, REGION, DIMENSIONS,
    ("suite", Text, Source::Test(|own| Cell::text(own.test.suite()))),
    ("classname", Text, Source::Test(|own| Cell::text(own.test.classname()))),
    TEST,
    ("outcome", Text, Source::Row(|row| row.result().map(|own| Cell::word(own.outcome().into())).into())),
    ("duration_s", Number, Source::Row(|row| row.result().and_then(StoredResult::duration_s).map(Cell::Number).into())),
    CATEGORY, CLUSTER, MESSAGE, REPOSITORY,
    ("variant", Text, Source::Test(|own| optional(own.test.variant()))),
    TEST_ID,
    ("kind", Whole, Source::Test(|own| Cell::Whole(own.test.kind() as i64))),
    POSITION, REPORTS, SIGNATURE,
    ("detail", Text, Source::Row(|row| row.detail.and_then(particulars).into())),
];

#[rustfmt::skip]
const RUNS: &[Column] = &[
    PROJECT, JOB, BUILD, ATTEMPT, RUN_ID, STARTED, TRIGGER, RUN_OUTCOME, BRANCH, COMMIT, PR, REGION, DIMENSIONS,
    REPOSITORY, REPORTS,
    ("origin", Text, Source::Run(|own, _| Cell::text(own.run.origin))),
    ("duration_s", Number, Source::Run(|own, _| own.run.duration_s.map(Cell::Number).into())),
    ("url", Text, Source::Run(|own, _| optional(own.run.url.as_ref()))),
    ("passed", Whole, Source::Run(|own, _| count(own, Outcome::Passed))),
    ("failed", Whole, Source::Run(|own, _| count(own, Outcome::Failed))),
    ("skipped", Whole, Source::Run(|own, _| count(own, Outcome::Skipped))),
    ("retried", Whole, Source::Run(|own, _| count(own, Outcome::Retried))),
    ("failures", Whole, Source::Run(|own, _| Cell::Whole((own.failures.len() + own.test_failures().count()) as i64))),
    ("shape", Text, Source::Run(shape)),
    ("record", Text, Source::Run(|own, _| Cell::json(&own.run))),
];

#[rustfmt::skip]
const FAILURES: &[Column] = &[
    PROJECT, JOB, RUN_ID, STARTED, TRIGGER, BRANCH, REPOSITORY, REGION, TEST_ID, TEST, POSITION,
    CATEGORY, CLUSTER, SIGNATURE, MESSAGE,
    ("root_cause", Text, Source::Row(|row| row.of_failure(|own| Some(Cell::text(&own.root_cause.as_ref()?.excerpt))))),
    ("phase", Text, Source::Row(|row| optional(row.failure.map(|own| own.phase)))),
    ("step", Text, Source::Row(|row| row.of_failure(|own| own.step.as_ref().map(Cell::text)))),
    ("code", Text, Source::Row(|row| row.of_diagnosis(|own| &own.code))),
    ("sku", Text, Source::Row(|row| row.of_diagnosis(|own| &own.sku))),
    ("timeout_s", Number, Source::Row(|row| row.of_failure(|own| own.symptom.timeout_s.map(Cell::Number)))),
    ("record", Text, Source::Row(|row| row.of_failure(|own| Some(Cell::json(&Failure { evidence: None, ..own.clone() }))))),
    ("evidence", Text, Source::Row(|row| row.of_failure(|own| own.evidence.as_ref().map(Cell::json)))),
];

#[rustfmt::skip]
const STEPS: &[Column] = &[
    PROJECT, JOB, RUN_ID, STARTED, TRIGGER, BRANCH, REPOSITORY, REGION, TEST_ID, TEST, POSITION,
    ("number", Whole, Source::Row(|row| row.step.map(|(number, _)| Cell::Whole(number as i64)).into())),
    ("step", Text, Source::Row(|row| row.of_step(|own| Some(Cell::text(&own.text))))),
    ("outcome", Text, Source::Row(|row| row.of_step(|own| Some(Cell::word(if own.failed { "failed" } else { "passed" }))))),
    ("duration_s", Number, Source::Row(|row| row.of_step(|own| own.duration_s.map(Cell::Number)))),
    ("limit_s", Number, Source::Row(|row| row.of_step(|own| own.limit_s.map(Cell::Number)))),
];

fn particulars(Detail { region, attempts, repetition, .. }: &Detail) -> Option<Cell> {
    let own = Particulars { region: region.clone(), attempts: attempts.clone(), repetition: *repetition };
    (own != Particulars::default()).then(|| Cell::json(&own))
}

fn shape(stored: &StoredRun, history: &History) -> Cell {
    Cell::text(shape_of(stored.results().map(|own| (history.test(own.test()).id, own.outcome() == Outcome::Skipped))))
}

impl Table {
    pub const ALL: [Self; 4] = [Self::Results, Self::Failures, Self::Steps, Self::Runs];

    pub fn columns(self) -> impl Iterator<Item = (&'static str, Kind)> {
        self.sources().iter().map(|(name, kind, _)| (*name, *kind))
    }

    pub(super) fn sources(self) -> &'static [Column] {
        match self {
            Self::Results => RESULTS,
            Self::Runs => RUNS,
            Self::Failures => FAILURES,
            Self::Steps => STEPS,
        }
    }

    pub(super) fn rows(self, stored: &StoredRun) -> Vec<Row<'_>> {
        let of_run = Row { stored, position: None, detail: None, failure: None, step: None };
        let of_result = |position: i64| {
            let detail = stored.result(position as usize).detail();
            Row { position: Some(position), detail, failure: detail.and_then(|own| own.failure.as_ref()), ..of_run }
        };
        let detailed = stored.details.iter().map(|(position, _)| of_result((*position).into()));
        match self {
            Self::Results => (0..stored.outcomes.len() as i64).map(of_result).collect(),
            Self::Runs => vec![of_run],
            Self::Failures => {
                let of_job = |(own, nth): (_, i64)| Row { position: Some(-nth), failure: Some(own), ..of_run };
                stored
                    .failures
                    .iter()
                    .zip(1..)
                    .map(of_job)
                    .chain(detailed.filter(|row| row.failure.is_some()))
                    .collect()
            }
            Self::Steps => {
                let owners = [of_run].into_iter().chain(detailed);
                let owners = owners.map(|row| (row, row.detail.map_or(&stored.run.steps, |detail| &detail.steps)));
                owners
                    .flat_map(|(row, all)| all.iter().enumerate().map(move |own| Row { step: Some(own), ..row }))
                    .collect()
            }
        }
    }
}

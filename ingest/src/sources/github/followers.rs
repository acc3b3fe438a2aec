//! Jobs that only follow others: one that sums their outcomes up, and one that uploads their reports again.

use foldhash::HashSet;
use model::{Category, Outcome, Phase, Reports, RunOutcome, RunRecord, TestResult};

use super::{
    definition::Definition,
    matrix::JobName,
    wire::{Job, has_any},
};

/// A job that only looks at how others ended takes no longer than this.
const SUMMARY_S: f64 = 120.0;

/// Whether `job` began only once `other` had ended, and was meant to.
fn follows(job: &Job, other: &Job, definition: &Definition) -> bool {
    let is_after = other.completed_at.zip(job.started_at).is_some_and(|(end, start)| end <= start);
    let is_another = || JobName::parse(&job.name).base != JobName::parse(&other.name).base;
    is_after
        && other.run_attempt <= job.run_attempt
        && definition.waits_for(&job.name, &other.name).unwrap_or_else(is_another)
}

/// Whether it takes what earlier jobs uploaded, and runs no tests itself.
pub(super) fn is_collector(job: &Job, jobs: &[Job], definition: &Definition) -> bool {
    (is_merger(job) || job.steps().any(|step| has_any(&step.name, &["download"])))
        && !job.steps().any(|step| step.runs_tests())
        && jobs.iter().any(|other| follows(job, other, definition))
}

fn is_merger(job: &Job) -> bool {
    job.steps().map(|step| &step.name).chain([&job.name]).any(|name| has_any(name, &["merge", "combine"]))
}

/// Whether it ran although one of the `causes` that it waits for did not pass, and is too short to have done more than
/// say so.
pub(super) fn sums_up_failure(job: &Job, causes: &[&Job], definition: &Definition) -> bool {
    const NAMES: [&str; 10] =
        ["green", "success", "status", "summary", "result", "gate", "required", "conclusion", "passed", "complete"];
    let was_run_again = |other: &Job| {
        let is_between = |later: &Job| (other.run_attempt + 1..=job.run_attempt).contains(&later.run_attempt);
        causes.iter().any(|later| later.name == other.name && is_between(later))
    };
    // Without the workflow's file, a job that started late may only have been waiting for a runner.
    let is_cause = |other: &&Job| {
        !other.has_passed()
            && !was_run_again(other)
            && follows(job, other, definition)
            && (definition.waits_for(&job.name, &other.name).is_some() || has_any(&job.name, &NAMES))
    };
    (is_merger(job) || job.duration_s().is_some_and(|seconds| seconds <= SUMMARY_S)) && causes.iter().any(is_cause)
}

/// Takes from each collector the results that are another run's. Each run comes with the last of its jobs.
pub(super) fn return_collected(runs: &mut [(&Job, RunRecord)], jobs: &[Job], definition: &Definition) {
    for at in (0..runs.len()).filter(|at| is_collector(runs[*at].0, jobs, definition)).collect::<Vec<_>>() {
        let (collector, mut results) = (runs[at].0, std::mem::take(&mut runs[at].1.results));
        let sources: Vec<usize> =
            (0..runs.len()).filter(|other| follows(collector, runs[*other].0, definition)).collect();
        // Merging writes a report anew, and may round its times.
        let is_exact = !is_merger(collector);
        let mark = |result: &TestResult| {
            (result.test.fingerprint(), is_exact.then(|| (result.outcome, result.duration_s.map(f64::to_bits))))
        };
        let reported =
            sources.iter().map(|source| &runs[*source].1).filter(|record| record.run.reports == Reports::Whole);
        let originals: HashSet<_> = reported.flat_map(|record| &record.results).map(mark).collect();
        let count = results.len();
        results.retain(|result| !originals.contains(&mark(result)));

        // Playwright's shards, for one, leave reports that only the merging job makes readable.
        let lacks_reports = |source: &&usize| {
            let (job, record) = &runs[**source];
            record.run.reports != Reports::Whole
                && job.run_attempt == collector.run_attempt
                && job.steps().any(|step| step.runs_tests())
        };
        if let [&only] = sources.iter().filter(lacks_reports).collect::<Vec<_>>()[..]
            && !is_exact
            && !results.is_empty()
        {
            let reports = runs[at].1.run.reports;
            adopt(&mut runs[only].1, std::mem::take(&mut results), reports);
        }
        let record = &mut runs[at].1;
        if results.is_empty() && count > 0 {
            record.run.reports = Reports::None;
        }
        record.results = results;
    }
}

fn adopt(record: &mut RunRecord, results: Vec<TestResult>, reports: Reports) {
    let named: HashSet<_> = results.iter().map(|result| result.test.fingerprint()).collect();
    record.results.retain(|result| !named.contains(&result.test.fingerprint()));
    if record.run.outcome == RunOutcome::Failed && results.iter().any(|result| result.outcome == Outcome::Failed) {
        // The failure of the step that ran the tests stood in for theirs.
        let is_of_service = |category| matches!(category, Category::RunnerLost | Category::Timeout);
        record.failures.retain(|failure| failure.phase != Phase::Body || is_of_service(failure.category()));
    }
    record.results.extend(results);
    record.run.reports = reports;
}

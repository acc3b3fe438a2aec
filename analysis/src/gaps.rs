//! What a team's runs cannot answer, and the smallest change that would let them.

use std::sync::Arc;

use model::{Failure, Origin, Outcome, Reports, RunOutcome, StoredResult, StoredRun, text};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Analysis, UnstableNames, group_by, judge::MIN_RUNS};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum GapKind {
    NoRuns,
    Source,
    Permission,
    ShortRetention,
    NoReports,
    LostReports,
    UnstableNames,
    FewRuns,
    NoBranchRuns,
    NoCommits,
    NoDurations,
    NoStepTimings,
    NoRegions,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Gap {
    pub kind: GapKind,
    /// It keeps back an answer now. Otherwise it would do so only for kinds of failure that have not been seen.
    pub matters_now: bool,
    /// The question that cannot be answered.
    pub question: String,
    pub why: String,
    pub change: String,
}

impl Gap {
    /// One that matters now.
    pub fn new(kind: GapKind, question: &str, why: impl Into<String>, change: impl Into<String>) -> Self {
        Self { kind, matters_now: true, question: question.into(), why: why.into(), change: change.into() }
    }

    pub fn no_runs() -> Self {
        let change = "Run `flakescope init` in a checkout, `flakescope sync` if there is a config already, or \
                      `flakescope ingest junit` on your reports.";
        Self::new(GapKind::NoRuns, "Which tests fail, and why?", "No stored run matches.", change)
    }
}

/// One job's runs.
struct Job<'a> {
    name: &'a str,
    runs: Vec<&'a Arc<StoredRun>>,
}

impl Job<'_> {
    fn results(&self) -> impl Iterator<Item = StoredResult<'_>> {
        self.runs.iter().flat_map(|stored| stored.results())
    }

    fn failures(&self) -> impl Iterator<Item = &Failure> {
        self.runs.iter().flat_map(|stored| stored.test_failures().map(|(_, failure)| failure).chain(&stored.failures))
    }

    fn has_tests(&self) -> bool {
        self.runs.iter().any(|stored| !stored.outcomes.is_empty())
    }

    fn times_out(&self) -> bool {
        self.runs
            .iter()
            .flat_map(|stored| stored.test_failures())
            .any(|(_, failure)| failure.symptom.category.is_timeout())
    }

    fn has_durations(&self) -> bool {
        self.results().any(|result| result.outcome() == Outcome::Passed && result.duration_s().is_some())
    }

    fn has_step_timings(&self) -> bool {
        let mut detailed = self.runs.iter().flat_map(|own| own.details.iter().map(|(at, _)| own.result(*at as usize)));
        detailed.any(|own| own.outcome() == Outcome::Passed && own.steps().iter().any(|step| step.duration_s.is_some()))
    }

    fn is_from(&self, origin: Origin) -> bool {
        self.runs.iter().all(|stored| stored.run.origin == origin)
    }
}

/// Their names for a sentence. None where there are none.
fn named<'a>(jobs: impl Iterator<Item = &'a Job<'a>>) -> Option<String> {
    Some(text::first_few(jobs.map(|job| job.name.to_owned()), "job")).filter(|names| !names.is_empty())
}

impl Analysis {
    /// Those that matter now come first. The history must have been loaded with durations.
    pub fn gaps(&self, unstable_names: Option<&UnstableNames>) -> Vec<Gap> {
        let runs = self.history.runs.iter().filter(|stored| !stored.run.secondary);
        let by_job = group_by(runs, |stored: &&Arc<StoredRun>| stored.run.key.job.as_str());
        let jobs = Vec::from_iter(by_job.into_iter().map(|(name, runs)| Job { name, runs }));
        if jobs.is_empty() {
            return vec![Gap::no_runs()];
        }
        let names = unstable_names.map(|names| {
            Gap::new(GapKind::UnstableNames, "How often do these tests flake?", names.evidence(), UnstableNames::ADVICE)
        });
        let checks = [no_reports, lost_reports, few_runs, no_branch_runs, no_commits, no_durations, no_step_timings];
        let mut gaps = Vec::from_iter(checks.iter().filter_map(|check| check(&jobs)).chain(names));
        gaps.extend(self.no_regions(&jobs));
        gaps.sort_by_key(|gap| !gap.matters_now);
        gaps
    }

    fn no_regions(&self, jobs: &[Job<'_>]) -> Option<Gap> {
        let coverage = self.region_coverage();
        let of_clouds = jobs.iter().flat_map(Job::failures).filter(|own| own.diagnosis().provider.is_some()).count();
        let known = text::share(coverage.with_region, coverage.with_region + coverage.without_region);
        let mut why = format!("The region is known for {known} results.");
        if of_clouds > 0 {
            why += &format!(" A cloud provider is named in {}.", text::count(of_clouds, "failure"));
        }
        let change = "If the tests run in a cloud, print a line such as `REGION=eastus` at the start of the job, or pass \
                      --region with the reports.";
        let gap = Gap::new(GapKind::NoRegions, "Does a region cause the failures?", why, change);
        (coverage.without_region > coverage.with_region).then_some(Gap { matters_now: of_clouds > 0, ..gap })
    }
}

fn no_reports(jobs: &[Job<'_>]) -> Option<Gap> {
    let has_none = !jobs.iter().any(Job::has_tests);
    let lacks = |job: &&Job<'_>| has_none || !job.has_tests() && job.failures().any(Failure::hides_tests);
    let why = format!("No report or log names a test in {}.", named(jobs.iter().filter(lacks))?);
    let change = match jobs.iter().filter(lacks).any(|job| job.is_from(Origin::GitHub)) {
        true => format!("Have the test runner write JUnit XML, and add this step after it: {}", Failure::UPLOAD_STEP),
        false => "Have the test runner write JUnit XML. On Prow, the file is $ARTIFACTS/junit_NAME.xml.".into(),
    };
    Some(Gap::new(GapKind::NoReports, "Which tests fail?", why, change))
}

fn lost_reports(jobs: &[Job<'_>]) -> Option<Gap> {
    let red = || jobs.iter().flat_map(|job| &job.runs).filter(|stored| stored.run.outcome == RunOutcome::Failed);
    let is_lost = |stored: &&&Arc<StoredRun>| {
        stored.run.outcome == RunOutcome::Failed && matches!(stored.run.reports, Reports::Lost | Reports::Partial)
    };
    let names = named(jobs.iter().filter(|job| job.runs.iter().any(|stored| is_lost(&stored))))?;
    let (lost, all) = (red().filter(is_lost).count(), red().count());
    let has_expired = |stored: &&&Arc<StoredRun>| stored.run.problems.iter().any(|own| own.what.contains("expired"));
    let (how, change) = match 2 * red().filter(is_lost).filter(has_expired).count() > lost {
        true => ("had expired", "Raise `retention-days` in the step that uploads them, or sync more often."),
        false => (
            "are missing or cut off",
            "Upload them also when the tests fail, which on GitHub takes `if: always()`. Choose \"Re-run failed jobs\" \
             there, since \"Re-run all jobs\" deletes artifacts.",
        ),
    };
    let why = format!("The reports of {} red runs {how}, in {names}.", text::share(lost, all));
    Some(Gap {
        matters_now: 10 * lost > all,
        ..Gap::new(GapKind::LostReports, "Which tests made these runs red?", why, change)
    })
}

fn few_runs(jobs: &[Job<'_>]) -> Option<Gap> {
    let tested = || jobs.iter().filter(|job| job.has_tests());
    let is_short = |job: &&Job<'_>| job.runs.len() < MIN_RUNS;
    let why = format!(
        "A test needs {MIN_RUNS} runs to be judged, and fewer are stored for {}.",
        named(tested().filter(is_short))?
    );
    let change =
        "Store older runs and ask with --days, or run the job more often. For a source, raise its `days` and sync.";
    let gap = Gap::new(GapKind::FewRuns, "Is a test healthy or flaky?", why, change);
    Some(Gap { matters_now: 2 * tested().filter(is_short).count() > tested().count(), ..gap })
}

fn no_branch_runs(jobs: &[Job<'_>]) -> Option<Gap> {
    let is_of_branch = |stored: &&Arc<StoredRun>| stored.run.speaks_for_branch() && stored.run.branch.is_some();
    let lacks = |job: &&Job<'_>| job.has_tests() && !job.runs.iter().any(is_of_branch);
    let why = format!("No run of {} tested a named branch as it is.", named(jobs.iter().filter(lacks))?);
    let change = "Run the job on a schedule or after each merge too. If it does already, name the branch with --branch or \
                  the source's `branch`, or add its GitHub event to the source's `branch_events`.";
    let gap =
        Gap::new(GapKind::NoBranchRuns, "Is the branch healthy, and did a pull request cause a failure?", why, change);
    Some(Gap { matters_now: !jobs.iter().flat_map(|job| &job.runs).any(is_of_branch), ..gap })
}

fn no_commits(jobs: &[Job<'_>]) -> Option<Gap> {
    let has_commit = |stored: &&Arc<StoredRun>| stored.run.commit.is_some() || stored.run.pull_head().is_some();
    let lacking = || jobs.iter().filter(|job| job.has_tests() && !job.runs.iter().any(has_commit));
    let why = format!("The runs of {} name no commit.", named(lacking())?);
    let change = "Pass --commit with the reports. For TestGrid, set `follow = true`.";
    let gap = Gap::new(GapKind::NoCommits, "Which commits broke a test?", why, change);
    Some(Gap { matters_now: lacking().any(|job| job.failures().next().is_some()), ..gap })
}

fn no_durations(jobs: &[Job<'_>]) -> Option<Gap> {
    let lacking = || jobs.iter().filter(|job| job.has_tests() && !job.has_durations());
    let why = format!("No passing test has a duration in {}.", named(lacking())?);
    let change = match lacking().all(|job| job.is_from(Origin::TestGrid)) {
        true => "Set `follow = true` on the source, or pass --follow, to read each build from its Prow bucket.",
        false => "Upload a JUnit report from passing runs too. A log names only the failures.",
    };
    let gap = Gap::new(GapKind::NoDurations, "Is a timeout too short, and did a test get slower?", why, change);
    Some(Gap { matters_now: lacking().any(Job::times_out), ..gap })
}

fn no_step_timings(jobs: &[Job<'_>]) -> Option<Gap> {
    let lacking = || jobs.iter().filter(|job| job.has_durations() && !job.has_step_timings());
    let (names, matters_now) = match named(lacking().filter(|job| job.times_out())) {
        Some(names) => (format!("{names}, where tests time out"), true),
        None => (named(lacking())?, false),
    };
    let why = format!("Only whole tests are timed in {names}.");
    let change = "With Ginkgo 2, put `By(\"…\")` before each wait, and keep the timeline of passing specs in the report. \
                  With other runners, give a long wait a test of its own.";
    Some(Gap {
        matters_now,
        ..Gap::new(GapKind::NoStepTimings, "Is the limit of a wait inside a test too short?", why, change)
    })
}

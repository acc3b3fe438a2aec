//! `flakescope exec`. Whatever goes wrong with flakescope itself, the command's own status stands.

use std::{collections::HashSet, ffi::OsString, time::Duration};

use analysis::quarantine::{Examination, Examined, FailedTest};
use anyhow::{Context, Result, ensure};
use chrono::Utc;
use ingest::{normalize::Rerun, sources::files};
use model::{Dimension, Outcome, Test, TestKind, text};
use remote::Method;
use runner::{Attempt, Extent, Wrapped};

use super::{board, output::Exit, upload};
use crate::{
    backend::Backend,
    questions::Params,
    run_args::{DimensionArgs, OutcomeArg, RunArgs},
    services::Services,
};

pub(super) const EXAMPLES: &str = "\
Examples:
  flakescope exec -- pytest tests/
  flakescope exec --retry 2 --vet 10 -- npx playwright test
  flakescope exec --reports 'out/**/*.xml' -- make test

Exits 0 where every failure passed on a retry or is a quarantined test's known failure, 1 where --vet finds a new test
flaky, and otherwise with the command's own status.";

/// More failures than this are no flakes, and more names might not fit on a command line.
const MOST_TESTS: usize = 100;
const PASSES: [Outcome; 2] = [Outcome::Passed, Outcome::Retried];
const RAN: [Outcome; 3] = [Outcome::Passed, Outcome::Retried, Outcome::Failed];
/// For each request to a server, so that one that hangs does not hold up CI.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where the command writes its reports [default: ask a known runner for one, or look for new ones]
    #[arg(long, value_name = "GLOB")]
    reports: Option<String>,
    /// Run the tests that failed again, up to this many times
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u8).range(..=99))]
    retry: u8,
    /// Run the tests that the branch has never seen this many more times, and fail if one flakes
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u8).range(..=99))]
    vet: u8,
    #[command(flatten)]
    dimensions: DimensionArgs,
    #[command(flatten)]
    run: RunArgs,
    /// The test command, after --
    #[arg(required = true, last = true, value_name = "COMMAND", help_heading = "Arguments")]
    command: Vec<OsString>,
}

struct Exec<'a> {
    services: &'a Services,
    backend: Result<Backend>,
    wrapped: Wrapped,
    run: RunArgs,
    was_interrupted: bool,
}

fn say(line: impl std::fmt::Display) {
    board::say(&format!("flakescope: {line}"));
}

fn names(tests: &[&Test]) -> String {
    text::first_few(tests.iter().map(|test| format!("\"{}\"", text::elide(&test.title(), 120))), "test")
}

pub(super) async fn command(services: &Services, backend: Result<Backend>, args: Args) -> Result<Exit> {
    let Args { reports, retry, vet, dimensions, run, command } = args;
    let wrapped = Wrapped::new(command, reports, vet > 0, services.ingestion.recorder.normalizer().clone())?;
    let (run, started) = (run.or_from_environment(&dimensions), Utc::now());
    let mut exec = Exec { services, backend, wrapped, run, was_interrupted: false };
    let first = exec.wrapped.run().await?;
    exec.was_interrupted = first.was_interrupted;
    let status = exec.settle(&first, retry, vet).await.unwrap_or_else(|error| {
        say(format!("warning: {error:#}"));
        // Tests that were to be vetted, and were not, have not passed.
        if exec.was_interrupted { first.status.max(1) } else { first.status }
    });
    exec.run.started.get_or_insert(started);
    exec.run.duration_s = exec.run.duration_s.or((Utc::now() - started)
        .num_seconds()
        .try_into()
        .ok()
        .filter(|seconds: &u32| *seconds > 0));
    exec.run.outcome = Some(match status {
        _ if exec.was_interrupted => OutcomeArg::Aborted,
        0 => OutcomeArg::Passed,
        _ => OutcomeArg::Failed,
    });
    if let Err(error) = exec.store(dimensions).await {
        say(format!("warning: the results are not stored: {error:#}"));
    }
    Ok(Exit::Status(status))
}

impl Exec<'_> {
    /// The status to exit with.
    async fn settle(&mut self, first: &Attempt, retries: u8, repeats: u8) -> Result<u8> {
        let mut failed = Vec::from_iter(first.tests_that(&[Outcome::Failed]));
        match first.extent {
            Extent::Short(why) if first.status != 0 && !failed.is_empty() => {
                say(format!("no failure is retried or excused: {why}."));
                return Ok(first.status);
            }
            _ if first.record.results.is_empty() && first.record.run.reports == model::Reports::None => {
                say("no test results were found. Have the command write JUnit XML, and name it with --reports.");
                return Ok(first.status);
            }
            _ if first.status == 0 && (repeats == 0 || first.was_interrupted) => return Ok(0),
            // The command has let them pass.
            _ if first.status == 0 => failed.clear(),
            _ if failed.is_empty()
                || failed.len() > MOST_TESTS
                || failed.iter().any(|test| test.kind() != TestKind::Test) =>
            {
                return Ok(first.status);
            }
            _ => {}
        }
        let mut retried: Vec<Attempt> = Vec::new();
        while !failed.is_empty() && retried.len() < usize::from(retries) {
            say(format!("running {} again ({} of {retries}).", names(&failed), retried.len() + 1));
            let attempt = self.again(&failed, Rerun::Retry).await?;
            failed.retain(|test| !has_passed(&attempt, test));
            retried.push(attempt);
        }
        let attempts = || std::iter::once(first).chain(&retried);
        let failures =
            Vec::from_iter(attempts().flat_map(Attempt::failures).filter(|(test, _)| is_among(test, &failed)));
        let needs_count = first.status != 0 && first.extent != Extent::Whole;
        if failed.is_empty() && repeats == 0 && !needs_count {
            say("every failure passed on a retry.");
            return Ok(0);
        }
        let ran: HashSet<_> = attempts().flat_map(|attempt| attempt.tests_that(&RAN)).map(Test::fingerprint).collect();
        let examination = Examination {
            job: self.run.job.clone().unwrap_or(files::DEFAULT_JOB.into()),
            branch: self.run.branch.clone(),
            repository: self.run.repository.clone(),
            tests: if repeats > 0 { ran.iter().copied().collect() } else { Vec::new() },
            failures: Vec::from_iter(
                failures
                    .iter()
                    .map(|(test, failure)| FailedTest { test: test.fingerprint(), failure: (*failure).clone() }),
            ),
        };
        let Examined { objections, usual_tests, unseen } =
            self.examine(examination).await.context("nothing is excused or vetted")?;
        let blocking = failures.iter().zip(objections).find_map(|((test, _), objection)| Some((*test, objection?)));
        let why_not = match (blocking, usual_tests.filter(|_| needs_count)) {
            (Some((test, objection)), _) => Some(format!("{} {objection}.", names(&[test]))),
            (_, Some(usual)) if ran.len() < usual => Some(format!(
                "only {} ran, where a green run of this job has at least {usual}, so nothing is excused.",
                text::count(ran.len(), "test")
            )),
            (_, None) if needs_count && !failed.is_empty() => {
                Some("no green run of this job shows how many tests it has, so nothing is excused.".into())
            }
            _ => None,
        };
        match why_not {
            Some(why) => return Ok(first.status).inspect(|_| say(why)),
            None if !failed.is_empty() => {
                say(format!("{} failed in the way that is quarantined, which does not block.", names(&failed)))
            }
            None if first.status != 0 => say("every failure passed on a retry."),
            None => {}
        }
        match unseen.filter(|_| repeats > 0).map(HashSet::<_>::from_iter) {
            Some(unseen) => self.vet(first, |test| unseen.contains(&test.fingerprint()), repeats).await,
            None if repeats > 0 => {
                Ok(0).inspect(|_| say("nothing is vetted: no stored run of this job on the branch names its tests."))
            }
            None => Ok(0),
        }
    }

    async fn vet(&mut self, first: &Attempt, is_new: impl Fn(&Test) -> bool, repeats: u8) -> Result<u8> {
        let is_new = |test: &&Test| is_new(test) && test.kind() == TestKind::Test;
        let mut new = Vec::from_iter(first.tests_that(&RAN).filter(is_new));
        if new.len() > MOST_TESTS {
            say(format!("{} tests are new, and only the first {MOST_TESTS} are vetted.", new.len()));
            new.truncate(MOST_TESTS);
        }
        let flaky_in = |attempt: &Attempt| {
            let flaky = Vec::from_iter(attempt.tests_that(&[Outcome::Failed, Outcome::Retried]).filter(is_new));
            (!flaky.is_empty()).then(|| names(&flaky))
        };
        let mut flaky = flaky_in(first);
        for nth in (1..=repeats).take_while(|_| !new.is_empty()) {
            if flaky.is_some() {
                break;
            }
            say(format!("repeating what is new: {} ({nth} of {repeats}).", names(&new)));
            let attempt = self.again(&new, Rerun::Repeat).await?;
            flaky = flaky_in(&attempt);
            let missed = Vec::from_iter(new.iter().copied().filter(|test| !has_passed(&attempt, test)));
            if flaky.is_none() && !missed.is_empty() {
                say(format!("warning: {} did not run again, and cannot be vetted.", names(&missed)));
                // A new test that ends the runner leaves no result of its own.
                flaky = (attempt.status > 128).then(|| names(&missed));
            }
        }
        Ok(flaky.inspect(|names| say(format!("new, and flaky: {names}."))).map_or(0, |_| 1))
    }

    async fn again(&mut self, tests: &[&Test], why: Rerun) -> Result<Attempt> {
        let attempt = self.wrapped.run_only(tests, why).await?;
        self.was_interrupted |= attempt.was_interrupted;
        ensure!(!attempt.was_interrupted, "interrupted");
        Ok(attempt)
    }

    fn backend(&self) -> Result<&Backend> {
        self.backend.as_ref().map_err(|error| anyhow::anyhow!("{error:#}"))
    }

    async fn examine(&self, run: Examination) -> Result<Examined> {
        let Services { queries, ingestion, named_project, .. } = self.services;
        let Some(server) = self.backend()?.server() else {
            return Ok(queries.examine(ingestion.recorder.normalizer(), &ingestion.project, run).await?);
        };
        let params = Params::default().or("project", named_project.as_deref());
        let request = server.request(Method::POST, "/examinations", &params).json(&run)?.repeatable();
        tokio::time::timeout(PATIENCE, server.json(&request)).await.context("the server does not answer")?
    }

    async fn store(&self, mut dimensions: DimensionArgs) -> Result<()> {
        let (Services { ingestion, named_project, .. }, paths) = (self.services, [self.wrapped.results()]);
        let summary = match self.backend()?.server() {
            Some(server) => {
                let sent = upload::send(server, named_project.as_deref(), &paths, dimensions, self.run.clone());
                tokio::time::timeout(PATIENCE, sent).await.context("the server does not answer")??
            }
            None => {
                let run = self.run.clone().with_shard_of(&mut dimensions).into_description();
                let labels = dimensions.into_labels(&ingestion.project, Dimension::COMMAND_LINE);
                let (summary, pass) = ingestion.files(labels, files::expand(&paths), run, false, &|_, _| ()).await?;
                pass.failures.into_iter().try_for_each(|(error, _)| Err(error)).map(|()| summary)?
            }
        };
        summary.problems.iter().for_each(|problem| say(format!("warning: {}: {}", problem.place, problem.what)));
        Ok(())
    }
}

fn is_among(test: &Test, tests: &[&Test]) -> bool {
    tests.iter().any(|other| other.fingerprint() == test.fingerprint())
}

/// Where two tests have one name, both must.
fn has_passed(attempt: &Attempt, test: &Test) -> bool {
    let has = |outcomes| attempt.tests_that(outcomes).any(|own| own.fingerprint() == test.fingerprint());
    has(&PASSES) && !has(&[Outcome::Failed])
}

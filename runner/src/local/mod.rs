//! One execution on this machine: setup, command, collect, cleanup.

mod cleanup;
mod log;
mod pending;
mod reports;
mod shell;
mod strays;

use std::collections::BTreeMap;

use ingest::sources::files;
use model::{Outcome, Phase, Reports, RunOutcome, Step, text};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub use self::cleanup::Cleanup;
use self::{
    cleanup::Note,
    pending::PendingCleanup,
    reports::Watch,
    shell::{Exit, Shell, Stage},
};
pub(crate) use self::{cleanup::is_pending_in, shell::as_a_shell_gives_it};
use crate::{Ending, Error, Execution, Finished, Runner};

pub(crate) async fn execute(
    runner: &Runner,
    execution: &Execution,
    stop: &CancellationToken,
) -> Result<Finished, Error> {
    let (suite, folder) = (&execution.suite, runner.home.path("runs").join(&execution.name));
    let log = folder.join(log::FILE_NAME).display().to_string();
    let Some(watch) = Watch::start(runner, execution, &folder, stop).await? else {
        return Ok(Finished { ending: Ending::Interrupted, records: Vec::new(), log, cleanup: None });
    };
    let artifacts = runner.home.folder(&format!("runs/{}/artifacts", execution.name))?;
    let own = [
        ("ARTIFACTS", artifacts.display().to_string()),
        ("FLAKESCOPE_FOCUS", execution.focus()),
        ("FLAKESCOPE_TESTS", execution.tests.join("\n")),
    ];
    let env: BTreeMap<_, _> =
        execution.variables().into_iter().chain(own.map(|(name, value)| (name.into(), value))).collect();
    let pending = PendingCleanup {
        name: execution.name.clone(),
        command: suite.cleanup.clone(),
        folder: execution.checkout.folder.clone(),
        env,
        timeout: suite.cleanup_timeout,
        grace: suite.grace,
    };
    let mut shell = Shell::open(runner, &pending)?;
    // On disk before anything can be created. From here to the payment nothing may return early.
    let note = Note::write(&runner.home, pending)?;

    let (mut run, began) = (runner.run_of(execution), Instant::now());
    let ending = run_steps(runner, execution, &mut shell, &mut run.steps, stop).await;
    run.duration_s = Some(began.elapsed().as_secs_f64());
    let has_failed = run.steps.iter().any(|step| step.failed);
    if let Some(collect) = suite.collect.as_ref().filter(|_| has_failed && ending != Ending::Interrupted) {
        runner.say(execution, "collecting logs");
        shell.run(Stage::Collect, collect, suite.cleanup_timeout, stop).await;
    }

    shell.flush().await;
    let verdict = match ending {
        Ending::Interrupted => RunOutcome::Aborted,
        _ if has_failed => RunOutcome::Failed,
        _ => RunOutcome::Passed,
    };
    // Before the cleanup, which may remove them.
    let normalizer = runner.normalizer.clone();
    let read =
        tokio::task::spawn_blocking(move || files::read_run(&normalizer, run, &watch.sources(verdict), Some(verdict)))
            .await;
    if suite.cleanup.is_some() {
        runner.say(execution, "cleaning up");
    }
    let cleanup = note.carry_out(shell).await;

    let mut record =
        read.map_err(|error| Error::Lost(format!("the reports of {} could not be read: {error}", execution.name)))?;
    let phase = if matches!(ending, Ending::SetupFailed | Ending::NotStarted) { Phase::Setup } else { Phase::Body };
    if record.results.is_empty() && record.run.reports == Reports::None {
        record.failures.iter_mut().for_each(|failure| failure.phase = phase);
    }
    // A command that hides its exit status has not made a failed test pass.
    if record.run.outcome == RunOutcome::Passed && record.results.iter().any(|result| result.outcome == Outcome::Failed)
    {
        record.run.outcome = RunOutcome::Failed;
    }
    Ok(Finished { ending, records: vec![record], log, cleanup })
}

async fn run_steps(
    runner: &Runner,
    execution: &Execution,
    shell: &mut Shell,
    steps: &mut Vec<Step>,
    stop: &CancellationToken,
) -> Ending {
    let (suite, began) = (&execution.suite, Instant::now());
    for (stage, doing, command) in
        [(Stage::Setup, "setting up", &suite.setup), (Stage::Command, "running", &suite.command)]
    {
        let Some(command) = command else { continue };
        runner.say(execution, doing);
        let (step_began, left) = (Instant::now(), suite.timeout.saturating_sub(began.elapsed()));
        let exit = shell.run(stage, command, left, stop).await;
        let limit_s = (exit == Exit::TimedOut).then_some(suite.timeout.as_secs_f64());
        if let Some(limit_s) = limit_s {
            shell.note(&format!("error: timed out after {}", text::duration(limit_s)));
        }
        let failed = !matches!(exit, Exit::Status(0) | Exit::Interrupted);
        steps.push(Step {
            text: stage.to_string(),
            duration_s: Some(step_began.elapsed().as_secs_f64()),
            limit_s,
            failed,
        });
        match exit {
            Exit::Interrupted => return Ending::Interrupted,
            _ if failed && stage == Stage::Setup => return Ending::SetupFailed,
            Exit::Status(126 | 127) => return Ending::NotStarted,
            Exit::TimedOut => return Ending::TimedOut,
            Exit::Status(_) => {}
        }
    }
    Ending::Completed
}

//! What `run`, `verify` and the worker share: a runner, its progress on stderr, and the signals that stop it.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use anyhow::{Result, anyhow, bail};
use model::text;
use remote::github::GitHub;
use runner::{Cleanup, Execution, Finished, Home, Runner, Suite};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::board::{Board, say};
use crate::{
    app::App,
    ask::Refusal,
    cli::Exit,
    output::{Cell, Column, Table, Tone},
};

pub(super) struct Session {
    pub(super) app: Arc<App>,
    pub(super) runner: Runner,
    stop: CancellationToken,
    board: Arc<Board>,
    has_leaked: AtomicBool,
}

impl App {
    pub(super) fn suite(&self, name: &str) -> Result<Arc<Suite>> {
        let Some(suite) = self.config.suites.get(name) else {
            let known = match self.config.suites.len() {
                0 => "The config has none: add [suites.NAME] with a `command`".into(),
                _ => format!("The config has {}", text::list(self.config.suites.keys())),
            };
            return Err(Refusal::NotFound(format!("there is no suite {name:?}. {known}")).into());
        };
        suite.check(name).map_err(|error| Refusal::Invalid(error.to_string()))?;
        Ok(suite.clone())
    }

    pub(super) fn home(&self) -> Result<Home> {
        Ok(Home::beside(self.config.folder())?)
    }

    /// A client with the credentials of the source that reads the repository.
    pub(super) fn github_source(&self, repository: &str) -> Result<GitHub> {
        let mut unusable = None;
        for client in self.config.sources.iter().filter_map(|source| source.github()) {
            match client {
                Ok(client) if client.repository().as_str().eq_ignore_ascii_case(repository) => return Ok(client),
                Ok(_) => {}
                Err(error) => unusable = Some(error),
            }
        }
        Err(unusable.unwrap_or_else(|| anyhow!("no source reads {repository}: add it to [[sources]]")))
    }
}

/// Is cancelled by Ctrl-C, SIGTERM, SIGQUIT or the loss of the terminal. None of them ends the process any more.
pub(super) fn stop_on_signals() -> Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup(), SignalKind::quit()] {
        let (mut signals, stop) = (signal(kind)?, stop.clone());
        tokio::spawn(async move {
            while signals.recv().await.is_some() {
                say(if stop.is_cancelled() {
                    "Still cleaning up. If this is killed, `flakescope cleanup` finishes it."
                } else {
                    "Stopping, after the cleanup…"
                });
                stop.cancel();
            }
        });
    }
    Ok(stop)
}

impl Session {
    pub(super) fn new(app: &Arc<App>, project: &str, suite: Option<&Suite>, stop: CancellationToken) -> Result<Self> {
        let board = Arc::new(Board::default());
        let (shown, workflow) = (board.clone(), suite.and_then(|suite| suite.github.as_ref()));
        let runner = Runner {
            home: app.home()?,
            project: project.into(),
            normalizer: app.normalizer(),
            secret_variables: app.config.secret_variables(),
            github: workflow.map(|workflow| app.github_source(&workflow.repository)).transpose()?,
            progress: Box::new(move |name, what| shown.update(name, what)),
        };
        Ok(Self { app: app.clone(), runner, stop, board, has_leaked: false.into() })
    }

    /// Pays what earlier executions owe, and makes sure that results can be stored before any is paid for.
    pub(super) async fn prepare(&self) -> Result<()> {
        self.recover().await;
        self.app.store_or_create().await.map(drop)
    }

    async fn recover(&self) -> Vec<Cleanup> {
        let recovered = self.runner.recover().await;
        for cleanup in &recovered {
            self.board.finish(&cleanup.name, if cleanup.error.is_none() { "cleaned up" } else { "not cleaned up" });
            self.shout(cleanup);
        }
        recovered
    }

    /// Executes it and stores its runs.
    pub(super) async fn execute(&self, execution: &Execution) -> Result<Finished> {
        let finished = self
            .runner
            .execute(execution, &self.stop)
            .await
            .inspect_err(|_| self.board.finish(&execution.name, "gave up"))?;
        let cell: String = execution.cell.iter().map(|(key, value)| format!(" {key}={value}")).collect();
        let arm = execution.labels.get("arm").map_or(String::new(), |arm| format!(" {arm}"));
        self.board.finish(&execution.name, &format!("{}{arm}{cell}", finished.conclusion()));
        if let Some(cleanup) = &finished.cleanup {
            self.shout(cleanup);
        }
        self.app.record(finished.records.clone()).await?;
        Ok(finished)
    }

    fn shout(&self, cleanup: &Cleanup) {
        if let Some(error) = &cleanup.error {
            self.has_leaked.store(true, Ordering::Relaxed);
            let name = &cleanup.name;
            self.board.say(&format!("CLEANUP FAILED for {name}, so its resources may still cost money: {error}"));
        }
    }

    /// No further execution should start: each might leak as the last one did.
    pub(super) fn must_stop(&self) -> bool {
        self.stop.is_cancelled() || self.has_leaked()
    }

    pub(super) fn has_leaked(&self) -> bool {
        self.has_leaked.load(Ordering::Relaxed)
    }

    /// An error where the work was cut short, or left something behind.
    pub(super) fn ended_cleanly(&self) -> Result<()> {
        if self.has_leaked() {
            bail!("a cleanup failed, and nothing more was started: see above, and run `flakescope cleanup`");
        }
        if self.stop.is_cancelled() {
            bail!("interrupted");
        }
        Ok(())
    }
}

pub(super) async fn cleanup(app: &Arc<App>) -> Result<Exit> {
    let recovered = Session::new(app, app.target_project(), None, stop_on_signals()?)?.recover().await;
    app.format.print_rows(&recovered, || {
        let cells = |cleanup: &Cleanup| {
            [
                Cell::plain(&cleanup.name),
                if cleanup.error.is_none() { Cell::new("done", Tone::Good) } else { Cell::new("failed", Tone::Bad) },
            ]
        };
        Table::new([Column::Text("Execution"), Column::Text("Cleanup")], recovered.iter().map(cells))
            .note(recovered.is_empty().then(|| "No cleanup is owed.".to_owned()))
    })?;
    Ok(if recovered.iter().all(|cleanup| cleanup.error.is_none()) { Exit::Yes } else { Exit::Failed })
}

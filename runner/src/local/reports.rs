//! Finds the reports that are this execution's own, and no earlier or parallel one's.

use std::{
    fs::File,
    path::{Path, PathBuf},
    time::Duration,
};

use ingest::sources::files::Source;
use model::RunOutcome;
use tokio_util::sync::CancellationToken;

use crate::{
    Error, Execution, Runner,
    stamps::{Stamp, stamp},
    suite::IN_ARTIFACTS,
};

pub(super) struct Watch {
    /// The execution's own folder, with its log and `$ARTIFACTS`.
    folder: PathBuf,
    pattern: Option<String>,
    before: Vec<Stamp>,
    /// Executions that write to one place take turns, since nothing else could tell their files apart.
    _turn: Option<File>,
}

impl Watch {
    /// None where it was stopped while waiting for its turn.
    pub(super) async fn start(
        runner: &Runner,
        execution: &Execution,
        folder: &Path,
        stop: &CancellationToken,
    ) -> Result<Option<Self>, Error> {
        let pattern = execution.suite.reports.as_ref().map(|glob| {
            let (base, glob) = glob
                .strip_prefix(IN_ARTIFACTS)
                .map_or((execution.checkout.folder.clone(), &**glob), |rest| (folder.join("artifacts"), rest));
            Path::new(&glob::Pattern::escape(&base.to_string_lossy()))
                .join(execution.fill(glob))
                .to_string_lossy()
                .into_owned()
        });
        let mut turn = None;
        while let Some(pattern) = pattern.as_ref().filter(|_| execution.suite.shares_reports() && turn.is_none()) {
            turn = runner.home.try_lock(pattern)?;
            if turn.is_none() && stop.run_until_cancelled(tokio::time::sleep(Duration::from_millis(50))).await.is_none()
            {
                return Ok(None);
            }
        }
        let before = pattern.as_deref().map(stamps).unwrap_or_default();
        Ok(Some(Self { folder: folder.into(), pattern, before, _turn: turn }))
    }

    /// Where the commands did not fail and yet left no report, a source that does not exist stands for it, so that
    /// the run cannot look green.
    pub(super) fn sources(&self, verdict: RunOutcome) -> Vec<Source> {
        let mut sources = vec![Source::from(self.folder.clone())];
        if let Some(pattern) = &self.pattern {
            sources.extend(
                stamps(pattern).into_iter().filter(|stamp| !self.before.contains(stamp)).map(|stamp| stamp.0.into()),
            );
            if sources.len() == 1 && verdict != RunOutcome::Failed {
                sources.push(Source {
                    path: self.folder.with_extension("missing"),
                    name: format!("a new report at {pattern}"),
                });
            }
        }
        sources
    }
}

fn stamps(pattern: &str) -> Vec<Stamp> {
    // `**` reaches into flakescope's own folder too, where other executions keep their files.
    let own_depth = pattern.matches("/.flakescope/").count();
    let is_here = |path: &PathBuf| path.to_string_lossy().matches("/.flakescope/").count() == own_depth;
    glob::glob(pattern).into_iter().flatten().flatten().filter(is_here).filter_map(stamp).collect()
}

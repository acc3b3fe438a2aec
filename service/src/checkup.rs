//! What keeps the configured sources from giving all that they could.

use analysis::{Gap, GapKind};
use ingest::sources::github::{Checkup, Workflows};
use model::text;

use crate::{
    Result, Sources,
    sources::{SourceConfig, SourceStatus, State},
};

const ANYTHING: &str = "What happened in the newest runs?";

impl SourceStatus {
    /// None where it is current.
    pub fn gap(&self) -> Option<Gap> {
        let (name, sync) = (&self.name, "Run `flakescope sync`, or keep `flakescope serve` running.");
        let (why, change) = match self.state {
            State::Ok | State::Degraded => return None,
            State::NeverSynced => (format!("{name} has never been read."), sync),
            State::Behind => (format!("{name} has not been read lately."), sync),
            State::Quiet => (
                format!("{name} has had no run lately."),
                "Check that its job still runs under that name. If it runs seldom, raise the source's `stale_after`.",
            ),
            State::Failing => (
                format!("The last sync of {name} failed. {}", self.health.error.as_deref().unwrap_or_default()),
                "Mend that, and run `flakescope sync`.",
            ),
        };
        Some(Gap::new(GapKind::Source, ANYTHING, why, change))
    }
}

impl Sources {
    /// Asks GitHub what the credentials of each source may read there, and how long its reports are kept.
    pub async fn check_up(&self, project: Option<&str>) -> Result<Vec<Gap>> {
        let mut gaps = Vec::new();
        for entry in self.of(project)? {
            let Some(source) = entry.github() else { continue };
            match gaps_of(entry, source).await {
                Ok(found) => gaps.extend(found),
                Err(error) => {
                    let why = format!("{} cannot be read.", entry.name);
                    gaps.push(Gap::new(GapKind::Source, ANYTHING, why, format!("{error}.")));
                }
            }
        }
        Ok(gaps)
    }

    pub async fn has_runs(&self) -> Result<bool> {
        Ok(self.database.store_if_any().await?.is_some() && !self.database.projects().await?.is_empty())
    }
}

async fn gaps_of(entry: &SourceConfig, source: &Workflows) -> Result<Vec<Gap>, ingest::sources::Error> {
    let (github, repository) = (source.access.client(source.repository.clone())?, &source.repository);
    if github.is_anonymous() {
        let why = format!("There is no token for {repository}, and GitHub gives logs and artifacts only for one.");
        let change = "Set GITHUB_TOKEN, or run `gh auth login`.";
        return Ok(vec![Gap::new(GapKind::Permission, "Which tests fail, and why?", why, change)]);
    }
    let found = Checkup::of(&github, &source.options).await?;
    let holder = if github.is_app() { "App" } else { "token" };
    let permissions = [
        (found.lacks_checks, "Checks", "Did a cancelled job run out of time, or was it stopped?"),
        (found.lacks_pull_requests, "Pull requests", "Which pull request does a run belong to?"),
        (found.lacks_contents, "Contents", "What do the values in a matrix job's name mean?"),
    ];
    let lacking = permissions.into_iter().filter(|(lacks, ..)| *lacks).map(|(_, name, question)| {
        let change = format!("Give the {holder} the permission \"{name}: read\" on {repository}.");
        Gap::new(GapKind::Permission, question, format!("GitHub refuses the {holder} access to {name}."), change)
    });
    let short = || found.retention_days.iter().filter(|(_, days)| **days < entry.days.into());
    let retention = short().map(|(_, days)| *days).min().map(|days| {
        let (names, kept) = (
            text::first_few(short().map(|(name, _)| name.clone()), "artifact"),
            text::count(days.max(1) as usize, "day"),
        );
        let change = format!(
            "Set `retention-days: {}` in the step that uploads it. Or sync before it expires: what is stored stays.",
            entry.days
        );
        let why = format!("{repository} keeps {names} for as little as {kept}.");
        Gap::new(GapKind::ShortRetention, "Which tests failed in older runs?", why, change)
    });
    Ok(lacking.chain(retention).collect())
}

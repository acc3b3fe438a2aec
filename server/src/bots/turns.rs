//! Taking turns with other replicas, and waiting after a failure.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use chrono::Utc;

use crate::app::App;

const LEASE: Duration = Duration::from_secs(300);
/// Work is given up well before its lease ends, so that no request is in flight when the next holder looks.
const DEADLINE: Duration = Duration::from_secs(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

/// Does the work unless another process is at it.
pub(super) async fn exclusively<T>(app: &App, name: &str, work: impl Future<Output = Result<T>>) -> Result<Option<T>> {
    let (store, name, now) = (app.store().await?, format!("bot/{name}"), Utc::now());
    if !store.lease(&name, &app.instance, now, now + LEASE).await? {
        return Ok(None);
    }
    let done = tokio::time::timeout(DEADLINE, work).await.context("it took too long, and was given up")?;
    store.release(&name, &app.instance).await?;
    done.map(Some)
}

/// A pause that doubles with each failure.
#[derive(Debug, Default)]
pub(super) struct Backoff {
    failures: u32,
    until: Option<Instant>,
}

impl Backoff {
    pub(super) fn is_over(&self) -> bool {
        self.until.is_none_or(|until| Instant::now() >= until)
    }

    pub(super) fn fail(&mut self, app: &App) {
        self.failures = (self.failures + 1).min(16);
        self.until = Some(Instant::now() + app.config.bot.polls(1 << self.failures).min(LONGEST_PAUSE));
    }
}

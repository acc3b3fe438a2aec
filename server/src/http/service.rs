//! What the requests of one process share.

use std::{
    collections::HashSet,
    pin::pin,
    sync::{Arc, Mutex, PoisonError, atomic::AtomicBool},
    time::{Duration, Instant},
};

use analysis::Health;
use anyhow::Result;
use model::{Filter, Time};
use tokio::sync::{Mutex as AsyncMutex, Semaphore};

use super::{metrics::Requests, remembered::Memo};
use crate::{app::App, ask::Freshness};

/// A question that takes longer than this is having history analysed for it.
const SLOW: Duration = Duration::from_millis(250);
const MAX_SLOW_QUESTIONS: usize = 4;
/// With no new run, only the clock changes a verdict, and it does so by days.
const VERDICT_LIFE: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
#[error("The server is busy. Try again in a moment.")]
pub(super) struct Busy;

pub(crate) struct Service {
    pub(super) app: Arc<App>,
    pub(super) requests: Requests,
    /// One for each request that is being answered.
    pub(super) turns: Semaphore,
    /// History is loaded, and no signal has come.
    pub(super) is_ready: AtomicBool,
    slow_questions: Mutex<HashSet<String>>,
    verdicts: Memo<AsyncMutex<Option<Verdict>>>,
}

struct Verdict {
    health: Arc<Health>,
    revision: i64,
    made: Instant,
    took: Duration,
}

/// A place among the slow questions, given up however its request ends.
struct Place<'a>(&'a Service, &'a str);

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.0.slow_questions.lock().unwrap_or_else(PoisonError::into_inner).remove(self.1);
    }
}

impl Service {
    pub(crate) fn new(app: Arc<App>) -> Arc<Self> {
        app.memory.stay_resident();
        Arc::new(Self {
            turns: Semaphore::new(app.config.serve.max_requests.clamp(1, Semaphore::MAX_PERMITS)),
            app,
            requests: Requests::default(),
            is_ready: false.into(),
            slow_questions: Mutex::default(),
            verdicts: Memo::default(),
        })
    }

    /// A proxy may pass the prefix on, or strip it.
    pub(super) fn without_prefix<'a>(&self, path: &'a str) -> &'a str {
        match path.strip_prefix(self.app.config.serve.prefix()) {
            Some("") => "/",
            Some(rest) if rest.starts_with('/') => rest,
            _ => path,
        }
    }

    /// Any number of readers may wait for one slow question, but only a few different ones may be waited for.
    pub(super) async fn within_limits<T>(&self, question: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut work = pin!(work);
        if let Ok(answer) = tokio::time::timeout(SLOW, &mut work).await {
            return answer;
        }
        let _place = {
            let mut slow = self.slow_questions.lock().unwrap_or_else(PoisonError::into_inner);
            if slow.len() >= MAX_SLOW_QUESTIONS && !slow.contains(question) {
                return Err(Busy.into());
            }
            slow.insert(question.into()).then(|| Place(self, question))
        };
        work.await
    }

    pub(super) async fn health(
        &self,
        filter: &Filter,
        branch: &str,
        at: Option<Time>,
        freshness: Freshness,
    ) -> Result<Arc<Health>> {
        let filter = Filter { branch: None, ..filter.clone() };
        let question = format!("health {filter:?} {at:?}");
        let slot = self.verdicts.slot(format!("{question} {freshness:?} {branch}"));
        let judge = async {
            let revision = self.app.store().await?.revision().await?;
            let mut slot = slot.lock().await;
            let stands = |known: &&Verdict| {
                // While runs keep arriving, browsing may spend a tenth of its time on judging again.
                let may_lag =
                    freshness == Freshness::Recent && known.took > SLOW / 5 && known.made.elapsed() < 10 * known.took;
                known.made.elapsed() < VERDICT_LIFE && (known.revision >= revision || may_lag)
            };
            if let Some(known) = slot.as_ref().filter(stands) {
                return Ok(known.health.clone());
            }
            let began = Instant::now();
            let health = Arc::new(self.app.health(&filter, branch, at, freshness).await?);
            *slot = Some(Verdict { health: health.clone(), revision, made: Instant::now(), took: began.elapsed() });
            Ok(health)
        };
        self.within_limits(&question, judge).await
    }
}

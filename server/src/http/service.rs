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
/// How long a verdict is kept. With no new run, only the clock and the state of a source can change it.
const VERDICT_LIFE: Duration = Duration::from_secs(3);
const COSTLY: Duration = Duration::from_millis(10);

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
    /// Of the store, before it was worked out.
    revision: i64,
    made: Instant,
    took: Duration,
}

impl Verdict {
    fn stands(&self, revision: i64, freshness: Freshness) -> bool {
        let age = self.made.elapsed();
        // For browsing, a costly one takes at most a twentieth of the time. A cheap one never lags.
        let may_lag = freshness == Freshness::Recent && self.took > COSTLY && age < 20 * self.took;
        age < VERDICT_LIFE && (self.revision >= revision || may_lag)
    }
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
            turns: Semaphore::new(app.config.serve.max_requests),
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
        let Filter { project, repository, job, until, .. } = filter.clone();
        let filter = Filter { project, repository, job, until, ..Filter::default() };
        let question = format!("health {filter:?} {at:?}");
        let slot = self.verdicts.slot(format!("{question} {freshness:?} {branch}"));
        let judge = async {
            let store = self.app.store().await?;
            let asked_at = store.revision().await?;
            let mut slot = slot.lock().await;
            if let Some(known) = slot.as_ref().filter(|known| known.stands(asked_at, freshness)) {
                return Ok(known.health.clone());
            }
            // Read again after the wait, so that this one verdict serves all who have come meanwhile.
            let (began, revision) = (Instant::now(), store.revision().await?);
            let health = Arc::new(self.app.health(&filter, branch, at, freshness).await?);
            *slot = Some(Verdict { health: health.clone(), revision, made: Instant::now(), took: began.elapsed() });
            Ok(health)
        };
        self.within_limits(&question, judge).await
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::{join_all, pending};

    use super::*;

    #[tokio::test]
    async fn only_a_few_different_slow_questions_are_waited_for() {
        let address = store::Address::Sqlite("never opened".into());
        let service = Service::new(Arc::new(App::new(Default::default(), address, None, Default::default())));
        let slow = async || {
            tokio::time::sleep(SLOW + SLOW / 4).await;
            Ok(())
        };
        let stuck = join_all(["a", "b", "c", "d"].map(|name| service.within_limits::<()>(name, pending())));
        let others = async {
            while service.slow_questions.lock().unwrap().len() < MAX_SLOW_QUESTIONS {
                tokio::task::yield_now().await;
            }
            assert!(service.within_limits::<()>("e", pending()).await.unwrap_err().is::<Busy>());
            service.within_limits("a", slow()).await.unwrap();
            service.within_limits("quick", async { Ok(()) }).await.unwrap();
        };
        tokio::select! { _ = stuck => unreachable!(), () = others => {} }
        service.within_limits("e", slow()).await.unwrap();
    }
}

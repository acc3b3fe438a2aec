//! What the requests of one process share.

use std::{
    collections::HashSet,
    pin::pin,
    sync::{Arc, Mutex, PoisonError, atomic::AtomicBool},
    time::{Duration, Instant},
};

use analysis::{Health, quarantine};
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
const COSTLY: Duration = Duration::from_millis(10);
const MAX_LAG: Duration = Duration::from_secs(3);

type Slots<T> = Memo<AsyncMutex<Option<T>>>;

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
    /// Each with the revision of the store that it was judged at.
    verdicts: Slots<(i64, Kept<Health>)>,
    quarantines: Slots<Kept<Vec<quarantine::Row>>>,
}

/// An answer that took some work.
struct Kept<T> {
    answer: Arc<T>,
    made: Instant,
    took: Duration,
}

impl<T> Kept<T> {
    async fn of(work: impl Future<Output = Result<T>>) -> Result<Self> {
        let began = Instant::now();
        Ok(Self { answer: Arc::new(work.await?), made: Instant::now(), took: began.elapsed() })
    }

    /// Whether it is too soon to work it out again, whatever has changed. A cheap answer never lags.
    fn may_lag(&self) -> bool {
        self.took > COSTLY && self.made.elapsed() < (20 * self.took).min(MAX_LAG)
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
            turns: Semaphore::new(app.config.serve.max_requests.clamp(1, Semaphore::MAX_PERMITS)),
            app,
            requests: Requests::default(),
            is_ready: false.into(),
            slow_questions: Mutex::default(),
            verdicts: Memo::default(),
            quarantines: Memo::default(),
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
            let stands = |(judged, known): &&(i64, Kept<Health>)| {
                (*judged >= revision && known.made.elapsed() < VERDICT_LIFE)
                    || (freshness == Freshness::Recent && known.may_lag())
            };
            if let Some((_, known)) = slot.as_ref().filter(stands) {
                return Ok(known.answer.clone());
            }
            let judged = Kept::of(self.app.health(&filter, branch, at, freshness)).await?;
            Ok(slot.insert((revision, judged)).1.answer.clone())
        };
        self.within_limits(&question, judge).await
    }

    /// Each entry's state takes a walk over the results since it began.
    pub(super) async fn quarantine(&self, project: Option<&str>) -> Result<Arc<Vec<quarantine::Row>>> {
        let question = format!("quarantine {project:?}");
        let slot = self.quarantines.slot(question.clone());
        let list = async {
            let mut slot = slot.lock().await;
            match slot.as_ref().filter(|known| known.may_lag()) {
                Some(known) => Ok(known.answer.clone()),
                None => Ok(slot.insert(Kept::of(self.app.quarantine(project)).await?).answer.clone()),
            }
        };
        self.within_limits(&question, list).await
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

use std::{
    collections::HashSet,
    pin::pin,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use crate::{Error, Result};

/// A question that takes longer than this is having history analysed for it.
const SLOW: Duration = Duration::from_millis(250);
const MAX_SLOW_QUESTIONS: usize = 4;

/// Any number of readers may wait for one slow question, but only a few different ones may be waited for.
#[derive(Default)]
pub(super) struct SlowQuestions(Mutex<HashSet<String>>);

/// A place among them, given up however its request ends.
struct Permit<'a>(&'a SlowQuestions, String);

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.0.0.lock().unwrap_or_else(PoisonError::into_inner).remove(&self.1);
    }
}

impl SlowQuestions {
    pub(super) async fn admit<T>(&self, question: String, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut work = pin!(work);
        if let Ok(answer) = tokio::time::timeout(SLOW, &mut work).await {
            return answer;
        }
        let _permit = {
            let mut slow = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            if slow.len() >= MAX_SLOW_QUESTIONS && !slow.contains(&question) {
                return Err(Error::Busy);
            }
            slow.insert(question.clone()).then(|| Permit(self, question))
        };
        work.await
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::{join_all, pending};

    use super::*;

    #[tokio::test]
    async fn only_a_few_different_slow_questions_are_waited_for() {
        let questions = SlowQuestions::default();
        let slow = async || {
            tokio::time::sleep(SLOW + SLOW / 4).await;
            Ok(())
        };
        let stuck = join_all(["a", "b", "c", "d"].map(|name| questions.admit::<()>(name.into(), pending())));
        let others = async {
            while questions.0.lock().unwrap().len() < MAX_SLOW_QUESTIONS {
                tokio::task::yield_now().await;
            }
            assert!(matches!(questions.admit::<()>("e".into(), pending()).await, Err(Error::Busy)));
            questions.admit("a".into(), slow()).await.unwrap();
            questions.admit("quick".into(), async { Ok(()) }).await.unwrap();
        };
        tokio::select! { _ = stuck => unreachable!(), () = others => {} }
        questions.admit("e".into(), slow()).await.unwrap();
    }
}

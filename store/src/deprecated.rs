//! Released names that have a successor.

use crate::{Result, Store, clusters::StoredFailure};

impl Store {
    #[deprecated = "use `failures_of`"]
    pub async fn failures_after(&self, last: Option<&StoredFailure>) -> Result<Vec<StoredFailure>> {
        self.failures_of(None, last).await
    }
}

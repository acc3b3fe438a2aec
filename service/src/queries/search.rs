//! What a pasted error, or a test's name, is about.

use analysis::{FailureRow, TestRow, views::TestQuery};
use model::Filter;
use serde::{Deserialize, Serialize};

use super::Views;
use crate::Result;

const MOST: usize = 20;

#[derive(Debug, Serialize, Deserialize, utoipa::ToSchema)]
#[schema(as = SearchResult)]
pub struct Found {
    /// At most 20, as `report clusters` has them.
    pub clusters: Vec<FailureRow>,
    /// No failure has all of the words, so these are the nearest.
    pub nearest: bool,
    /// At most 20.
    pub tests: Vec<TestRow>,
}

impl Views {
    pub async fn search(&self, filter: &Filter, pasted: String) -> Result<Found> {
        self.look(filter, move |snapshot| {
            let search = ingest::printable(&pasted).into_owned();
            let (clusters, nearest) = snapshot.clusters().search(&search, None);
            let clusters = clusters.into_iter().take(MOST).map(|found| found.row.clone()).collect();
            let tests = snapshot.catalog().search(&TestQuery { search, ..TestQuery::default() });
            Ok(Found { clusters, nearest, tests: tests.into_iter().take(MOST).cloned().collect() })
        })
        .await
    }
}

//! Executing suites, and proving that a change helps.

use std::sync::Arc;

use actix_web::web::ServiceConfig;
use anyhow::Result;
use model::Verification;
use tokio_util::sync::CancellationToken;

use crate::app::App;

#[derive(serde::Serialize, serde::Deserialize)]
#[serde(transparent)]
struct Stored(Verification);

impl store::Document for Stored {
    const KIND: &'static str = "verification";
}

impl App {
    /// Newest first.
    pub(crate) async fn verifications(&self, project: Option<&str>) -> Result<Vec<Verification>> {
        let mut all: Vec<_> = self.store().await?.all(project).await?.into_iter().map(|Stored(each)| each).collect();
        all.sort_by_key(|verification| std::cmp::Reverse(verification.created));
        Ok(all)
    }
}

/// Below `/api/v1`.
pub(crate) fn routes(_config: &mut ServiceConfig) {}

pub(crate) fn openapi() -> utoipa::openapi::OpenApi {
    Default::default()
}

/// Runs inside `serve` until `stop`.
pub(crate) async fn background(_app: Arc<App>, _stop: CancellationToken) {}

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

/// All that another process needs to clean up after an execution.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct PendingCleanup {
    pub(super) name: String,
    pub(super) command: Option<String>,
    pub(super) folder: PathBuf,
    pub(super) env: BTreeMap<String, String>,
    #[serde(with = "humantime_serde")]
    pub(super) timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub(super) grace: Duration,
}

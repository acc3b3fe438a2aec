use std::time::Duration;

use serde::{Deserialize, Deserializer, de::Error as _};
use url::Url;

/// `[archive]`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// A folder, or `s3://BUCKET/PREFIX`.
    pub(super) location: String,
    #[serde(default = "a_quarter_hour", with = "humantime_serde")]
    pub(super) every: Duration,
    /// A day's runs share one file of each table until it has this many results.
    #[serde(default = "two_million")]
    pub(super) results_per_file: u32,
    pub(super) trino: Option<TrinoConfig>,
}

/// `[archive.trino]`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TrinoConfig {
    pub(super) url: Url,
    /// One that uses the Hive connector.
    #[serde(default = "hive", deserialize_with = "identifier")]
    pub(super) catalog: String,
    #[serde(default = "flakescope", deserialize_with = "identifier")]
    pub(super) schema: String,
    #[serde(default = "flakescope")]
    pub(super) user: String,
    pub(super) password_env: Option<String>,
    /// The archive as the cluster reaches it, where that differs.
    pub(super) location: Option<String>,
}

fn a_quarter_hour() -> Duration {
    Duration::from_secs(900)
}

fn two_million() -> u32 {
    2_000_000
}

fn hive() -> String {
    "hive".into()
}

fn flakescope() -> String {
    "flakescope".into()
}

/// SQL has no parameters for names.
fn identifier<'de, D: Deserializer<'de>>(name: D) -> Result<String, D::Error> {
    let is_plain = |name: &String| name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
    let name = Some(String::deserialize(name)?).filter(|name| !name.is_empty() && is_plain(name));
    name.ok_or_else(|| D::Error::custom("write this name with lower-case letters, digits and `_` only"))
}

use std::time::Duration;

use serde::{Deserialize, Deserializer, de::Error as _};
use url::Url;

/// `[archive]`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// A folder, from that of the config, or `s3://BUCKET/PREFIX`. Required.
    pub(super) location: String,
    /// How often `serve` writes new runs there. The default is `"15m"`.
    #[serde(default = "a_quarter_hour", with = "humantime_serde")]
    pub(super) every: Duration,
    /// A day's runs share one file of each table until it has this many results. The default is 2,000,000.
    #[serde(default = "two_million")]
    pub(super) results_per_file: u32,
    pub(super) trino: Option<TrinoConfig>,
}

/// `[archive.trino]`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TrinoConfig {
    /// The coordinator's address. Required.
    pub(super) url: Url,
    /// A catalog that uses the Hive connector and can read the archive. The default is `"hive"`.
    #[serde(default = "hive", deserialize_with = "identifier")]
    pub(super) catalog: String,
    /// The schema that holds the tables. The default is `"flakescope"`.
    #[serde(default = "flakescope", deserialize_with = "identifier")]
    pub(super) schema: String,
    /// The user that asks. The default is `"flakescope"`.
    #[serde(default = "flakescope")]
    pub(super) user: String,
    /// The variable that holds that user's password.
    pub(super) password_env: Option<String>,
    /// The archive's location as the cluster reaches it, where that differs.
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
